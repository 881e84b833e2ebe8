"""The memory store's runs, and the brakes and turns that share their rows. See adapters/store/brakes.py."""

from dataclasses import dataclass, field
from datetime import datetime

from contracts.limits.holds import Hold, QueuedRun
from contracts.ports.store import RunRecord
from contracts.run import UNFINISHED
from contracts.values import require


@dataclass
class Row:
    record: RunRecord
    events: list = field(default_factory=list)
    has_turn: bool = False
    queued_at: datetime | None = None
    hold_kind: str | None = None
    held: str | None = None
    shown_hold: str | None = None

    @property
    def is_running(self):
        return self.record.status == "running"

    def join_queue(self):
        self.has_turn = False
        self.queued_at = self.queued_at or self.events[-1].at
        self.hold_kind = self.hold_kind or "queue"

    def set_hold(self, kind, reason):
        self.hold_kind = kind
        self.held = reason

    def is_unqueued(self, before):
        is_idle = not (self.has_turn or self.hold_kind or self.held)
        return self.is_running and is_idle and self.events[-1].at <= before


class Runs:
    def __init__(self, rows):
        self._rows = rows

    def append(self, run_id, events, status):
        if run_id not in self._rows:
            self._rows[run_id] = Row(_record_of(events[0]))
        row = self._rows[run_id]
        require(events[0].number <= len(row.events) + 1, "event numbers have no gaps")
        stored = row.events[events[0].number - 1 :][: len(events)]
        require(stored == list(events[: len(stored)]), "a run has one history, which is never rewritten")
        if len(stored) == len(events):
            return
        row.events += events[len(stored) :]
        row.record = row.record.but(status=status)
        if not row.is_running:
            row.has_turn = False
            row.queued_at = None
            row.set_hold(None, None)

    def events(self, run_id, after=0, limit=None):
        return self._rows[run_id].events[after:][:limit]

    def events_and_attempts(self, run_id, after, since):
        """The simulated agent has no budget, and so no use for the attempts."""
        return self.events(run_id, after), []

    def of_ticket(self, ticket, project=None):
        return [each.record for each in reversed(self._rows.values()) if each.record.ticket == ticket]

    def record(self, run_id):
        return self._rows[run_id].record if run_id in self._rows else None


def _record_of(first):
    spec = first.body.spec
    return RunRecord(
        run_id=spec.run_id,
        workflow_id=spec.workflow_id,
        title=spec.title,
        definition=spec.definition.name,
        repository=spec.repository.location,
        status="running",
        created_at=first.at,
        project=spec.project,
        ticket=spec.ticket and spec.ticket.key,
        held=None,
    )


class Brakes:
    """For one project, and no limit on cost."""

    def __init__(self, rows):
        self._rows = rows
        self._brake = None

    def set(self, scope, actor):
        self._brake = f"The project {scope} was paused by {actor}. `forge resume --project {scope}` ends that."

    def release(self, scope):
        self._brake = None

    def reason(self, project):
        return self._brake

    def take_turn(self, run_id, rule):
        row = self._rows[run_id]
        if row.has_turn or not row.is_running:
            return True
        row.join_queue()
        position = self._positions(rule).get(run_id)
        if position is None:
            return False
        if position.may_begin:
            row.has_turn = True
            row.set_hold(None, None)
        else:
            row.set_hold(position.hold.kind, position.hold.reason)
        return position.may_begin

    def unqueued(self, before):
        return [run_id for run_id, row in self._rows.items() if row.is_unqueued(before)]

    def update_queue(self, arrivals, before, rule):
        for run_id in set(arrivals).intersection(self.unqueued(before)):
            self._rows[run_id].join_queue()
        for run_id, position in self._positions(rule).items():
            self._rows[run_id].set_hold(position.hold.kind, position.hold.reason)

    def explain(self, run_id, held):
        row = self._rows[run_id]
        if row.is_running and held:
            row.has_turn = False
            row.set_hold(None, held)
        elif row.is_running and not row.hold_kind:
            row.held = None

    def hold(self, run_id):
        row = self._rows[run_id]
        if self._brake and row.record.status in UNFINISHED:
            return Hold(kind="brake", reason=self._brake)
        return Hold(kind=row.hold_kind, reason=row.held) if row.hold_kind and row.held else None

    def record_shown(self, run_id, reason):
        self._rows[run_id].shown_hold = reason

    def wrongly_shown(self):
        holds = {run_id: self.hold(run_id) for run_id, row in self._rows.items() if row.record.ticket}
        return [run_id for run_id, hold in holds.items() if (hold and hold.reason) != self._rows[run_id].shown_hold]

    def _positions(self, rule):
        rows = self._rows.values()
        working = [each.record.project for each in rows if each.has_turn]
        waiting = sorted((each for each in rows if each.hold_kind and not self._brake), key=lambda row: row.queued_at)
        return rule.positions(working, [QueuedRun(each.record.run_id, each.record.project) for each in waiting])
