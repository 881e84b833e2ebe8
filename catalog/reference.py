"""Describes the catalog's nodes, for `forge workflow catalog` and the docs."""

from typing import get_args

from catalog.nodes import NODES, Node
from contracts.values import Value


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
            f"{each.contract}; writes {_code(each.owns)}" if each.owns else each.contract,
            _code(each.effects),
            "; ".join(each.preconditions),
        )
        for each in node_entries()
    ]
    header = ("Node", "What it does", "Options", "Outcomes", "Role", "Contract", "Effects", "Preconditions")
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ("---",) * len(header), *rows))


def _entry(name: str, node: Node) -> NodeEntry:
    station = node.station
    access = node.access(_example_options(station.options))
    preconditions = {
        "the tree is verified": access.needs_verification,
        "its artifact is written": access.gates,
        "its drafts are approved": access.needs_approval,
        "no pull request waits": access.closes,
    }
    return NodeEntry(
        name=name,
        description=node.description,
        contract=f"v{station.version}",
        owns=tuple(sorted(access.owns)),
        options=tuple(station.options.model_fields),
        role=node.role,
        outcomes=node.outcomes,
        effects=tuple(sorted(access.effects)),
        preconditions=tuple(text for text, applies in preconditions.items() if applies),
    )


def _example_options(options: type[Value]) -> Value:
    """A node's access depends on its options, so each required one gets its first choice or a placeholder."""
    required = {
        key: ["*"] if key == "paths" else next(iter(get_args(field.annotation)), "NAME")
        for key, field in options.model_fields.items()
        if field.is_required()
    }
    return options.model_validate(required)


def _code(names: tuple[str, ...]) -> str:
    return ", ".join(f"`{name}`" for name in names)
