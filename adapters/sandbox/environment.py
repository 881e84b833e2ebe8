"""What every sandbox gives a command, and how it reads the result."""

import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from adapters.egress.route import EgressRoute
from adapters.home import subfolder
from adapters.processes import ProcessResult
from common.text import decode_output
from contracts.ports.sandbox import HOME, Execution, Exit, Mount

TMP_BYTES = 4 << 30
USER_ID = 1000  # not root, which PostgreSQL and others refuse to run as

_ETC = {
    "passwd": f"root:x:0:0::/root:/bin/sh\nforge:x:{USER_ID}:{USER_ID}::{HOME}:/bin/sh\n",
    "group": f"root:x:0:\nforge:x:{USER_ID}:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
}


@dataclass(frozen=True)
class SandboxCell:
    """The `Cell` of bubblewrap and Podman: a function that runs a command, and the proxy if there is one."""

    execute: Callable[[Execution], Awaitable[Exit]]
    route: EgressRoute | None = None

    async def run(self, execution: Execution) -> Exit:
        if self.route is None:
            return await self.execute(execution)
        return self.route.with_refusals(await self.execute(self.route.with_proxy(execution)))


def environment_of(execution: Execution, toolchain_path: Sequence[str], home: str = HOME) -> dict[str, str]:
    return {
        "HOME": home,
        "CARGO_HOME": f"{home}/.cargo",
        "GOPATH": f"{home}/go",
        "PATH": ":".join([*execution.path, *toolchain_path]),
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "CI": "true",
        "NO_COLOR": "1",
        "PAGER": "cat",
        "GIT_EDITOR": "false",
        "GIT_OPTIONAL_LOCKS": "0",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "npm_config_update_notifier": "false",
        # Bytecode is judged fresh by size and whole seconds, so it can outlive a quick edit.
        "PYTHONDONTWRITEBYTECODE": "1",
        **execution.env,
    }


def etc_mounts(home: Path) -> list[Mount]:
    folder = subfolder(home, "sandbox")
    for name, text in _ETC.items():
        if not (folder / name).exists() or (folder / name).read_text() != text:
            partial = folder / f"{name}.{os.getpid()}"
            partial.write_text(text)
            partial.replace(folder / name)
    return [Mount(folder / name, f"/etc/{name}") for name in _ETC]


def exit_of(finished: ProcessResult) -> Exit:
    return Exit(finished.code, decode_output(finished.stdout), decode_output(finished.stderr), finished.duration_ms)
