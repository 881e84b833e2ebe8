"""The commands that steer a run."""

from typing import Literal, Self

from pydantic import Field, model_validator

from contracts.definition import Definition
from contracts.run import Authority
from contracts.values import Digest, Value

DRAFT_VERBS = ("add", "update", "remove", "exclude")

MAX_NOTE_CHARS = 8_000
Verb = Literal[  # the commands that a person gives by name
    "approve",
    "ask",
    "cancel",
    "choose",
    "draft",
    "pause",
    "rebase",
    "resume",
    "retry",
    "revise",
    "skip-gate",
    "steer",
    "unskip-gate",
    "waive",
]


class CommandArguments(Value):
    """What a person may send with a command."""

    text: str | None = Field(default=None, max_length=MAX_NOTE_CHARS)
    artifact: Digest | None = None  # the gate's artifact or the pause that is meant; absent, whatever is waiting
    step: str | None = Field(default=None, max_length=100)
    option: int | None = None
    check: str | None = Field(default=None, max_length=100)
    repository: str | None = Field(default=None, max_length=200)  # whose pull request is meant; absent, every one


class Command(CommandArguments):
    id: str = Field(min_length=1, max_length=200)
    name: Literal[Verb, "migrate", "refresh", "unattended"]
    actor: str | None = Field(default=None, max_length=200)
    definition: Definition | None = None  # for `migrate`, whose `artifact` is that revision's digest
    authority: Authority | None = None  # for `resume --accept-changes`

    @model_validator(mode="after")
    def _carries_only_its_own(self) -> Self:
        if (self.authority and self.name != "resume") or (self.definition and self.name != "migrate"):
            raise ValueError("only `resume` takes an authority, and only `migrate` a definition")
        return self
