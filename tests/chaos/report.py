"""Gathers what a chaos run has left in Gitea, the store and the process table, and has the checkers judge it."""

import asyncio
import re
import statistics
from collections import Counter
from contextlib import suppress

from adapters.store import SqlStore
from contracts.conversation import ModelOutput
from tests.chaos import checkers, shop
from tests.chaos.model import SECONDS
from tests.support.common import wait_until
from tests.support.repos import git
from views.transcript import entries_of

BROKEN_PROMISES = ("twins", "lost edits", "repeated calls", "leaked processes", "spending past the cap", "false grades")
_FULL_DISK = r"No space left|Out of diskspace|is full\. Make room"
LEAK_SECONDS = 20  # the kernel ends a killed worker's sandbox, and its git gives up, a little later


def is_sound(report):
    return not any(report[name] for name in (*BROKEN_PROMISES, "unforeseen errors", "stopped early by", "unfinished"))


def of_gitea(gitea, repository, tickets):
    merged = [each for each in tickets if each.is_done and each.pull]
    pulls = gitea.pulls(repository)
    grades = {
        f"origin/pull/{each.key.partition('#')[2]}": claim[1].lower()
        for each in pulls
        if (claim := re.search(r"## Evidence\s+\*\*([\w ]+)\.\*\*", each.body))
    }
    with gitea.checkout(repository, "trunk") as clone:
        lost_edits = checkers.lost_edits(clone, merged)
        git(clone, "fetch", "--quiet", "origin", "refs/pull/*/head:refs/remotes/origin/pull/*")
        false_grades = checkers.false_grades(clone, grades)
    unfinished = [each for each in tickets if not each.is_done]
    troubles = [f"{each.key}: {text}" for each in tickets for text in each.troubles.values()]
    others = [each for each in troubles if not re.search(_FULL_DISK, each)]
    return {
        "tickets": dict(Counter(each.flavour for each in tickets)),
        "merged": len(merged),
        "stopped at the cap": sum(each.is_done and not each.pull for each in tickets),
        "unfinished": {each.key or each.number: _where_it_stands(gitea, each) for each in unfinished},
        "grades": dict(Counter(grades.values())),
        "twins": twins(gitea, repository, tickets),
        "lost edits": lost_edits,
        "false grades": false_grades,
        "asked for a person, on a full disk": len(troubles) - len(others),
        "asked for a person, otherwise": others,
        "unforeseen errors": [each for each in troubles if "Please report" in each],
    }


def _where_it_stands(gitea, ticket):
    return ticket.error or (ticket.key and gitea.said(ticket.key, "**Forge: "))


def twins(gitea, repository, tickets):
    pulls = gitea.pulls(repository)

    def written(key):
        own = [each.key for each in pulls if f"[{key}]" in each.body]
        comments = [comment for place in (key, *own) for comment in gitea.bodies(place)]
        bare = {"stat": False, "verification": False, "files": False}
        commits = [len(gitea("GET", f"/repos/{each.replace('#', '/pulls/')}/commits", **bare)) for each in own]
        return checkers.Written(key, comments, commits)

    return checkers.twins([written(each.key) for each in tickets if each.key])


def of_calls(model, faults, database_url):
    calls = [each for each in model.calls if each.reply]
    journalled = asyncio.run(_journalled(database_url))
    return {
        "model calls": len(calls),
        "calls lost to a fault": sum(each.reply not in journalled for each in calls),
        "repeated calls": checkers.repeated_calls(calls, journalled, faults),
        "spending past the cap": checkers.overspending(calls, journalled, shop.CALLS_ALLOWED),
        "false takeovers": checkers.false_takeovers(calls, journalled, faults),
        "takeover seconds, amid other faults": _takeover_seconds(calls, faults),
        "tool errors that the model was shown": sorted(model.tool_errors),
    }


def of_processes(fleet, is_idle):
    """A fleet with no ticket left at work should have no process but its own."""

    def leaked():
        suspects = [each for node in fleet.nodes for each in node.orphans]
        if not is_idle:
            return checkers.leaked_processes(suspects, [])
        suspects += [each for node in fleet.nodes for each in node.descendants()]
        return checkers.leaked_processes(suspects, [shop.SETUP_MARK, shop.SERVER_MARK])

    logs = [each.log for each in fleet.nodes if each.log.exists()]
    with suppress(AssertionError):
        wait_until(lambda: not leaked(), LEAK_SECONDS, every=1)
    return {
        "leaked processes": leaked(),
        "processes that exited by themselves": [
            f"{node.name}: {why}" for node in fleet.nodes for why in node.own_exits
        ],
        "tracebacks in the logs": sum(log.read_text().count("Traceback (") for log in logs),
    }


def _takeover_seconds(calls, faults):
    """From each kill of a worker that was in mid-call, until that question was asked again."""
    seconds = []
    for kill in (each for each in faults if each.kind.startswith("kill")):
        cut = [each for each in calls if each.worker == kill.victim and 0 < kill.began - each.at < SECONDS]
        questions = {each.question for each in cut if each.copies == 1}
        again = [each.at for each in calls if each.question in questions and each.at > kill.began]
        if again:
            seconds.append(round(again[0] - kill.began, 1))
    return {"median": statistics.median(seconds) if seconds else None, "each": " ".join(map(str, sorted(seconds)))}


async def _journalled(database_url):
    store = SqlStore(database_url)
    runs = await store.runs.starting_with()
    messages = [entry.message for run in runs async for entry in entries_of(store.journals, run.run_id)]
    store.database.engine.dispose()
    return {message.response_id for message in messages if isinstance(message, ModelOutput)} - {None}
