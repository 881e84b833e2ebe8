"""Proving what must hold on every path, by walking all the positions that a run could reach.

A position is the steps that are live, the joins that are partly filled, and whether the tree is verified.
Any live step may end next, in any of its ways. The walk is breadth first, so the path that an error shows
is a shortest one.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

from catalog.nodes import NODES, Access
from contracts.definition import END, Definition
from contracts.documents import Problem

MAX_POSITIONS = 20_000


class _Position(NamedTuple):
    live: frozenset[str]
    arrivals: frozenset[tuple[str, str]] = frozenset()  # (join, source)
    verified: bool = False


class _Move(NamedTuple):
    step: str
    outcome: str | None  # None: the step failed
    targets: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.step} ({self.outcome or 'failed'})"


class _Breach(Exception):
    def __init__(self, step: str, message: str) -> None:
        self.step, self.message = step, message


def explore(definition: Definition, access: Mapping[str, Access]) -> list[Problem]:
    graph = _Graph(definition, access)
    start = _Position(frozenset({definition.entry}))
    paths: dict[_Position, tuple[_Move, ...]] = {start: ()}
    problems: dict[tuple[str, str], Problem] = {}

    def report(breach: _Breach, path: tuple[_Move, ...]) -> None:
        message = f"{breach.message}. Path: {' -> '.join(map(str, path)) or 'the entry'}"
        problems.setdefault((breach.step, breach.message), Problem(("steps", breach.step), message))

    queue = deque([start])
    while queue and len(paths) <= MAX_POSITIONS:
        position = queue.popleft()
        if breach := next(graph.breaches(position), None):
            report(breach, paths[position])
            continue
        for move in (move for name in sorted(position.live) for move in graph.moves[name]):
            try:
                following = graph.after(position, move)
            except _Breach as breach:
                report(breach, (*paths[position], move))
                continue
            if following not in paths:
                paths[following] = (*paths[position], move)
                queue.append(following)
    if queue and not problems:
        return [Problem(("steps",), f"a run could be in over {MAX_POSITIONS:,} positions; fork fewer ways")]
    return list(problems.values())


class _Graph:
    def __init__(self, definition: Definition, access: Mapping[str, Access]) -> None:
        self._access = access
        self._joins = {name: definition.sources(name) for name, step in definition.steps.items() if step.join}
        self._clashes = {frozenset(pair): why for pair in combinations(access, 2) if (why := self._clash(*pair))}
        self.moves = {name: list(_moves(name, definition)) for name in definition.steps}

    def breaches(self, position: _Position) -> Iterator[_Breach]:
        for pair, why in self._clashes.items():
            if pair <= position.live:
                first, second = sorted(pair)
                yield _Breach(second, f"it can run beside '{first}', {why}; put one after the other")
        for name in sorted(position.live):
            if self._access[name].needs_verification and not position.verified:
                yield _Breach(name, "the tree may not be verified here; put a `verify` step after the last change")
        if position.arrivals and not position.live:
            join = min(position.arrivals)[0]
            missing = sorted(source for source in self._joins[join] if (join, source) not in position.arrivals)
            yield _Breach(join, f"this join can wait for ever for '{missing[0]}'; lead each of its ends here")

    def after(self, position: _Position, move: _Move) -> _Position:
        live, arrivals = set(position.live) - {move.step}, set(position.arrivals)
        for target in move.targets:
            if target in self._joins:
                arrivals.add((target, move.step))
                needed = {(target, source) for source in self._joins[target]}
                if not needed <= arrivals:
                    continue
                arrivals -= needed
            if target in live:
                raise _Breach(target, 'it can be reached again before it has ended; add join = "all"')
            live.add(target)
        owns = self._access[move.step].owns
        verifies = "verification" in owns and move.outcome is not None
        verified = verifies or (position.verified and "change" not in owns)
        return _Position(frozenset(live - {END}), frozenset(arrivals), verified)

    def _clash(self, first: str, second: str) -> str | None:
        one, other = self._access[first], self._access[second]
        if shared := sorted(one.owns & other.owns):
            return "and both change the repository" if "change" in shared else f"and both write {shared[0]}"
        if "change" in one.owns | other.owns and (one.needs_verification or other.needs_verification):
            return "so the tree could change while it is being delivered"
        return None


def _moves(name: str, definition: Definition) -> Iterator[_Move]:
    step = definition.steps[name]
    by_targets = {step.after(outcome): outcome for outcome in reversed(NODES[step.uses].outcomes)}
    yield from (_Move(name, outcome, targets) for targets, outcome in by_targets.items())
    if targets := step.after_failure():
        yield _Move(name, None, targets)
