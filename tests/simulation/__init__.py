"""Seeded simulation. `history(seed)` gives the same result every time."""

import asyncio
import itertools
import logging
from contextlib import ExitStack
from unittest import mock

from adapters.providers import operations
from adapters.providers.trust import ProviderTrustPolicy
from adapters.store import journals, schema
from contracts.facts import Facts
from tests.simulation.checkers import CHECKERS
from tests.simulation.clock import Loop, now, virtual_time
from tests.simulation.error_log import ErrorLog
from tests.simulation.memory import MemoryStore
from tests.simulation.sqlite import empty_sql_store
from tests.simulation.world import World
from tickets.intake import reader
from tickets.intake.verdicts import Judgement
from workflows.kernel import steps


def _without_deduplication():
    numbers = itertools.count()
    command_message = reader.Reader.command_message

    def with_a_new_id(self, observation, *given, **fields):
        return command_message(self, observation.but(digest=str(next(numbers))), *given, **fields)

    async def record(self, observation, result, once=None):
        await self.ledger.record(str(next(numbers)), self._entry(observation, result), self.lane, believed=True)

    yield mock.patch.object(reader, "judge", lambda observation, last: Judgement("accepted", ""))
    yield mock.patch.multiple(reader.Reader, command_message=with_a_new_id, record=record)


def _without_look_up():
    yield mock.patch.object(operations.FileTicket, "look_up", mock.AsyncMock(return_value=None))


def _without_fencing():
    yield mock.patch.object(journals, "_update", lambda connection, *_: connection.scalar(schema.runs.select()))


def _without_authorisation():
    yield mock.patch.object(ProviderTrustPolicy, "level_of", mock.AsyncMock(return_value="approver"))


def _without_verification():
    """What a repair made is forgotten, so the tree that failed its checks is delivered."""
    merged = Facts.merged
    yield mock.patch.object(steps, "_require_preconditions")
    yield mock.patch.object(
        Facts, "merged", lambda facts, writes: merged(facts, writes.but(change=facts.change or writes.change))
    )


DEFENCES = {
    "deduplication": _without_deduplication,
    "look-up": _without_look_up,
    "fencing": _without_fencing,
    "authorisation": _without_authorisation,
    "verification": _without_verification,
}


def history(seed, without=None, sqlite=True):
    """What each checker found broken, the faults that were dealt, and when it ended."""
    error_log = ErrorLog()

    async def play():
        world = World(seed, empty_sql_store() if sqlite else MemoryStore(), error_log)
        await world.play()
        return (
            {checker.__name__: found for checker in CHECKERS if (found := [each async for each in checker(world)])},
            +world.faults.dealt,
            now(),
        )

    with ExitStack() as stack:
        stack.enter_context(virtual_time())
        stack.enter_context(mock.patch.object(logging.getLogger("forge"), "handlers", [error_log]))
        for patch in DEFENCES[without]() if without else ():
            stack.enter_context(patch)
        with asyncio.Runner(loop_factory=Loop) as runner:
            return runner.run(play())
