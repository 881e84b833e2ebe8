"""Describes a workspace's cell and its commands, the same for setup, services, checks and the agent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from adapters.home import subfolder
from adapters.workspace.workspace import GitWorkspace
from contracts.checks import Toolchain
from contracts.errors import ProgramMissing
from contracts.ports.sandbox import HOME, WORKSPACE, Cell, CellSpec, Egress, Execution, Exit, Mount, Sandbox

CACHE = "/cache"  # for compilers' caches
# The folders of a workspace, and where commands see them.
PLACES = {"tree": WORKSPACE, "home": HOME, "cache": CACHE}

_INSTALLED_PROGRAMS = (".venv/bin", "node_modules/.bin")


@dataclass(frozen=True)
class Commands:
    sandbox: Sandbox
    toolchain: Toolchain
    programs: Sequence[str]

    def cell(
        self, workspace: GitWorkspace, platform: str, egress: Egress, overlays: Sequence[Mount], env: Mapping[str, str]
    ) -> CellSpec:
        own = [Mount(subfolder(workspace.folder, name), PLACES[name], writable=True) for name in ("home", "cache")]
        by_target = {mount.target: mount for mount in (*workspace.mounts(writable=True), *own, *overlays)}
        return CellSpec(
            platform=platform,
            folder=workspace.folder,
            mounts=list(by_target.values()),
            env={**env, **self.toolchain.env},
            programs=self.programs,
            egress=egress,
        )

    def execution(
        self, workspace: GitWorkspace, argv: Sequence[str], cwd: str, timeout_ms: int, max_output_chars: int
    ) -> Execution:
        root = PurePosixPath(self.sandbox.path_of(Mount(workspace.tree.root, WORKSPACE)))
        folder = PurePosixPath(cwd)
        # Only where setup ran, so that a repository with no setup cannot put its own `python3` first.
        set_up = {step.cwd for step in self.toolchain.setup}
        installed = [each for each in (folder, *folder.parents) if str(each) in set_up]
        return Execution(
            argv=argv,
            timeout_ms=timeout_ms,
            max_output_chars=max_output_chars,
            cwd=str(root / folder),
            path=[str(root / each / programs) for each in installed for programs in _INSTALLED_PROGRAMS],
        )


async def run_or_127(cell: Cell, execution: Execution) -> Exit:
    """Reports a missing program as exit status 127, which setup and services treat like any other failure."""
    try:
        return await cell.run(execution)
    except ProgramMissing as missing:
        return Exit(127, str(missing), "", 0)
