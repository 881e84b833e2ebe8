"""The loop that drives a run: feed the kernel, record the new events, and only then perform the actions.

Temporal replays histories through this code, so it must go on asking for the same activities and timers in the same
order. Put a change to that behind `Runtime.is_patched`.
"""

import asyncio
from collections import Counter, deque
from datetime import timedelta
from itertools import count

from catalog.nodes import NODES
from contracts import events
from contracts.commands import Cancel, Command, Migrate, PullTarget, Retry
from contracts.effects import Effect
from contracts.events import Event, EventBody
from contracts.run import FINISHED, Pause
from contracts.station import DIVERGED, EventBatch, Wait
from workflows.kernel import steps
from workflows.kernel.decisions import Action, advance, timers
from workflows.kernel.policy import is_for_pull_request, objection
from workflows.kernel.state import State
from workflows.kernel.step_state import WORKING
from workflows.notify import TicketUpdates
from workflows.runtime import ActivityFailed, Runtime, back_off

STORE_RETRY_INTERVAL = timedelta(seconds=30)
_TIMER_NAMES = {"gate_reminded": "reminder", "step_blocked": "deadline", "gate_woken": "another look"}
_RESET = (
    "This workflow was reset in Temporal. A run cannot be rewound, because its writes have already happened. "
    "It now has the state that the store recorded. Resume it, or cancel it and start another."
)
_DIVERGED = (
    "This run's history in Temporal has diverged from its events in the store, as it does when one of them is "
    "restored from a backup. The run now has the state that the store recorded. Check its ticket and its "
    "branch, then resume it, or cancel it and start another."
)

Input = EventBody | Command


class RunDriver:
    state: State  # set by `run`

    def __init__(self, runtime: Runtime) -> None:
        self.queried_state: State | None = None  # what queries answer with, which is never ahead of a store that works
        self._runtime = runtime
        self._inbox: deque[Input] = deque()
        self._unrecorded: list[Event] = []
        self._actions: tuple[Action, ...] = ()
        self._tasks: dict[str, asyncio.Task[None]] = {}  # by step
        self._cancelled_steps: set[str] = set()
        self._waits: Counter[str] = Counter()  # how often in a row each step has been told to wait
        self._ticket = TicketUpdates(runtime, on_done=self._wake)
        self._woken = False

    def send(self, command: Command | events.CommandRefused) -> None:
        self._inbox.append(command)

    async def run(self, state: State) -> State:
        """Returns when the run has ended, or when the workflow should continue as new."""
        self.state = state
        for turn in count():
            self._feed(None)  # first, so that an answer that comes after a deadline finds it passed
            while self._inbox:
                self._feed(await self._vet(self._inbox.popleft()))
            recorded = True
            if turn and self._can_record_with_next_step():
                self._reconcile_tasks(may_start=True, batch=self._batch())
                self._runtime.publish(self.state)
            else:
                if self._unrecorded or not turn:
                    recorded = await self._record()
                self.queried_state = self.state
                self._runtime.publish(self.state)
                if recorded and not self._carry_on(is_first_turn=not turn):
                    break
            await self._sleep(store_is_down=not recorded)
        return self.state

    def _carry_on(self, *, is_first_turn: bool) -> bool:
        """Starts the work that is due. Returns False if this execution has nothing left to do."""
        finished = self.state.status in FINISHED
        # The first turn never winds down, so that every execution gets some work done.
        winding_down = not is_first_turn and self._runtime.is_history_long() and not self.state.cancelling
        if finished or not winding_down:
            self._ticket.start_if_due(self.state)
        idle = not (self._tasks or self._inbox or self._ticket.busy)
        if idle and (finished or winding_down):
            return False
        self._reconcile_tasks(may_start=not winding_down)
        return True

    async def _sleep(self, *, store_is_down: bool) -> None:
        """Waits until something happens, or until the next timer falls due."""
        timeout = None
        summary = None
        if store_is_down:
            timeout = STORE_RETRY_INTERVAL
            summary = "try the store again"
        elif pending := timers(self.state):
            due_at, event = pending[0]
            timeout = max(due_at - self._runtime.now(), timedelta(milliseconds=10))
            summary = f"{_TIMER_NAMES[event.kind]} at {_step_of(event)}"
        await self._runtime.wait_until(lambda: bool(self._inbox) or self._woken, timeout, summary)
        self._woken = False

    def _wake(self) -> None:
        self._woken = True

    # Feeding the kernel

    async def _vet(self, received: Input) -> Input:
        """Gives the verdicts that the kernel cannot give by itself."""
        match received:
            case Migrate() if not objection(self.state, received):
                try:
                    reason = await self._runtime.vet_migration(self.state.spec.run_id, received)
                except ActivityFailed as error:
                    reason = f"it could not be checked ({error})"
                return _refused(received, reason) if reason else received
            case Retry() if self._is_retry_accepted_in_history(received):
                return events.CommandAccepted(command=received, target=PullTarget())
        return received

    def _is_retry_accepted_in_history(self, retry: Retry) -> bool:
        """In a history without the patch, a run that was pausing accepted a retry for its pull request."""
        state = self.state
        if not state.halt or state.cancelling or retry.step or retry.id in state.command_ids:
            return False
        return is_for_pull_request(state, retry) and not self._runtime.is_patched("refuse-retry-while-pausing")

    def _feed(self, received: Input | None) -> None:
        step = _step_of(received)
        try:
            transition = advance(self.state, received, self._runtime.now())
        except Exception as error:  # uncaught, it would fail workflow tasks for ever
            pause = _bug(error)
            if step and step in self.state.in_status(*WORKING):
                transition = advance(self.state, events.StepBlocked(step=step, pause=pause), self._runtime.now())
            else:
                transition = advance(self.state, events.RunHalted(pause=pause), self._runtime.now())
        self.state = transition.state
        self._actions = transition.actions
        self._unrecorded.extend(transition.events)
        if step:
            self._tasks.pop(step, None)

    def _halt(self, pause: Pause) -> None:
        if self.state.status in FINISHED:
            return
        if not self.state.halt:
            self._feed(events.RunHalted(pause=pause))
        for action in self._actions:
            if action.step not in self._tasks:
                self._feed(events.StepBlocked(step=action.step, pause=pause))

    # Recording events

    def _batch(self) -> EventBatch:
        return EventBatch(
            run_id=self.state.spec.run_id,
            events=tuple(self._unrecorded),
            status=self.state.status,
            first_execution=self._runtime.first_execution,
        )

    def _can_record_with_next_step(self) -> bool:
        """When one station simply follows another, the second's activity records the events, which saves one."""
        kinds = {each.body.kind for each in self._unrecorded}
        if kinds != {"step_reported", "step_ended", "step_started"} or len(self._actions) != 1 or self._tasks:
            return False
        step, effect = self._actions[0]
        spec = self.state.spec
        # On the shared queue a build may wait long for a slot, and its ticket must be told that it has begun.
        starts_at_once = spec.mode == "local" or NODES[spec.definition.steps[step].uses].light
        return starts_at_once and not (effect or self._waits[step] or self._runtime.is_history_long())

    async def _record(self) -> bool:
        """Returns False if the store refused. The events then stay here, and a local run pauses."""
        try:
            conflict = await self._runtime.record_events(self._batch(), retry_for_ever=self.state.spec.mode == "shared")
        except ActivityFailed as error:
            self._halt(Pause(kind="store_unavailable", message=str(error)))
            return False
        if conflict is None:
            self._unrecorded.clear()
            return True
        if conflict == DIVERGED:
            await self._cancel_tasks()
            commands = self._commands_not_recorded()
            recorded = await self._pause_on_stored_state(Pause(kind="diverged", message=_DIVERGED))
            self._inbox.extend(each for each in commands if each.id not in self.state.command_ids)
            return recorded
        await self._cancel_tasks()
        return await self._pause_on_stored_state(Pause(kind="reset", message=_RESET, reset=conflict))

    def _commands_not_recorded(self) -> list[Cancel | events.CommandRefused]:
        """A cancel still holds after a divergence. Any other command was meant for a position that is gone."""
        reason = "the run's history had diverged from the store; look at the status again"
        answers: list[Cancel | events.CommandRefused] = []
        for received in (*(each.body for each in self._unrecorded), *self._inbox):
            command = received.command if isinstance(received, events.CommandAccepted) else received
            if isinstance(command, Cancel | events.CommandRefused):
                answers.append(command)
            elif isinstance(command, Command):
                answers.append(_refused(command, reason))
        return answers

    async def _pause_on_stored_state(self, pause: Pause) -> bool:
        """Drops what this history remembers. The store is the truth, because the run's writes follow from it."""
        self._unrecorded.clear()
        self._inbox.clear()
        self.state = await self._runtime.load_run(self.state.spec.run_id)
        if self.state.status in FINISHED:
            return True
        self._feed(events.RunHalted(pause=pause))
        self._halt(pause.but(reset=None))
        return await self._record()

    # Performing actions

    def _reconcile_tasks(self, *, may_start: bool, batch: EventBatch | None = None) -> None:
        """Starts a task for each action that has none, and cancels the tasks that are no longer wanted."""
        wanted = {action.step: action for action in self._actions}
        for name in self.state.in_status("running", "reported"):
            task = self._tasks.get(name)
            if name in wanted:
                if may_start and not task:
                    self._tasks[name] = asyncio.create_task(self._perform(wanted[name], batch))
            elif not task:
                self._inbox.append(events.StepEnded(step=name, status="cancelled"))
            elif name not in self._cancelled_steps:
                self._cancelled_steps.add(name)
                task.cancel()

    async def _cancel_tasks(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        self._tasks.clear()

    async def _perform(self, action: Action, batch: EventBatch | None) -> None:
        step, effect = action
        event: EventBody | None
        try:
            result = await (self._apply_effect(step, effect) if effect else self._run_station(step, batch))
            if isinstance(result, Wait):
                self._waits[step] += 1
                event = await self._back_off(step, result)
            else:
                self._waits[step] = 0
                event = result
        except (asyncio.CancelledError, ActivityFailed) as error:
            if self.state.cancelling:
                event = events.StepEnded(step=step, status="cancelled")
            else:
                pause = Pause(kind="infrastructure", message=f"No worker could finish step '{step}': {error}")
                event = events.StepBlocked(step=step, pause=pause)
        except Exception as error:
            event = events.StepBlocked(step=step, pause=_bug(error))
        if event:
            self._inbox.append(event)
        else:
            del self._tasks[step]
            self._wake()

    async def _run_station(self, step: str, batch: EventBatch | None) -> EventBody | Wait:
        state = self.state
        call = steps.project(state, step).but(recording=batch)
        result = await self._runtime.run_station(call)
        if batch and result.recorded:
            self._unrecorded = [each for each in self._unrecorded if each.number > state.number]
            if self.queried_state is None or self.queried_state.number <= state.number:
                self.queried_state = state
        elif batch:
            self._wake()
        return result.wait or steps.reduce(call, result)

    async def _apply_effect(self, step: str, effect: Effect) -> EventBody | Wait:
        result = await self._runtime.apply_effect(effect)
        if result.pause and result.pause.kind == "store_unavailable" and self.state.spec.mode == "shared":
            return Wait(seconds=0, in_doubt=True)
        return result.wait or steps.after_effect(step, effect, result)

    async def _back_off(self, step: str, wait: Wait) -> EventBody | None:
        """Returns None when it is time to ask again. A pause or a cancel ends the wait, unless a write is in doubt."""

        def is_interrupted() -> bool:
            return not wait.in_doubt and (self.state.cancelling or self.state.halt is not None)

        delay = back_off(wait, self._waits[step], self._runtime.random())
        await self._runtime.wait_until(is_interrupted, delay, f"{step} waits its turn")
        if wait.in_doubt:
            return None
        if self.state.cancelling:
            return events.StepEnded(step=step, status="cancelled")
        return events.StepBlocked(step=step, pause=self.state.halt) if self.state.halt else None


def _step_of(received: Input | None) -> str | None:
    return received.step if isinstance(received, events.StepEvent) else None


def _refused(command: Command, reason: str) -> events.CommandRefused:
    return events.CommandRefused(id=command.id, name=command.name, reason=reason)


def _bug(error: Exception) -> Pause:
    message = f"Forge broke one of its own rules and stopped on its last good state: {error}. Please report this."
    return Pause(kind="internal", message=message)
