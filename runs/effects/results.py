"""Applies an effect for a workflow, which is told of every foreseen error as a result."""

from common import telemetry
from contracts.effects import Effect
from contracts.errors import Held, NeedsPerson, Overtaken
from contracts.run import Pause
from contracts.station import EffectResult, Wait
from runs.effects.executor import EffectExecutor


async def effect_result(executor: EffectExecutor, effect: Effect) -> EffectResult:
    try:
        with telemetry.working_on(effect.run_id, effect.step, f"effect {effect.intent.operation}", {}):
            return EffectResult(receipt=await executor.apply(effect))
    except Held as held:
        return EffectResult(wait=Wait(seconds=held.seconds, in_doubt=held.in_doubt))
    except Overtaken as overtaken:
        return EffectResult(overtaken=str(overtaken))
    except NeedsPerson as error:
        return EffectResult(pause=Pause.of(error))
