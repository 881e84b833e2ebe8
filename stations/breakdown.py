"""The `write_drafts` and `create_tickets` stations: a feature is broken down, and approved drafts become tickets."""

from collections.abc import Mapping
from typing import Self

from pydantic import BaseModel, Field, model_validator

from contracts.agent import Report
from contracts.effects import CreateTicket, ticket_subject
from contracts.events import Reduction
from contracts.facts import Facts
from contracts.markdown import code, inert
from contracts.providers import Place, Receipt
from contracts.run import Origin
from contracts.station import Ports, Scene, Station
from contracts.values import Digest, Value
from stations import drafts
from stations.assignment import Assignment
from stations.opening import consult


class Options(Value):
    kind: drafts.Kind


class Item(BaseModel):
    title: str = Field(description="One line, in the imperative.")
    text: str = Field(description="What to do and how to tell that it is done, in Markdown.")
    repository: str | None = Field(default=None, description="The one repository that it changes.")
    epic: str | None = Field(default=None, description="For a task: its epic's id, such as E1.")


class Items(Report):
    items: list[Item] | None = None


class Request(Value):
    assignment: Assignment
    kind: drafts.Kind
    inputs: Mapping[str, Digest]
    ticket: Origin | None
    made: Mapping[str, Receipt]


class Written(Value):
    artifact: Digest


class Tickets(Value):
    intents: tuple[CreateTicket, ...] = ()


def project(scene: Scene, options: Options) -> Request:
    return Request(
        assignment=Assignment.of(scene),
        kind=options.kind,
        inputs=scene.facts.artifacts,
        ticket=scene.spec.ticket,
        made=scene.made,
    )


async def write(request: Request, ports: Ports) -> Written:
    rules = await drafts.Rules.of(request.kind, request.assignment, request.inputs, ports)

    class Checked(Items):
        @model_validator(mode="after")
        def _follows_the_rules(self) -> Self:
            if self.status in ("completed", "findings") and not 1 <= len(self.drafts()) <= drafts.MAX_DRAFTS:
                raise ValueError(f"give between 1 and {drafts.MAX_DRAFTS} items")
            return self

        def drafts(self) -> list[drafts.Draft]:
            numbered = enumerate(self.items or (), start=1)
            return [
                rules.checked(drafts.Draft(id=f"{rules.letter}{number}", **dict(each))) for number, each in numbered
            ]

    report = await consult(
        request.assignment, ports, "write_drafts", Checked, request.inputs, kind=request.kind, rules=rules
    )
    return Written(artifact=await ports.keep_text(drafts.show(report.drafts())))


def reduce_written(request: Request, written: Written) -> Reduction:
    return Reduction(outcome="written", writes=Facts(artifacts={request.kind: written.artifact}))


async def create(request: Request, ports: Ports) -> Tickets:
    if request.ticket is None:
        return Tickets()
    intents = []
    for draft in await drafts.included(request.kind, request.inputs, ports):
        epic = request.made.get(ticket_subject(draft.epic or ""))
        where = f"\n\nRepository: {code(draft.repository)}" if draft.repository else ""
        intent = CreateTicket(
            operation="create_ticket",
            subject=ticket_subject(draft.id),
            place=Place(connection=request.ticket.connection, key=(epic and epic.key) or request.ticket.key),
            kind="epic" if request.kind == "epics" else "task",
            title=inert(draft.title),
            text=await ports.keep_text(inert(draft.text) + where),
        )
        intents += [intent] * (intent.subject not in request.made)
    return Tickets(intents=tuple(intents))


def reduce_created(request: Request, tickets: Tickets) -> Reduction:
    return Reduction(outcome="created", effects=tickets.intents)


WRITE_DRAFTS = Station(Options, Request, Written, project, write, reduce_written)
CREATE_TICKETS = Station(Options, Request, Tickets, project, create, reduce_created)
