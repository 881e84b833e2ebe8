"""The pure halves of a step: projecting its request, and reducing its result to a happening."""

from catalog.nodes import NODES
from contracts.events import Happening, StepBlocked, StepErred, StepReported
from contracts.station import Scene, StationCall, StationResult
from contracts.values import require
from workflows.state import State


def project(state: State, name: str) -> StationCall:
    step, declared = state.steps[name], state.spec.definition.steps[name]
    node = NODES[declared.uses]
    options = node.station.options.model_validate(declared.options)
    if node.access(options).needs_verification:
        require(state.facts.current_verification, f"step '{name}' needs the current tree to be verified")
    scene = Scene(
        spec=state.spec,
        toolchain=state.authority.toolchain,
        facts=state.facts,
        role=declared.role or node.role or "",
        started_at=step.started_at or state.at,
        waivers=state.waivers,
    )
    return StationCall(
        run_id=state.spec.run_id,
        step=name,
        node=declared.uses,
        options=declared.options,
        visit=step.visit,
        attempt=step.attempt,
        resumes=step.resumes,
        notes=step.notes,
        approved=state.approved,
        authority=state.authority.settings,
        request=node.station.project(scene, options).model_dump(mode="json"),
    )


def reduce(call: StationCall, result: StationResult) -> Happening:
    if result.pause:
        return StepBlocked(step=call.step, pause=result.pause)
    if result.error is not None:
        return StepErred(step=call.step, message=result.error)
    node = NODES[call.node]
    station = node.station
    access = node.access(station.options.model_validate(call.options))
    reduction = station.reduce(
        station.request.model_validate(call.request), station.outcome.model_validate(result.outcome)
    )
    foreign = ", ".join(sorted(reduction.writes.fields() - access.owns))
    require(not foreign, f"node '{call.node}' writes only the fields it owns, not {foreign}")
    require(reduction.outcome in node.outcomes, f"node '{call.node}' has no outcome '{reduction.outcome}'")
    for intent in reduction.effects:
        require(intent.operation in access.effects, f"node '{call.node}' may not ask for {intent.operation}")
    return StepReported(step=call.step, result=reduction)
