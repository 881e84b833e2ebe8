"""The `resolve_input` station: chooses the artifact that this repository's change is built from."""

from collections.abc import Mapping, Sequence

from pydantic import Field

from contracts.effects import MoveTicket
from contracts.events import Reduction
from contracts.facts import Facts
from contracts.run import SourceTicket
from contracts.station import NoOptions, Ports, Station, StepContext
from contracts.tickets.providers import Receipt
from contracts.values import Digest, Value
from stations.support.drafts.document import Draft, format_drafts, included_drafts
from stations.support.drafts.tickets import move_tickets
from stations.support.prompt.templates import render

ARTIFACT = "assignment"
DRAFTS = ("tasks", "epics")
INPUTS = (*DRAFTS, "plan", "spec", "rca", "prd")  # most specific first; with none of them, the goal is used


class Request(Value):
    repository: str
    goal: Digest
    inputs: Mapping[str, Digest]
    ticket: SourceTicket | None
    receipts: Mapping[str, Receipt] = Field(alias="made")


class Outcome(Value):
    assignment: Digest | None = None
    moves: tuple[MoveTicket, ...] = ()


def project(context: StepContext, options: NoOptions) -> Request:
    return Request(
        repository=context.repository.known_as,
        goal=context.spec.goal,
        inputs={name: digest for name, digest in context.facts.artifacts.items() if name in INPUTS},
        ticket=context.spec.ticket,
        receipts=context.receipts,
    )


async def operate(request: Request, ports: Ports) -> Outcome:
    chosen = next((name for name in INPUTS if name in request.inputs), "goal")
    drafts = await included_drafts(chosen, request.inputs, ports) if chosen in DRAFTS else []
    own = [each for each in drafts if each.repository in (None, request.repository)]
    if drafts and not own:
        return Outcome()
    text = render(
        "assignment",
        chosen=chosen,
        digests={**request.inputs, "goal": request.goal},
        own=own,
        listed=format_drafts(own),
        repository=request.repository,
    )
    return Outcome(assignment=await ports.keep_text(text + "\n"), moves=_start_tickets(own, request, ports))


def reduce(request: Request, outcome: Outcome) -> Reduction:
    if outcome.assignment is None:
        return Reduction(outcome="nothing")
    return Reduction(outcome="ready", writes=Facts(artifacts={ARTIFACT: outcome.assignment}), effects=outcome.moves)


def _start_tickets(drafts: Sequence[Draft], request: Request, ports: Ports) -> tuple[MoveTicket, ...]:
    """Moves the tickets of these drafts and of their epics, if the project has a status for started work."""
    if request.ticket is None or "started" not in ports.connected().settings.statuses:
        return ()
    ids = [each.id for each in drafts] + [each.epic for each in drafts if each.epic]
    return move_tickets(ids, "started", request.ticket.connection, request.receipts)


STATION = Station(NoOptions, Request, Outcome, project, operate, reduce)
