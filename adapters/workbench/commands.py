"""Builds the `Execution` for a command in a workspace, the same for setup, services, checks and the agent."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from adapters.git.workspace import GitWorkspace
from contracts.checks import Toolchain
from contracts.errors import ProgramMissing
from contracts.ports.sandbox import HOME, Cell, Execution, Exit, Mount, Sandbox

_INSTALLED_PROGRAMS = (".venv/bin", "node_modules/.bin")


@dataclass(frozen=True)
class ExecutionBuilder:
    sandbox: Sandbox
    toolchain: Toolchain
    programs: Sequence[str]

    def build(
        self, workspace: GitWorkspace, argv: Sequence[str], cwd: str, timeout_ms: int, max_output_chars: int
    ) -> Execution:
        mounts = [*workspace.mounts(writable=True), Mount(workspace.home, HOME, writable=True)]
        root = PurePosixPath(self.sandbox.path_of(mounts[0]))
        folder = PurePosixPath(cwd)
        # Only where setup ran, so that a repository with no setup cannot put its own `python3` first.
        installed = [
            each for each in (folder, *folder.parents) if str(each) in {step.cwd for step in self.toolchain.setup}
        ]
        return Execution(
            argv=argv,
            timeout_ms=timeout_ms,
            max_output_chars=max_output_chars,
            mounts=mounts,
            cwd=str(root / folder),
            env=self.toolchain.env,
            path=[str(root / each / programs) for each in installed for programs in _INSTALLED_PROGRAMS],
            programs=self.programs,
        )


async def run_or_127(cell: Cell, execution: Execution) -> Exit:
    """Reports a missing program as exit status 127, which setup and services treat like any other failure."""
    try:
        return await cell.run(execution)
    except ProgramMissing as missing:
        return Exit(127, str(missing), "", 0)
