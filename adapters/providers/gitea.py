"""Gitea, as tracker and code host."""

import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

from adapters.providers import issues
from adapters.providers.adapter import WebhookEvent
from adapters.providers.credentials import Credentials
from adapters.providers.http import MAX_PAGES, Api
from adapters.providers.issues import IssuesApi, Json, history_item, login, marked, number_of, path_of, pull_of
from common.text import decode_output
from contracts.errors import ProviderRefusal, TransientError
from contracts.settings.projects import ConnectionSettings
from contracts.tickets.providers import (
    MAX_ATTACHMENT_BYTES,
    MAX_ATTACHMENTS,
    MAX_LOG_BYTES,
    CheckRun,
    HistoryItem,
    NewTicket,
    Pull,
    Receipt,
    scope_of,
)

_PAGE_ITEMS = 50
_CHECK_STATES = {"pending": "pending", "success": "passed", "skipped": "passed"}
_ACTIONS_JOB = re.compile(r"/actions/runs/(\d+)/jobs/(\d+)$")


def connect(name: str, settings: ConnectionSettings, credentials: Credentials) -> "Gitea":
    return Gitea(name, settings, credentials)


def parse_webhook(headers: Mapping[str, str], payload: Json) -> WebhookEvent:
    return issues.webhook_event(headers["x-gitea-event"], payload)


class Gitea(IssuesApi):
    overlap = timedelta(seconds=5)

    def __init__(self, name: str, settings: ConnectionSettings, credentials: Credentials) -> None:
        self._credentials = credentials
        super().__init__(Api(name, settings, f"{settings.url}/api/v1", self.git_authorization), settings.url)

    async def git_authorization(self) -> str:
        return f"token {self._credentials.token()}"

    async def _each(self, path: str, within: str | None = None, **query: Any) -> AsyncIterator[Json]:
        """Some lists ignore paging, the page size is the server's to choose, and totals can be wrong."""
        seen: set[int] = set()
        for page in range(1, MAX_PAGES):
            found = await self._api.get(path, **query, page=page, limit=_PAGE_ITEMS)
            new = [each for each in (found[within] if within else found) or () if each["id"] not in seen]
            seen.update(each["id"] for each in new)
            for each in new:
                yield each
            if len(new) < 10:  # no server's page is smaller
                return
        raise self._api.too_long(path)

    def _updated(self, scope: str, since: datetime) -> AsyncIterator[Json]:
        return self._each(f"/repos/{scope}/issues", state="all", since=since.isoformat(timespec="seconds"))

    async def may_write(self, scope: str, person: str) -> bool:
        """Only an administrator may read another's permission. In a user's repository the assignees say as much."""
        try:
            found = await self._api.get(f"/repos/{scope}/collaborators/{quote(person, safe='')}/permission")
        except ProviderRefusal as refusal:
            if refusal.status != 403 or await self._is_an_organisations(scope):  # there, readers can be assigned too
                raise
            return person in map(login, await self._api.get(f"/repos/{scope}/assignees"))
        return found["permission"] in ("write", "admin", "owner")

    async def _is_an_organisations(self, scope: str) -> bool:
        try:
            await self._api.get(f"/repos/{scope}/teams")
        except ProviderRefusal as refusal:
            return refusal.status != 405
        return True

    async def history(self, key: str) -> list[HistoryItem]:
        """Read without paging: Gitea filters each page after cutting it, so an empty page need not be the last."""
        return [
            history_item(each, "comment")
            if each["type"] == "comment"
            else issues.label_change(each, each["user"], added=each["body"] == "1")
            for each in await self._api.get(f"{path_of(key)}/timeline") or ()
            if each["type"] == "comment" or (each["type"] == "label" and each["label"])
        ]

    async def attachments(self, key: str, holders: Sequence[str], authors: Collection[str]) -> Mapping[str, bytes]:
        paths = [
            path_of(key) if each == key else f"/repos/{scope_of(key)}/issues/comments/{number_of(each)}"
            for each in holders
        ]
        listed = [each for path in paths for each in await self._api.get(f"{path}/assets") or ()]
        small = [each for each in listed if each["size"] <= MAX_ATTACHMENT_BYTES][:MAX_ATTACHMENTS]
        return {
            each["name"]: await self._api.tail(
                f"{self._url}/attachments/{quote(each['uuid'], safe='')}", MAX_ATTACHMENT_BYTES
            )
            for each in small
        }

    async def relabel(self, key: str, add: Collection[str], remove: Collection[str]) -> None:
        scope = scope_of(key)
        if remove:
            for label in await self._api.get(f"{path_of(key)}/labels") or ():
                if label["name"] in remove:
                    await self._api.delete(f"{path_of(key)}/labels/{label['id']}")
        if add:
            await self.define_labels(scope, add)
            # By id: a name would add every label that has it, and an unknown one is silently dropped.
            now = await self._api.write(
                "POST", f"{path_of(key)}/labels", {"labels": [self._labels[scope][each] for each in add]}
            )
            if not {each["name"] for each in now} >= set(add):
                del self._labels[scope]  # someone has deleted one
                raise TransientError(f"{self._api.name} dropped a label.")

    async def create_ticket(self, new: NewTicket) -> Receipt:
        return issues.ticket_receipt(new.parent, await self._create(new))

    async def find_ticket(self, new: NewTicket) -> Receipt | None:
        found = await self._find(new)
        return issues.ticket_receipt(new.parent, found) if found else None

    async def pulls_from(self, repository: str, branch: str, base: str) -> list[Pull]:
        try:
            first = pull_of(
                repository, await self._api.get(f"/repos/{repository}/pulls/{quote(base, safe='')}/{quote(branch)}")
            )
        except ProviderRefusal as refusal:
            if refusal.status != 404:
                raise
            if "/" not in base:  # such a name cannot be told from the branch's in this path
                return []
        else:
            if first.state == "open":
                return [first]
        # That look-up gives any one of them, perhaps an old one.
        every = [pull_of(repository, each) async for each in self._each(f"/repos/{repository}/pulls", state="all")]
        return [each for each in every if each.branch == branch]

    async def open_pull(
        self, repository: str, branch: str, base: str, title: str, text: str, marker: str, *, draft: bool
    ) -> Pull:
        body = {
            "head": branch,
            "base": base,
            "title": f"WIP: {title}" if draft else title,
            "body": marked(text, marker),
        }
        return pull_of(repository, await self._api.write("POST", f"/repos/{repository}/pulls", body))

    async def reviews(self, key: str) -> list[HistoryItem]:
        items = []
        path = f"{path_of(key, 'pulls')}/reviews"
        async for review in self._each(path):
            if review["state"] in ("PENDING", "REQUEST_REVIEW"):
                continue
            items.append(issues.review_item(review, dismissed=review["dismissed"]))
            if not review["comments_count"]:
                continue
            for each in await self._api.get(f"{path}/{review['id']}/comments"):
                line = each["position"] or -each["original_position"]  # a thread is a line, on one side of the diff
                where = {"thread": f"{line}:{each['path']}", "location": f"{each['path']}:{abs(line)}"}
                items.append(history_item(each, "inline", **where, resolved=bool(each["resolver"])))
        return items

    async def reply(self, key: str, thread: str, text: str, marker: str) -> Receipt:
        line, _, path = thread.partition(":")
        comment = {
            "path": path,
            "body": marked(text, marker),
            "old_position" if int(line) < 0 else "new_position": abs(int(line)),
        }
        reviews = f"{path_of(key, 'pulls')}/reviews"
        # Its comments are stored before the review is submitted, so an interrupted one would go out again with this.
        pending = [each async for each in self._each(reviews) if each["state"] == "PENDING"]
        for left in pending:
            if login(left["user"]) != await self.me():
                continue
            inside = await self._api.get(f"{reviews}/{left['id']}/comments")
            if inside and all(issues.unmarked(each["body"])[1] for each in inside):
                await self._api.delete(f"{reviews}/{left['id']}")
        return issues.receipt_of(await self._api.write("POST", reviews, {"event": "COMMENT", "comments": [comment]}))

    async def remove_comment(self, key: str, comment: str) -> None:
        if not comment.startswith("inline-"):
            return await super().remove_comment(key, comment)
        reviews = f"{path_of(key, 'pulls')}/reviews"  # each reply is a review of its own
        for review in [each async for each in self._each(reviews) if each["comments_count"] == 1]:
            inside = await self._api.get(f"{reviews}/{review['id']}/comments")
            if [str(each["id"]) for each in inside] == [number_of(comment)]:
                await self._api.delete(f"{reviews}/{review['id']}")
        return None

    async def checks(self, repository: str, commit: str) -> list[CheckRun]:
        statuses = [each async for each in self._each(f"/repos/{repository}/commits/{commit}/statuses")]
        newest = {each["context"]: each for each in sorted(statuses, key=lambda each: each["id"])}
        return [
            CheckRun.model_validate(
                {
                    "id": str(each["id"]),
                    "name": name,
                    "state": _CHECK_STATES.get(each["status"], "failed"),
                    "summary": each["description"],
                    "job": f"{commit}/{name}" if _ACTIONS_JOB.search(each["target_url"]) else None,
                }
            )
            for name, each in sorted(newest.items())
        ]

    async def log(self, repository: str, job: str) -> str:
        """An Actions job's status is called `workflow / job (event)`."""
        commit, _, context = job.partition("/")
        recent = await self._api.get(f"/repos/{repository}/actions/jobs", status="failure", limit=_PAGE_ITEMS)
        ids = [
            each["id"]
            for each in recent["jobs"] or ()
            if each["head_sha"] == commit and f"/ {each['name']} (" in context
        ]
        if not ids:
            return ""
        return decode_output(await self._api.tail(f"/repos/{repository}/actions/jobs/{max(ids)}/logs", MAX_LOG_BYTES))
