"""The targets of accepted commands that were stored without one.

Stored runs depend on these rules, so they never change. They use no rule of `policy` or `State`, which may.
"""

from contracts.commands import (
    Approve,
    Command,
    CommandTarget,
    GateCommand,
    GateTarget,
    Migrate,
    MigrationTarget,
    PauseCommand,
    PauseTarget,
    PullTarget,
    Rebase,
    Retry,
    RunTarget,
    SkipCiCheck,
    Waive,
)
from contracts.definition import Step
from contracts.errors import InvariantViolation
from contracts.run import Pause
from workflows.kernel.state import State
from workflows.kernel.step_state import BlockedStep, WaitingStep


def original_target(state: State, command: Command) -> CommandTarget:
    if isinstance(command, Migrate):
        return _migration_target(state, command)
    can_resume = state.status == "awaiting_intervention" or any(
        _is_in_fan_out(state, name) for name in state.in_status("blocked")
    )
    if isinstance(command, Rebase | SkipCiCheck) or (isinstance(command, Retry) and not can_resume):
        return PullTarget()
    if isinstance(command, PauseCommand):
        target = _pause_target(state, command)
        if not isinstance(command, Approve) or (can_resume and target.pauses):
            return target
    if isinstance(command, GateCommand):
        return _gate_target(state, command)
    return RunTarget()


def _pause_target(state: State, command: PauseCommand) -> PauseTarget:
    def is_meant(name: str | None, pause: Pause) -> bool:
        if isinstance(command, Approve) and not pause.subject:
            return False
        if isinstance(command, Waive) and command.check not in pause.waivable:
            return False
        return command.step in (None, name) and command.artifact in (None, pause.digest)

    ends_halt = state.halt is not None and is_meant(None, state.halt)
    pauses: list[str | None] = [None] if ends_halt else []
    steps = []
    for name, step in state.steps_of(BlockedStep).items():
        if state.halt and step.pause.kind == state.halt.kind:
            if ends_halt:
                steps.append(name)
        elif is_meant(name, step.pause):
            pauses.append(name)
            steps.append(name)
    return PauseTarget(pauses=tuple(pauses), steps=tuple(steps or state.in_status("queued")))


def _gate_target(state: State, command: GateCommand) -> GateTarget:
    declared = state.spec.definition.steps
    for name, step in state.steps_of(WaitingStep).items():
        is_held = any(
            not _is_in_fan_out(state, blocked) or declared[blocked].repository == declared[name].repository
            for blocked in state.in_status("blocked")
        )
        is_meant = command.step in (None, name) and command.artifact in (None, step.gate.digest)
        if step.gate.commands and is_meant and not is_held:
            return GateTarget(step=name)
    raise InvariantViolation(f"an accepted {command.name} has a gate")


def _migration_target(state: State, command: Migrate) -> MigrationTarget:
    def identity(step: Step) -> tuple[object, ...]:
        return step.uses, step.options.get("artifact"), step.repository

    new = command.definition or state.spec.definition
    moves = {}
    for name, step in state.spec.definition.steps.items():
        mapped = new.resume.get(name, name)
        if mapped in new.steps and identity(new.steps[mapped]) == identity(step):
            moves[name] = mapped
    return MigrationTarget(moves=moves)


def _is_in_fan_out(state: State, name: str) -> bool:
    return bool(state.spec.others and state.spec.definition.steps[name].fan_out)
