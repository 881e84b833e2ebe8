"""Laying a definition out from top to bottom, for an SVG that needs no script."""

from collections import defaultdict
from typing import NamedTuple

from contracts.definition import END, Definition
from workflows.state import State

WIDTH, HEIGHT, ACROSS, DOWN, MARGIN = 124, 26, 134, 42, 44
MAX_LABEL_CHARS = 17


class Box(NamedTuple):
    name: str
    label: str
    status: str
    visits: int
    x: int
    y: int


class Edge(NamedTuple):
    path: str
    taken: bool


class Graph(NamedTuple):
    width: int
    height: int
    boxes: list[Box]
    edges: list[Edge]


def lay_out(state: State, taken: set[tuple[str, str]]) -> Graph:
    definition = state.spec.definition
    rows: dict[int, list[str]] = defaultdict(list)
    for name, depth in _depths(definition).items():
        rows[depth].append(name)
    widest, boxes = max(map(len, rows.values())), {}
    for depth, names in rows.items():
        for column, name in enumerate(sorted(names, key=lambda each: (definition.steps[each].repository or "", each))):
            x = MARGIN + column * ACROSS + (widest - len(names)) * ACROSS // 2
            boxes[name] = Box(
                name, _label(name, definition), state.steps[name].status, state.steps[name].visit, x, 4 + depth * DOWN
            )
    pairs = [(name, target) for name in boxes for target in definition.steps[name].targets() if target != END]
    edges = [Edge(_path(boxes[name], boxes[target]), (name, target) in taken) for name, target in pairs]
    size = 2 * MARGIN + (widest - 1) * ACROSS + WIDTH, 8 + max(rows) * DOWN + HEIGHT
    return Graph(
        *size, sorted(boxes.values(), key=lambda box: (box.y, box.x)), sorted(edges, key=lambda edge: edge.taken)
    )


def _depths(definition: Definition) -> dict[str, int]:
    """The longest way to each step, leaving out the edges that lead back."""
    finished: list[str] = []
    seen = {END}

    def visit(name: str) -> None:
        seen.add(name)
        step = definition.steps[name]
        # The longest branch first, so that a short cut past it is not taken for the way forward.
        for target in sorted(
            step.targets(), key=lambda each: (each not in step.next, -len(definition.reachable_from(each)))
        ):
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
        x1, y1, x2, y2 = source.x + WIDTH // 2, source.y + HEIGHT, target.x + WIDTH // 2, target.y
        return f"M{x1} {y1}C{x1} {y2 - 4} {x2} {y1 + 4} {x2} {y2}"
    # Forwards round the right, and backwards round the left.
    side, reach = (WIDTH, 1) if target.y > source.y else (0, -1)
    x1, y1, x2, y2 = source.x + side, source.y + HEIGHT // 2 + 4, target.x + side, target.y + HEIGHT // 2 - 4
    bulge = (max if side else min)(x1, x2) + reach * min(MARGIN + 8, 18 + abs(y2 - y1) // 10)
    return f"M{x1} {y1}C{bulge} {y1} {bulge} {y2} {x2} {y2}"
