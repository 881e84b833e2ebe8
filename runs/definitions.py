"""Choosing a definition by name, and moving waiting runs to another revision."""

from collections.abc import Sequence

from catalog import library
from catalog.graph.includes import for_repositories
from catalog.graph.lookup import counterpart
from catalog.graph.validation import find_problems
from common.documents import Document
from common.text import one_line, suggest
from contracts.commands import Command
from contracts.definition import Definition
from contracts.errors import BadInput
from contracts.run import FINISHED
from contracts.values import Value
from forge.session import Session, command_of
from workflows.kernel.migration import migration_objection
from workflows.kernel.state import State


class MigrationPreview(Value):
    run_id: str
    revision: int
    moves: dict[str, str | None]
    objection: str | None


async def find_definition(session: Session, reference: str) -> Definition:
    """A file, a built-in name, a published name (its active revision), or NAME@REVISION."""
    services = session.services
    if library.is_file(reference) or reference in library.built_in_names():
        return library.load(library.locate(reference), services.roles)
    name, at, number = reference.partition("@")
    if at and not (number.isdecimal() and len(number) < 10):
        raise BadInput(f"'{one_line(reference)}' is not NAME@REVISION, as in careful@2.")
    definition = await services.store.revisions.get(one_line(name), int(number) if at else None)
    if definition is None:
        published = await services.store.revisions.history()
        known = {f"{each.name}@{each.revision}" if at else each.name for each in published}
        raise BadInput(
            f"No workflow is called '{one_line(reference)}'; {suggest(reference, {*known, *library.built_in_names()})}"
        )
    if problems := find_problems(definition, services.roles):
        raise Document(f"{name}@{definition.revision}", "").refusal(problems)
    return definition


async def runs_of(session: Session, name: str) -> list[State]:
    records = await session.services.store.runs.starting_with()
    return [
        await session.stored_state(each.run_id)
        for each in records
        if each.definition == name and each.status not in FINISHED
    ]


def migration(state: State, definition: Definition, reason: str | None = None) -> Command:
    graph = for_repositories(definition, sorted(state.spec.others))
    return command_of("migrate", definition=graph, artifact=definition.digest, text=reason)


def prospects(states: Sequence[State], definition: Definition) -> list[MigrationPreview]:
    return [_prospect(state, definition) for state in states]


def _prospect(state: State, definition: Definition) -> MigrationPreview:
    command = migration(state, definition)
    old, new = state.spec.definition, command.definition
    moves = {name: counterpart(new, name, old.steps[name]) if new else None for name in state.in_status("waiting")}
    return MigrationPreview(
        run_id=state.spec.run_id,
        revision=old.revision,
        moves=moves,
        objection=migration_objection(state, command, definition),
    )
