"""The `repair_ci` station: decides whether the change caused a CI failure, and if so repairs it."""

from typing import Self

from pydantic import Field, model_validator

from common.markdown import code, inert
from contracts.ports.agent import Report
from contracts.station import NoOptions, Ports, Station
from stations.support.pull_context import pending_comment
from stations.support.pull_follow_up import Request, Response, at_the_head, converse, project, reduce, take_follow_up


class Diagnosis(Report):
    caused_by_change: bool | None = Field(default=None, description="Whether this pull request caused the failure.")

    @model_validator(mode="after")
    def _decides(self) -> Self:
        if self.status in ("completed", "findings") and self.caused_by_change is None:
            raise ValueError("set caused_by_change to true or false")
        return self


async def repair_ci(request: Request, ports: Ports) -> Response:
    progress, follow_up = await take_follow_up(request, ports)
    merge_base, _ = await at_the_head(request.pull_context, ports)
    if merge_base.head != follow_up.head:
        return Response(progress=progress)  # someone has pushed, so those results have lapsed
    assignment, ending = await converse(request, merge_base, ports, "repair_ci", Diagnosis, logs=follow_up.logs)
    caused, names = bool(ending.report.caused_by_change), ", ".join(map(code, follow_up.logs))
    progress = progress.but(ci_repairs=progress.ci_repairs + caused)
    if caused and ending.snapshot:
        return Response(
            progress=progress, merge_base=merge_base.but(purpose="Repair CI"), change=assignment.after(ending)
        )
    verdict = "Forge found no repair" if caused else "the change does not seem to be the cause"
    text = (
        f"{names} failed, and {verdict}.\n\n{inert(ending.report.summary or '')}\n\n"
        "Rerun it, or say `/forge skip-gate NAME`."
    )
    return Response(progress=progress.but(pending_comments=(await pending_comment(text, ports),)))


STATION = Station(NoOptions, Request, Response, project, repair_ci, reduce)
