"""A run's state. It is frozen, and checks its own invariants whenever one is made."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

from pydantic import AwareDatetime, model_validator

from contracts.checks import Toolchain, Waiver
from contracts.commands import Command
from contracts.effects import Effect
from contracts.events import Reduction
from contracts.facts import Facts, MergeBase
from contracts.gates import Decision, Gate
from contracts.run import FINISHED, Authority, Pause, Repository, RunSpec, RunStatus
from contracts.tickets.providers import Receipt
from contracts.values import Digest, Value, require

StepStatus = Literal[
    "pending",  # not reached yet, or a join that still waits
    "queued",
    "running",
    "reported",  # its station is done, and its effects are being applied
    "erred",  # an attempt failed, and the kernel is about to say what follows
    "waiting",  # at a gate
    "blocked",
    "completed",
    "failed",
    "cancelled",
]
WORKING: tuple[StepStatus, ...] = ("running", "reported", "erred")
LIVE: tuple[StepStatus, ...] = ("queued", "waiting", "blocked", *WORKING)


class StepState(Value):
    status: StepStatus = "pending"
    visit: int = 0
    visits_excused: int = 0  # those that no longer count against `max_visits`, because a person resumed
    attempt: int = 1
    failures: int = 0  # since the visit began or was last resumed
    resumes: int = 0
    notes: Mapping[str, str] = {}
    arrivals: tuple[str, ...] = ()
    queued_by: int = 0  # an event number: the queue is first come, first served
    started_at: AwareDatetime | None = None
    result: Reduction | None = None
    effects: tuple[Effect, ...] = ()  # those not applied yet
    outcome: str | None = None
    error: str | None = None
    pause: Pause | None = None
    gate: Gate | None = None
    opened_at: AwareDatetime | None = None  # when the gate's reminder and deadline began to run
    reminded: bool = False
    question: str | None = None
    edit: str | None = None
    answered: bool = False  # its gate last opened with an answer, and not with a new version
    news_seen: int = 0  # the run's count of news when its station last began

    @model_validator(mode="after")
    def _invariants(self) -> Self:
        counts = (self.visit, self.visits_excused, self.attempt, self.failures, self.resumes)
        require(min(counts) >= 0, "counts are never negative")
        require((self.status == "blocked") == (self.pause is not None), "a blocked step, only, has a pause")
        require((self.status == "waiting") == (self.gate is not None), "a waiting step, only, has a gate")
        require(self.status != "reported" or self.result, "a step that has reported has a result")
        require(self.status != "completed" or not self.effects, "a completed step has no effect outstanding")
        return self


class RepositoryState(NamedTuple):
    """A run as one of its repositories sees it."""

    repository: Repository
    toolchain: Toolchain
    facts: Facts
    merge_base: MergeBase


class State(Value):
    spec: RunSpec
    authority: Authority
    number: int
    at: AwareDatetime
    status: RunStatus = "running"
    reason: str | None = None
    steps: Mapping[str, StepState]
    facts: Facts = Facts()
    other_facts: Mapping[str, Facts] = {}  # of each further repository
    decisions: tuple[Decision, ...] = ()
    waivers: tuple[Waiver, ...] = ()
    approved: tuple[tuple[str | None, Digest], ...] = ()  # in which repository, and what
    halt: Pause | None = None
    cancelling: bool = False
    command_ids: tuple[str, ...] = ()
    news: int = 0  # counts what may interest a watching gate, so that nothing is missed while its station looks
    requests: tuple[Command, ...] = ()
    made: Mapping[str, Receipt] = {}

    @model_validator(mode="after")
    def _invariants(self) -> Self:
        require(self.number >= 1, "event numbers start at 1")
        require(self.steps.keys() == self.spec.definition.steps.keys(), "each step is in exactly one status")
        working = self.in_status(*WORKING)
        require(len(working) <= self.spec.max_parallel_nodes, "no more steps work at once than the bound")
        require(self.status == "running" or not working, "every started step is joined before a run stops")
        require(self.status not in FINISHED or not self.in_status(*LIVE), "a finished run has no live step")
        require(self.status != "awaiting_intervention" or self.pauses, "a paused run says why")
        return self

    def in_status(self, *statuses: StepStatus) -> list[str]:
        """In queue order, which depends on neither hashing nor the order of keys."""
        found = [name for name, step in self.steps.items() if step.status in statuses]
        return sorted(found, key=lambda name: (self.steps[name].queued_by, name))

    @property
    def pauses(self) -> list[Pause]:
        return list(self.pauses_by_step.values())

    @property
    def pauses_by_step(self) -> dict[str | None, Pause]:
        """A pause of the whole run has no step."""
        of_steps = [(name, self.steps[name].pause) for name in self.in_status("blocked") if not self.is_halted(name)]
        return {name: pause for name, pause in ((None, self.halt), *of_steps) if pause}

    @property
    def waivable(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(check for pause in self.pauses for check in pause.waivable))

    def is_halted(self, name: str) -> bool:
        """Blocked only because the whole run is paused."""
        pause = self.steps[name].pause
        return bool(pause and self.halt and pause.kind == self.halt.kind)

    @property
    def gates(self) -> dict[str, Gate]:
        return {name: gate for name in self.in_status("waiting") if (gate := self.steps[name].gate)}

    @property
    def can_resume(self) -> bool:
        """Paused, or one repository of a fan-out is while the others work."""
        return self.status == "awaiting_intervention" or any(map(self._is_apart, self.in_status("blocked")))

    def is_held(self, name: str) -> bool:
        """A blocked step holds up the whole run, unless it works on one of several repositories."""
        declared = self.spec.definition.steps
        return self.halt is not None or any(
            not self._is_apart(blocked) or declared[blocked].repository == declared[name].repository
            for blocked in self.in_status("blocked")
        )

    def _is_apart(self, name: str) -> bool:
        return bool(self.spec.others and self.spec.definition.steps[name].fan_out)

    def gates_meant_by(self, command: Command) -> list[str]:
        return [
            name
            for name, gate in self.gates.items()
            if gate.commands
            and not self.is_held(name)
            and command.step in (None, name)
            and command.artifact in (None, gate.digest)
        ]

    def pauses_meant_by(self, command: Command) -> dict[str | None, Pause]:
        return {
            name: pause
            for name, pause in self.pauses_by_step.items()
            if command.step in (None, name)
            and command.artifact in (None, pause.digest)
            and (command.name != "approve" or pause.subject)
            and (command.name != "waive" or command.check in pause.waivable)
        }

    def waits_on(self, step: str | None, digest: str) -> bool:
        """Whether that very artifact or pause is still to be answered."""
        waiting = self.gates.get(step or "") or self.pauses_by_step.get(step)
        return waiting is not None and waiting.digest == digest

    def artifact_name(self, step: str, artifact: str) -> str:
        """As `forge artifact` takes it."""
        repository = self.spec.definition.steps[step].repository
        return f"{repository}/{artifact}" if repository else artifact

    def approved_artifacts(self, facts: Facts) -> frozenset[str]:
        """Those whose present version a person's last word on was a yes."""
        last = {
            each.artifact: each
            for each in self.decisions
            if each.planning and facts.artifacts.get(each.artifact) == each.digest
        }
        return frozenset(name for name, decision in last.items() if decision.answer != "revise")

    def scope(self, repository: str | None) -> RepositoryState:
        if repository is None:
            pinned, toolchain, facts = self.spec.repository, self.authority.toolchain, self.facts
        else:
            pinned, toolchain = self.spec.others[repository], self.authority.other_toolchains[repository]
            facts = self.other_facts.get(repository, Facts())
        merge_base = facts.merge_base or MergeBase(base=pinned.base, head=pinned.base, fork=pinned.base)
        return RepositoryState(pinned.but(base=merge_base.base), toolchain, facts, merge_base)

    @property
    def scopes(self) -> list[RepositoryState]:
        return [self.scope(name) for name in (None, *sorted(self.spec.others))]

    def with_facts(self, step: str, writes: Facts) -> "State":
        declared = self.spec.definition.steps[step]
        if name := declared.repository:
            return self.but(other_facts={**self.other_facts, name: self.scope(name).facts.merged(writes)})
        # Every repository sees the documents that are written outside the fan-out, and none of another copy's.
        shared = Facts() if declared.fan_out else Facts(artifacts=writes.artifacts, options=writes.options)
        others = {name: self.scope(name).facts.merged(shared) for name in self.spec.others}
        return self.but(facts=self.facts.merged(writes), other_facts=others)

    def with_step(self, name: str, **changes: object) -> "State":
        return self.but(steps={**self.steps, name: self.steps[name].but(**changes)})
