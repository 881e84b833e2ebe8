"""Running a station's operation: fenced, heartbeating, and with every foreseen error turned into a result."""

import asyncio
import logging
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from temporalio import activity

from activities.heartbeat import heartbeating
from activities.records import recorded_quietly
from agent.runner import AgentResources, AgentRunner
from agent.tools.approvals import Approvals
from catalog.nodes import NODES
from common import telemetry
from common.text import Redactor, clip, one_line
from contracts.errors import (
    EnvironmentFailure,
    Held,
    NeedsPerson,
    StepFailure,
    StoreUnavailable,
    Superseded,
    TransientError,
)
from contracts.ports.projects import Project
from contracts.ports.store import Store
from contracts.run import MAX_REASON_CHARS, Pause
from contracts.station import Ports, StationCall, StationResult, Wait
from contracts.values import digest_of
from runs.authority import ACCEPT_HINT, differences
from runs.steps.controls import EventControls
from runs.steps.journal import FencedJournal
from runs.steps.throttle import Throttle

log = logging.getLogger("forge.station")


@dataclass(frozen=True)
class StationActivities:
    store: Store
    resources: Callable[[str | None], AgentResources]  # for a project
    projects: Callable[[str | None], Project]
    authority: bytes
    redact: Redactor

    @activity.defn
    async def run_station(self, call: StationCall) -> StationResult:
        async with heartbeating():
            if call.recording and not await recorded_quietly(self.store.runs, call.recording):
                return StationResult(wait=Wait(seconds=0))
            try:
                result = await self.attempt(call)
            except StoreUnavailable as error:
                result = (
                    StationResult(wait=Wait(seconds=0)) if call.unattended else StationResult(pause=Pause.of(error))
                )
            return result.but(recorded=True) if call.recording else result

    async def attempt(self, call: StationCall) -> StationResult:
        with telemetry.working_on(call.run_id, call.step, f"step {call.step}", {"forge.node": call.node}):
            return await self._attempt(call)

    async def _attempt(self, call: StationCall) -> StationResult:
        throttle = Throttle(self.store.brakes, self.resources(call.project).settings.limits, call)
        if not await throttle.may_begin():
            return StationResult(wait=Wait(seconds=0))
        fence = await self.store.journals.begin(call.run_id, call.step, call.node)
        try:
            result = await self._result(call, fence, throttle)
        except asyncio.CancelledError:
            with suppress(StoreUnavailable, Superseded):
                await self.store.journals.end(fence, "stopped")
            raise
        ending = "paused" if result.pause else "failed" if result.error else "held" if result.wait else "completed"
        await self.store.journals.end(fence, ending)
        log.info("attempt %s", ending)
        return StationResult.model_validate(self.redact.json(result.plain()))

    async def _result(self, call: StationCall, fence: int, throttle: Throttle) -> StationResult:
        station = NODES[call.node].station
        try:
            await self._require_same_authority(call)
            outcome = await station.operate(
                station.request.model_validate(call.request), self._ports(call, fence, throttle)
            )
            return StationResult(outcome=outcome.model_dump(mode="json"))
        except Superseded:
            raise
        except (Held, TransientError, StoreUnavailable) as error:
            if isinstance(error, StoreUnavailable) and not call.unattended:
                return StationResult(pause=Pause.of(error))
            await self.store.brakes.explain(call.run_id, self.redact(str(error)))
            return StationResult(wait=Wait.after(error))
        except EnvironmentFailure as error:
            log = await self.store.blobs.put(self.redact(error.log).encode())
            return StationResult(pause=Pause.of(error).but(artifacts={"log": log}))
        except NeedsPerson as error:
            return StationResult(pause=Pause.of(error))
        except StepFailure as error:
            return StationResult(error=clip(str(error), MAX_REASON_CHARS))
        except OSError as error:
            message = f"This machine refused an operation: {error}. Check its disk and permissions, then resume."
            return StationResult(pause=Pause(kind="infrastructure", message=message))
        except Exception as error:
            trace = await self.store.blobs.put(self.redact(traceback.format_exc()).encode())
            message = (
                f"Forge met an error it did not foresee: {one_line(self.redact(repr(error)), 300)}. Please report it."
            )
            return StationResult(pause=Pause(kind="internal", message=message, artifacts={"traceback": trace}))

    async def _require_same_authority(self, call: StationCall) -> None:
        if digest_of(self.authority) != call.authority:
            changes = "; ".join(differences(await self.store.blobs.get(call.authority), self.authority))
            raise NeedsPerson(
                "authority_changed", f"This worker's settings are not the run's: {changes}. {ACCEPT_HINT}"
            )

    def _ports(self, call: StationCall, fence: int, throttle: Throttle) -> Ports:
        node, resources = NODES[call.node], self.resources(call.project)
        journal = FencedJournal(self.store.journals, call, fence, self.redact)
        agent = AgentRunner(
            resources=resources,
            journal=journal,
            attempts=partial(self.store.journals.attempts, call.run_id),
            capabilities=node.access(node.station.options.model_validate(call.options)).capabilities,
            scope=f"{call.run_id}/{call.step}",
            resumes=call.resumes,
            notes=call.notes,
            brakes=throttle.require_leave_to_spend,
            orders=EventControls(self.store.runs, call.run_id),
            approvals=Approvals(
                call.approved, resources.settings.checks.setup_again == "allow", resources.workspaces, self.store.blobs
            ),
        )
        return Ports(
            settings=resources.settings,
            blobs=self.store.blobs,
            journal=journal,
            workspaces=resources.workspaces,
            workbenches=resources.workbenches,
            agent=agent,
            redact=self.redact,
            resumes=call.resumes,
            attempts=agent.attempts,
            connected=partial(self.projects, call.project),
        )
