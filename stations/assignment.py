"""The part of a request that every station with an agent shares."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager

from contracts.agent import Ending, ReportType
from contracts.checks import Toolchain, Waiver
from contracts.facts import Change
from contracts.gates import Decision
from contracts.run import Repository
from contracts.station import Ports, Scene
from contracts.values import Digest, Value
from contracts.workbench import Workbench

MAX_DECISIONS_SHOWN = 20


class Assignment(Value):
    goal: Digest
    role: str
    repository: Repository
    toolchain: Toolchain
    change: Change
    waivers: tuple[Waiver, ...] = ()
    decisions: tuple[Decision, ...] = ()
    fork: str | None = None  # where the whole change began, if that is not the base
    others: Mapping[str, Repository] = {}

    @classmethod
    def of(cls, scene: Scene) -> "Assignment":
        return cls(
            goal=scene.spec.goal,
            role=scene.role,
            repository=scene.repository,
            toolchain=scene.toolchain,
            change=scene.facts.change or Change(snapshot=None, summary=""),
            waivers=scene.waivers,
            decisions=scene.decisions[-MAX_DECISIONS_SHOWN:],
            fork=scene.facts.footing.fork if scene.facts.footing else None,
            others=scene.others,
        )

    @property
    def snapshot(self) -> str | None:
        return self.change.snapshot

    def after(self, ending: Ending[ReportType]) -> Change:
        report, snapshot, held_back, refused_hosts = ending
        return self.change.followed_by(
            Change(snapshot=snapshot, summary=report.summary or "", held_back=held_back, refused_hosts=refused_hosts)
        )

    def workbench(self, snapshot: str | None, ports: Ports) -> AbstractAsyncContextManager[Workbench]:
        return ports.workbenches.open(self.repository, snapshot, self.toolchain, ports.note)
