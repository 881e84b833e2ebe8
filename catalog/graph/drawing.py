"""Definitions and the catalog, for people: a Mermaid graph, a classified difference, and the reference of nodes."""

from collections.abc import Iterator
from typing import Literal, get_args

from catalog.graph.lookup import counterpart, reachable_from
from catalog.nodes import NODES, Node
from contracts.definition import END, Definition, Step
from contracts.values import Value


class Difference(Value):
    kind: Literal["identical", "cosmetic", "compatible", "breaking"]
    changes: tuple[str, ...]


class NodeEntry(Value):
    name: str
    description: str
    contract: str
    owns: tuple[str, ...]
    options: tuple[str, ...]
    role: str | None
    outcomes: tuple[str, ...]
    effects: tuple[str, ...]
    preconditions: tuple[str, ...]


def mermaid(definition: Definition) -> str:
    names = reachable_from(definition, definition.entry)
    ids = {name: f"s{number}" for number, name in enumerate(names)}  # a step may be called what Mermaid reserves
    lines = ["flowchart TD"]
    for name in names:
        step = definition.steps.get(name)
        opening, closing = (
            ("([", "])") if step is None else ("{{", "}}") if NODES[step.uses].needs_a_person else ("[", "]")
        )
        label = name if step is None or name == step.uses else f"{name}: {step.uses}"
        lines.append(f'  {ids[name]}{opening}"{label}{" (join)" if step and step.join else ""}"{closing}')
    for name in (name for name in names if name != END):
        lines += [f"  {ids[name]} {arrow} {ids[target]}" for arrow, target in _arrows(definition.steps[name])]
    return "\n".join(lines)


def difference(old: Definition, new: Definition) -> Difference:
    """Breaking: some step where a run could be waiting has no counterpart, so that run could not be migrated."""
    changes = [
        f"{key}: {getattr(old, key)!r} -> {getattr(new, key)!r}"
        for key in ("name", "revision", "description")
        if getattr(old, key) != getattr(new, key)
    ]
    cosmetic = len(changes)
    changes += [f"{key} changed" for key in ("entry", "tickets", "resume") if getattr(old, key) != getattr(new, key)]
    changes += [f"step '{name}' was added" for name in sorted(new.steps.keys() - old.steps.keys())]
    stranded = []
    for name, step in sorted(old.steps.items()):
        if name not in new.steps:
            changes.append(f"step '{name}' was removed")
        elif keys := [key for key, value in step if value != getattr(new.steps[name], key)]:
            changes.append(f"step '{name}' changed: {', '.join(keys)}")
        if NODES[step.uses].needs_a_person and counterpart(new, name, step) is None:
            stranded.append(f"a run waiting at '{name}' has nowhere to go; map it under [resume]")
    if stranded:
        return Difference(kind="breaking", changes=(*changes, *stranded))
    return Difference(
        kind="compatible" if changes[cosmetic:] else "cosmetic" if changes else "identical", changes=tuple(changes)
    )


def node_entries() -> list[NodeEntry]:
    return [_entry(name, node) for name, node in NODES.items()]


def node_reference() -> str:
    rows = [
        (
            f"`{each.name}`",
            each.description,
            _code(each.options),
            _code(each.outcomes),
            each.role or "",
            f"{each.contract}{'; writes ' * bool(each.owns)}{_code(each.owns)}",
            _code(each.effects),
            "; ".join(each.preconditions),
        )
        for each in node_entries()
    ]
    header = ("Node", "What it does", "Options", "Outcomes", "Role", "Contract", "Effects", "Preconditions")
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ("---",) * len(header), *rows))


def _entry(name: str, node: Node) -> NodeEntry:
    station = node.station
    required = {
        key: ["*"] if key == "paths" else next(iter(get_args(field.annotation)), "NAME")
        for key, field in station.options.model_fields.items()
        if field.is_required()
    }
    access = node.access(station.options.model_validate(required))
    needs = [
        *(["the tree is verified"] if access.needs_verification else []),
        *(["its artifact is written"] if access.gates else []),
        *(["its drafts are approved"] if access.needs_approval else []),
        *(["no pull request waits"] if access.closes else []),
    ]
    return NodeEntry(
        name=name,
        description=node.description,
        contract=f"v{station.version}",
        owns=tuple(sorted(access.owns)),
        options=tuple(station.options.model_fields),
        role=node.role,
        outcomes=node.outcomes,
        effects=tuple(sorted(access.effects)),
        preconditions=tuple(needs),
    )


def _arrows(step: Step) -> Iterator[tuple[str, str]]:
    yield from (("-->", target) for target in step.next)
    yield from ((f'-->|"{outcome}"|', target) for outcome in sorted(step.on) for target in step.on[outcome])
    yield from (("-.->|failure|", target) for target in step.on_failure)
    yield from (("-.->|always|", target) for target in step.always)


def _code(names: tuple[str, ...]) -> str:
    return ", ".join(f"`{name}`" for name in names)
