"""The nodes that a definition can use, and the authority of each. A definition cannot widen any of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from contracts.facts import artifact_field
from contracts.station import Station
from contracts.tools import Capability
from stations import authoring, deliver, gate, general, implement, inspection, verify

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
    gates: str | None = None  # the artifact that it asks a person to approve, which must exist
    writes: str | None = None  # the artifact that it is sure to have written when it completes


@dataclass(frozen=True)
class Node:
    description: str
    station: Station[Any, Any, Any]
    outcomes: tuple[str, ...]
    access: Callable[[Any], Access]
    role: str | None = None  # None: the node has no agent
    needs_a_person: tuple[str, ...] = ()  # outcomes that only a person's word gives; `next` does not cover them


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
        writes=options.artifact,
        roles=(options.repair_role,) if options.self_correct else (),
    )


def _writer(artifact: str) -> Access:
    return Access(frozenset({"read"}), owns=frozenset({artifact_field(artifact)}))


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
    "write_artifact": Node(
        description="Writes a document for a person, or revises it after their feedback.",
        station=authoring.WRITE_ARTIFACT,
        outcomes=("written",),
        access=lambda options: replace(_writer(options.kind), writes=options.kind),
        role="planner",
    ),
    "approval_gate": Node(
        description="Waits for a person to approve an artifact or choose among its options, and answers questions.",
        station=gate.STATION,
        outcomes=("approved", "revise"),
        access=lambda options: replace(_writer(gate.answer_name(options.artifact)), gates=options.artifact),
        role="planner",
        needs_a_person=("approved", "revise"),
    ),
    "triage": Node(
        description="Asks for just what the goal lacks, and waits for the answer.",
        station=authoring.TRIAGE,
        outcomes=("ready", "answered"),
        access=lambda _: _writer("questions"),
        role="triager",
        needs_a_person=("answered",),
    ),
    "scan_secrets": Node(
        description="Waits for a person if the change adds what looks like a secret.",
        station=inspection.SCAN_SECRETS,
        outcomes=("clear", "revise"),
        access=lambda _: Access(owns=frozenset({artifact_field("secrets")})),
        needs_a_person=("revise",),
    ),
    "guard_paths": Node(
        description="Waits for a person if the change touches `workspace.protected_paths`.",
        station=inspection.GUARD_PATHS,
        outcomes=("clear", "revise"),
        access=lambda _: Access(owns=frozenset({artifact_field("protected-paths")})),
        needs_a_person=("revise",),
    ),
    "has_change": Node(
        "A router: has anything been changed?", inspection.HAS_CHANGE, ("yes", "no"), lambda _: Access()
    ),
    "touches": Node(
        "A router: does the change touch these paths?", inspection.TOUCHES, ("yes", "no"), lambda _: Access()
    ),
}
