"""The `ForgeTicket` workflow: feed the kernel, record the events, then perform the actions."""

import asyncio
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import count
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, ApplicationError, FailureError

from catalog.nodes import NODES
from contracts import events
from contracts.commands import Command
from contracts.effects import Effect
from contracts.errors import PauseKind
from contracts.events import Event, EventBody
from contracts.run import FINISHED, Pause, StartRequest
from contracts.station import EventBatch, Wait
from workflows import calls
from workflows.inputs import NO_PAYLOAD, Start, decode_command, decode_start
from workflows.kernel import steps
from workflows.kernel.decisions import Action, advance, timers
from workflows.kernel.policy import objection
from workflows.kernel.state import WORKING, State
from workflows.notify import Announcer
from workflows.visibility import Visibility, status_of

STORE_RETRY_INTERVAL = timedelta(seconds=30)
_TIMERS = {"gate_reminded": "reminder", "step_blocked": "deadline", "gate_woken": "another look"}
_RESET = (
    "This workflow was reset in Temporal. A run cannot be rewound, because its writes have already happened. "
    "It stands where the store has it: resume it from there, or cancel it and start another."
)


# A start with several inputs raises TypeError before any code here can refuse it.
@workflow.defn(name="ForgeTicket", failure_exception_types=[TypeError])
class ForgeTicket:
    def __init__(self) -> None:
        self._loaded: State | None = None
        self._shown: State | None = None  # queries are never ahead of a store that works
        self._inbox: deque[EventBody | Command] = deque()
        self._unrecorded: list[Event] = []
        self._actions: tuple[Action, ...] = ()
        self._under_way: dict[str, asyncio.Task[None]] = {}
        self._stopping: set[str] = set()
        self._waits: Counter[str] = Counter()  # how often in a row each step has been told "not now"
        self._announcer = Announcer()
        self._stirred = False  # something ended that is no happening

    @workflow.run
    async def run(self, payload: RawValue = NO_PAYLOAD) -> dict[str, Any]:
        start = decode_start(payload)
        # A task of its own, so that Temporal's Cancel becomes a command and interrupts nothing.
        driver = asyncio.create_task(self._drive(start))
        try:
            await asyncio.shield(driver)
        except asyncio.CancelledError:
            self._inbox.append(Command(id="temporal-cancel", name="cancel", actor="Temporal"))
            await driver
            raise
        if self._state.status == "failed":
            raise ApplicationError(self._state.reason or "The run failed.", non_retryable=True)
        return status_of(self._state)

    @workflow.signal(dynamic=True)
    def command(self, name: str, payloads: Sequence[RawValue]) -> None:
        """Raw, because the SDK would drop a signal that it cannot decode, and leave no record."""
        self._inbox.append(decode_command(name, payloads))

    @workflow.query
    def state(self) -> State | None:
        return self._shown

    @workflow.query
    def status(self) -> dict[str, Any]:
        return status_of(self._shown) if self._shown else {"status": "running", "reason": "Starting.", "waiting": []}

    @property
    def _state(self) -> State:
        if self._loaded is None:
            raise ApplicationError("The run has not been loaded.")
        return self._loaded

    async def _drive(self, start: Start | StartRequest) -> None:
        if isinstance(start, StartRequest):
            start = Start(run_id=await calls.admit_run(start))
        self._loaded = await calls.load_run(start.run_id)
        narrator = Visibility(searchable=await calls.is_searchable())
        for turn in count():
            self._feed(None)  # first, so that an answer that comes after a deadline finds it passed
            while self._inbox:
                self._feed(await self._vetted(self._inbox.popleft()))
            if turn and self._can_carry():
                self._reconcile(may_start=True, carrying=self._recording())
                narrator.tell(self._state)
                await self._sleep(store_is_down=False)
                continue
            recorded = await self._record() if self._unrecorded or not turn else True
            self._shown = self._state
            narrator.tell(self._state)
            if recorded:
                # Never on the first turn, so that every execution gets some work done.
                renew = turn > 0 and workflow.info().is_continue_as_new_suggested() and not self._state.cancelling
                self._announcer.follow(self._state, self._stir, may_start=not renew or self._state.status in FINISHED)
                idle = not self._under_way and not self._inbox and not self._announcer.busy
                if idle and self._state.status in FINISHED:
                    return
                if idle and renew:
                    workflow.continue_as_new(start)
                self._reconcile(may_start=not renew)
            await self._sleep(store_is_down=not recorded)

    def _can_carry(self) -> bool:
        """When one station simply follows another, its activity records the events, and nobody waits for those."""
        kinds, spec = {each.body.kind for each in self._unrecorded}, self._state.spec
        if kinds != {"step_reported", "step_ended", "step_started"} or len(self._actions) != 1 or self._under_way:
            return False
        step, effect = self._actions[0]
        # On the shared queue a build may wait long for a slot, and its ticket is told that it has begun.
        starts_at_once = spec.has_its_own_queue or NODES[spec.definition.steps[step].uses].light
        return starts_at_once and not (effect or self._waits[step] or workflow.info().is_continue_as_new_suggested())

    def _recording(self) -> EventBatch:
        state, first = self._state, workflow.info().original_execution_run_id
        return EventBatch(
            run_id=state.spec.run_id, events=tuple(self._unrecorded), status=state.status, first_execution=first
        )

    async def _vetted(self, happening: EventBody | Command) -> EventBody | Command:
        if isinstance(happening, Command) and happening.name == "migrate" and not objection(self._state, happening):
            return await calls.vet_migration(self._state.spec.run_id, happening)
        return happening

    async def _sleep(self, *, store_is_down: bool) -> None:
        """Until something happens, or on a durable timer until something falls due."""
        patience, summary = None, None
        if store_is_down:
            patience, summary = STORE_RETRY_INTERVAL, "try the store again"
        elif due := timers(self._state):
            patience = max(due[0][0] - workflow.now(), timedelta(milliseconds=10))
            summary = f"{_TIMERS[due[0][1].kind]} at {_step_of(due[0][1])}"
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: bool(self._inbox) or self._stirred, timeout=patience, timeout_summary=summary
            )
        self._stirred = False

    def _stir(self) -> None:
        self._stirred = True

    def _feed(self, happening: EventBody | Command | None) -> None:
        step = _step_of(happening)
        try:
            transition = advance(self._state, happening, workflow.now())
        except Exception as error:  # uncaught, it would fail workflow tasks for ever
            live = step in self._state.in_status(*WORKING)
            transition = advance(self._state, _trouble(step if live else None, "internal", _bug(error)), workflow.now())
        self._loaded, self._actions = transition.state, transition.actions
        self._unrecorded.extend(transition.events)
        self._under_way.pop(step or "", None)

    async def _record(self) -> bool:
        """While the store refuses, the events live here, in Temporal. A run that a person is watching pauses."""
        try:
            reset = await calls.record_events(self._recording(), patiently=not self._state.spec.has_its_own_queue)
        except FailureError as error:
            self._halt(Pause(kind="store_unavailable", message=str(error.cause or error)))
            return False
        self._unrecorded.clear()
        return await self._after_reset(reset) if reset else True

    async def _after_reset(self, reset: str) -> bool:
        """What this history remembers is out of date, and the run's writes have already happened."""
        for task in self._under_way.values():
            task.cancel()
        await asyncio.gather(*self._under_way.values(), return_exceptions=True)
        self._under_way.clear()
        self._inbox.clear()
        self._loaded = await calls.load_run(self._state.spec.run_id)
        if self._state.status in FINISHED:
            return True
        self._feed(events.RunHalted(pause=Pause(kind="reset", message=_RESET, reset=reset)))
        self._halt(Pause(kind="reset", message=_RESET))
        return await self._record()

    def _halt(self, pause: Pause) -> None:
        if self._state.status in FINISHED:
            return
        if not self._state.halt:
            self._feed(events.RunHalted(pause=pause))
        for action in self._actions:
            if action.step not in self._under_way:
                self._feed(events.StepBlocked(step=action.step, pause=pause))

    def _reconcile(self, *, may_start: bool, carrying: EventBatch | None = None) -> None:
        wanted = {action.step: action for action in self._actions}
        for name in self._state.in_status("running", "reported"):
            task = self._under_way.get(name)
            if name in wanted and not task and may_start:
                self._under_way[name] = asyncio.create_task(self._perform(wanted[name], carrying))
            elif name not in wanted and not task:
                self._inbox.append(events.StepEnded(step=name, status="cancelled"))
            elif name not in wanted and task and name not in self._stopping:
                self._stopping.add(name)
                task.cancel()

    async def _perform(self, action: Action, carrying: EventBatch | None) -> None:
        happening: EventBody | None
        try:
            outcome = await (
                self._apply(action.step, action.effect) if action.effect else self._run(action.step, carrying)
            )
            self._waits[action.step] = self._waits[action.step] + 1 if isinstance(outcome, Wait) else 0
            happening = await self._sit_out(action.step, outcome) if isinstance(outcome, Wait) else outcome
        except (asyncio.CancelledError, ActivityError) as error:
            if self._state.cancelling:
                happening = events.StepEnded(step=action.step, status="cancelled")
            else:
                message = f"No worker could finish step '{action.step}': {error.__cause__ or error}"
                happening = _trouble(action.step, "infrastructure", message)
        except Exception as error:
            happening = _trouble(action.step, "internal", _bug(error))
        if happening:
            self._inbox.append(happening)
        else:
            del self._under_way[action.step]
            self._stir()

    async def _sit_out(self, step: str, wait: Wait) -> EventBody | None:
        """None when it is time to ask again. A pause or a cancel does not wait for that."""
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: not wait.in_doubt and (self._state.cancelling or self._state.halt is not None),
                timeout=calls.back_off(wait, self._waits[step]),
                timeout_summary=f"{step} waits its turn",
            )
        if wait.in_doubt:
            return None
        if self._state.cancelling:
            return events.StepEnded(step=step, status="cancelled")
        return events.StepBlocked(step=step, pause=self._state.halt) if self._state.halt else None

    async def _run(self, step: str, carrying: EventBatch | None) -> EventBody | Wait:
        state = self._state
        call = steps.project(state, step).but(recording=carrying)
        result = await calls.run_station(call)
        if carrying and result.recorded:
            self._unrecorded = [each for each in self._unrecorded if each.number > state.number]
            self._shown = self._shown if self._shown and self._shown.number > state.number else state
        elif carrying:
            self._stir()
        return result.wait or steps.reduce(call, result)

    async def _apply(self, step: str, effect: Effect) -> EventBody | Wait:
        result = await calls.apply_effect(effect)
        if result.pause and result.pause.kind == "store_unavailable" and not self._state.spec.has_its_own_queue:
            return Wait(seconds=0, in_doubt=True)
        return result.wait or steps.after_effect(step, effect, result)


def _step_of(happening: EventBody | Command | None) -> str | None:
    return None if isinstance(happening, Command) else getattr(happening, "step", None)


def _trouble(step: str | None, kind: PauseKind, message: str) -> EventBody:
    pause = Pause(kind=kind, message=message)
    return events.StepBlocked(step=step, pause=pause) if step else events.RunHalted(pause=pause)


def _bug(error: Exception) -> str:
    return f"Forge broke one of its own rules and stopped on its last good state: {error}. Please report this."
