"""The part of a request that every station with an agent shares."""

from contextlib import AbstractAsyncContextManager

from contracts.checks import Toolchain, Waiver
from contracts.run import Repository
from contracts.station import Ports, Scene
from contracts.values import Digest, Value
from contracts.workbench import Workbench


class Assignment(Value):
    goal: Digest
    role: str
    repository: Repository
    toolchain: Toolchain
    snapshot: Digest | None
    waivers: tuple[Waiver, ...] = ()

    @classmethod
    def of(cls, scene: Scene) -> "Assignment":
        return cls(
            goal=scene.spec.goal,
            role=scene.role,
            repository=scene.spec.repository,
            toolchain=scene.toolchain,
            snapshot=scene.facts.snapshot,
            waivers=scene.waivers,
        )

    def workbench(self, snapshot: str | None, ports: Ports) -> AbstractAsyncContextManager[Workbench]:
        return ports.workbenches.open(self.repository, snapshot, self.toolchain, ports.note)
