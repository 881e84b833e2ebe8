"""Enforces the limits on turns, tokens, cost and time before each model call. A call in flight is never stopped."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from agent.conversation import Conversation
from contracts.conversation import Usage
from contracts.errors import NeedsPerson
from contracts.ports.store import Attempt, working_ms
from contracts.settings.models import Limits, Prices


@dataclass(frozen=True)
class Budget:
    limits: Limits
    attempts: Callable[[], Awaitable[Sequence[Attempt]]]
    brakes: Callable[[], Awaitable[None]]  # raises if the fleet may not spend just now

    def require_turn(self, conversation: Conversation) -> None:
        turns = len(conversation.replies)
        if turns >= self.limits.max_agent_turns:
            message = f"The step has taken {turns} turns (limits.max_agent_turns). Resuming allows as many again."
            raise NeedsPerson("budget", message)

    async def require_room(self) -> None:
        await self.brakes()
        limits = self.limits
        attempts = await self.attempts()
        usage = Usage.summed(attempt.usage for attempt in attempts)
        for setting, limit, spent, unit in (
            ("max_total_tokens", limits.max_total_tokens, usage.total_tokens, "{:,} tokens"),
            ("max_cost_usd", limits.max_cost_usd, usage.cost_usd or 0, "${:,.4f}"),
            ("workflow_timeout_ms", limits.workflow_timeout_ms, working_ms(attempts), "{:,} ms of work"),
        ):
            if limit is not None and spent >= limit:
                used = f"The run has used {unit.format(spent)}, and its budget is {unit.format(limit)}."
                raise NeedsPerson(
                    "budget", f"{used} Raise limits.{setting}, then resume; or `forge retry` allows as much again."
                )


def priced(usage: Usage, prices: Prices | None) -> Usage:
    if prices is None:
        return usage
    millionths = (
        usage.input_tokens * prices.input
        + usage.output_tokens * prices.output
        + usage.cache_read_tokens * (prices.input if prices.cache_read is None else prices.cache_read)
        + usage.cache_write_tokens * (prices.input if prices.cache_write is None else prices.cache_write)
    )
    return usage.but(cost_usd=millionths / 1_000_000)
