"""Finds and moves the tickets that were created from drafts."""

from collections.abc import Iterable, Mapping

from contracts.effects import MoveTicket, ticket_subject
from contracts.tickets.providers import Place, Receipt, Stage


def ticket_key(draft_id: str, receipts: Mapping[str, Receipt]) -> str | None:
    receipt = receipts.get(ticket_subject(draft_id))
    return receipt.key if receipt else None


def move_tickets(
    draft_ids: Iterable[str], stage: Stage, connection: str, receipts: Mapping[str, Receipt]
) -> tuple[MoveTicket, ...]:
    """One move for each of the drafts that became a ticket."""
    keys = {each: ticket_key(each, receipts) for each in draft_ids}
    return tuple(
        MoveTicket(
            operation="ticket_state",
            subject=f"{stage}:{draft_id}",
            place=Place(connection=connection, key=key),
            stage=stage,
        )
        for draft_id, key in keys.items()
        if key
    )
