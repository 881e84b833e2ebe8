"""An operator's dealings with the effect journal. None of them runs an agent again."""

from common.text import one_line, storable
from contracts.effects import EffectAttempt, EffectRecord
from contracts.errors import BadInput, Held, Overtaken, TransientError
from contracts.run import FINISHED
from contracts.tickets.providers import Receipt
from contracts.values import Value
from forge.local import control
from forge.session import NotFound, Session, command_of


class EffectDetail(EffectRecord):
    defence: str
    attempts: tuple[EffectAttempt, ...]


class Reconciliation(Value):
    """An operator's word on a write that Forge cannot find."""

    landed: bool | None = None
    ticket: str | None = None  # the key of the ticket that it made


async def find(session: Session, reference: str) -> EffectRecord:
    reference = storable(reference).strip()
    found = await session.services.store.effects.find(reference) if 4 <= len(reference) <= 1000 else []
    if len(found) != 1:
        raise NotFound(
            f"{len(found) or 'No'} effects match '{one_line(reference)}'. `forge effect list RUN` shows their ids."
        )
    return found[0]


async def detail(session: Session, reference: str) -> EffectDetail:
    record, services = await find(session, reference), session.services
    defence = services.executor.operations[record.effect.intent.operation].defence
    return EffectDetail(
        **dict(record), defence=defence, attempts=tuple(await services.store.effects.attempts([record.effect.key]))
    )


async def replay(session: Session, reference: str) -> EffectDetail:
    record = await find(session, reference)
    effect = record.effect
    if record.status == "overtaken":
        raise BadInput(f"{effect} is out of date, and must not be sent. {record.evidence}")
    session, blocked = await _its_run(session, record)
    if effect.step not in (None, "export") and not blocked and record.status != "applied":
        raise BadInput("Its run is not paused on it, so either it is being sent, or the run has ended.")
    try:
        await session.services.executor.apply(effect)
    except Held as held:
        raise BadInput(f"It cannot be sent now. {held}") from None
    except Overtaken:
        pass  # its step runs again
    return await _release(session, record, blocked)


async def reconcile(session: Session, reference: str, finding: Reconciliation) -> EffectDetail:
    record = await find(session, reference)
    session, blocked = await _its_run(session, record)
    intent, told = record.effect.intent, finding.landed
    receipt = Receipt(text="An operator found that it had landed.") if told or finding.ticket else None
    if receipt and intent.operation == "open_pull_request":
        raise BadInput(
            "Forge finds a pull request by its branch. Open one from that branch, then reconcile with no verdict."
        )
    if receipt and intent.operation == "create_ticket":
        if not finding.ticket:
            raise BadInput("Give the key of the ticket that it made.")
        issue = await session.services.connections.tracker(intent.place.connection).ticket(finding.ticket)
        receipt = receipt.but(key=issue.key, url=issue.url)
    try:
        await session.services.executor.reconcile(record.effect, receipt or told)
    except (TransientError, Overtaken) as error:
        if told is None and not receipt:  # else the operator's word has been recorded
            raise BadInput(f"The provider could not say. {error}") from None
    landed = (await find(session, record.effect.key)).status == "applied"
    return await _release(session, record, blocked and landed)


async def _its_run(session: Session, record: EffectRecord) -> tuple[Session, bool]:
    """With the run's own settings. Also says whether the run is paused on this effect."""
    effect = record.effect
    if not (effect.run_id and await session.services.store.runs.record(effect.run_id)):
        return session, False
    state = await session.stored_state(effect.run_id)
    step = state.steps.get(effect.step or "")
    blocked = step is not None and step.status == "blocked" and effect.key in [each.key for each in step.effects[:1]]
    return session.for_run(state), blocked and state.status not in FINISHED


async def _release(session: Session, record: EffectRecord, blocked: bool) -> EffectDetail:
    if blocked:
        state = await session.stored_state(record.effect.run_id or "")
        await control.hand_over(session, state, command_of("resume", step=record.effect.step))
    return await detail(session, record.effect.key)
