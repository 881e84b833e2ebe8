"""The brakes, as a station meets them. On the shared queue a run waits; one that a person started pauses."""

from dataclasses import dataclass
from datetime import UTC, datetime

from contracts.errors import Held, NeedsPerson
from contracts.ports.store import Brakes
from contracts.settings.models import Limits
from contracts.station import StationCall


@dataclass(frozen=True)
class Throttle:
    brakes: Brakes
    limits: Limits
    call: StationCall

    async def may_begin(self) -> bool:
        works = not self.call.light
        if not self.call.unattended:
            return True
        reason = await self._brake() or (await self._overspent() if works else None)
        if works and not reason and not await self.brakes.take_turn(self.call.run_id, self.limits.max_active_runs):
            reason = f"It waits its turn: {self.limits.max_active_runs} runs are working (limits.max_active_runs)."
        if reason or not works:
            await self.brakes.explain(self.call.run_id, reason)
        return reason is None

    async def require_leave_to_spend(self) -> None:
        if reason := await self._brake() or await self._overspent():
            raise Held(reason) if self.call.unattended else NeedsPerson("budget", reason)

    async def _brake(self) -> str | None:
        return await self.brakes.reason(self.call.project) if self.call.project else None

    async def _overspent(self) -> str | None:
        cap, midnight = (
            self.limits.max_daily_cost_usd,
            datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0),
        )
        if cap is None or (spent := await self.brakes.cost_since(midnight)) < cap:
            return None
        return (
            f"Today's runs have cost ${spent:,.4f}. "
            "Work can go on after midnight UTC, or once limits.max_daily_cost_usd is raised."
        )
