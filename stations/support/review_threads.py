"""A pull request's open review threads, in the words of only those whom the project hears."""

from collections.abc import Collection

from common.markdown import addresses_forge, visible
from common.text import clip
from contracts.ports.projects import Project
from contracts.ports.providers import CodeHost
from contracts.tickets.providers import (
    HistoryItem,
)
from contracts.values import Value
from stations.support.pull_context import PullContext

MAX_THREADS = 30  # the rest wait for the next round
MAX_THREAD_CHARS = 8000


class Thread(Value):
    inline: str | None  # where a reply goes; None: the conversation
    location: str | None
    author: str
    text: str
    unanswered: tuple[str, ...]
    by_bots: bool


async def open_threads(project: Project, pull_context: PullContext, handled: Collection[str]) -> list[Thread]:
    reporter = pull_context.ticket.reporter if pull_context.ticket else None
    trust_policy = project.trust.on_host(pull_context.assignment.repository.known_as, reporter)
    me, threads = await project.host.me(), list[Thread]()
    grouped: dict[str, list[HistoryItem]] = {}
    for remark in await discussion(project.host, pull_context.key):
        if remark.kind != "approval" and visible(remark.text) and (remark.marker or not addresses_forge(remark.text)):
            grouped.setdefault(remark.thread or remark.id, []).append(remark)
    for remarks in grouped.values():
        if all(each.marker or each.resolved or each.id in handled for each in remarks):
            continue
        heard = [
            each
            for each in remarks
            if (each.author == me if each.marker else await trust_policy.level_of(each.author) != "outsider")
        ]
        if new := [each for each in heard if not (each.marker or each.resolved or each.id in handled)]:
            people = [
                each
                for each in new
                if await trust_policy.level_of(each.author) == "approver" and not each.author.endswith("[bot]")
            ]
            text = "\n\n".join(f"{'Forge' if each.marker else each.who}: {visible(each.text)}" for each in heard)
            thread = Thread(
                inline=new[0].thread,
                location=new[0].location,
                author=new[0].who,
                text=clip(text, MAX_THREAD_CHARS),
                unanswered=tuple(each.id for each in new),
                by_bots=not people,
            )
            threads.append(thread)
    return sorted(threads, key=lambda each: each.by_bots)[:MAX_THREADS]


async def discussion(host: CodeHost, key: str) -> list[HistoryItem]:
    """A pull request's three feeds as one."""
    return sorted([*await host.comments(key), *await host.reviews(key)], key=lambda remark: remark.at)
