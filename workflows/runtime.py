"""What the driver needs from whatever runs it: a clock, waits, and the activities.

`TemporalRuntime` is the one in the product. The tests and the simulator give the same driver their own.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from random import Random
from typing import Protocol

from contracts.commands import Migrate
from contracts.effects import Effect
from contracts.station import EffectResult, EventBatch, StationCall, StationResult, Wait
from workflows.kernel.state import State

LONGEST_BACK_OFF_SECONDS = 30


class ActivityFailed(Exception):
    """An activity gave no result within its retries, or was cancelled."""


class Runtime(Protocol):
    @property
    def first_execution(self) -> str:
        """The id of the Temporal run that this history began as."""

    def now(self) -> datetime: ...

    def random(self) -> Random: ...

    def is_history_long(self) -> bool:
        """Whether the workflow should continue as new."""

    def is_patched(self, patch: str) -> bool:
        """False while replaying a history that was written without that patch."""

    def publish(self, state: State) -> None:
        """Publishes the state in Temporal's own tools."""

    async def wait_until(self, condition: Callable[[], bool], timeout: timedelta | None, summary: str | None) -> None:
        """Returns when the condition holds, or when the time is up."""

    async def sleep(self, duration: timedelta, summary: str) -> None: ...

    async def load_run(self, run_id: str) -> State: ...

    async def record_events(self, batch: EventBatch, *, retry_for_ever: bool) -> str | None:
        """None when the events are stored. Otherwise DIVERGED, or the id of the Temporal run that a reset began."""

    async def vet_migration(self, run_id: str, command: Migrate) -> str | None:
        """Why the run cannot be migrated, if it cannot."""

    async def run_station(self, call: StationCall) -> StationResult: ...

    async def apply_effect(self, effect: Effect) -> EffectResult: ...

    async def announce(self, run_id: str) -> EffectResult: ...


def back_off(wait: Wait, times: int, random: Random) -> timedelta:
    """The delay has jitter, so that runs which were held together do not all ask again together."""
    seconds = min(2.0 ** min(times, 10), LONGEST_BACK_OFF_SECONDS) * random.uniform(0.5, 1)
    return timedelta(seconds=max(wait.seconds, seconds))
