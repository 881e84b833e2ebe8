"""The bubblewrap sandbox: the host's toolchain read-only, and no host network, home folder or capability."""

import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from adapters.egress.route import EgressRouter, nsenter_prefix
from adapters.processes import run_process
from adapters.programs.installer import BUBBLEWRAP, find_program
from adapters.sandbox.environment import TMP_BYTES, USER_ID, SandboxCell, environment_of, etc_mounts, exit_of
from adapters.sandbox.toolchain import SYSTEM_FOLDERS, HostToolchain, ToolchainFinder
from common.text import one_line
from contracts.errors import InfrastructureError, ProgramMissing
from contracts.ports.sandbox import HOME, Egress, Execution, Exit, Mount

_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session", "--hostname", "sandbox", "--uid", str(USER_ID), "--gid", str(USER_ID)),
    *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"),
    *("--size", str(TMP_BYTES), "--tmpfs", "/tmp", "--size", str(TMP_BYTES), "--tmpfs", HOME),
)
# Only the proxy's listener script runs here. A cell's commands share its network namespace and nothing else.
_NETWORK_HOLDER = ("--unshare-user", "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/", "--")
_HOST_ETC = (
    "alternatives",
    "ld.so.cache",
    "localtime",
    "os-release",
    "ssl/certs",
    "ssl/openssl.cnf",
    "pki/ca-trust",
    "mime.types",
)
_REMEDY = (
    "Forge needs Linux with bubblewrap 0.8 or later, nsenter, and unprivileged user namespaces. On Ubuntu 24.04 and "
    "later, give bwrap an AppArmor profile; in a container, allow user namespaces. Or, under [sandbox], "
    'write kind = "podman" for rootless Podman, or kind = "none" to run with no isolation at all.'
)


class _Host(NamedTuple):
    options: list[str]  # that mount the system and a toolchain
    path: list[str]


class Bubblewrap:
    python = sys.executable

    def __init__(self, router: EgressRouter, home: Path) -> None:
        self._router = router
        self._home = home
        self._finder = ToolchainFinder()

    def path_of(self, mount: Mount) -> str:
        return mount.target

    async def probe(self) -> str:
        ended = await self._run(None, {}, Execution(argv=["true"], timeout_ms=30_000, max_output_chars=2000))
        if ended.code != 0 or not shutil.which("nsenter"):
            cause = one_line(ended.output, 300) or "nsenter is not installed"
            raise InfrastructureError(f"The sandbox does not work: {cause}. {_REMEDY}")
        return f"bubblewrap ({await self._program()})"

    async def platform(self, programs: Sequence[str], commit: str, checkout: object) -> str:
        found = (await self._finder.find(programs)).programs
        return " ".join(f"{program.resolve()}@{program.stat().st_mtime_ns}" for program in found if program.exists())

    async def sweep(self) -> None:
        """The kernel has already ended every command of a worker that died."""

    @asynccontextmanager
    async def open(self, platform: str, egress: Egress | None) -> AsyncIterator[SandboxCell]:
        if egress is None:
            yield SandboxCell(partial(self._run, None, {}))
            return
        async with self._router.open(egress, [await self._program(), *_NETWORK_HOLDER]) as route:
            yield SandboxCell(partial(self._run, route.pid, {}), route)

    async def _program(self) -> str:
        if sys.platform != "linux":
            raise InfrastructureError(f"There is no bubblewrap for this system. {_REMEDY}")
        return str(await find_program(BUBBLEWRAP))

    async def _run(self, network_holder: int | None, known: dict[tuple[str, ...], _Host], execution: Execution) -> Exit:
        """`known` caches toolchain look-ups for one cell only, so that the next step sees an upgraded toolchain."""
        programs = (*execution.programs, execution.argv[0])
        if programs not in known:
            toolchain = await self._finder.find(programs)
            known[programs] = _Host(list(self._host_mounts(toolchain)), toolchain.path)
        words = list(self._options(execution, known[programs]))
        if network_holder:
            words.append("--share-net")
        # Options go through a file, since a plugin's secret is among them and anyone can read an argument list.
        with tempfile.TemporaryFile() as options:
            options.write(b"".join(os.fsencode(word) + b"\0" for word in words))
            options.seek(0)
            argv = [await self._program(), "--args", str(options.fileno()), "--", *execution.argv]
            finished = await run_process(
                [*nsenter_prefix(network_holder), *argv] if network_holder else argv,
                env={},
                timeout_ms=execution.timeout_ms,
                max_bytes=execution.max_output_chars,
                merge_stderr=not execution.separate_stderr,
                pass_fds=[options.fileno()],
                stop=execution.stop,
            )
        ended = exit_of(finished)
        _require_started(ended, execution)
        return ended

    def _options(self, execution: Execution, host: _Host) -> Iterator[str]:
        yield from _ISOLATION
        yield from host.options
        for mount in (*etc_mounts(self._home), *execution.mounts):
            yield from ("--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target)
        for name, value in environment_of(execution, host.path).items():
            yield from ("--setenv", name, value)
        yield from ("--remount-ro", "/", "--chdir", execution.cwd)

    def _host_mounts(self, toolchain: HostToolchain) -> Iterator[str]:
        for folder in map(Path, SYSTEM_FOLDERS):
            if folder.is_symlink():
                yield from ("--symlink", str(folder.readlink()), str(folder))
        shared = [Path(folder) for folder in SYSTEM_FOLDERS if not Path(folder).is_symlink()]
        shared += [Path("/etc", name) for name in _HOST_ETC]
        shared += [*toolchain.folders, *map(Path, self._router.settings.read_only_paths)]
        for path in shared:
            if not any(path != other and path.is_relative_to(other) for other in shared):
                # A program finds its own files from where its link leads, so the link must stay one.
                if path.is_symlink() and path in toolchain.folders and not path.is_dir():
                    yield from ("--symlink", str(path.readlink()), str(path))
                else:
                    yield from ("--ro-bind-try", str(path), str(path))
        if any(self._home.is_relative_to(path) for path in shared):
            yield from ("--tmpfs", str(self._home))


def _require_started(ended: Exit, execution: Execution) -> None:
    output = ended.stderr or ended.output
    if ended.code != 1 or not output.startswith(("bwrap: ", "nsenter: ")) or output.strip().count("\n"):
        return
    if output.startswith("bwrap: Can't chdir"):
        raise ProgramMissing(
            f"'{execution.argv[0]}' is to run in {execution.cwd}, which is not there. Correct its `cwd`."
        )
    if output.startswith("bwrap: execvp"):
        raise ProgramMissing(
            f"'{execution.argv[0]}' cannot be run in the sandbox ({one_line(output, 200)}). "
            "Install it and put it on PATH, or add its folder to sandbox.read_only_paths."
        )
    raise InfrastructureError(f"The sandbox does not work: {one_line(output, 300)}. {_REMEDY}")
