"""Reading a pull request of Forge's. News wakes the step that follows it; a proposal's reviews answer its gate."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from common.markdown import addresses_forge, visible
from common.text import clip
from contracts.commands import MAX_NOTE_CHARS
from contracts.effects import DecisionTarget, Push, branch_subject
from contracts.errors import BadInput
from contracts.events import RunStarted
from contracts.ports.projects import TrustPolicy
from contracts.run import FINISHED
from contracts.tickets.observations import Observation, OutboxMessage, WatchedPull
from contracts.tickets.providers import HistoryItem, Pull, scope_of
from contracts.values import digest_of
from stations.support.pull.review_threads import discussion
from tickets import comment_commands
from tickets.comment_targets import fields_of
from tickets.intake.reader import IntakeResult, Reader, identity_of
from workflows.kernel.fold import fold

WATCH_GREEN_FOR = timedelta(hours=1)  # a slow check may not have reported at all yet
WATCH_CHECKS_FOR = timedelta(days=1)  # after the last change; later results arrive by webhook, or with the next change


@dataclass
class PullReader(Reader):
    async def read(self) -> None:
        host, repository = self.project.host, scope_of(self.place.key)
        pull = await host.pull(self.place.key)
        written = await self.store.effects.of_subject(
            branch_subject(self.place.connection, repository, pull.branch or "")
        )
        record = await self.store.runs.record(written[-1].effect.run_id or "") if written else None
        if record is None or record.project != self.project.name:
            return
        first = (await self.store.runs.events(record.run_id, limit=1))[0].body
        ticket = first.spec.ticket if isinstance(first, RunStarted) else None
        if ticket is None:
            return
        self.run_id, self.lane = record.run_id, identity_of(ticket.place)
        remarks = await discussion(host, pull.key)
        await self.remove_twins(remarks, await host.me())
        theirs = [each for each in remarks if not each.marker]
        trust_policy = self.project.trust.on_host(repository, ticket.reporter)
        versions = {
            intent.commit: intent.target
            for each in written
            if isinstance(intent := each.effect.intent, Push) and intent.target
        }
        if record.status in FINISHED:
            await self._watch(pull, None)
        elif versions:
            await self._proposal(pull, theirs, trust_policy, versions)
        else:
            async for remark, observation in self.unseen(theirs):
                await self.record(observation, await self._remark(remark, observation, trust_policy))
            await self._state(pull)

    async def _remark(self, remark: HistoryItem, observation: Observation, trust_policy: TrustPolicy) -> IntakeResult:
        said, standing = (
            comment_commands.commands_in(remark.text, shorthand=False),
            await trust_policy.level_of(remark.author),
        )
        if not said:
            if standing == "outsider":
                return IntakeResult("ignored", "the project does not hear its author")
            return IntakeResult("accepted", messages=[self.tell(observation, "refresh")])
        if standing != "approver":
            return await self.refuse(
                observation,
                said[0].verb if said[0].verb in comment_commands.VERBS else "obey",
                "only this project's approvers are obeyed",
            )
        messages: list[OutboxMessage] = []
        for index, each in enumerate(said):
            try:
                if remark.edited:
                    raise BadInput("a comment that was edited is no command; write a new one")
                fields = fields_of(each, None)
            except BadInput as reason:
                return await self.refuse(observation, each.verb, str(reason))
            messages.append(
                self.tell(
                    observation,
                    str(fields.pop("name")),
                    remark,
                    index=index,
                    repository=scope_of(self.place.key),
                    **fields,
                )
            )
        return IntakeResult("accepted", messages=messages)

    async def _state(self, pull: Pull) -> None:
        checks = await self.project.host.checks(scope_of(pull.key), pull.head) if pull.state == "open" else []
        results = ", ".join(f"{each.name} {each.state}" for each in checks)
        summary = clip(f"{pull.key} is {pull.state} at {pull.head[:12]}{': ' if results else ''}{results}", 500)
        news = await self.changed(
            summary, " ".join([pull.state, pull.head, *(each.id + each.state for each in checks)]), pull.updated_at
        )
        green = checks and all(each.state == "passed" for each in checks)
        if news:  # first, or a crash between the two would leave it unwatched
            await self._watch(
                pull,
                datetime.now(UTC) + (WATCH_GREEN_FOR if green else WATCH_CHECKS_FOR) if pull.state == "open" else None,
            )
            names = ["refresh", *["resume"] * (pull.state != "closed" and await self._is_paused_as_closed())]
            messages = [self.tell(news[0], name, id=f"{name}-{digest_of(news[1])[:24]}") for name in names]
            await self.record(news[0], IntakeResult("accepted", messages=messages), news[1])

    async def _is_paused_as_closed(self) -> bool:
        record = await self.store.runs.record(self.run_id or "")
        if record is None or record.status != "awaiting_intervention":
            return False
        return {each.kind for each in fold(await self.store.runs.events(record.run_id)).pauses} == {"closed"}

    async def _watch(self, pull: Pull, until: datetime | None) -> None:
        await self.store.inbox.watch(
            WatchedPull(connection=self.place.connection, key=pull.key, head=pull.head, unsettled_until=until)
        )

    async def _proposal(
        self, pull: Pull, remarks: Sequence[HistoryItem], trust_policy: TrustPolicy, versions: dict[str, DecisionTarget]
    ) -> None:
        step = next(iter(versions.values())).step
        new = [each async for each in self.unseen(remarks)]
        feedback = [
            remark
            for remark, _ in new
            if pull.state == "open"
            and remark.kind != "approval"
            and visible(remark.text)
            and not addresses_forge(remark.text)
            and await trust_policy.level_of(remark.author) == "approver"
        ]
        text = clip(
            "\n\n".join(f"{each.location or 'In general'}: {visible(each.text)}" for each in feedback),
            MAX_NOTE_CHARS - 100,
        )
        for remark, observation in new:
            if addresses_forge(remark.text):
                await self.record(observation, await self._remark(remark, observation, trust_policy))
                continue
            messages = (
                [self.tell(observation, "revise", remark, step=step, text=text).but(patient=True)]
                if remark in feedback[:1]
                else []
            )
            await self.record(
                observation, IntakeResult("accepted" if remark in feedback else "ignored", messages=messages)
            )
        if news := await self.changed(f"{pull.key} is {pull.state}", pull.state, pull.updated_at):
            await self.record(
                news[0], await self._merged(pull, news[0], trust_policy, versions.get(pull.head)), news[1]
            )

    async def _merged(
        self, pull: Pull, observation: Observation, trust_policy: TrustPolicy, target: DecisionTarget | None
    ) -> IntakeResult:
        if pull.state != "merged":
            return IntakeResult("accepted")
        if await trust_policy.level_of(pull.merged_by or "") != "approver":
            return await self.refuse(
                observation, "approve", "it was not merged by an approver; one can approve on the ticket"
            )
        if target is None:
            return await self.refuse(
                observation,
                "approve",
                "the merged commit is not one that Forge wrote; "
                "ask on the ticket for that revision, then approve there",
            )
        approval = self.tell(observation, "approve", step=target.step, artifact=target.digest, actor=pull.merged_by)
        return IntakeResult("accepted", messages=[approval.but(place=self.place)])
