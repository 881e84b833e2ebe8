"""Where a run is, what it has cost, and what a person can do next."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from contracts.checks import CheckResult
from contracts.conversation import Usage
from contracts.errors import PauseKind
from contracts.gates import Decision
from contracts.run import RunStatus
from contracts.store import Attempt, working_ms
from contracts.values import Value
from workflows.state import Scope, State, StepStatus


class UsageView(Usage):
    total: int
    cache_hit_rate: float | None

    @classmethod
    def of(cls, attempts: Sequence[Attempt]) -> "UsageView":
        usage = Usage.summed(attempt.usage for attempt in attempts)
        sent = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens
        rate = round(usage.cache_read_tokens / sent, 3) if sent else None
        return cls(**dict(usage), total=usage.total_tokens, cache_hit_rate=rate)


class DefinitionView(Value):
    name: str
    revision: int
    digest: str


class StepView(Value):
    name: str
    node: str
    status: StepStatus
    outcome: str | None
    error: str | None
    visits: int
    usage: UsageView
    working_ms: int


class GateView(Value):
    step: str
    name: str
    artifact: str  # its digest
    signals: tuple[str, ...]
    text: str | None = None  # the artifact, and the answer to the last question, where they have been read


class RepositoryView(Value):
    location: str
    branch: str | None
    verified: bool
    concerns: tuple[str, ...]


class Status(Value):
    run_id: str
    workflow_id: str
    title: str
    status: RunStatus
    reason: str | None
    pause: PauseKind | None
    definition: DefinitionView
    repository: str
    base: str
    steps: tuple[StepView, ...]
    waiting: tuple[GateView, ...]
    decisions: tuple[Decision, ...]
    other_repositories: Mapping[str, RepositoryView]
    summary: str | None
    branch: str | None
    commit: str | None
    verified: bool
    checks: tuple[CheckResult, ...]
    concerns: tuple[str, ...]
    held_back: tuple[str, ...]
    refused_hosts: tuple[str, ...]
    waivable: tuple[str, ...]
    artifacts: tuple[str, ...]
    usage: UsageView
    working_ms: int
    updated_at: datetime


def status_of(state: State, attempts: Sequence[Attempt]) -> Status:
    spec, facts = state.spec, state.facts
    verification, definition = facts.current_verification, spec.definition
    return Status(
        run_id=spec.run_id,
        workflow_id=spec.workflow_id,
        title=spec.title,
        status=state.status,
        reason=state.reason or _no_change(state),
        pause=state.pauses[0].kind if state.status == "awaiting_intervention" else None,
        definition=DefinitionView(name=definition.name, revision=definition.revision, digest=spec.definition_digest),
        repository=spec.repository.location,
        base=spec.repository.base,
        steps=tuple(
            _step(state, name, [attempt for attempt in attempts if attempt.step == name])
            for name in definition.reachable_from(definition.entry)
            if name in state.steps
        ),
        waiting=tuple(
            GateView(
                step=name,
                name=_qualified(state, name, gate.artifact),
                artifact=gate.digest,
                signals=tuple(gate.commands),
            )
            for name in state.in_status("waiting")
            if (gate := state.steps[name].gate)
        ),
        decisions=state.decisions,
        other_repositories={name: _repository(state.scope(name)) for name in spec.others},
        summary=facts.change.summary if facts.change else None,
        branch=facts.delivery.branch if facts.delivery else None,
        commit=facts.delivery.commit if facts.delivery else None,
        verified=facts.verified,
        checks=verification.results if verification else (),
        concerns=verification.concerns if verification else (),
        held_back=facts.change.held_back if facts.change else (),
        refused_hosts=tuple(
            dict.fromkeys(host for each in (facts.change, verification) if each for host in each.refused_hosts)
        ),
        waivable=tuple(check for pause in state.pauses for check in pause.waivable),
        artifacts=tuple(artifacts_of(state)),
        usage=UsageView.of(attempts),
        working_ms=working_ms(attempts),
        updated_at=state.at,
    )


def artifacts_of(state: State) -> dict[str, str]:
    """Digests by name: the goal, what steps wrote, the checks' logs, and what a pause left to look at."""
    verification = state.facts.current_verification
    logs = {f"check-{n}": each.output for n, each in enumerate(verification.results if verification else (), start=1)}
    of_pauses = {name: digest for pause in state.pauses for name, digest in pause.artifacts.items()}
    shared = state.facts.artifacts
    others = {
        f"{repository}/{name}": digest
        for repository, facts in state.other_facts.items()
        for name, digest in facts.artifacts.items()
        if shared.get(name) != digest
    }
    return {"goal": state.spec.goal, **logs, **shared, **others, **of_pauses}


def _qualified(state: State, step: str, artifact: str) -> str:
    repository = state.spec.definition.steps[step].repository
    return f"{repository}/{artifact}" if repository else artifact


def _repository(scope: Scope) -> RepositoryView:
    verification, delivery = scope.facts.current_verification, scope.facts.delivery
    return RepositoryView(
        location=scope.repository.location,
        branch=delivery.branch if delivery else None,
        verified=scope.facts.verified,
        concerns=verification.concerns if verification else (),
    )


def _step(state: State, name: str, attempts: Sequence[Attempt]) -> StepView:
    step = state.steps[name]
    return StepView(
        name=name,
        node=state.spec.definition.steps[name].uses,
        status=step.status,
        outcome=step.outcome,
        error=step.error,
        visits=step.visit,
        usage=UsageView.of(attempts),
        working_ms=working_ms(attempts),
    )


def _no_change(state: State) -> str | None:
    change = state.facts.change
    if state.status == "completed" and change and change.snapshot is None and not state.spec.others:
        return f"No change: {change.summary or 'the model gave no reason.'}"
    return None
