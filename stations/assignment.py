"""The part of a request that every station with an agent shares, and the first prompt built from it."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable

from contracts.checks import Toolchain
from contracts.run import Repository
from contracts.station import Ports, Scene
from contracts.values import Digest, Value
from contracts.workspace import Workspace
from stations.collection import collect
from stations.prompting import render


class Assignment(Value):
    goal: Digest
    role: str
    repository: Repository
    toolchain: Toolchain
    snapshot: Digest | None

    @classmethod
    def of(cls, scene: Scene) -> "Assignment":
        return cls(
            goal=scene.spec.goal,
            role=scene.role,
            repository=scene.spec.repository,
            toolchain=scene.toolchain,
            snapshot=scene.facts.snapshot,
        )


def opening(
    assignment: Assignment, ports: Ports, template: str, variables: Callable[[], Awaitable[dict[str, object]]]
) -> Callable[[Workspace], Awaitable[str]]:
    """Nothing is computed unless the conversation is new."""

    async def compose(workspace: Workspace) -> str:
        goal, extra = await ports.read_text(assignment.goal), await variables()
        topic = f"{goal}\n{extra.get('evidence') or ''}"
        files = await workspace.files()
        collection = await asyncio.to_thread(collect, workspace, files, topic, ports.settings.workspace)
        checks = [shlex.join(check.argv) for check in assignment.toolchain.checks]
        return render(template, goal=goal, collection=collection, checks=checks, **extra)

    return compose
