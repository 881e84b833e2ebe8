"""The `catch_up` station: merge in the base branch, or what a person pushed under work that is not pushed yet.

A push only ever adds commits, so `rebase` is a merge too.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from common.markdown import code
from common.text import one_line
from contracts.effects import CommitPlan
from contracts.errors import NeedsPerson
from contracts.facts import Change
from contracts.ports.agent import Report, Task
from contracts.ports.workspace import Merge, Snapshot
from contracts.station import Ports, Station, StepContext
from contracts.values import Value
from stations.support.assignment import Assignment
from stations.support.prompt.first_prompt import opening
from stations.support.pull_context import PullContext, pending_comment
from stations.support.pull_follow_up import Response, at_the_head, reduce, standing_on

MAX_TRIES = 3

_CONFLICT = re.compile(rb"^(<{7}|>{7}) [0-9a-f]{40}", re.MULTILINE)


class Options(Value):
    source: Literal["base", "branch"] = "base"


class Request(Value):
    pull_context: PullContext = Field(alias="proposal")
    options: Options


def project(context: StepContext, options: Options) -> Request:
    return Request(pull_context=PullContext.of(context), options=options)


async def operate(request: Request, ports: Ports) -> Response:
    return await (_base if request.options.source == "base" else _branch)(request.pull_context, ports)


async def _base(pull_context: PullContext, ports: Ports) -> Response:
    progress, repository = pull_context.followed(), pull_context.assignment.repository
    merge_base, tip = await at_the_head(pull_context, ports)
    merge = (
        None if merge_base.fork == tip else await ports.workspaces.merge(repository.but(base=tip), merge_base.head, tip)
    )
    if merge is None or merge.snapshot is None:
        said = (
            f"{code(repository.base_name)} already holds this change."
            if merge
            else f"The branch already holds all of {code(repository.base_name)}."
        )
        return Response(progress=progress.but(pending_comments=(await pending_comment(said, ports),)))
    merge_base = merge_base.but(base=tip, fork=tip, purpose=f"Merge {repository.base_name}")
    change = await _resolved(standing_on(merge_base, pull_context, merge.snapshot), merge, merge_base.head, ports)
    return Response(progress=progress, merge_base=merge_base, change=change)


async def _branch(pull_context: PullContext, ports: Ports) -> Response:
    before, assignment = pull_context.merge_base, pull_context.assignment
    if assignment.snapshot is None:
        return Response(progress=pull_context.followed())
    now, _ = await at_the_head(pull_context, ports)
    merging = before.base != before.head  # then that merge is still to be committed, onto the new head
    merge_base = before.but(head=now.head) if merging else now.but(purpose=before.purpose)
    plan = CommitPlan(
        repository=assignment.repository,
        snapshot=assignment.snapshot,
        message=await ports.keep_text("Not pushed\n"),
        author="Forge <forge@localhost>",
        time=datetime.fromtimestamp(0, UTC),
        onto=before.head if merging else None,
    )
    ours = await ports.workspaces.commit(plan)
    merge = await ports.workspaces.merge(assignment.repository.but(base=merge_base.base), ours, now.head, before.head)
    change = await _resolved(standing_on(merge_base, pull_context, merge.snapshot), merge, merge_base.head, ports)
    summary = "\n\n".join(filter(None, [assignment.change.summary, change.summary]))
    return Response(progress=pull_context.followed(), merge_base=merge_base, change=change.but(summary=summary))


async def _resolved(assignment: Assignment, merge: Merge, head: str, ports: Ports) -> Change:
    if not merge.conflicts:
        return assignment.change

    async def variables() -> dict[str, object]:
        return {"conflicts": merge.conflicts}

    follow_ups: dict[str, str] = {}
    for number in range(MAX_TRIES):
        task = Task(
            conversation=f"merge-{head[:12]}-{assignment.repository.base[:12]}",
            role=assignment.role,
            repository=assignment.repository,
            snapshot=merge.snapshot,
            toolchain=assignment.toolchain,
            opening=opening(assignment, ports, "resolve_conflicts", variables),
            report=Report,
            follow_ups=follow_ups,
            edits=True,
        )
        ending = await ports.agent.perform(task)
        if not (left := one_line(", ".join(await _still_marked(merge.conflicts, ending.snapshot, ports)), 1000)):
            return assignment.after(ending).but(summary=ending.report.summary or "")
        follow_ups[f"markers-{ports.resumes}-{number}"] = f"Conflict markers remain in: {left}. Resolve them."
    raise NeedsPerson("stuck", f"Conflict markers remain in {left}. Retry with a note that says how to resolve them.")


async def _still_marked(paths: Sequence[str], snapshot: str | None, ports: Ports) -> list[str]:
    files = Snapshot.model_validate_json(await ports.blobs.get(snapshot)).files if snapshot else {}
    return [
        path for path in paths if (file := files.get(path)) and _CONFLICT.search(await ports.blobs.get(file.content))
    ]


STATION = Station(Options, Request, Response, project, operate, reduce)
