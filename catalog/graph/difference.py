"""Compares two revisions of a definition, and says whether waiting runs could migrate."""

from collections.abc import Iterator
from typing import Literal

from catalog.graph.lookup import counterpart
from catalog.nodes import NODES
from contracts.definition import Definition
from contracts.values import Value


class Difference(Value):
    kind: Literal["identical", "cosmetic", "compatible", "breaking"]
    changes: tuple[str, ...]


def difference(old: Definition, new: Definition) -> Difference:
    """A change is breaking if a step where a run could be waiting has no counterpart, so the run could not migrate."""
    cosmetic = [
        f"{key}: {getattr(old, key)!r} -> {getattr(new, key)!r}"
        for key in ("name", "revision", "description")
        if getattr(old, key) != getattr(new, key)
    ]
    structural = list(_structural_changes(old, new))
    stranded = [
        f"a run waiting at '{name}' has nowhere to go; map it under [resume]"
        for name, step in sorted(old.steps.items())
        if NODES[step.uses].needs_a_person and counterpart(new, name, step) is None
    ]
    changes = (*cosmetic, *structural, *stranded)
    if stranded:
        return Difference(kind="breaking", changes=changes)
    if structural:
        return Difference(kind="compatible", changes=changes)
    return Difference(kind="cosmetic" if cosmetic else "identical", changes=changes)


def _structural_changes(old: Definition, new: Definition) -> Iterator[str]:
    for key in ("entry", "tickets", "resume"):
        if getattr(old, key) != getattr(new, key):
            yield f"{key} changed"
    for name in sorted(new.steps.keys() - old.steps.keys()):
        yield f"step '{name}' was added"
    for name, step in sorted(old.steps.items()):
        if name not in new.steps:
            yield f"step '{name}' was removed"
        elif keys := [key for key, value in step if value != getattr(new.steps[name], key)]:
            yield f"step '{name}' changed: {', '.join(keys)}"
