"""Stations that look at the change without a model: the routers, the secret scan and the protected paths."""

from collections.abc import Awaitable, Callable, Sequence

from pydantic import Field

from contracts.checks import Glob
from contracts.events import Reduction
from contracts.facts import Facts
from contracts.gates import Gate
from contracts.ports.workspace import Snapshot
from contracts.run import Repository
from contracts.station import NoOptions, Ports, Station, StepContext
from contracts.values import Digest, Value

MAX_LISTED = 100


class Paths(Value):
    paths: tuple[Glob, ...] = Field(min_length=1)


class Request(Value):
    repository: Repository
    snapshot: Digest | None
    paths: tuple[str, ...] = ()


class Outcome(Value):
    found: bool
    report: Digest | None = None


def project(context: StepContext, options: NoOptions | Paths) -> Request:
    paths = options.paths if isinstance(options, Paths) else ()
    return Request(repository=context.repository, snapshot=context.facts.snapshot, paths=paths)


async def changed_paths(request: Request, ports: Ports, patterns: Sequence[str]) -> list[str]:
    from pathspec import GitIgnoreSpec

    files = Snapshot.model_validate_json(await ports.blobs.get(request.snapshot)).files if request.snapshot else {}
    return sorted(GitIgnoreSpec.from_lines(patterns).match_files(files))


async def find_match(request: Request, ports: Ports) -> Outcome:
    return Outcome(found=bool(await changed_paths(request, ports, request.paths or ["*"])))


def route(request: Request, outcome: Outcome) -> Reduction:
    return Reduction(outcome="yes" if outcome.found else "no")


def guard(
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
