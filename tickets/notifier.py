"""Bringing a ticket up to date with its run: the status comment, the notices, the labels. It is safe to repeat."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product

from common.markdown import inert
from contracts.effects import (
    Comment,
    DefineLabel,
    Effect,
    EffectRecord,
    Intent,
    LinkTicket,
    MoveTicket,
    Relabel,
    marker_of,
)
from contracts.ports.projects import Project, Projects
from contracts.ports.store import Store
from contracts.tickets.labels import BLOCKED, PEOPLES_LABELS, REPOSITORY, STATE_LABELS
from contracts.tickets.observations import SendCommand
from contracts.tickets.providers import Place, Stage
from runs.effects.executor import EffectExecutor, unless_refused
from tickets.proposals import ProposalPublisher
from views import notices
from views.notices import Notice
from views.status import status_of
from workflows.kernel.state import State


@dataclass(frozen=True)
class TicketNotifier:
    store: Store
    executor: EffectExecutor
    projects: Projects
    proposals: ProposalPublisher

    async def announce(self, run_id: str) -> None:
        """Raises Held. A write that is refused stays in the journal as failed, and is tried again the next time."""
        told = [message for entry in await self.store.ledger.of_run(run_id) for message in entry.messages]
        said_at = {each.command.id: each.place for each in told if isinstance(each, SendCommand) and each.place}
        state, due = notices.notices(await self.store.runs.events(run_id), said_at)
        if state.spec.ticket is None:
            return
        telling = _Telling(self, state, state.spec.ticket.place, await self.store.effects.of_run(run_id))
        quiet = notices.is_only_looking(state)
        if not quiet:
            await telling.status()
        await telling.move("started")
        for notice in due:
            await telling.notice(notice)
        if not quiet:
            await telling.labels()

    async def turn_away(self, project: str, place: Place, key: str, text: str, label: str = BLOCKED) -> None:
        """Tell a ticket why no run began."""
        comment = Comment(
            operation="comment", subject="not-started", place=place, text=await self.store.blobs.put(text.encode())
        )
        for intent in (comment, _labels(place, [label], ())):
            with unless_refused():
                await self.executor.apply(
                    Effect(key=f"{key}:{intent.subject}", run_id=None, step=None, project=project, intent=intent)
                )

    async def define_labels(self, project: Project) -> None:
        settings = project.settings
        choices = [
            REPOSITORY + each.partition("/")[2] for each in settings.repositories if len(settings.repositories) > 1
        ]
        names = (*PEOPLES_LABELS, *STATE_LABELS, *(each for each in choices if len(each) <= 50))
        for scope, name in product(settings.ticket_scopes, names):
            intent = DefineLabel(
                operation="define_label", subject=name, place=Place(connection=settings.tracker, key=scope)
            )
            await self.executor.apply(
                Effect(
                    key=f"{settings.tracker}:{scope}:{name}",
                    run_id=None,
                    step=None,
                    project=project.name,
                    intent=intent,
                )
            )


@dataclass(frozen=True)
class _Telling:
    notifier: TicketNotifier
    state: State
    ticket: Place
    journal: list[EffectRecord]

    async def status(self) -> None:
        spec, store = self.state.spec, self.notifier.store
        text = notices.status_comment(self.state, status_of(self.state, await store.journals.attempts(spec.run_id)))
        digest = await store.blobs.put(text.encode())
        await self._keep_up(
            Comment(
                operation="edit_comment", subject="status", place=self.ticket, text=digest, slot=marker_of(spec.run_id)
            )
        )

    async def labels(self) -> None:
        earlier = [
            each
            for record in self.journal
            if isinstance(record.effect.intent, Relabel)
            for each in record.effect.intent.add
        ]
        await self._keep_up(_labels(self.ticket, notices.labels(self.state), earlier))

    async def move(self, stage: Stage) -> None:
        with unless_refused():
            if stage in self.notifier.projects(self.state.spec.project or "").settings.statuses:
                await self._apply(
                    1, MoveTicket(operation="ticket_state", subject=stage, place=self.ticket, stage=stage)
                )

    async def notice(self, notice: Notice) -> None:
        spec, blobs = self.state.spec, self.notifier.store.blobs
        proposal = await self.notifier.proposals.propose(self.state, notice, datetime.now(UTC))
        if not self._is_applied(notice.event, notice.subject):
            body = inert((await blobs.get(notice.artifact)).decode(errors="replace")) if notice.artifact else ""
            comment = Comment(
                operation="comment",
                subject=notice.subject,
                place=notice.place or self.ticket,
                text=await blobs.put(f"{notice.text}\n\n{body}".strip().encode()),
                footer=notice.footer + (f" Or review it in {proposal}, where merging approves it." if proposal else ""),
                in_full=f"forge artifact {spec.run_id[:8]} {notice.name}" if notice.name else "",
                target=notice.target,
            )
            await self._apply(notice.event, comment)
        if notice.opened and notice.opened.url:
            link = LinkTicket(
                operation="link",
                subject=f"link-{notice.subject}",
                place=self.ticket,
                url=notice.opened.url,
                title=notice.opened.key or "",
            )
            await self._apply(notice.event, link)
            await self.move("review")

    async def _keep_up(self, intent: Intent) -> None:
        """Only the latest matters, so an earlier one that has not landed never will."""
        journal = await self.notifier.store.effects.of_run(self.state.spec.run_id)
        earlier = [
            each for each in journal if each.effect.step is None and each.effect.intent.subject == intent.subject
        ]
        if any(int(each.effect.key.split(":")[1]) > self.state.number for each in earlier):
            return  # this worker was frozen, and another has since said something newer
        if earlier and earlier[-1].effect.intent == intent:
            await self._land(earlier[-1].effect)
            return
        for record in earlier:
            if record.status not in ("applied", "overtaken"):
                await self.notifier.executor.abandon(record.effect, "A later one replaces it.")
        await self._apply(self.state.number, intent, f"-{len(earlier) + 1}")

    async def _apply(self, event: int, intent: Intent, suffix: str = "") -> None:
        spec = self.state.spec
        await self._land(
            Effect(
                key=f"{spec.run_id}:{event}:{intent.subject}{suffix}",
                run_id=spec.run_id,
                step=None,
                project=spec.project,
                intent=intent,
            )
        )

    async def _land(self, effect: Effect) -> None:
        if not any(each.effect.key == effect.key and each.status == "applied" for each in self.journal):
            with unless_refused():
                await self.notifier.executor.apply(effect)

    def _is_applied(self, event: int, subject: str) -> bool:
        return any(
            each.effect.key == f"{self.state.spec.run_id}:{event}:{subject}" and each.status == "applied"
            for each in self.journal
        )


def _labels(place: Place, wanted: list[str], earlier: Sequence[str]) -> Relabel:
    unwanted = {*STATE_LABELS, *earlier} - set(wanted)
    return Relabel(operation="labels", subject="labels", place=place, add=tuple(wanted), remove=tuple(sorted(unwanted)))
