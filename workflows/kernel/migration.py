"""Whether a run could go on safely from its real position in another revision. Too slow for a workflow task."""

from catalog.graph.includes import for_repositories
from catalog.graph.lookup import counterpart
from catalog.graph.paths import Position, explore
from catalog.graph.validation import access_of
from contracts.commands import Migrate
from contracts.definition import Definition
from workflows.kernel.policy import objection
from workflows.kernel.state import State


def migration_objection(state: State, command: Migrate, revision: Definition | None) -> str | None:
    """`revision` is the published definition that the command claims to carry."""
    if revision is None or not _carries(command, revision, state):
        return "only a published revision can be migrated to; use `forge workflow migrate`"
    if reason := objection(state, command):
        return reason
    access = {name: access_of(step) for name, step in revision.steps.items()}
    if problems := explore(revision, access, _position(state, revision)):
        return f"from where this run stands, at '{problems[0].key[-1]}': {problems[0].message}"
    return None


def _carries(command: Migrate, revision: Definition, state: State) -> bool:
    graph = for_repositories(revision, sorted(state.spec.others))
    return command.artifact == revision.digest and command.definition == graph


def _position(state: State, revision: Definition) -> Position:
    """The copies of a fan-out are alike, so the first repository stands for them all."""
    facts = state.facts
    live = {counterpart(revision, name, state.spec.definition.steps[name]) for name in state.gates}
    return Position(
        live=frozenset(filter(None, live)),
        verified=facts.current_verification is not None,
        written=frozenset(facts.artifacts),
        approved=state.approved_artifacts(facts),
        unmerged=any(each.has_open_pull for each in state.repositories),
    )
