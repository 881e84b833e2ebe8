"""The `create_tickets` station: each approved draft becomes a ticket."""

from common.markdown import code, inert
from contracts.effects import CreateTicket, ticket_subject
from contracts.events import Reduction
from contracts.station import Ports, Station
from contracts.tickets.providers import Place
from contracts.values import Value
from stations.plan.write_drafts import Options, Request, project
from stations.support import drafts


class Tickets(Value):
    intents: tuple[CreateTicket, ...] = ()


async def create(request: Request, ports: Ports) -> Tickets:
    if request.ticket is None:
        return Tickets()
    intents = []
    for draft in await drafts.included(request.kind, request.inputs, ports):
        epic = request.receipts.get(ticket_subject(draft.epic or ""))
        where = f"\n\nRepository: {code(draft.repository)}" if draft.repository else ""
        intent = CreateTicket(
            operation="create_ticket",
            subject=ticket_subject(draft.id),
            place=Place(connection=request.ticket.connection, key=(epic and epic.key) or request.ticket.key),
            kind="epic" if request.kind == "epics" else "task",
            title=inert(draft.title),
            text=await ports.keep_text(inert(draft.text) + where),
        )
        intents += [intent] * (intent.subject not in request.receipts)
    return Tickets(intents=tuple(intents))


def reduce_created(request: Request, tickets: Tickets) -> Reduction:
    return Reduction(outcome="created", effects=tickets.intents)


STATION = Station(Options, Request, Tickets, project, create, reduce_created)
