"""What a run pins when it begins, and the commands and pauses that steer it."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from contracts.checks import Toolchain
from contracts.definition import Definition
from contracts.errors import NeedsPerson, PauseKind
from contracts.facts import Change
from contracts.text import clip
from contracts.values import Digest, Value

MAX_GOAL_CHARS = 100_000
MAX_NOTE_CHARS = 8_000
MAX_REASON_CHARS = 4_000

RunStatus = Literal["running", "waiting", "awaiting_intervention", "completed", "failed", "cancelled"]
FINISHED: frozenset[RunStatus] = frozenset({"completed", "failed", "cancelled"})


class Repository(Value):
    location: str  # an absolute path, or a URL
    base: str  # a commit id
    base_name: str

    @property
    def is_remote(self) -> bool:
        return not self.location.startswith("/")


class Authority(Value):
    """What the operator allowed this run. Only `resume --accept-changes` replaces it."""

    settings: Digest  # a blob that lists the safety-relevant settings and the custom plugins
    definition_file: Digest | None = None
    toolchain: Toolchain


class RunSpec(Value):
    run_id: str
    title: str
    goal: Digest
    repository: Repository
    definition: Definition
    definition_digest: Digest
    definition_path: str | None = None
    settings_path: str | None = None
    authority: Authority
    max_parallel_nodes: int = Field(ge=1)
    task_queue: str
    branch: str
    author: str
    inherited: Change | None = None  # an earlier run's undelivered work


class Pause(Value):
    kind: PauseKind
    message: str
    artifacts: Mapping[str, Digest] = {}  # stored texts that help the person decide
    subject: Digest | None = None  # what `approve` would approve
    waivable: Mapping[str, tuple[str, ...]] = {}  # by check: the failures that `waive` would excuse

    @classmethod
    def of(cls, error: NeedsPerson) -> "Pause":
        return cls.model_validate({"kind": error.kind, "message": clip(str(error), MAX_REASON_CHARS), **error.details})


class Command(Value):
    id: str = Field(min_length=1, max_length=200)
    name: Literal["resume", "cancel", "approve", "waive"]
    actor: str | None = Field(default=None, max_length=200)
    text: str | None = Field(default=None, max_length=MAX_NOTE_CHARS)
    artifact: Digest | None = None  # what is approved; absent, whatever is waiting
    check: str | None = Field(default=None, max_length=100)
    authority: Authority | None = None


def workflow_id(run_id: str) -> str:
    return f"forge-{run_id}"
