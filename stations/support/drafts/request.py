"""The options and the request that `write_drafts` and `create_tickets` share."""

from collections.abc import Mapping

from pydantic import Field

from contracts.run import SourceTicket
from contracts.station import StepContext
from contracts.tickets.providers import Receipt
from contracts.values import Digest, Value
from stations.support.assignment import Assignment
from stations.support.drafts.document import Kind


class Options(Value):
    kind: Kind


class Request(Value):
    assignment: Assignment
    kind: Kind
    inputs: Mapping[str, Digest]
    ticket: SourceTicket | None
    receipts: Mapping[str, Receipt] = Field(alias="made")


def project(context: StepContext, options: Options) -> Request:
    return Request(
        assignment=Assignment.of(context),
        kind=options.kind,
        inputs=context.facts.artifacts,
        ticket=context.spec.ticket,
        receipts=context.receipts,
    )
