"""The ports through which a dead worker is noticed, and its work is given to others."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

from contracts.values import Value


class Heartbeat(Value):
    """What an activity tells Temporal while it runs."""

    version: Literal[1] = 1
    worker: int
    task_token: str  # in hexadecimal; it names one attempt at the activity


class RunningActivity(NamedTuple):
    workflow_id: str
    heartbeat: Heartbeat
    heard_at: datetime


class Presence(Protocol):
    """One worker's place among the workers of a task queue."""

    is_certain: bool  # False if a live worker can be absent, as when its connection to the store has dropped

    async def attend(self) -> set[int]:
        """Makes this worker present, and returns all who are. Raises StoreUnavailable."""

    async def leave(self) -> None: ...


class HeldWork(Protocol):
    """Every method raises StoreUnavailable when it cannot commit."""

    async def workflows(self, latest: int) -> list[str]:
        """Those of the running runs, and of the `latest` runs to stop, whose tickets may still be getting the news."""

    async def end_leases(self, workers: Collection[int]) -> None:
        """Frees the effects that they hold. A send that had begun stays in doubt."""

    async def end_claims(self, workers: Collection[int]) -> None:
        """Makes the deliveries that they have not finished reading due again."""


class RunningActivities(Protocol):
    """Every method raises InfrastructureError when Temporal cannot be reached."""

    async def new_workflows(self, latest: int) -> list[str]:
        """The open ones that started last. A poll or an admission has no run in the store."""

    async def of(self, workflow_id: str) -> list[RunningActivity]:
        """Empty for a workflow of another task queue."""

    async def give_up(self, activity: RunningActivity) -> bool:
        """Fails the attempt, so that Temporal retries it at once. Returns False if that attempt had already ended."""
