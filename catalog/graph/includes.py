"""Flattens a definition. An include becomes the steps that it names, and a fan-out is copied for each repository."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import Field

from catalog.graph.lookup import reachable_from
from contracts.definition import END, Definition, FanOut, Step, Targets
from contracts.values import Value


class Include(Value):
    include: str = Field(min_length=1, max_length=500)
    next: Targets = Field(min_length=1)
    each_repository: bool = False
    max_parallel: int = Field(default=2, ge=1)


def inlined(name: str, include: Include, inner: Definition) -> tuple[str, dict[str, Step]]:
    """The entry and the steps, all renamed. Where the included definition ends, the include's `next` follows."""
    fan_out = FanOut(group=name, max_parallel=include.max_parallel) if include.each_repository else None

    def rename(target: str) -> Sequence[str]:
        return include.next if target == END else [f"{name}-{target}"]

    steps = {f"{name}-{each}": retargeted(step, rename) for each, step in inner.steps.items()}
    for each, step in steps.items():
        own = step.fan_out and step.fan_out.but(group=f"{name}-{step.fan_out.group}")
        steps[each] = step.but(fan_out=fan_out or own)
    return f"{name}-{inner.entry}", steps


def retargeted(step: Step, rename: Callable[[str], Sequence[str]]) -> Step:
    def each(targets: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(new for target in targets for new in rename(target)))

    edges: dict[str, Any] = {key: each(getattr(step, key)) for key in ("next", "on_failure", "always")}
    return step.but(**edges, on={outcome: each(targets) for outcome, targets in step.on.items()})


def for_repositories(definition: Definition, others: Sequence[str]) -> Definition:
    """The original steps serve the run's first repository. Each of the `others` gets a copy of each fan-out."""
    if not others:
        return definition
    for fan_out in dict.fromkeys(step.fan_out for step in definition.steps.values() if step.fan_out):
        definition = _fan_out(definition, fan_out, [None, *others])
    return definition


def _fan_out(definition: Definition, fan_out: FanOut, repositories: Sequence[str | None]) -> Definition:
    """Each copy ends at a step of its own, which starts the copy `max_parallel` further on. A join waits for all."""
    members: Mapping[str, Step] = {name: step for name, step in definition.steps.items() if step.fan_out == fan_out}
    entry = next(name for name in reachable_from(definition, definition.entry) if name in members)
    exits = [target for step in members.values() for target in step.targets() if target not in members]
    fork, done, join = (f"{fan_out.group}-{word}" for word in ("each", "done", "all"))

    def named(name: str, repository: str | None) -> str:
        return f"{name}-{repository}" if repository else name

    steps = {
        name: retargeted(step, lambda target: [fork if target == entry else target])
        for name, step in definition.steps.items()
    }
    starts = [named(entry, repository) for repository in repositories]
    for index, repository in enumerate(repositories):

        def within(target: str, repository: str | None = repository) -> list[str]:
            return [named(target if target in members else done, repository)]

        steps |= {
            named(name, repository): retargeted(step, within).but(repository=repository)
            for name, step in members.items()
        }
        next_copy = starts[index + fan_out.max_parallel :][:1]
        steps[named(done, repository)] = Step(uses="has_change", repository=repository, next=(join, *next_copy))
    steps[fork] = Step(uses="has_change", next=tuple(starts[: fan_out.max_parallel]))
    steps[join] = Step(uses="has_change", join="all", next=tuple(dict.fromkeys(exits)))
    return definition.but(steps=steps, entry=fork if definition.entry == entry else definition.entry)
