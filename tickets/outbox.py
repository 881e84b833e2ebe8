"""Doing what the ledger owes. Any number of processes may drain at once: each message is safe to repeat."""

import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from contracts.effects import Comment, Effect
from contracts.errors import Held, InfrastructureError
from contracts.ports.store import Store
from contracts.run import FINISHED, LabelTrigger, StartRequest
from contracts.tickets.observations import OutboxItem, SendCommand, StartRun
from runs import recovery
from runs.effects.executor import unless_refused
from tickets.notifier import TicketNotifier
from views.notices import refusal
from workflows.kernel.fold import fold
from workflows.kernel.state import State

FIRST_RESEND_SECONDS = 10

log = logging.getLogger("forge.outbox")


@dataclass(frozen=True)
class Outbox:
    store: Store
    notifier: TicketNotifier
    connect: Callable[[], Awaitable[Client]]
    task_queue: str
    _resend: dict[int, tuple[float, float]] = field(default_factory=dict)  # by message: when, and the wait after that

    async def drain(self) -> bool:
        """False if nothing is owed. A message that must wait holds up its ticket's later ones, except a cancel."""
        waiting: set[str] = set()
        everything = await self.store.ledger.pending()
        for gone in self._resend.keys() - {each.id for each in everything}:
            del self._resend[gone]
        for owed in everything:
            cancels = isinstance(owed.message, SendCommand) and owed.message.command.name == "cancel"
            try:
                done = (cancels or owed.lane not in waiting) and await self._run(owed, jumps=owed.lane in waiting)
            except (RPCError, InfrastructureError) as error:
                log.warning("Temporal cannot be reached, so what is owed waits: %s", error)
                raise Held(str(error), 2) from None
            except Held:
                done = False
            if done:
                await self.store.ledger.mark_sent(owed.id)
            else:
                waiting.add(owed.lane)
        return bool(everything)

    async def _run(self, owed: OutboxItem, *, jumps: bool) -> bool:
        message = owed.message
        if isinstance(message, StartRun):
            return await self._begin(owed.project, message)
        if isinstance(message, SendCommand):
            return await self._tell(owed, message, jumps=jumps)
        return await self._write(owed, message.effect)

    async def _begin(self, project: str, message: StartRun) -> bool:
        runs = await self.store.runs.of_ticket(message.ticket, project)
        if any(each.run_id == message.run_id for each in runs):
            return True
        if any(each.status not in FINISHED for each in runs) or await self.store.brakes.reason(project):
            return False  # the run before it is still winding down
        await (await self.connect()).start_workflow(
            "ForgeTicket",
            StartRequest(
                ticket=message.ticket, project=project, label=LabelTrigger(run_id=message.run_id, cause=message.cause)
            ),
            id=f"forge-{message.run_id}",
            task_queue=self.task_queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            static_summary=f"ticket {message.ticket}",
        )
        return True

    async def _tell(self, owed: OutboxItem, message: SendCommand, *, jumps: bool) -> bool:
        """It is done only when the run's own events show the verdict, so a lost signal is sent again."""
        command, history = message.command, await self.store.runs.events(message.run_id)
        if not history:
            status = await recovery.status_of(await self.connect(), f"forge-{message.run_id}")
            if jumps or status == WorkflowExecutionStatus.RUNNING or await self.store.runs.record(message.run_id):
                return False  # it is being admitted
            return await self._refuse(
                owed, message, "no run has begun on this ticket; `/forge retry` tries to begin one"
            )
        state = fold(history)
        if command.id in state.command_ids:
            return True
        if state.status in FINISHED:
            return await self._refuse(
                owed,
                message,
                f"the run has ended as {state.status}; to start another, take `forge:managed` off and put it back on",
            )
        if not _is_busy_at_its_gate(state, message) and self._is_due(owed.id):
            client = await self.connect()
            if await recovery.revive(client, self.store.runs, state):
                await client.get_workflow_handle(state.spec.workflow_id).signal(command.name, command)
                self._sent(owed.id)
            else:
                await self.notifier.announce(message.run_id)
        return False

    async def _refuse(self, owed: OutboxItem, message: SendCommand, reason: str) -> bool:
        if message.place is None:
            return True
        text = await self.store.blobs.put(refusal(message.command.name, reason).encode())
        intent = Comment(operation="comment", subject="refusal", place=message.place, text=text)
        return await self._write(
            owed,
            Effect(
                key=f"{message.command.id}:refusal",
                run_id=message.run_id,
                step=None,
                project=owed.project,
                intent=intent,
            ),
        )

    async def _write(self, owed: OutboxItem, effect: Effect) -> bool:
        if not self._is_due(owed.id):
            return False
        self._sent(owed.id)
        with unless_refused():
            await self.notifier.executor.apply(effect)
        return True

    def _is_due(self, message: int) -> bool:
        return time.monotonic() >= self._resend.get(message, (0, 0))[0]

    def _sent(self, message: int) -> None:
        wait = self._resend.get(message, (0, FIRST_RESEND_SECONDS))[1]
        self._resend[message] = time.monotonic() + wait, min(2 * wait, 3600)


def _is_busy_at_its_gate(state: State, message: SendCommand) -> bool:
    """A question and then an approval may be seen in one poll. The second must not find the gate closed."""
    name = message.command.step
    if name not in state.steps or name is None or state.status != "running" or state.is_held(name):
        return False
    step = state.steps[name]
    return step.status in ("queued", "running", "reported") or (message.patient and step.outcome == "revise")
