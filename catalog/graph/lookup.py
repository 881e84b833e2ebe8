"""Finds steps in a definition: those that follow a step, and the one that matches a step of another revision."""

from contracts.definition import Definition, Step


def reachable_from(definition: Definition, *starts: str) -> list[str]:
    """The starts and every step that can follow them, nearest first."""
    found = list(starts)
    seen = set(starts)
    for name in found:
        if step := definition.steps.get(name):
            new = [target for target in step.targets() if target not in seen]
            found.extend(new)
            seen.update(new)
    return found


def counterpart(definition: Definition, name: str, step: Step) -> str | None:
    """The name here of another revision's step. It must use the same node, artifact and repository."""
    target = definition.resume.get(name, name)
    own = definition.steps.get(target)
    return target if own and _purpose(own) == _purpose(step) else None


def _purpose(step: Step) -> tuple[object, ...]:
    return step.uses, step.options.get("artifact"), step.repository
