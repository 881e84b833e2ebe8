"""One reading of a ticket or a pull request: what is new goes into the ledger, together with what must be done."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from common.text import Redactor, one_line
from contracts.commands import Command
from contracts.effects import Comment, Effect, Intent, RemoveComment
from contracts.ports.projects import Project
from contracts.ports.store import Store
from contracts.tickets.observations import (
    ApplyEffect,
    InboxItem,
    LedgerEntry,
    Observation,
    OutboxMessage,
    SendCommand,
    Verdict,
)
from contracts.tickets.providers import HistoryItem, Place
from contracts.values import digest_of
from tickets.intake.verdicts import judge
from views.notices import refusal


class Raced(Exception):
    """Another reader recorded something first, so what this one knows is out of date."""


class IntakeResult(NamedTuple):
    verdict: Verdict
    note: str = ""
    messages: Sequence[OutboxMessage] = ()


def identity_of(place: Place, remark: HistoryItem | None = None) -> str:
    return f"{place.connection} {place.key.lower()}" + (f" {remark.id}" if remark else "")


@dataclass
class Reader(ABC):
    store: Store
    project: Project
    place: Place
    redact: Redactor
    deliveries: Sequence[InboxItem]
    run_id: str | None = None
    lane: str = ""
    began: datetime = field(default_factory=lambda: datetime.now(UTC), init=False)
    _news: int = field(default=0, init=False)

    @abstractmethod
    async def read(self) -> None: ...

    async def run(self) -> None:
        await self.read()
        for delivery in self.deliveries[bool(self._news) :] if self.run_id else ():
            if delivery.source != "poll":
                repeat = Observation(
                    identity=f"delivery {delivery.id} {self.place.key}",
                    digest="",
                    place=self.place,
                    summary="nothing new",
                )
                await self.store.ledger.record(
                    repeat.identity,
                    self._entry(repeat, IntakeResult("duplicate"), delivery.source),
                    self.lane,
                    believed=False,
                )

    async def unseen(self, remarks: Sequence[HistoryItem]) -> AsyncIterator[tuple[HistoryItem, Observation]]:
        """Each must be given to `record` before the next. One that changed since it was seen is a conflict."""
        seen = await self.store.ledger.last_seen([identity_of(self.place, each) for each in remarks])
        for remark in remarks:
            what = f"{remark.kind} {one_line(remark.text)}" if remark.kind.endswith("labelled") else remark.kind
            observation = Observation(
                identity=identity_of(self.place, remark),
                digest=digest_of(remark.text),
                place=self.place,
                summary=f"{what} by {one_line(remark.who)}",
            )
            verdict, once = judge(observation, seen.get(observation.identity))
            if verdict == "accepted":
                yield remark, observation
            elif verdict == "conflict":
                entry = self._entry(observation, IntakeResult(verdict, "it was edited, and an edit is no command"))
                self._news += await self.store.ledger.record(once, entry, self.lane, believed=False)

    async def record(self, observation: Observation, ruling: IntakeResult, once: str | None = None) -> None:
        if not await self.store.ledger.record(
            once or observation.identity, self._entry(observation, ruling), self.lane, believed=True
        ):
            raise Raced
        self._news += 1

    async def changed(self, summary: str, content: str, revision: datetime) -> tuple[Observation, str] | None:
        """The state as it was just read, with its key in the ledger, if it is news."""
        observation = Observation(
            identity=identity_of(self.place),
            digest=digest_of(content),
            revision=revision,
            place=self.place,
            summary=summary,
        )
        verdict, once = judge(
            observation, (await self.store.ledger.last_seen([observation.identity])).get(observation.identity)
        )
        if verdict == "stale":
            await self.store.ledger.record(
                once,
                self._entry(observation, IntakeResult(verdict, "a later state is known")),
                self.lane,
                believed=False,
            )
        return (observation, once) if verdict == "accepted" else None

    async def remove_twins(self, remarks: Sequence[HistoryItem], me: str) -> None:
        """A sender that froze, or a provider that was slow to show a write, can leave one. The first stays."""
        first: dict[str, str] = {}
        for remark in (each for each in remarks if each.marker and each.author == me):
            if first.setdefault(remark.marker or "", remark.id) != remark.id:
                intent = RemoveComment(
                    operation="remove_comment", subject=f"twin-{remark.id}", place=self.place, comment=remark.id
                )
                twin = Observation(
                    identity=f"twin {identity_of(self.place, remark)}",
                    digest="",
                    place=self.place,
                    summary="a twin of one of Forge's comments",
                )
                ruling = IntakeResult("duplicate", "it is removed", [self.write(twin, intent)])
                await self.store.ledger.record(twin.identity, self._entry(twin, ruling), self.lane, believed=False)

    def tell(
        self,
        observation: Observation,
        name: str,
        remark: HistoryItem | None = None,
        *,
        index: int = 0,
        **fields: object,
    ) -> SendCommand:
        """With a remark, a refusal is answered where it was said."""
        identity = f"{observation.identity} {observation.digest} {observation.revision} {name} {index}"
        said = {
            "id": f"seen-{digest_of(identity)[:24]}",
            "name": name,
            "actor": one_line(remark.who, 200) if remark else None,
        }
        command = Command.model_validate(self.redact.json({**said, **fields}))  # type: ignore[dict-item]
        return SendCommand(run_id=self.run_id or "", command=command, place=self.place if remark else None)

    async def refuse(self, observation: Observation, verb: str, reason: str) -> IntakeResult:
        text = await self.store.blobs.put(refusal(verb, reason).encode())
        return IntakeResult(
            "ignored",
            reason,
            [self.write(observation, Comment(operation="comment", subject="refusal", place=self.place, text=text))],
        )

    def write(self, observation: Observation, intent: Intent) -> ApplyEffect:
        key = f"{digest_of(observation.identity)[:24]}:{intent.subject}"
        return ApplyEffect(
            effect=Effect(key=key, run_id=self.run_id, step=None, project=self.project.name, intent=intent)
        )

    def _entry(self, observation: Observation, ruling: IntakeResult, source: str | None = None) -> LedgerEntry:
        return LedgerEntry(
            observation=observation,
            verdict=ruling.verdict,
            note=ruling.note,
            messages=tuple(ruling.messages),
            source=source or self.deliveries[0].source,
            project=self.project.name,
            run_id=self.run_id,
            at=datetime.now(UTC),
        )
