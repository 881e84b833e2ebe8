"""`forge workflow ...`: validating, drawing, publishing and migrating definitions."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forge.cli.common import REFUSED, AsJson, SettingsFile, with_session
from forge.terminal import say, say_json, table, warn

if TYPE_CHECKING:
    from contracts.definition import Definition
    from forge.session import Session

app = typer.Typer(name="workflow", help="Validate, draw, publish and migrate definitions.", no_args_is_help=True)

Reference = Annotated[str, typer.Argument(metavar="DEFINITION", help="A file, a name, or NAME@REVISION.")]
File = Annotated[Path, typer.Argument(metavar="FILE")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the record.")]


@app.command()
def catalog(as_json: AsJson = False) -> None:
    """Print each node's options, outcomes, contract, effects and preconditions."""
    from catalog.reference import node_entries, node_reference

    return say_json(node_entries()) if as_json else say(node_reference())


@app.command()
def schema() -> None:
    """Print the JSON Schema of definitions, for editors."""
    from catalog.library import json_schema

    say_json(json_schema())


@app.command()
def validate(file: File, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Report every problem of a definition, with its line and remedy."""

    async def command(session: "Session") -> None:
        from catalog import library

        found = library.load(file, session.services.roles)
        facts: dict[str, object] = {"name": found.name, "revision": found.revision, "digest": found.digest}
        return say_json(facts) if as_json else say(f"{found.name}@{found.revision} is valid ({found.digest[:12]}).")

    with_session(settings, command)


@app.command()
def render(definition: Reference, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Draw a definition in Mermaid, or print it as JSON, with its includes flattened."""

    async def command(session: "Session") -> None:
        from catalog.graph.drawing import mermaid
        from runs.definitions import find_definition

        found = await find_definition(session, definition)
        return say_json(found.model_dump(exclude_defaults=True)) if as_json else say(mermaid(found))

    with_session(settings, command)


@app.command()
def show(definition: Reference, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Print a definition, with its includes flattened."""

    async def command(session: "Session") -> None:
        import tomlkit

        from runs.definitions import find_definition

        plain = (await find_definition(session, definition)).model_dump(mode="json", exclude_defaults=True)
        return say_json(plain) if as_json else say(tomlkit.dumps(plain))

    with_session(settings, command)


@app.command()
def diff(
    old: Annotated[str, typer.Argument(metavar="OLD")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Say what changed, and whether it is cosmetic, compatible or breaking for waiting runs."""

    async def command(session: "Session") -> None:
        from catalog.graph.difference import difference
        from runs.definitions import find_definition

        found = difference(await find_definition(session, old), await find_definition(session, new))
        return say_json(found) if as_json else say("\n  ".join([found.kind, *found.changes]))

    with_session(settings, command)


@app.command()
def publish(
    file: File,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the record.")],
    settings: SettingsFile = None,
) -> None:
    """Store a revision for good. A name's first revision is active at once."""

    async def command(session: "Session") -> None:
        from catalog import library
        from contracts.errors import BadInput
        from forge.session import actor

        found, revisions = library.load(file, session.services.roles), session.services.store.revisions
        if found.name in library.built_in_names():
            raise BadInput(f"'{found.name}' is a built-in name. Give yours another.")
        added = await revisions.publish(found, actor(), session.words(reason) or "")
        active = await revisions.get(found.name) == found
        after = (
            "It is active."
            if active
            else f"New runs use it after: forge workflow activate {found.name}@{found.revision}"
        )
        say(f"{found.name}@{found.revision} {'is now' if added else 'was already'} published. {after}")

    with_session(settings, command)


@app.command()
def activate(
    definition: Annotated[str, typer.Argument(metavar="NAME@REVISION")],
    reason: Reason = None,
    settings: SettingsFile = None,
) -> None:
    """Choose the revision that new runs get. It may be an older one. Runs under way keep theirs."""

    async def command(session: "Session") -> None:
        from forge.session import actor

        found = await _published(session, definition)
        await session.services.store.revisions.activate(found.name, found.revision, actor(), session.words(reason))
        say(f"New runs of '{found.name}' use revision {found.revision}.")

    with_session(settings, command)


@app.command("list")
def list_definitions(settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """List the built-in definitions, and the active revision of each published one."""

    async def command(session: "Session") -> None:
        from catalog import library

        revisions = session.services.store.revisions
        found = [(library.read(library.locate(name)), "built in") for name in library.built_in_names()]
        for name in sorted({each.name for each in await revisions.history()}):
            found += [(active, "published") for active in [await revisions.get(name)] if active]
        if as_json:
            return say_json(
                [
                    each.model_dump(include={"name", "revision", "description"}) | {"origin": origin}
                    for each, origin in found
                ]
            )
        return say(
            table(
                [(f"{each.name}@{each.revision}", origin, " ".join(each.description.split())) for each, origin in found]
            )
        )

    with_session(settings, command)


@app.command()
def history(
    name: Annotated[str, typer.Argument(metavar="NAME")], settings: SettingsFile = None, as_json: AsJson = False
) -> None:
    """Show who published and activated each revision, and why."""

    async def command(session: "Session") -> None:
        from common.text import one_line

        entries = await session.services.store.revisions.history((await _published(session, name)).name)
        rows = [
            (
                f"{each.at.astimezone():%Y-%m-%d %H:%M}",
                each.action,
                str(each.revision),
                each.actor or "",
                one_line(each.reason or "", 200),
            )
            for each in entries
        ]
        return say_json(entries) if as_json else say(table(rows))

    with_session(settings, command)


@app.command()
def simulate_migration(definition: Reference, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Say what `migrate` would do to each unfinished run of this name. Changes nothing."""

    async def command(session: "Session") -> None:
        from runs import definitions

        found = await definitions.find_definition(session, definition)
        prospects = definitions.prospects(await definitions.runs_of(session, found.name), found)
        rows = [
            (
                each.run_id[:8],
                f"revision {each.revision}",
                f"stays: {each.objection}"
                if each.objection
                else ", ".join(f"{old} -> {new}" for old, new in each.moves.items()),
            )
            for each in prospects
        ]
        return say_json(prospects) if as_json else say(table(rows) or f"No run of '{found.name}' is unfinished.")

    with_session(settings, command)


@app.command()
def migrate(
    definition: Annotated[str, typer.Argument(metavar="NAME@REVISION")],
    runs: Annotated[list[str], typer.Argument(metavar="RUN...")],
    reason: Reason = None,
    settings: SettingsFile = None,
) -> None:
    """Move runs that wait at a gate to a published revision, on the record."""

    async def command(session: "Session") -> bool:
        from contracts.errors import BadInput
        from forge.local import control
        from runs import definitions

        found, refused = await _published(session, definition), False
        for state in [await session.find_run(run) for run in runs]:
            try:
                await control.tell(session, state, definitions.migration(state, found, session.words(reason)))
                say(f"Run {state.spec.run_id[:8]} is now on {found.name}@{found.revision}.")
            except BadInput as refusal:
                warn(f"forge: {state.spec.run_id[:8]}: {refusal}")
                refused = True
        return refused

    if with_session(settings, command):
        raise typer.Exit(REFUSED)


async def _published(session: "Session", reference: str) -> "Definition":
    from catalog import library
    from contracts.errors import BadInput
    from runs.definitions import find_definition

    if library.is_file(reference) or reference in library.built_in_names():
        raise BadInput("This needs a published definition. `forge workflow list` shows them.")
    return await find_definition(session, reference)
