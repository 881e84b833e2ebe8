"""What an accepted command does to the state. Part of the fold, and as binding on stored runs."""

from catalog.graph.lookup import counterpart
from contracts.checks import Waiver
from contracts.commands import Command
from contracts.events import Reduction
from contracts.gates import Decision
from contracts.run import Pause
from workflows.kernel.state import State, StepState

NOTES_KEPT = 10
REQUESTS_KEPT = 100
ANSWERS = ("approve", "revise", "ask", "choose", "draft")
REQUESTS = ("rebase", "skip-gate", "unskip-gate")  # of a pull request


def obey(state: State, command: Command) -> State:
    state = state.but(authority=command.authority or state.authority)
    match command.name:
        case "cancel":
            return state.but(cancelling=True)
        case "steer":
            return state  # agents read it from the event table, before their next call
        case "pause":
            return state.but(
                status="running",
                reason=None,
                halt=Pause(kind="paused", message=f"Paused by {command.actor or 'an operator'}.", since=state.number),
            )
        case "migrate":
            return _migrate(state, command)
        case "refresh":
            return state.but(news=state.news + 1)
        case "unattended":
            return state.but(spec=state.spec.but(passes_gates=command.option != 0))
    if command.name in REQUESTS or (command.name == "retry" and not state.can_resume):
        request = command.but(text=None)
        return state.but(news=state.news + 1, requests=(*state.requests, request)[-REQUESTS_KEPT:])
    if command.name in ANSWERS and not approves_a_pause(state, command):
        return _answer(state.but(status="running", reason=None), state.gates_meant_by(command)[0], command)
    return _resume(_grant(state, command), command)


def approves_a_pause(state: State, command: Command) -> bool:
    return command.name == "approve" and state.can_resume and bool(state.pauses_meant_by(command))


def _answer(state: State, name: str, command: Command) -> State:
    step = state.steps[name]
    if command.name in ("ask", "draft") or step.gate is None:
        question, edit = (command.text, None) if command.name == "ask" else (None, command.text)
        return state.with_step(name, status="queued", gate=None, question=question, edit=edit, attempt=step.attempt + 1)
    gate, said = step.gate, command.model_dump(include={"actor", "text", "option"})
    decision = Decision.model_validate(
        {"answer": command.name, **gate.model_dump(include={"artifact", "digest", "planning"}), **said}
    )
    state = state.but(decisions=(*state.decisions, decision))
    return state.with_step(name, status="queued", gate=None, result=Reduction(outcome=gate.outcomes[decision.answer]))


def _grant(state: State, command: Command) -> State:
    """An approval or a waiver covers what the pause showed, in its repository, whatever the sender had in mind."""
    for name, pause in state.pauses_meant_by(command).items():
        repository = state.spec.definition.steps[name].repository if name else None
        if command.name == "approve":
            state = state.but(approved=(*state.approved, (repository, pause.subject)))
        if command.name == "waive" and command.check:
            waiver = Waiver(
                check=command.check,
                failures=pause.waivable[command.check],
                actor=command.actor,
                reason=command.text,
                repository=repository,
            )
            state = state.but(waivers=(*state.waivers, waiver))
    return state


def _resume(state: State, command: Command) -> State:
    meant = state.pauses_meant_by(command)
    blocked = [name for name in state.in_status("blocked") if (None if state.is_halted(name) else name) in meant]
    state = state.but(status="running", reason=None, halt=None if None in meant else state.halt)
    for name in blocked or state.in_status("queued"):
        step = state.steps[name]
        notes = [
            *step.notes.items(),
            *([(command.id, command.text)] if command.text and command.name != "waive" else []),
        ]
        at_its_bound = step.pause and step.pause.kind == "loop_bound"
        state = state.with_step(
            name,
            status="queued",
            pause=None,
            failures=0,
            resumes=step.resumes + 1,
            notes=dict(notes[-NOTES_KEPT:]),
            visits_excused=step.visit - 1 if at_its_bound else step.visits_excused,
        )
    return state


def _migrate(state: State, command: Command) -> State:
    new = command.definition or state.spec.definition
    # A step that is new, or is now another node, keeps only its count of visits, which names its conversations.
    steps = {name: StepState(visit=state.steps[name].visit if name in state.steps else 0) for name in new.steps}
    for name in sorted(state.steps, key=lambda name: (state.steps[name].status == "waiting", name)):
        if target := counterpart(new, name, state.spec.definition.steps[name]):
            steps[target] = state.steps[name].but(visit=max(steps[target].visit, state.steps[name].visit))
    spec = state.spec.but(definition=new, definition_digest=command.artifact or new.digest, definition_path=None)
    return state.but(
        spec=spec, steps=steps, authority=state.authority.but(definition_file=None), status="running", reason=None
    )
