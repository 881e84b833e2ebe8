"""The `close_tickets` station: status rolls up from merged pull requests to tasks, epics and the ticket itself."""

from collections.abc import Mapping

from pydantic import Field

from common.markdown import inert
from contracts.effects import Comment, Intent, MoveTicket, ticket_subject
from contracts.events import Reduction
from contracts.run import SourceTicket
from contracts.station import Ports, Station, StepContext
from contracts.tickets.providers import Receipt
from contracts.values import Digest, Name, Value
from stations.change.resolve_input import moves
from stations.support import drafts


class Options(Value):
    itself: bool = True  # false: only this repository's tasks, and the epics that they complete
    post: Name | None = None  # an artifact to leave on the ticket


class Request(Value):
    options: Options
    repository: str
    merged: tuple[str, ...]
    inputs: Mapping[str, Digest]
    ticket: SourceTicket | None
    receipts: Mapping[str, Receipt] = Field(alias="made")


class Outcome(Value):
    intents: tuple[Intent, ...] = ()


def project(context: StepContext, options: Options) -> Request:
    return Request(
        options=options,
        repository=context.repository.known_as,
        merged=tuple(name for name, facts in context.facts_by_repository.items() if facts.pull and facts.pull.merged),
        inputs=context.facts.artifacts,
        ticket=context.spec.ticket,
        receipts=context.receipts,
    )


async def operate(request: Request, ports: Ports) -> Outcome:
    ticket, options = request.ticket, request.options
    if ticket is None or not request.merged:
        return Outcome()
    tasks, epics = [await drafts.included(kind, request.inputs, ports) for kind in ("tasks", "epics")]
    unfinished = [each for each in tasks if each.repository not in request.merged]
    own = (
        []
        if options.itself
        else [each for each in tasks if each.repository == request.repository and each not in unfinished]
    )
    built = {task.epic for task in (tasks if options.itself else own)}
    considered = [each.id for each in epics if each.id in built or (options.itself and not tasks)]
    done = [
        *(each.id for each in own),
        *(each for each in considered if each not in {task.epic for task in unfinished}),
    ]
    intents: list[Intent] = [*moves(done, "done", ticket, request.receipts)]
    if options.post in request.inputs and options.post:
        text = await ports.keep_text(inert(await ports.read_text(request.inputs[options.post])))
        intents.append(Comment(operation="comment", subject=options.post, place=ticket.place, text=text))
    if options.itself and unfinished:
        left = ", ".join(
            (receipts.key or each.id) if (receipts := request.receipts.get(ticket_subject(each.id))) else each.id
            for each in unfinished
        )
        text = await ports.keep_text(
            f"This stays open: Forge found nothing to change for {left}, so no pull request was merged "
            "there. If you agree, close them and this."
        )
        intents.append(Comment(operation="comment", subject="left-open", place=ticket.place, text=text))
    elif options.itself:
        intents.append(MoveTicket(operation="ticket_state", subject="done", place=ticket.place, stage="done"))
    return Outcome(intents=tuple(intents))


def reduce(request: Request, outcome: Outcome) -> Reduction:
    return Reduction(outcome="done", effects=outcome.intents)


STATION = Station(Options, Request, Outcome, project, operate, reduce)
