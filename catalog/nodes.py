"""The nodes that a definition can use, and the authority of each. A definition cannot widen any of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from contracts.facts import artifact_field
from contracts.station import Station
from contracts.tools import Capability
from stations import deliver, general, implement, verify

LOOK: frozenset[Capability] = frozenset({"read", "exec", "network"})
EDIT: frozenset[Capability] = LOOK | {"write"}


@dataclass(frozen=True)
class Access:
    """What one step may do, given its options."""

    capabilities: frozenset[Capability] = frozenset()
    owns: frozenset[str] = frozenset()
    effects: frozenset[str] = frozenset()
    reads: tuple[str, ...] = ()  # artifacts
    roles: tuple[str, ...] = ()  # besides the step's own
    needs_verification: bool = False


@dataclass(frozen=True)
class Node:
    description: str
    station: Station[Any, Any, Any]
    outcomes: tuple[str, ...]
    access: Callable[[Any], Access]
    role: str | None = None  # None: the node has no agent


def _agent_access(options: general.Options) -> Access:
    owns = {artifact_field(options.artifact)}
    if options.self_correct:
        owns |= {"change", "verification"}
    if options.edits:
        owns |= {"change"}
    return Access(
        capabilities=EDIT if "change" in owns else LOOK,
        owns=frozenset(owns),
        reads=options.inputs,
        roles=(options.repair_role,) if options.self_correct else (),
    )


NODES: Mapping[str, Node] = {
    "implement": Node(
        description="Changes the repository to meet the goal.",
        station=implement.STATION,
        outcomes=("changed", "no_change"),
        access=lambda _: Access(EDIT, owns=frozenset({"change"})),
        role="implementer",
    ),
    "verify": Node(
        description="Runs the checks, and a bounded repair session when they fail.",
        station=verify.STATION,
        outcomes=("passed",),
        access=lambda _: Access(EDIT, owns=frozenset({"change", "verification"})),
        role="repairer",
    ),
    "deliver_branch": Node(
        description="Commits the verified tree to a new branch.",
        station=deliver.STATION,
        outcomes=("delivered", "no_change"),
        access=lambda _: Access(
            owns=frozenset({"delivery"}), effects=frozenset({"create_branch"}), needs_verification=True
        ),
    ),
    "agent": Node(
        description="Has any role read some artifacts and write one.",
        station=general.STATION,
        outcomes=("completed", "findings"),
        access=_agent_access,
        role="reviewer",
    ),
}
