"""Runs git with hooks and everything else that could run other code switched off."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from adapters.network import network_remedy
from adapters.processes import ProcessResult, run_process
from common.text import decode_output, one_line
from contracts.errors import InfrastructureError, TransientError

TIMEOUT_MS = 3_600_000

_SAFE_CONFIG = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.quotePath": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "protocol.ext.allow": "never",
    "submodule.recurse": "false",
}
_UNCONFIGURED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
_TRANSIENT = re.compile(
    r"(returned error:|HTTP) (429|5\d\d)|Failed to connect|Could not resolve|Empty reply|Recv failure|Send failure|"
    r"timed out|hung up unexpectedly|early EOF|unexpected disconnect"
)
_INHERITED_VARIABLES = (
    "GIT_SSH",
    "GIT_SSL_",
    "GIT_ASKPASS",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
)


@dataclass(frozen=True)
class Git:
    folder: Path
    as_user: bool = False  # with the user's own global settings and credentials, to read their repository
    config: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    retry_outages: bool = False  # an unreachable server raises TransientError, so that the caller retries

    def with_env(self, **variables: str) -> "Git":
        return replace(self, env={**self.env, **variables})

    async def __call__(self, *arguments: str, stdin: bytes = b"") -> bytes:
        finished = await self.attempt(*arguments, stdin=stdin)
        if finished.code != 0:
            raise self._failure(arguments[0], finished.stderr)
        return finished.stdout

    async def line(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(await self(*arguments, stdin=stdin)).removesuffix("\n")

    async def records(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        """Splits the output of a command that was given `-z`."""
        return os.fsdecode(await self(*arguments, stdin=stdin)).split("\0")[:-1]

    async def ask(self, *arguments: str) -> str | None:
        """Like `line`, but returns None if git fails."""
        finished = await self.attempt(*arguments)
        return os.fsdecode(finished.stdout).removesuffix("\n") if finished.code == 0 else None

    async def attempt(self, *arguments: str, stdin: bytes = b"") -> ProcessResult:
        argv = ["git", "-C", str(self.folder), *arguments]
        try:
            return await run_process(argv, env=self._environment(), timeout_ms=TIMEOUT_MS, stdin=stdin)
        except FileNotFoundError as error:
            raise InfrastructureError("git is not installed. Install it and put it on PATH.") from error

    def _failure(self, command: str, stderr: bytes) -> Exception:
        cause = one_line(decode_output(stderr), 400) or "it did not finish"
        message = f"`git {command}` failed: {cause}"
        if remedy := network_remedy(cause):
            return InfrastructureError(f"{message.rstrip('.')}. {remedy}.")
        is_refusal = re.search(r"\b40[134]\b", cause)
        if self.retry_outages and _TRANSIENT.search(cause) and not is_refusal:
            return TransientError(message)
        return InfrastructureError(message)

    def _environment(self) -> dict[str, str]:
        if self.as_user:
            env = {
                name: value
                for name, value in os.environ.items()
                if not name.startswith("GIT_") or name.startswith(_INHERITED_VARIABLES)
            }
        else:
            env = {"PATH": os.environ.get("PATH", os.defpath), **_UNCONFIGURED}
        config = {**_SAFE_CONFIG, **self.config}
        for index, (key, value) in enumerate(config.items()):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return env | {
            "GIT_CONFIG_COUNT": str(len(config)),
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_NO_LAZY_FETCH": "1",
            "GIT_NO_REPLACE_OBJECTS": "1",
            "LC_ALL": "C",
            **self.env,
        }


def newline_terminated(records: Iterable[str]) -> bytes:
    """The input of a command that reads one object id or path a line."""
    return os.fsencode("".join(f"{record}\n" for record in records))


def nul_terminated(records: Iterable[str]) -> bytes:
    """The input of a command that was given `-z`."""
    return os.fsencode("".join(f"{record}\0" for record in records))


def object_format(commit: str) -> str:
    return "sha256" if len(commit) == 64 else "sha1"
