"""Running a plugin: a shipped one in this process, a custom one as its own, confined to what it declares."""

import asyncio
import importlib.util
import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from agent.tools.discovery import source_digest
from contracts.errors import BadInput, InfrastructureError, NeedsPerson, ToolError
from contracts.ports.sandbox import Execution, Mount, Sandbox
from contracts.ports.tools import Plugin, ToolContext

MAX_ARGUMENT_BYTES = 100_000  # the kernel's limit for one argument is 128 KiB
_LAUNCHER = Path(__file__).with_name("launcher.py")


@dataclass(frozen=True)
class PluginHost:
    sandbox: Sandbox
    python: str | None
    environment: Mapping[str, str]

    async def call(self, plugin: Plugin, arguments: dict[str, Any], context: ToolContext) -> str:
        if plugin.digest is None:
            module = _import(plugin.folder / plugin.manifest.entrypoint)
            return str(await module.run(context, **arguments))
        await asyncio.to_thread(_require_unchanged, plugin)
        with tempfile.NamedTemporaryFile(prefix="forge-stdin-") as stdin:
            execution = self._execution(plugin, arguments, context, Path(stdin.name))
            ended = await context.workbench.run_apart(execution, network="network" in plugin.manifest.capabilities)
        if ended.code == 125 and ended.stderr.startswith("forge-launcher:"):
            raise InfrastructureError(ended.stderr)
        if ended.code != 0 or not ended.output.strip():
            problem = "printed nothing" if ended.code == 0 else f"failed ({ended.describe()})"
            raise ToolError(f"{plugin.manifest.name} {problem}.\n{ended.explained()}{ended.stderr}".strip())
        return ended.explained()

    def _execution(self, plugin: Plugin, arguments: dict[str, Any], context: ToolContext, stdin: Path) -> Execution:
        manifest, sandbox = plugin.manifest, self.sandbox
        may = set(manifest.capabilities)
        workspace = context.workspace.mounts(writable="write" in may) if may & {"read", "write"} else []
        source, launcher = Mount(plugin.folder, "/plugin"), Mount(_LAUNCHER, "/launcher.py")
        allowed = context.allowed_commands if "exec" in may else ()
        text, payload = _input_and_payload(plugin, arguments)
        too_long = len(payload.encode()) > MAX_ARGUMENT_BYTES
        stdin.write_text(payload if too_long else "")
        given = Mount(stdin, "/stdin")
        description = {
            "workspace_root": sandbox.path_of(workspace[0]) if workspace else None,
            "allowed_commands": allowed,
            "command_timeout_ms": context.command_timeout_ms,
            "max_command_output_chars": context.max_output_chars,
        }
        return Execution(
            argv=[
                *(self.python or sandbox.python, "-I", "-X", "utf8", sandbox.path_of(launcher), sandbox.path_of(given)),
                "exec" if "exec" in may else "no-exec",
                f"{sandbox.path_of(source)}/{manifest.entrypoint}",
                *(text, "-" if too_long else payload, json.dumps(description)),
            ],
            timeout_ms=context.command_timeout_ms,
            max_output_chars=context.max_output_chars,
            mounts=[*workspace, source, launcher, given],
            env={name: self.environment[name] for name in manifest.environment if name in self.environment},
            programs=allowed,
            separate_stderr=True,
        )


def _input_and_payload(plugin: Plugin, arguments: dict[str, Any]) -> tuple[str, str]:
    text = arguments.pop("input", "")
    if "\0" in text or len(text.encode()) > MAX_ARGUMENT_BYTES:
        raise ToolError(f"`input` can hold no NUL and {MAX_ARGUMENT_BYTES:,} bytes at most.")
    if plugin.manifest.parameters is not None:
        return text, json.dumps(arguments)
    try:
        return text, json.dumps(json.loads(arguments.get("payload") or "{}"))
    except (ValueError, RecursionError) as error:
        raise ToolError(f"`payload` is not valid JSON: {error}") from None


def _require_unchanged(plugin: Plugin) -> None:
    try:
        unchanged = source_digest(plugin.folder) == plugin.digest
    except (BadInput, OSError):
        unchanged = False
    if not unchanged:
        remedy = "Put it back and resume, or resume with --accept-changes."
        raise NeedsPerson("authority_changed", f"The plugin '{plugin.manifest.name}' has changed. {remedy}")


@cache
def _import(path: Path) -> ModuleType:
    specification = importlib.util.spec_from_file_location(f"forge_tool_{path.parent.name}", path)
    if specification is None or specification.loader is None:
        raise InfrastructureError(f"{path} cannot be loaded. Install Forge again.")
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module
