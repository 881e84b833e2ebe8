"""Laying a definition out in one column, as a commit graph is, so that any graph fits a phone and needs no script."""

from typing import NamedTuple

from contracts.definition import END, Definition
from workflows.kernel.state import State

WIDTH, HEIGHT, DOWN, MARGIN = 200, 24, 36, 56
MAX_LABEL_CHARS = 26


class Box(NamedTuple):
    name: str
    label: str
    status: str
    visits: int
    y: int


class Edge(NamedTuple):
    path: str
    taken: bool


class Graph(NamedTuple):
    height: int
    boxes: list[Box]
    edges: list[Edge]


def lay_out(state: State, taken: set[tuple[str, str]]) -> Graph:
    definition = state.spec.definition
    boxes = {
        name: Box(name, _label(name, definition), state.steps[name].status, state.steps[name].visit, 2 + row * DOWN)
        for row, name in enumerate(_in_order(definition))
    }
    pairs = [(name, target) for name in boxes for target in definition.steps[name].targets() if target != END]
    edges = [Edge(_path(boxes[name], boxes[target]), (name, target) in taken) for name, target in pairs]
    return Graph(len(boxes) * DOWN - 8, list(boxes.values()), sorted(edges, key=lambda edge: edge.taken))


def _in_order(definition: Definition) -> list[str]:
    """By depth, with each repository's copy of a fan-out kept together."""
    depths, steps = _depths(definition), definition.steps

    def place(name: str) -> tuple[int, str, int]:
        group = (
            [each for each in depths if steps[each].fan_out == steps[name].fan_out] if steps[name].fan_out else [name]
        )
        return min(depths[each] for each in group), steps[name].repository or "", depths[name]

    return sorted(depths, key=place)


def _depths(definition: Definition) -> dict[str, int]:
    """The longest way to each step, leaving out the edges that lead back."""
    finished: list[str] = []
    seen = {END}

    def visit(name: str) -> None:
        seen.add(name)
        for target in definition.steps[name].targets():  # `next` comes first, and is the way forward
            if target not in seen:
                visit(target)
        finished.append(name)

    visit(definition.entry)
    depths: dict[str, int] = {}
    for name in reversed(finished):
        depths[name] = 1 + max((depths[each] for each in definition.sources(name) if each in depths), default=-1)
    return depths


def _label(name: str, definition: Definition) -> str:
    fan_out = definition.steps[name].fan_out
    short = name.removeprefix(f"{fan_out.group}-") if fan_out else name
    return short if len(short) <= MAX_LABEL_CHARS else f"{short[: MAX_LABEL_CHARS - 1]}\u2026"


def _path(source: Box, target: Box) -> str:
    if target.y - source.y == DOWN:
        return f"M{MARGIN + WIDTH // 2} {source.y + HEIGHT}V{target.y}"
    # Forwards round the right, and backwards round the left.
    x, reach = (MARGIN + WIDTH, 1) if target.y > source.y else (MARGIN, -1)
    start, end = source.y + HEIGHT // 2 + 5, target.y + HEIGHT // 2 - 5
    bulge = x + reach * min(MARGIN + 12, 20 + abs(end - start) // 8)
    return f"M{x} {start}C{bulge} {start} {bulge} {end} {x} {end}"
