"""An effect is a write to the outside world. A reducer asks for it, and the journal sees that it lands once."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal, Protocol

from contracts.run import Repository
from contracts.values import Digest, Value

EffectStatus = Literal["intended", "sending", "applied", "failed"]


class CommitPlan(Value):
    """Everything that goes into a commit's id, so that any worker builds the same one."""

    repository: Repository
    snapshot: Digest
    message: Digest
    author: str
    time: datetime


class CreateBranch(Value):
    operation: Literal["create_branch"]
    branch: str
    commit: str
    plan: CommitPlan

    @property
    def subject(self) -> str:
        return self.branch


Intent = CreateBranch


class Effect(Value):
    key: str  # names the decision: the run, the event that asked, and the subject
    run_id: str
    step: str
    intent: Intent


class EffectRecord(Value):
    effect: Effect
    status: EffectStatus
    sends: int
    evidence: str | None
    updated_at: datetime


class EffectOperation(Protocol):
    """One kind of write. Both methods return the provider's evidence."""

    async def look_up(self, intent: Intent) -> str | None:
        """None when the write is not there."""

    async def send(self, intent: Intent) -> str: ...


EffectOperations = Mapping[str, EffectOperation]
