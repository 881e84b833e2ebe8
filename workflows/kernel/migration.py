"""Whether a run could go on safely from its real position in another revision. Too slow for a workflow task."""

from catalog.graph.includes import for_repositories
from catalog.graph.lookup import counterpart
from catalog.graph.paths import Position, explore
from catalog.graph.validation import access_of
from contracts.commands import Command
from contracts.definition import Definition
from workflows.kernel.policy import objection
from workflows.kernel.state import State


def migration_objection(state: State, command: Command, revision: Definition | None) -> str | None:
    """`revision` is what the command claims to carry, as its author wrote it."""
    if revision is None or (command.artifact, command.definition) != (
        revision.digest,
        for_repositories(revision, sorted(state.spec.others)),
    ):
        return "only a published revision can be migrated to; use `forge workflow migrate`"
    if reason := objection(state, command):
        return reason
    old, facts = state.spec.definition, state.facts
    # The copies of a fan-out are alike, so the first repository stands for them all.
    live = {counterpart(revision, name, old.steps[name]) for name in state.in_status("waiting")}
    start = Position(
        live=frozenset(filter(None, live)),
        verified=facts.current_verification is not None,
        written=frozenset(facts.artifacts),
        approved=state.approved_artifacts(facts),
        unmerged=any(each.facts.pull and not each.facts.pull.merged for each in state.scopes),
    )
    problems = explore(revision, {name: access_of(step) for name, step in revision.steps.items()}, start)
    return f"from where this run stands, at '{problems[0].key[-1]}': {problems[0].message}" if problems else None
