"""The `resolve_input` station: what is this repository built from? The most specific input wins."""

from collections.abc import Mapping, Sequence

from pydantic import Field

from contracts.effects import MoveTicket, ticket_subject
from contracts.events import Reduction
from contracts.facts import Facts
from contracts.run import SourceTicket
from contracts.station import NoOptions, Ports, Station, StepContext
from contracts.tickets.providers import Place, Receipt, Stage
from contracts.values import Digest, Value
from stations.support import drafts
from stations.support.prompt.templates import render

ARTIFACT = "assignment"
DOCUMENTS = ("plan", "spec", "rca", "prd")  # after the tasks and the epics, and before the ticket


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
    inputs = {
        name: digest for name, digest in context.facts.artifacts.items() if name in ("tasks", "epics", *DOCUMENTS)
    }
    return Request(
        repository=context.repository.known_as,
        goal=context.spec.goal,
        inputs=inputs,
        ticket=context.spec.ticket,
        receipts=context.receipts,
    )


async def operate(request: Request, ports: Ports) -> Outcome:
    chosen = next((name for name in ("tasks", "epics", *DOCUMENTS) if name in request.inputs), "goal")
    listed = await drafts.included(chosen, request.inputs, ports) if chosen in ("tasks", "epics") else []
    own = [each for each in listed if each.repository in (None, request.repository)]
    if listed and not own:
        return Outcome()
    digests = {**request.inputs, "goal": request.goal}
    text = render(
        "assignment", chosen=chosen, digests=digests, own=own, listed=drafts.show(own), repository=request.repository
    )
    started = request.ticket and "started" in ports.connected().settings.statuses
    ids = list(dict.fromkeys(filter(None, [*(each.id for each in own), *(each.epic for each in own)])))
    return Outcome(
        assignment=await ports.keep_text(text + "\n"),
        moves=moves(ids, "started", request.ticket, request.receipts) if started else (),
    )


def moves(
    ids: Sequence[str], stage: Stage, ticket: SourceTicket | None, receipts: Mapping[str, Receipt]
) -> tuple[MoveTicket, ...]:
    """For those of the drafts that became tickets."""
    keys = {each: receipt.key for each in ids if (receipt := receipts.get(ticket_subject(each)))}
    return tuple(
        MoveTicket(
            operation="ticket_state",
            subject=f"{stage}:{each}",
            place=Place(connection=ticket.connection, key=key),
            stage=stage,
        )
        for each, key in keys.items()
        if ticket and key
    )


def reduce(request: Request, outcome: Outcome) -> Reduction:
    if outcome.assignment is None:
        return Reduction(outcome="nothing")
    return Reduction(outcome="ready", writes=Facts(artifacts={ARTIFACT: outcome.assignment}), effects=outcome.moves)


STATION = Station(NoOptions, Request, Outcome, project, operate, reduce)
