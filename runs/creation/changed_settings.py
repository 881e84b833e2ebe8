"""Compares what a run pinned with what there is now, before the run goes on."""

from dataclasses import dataclass
from pathlib import Path

from catalog import library
from contracts.checks import Toolchain
from contracts.errors import BadInput
from contracts.ports.store import Blobs
from contracts.run import Authority, RunFlags
from contracts.values import digest_of
from runs.creation.authority import ACCEPT_HINT, differences
from runs.creation.toolchains import Toolchains
from workflows.kernel.state import RepositoryState, State


@dataclass(frozen=True)
class AuthorityCheck:
    authority: bytes  # as the present settings give it
    flags: RunFlags
    blobs: Blobs
    toolchains: Toolchains

    async def changed_authority(self, state: State, *, accept: bool) -> Authority | None:
        """None if nothing differs. A difference is refused by name, unless it is accepted."""
        pinned = state.authority
        changes = differences(await self.blobs.get(pinned.settings), self.authority)
        path = state.spec.definition_path
        definition_file = _digest_now(Path(path)) if path else None
        if definition_file != pinned.definition_file:
            changes.append(f"the definition file {path} has changed (the run keeps the graph it pinned)")
        if self.flags != pinned.flags:
            changes.append("the run's --model or --max-cost")
        if not changes:
            return None
        if not accept:
            listed = "".join(f"\n  {change}" for change in changes)
            raise BadInput(f"What run {state.spec.run_id[:8]} began with has changed:{listed}\n{ACCEPT_HINT}")
        settings = await self.blobs.put(self.authority)
        authority = pinned.but(settings=settings, flags=self.flags, definition_file=definition_file)
        if not any(change.startswith(("checks.", "repository_checks.")) for change in changes):
            return authority
        return authority.but(
            toolchain=await self._toolchain_now(state.in_repository(None)),
            other_toolchains={name: await self._toolchain_now(state.in_repository(name)) for name in state.spec.others},
        )

    async def _toolchain_now(self, here: RepositoryState) -> Toolchain:
        given = here.toolchain.checks if here.toolchain.origin in ("flag", "none") else None
        toolchain = await self.toolchains.find(here.repository, given)
        self.toolchains.require_runnable(toolchain)
        return toolchain


def _digest_now(path: Path) -> str:
    try:
        return library.read(path).digest
    except BadInput:
        return digest_of("unreadable")
