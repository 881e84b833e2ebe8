"""One conversation's tools: what is offered, and what happens when the model calls one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from agent.conversation import Conversation
from agent.tools.grants import Grants
from agent.tools.plugin_host import PluginHost
from agent.tools.schemas import parse_arguments, schema_of
from common import telemetry
from common.markdown import file_heading, quote_file
from common.textfile import read_head
from contracts.conversation import ToolCall, ToolIntent, ToolResult, ToolSpec
from contracts.errors import ToolError
from contracts.ports.agent import Report, Task
from contracts.ports.tools import FINISH, Plugin, ToolContext
from contracts.ports.workspace import IGNORED, UNCHANGED, guides_for

_NO_CHANGE = (
    "You have not changed any file. If the goal needs a change, make it now. "
    "If it does not, call `finish` again and say why in the summary."
)
_STALE = (
    "{files} changed after setup last ran, so the checks would not test that. If the dependencies are affected, "
    "have setup run again. Otherwise call `finish` again."
)
_HOLDS_A_SECRET = (
    "Not run: where it now says [secret], this call held the value of a secret that the settings name. If you need "
    "that text, finish as blocked and say so: the operator may be using an ordinary word as a placeholder key."
)
_UNKNOWN_OUTCOME = (
    "This call was interrupted and may or may not have taken effect. It was not run again. "
    "Find out what happened before you repeat it."
)


@dataclass(frozen=True)
class Toolbox:
    task: Task[Any]
    conversation: Conversation
    grants: Grants
    arguments: Mapping[str, type[BaseModel]]  # of the tools that are offered
    context: ToolContext
    host: PluginHost
    _unreadable: list[str] = field(default_factory=list)  # what made the last capture fail, so the next must be whole

    @cached_property
    def specs(self) -> list[ToolSpec]:
        return [
            ToolSpec(name=name, description=self._description(name), parameters=schema_of(model))
            for name, model in self.arguments.items()
        ]

    async def answer(self, call: ToolCall) -> ToolResult:
        try:
            if call.name == FINISH and FINISH in self.arguments:
                result = self._finish(call)
            else:
                name = call.name if call.name in self.arguments else "unknown"
                about = {
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.tool.name": name,
                    "gen_ai.tool.call.id": call.id,
                }
                with telemetry.span(f"execute_tool {name}", about):
                    result = await self._use(call)
        except ToolError as error:
            result = _error(str(error))
        refused = sorted(set(self.context.workbench.refused) - set(self.conversation.refused_hosts))
        return result.but(call_id=call.id, refused_hosts=refused[:20])

    @property
    def snapshot(self) -> str:
        return self.conversation.snapshot or self.task.snapshot or UNCHANGED

    def _description(self, name: str) -> str:
        if name == FINISH:
            return "End your work on this step and report. Make it the last call of your reply."
        return self.grants.plugins[name].manifest.description

    def _finish(self, call: ToolCall) -> ToolResult:
        report = parse_arguments(self.task.report, call.arguments)
        earlier, reply = self.conversation.results(), self.conversation.last_reply
        if any(result.is_error for result in earlier) or (reply and len(reply.calls) > len(earlier) + 1):
            raise ToolError("Not finished: look at the results of your other calls first.")
        done = isinstance(report, Report) and report.status in ("completed", "findings")
        untouched = self.snapshot == (self.task.snapshot or UNCHANGED)
        if done and untouched and self.task.expects_change and not self.conversation.has_said("no-change"):
            return ToolResult(key="no-change", text=_NO_CHANGE)
        stale = self.context.workspace.dependencies_changed() if self.task.toolchain.setup else ()
        if done and stale and self.task.expects_change and not self.conversation.has_said("stale"):
            return ToolResult(key="stale", text=_STALE.format(files=", ".join(stale)))
        lost = [entry for entry in self.conversation.held_back if not entry.endswith(f"({IGNORED})")]
        if done and untouched and self.task.expects_change and lost and not self.conversation.resumes:
            report = Report(status="blocked", summary=f"all that it changed was held back: {'; '.join(lost)}")
        return ToolResult(text="Finished.", data=report.model_dump(mode="json"))

    async def _use(self, call: ToolCall) -> ToolResult:
        plugin = self.grants.authorise(call.name)
        if call.redacted:
            raise ToolError(_HOLDS_A_SECRET)
        parsed = parse_arguments(self.arguments[call.name], call.arguments)
        arguments = parsed.model_dump(by_alias=True, exclude_none=True)
        path, capabilities = arguments.get("path"), set(plugin.manifest.capabilities)
        if "network" in capabilities:
            if isinstance(self.conversation.messages[-1], ToolIntent):
                raise ToolError(_UNKNOWN_OUTCOME)
            await self.conversation.add(ToolIntent(call_id=call.id, text=call.name))
        try:
            result = ToolResult(text=await self.host.call(plugin, arguments, self.context))
        except ToolError as error:
            result = _error(str(error))
        except OSError as error:
            result = _error(f"{call.name} failed: {error.strerror}.")
        if isinstance(path, str) and "read" in self.grants.capabilities and not result.is_error:
            result = _noting(result, *self._unseen_guides(path))
        # A command that failed may have changed files all the same.
        changes_kept = capabilities & {"write", "exec"} and "write" in self.grants.capabilities
        return await self._with_snapshot(result, plugin) if changes_kept else result

    async def _with_snapshot(self, result: ToolResult, plugin: Plugin) -> ToolResult:
        ran_a_program = "exec" in plugin.manifest.capabilities
        try:
            capture = await self.context.workspace.capture(
                only_written=plugin.digest is None and not ran_a_program and not self._unreadable
            )
            self._unreadable.clear()
        except PermissionError as error:  # pausing would only run the same call again, for ever
            self._unreadable.append(name := Path(error.filename or "").name)
            return _noting(result, f"[Your changes cannot be recorded until '{name}' is readable again.]").but(
                is_error=True
            )
        held_back = tuple(entry for entry in capture.held_back if entry not in self.conversation.held_back)
        notes = [f"[Undone: {entry}]" for entry in capture.undone]
        # That a program's caches are ignored is no news to the model. That a file it wrote is, is.
        news = [entry for entry in held_back if not (ran_a_program and entry.endswith(f"({IGNORED})"))]
        notes += [f"[Will not be delivered: {entry}]" for entry in news]
        result = _noting(result, *notes).but(held_back=held_back)
        if capture.snapshot == self.snapshot:
            return result
        result = result.but(snapshot=capture.snapshot, base=self.task.repository.base, fork=self.task.fork)
        if FINISH in self.arguments or self.task.failing_checks is None:
            return result
        if failing := await self.task.failing_checks(capture.snapshot):
            return _noting(result, failing)
        return _noting(result, "The checks pass.").but(data={"status": "completed"})

    def _unseen_guides(self, path: str) -> list[str]:
        """A folder's AGENTS.md is shown when the model first touches something in it."""
        workspace, quoted = self.context.workspace, []
        try:
            target = workspace.locate(path)
            relative = (target / "_" if target.is_dir() else target).relative_to(workspace.root)
            for guide in guides_for(relative.as_posix())[1:]:
                text = read_head(workspace.locate(guide), self.context.max_output_chars)
                seen = (file_heading(guide) in message.text for message in self.conversation.recall())
                if text and workspace.root / guide != target and not any(seen):
                    quoted.append(f"This folder has its own guidance. {quote_file(guide, text)}")
        except (ToolError, ValueError):
            pass
        return quoted


def _error(text: str) -> ToolResult:
    return ToolResult(text=f"Error: {text}", is_error=True)


def _noting(result: ToolResult, *notes: str) -> ToolResult:
    return result.but(text="\n\n".join([result.text, *notes])) if notes else result
