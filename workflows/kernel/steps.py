"""The pure halves of a step: projecting its request, and reducing its result to an event."""

from catalog.graph.validation import access_of
from catalog.nodes import NODES, Access
from contracts.effects import Effect
from contracts.events import (
    EffectApplied,
    EffectOvertaken,
    EventBody,
    RecipeAdopted,
    Reduction,
    StepBlocked,
    StepErred,
    StepReported,
)
from contracts.facts import Facts
from contracts.gates import DecisionGate, WatchGate
from contracts.station import EffectResult, StationCall, StationResult, StepContext
from contracts.values import require
from stations.recipes import set_up
from workflows.kernel.state import State
from workflows.kernel.step_state import LiveStep


def project(state: State, name: str) -> StationCall:
    step = state.step(name, LiveStep)
    declared = state.spec.definition.steps[name]
    node = NODES[declared.uses]
    options = node.station.options.model_validate(declared.options)
    repository, recipe, facts, merge_base = state.in_repository(declared.repository)
    _require_preconditions(state, name, node.access(options), facts)
    context = StepContext(
        spec=state.spec,
        repository=repository,
        recipe=recipe,
        facts=facts,
        decisions=state.decisions,
        question=step.question,
        edit=step.edit,
        visit=step.visit,
        merge_base=merge_base,
        facts_by_repository={each.repository.known_as: each.facts for each in state.repositories},
        others={} if declared.fan_out else {each.known_as: each for each in state.spec.others.values()},
        receipts=state.made,
        pull_commands=tuple(each for each in state.requests if each.repository in (None, repository.name)),
        role=declared.role or node.role or "",
        started_at=step.started_at or state.at,
        waivers=tuple(each for each in state.waivers if each.repository == declared.repository),
    )
    call = StationCall(
        run_id=state.spec.run_id,
        step=name,
        node=declared.uses,
        options=declared.options,
        visit=step.visit,
        attempt=step.attempt,
        resumes=step.resumes,
        notes=step.notes,
        approved=tuple(subject for where, subject in state.approved if where == declared.repository),
        authority=state.authority.settings,
        project=state.spec.project,
        light=node.light and step.question is None,
        is_shared=state.spec.mode == "shared",
        request=node.station.project(context, options).model_dump(mode="json"),
    )
    if recipe.candidates is None or call.light:
        return call
    needs_tests = any("change" in access_of(each).owns for each in state.spec.definition.steps.values())
    request = set_up.Request(repository=repository, candidates=recipe.candidates, needs_tests=needs_tests)
    return call.but(node=set_up.NAME, options={}, request=request.model_dump(mode="json"))


def reduce(call: StationCall, result: StationResult) -> EventBody:
    if result.pause:
        return StepBlocked(step=call.step, pause=result.pause)
    if result.error is not None:
        return StepErred(step=call.step, message=result.error)
    if call.node == set_up.NAME:
        return RecipeAdopted.model_validate({"step": call.step, "recipe": result.outcome})
    node = NODES[call.node]
    station = node.station
    access = node.access(station.options.model_validate(call.options))
    reduction = station.reduce(
        station.request.model_validate(call.request), station.outcome.model_validate(result.outcome)
    )
    foreign = ", ".join(sorted(reduction.writes.fields() - access.owns))
    require(not foreign, f"node '{call.node}' writes only the fields it owns, not {foreign}")
    for outcome in _possible_outcomes(reduction):
        require(outcome in node.outcomes, f"node '{call.node}' has no outcome '{outcome}'")
    require(reduction.outcome not in node.needs_a_person, f"only a person gives the outcome '{reduction.outcome}'")
    for intent in reduction.effects:
        require(intent.operation in access.effects, f"node '{call.node}' may not ask for {intent.operation}")
    return StepReported(step=call.step, result=reduction)


def _possible_outcomes(reduction: Reduction) -> list[str]:
    match reduction.gate:
        case DecisionGate(outcomes=outcomes):
            return list(outcomes.values())
        case WatchGate():
            return []
    return [reduction.outcome]


def after_effect(step: str, effect: Effect, result: EffectResult) -> EventBody:
    if result.pause:
        return StepBlocked(step=step, pause=result.pause)
    if result.overtaken:
        return EffectOvertaken(step=step, reason=result.overtaken)
    made_something = result.receipt and result.receipt.key
    return EffectApplied(step=step, key=effect.key, receipt=result.receipt if made_something else None)


def _require_preconditions(state: State, name: str, access: Access, facts: Facts) -> None:
    """Validation has proved these for every path. A migration or a bug could still bring a run here without them."""
    require(
        not access.needs_verification or facts.current_verification,
        f"step '{name}' needs the current tree to be verified",
    )
    require(not access.gates or access.gates in facts.artifacts, f"step '{name}' needs the artifact '{access.gates}'")
    require(
        access.needs_approval in (None, *state.approved_artifacts(facts)),
        f"step '{name}' needs an approval of '{access.needs_approval}'",
    )
    if state.spec.definition.tickets and "change" in access.owns:
        require(state.approved_artifacts(facts), f"step '{name}' needs an approval of an artifact as it now stands")
