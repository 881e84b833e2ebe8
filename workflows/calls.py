"""The workflow's activities, with their timeouts and retry policies."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, FailureError

from contracts.commands import Command
from contracts.effects import Effect
from contracts.events import CommandRefused
from contracts.run import Admission, StartRequest
from contracts.station import EffectResult, EventBatch, StationCall, StationResult, Wait
from workflows.kernel.state import State

HEARTBEAT_TIMEOUT = timedelta(seconds=10)
LONGEST_BACK_OFF_SECONDS = 30

# Activities report what they foresaw as results, so a retry means a worker was lost or stopped.
_AFTER_A_LOST_WORKER = RetryPolicy(maximum_interval=timedelta(seconds=2), maximum_attempts=50)
_UNTIL_IT_WORKS = RetryPolicy(maximum_interval=timedelta(seconds=30))


def station_queue(task_queue: str) -> str:
    """Sandbox work has its own queue, so long builds starve no gate or effect, and a worker can leave it to others."""
    return f"{task_queue}-stations"


def effect_queue(task_queue: str) -> str:
    return f"{task_queue}-effects"


def door_queue(task_queue: str) -> str:
    """Only `forge worker` admits runs, not a command that is briefly a worker on the same queue."""
    return f"{task_queue}-door"


async def load_run(run_id: str) -> State:
    state: State = await workflow.execute_local_activity(
        "load_run",
        run_id,
        result_type=State,
        summary="load the run from the store",
        start_to_close_timeout=timedelta(minutes=2),
        retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=5)),
    )
    return state


async def admit_run(ticket: StartRequest) -> str:
    """Returns the new run's id. A refusal fails the workflow with its message."""
    run_id = ticket.label.run_id if ticket.label else str(workflow.uuid4())
    admission = Admission(**dict(ticket), run_id=run_id, workflow_id=workflow.info().workflow_id)
    try:
        await workflow.execute_activity(
            "admit_run",
            admission,
            task_queue=door_queue(workflow.info().task_queue),
            summary="check the input and store the run",
            start_to_close_timeout=timedelta(hours=2),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=_UNTIL_IT_WORKS if ticket.ticket else _AFTER_A_LOST_WORKER,
        )
    except ActivityError as error:
        raise ApplicationError(getattr(error.cause, "message", str(error)), non_retryable=True) from None
    return admission.run_id


async def vet_migration(run_id: str, command: Command) -> Command | CommandRefused:
    try:
        reason = await workflow.execute_local_activity(
            "vet_migration",
            args=[run_id, command],
            summary="prove the new revision from this position",
            start_to_close_timeout=timedelta(minutes=1),
            retry_policy=RetryPolicy(maximum_attempts=2),
        )
    except FailureError as error:
        reason = f"it could not be checked ({error.cause or error})"
    return CommandRefused(id=command.id, name=command.name, reason=reason) if reason else command


async def is_searchable() -> bool:
    return bool(
        await workflow.execute_local_activity(
            "is_searchable", summary="look for the search attributes", start_to_close_timeout=timedelta(minutes=1)
        )
    )


async def record_events(recording: EventBatch, *, patiently: bool) -> str | None:
    """Records nothing, and returns the reset's id, if the workflow has been reset and does not know it.

    Never a local activity. That would write before Temporal had kept the decision, and a workflow task that was
    lost and run again could then decide otherwise than the store says.
    """
    reset: str | None = await workflow.execute_activity(
        "record_events",
        recording,
        start_to_close_timeout=timedelta(minutes=2),
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=RetryPolicy(
            initial_interval=timedelta(milliseconds=200),
            maximum_interval=timedelta(seconds=5),
            maximum_attempts=0 if patiently else 3,
            non_retryable_error_types=["InvariantViolation"],
        ),
        summary=", ".join(event.body.kind for event in recording.events)[:200] or "look for a reset",
    )
    return reset


async def run_station(call: StationCall) -> StationResult:
    result: StationResult = await workflow.execute_activity(
        "run_station",
        call,
        result_type=StationResult,
        task_queue=(effect_queue if call.light else station_queue)(workflow.info().task_queue),
        summary=f"{call.step} ({call.node})",
        start_to_close_timeout=timedelta(days=30),
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=_AFTER_A_LOST_WORKER,
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    )
    return result


async def apply_effect(effect: Effect) -> EffectResult:
    result: EffectResult = await workflow.execute_activity(
        "apply_effect",
        effect,
        result_type=EffectResult,
        task_queue=effect_queue(workflow.info().task_queue),
        summary=str(effect)[:200],
        start_to_close_timeout=timedelta(hours=2),
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=_AFTER_A_LOST_WORKER,
    )
    return result


async def announce(run_id: str) -> Wait | None:
    result: EffectResult = await workflow.execute_activity(
        "announce",
        run_id,
        result_type=EffectResult,
        task_queue=effect_queue(workflow.info().task_queue),
        summary="bring the ticket up to date",
        start_to_close_timeout=timedelta(hours=2),
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=_AFTER_A_LOST_WORKER,
    )
    return result.wait


def back_off(wait: Wait, times: int) -> timedelta:
    """Spread out, so that runs which were held together do not all ask again together."""
    seconds = min(2.0 ** min(times, 10), LONGEST_BACK_OFF_SECONDS) * workflow.random().uniform(0.5, 1)
    return timedelta(seconds=max(wait.seconds, seconds))
