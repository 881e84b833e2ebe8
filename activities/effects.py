"""Applying an effect: commit the intent, look for a write that may have landed, and only then send."""

from contextlib import suppress
from dataclasses import dataclass

from temporalio import activity

from activities.liveness import heartbeating
from contracts.effects import Effect, EffectOperations
from contracts.errors import NeedsPerson, StoreUnavailable
from contracts.run import Pause
from contracts.store import Effects
from contracts.text import Redactor


@dataclass(frozen=True)
class EffectActivities:
    journal: Effects
    operations: EffectOperations
    redact: Redactor

    @activity.defn
    async def apply_effect(self, effect: Effect) -> Pause | None:
        async with heartbeating():
            try:
                await self.apply(effect)
            except StoreUnavailable as error:
                return Pause.of(error)
            except NeedsPerson as error:
                evidence = self.redact(str(error))
                with suppress(StoreUnavailable):
                    await self.journal.mark(effect.key, "failed", evidence)
                what = f"{effect.intent.operation} {effect.intent.subject}"
                return Pause(
                    kind="effect", message=f"{what} did not go through, and resuming tries it again. {evidence}"
                )
        return None

    async def apply(self, effect: Effect) -> None:
        if (await self.journal.intend(effect)).status == "applied":
            return
        operation = self.operations[effect.intent.operation]
        evidence = await operation.look_up(effect.intent)
        if evidence is None:
            await self.journal.mark(effect.key, "sending")
            evidence = await operation.send(effect.intent)
        await self.journal.mark(effect.key, "applied", evidence)
