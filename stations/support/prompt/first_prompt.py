"""A conversation's first prompt. Setup and the baseline come before it, and so before anything is paid for."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from common.text import clip
from contracts.ports.agent import ReportType, Task
from contracts.ports.workspace import Workspace
from contracts.run import Repository
from contracts.station import Ports
from stations.support.assignment import Assignment
from stations.support.checks.verification import baseline, command_line
from stations.support.prompt.repository_map import collect
from stations.support.prompt.templates import render

MAX_INPUT_CHARS = 40_000
MAX_OVERVIEW_PATHS = 200


def opening(
    assignment: Assignment, ports: Ports, template: str, variables: Callable[[], Awaitable[dict[str, object]]]
) -> Callable[[Workspace], Awaitable[str]]:
    """Nothing is computed unless the conversation is new."""

    async def compose(workspace: Workspace) -> str:
        before = (await baseline(assignment, ports)).by_source
        goal, extra = await ports.read_text(assignment.goal), await variables()
        topic = f"{goal}\n{extra.get('evidence') or ''}"
        files = await workspace.files()
        collection = await asyncio.to_thread(collect, workspace, files, topic, ports.settings.workspace)
        checks = {command_line(check): before.get(check.name, ()) for check in assignment.toolchain.checks}
        return render(
            template,
            goal=goal,
            collection=collection,
            checks=checks,
            toolchain=assignment.toolchain,
            decisions=assignment.decisions,
            here=assignment.repository.known_as,
            others={name: await _overview(each, ports) for name, each in assignment.others.items()},
            **extra,
        )

    return compose


async def consult(
    assignment: Assignment,
    ports: Ports,
    template: str,
    report: type[ReportType],
    inputs: Mapping[str, str],
    *,
    conversation: str | None = None,
    follow_ups: Mapping[str, str] | None = None,
    **given: object,
) -> ReportType:
    """One conversation that changes nothing."""

    async def variables() -> dict[str, object]:
        return {"inputs": await read_inputs(inputs, ports), **given}

    task = Task(
        conversation=conversation or template,
        role=assignment.role,
        repository=assignment.repository,
        snapshot=assignment.snapshot,
        toolchain=assignment.toolchain,
        opening=opening(assignment, ports, template, variables),
        report=report,
        follow_ups=follow_ups or {},
    )
    return (await ports.agent.perform(task)).report


async def read_inputs(digests: Mapping[str, str | None], ports: Ports) -> dict[str, str | None]:
    return {
        name: digest and clip(await ports.read_text(digest), MAX_INPUT_CHARS)
        for name, digest in sorted(digests.items())
    }


async def _overview(repository: Repository, ports: Ports) -> str:
    paths = sorted(await ports.workspaces.paths(repository), key=lambda path: (path.count("/"), path))
    guides = await ports.workspaces.read(repository, ["README.md", "AGENTS.md"])
    return "\n\n".join(["\n".join(sorted(paths[:MAX_OVERVIEW_PATHS])), *(clip(text, 4000) for text in guides.values())])
