"""Comparing what a run pinned with what there is now, before it goes on."""

from pathlib import Path

from catalog import library
from contracts.checks import Toolchain
from contracts.errors import BadInput
from contracts.run import Authority
from contracts.values import digest_of
from forge.session import Session
from runs.authority import ACCEPT_HINT, differences
from runs.create import find_toolchain, require_runnable
from workflows.kernel.state import RepositoryState, State


async def changed_authority(session: Session, state: State, *, accept: bool) -> Authority | None:
    """None if nothing differs. A difference is refused by name, unless it is accepted."""
    services, pinned = session.services, state.authority
    changes = differences(await services.store.blobs.get(pinned.settings), services.authority)
    path = state.spec.definition_path
    definition_file = _digest_now(Path(path)) if path else None
    if definition_file != pinned.definition_file:
        changes.append(f"the definition file {path} has changed (the run keeps the graph it pinned)")
    if not changes:
        return None
    if not accept:
        listed = "".join(f"\n  {change}" for change in changes)
        raise BadInput(f"What run {state.spec.run_id[:8]} began with has changed:{listed}\n{ACCEPT_HINT}")
    authority = pinned.but(settings=await services.store.blobs.put(services.authority), definition_file=definition_file)
    if any(change.startswith(("checks.", "repository_checks.")) for change in changes):
        others = {name: await _toolchain_now(session, state.scope(name)) for name in state.spec.others}
        return authority.but(toolchain=await _toolchain_now(session, state.scope(None)), other_toolchains=others)
    return authority


async def _toolchain_now(session: Session, scope: RepositoryState) -> Toolchain:
    given = scope.toolchain.checks if scope.toolchain.origin in ("flag", "none") else None
    toolchain = await find_toolchain(session, scope.repository, given)
    require_runnable(toolchain, session.settings)
    return toolchain


def _digest_now(path: Path) -> str:
    try:
        return library.read(path).digest
    except BadInput:
        return digest_of("unreadable")
