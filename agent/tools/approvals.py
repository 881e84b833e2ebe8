"""Asks a person before a tool runs the agent's changes with network access. An approval covers one tree."""

from collections.abc import Collection
from dataclasses import dataclass

from agent.conversation import Conversation
from common.text import clip
from contracts.conversation import Note
from contracts.errors import NeedsPerson, ToolError
from contracts.ports.store import Blobs
from contracts.ports.workspace import Workspace, Workspaces
from contracts.run import Repository


@dataclass(frozen=True)
class Approvals:
    given: Collection[str]
    waived: bool  # the operator's settings allow it without asking
    may_add_dependencies: bool  # from the package indexes, without asking
    workspaces: Workspaces
    blobs: Blobs

    async def require(
        self, repository: Repository, conversation: Conversation, workspace: Workspace, question: str
    ) -> None:
        tree = (await workspace.capture()).snapshot
        if self.waived or tree in self.given:
            return
        asked = conversation.messages[-1]
        if isinstance(asked, Note) and asked.resumes < conversation.resumes:
            raise ToolError("A person declined this. Do without it, or finish as blocked and say why you cannot.")
        await conversation.add(Note(text="Waiting for approval"))
        diff = await self.blobs.put(await self.workspaces.diff(repository, tree))
        message = f"{clip(question, 1500)}\nRead the diff. `forge approve` allows it, and `forge resume` declines it."
        raise NeedsPerson("approval", message, subject=tree, artifacts={"diff": diff})
