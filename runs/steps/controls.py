"""What people have told a run while an agent works. It is read from the event table before each model call."""

from datetime import datetime

from contracts.commands import Command
from contracts.errors import NeedsPerson
from contracts.events import CommandAccepted, Event, RunPaused
from contracts.ports.store import Runs


class EventControls:
    def __init__(self, runs: Runs, run_id: str) -> None:
        self.steers: dict[str, str] = {}  # by command id
        self.budget_since: datetime | None = None  # the latest `retry`
        self._runs, self._run_id, self._read = runs, run_id, 1
        self._paused_by: str | None = None

    async def heed(self) -> None:
        for event in await self._runs.events(self._run_id, self._read):
            self._take(event)
        if self._paused_by:
            raise NeedsPerson("paused", f"Paused by {self._paused_by}.")

    def _take(self, event: Event) -> None:
        self._read = event.number
        match event.body:
            case CommandAccepted(command=Command(name="steer") as command):
                self.steers[command.id] = command.text or ""
            case CommandAccepted(command=Command(name="pause", actor=actor)):
                self._paused_by = actor or "an operator"
            case CommandAccepted(command=Command(name="retry")):
                self.budget_since, self._paused_by = event.at, None
            # Once a run has paused, an agent works again only because someone ended the pause.
            case RunPaused() | CommandAccepted(command=Command(name="resume")):
                self._paused_by = None
