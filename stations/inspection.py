"""Stations that look at the change without a model: the routers, the secret scan and the protected paths."""

import re
from collections.abc import Awaitable, Callable, Sequence

from pydantic import Field

from contracts.checks import Glob
from contracts.events import Reduction
from contracts.facts import Facts
from contracts.gates import Gate
from contracts.run import Repository
from contracts.station import NoOptions, Ports, Scene, Station
from contracts.text import one_line
from contracts.values import Digest, Value
from contracts.workspace import Snapshot
from stations.concerns import added_by_file

MAX_LISTED = 100

_SECRETS = {
    "a private key": r"-----BEGIN [A-Z ]*PRIVATE KEY",
    "an AWS access key": r"\b(AKIA|ASIA)[A-Z0-9]{16}\b",
    "a GitHub or GitLab token": r"\b(gh[pousr]_|github_pat_|glpat-)[\w-]{20,}",
    "a model provider's key": r"\bsk-[\w-]{32,}",
    "a Slack, Stripe, Google, npm or PyPI token": r"\b(xox[abprs]-|[rs]k_live_|AIza|npm_|pypi-AgE)[A-Za-z0-9-]{20,}",
    "a password in an address": r"://[^\s/:@]{1,100}:[^\s/:@${<]{8,200}@",
}


class Paths(Value):
    paths: tuple[Glob, ...] = Field(min_length=1)


class Request(Value):
    repository: Repository
    snapshot: Digest | None
    paths: tuple[str, ...] = ()


class Outcome(Value):
    found: bool
    report: Digest | None = None


def project(scene: Scene, options: NoOptions | Paths) -> Request:
    paths = options.paths if isinstance(options, Paths) else ()
    return Request(repository=scene.repository, snapshot=scene.facts.snapshot, paths=paths)


async def _changed(request: Request, ports: Ports, patterns: Sequence[str]) -> list[str]:
    from pathspec import GitIgnoreSpec

    files = Snapshot.model_validate_json(await ports.blobs.get(request.snapshot)).files if request.snapshot else {}
    return sorted(GitIgnoreSpec.from_lines(patterns).match_files(files))


async def _touches(request: Request, ports: Ports) -> Outcome:
    return Outcome(found=bool(await _changed(request, ports, request.paths or ["*"])))


async def _protected(request: Request, ports: Ports) -> list[str]:
    return [one_line(path, 300) for path in await _changed(request, ports, ports.settings.workspace.protected_paths)]


async def _secrets(request: Request, ports: Ports) -> list[str]:
    """Says where, and never what."""
    diff = (await ports.workspaces.diff(request.repository, request.snapshot)).decode(errors="replace")
    return [
        f"{one_line(path, 300)}: {kind}"
        for path, added in added_by_file(diff).items()
        for kind, pattern in _SECRETS.items()
        if re.search(pattern, added)
    ]


def _route(request: Request, outcome: Outcome) -> Reduction:
    return Reduction(outcome="yes" if outcome.found else "no")


def _guard(
    artifact: str, question: str, find: Callable[[Request, Ports], Awaitable[list[str]]]
) -> Station[NoOptions, Request, Outcome]:
    """Passes by itself when it finds nothing, and otherwise waits for a person, whom `--yes` does not stand in for."""

    async def operate(request: Request, ports: Ports) -> Outcome:
        found = await find(request, ports)
        # The report names the tree, so an approval of it is an approval of that tree alone.
        text = "".join(
            [f"{question}, in snapshot {request.snapshot}:\n\n", *(f"- {each}\n" for each in found[:MAX_LISTED])]
        )
        return Outcome(found=bool(found), report=await ports.keep_text(text) if found else None)

    def reduce(request: Request, outcome: Outcome) -> Reduction:
        if outcome.report is None:
            return Reduction(outcome="clear")
        gate = Gate(
            question=question,
            artifact=artifact,
            digest=outcome.report,
            outcomes={"approve": "clear", "revise": "revise"},
        )
        return Reduction(gate=gate, writes=Facts(artifacts={artifact: outcome.report}))

    return Station(NoOptions, Request, Outcome, project, operate, reduce)


HAS_CHANGE: Station[NoOptions, Request, Outcome] = Station(NoOptions, Request, Outcome, project, _touches, _route)
TOUCHES: Station[Paths, Request, Outcome] = Station(Paths, Request, Outcome, project, _touches, _route)
SCAN_SECRETS = _guard("secrets", "Allow what looks like secrets", _secrets)
GUARD_PATHS = _guard("protected-paths", "Allow changes to protected paths", _protected)
