import asyncio
import threading

from contracts.tickets.labels import MANAGED


def test_a_slow_delivery_holds_up_no_other_ticket(desk, github):
    desk = desk(github)
    desk.file()
    github.say(desk.key, "/forge no-such-command")
    desk.hear()
    other = github.open(desk.scope, "Another", labels=[MANAGED])
    desk.hear()
    released = threading.Event()

    def hold_the_refusal(request, forward):
        if b"no such command" in request.body:
            released.wait(60)
        return forward()

    async def drain_until_the_other_ticket_begins():
        async with asyncio.timeout(30):
            while not await desk.store.runs.of_ticket(other):
                await desk.services.outbox.drain()
                await asyncio.sleep(0.01)

    desk.proxy.meddle = hold_the_refusal
    try:
        desk.wait(drain_until_the_other_ticket_begins())
        assert not desk.said("no such command")
    finally:
        released.set()
    desk.settle()
    assert len(desk.said("no such command")) == 1
