"""The agent loop.

Every pass looks at the journal, does the one thing that is due, and commits it. Nothing else is remembered,
so an attempt that starts after a crash is simply the next pass.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import JsonValue

from agent import progress
from agent.budget import Budget
from agent.conversation import Conversation, note
from agent.memory import Memory
from agent.model_caller import ModelCaller
from agent.tools.toolbox import Toolbox
from contracts.conversation import UserPrompt
from contracts.errors import ContextOverflow
from contracts.ports.agent import Controls


@dataclass(frozen=True)
class Loop:
    conversation: Conversation
    prompts: Mapping[str, str]  # by key; each is said once
    toolbox: Toolbox
    memory: Memory
    budget: Budget
    caller: ModelCaller
    controls: Controls

    async def run(self) -> JsonValue:
        """Returns the model's report."""
        conversation = self.conversation
        while True:
            if call := conversation.unanswered_call():
                await conversation.add(await self.toolbox.answer(call))
            elif prompt := self._prompt_due():
                await conversation.add(prompt)
            elif conversation.report is not None:
                return conversation.report
            else:
                await self._ask()

    def _prompt_due(self) -> UserPrompt | None:
        for key, text in self.prompts.items():
            if not self.conversation.has_said(key):
                return UserPrompt(key=key, text=text)
        notice = progress.notice(self.conversation)
        return UserPrompt(text=notice) if notice else None

    async def _ask(self) -> None:
        steers = await self.controls.check()
        for key, text in map(note, steers.items()):
            if not self.conversation.has_said(key):
                await self.conversation.add(UserPrompt(key=key, text=text))
        progress.require_progress(self.conversation)
        self.budget.require_turn(self.conversation)
        await self.budget.require_room()
        if self.memory.is_due():
            await self.memory.compact()
            return
        try:
            reply = await self.caller.ask(self.conversation.recall(), self.toolbox.specs)
        except ContextOverflow as overflow:
            await self.memory.make_room(overflow)
        else:
            await self.conversation.add(reply)
