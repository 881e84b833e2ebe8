"""A definition is flow only: steps and the edges between them. What a step may do comes from the catalog."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, JsonValue

from contracts.values import Name, Value, digest_of

END = "end"
MAX_STEPS = 200

Targets = Annotated[tuple[Name, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Step(Value):
    uses: Name
    options: Mapping[str, JsonValue] = Field(default={}, alias="with")
    role: Name | None = None
    next: Targets = ()
    on: Mapping[Name, Targets] = {}
    on_failure: Targets = ()
    always: Targets = ()
    join: Literal["all"] | None = None
    optional: bool = False
    attempts: int = Field(default=1, ge=1, le=20)
    max_visits: int | None = Field(default=None, ge=1)

    def after(self, outcome: str) -> tuple[str, ...]:
        return _distinct(*self.on.get(outcome, self.next), *self.always)

    def after_failure(self) -> tuple[str, ...]:
        """Empty when nothing handles a failure, which then pauses the run."""
        return _distinct(*(self.on_failure or (self.next if self.optional else ())), *self.always)

    def targets(self) -> tuple[str, ...]:
        routed = [target for outcome in sorted(self.on) for target in self.on[outcome]]
        return _distinct(*self.next, *routed, *self.on_failure, *self.always)


class Definition(Value):
    version: Literal[1]
    name: Name
    revision: int = Field(ge=1)
    description: str = ""
    entry: Name
    steps: Mapping[Name, Step] = Field(min_length=1, max_length=MAX_STEPS)

    @property
    def digest(self) -> str:
        return digest_of(self.canonical())

    def sources(self, target: str) -> frozenset[str]:
        """The steps that a join at `target` waits for."""
        return frozenset(name for name, step in self.steps.items() if target in step.targets())

    def reachable_from(self, *starts: str) -> list[str]:
        """Nearest first, the starts included."""
        found = list(starts)
        for name in found:
            if step := self.steps.get(name):
                found.extend(target for target in step.targets() if target not in found)
        return found


def _distinct(*names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
