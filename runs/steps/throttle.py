"""Checks the brakes, the day's cost and the run's turn before a step works.

When one of them stands in the way, a shared run waits and a local run pauses.
"""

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
        if not self.call.is_shared:
            return True
        reason = await self._brake()
        if not self.call.light:
            reason = reason or await self._over_daily_cost() or await self._take_turn()
        if reason or self.call.light:
            await self.brakes.explain(self.call.run_id, reason)
        return reason is None

    async def require_may_spend(self) -> None:
        if reason := await self._brake() or await self._over_daily_cost():
            raise Held(reason) if self.call.is_shared else NeedsPerson("budget", reason)

    async def _brake(self) -> str | None:
        return await self.brakes.reason(self.call.project) if self.call.project else None

    async def _take_turn(self) -> str | None:
        most = self.limits.max_active_runs
        if await self.brakes.take_turn(self.call.run_id, most):
            return None
        return f"It waits its turn: {most} runs are working (limits.max_active_runs)."

    async def _over_daily_cost(self) -> str | None:
        cap = self.limits.max_daily_cost_usd
        if cap is None:
            return None
        midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        spent = await self.brakes.cost_since(midnight)
        if spent < cap:
            return None
        return (
            f"Today's runs have cost ${spent:,.4f}. "
            "Work can go on after midnight UTC, or once limits.max_daily_cost_usd is raised."
        )
