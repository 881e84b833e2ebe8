"""Composes a conversation's first prompt. Setup and the baseline run first, so they fail before a model is paid."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from common.text import clip
from contracts.ports.workspace import Workspace
from contracts.run import Repository
from contracts.station import Ports
from stations.support.assignment import Assignment
from stations.support.checks.verification import baseline, command_line
from stations.support.prompt.repository_map import map_repository
from stations.support.prompt.templates import render

MAX_DIFF_CHARS = 30_000
MAX_GUIDE_CHARS = 4000
MAX_INPUT_CHARS = 40_000
MAX_OVERVIEW_PATHS = 200


class FirstPrompt(NamedTuple):
    template: str
    variables: Callable[[], Awaitable[dict[str, object]]]  # called only if the conversation is new


async def compose(prompt: FirstPrompt, assignment: Assignment, ports: Ports, workspace: Workspace) -> str:
    failing_before = (await baseline(assignment, ports)).by_source
    goal = await ports.read_text(assignment.goal)
    variables = await prompt.variables()
    topic = f"{goal}\n{variables.get('evidence') or ''}"
    files = await workspace.files()
    return render(
        prompt.template,
        goal=goal,
        repository_map=await asyncio.to_thread(map_repository, workspace, files, topic, ports.settings.workspace),
        checks={command_line(check): failing_before.get(check.name, ()) for check in assignment.toolchain.checks},
        toolchain=assignment.toolchain,
        decisions=assignment.decisions,
        here=assignment.repository.known_as,
        others={name: await _overview(each, ports) for name, each in assignment.others.items()},
        **variables,
    )


async def read_inputs(digests: Mapping[str, str | None], ports: Ports) -> dict[str, str | None]:
    """The text of each artifact, or None for one that was not written."""
    return {
        name: digest and clip(await ports.read_text(digest), MAX_INPUT_CHARS)
        for name, digest in sorted(digests.items())
    }


async def _overview(repository: Repository, ports: Ports) -> str:
    """The shallowest paths and the guides of a repository that the agent's tools cannot reach."""
    paths = sorted(await ports.workspaces.paths(repository), key=lambda path: (path.count("/"), path))
    listing = "\n".join(sorted(paths[:MAX_OVERVIEW_PATHS]))
    guides = await ports.workspaces.read(repository, ["README.md", "AGENTS.md"])
    return "\n\n".join([listing, *(clip(text, MAX_GUIDE_CHARS) for text in guides.values())])
