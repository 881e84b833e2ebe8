"""The activities that deal with the outside world, with every foreseen error turned into a result."""

from dataclasses import dataclass

from temporalio import activity
from temporalio.exceptions import ApplicationError

from activities.heartbeat import heartbeating
from common import telemetry
from contracts.effects import Effect
from contracts.errors import ForgeError, Held, NeedsPerson, Overtaken, StoreUnavailable, TransientError
from contracts.run import Pause
from contracts.station import EffectResult, Wait
from runs.effects.executor import EffectExecutor
from tickets.intake.inbox import Intake, log
from tickets.notifier import TicketNotifier


@dataclass(frozen=True)
class OutsideActivities:
    executor: EffectExecutor
    notifier: TicketNotifier
    intake: Intake

    @activity.defn
    async def apply_effect(self, effect: Effect) -> EffectResult:
        async with heartbeating():
            return await self.result_of(effect)

    async def result_of(self, effect: Effect) -> EffectResult:
        try:
            with telemetry.working_on(effect.run_id, effect.step, f"effect {effect.intent.operation}", {}):
                return EffectResult(receipt=await self.executor.apply(effect))
        except Held as held:
            return EffectResult(wait=Wait(seconds=held.seconds, in_doubt=held.in_doubt))
        except Overtaken as overtaken:
            return EffectResult(overtaken=str(overtaken))
        except NeedsPerson as error:
            return EffectResult(pause=Pause.of(error))

    @activity.defn
    async def announce(self, run_id: str) -> EffectResult:
        async with heartbeating():
            try:
                with telemetry.working_on(run_id, None, "announce", {}):
                    await self.notifier.announce(run_id)
            except (Held, TransientError, StoreUnavailable) as error:
                return EffectResult(wait=Wait.after(error))
        return EffectResult()

    @activity.defn
    async def poll_project(self, project: str) -> None:
        async with heartbeating():
            try:
                await self.intake.poll(project)
            except ForgeError as error:
                log.warning(
                    "The project %s could not be polled: %s", project, message := self.intake.redact(str(error))
                )
                raise ApplicationError(message) from None
