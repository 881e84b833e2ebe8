"""Reads a ticket. The label `forge:managed` starts and stops runs. Comments and other labels are commands."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from common.markdown import addresses_forge, visible
from common.text import clip
from contracts.commands import MAX_NOTE_CHARS
from contracts.effects import Comment, DecisionTarget, Relabel, pull_subject
from contracts.errors import ProviderRefusal
from contracts.ports.projects import TrustPolicy
from contracts.ports.store import RunRecord
from contracts.run import FINISHED
from contracts.tickets.labels import MANAGED, REPOSITORY, RETRY, WORKFLOW, YOLO
from contracts.tickets.observations import Observation, OutboxMessage, SendCommand, StartRun
from contracts.tickets.providers import HistoryItem, Ticket, scope_of
from tickets.comment_commands import CommentCommand, commands_in, fields_on_ticket, gate_approved_by
from tickets.goal import quote_attachments
from tickets.intake.reader import NOT_AN_APPROVER, IntakeResult, Reader, accepted, identity_of
from workflows.kernel.state import State
from workflows.kernel.step_state import LIVE

_RUN_ID_NAMESPACE = uuid.UUID("5d1b1c4e-6f0a-4c57-9d0e-466f72676521")


@dataclass
class TicketReader(Reader):
    _history: Sequence[HistoryItem] = field(default=(), init=False)
    _records: Sequence[RunRecord] = field(default=(), init=False)  # of the ticket's runs, newest first
    _me: str = field(default="", init=False)
    _label: HistoryItem | None = field(default=None, init=False)  # the event that put `forge:managed` on, if it is on
    _operators_run: RunRecord | None = field(default=None, init=False)  # a live run that no label started

    async def read(self) -> None:
        tracker = self.project.tracker
        key = self.place.key
        self.lane = identity_of(self.place)
        self._records = await self.runs.of_ticket(key, self.project.name)
        try:
            ticket = await tracker.ticket(key)
        except ProviderRefusal as refusal:
            if refusal.status not in (404, 410) or not self._records:
                raise
            await tracker.probe(scope_of(key))  # a token that has lost its rights gets the same status
            await self._record_deletion()
            return
        if not (MANAGED in ticket.labels or self._records or await self.ledger.last_seen([self.lane])):
            return
        self._history = await tracker.history(key)
        self._me = await tracker.me()
        self._find_run()
        await self.remove_twins(self._history, self._me)
        await self._read_history(ticket)
        await self._read_state(ticket)

    def _find_run(self) -> None:
        for item in self._history:
            if item.text == MANAGED and item.kind == "labelled":
                self._label = self._label or item
            elif item.text == MANAGED and item.kind == "unlabelled":
                self._label = None
        started_by_label = {self._run_id_of(each) for each in self._history if each.text == MANAGED}
        live = [each for each in self._records if each.status not in FINISHED]
        self._operators_run = next((each for each in live if each.run_id not in started_by_label), None)
        if self._operators_run:
            self.run_id = self._operators_run.run_id
        elif self._label:
            self.run_id = self._run_id_of(self._label)
        elif self._records:
            self.run_id = self._records[0].run_id

    def _run_id_of(self, label: HistoryItem) -> str:
        """The id is derived from the event that put the label on, so a late delivery cannot start a second run."""
        return str(uuid.uuid5(_RUN_ID_NAMESPACE, f"{identity_of(self.place, label)} {label.at.timestamp()}"))

    async def _read_history(self, ticket: Ticket) -> None:
        trust = self.project.trust.on_tracker(scope_of(self.place.key), ticket.reporter)
        async for item, observation in self.unseen([each for each in self._history if _matters(each)]):
            result = await self._on_item(item, observation, ticket, trust)
            if item.kind == "labelled" and _is_a_command(item.text):  # take it off, so that it can be used again
                removal = Relabel(
                    operation="labels", subject="spent-label", place=self.place, add=(), remove=(item.text,)
                )
                result = result.with_messages(self.effect_message(observation, removal))
            await self.record(observation, result)

    async def _on_item(
        self, item: HistoryItem, observation: Observation, ticket: Ticket, trust: TrustPolicy
    ) -> IntakeResult:
        if item.kind == "unlabelled" and item.text == MANAGED:
            return accepted(*self._cancellations(item, observation))
        if not self._concerns_this_run(item):
            return IntakeResult("stale", "it belongs to no run that is live")
        if item.kind == "comment":
            return await self._on_comment(item, observation, trust)
        if item.kind == "unlabelled" and item.text == YOLO:
            return accepted(self.command_message(observation, "unattended", option=0, actor=item.who[:200]))
        if await trust.level_of(item.author) != "approver":
            return await self.refuse(observation, item.text, NOT_AN_APPROVER)
        if not ticket.open:
            return await self.refuse(observation, item.text, "the ticket is closed; reopen it, then say `/forge retry`")
        return await self._on_label(item, observation)

    def _concerns_this_run(self, item: HistoryItem) -> bool:
        if self._operators_run:
            return item.at >= self._operators_run.created_at.replace(microsecond=0)
        return self._label is not None and self._history.index(item) >= self._history.index(self._label)

    def _before(self, item: HistoryItem) -> Sequence[HistoryItem]:
        return self._history[: self._history.index(item)]

    def _cancellations(self, item: HistoryItem, observation: Observation) -> list[OutboxMessage]:
        labels = [each for each in self._before(item) if each.kind == "labelled" and each.text == MANAGED]
        run_ids = [self._run_id_of(each) for each in labels]
        if self._operators_run and self._concerns_this_run(item):
            run_ids.append(self._operators_run.run_id)
        ended = {each.run_id for each in self._records if each.status in FINISHED}
        cancel = self.command_message(observation, "cancel", actor=item.who[:200], text=f"{MANAGED} was taken off")
        return [cancel.but(run_id=each) for each in run_ids if each not in ended]

    async def _on_label(self, item: HistoryItem, observation: Observation) -> IntakeResult:
        label = item.text
        if gate := gate_approved_by(label):
            shown = [each for each in await self._shown_before(item) if each.label == gate]
            return await self._obey([CommentCommand("approve")], item, observation, shown)
        if label == RETRY:
            return await self._obey([CommentCommand("retry")], item, observation, ())
        if label == YOLO:
            if not self.project.settings.allow_yolo:
                return await self.refuse(observation, label, "the project's settings do not have allow_yolo = true")
            return accepted(self.command_message(observation, "unattended", actor=item.who[:200]))
        if self._has_begun:
            return IntakeResult("ignored", "the run has already begun")
        return accepted(self._start_message("labels"))

    async def _on_comment(self, item: HistoryItem, observation: Observation, trust: TrustPolicy) -> IntakeResult:
        level = await trust.level_of(item.author)
        shown = await self._shown_before(item) if level != "outsider" else []
        if await self._answers_questions(item, shown):
            questions = [each for each in shown if each.takes_replies]  # a reporter may answer nothing else
            answer = CommentCommand("revise", await self._text_with_attachments(item))
            return await self._obey([answer], item, observation, questions)
        commands = commands_in(item.text)
        if not commands:
            return IntakeResult("ignored", "it is no command")
        if refused := await self.refuse_unless_permitted(commands[0], item, observation, level):
            return refused
        return await self._obey(commands, item, observation, shown)

    async def _answers_questions(self, item: HistoryItem, shown: Sequence[DecisionTarget]) -> bool:
        if not shown or not shown[-1].takes_replies or addresses_forge(item.text):
            return False
        return bool(await self._still_waiting(shown[-1:]))

    async def _obey(
        self,
        commands: Sequence[CommentCommand],
        item: HistoryItem,
        observation: Observation,
        shown: Sequence[DecisionTarget],
    ) -> IntakeResult:
        waiting = await self._still_waiting(shown)
        result = await self.obey(commands, item, observation, lambda each: fields_on_ticket(each, shown, waiting))
        if not self._has_begun:  # there is no run to retry, so `retry` starts one
            messages = [self._start_message(item.id) if _is_retry(each) else each for each in result.messages]
            result = result._replace(messages=messages)
        return result.with_messages(*await self._repost_if_deleted(observation))

    async def _repost_if_deleted(self, observation: Observation) -> list[OutboxMessage]:
        """Posts the last request for a decision again if it was deleted, because no answer can be bound without it."""
        records = await self.effects.of_run(self.run_id or "")
        requests = [each for each in records if isinstance(each.effect.intent, Comment) and each.effect.intent.target]
        if not requests:
            return []
        last = requests[-1]
        was_posted = last.status == "applied" and last.updated_at < self.began
        is_there = any(item.marker == last.id for item in self._history)
        return [self.effect_message(observation, last.effect.intent)] if was_posted and not is_there else []

    async def _text_with_attachments(self, item: HistoryItem) -> str:
        attached = await quote_attachments(self.project.tracker, self.place.key, [item.id], {item.author})
        return clip("\n\n".join([visible(item.text), *attached]), MAX_NOTE_CHARS - 100)

    async def _shown_before(self, item: HistoryItem) -> list[DecisionTarget]:
        """What Forge had posted for a decision before this item, oldest first."""
        intents = {each.id: each.effect.intent for each in await self.effects.of_run(self.run_id or "")}
        markers = dict.fromkeys(each.marker for each in self._before(item) if each.author == self._me)
        posted = [intents[marker] for marker in markers if marker in intents]
        return [each.target for each in posted if isinstance(each, Comment) and each.target]

    async def _still_waiting(self, shown: Sequence[DecisionTarget]) -> list[DecisionTarget]:
        if not shown:
            return []
        state = await self._run_state()
        return [each for each in shown if state.waits_on(each.step, each.digest)]

    async def _read_state(self, ticket: Ticket) -> None:
        summary = f"the ticket is {'open' if ticket.open else 'closed'}"
        new = await self.new_state(summary, str(ticket.open), ticket.updated_at)
        if new is None:
            return
        result = accepted()
        if not ticket.open and self.run_id and not await self._has_only_to_finish():
            result = accepted(self.command_message(new.observation, "cancel", text="the ticket was closed"))
        await self.record(new.observation, result, new.once)

    async def _record_deletion(self) -> None:
        self.run_id = self._records[0].run_id
        if new := await self.new_state("the ticket is gone", "gone", self.deliveries[-1].at):
            cancel = self.command_message(new.observation, "cancel", text="the ticket is gone")
            await self.record(new.observation, accepted(cancel), new.once)

    async def _has_only_to_finish(self) -> bool:
        """Whether the run has ended or its work is merged. Closing the ticket then does not cancel it."""
        if not self._has_begun:
            return False
        state = await self._run_state()
        if state.status in FINISHED:
            return True
        if any(each.kind != "closed" for each in state.pauses):
            return False
        merged = await self._merged_repositories(state)
        live = [state.spec.definition.steps[name] for name in state.in_status(*LIVE)]
        return bool(merged) and all(step.repository in merged for step in live if step.fan_out)

    async def _merged_repositories(self, state: State) -> set[str | None]:
        merged: set[str | None] = set()
        for name in (None, *state.spec.others):
            opened = state.made.get(pull_subject(state.in_repository(name).repository))
            if opened and opened.key and (await self.project.host.pull(opened.key)).state == "merged":
                merged.add(name)
        return merged

    @property
    def _has_begun(self) -> bool:
        return any(each.run_id == self.run_id for each in self._records)

    async def _run_state(self) -> State:
        return await self.states.of(self.run_id or "")

    def _start_message(self, cause: str) -> StartRun:
        return StartRun(run_id=self.run_id or "", ticket=self.place.key, cause=cause)


def _matters(item: HistoryItem) -> bool:
    """Forge's own comments are recognised by their marker, because Forge may share a person's account."""
    if item.kind == "comment":
        return item.marker is None
    if item.text in (MANAGED, YOLO) or item.text.startswith((WORKFLOW, REPOSITORY)):
        return True
    return item.kind == "labelled" and _is_a_command(item.text)


def _is_a_command(label: str) -> bool:
    return label == RETRY or gate_approved_by(label) is not None


def _is_retry(message: OutboxMessage) -> bool:
    return isinstance(message, SendCommand) and message.command.name == "retry"
