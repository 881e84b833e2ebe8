"""The loops of Forge's workers, which read the inbox and deliver the outbox, and the hints that wake them."""

import asyncio
from contextlib import suppress

from contracts.errors import TransientError
from contracts.tickets.observations import InboxItem
from tests.simulation.project import PROJECT

WORKERS = 2


class Workers:
    """A loop sleeps until it may have work, because idle turns would take most of a history's time."""

    def __init__(self, services, workflows, faults):
        self._services = services
        self._workflows = workflows
        self._faults = faults
        self._inbox_has_work = asyncio.Event()
        self._outbox_has_work = asyncio.Event()

    def start(self):
        for _ in range(WORKERS):
            self._faults.spawn(self._read_inbox())
            self._faults.spawn(self._deliver(self._services.new_outbox(self._workflows)))

    async def poll(self):
        with suppress(TransientError):
            await self._services.intake.poll(PROJECT)
        self._inbox_has_work.set()

    async def receive_webhook(self, hint):
        await self._services.store.inbox.receive([InboxItem(connection="work", source="webhook", hint=hint)])
        self._inbox_has_work.set()

    async def _read_inbox(self):
        while True:
            await self._next_turn(self._inbox_has_work)
            drain = await self._faults.run_or_crash(self._services.intake.drain())
            if drain.cancelled():
                self._inbox_has_work.set()
            else:
                drain.result()
            self._outbox_has_work.set()

    async def _deliver(self, outbox):
        while True:
            await self._next_turn(self._outbox_has_work)
            drain = await self._faults.run_or_crash(outbox.drain())
            if drain.cancelled() or drain.result():
                self._outbox_has_work.set()
                # The next turn does not wait for the deliveries. A crash cancels this wait, and so cancels them.
                self._faults.spawn(self._faults.run_or_crash(outbox.deliveries.join()))

    async def _next_turn(self, has_work):
        await has_work.wait()
        await asyncio.sleep(self._faults.random.uniform(0.5, 2))
        has_work.clear()
