"""The `address_review` station: answers each open review thread, with a change or an objection."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from common.markdown import code, inert
from contracts.facts import PendingComment
from contracts.ports.agent import Report
from contracts.station import NoOptions, Ports, Station
from stations.support.pull_context import pending_comment
from stations.support.pull_follow_up import Request, Response, at_the_head, converse, project, reduce, take_follow_up
from stations.support.review_threads import Thread


class Answer(BaseModel):
    thread: int = Field(description="The thread's number.")
    action: Literal["changed", "objected", "answered", "none"]
    reply: str = Field(description="For the reviewer. Empty only with the action 'none'.")


class Answers(Report):
    answers: list[Answer] | None = Field(default=None, description="One for each thread.")


async def address_review(request: Request, ports: Ports) -> Response:
    progress, follow_up = await take_follow_up(request, ports)
    merge_base, _ = await at_the_head(request.pull_context, ports)

    class Complete(Answers):
        @model_validator(mode="after")
        def _every_thread(self) -> Self:
            given = sorted(each.thread for each in self.answers or () if each.reply.strip() or each.action == "none")
            if self.status in ("completed", "findings") and given != list(range(1, len(follow_up.threads) + 1)):
                raise ValueError(
                    f"give exactly one answer, with its reply, for each thread from 1 to {len(follow_up.threads)}"
                )
            return self

    assignment, ending = await converse(
        request, merge_base, ports, "address_review", Complete, threads=follow_up.threads
    )
    replies = await _replies(ending.report.answers or (), follow_up.threads, ports, changed=bool(ending.snapshot))
    progress = progress.but(bot_rounds=progress.bot_rounds + follow_up.by_bots, pending_comments=replies)
    if ending.snapshot is None:
        return Response(progress=progress)
    return Response(
        progress=progress, merge_base=merge_base.but(purpose="Address review"), change=assignment.after(ending)
    )


async def _replies(
    answers: Sequence[Answer], threads: Sequence[Thread], ports: Ports, *, changed: bool
) -> list[PendingComment]:
    """Inline threads get a reply each, and the rest share one comment."""
    openings = {
        "changed": "Changed. " if changed else "No file was changed, although the agent says: ",
        "objected": "Not changed. ",
    }
    inline, shared = [], []
    for answer in (each for each in answers if each.action != "none"):
        thread, text = threads[answer.thread - 1], openings.get(answer.action, "") + inert(answer.reply.strip())
        if thread.inline:
            inline.append(await pending_comment(text, ports, thread.inline))
        else:
            shared.append(f"To {code(thread.author)}: {text}")
    return inline + ([await pending_comment("\n\n".join(shared), ports)] if shared else [])


STATION = Station(NoOptions, Request, Response, project, address_review, reduce)
