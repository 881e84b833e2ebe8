"""Reading a ticket: its label starts and stops runs, and its comments and labels are commands."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from common.markdown import addresses_forge, visible
from common.text import clip
from contracts.commands import MAX_NOTE_CHARS
from contracts.effects import Comment, DecisionTarget, Relabel, pull_subject
from contracts.errors import BadInput, ProviderRefusal
from contracts.ports.projects import TrustPolicy
from contracts.ports.store import RunRecord
from contracts.run import FINISHED
from contracts.tickets.labels import MANAGED, REPOSITORY, RETRY, WORKFLOW, YOLO
from contracts.tickets.observations import Observation, OutboxMessage, StartRun
from contracts.tickets.providers import HistoryItem, Ticket, scope_of
from tickets import comment_commands
from tickets.comment_commands import CommentCommand, gate_approved_by
from tickets.comment_targets import fields_of
from tickets.goal import attachments
from tickets.intake.reader import IntakeResult, Reader, identity_of
from workflows.kernel.fold import fold
from workflows.kernel.state import LIVE, State

_RUNS = uuid.UUID("5d1b1c4e-6f0a-4c57-9d0e-466f72676521")
_NOT_AN_APPROVER = "only this project's approvers are obeyed"


@dataclass
class TicketReader(Reader):
    _history: Sequence[HistoryItem] = field(default=(), init=False)
    _runs: Sequence[RunRecord] = field(default=(), init=False)
    _me: str = field(default="", init=False)
    _label: HistoryItem | None = field(default=None, init=False)  # the putting on of `forge:managed` that still holds
    _unlabelled: RunRecord | None = field(default=None, init=False)  # a live run that an operator started

    async def read(self) -> None:
        tracker, key = self.project.tracker, self.place.key
        self.lane, self._runs = identity_of(self.place), await self.store.runs.of_ticket(key, self.project.name)
        try:
            issue = await tracker.ticket(key)
        except ProviderRefusal as refusal:
            if refusal.status not in (404, 410) or not self._runs:
                raise
            await tracker.probe(scope_of(key))  # a token that has lost its rights is told the same
            return await self._gone()
        if not (MANAGED in issue.labels or self._runs or await self.store.ledger.last_seen([self.lane])):
            return None
        self._history, self._me = await tracker.history(key), await tracker.me()
        await self._find_the_run()
        await self.remove_twins(self._history, self._me)
        trust_policy = self.project.trust.on_tracker(scope_of(key), issue.reporter)
        async for remark, observation in self.unseen([each for each in self._history if _matters(each)]):
            ruling = await self._rule(remark, observation, issue, trust_policy)
            if remark.kind == "labelled" and _is_a_command(remark.text):  # taken off, so that it can be said again
                spent = Relabel(
                    operation="labels", subject="spent-label", place=self.place, add=(), remove=(remark.text,)
                )
                ruling = ruling._replace(messages=[*ruling.messages, self.write(observation, spent)])
            await self.record(observation, ruling)
        return await self._state(issue)

    async def _find_the_run(self) -> None:
        for remark in self._history:
            if remark.text == MANAGED and remark.kind != "comment":
                self._label = (self._label or remark) if remark.kind == "labelled" else None
        labelled = {self._run_of(each) for each in self._history if each.text == MANAGED}
        self._unlabelled = next(
            (each for each in self._runs if each.status not in FINISHED and each.run_id not in labelled), None
        )
        latest = self._runs[0].run_id if self._runs else None
        self.run_id = (
            self._unlabelled.run_id if self._unlabelled else self._run_of(self._label) if self._label else latest
        )

    def _run_of(self, label: HistoryItem) -> str:
        """One putting on of the label is one run, for ever, so a late delivery starts nothing."""
        return str(uuid.uuid5(_RUNS, f"{identity_of(self.place, label)} {label.at.timestamp()}"))

    async def _rule(
        self, remark: HistoryItem, observation: Observation, issue: Ticket, trust_policy: TrustPolicy
    ) -> IntakeResult:
        position = self._history.index(remark)
        if remark.kind == "unlabelled" and remark.text == MANAGED:
            return IntakeResult("accepted", messages=self._cancels(observation, remark, position))
        if not self._concerns_this_run(remark, position):
            return IntakeResult("stale", "it belongs to no run that is live")
        if remark.kind == "comment":
            return await self._comment(remark, observation, position, trust_policy)
        if remark.kind == "unlabelled" and remark.text == YOLO:
            return IntakeResult(
                "accepted", messages=[self.tell(observation, "unattended", option=0, actor=remark.who[:200])]
            )
        if await trust_policy.level_of(remark.author) != "approver":
            return await self.refuse(observation, remark.text, _NOT_AN_APPROVER)
        if not issue.open:
            return await self.refuse(
                observation, remark.text, "the ticket is closed; reopen it, then say `/forge retry`"
            )
        return await self._of_a_label(remark, observation, position)

    def _concerns_this_run(self, remark: HistoryItem, position: int) -> bool:
        if self._unlabelled:
            return remark.at >= self._unlabelled.created_at.replace(microsecond=0)
        return self._label is not None and position >= self._history.index(self._label)

    def _cancels(self, observation: Observation, remark: HistoryItem, position: int) -> list[OutboxMessage]:
        runs = [
            self._run_of(each) for each in self._history[:position] if each.kind == "labelled" and each.text == MANAGED
        ]
        if self._unlabelled and self._concerns_this_run(remark, position):
            runs.append(self._unlabelled.run_id)
        ended = {each.run_id for each in self._runs if each.status in FINISHED}
        cancel = self.tell(observation, "cancel", actor=remark.who[:200], text=f"{MANAGED} was taken off")
        return [cancel.but(run_id=each) for each in runs if each not in ended]

    async def _of_a_label(self, remark: HistoryItem, observation: Observation, position: int) -> IntakeResult:
        label = remark.text
        if gate := gate_approved_by(label):
            shown = [each for each in await self._shown(position) if each.label == gate]
            return await self._obey([CommentCommand("approve")], remark, observation, shown)
        if label == RETRY:
            return await self._obey([CommentCommand("retry")], remark, observation, ())
        if label == YOLO:
            if not self.project.settings.allow_yolo:
                return await self.refuse(observation, label, "the project's settings do not have allow_yolo = true")
            return IntakeResult("accepted", messages=[self.tell(observation, "unattended", actor=remark.who[:200])])
        if self._has_begun:
            return IntakeResult("ignored", "the run has already begun")
        return IntakeResult("accepted", messages=[self._begin("labels")])

    async def _comment(
        self, remark: HistoryItem, observation: Observation, position: int, trust_policy: TrustPolicy
    ) -> IntakeResult:
        said, standing = comment_commands.commands_in(remark.text), await trust_policy.level_of(remark.author)
        shown = await self._shown(position) if standing != "outsider" else []
        asked = bool(shown and shown[-1].takes_replies) and not addresses_forge(remark.text)
        if asked and await self._waiting(shown[-1:]):
            questions = [each for each in shown if each.takes_replies]  # all that a reporter may answer
            return await self._obey(
                [CommentCommand("revise", await self._answer(remark))], remark, observation, questions
            )
        if not said:
            return IntakeResult("ignored", "it is no command")
        if standing != "approver":
            return await self.refuse(
                observation, said[0].verb if said[0].verb in comment_commands.VERBS else "obey", _NOT_AN_APPROVER
            )
        if remark.edited:
            return await self.refuse(
                observation, said[0].verb, "a comment that was edited is no command; write a new one"
            )
        return await self._obey(said, remark, observation, shown)

    async def _obey(
        self,
        said: Sequence[CommentCommand],
        remark: HistoryItem,
        observation: Observation,
        shown: Sequence[DecisionTarget],
    ) -> IntakeResult:
        messages: list[OutboxMessage] = []
        waiting = await self._waiting(shown)
        for index, each in enumerate(said):
            try:
                fields = fields_of(each, shown, waiting)
            except BadInput as reason:
                ruling = await self.refuse(observation, each.verb, str(reason))
                return ruling._replace(messages=[*ruling.messages, *await self._post_again(observation)])
            name = str(fields.pop("name"))
            begins = name == "retry" and not self._has_begun
            messages.append(
                self._begin(remark.id) if begins else self.tell(observation, name, remark, index=index, **fields)
            )
        return IntakeResult("accepted", messages=[*messages, *await self._post_again(observation)])

    async def _post_again(self, observation: Observation) -> list[OutboxMessage]:
        """If someone has deleted what waits for a decision, no answer could be bound to it."""
        asked = [
            each
            for each in await self.store.effects.of_run(self.run_id or "")
            if isinstance(each.effect.intent, Comment) and each.effect.intent.target
        ][-1:]
        posted = [each for each in asked if each.status == "applied" and each.updated_at < self.began]
        return [
            self.write(observation, each.effect.intent)
            for each in posted
            if each.id not in [remark.marker for remark in self._history]
        ]

    async def _answer(self, remark: HistoryItem) -> str:
        attached = await attachments(
            self.project.tracker, self.place.key, [remark], {remark.author}, of_the_ticket=False
        )
        return clip("\n\n".join([visible(remark.text), *attached]), MAX_NOTE_CHARS - 100)

    async def _shown(self, position: int) -> list[DecisionTarget]:
        intents = {each.id: each.effect.intent for each in await self.store.effects.of_run(self.run_id or "")}
        markers = dict.fromkeys(each.marker for each in self._history[:position] if each.author == self._me)
        return [
            intent.target
            for each in markers
            if isinstance(intent := intents.get(each or ""), Comment) and intent.target
        ]

    async def _waiting(self, shown: Sequence[DecisionTarget]) -> list[DecisionTarget]:
        state = await self._run() if shown else None
        return [each for each in shown if state and state.waits_on(each.step, each.digest)]

    async def _state(self, issue: Ticket) -> None:
        if news := await self.changed(
            f"the ticket is {'open' if issue.open else 'closed'}", str(issue.open), issue.updated_at
        ):
            stops = not issue.open and self.run_id and not await self._was_closed_by_merging()
            await self.record(
                news[0],
                IntakeResult(
                    "accepted", messages=[self.tell(news[0], "cancel", text="the ticket was closed")] if stops else []
                ),
                news[1],
            )

    async def _gone(self) -> None:
        self.run_id = self._runs[0].run_id
        if news := await self.changed("the ticket is gone", "gone", self.deliveries[-1].at):
            await self.record(
                news[0],
                IntakeResult("accepted", messages=[self.tell(news[0], "cancel", text="the ticket is gone")]),
                news[1],
            )

    async def _was_closed_by_merging(self) -> bool:
        """By Forge, by a merge commit's message, or by a person just after merging: the run has only to finish."""
        if not self._has_begun or (state := await self._run()).status in FINISHED:
            return self._has_begun
        if any(each.kind != "closed" for each in state.pauses):
            return False
        declared, merged = state.spec.definition.steps, set[str | None]()
        for name in (None, *state.spec.others):
            opened = state.made.get(pull_subject(state.scope(name).repository))
            if opened and opened.key and (await self.project.host.pull(opened.key)).state == "merged":
                merged.add(name)
        return bool(merged) and all(
            declared[each].repository in merged or not declared[each].fan_out for each in state.in_status(*LIVE)
        )

    @property
    def _has_begun(self) -> bool:
        return any(each.run_id == self.run_id for each in self._runs)

    async def _run(self) -> State:
        return fold(await self.store.runs.events(self.run_id or ""))

    def _begin(self, cause: str) -> StartRun:
        return StartRun(run_id=self.run_id or "", ticket=self.place.key, cause=cause)


def _matters(remark: HistoryItem) -> bool:
    """Forge's own comments are known by their marker, because it may share a person's account."""
    if remark.kind == "comment":
        return remark.marker is None
    chooses = remark.text.startswith((WORKFLOW, REPOSITORY))
    return remark.text in (MANAGED, YOLO) or chooses or (_is_a_command(remark.text) and remark.kind == "labelled")


def _is_a_command(label: str) -> bool:
    return label == RETRY or gate_approved_by(label) is not None
