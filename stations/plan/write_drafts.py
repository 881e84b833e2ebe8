"""The `write_drafts` and `create_tickets` stations: a feature is broken down, and approved drafts become tickets."""

from collections.abc import Mapping
from typing import Self

from pydantic import BaseModel, Field, model_validator

from contracts.events import Reduction
from contracts.facts import Facts
from contracts.ports.agent import Report
from contracts.run import SourceTicket
from contracts.station import Ports, Station, StepContext
from contracts.tickets.providers import Receipt
from contracts.values import Digest, Value
from stations.support import drafts
from stations.support.assignment import Assignment
from stations.support.prompt.first_prompt import consult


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
    ticket: SourceTicket | None
    receipts: Mapping[str, Receipt] = Field(alias="made")


class Written(Value):
    artifact: Digest


def project(context: StepContext, options: Options) -> Request:
    return Request(
        assignment=Assignment.of(context),
        kind=options.kind,
        inputs=context.facts.artifacts,
        ticket=context.spec.ticket,
        receipts=context.receipts,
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


STATION = Station(Options, Request, Written, project, write, reduce_written)
