"""A definition is flow only: steps and the edges between them. What a step may do comes from the catalog."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field, JsonValue

from contracts.values import Name, Value, digest_of

END = "end"
MAX_STEPS = 200
PLACED_BY_FORGE = ("fan_out", "repository")  # keys of a step that nobody writes

Targets = Annotated[
    tuple[Name, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=str | list[str]),
    Field(max_length=MAX_STEPS),
]


class FanOut(Value):
    group: Name
    max_parallel: int


class Step(Value):
    model_config = ConfigDict(validate_by_name=False)  # people write `with`, never `options`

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
    fan_out: FanOut | None = None
    repository: Name | None = None  # None: the run's first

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
    revision: int = Field(ge=1, le=999_999_999)
    description: str = ""
    tickets: bool = False  # claims the policies of a definition that tickets may select
    resume: Mapping[Name, Name] = {}  # where a run that is migrated from an older revision's step goes
    entry: Name
    steps: Mapping[Name, Step] = Field(min_length=1, max_length=MAX_STEPS)

    @property
    def digest(self) -> str:
        return digest_of(self.canonical())

    def sources(self, target: str) -> frozenset[str]:
        """The steps that a join at `target` waits for."""
        return frozenset(name for name, step in self.steps.items() if target in step.targets())


def _distinct(*names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
