"""The bubblewrap sandbox: the host's toolchain read-only, and no network, home folder or capability."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from adapters.home import subfolder
from adapters.processes import run_process
from adapters.programs.installer import BUBBLEWRAP, find_program
from adapters.sandbox.environment import base_environment, exit_of
from adapters.sandbox.toolchain import SYSTEM_FOLDERS, Finder, HostToolchain
from contracts.errors import InfrastructureError, ProgramMissing
from contracts.sandbox import Execution, Exit, Mount
from contracts.settings import SandboxSettings
from contracts.text import one_line

TMP_BYTES = 4 << 30
HOME = "/tmp/home"

_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session", "--hostname", "sandbox", "--uid", "1000", "--gid", "1000"),
    *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"),
    *("--size", str(TMP_BYTES), "--tmpfs", "/tmp", "--dir", HOME),
)
_HOST_ETC = ("alternatives", "ld.so.cache", "localtime", "os-release", "ssl/certs", "pki/ca-trust", "mime.types")
_OWN_ETC = {
    "passwd": f"forge:x:1000:1000::{HOME}:/bin/sh\n",
    "group": "forge:x:1000:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
}
_HOW_TO_GET_ONE = (
    "Forge needs Linux with bubblewrap 0.8 or later and unprivileged user namespaces. On Ubuntu 24.04 and later, "
    "give bwrap an AppArmor profile; in a container, allow user namespaces. "
    'To run with no isolation at all, write kind = "none" under [sandbox].'
)


class Bubblewrap:
    def __init__(self, settings: SandboxSettings, home: Path) -> None:
        self._settings, self._home = settings, home
        self._finder = Finder()
        self._program: Path | None = None

    def path_of(self, mount: Mount) -> str:
        return mount.target

    async def probe(self) -> str:
        ended = await self.run(Execution(argv=["true"], timeout_ms=30_000, max_output_chars=2000))
        if ended.code != 0:
            raise InfrastructureError(f"The sandbox does not work: {one_line(ended.output, 300)}. {_HOW_TO_GET_ONE}")
        return f"bubblewrap ({self._program})"

    async def run(self, execution: Execution) -> Exit:
        if sys.platform != "linux":
            raise InfrastructureError(f"There is no sandbox for this system. {_HOW_TO_GET_ONE}")
        self._program = self._program or await find_program(BUBBLEWRAP)
        toolchain = await self._finder.find([*execution.programs, execution.argv[0]])
        # Options go through a file, since a plugin's secret is among them and anyone can read an argument list.
        with tempfile.TemporaryFile() as options:
            options.write(b"".join(os.fsencode(word) + b"\0" for word in self._options(execution, toolchain)))
            options.seek(0)
            finished = await run_process(
                [str(self._program), "--args", str(options.fileno()), "--", *execution.argv],
                env={},
                timeout_ms=execution.timeout_ms,
                stdin=execution.stdin,
                max_bytes=execution.max_output_chars,
                merge_stderr=not execution.separate_stderr,
                pass_fds=[options.fileno()],
            )
        ended = exit_of(finished)
        _require_started(ended, execution)
        return ended

    def _options(self, execution: Execution, toolchain: HostToolchain) -> Iterator[str]:
        yield from _ISOLATION
        for folder in map(Path, SYSTEM_FOLDERS):
            if folder.is_symlink():
                yield from ("--symlink", str(folder.readlink()), str(folder))
        shared = [Path(folder) for folder in SYSTEM_FOLDERS if not Path(folder).is_symlink()]
        shared += [Path("/etc", name) for name in (*_HOST_ETC, *(["resolv.conf"] if execution.network else []))]
        shared += [*toolchain.folders, *map(Path, self._settings.read_only_paths)]
        for path in shared:
            if not any(path != other and path.is_relative_to(other) for other in shared):
                yield from ("--ro-bind-try", str(path), str(path))
        if any(self._home.is_relative_to(path) for path in shared):
            yield from ("--tmpfs", str(self._home))
        for name in _OWN_ETC:
            source = Path("/etc/hosts") if execution.network and name == "hosts" else self._etc_file(name)
            yield from ("--ro-bind", str(source), f"/etc/{name}")
        for mount in execution.mounts:
            yield from ("--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target)
        for name, value in (base_environment(HOME, ":".join(toolchain.path)) | dict(execution.env)).items():
            yield from ("--setenv", name, value)
        yield from ("--remount-ro", "/", "--chdir", execution.cwd, *(["--share-net"] if execution.network else []))

    def _etc_file(self, name: str) -> Path:
        path = subfolder(self._home, "sandbox") / name
        if not path.exists():
            (partial := path.with_suffix(f".{os.getpid()}")).write_text(_OWN_ETC[name])
            partial.replace(path)
        return path


def _require_started(ended: Exit, execution: Execution) -> None:
    said = ended.stderr or ended.output
    if ended.code != 1 or not said.startswith("bwrap: ") or said.strip().count("\n"):
        return
    if said.startswith(("bwrap: execvp", "bwrap: Can't chdir")):
        raise ProgramMissing(
            f"'{execution.argv[0]}' cannot be run in the sandbox ({one_line(said, 200)}). "
            "Install it and put it on PATH, or add its folder to sandbox.read_only_paths."
        )
    raise InfrastructureError(f"The sandbox does not work: {one_line(said, 300)}. {_HOW_TO_GET_ONE}")
