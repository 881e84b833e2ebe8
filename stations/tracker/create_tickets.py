"""The `create_tickets` station: each approved draft becomes a ticket."""

from common.markdown import code, inert
from contracts.effects import CreateTicket, ticket_subject
from contracts.events import Reduction
from contracts.run import SourceTicket
from contracts.station import Ports, Station
from contracts.tickets.providers import Place
from contracts.values import Value
from stations.support.drafts.document import Draft, included_drafts
from stations.support.drafts.request import Options, Request, project
from stations.support.drafts.tickets import ticket_key


class Outcome(Value):
    intents: tuple[CreateTicket, ...] = ()


async def operate(request: Request, ports: Ports) -> Outcome:
    if request.ticket is None:
        return Outcome()
    drafts = await included_drafts(request.kind, request.inputs, ports)
    new = [each for each in drafts if ticket_subject(each.id) not in request.receipts]
    return Outcome(intents=tuple([await _creation(each, request.ticket, request, ports) for each in new]))


def reduce(request: Request, outcome: Outcome) -> Reduction:
    return Reduction(outcome="created", effects=outcome.intents)


async def _creation(draft: Draft, source: SourceTicket, request: Request, ports: Ports) -> CreateTicket:
    epic_key = ticket_key(draft.epic, request.receipts) if draft.epic else None
    text = inert(draft.text)
    if draft.repository:
        text += f"\n\nRepository: {code(draft.repository)}"
    return CreateTicket(
        operation="create_ticket",
        subject=ticket_subject(draft.id),
        place=Place(connection=source.connection, key=epic_key or source.key),
        kind="epic" if request.kind == "epics" else "task",
        title=inert(draft.title),
        text=await ports.keep_text(text),
    )


STATION = Station(Options, Request, Outcome, project, operate, reduce)
