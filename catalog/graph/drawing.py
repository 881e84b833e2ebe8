"""Draws a definition as a Mermaid graph."""

from collections.abc import Iterator

from catalog.graph.lookup import reachable_from
from catalog.nodes import NODES
from contracts.definition import END, Definition, Step


def mermaid(definition: Definition) -> str:
    names = reachable_from(definition, definition.entry)
    ids = {name: f"s{number}" for number, name in enumerate(names)}  # a step's name may be a word that Mermaid reserves
    lines = ["flowchart TD"]
    lines += [f"  {ids[name]}{_shape(name, definition.steps.get(name))}" for name in names]
    for name in names:
        if name != END:
            lines += [f"  {ids[name]} {arrow} {ids[target]}" for arrow, target in _arrows(definition.steps[name])]
    return "\n".join(lines)


def _shape(name: str, step: Step | None) -> str:
    """The end is rounded, a step that waits for a person is a hexagon, and any other step is a box."""
    if step is None:
        return f'(["{name}"])'
    label = name if name == step.uses else f"{name}: {step.uses}"
    if step.join:
        label += " (join)"
    return '{{"' + label + '"}}' if NODES[step.uses].needs_a_person else f'["{label}"]'


def _arrows(step: Step) -> Iterator[tuple[str, str]]:
    yield from (("-->", target) for target in step.next)
    yield from ((f'-->|"{outcome}"|', target) for outcome in sorted(step.on) for target in step.on[outcome])
    yield from (("-.->|failure|", target) for target in step.on_failure)
    yield from (("-.->|always|", target) for target in step.always)
