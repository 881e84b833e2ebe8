"""What GitHub and Gitea have in common: issues, their comments, and pull requests that are issues too."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection
from datetime import datetime, timedelta
from typing import Any, Literal

from adapters.providers.adapter import WebhookEvent
from adapters.providers.http import Api
from adapters.providers.webhooks import matching
from contracts.errors import ProviderRefusal
from contracts.tickets.labels import MANAGED
from contracts.tickets.providers import Changed, Hint, HistoryItem, NewTicket, Pull, Receipt, Stage, Ticket, scope_of

Json = dict[str, Any]

_MARKER = re.compile(r"(?:\A|\n)<!-- forge:([0-9a-f]{20}) -->\s*\Z")
_COLOURS = {"forge:blocked": "d73a4a", MANAGED: "5319e7"}
_TICKET_EVENTS = ("issues", "issue_comment")
_COMMIT_EVENTS = ("status", "check_run", "check_suite")
_LOOK_BACK_FOR_A_TICKET = timedelta(days=30)


class IssuesApi(ABC):
    max_size = 60_000  # GitHub refuses over 65,536 characters, and nobody reads more on Gitea
    overlap = timedelta(seconds=60)

    def __init__(self, api: Api, url: str) -> None:
        self._api = api
        self._url = url
        self._me: str | None = None
        self._labels: dict[str, dict[str, Any]] = {}

    @abstractmethod
    def _each(self, path: str, **query: Any) -> AsyncIterator[Json]:
        """Every item of every page."""

    @abstractmethod
    def _updated(self, scope: str, since: datetime) -> AsyncIterator[Json]:
        """The issues and pull requests that have changed, open or not."""

    def size(self, text: str) -> int:
        return len(text.encode("utf-16-le")) // 2

    async def me(self) -> str:
        self._me = self._me or await self._login()
        return self._me

    async def _login(self) -> str:
        return str((await self._api.get("/user"))["login"])

    async def groups(self, person: str) -> Collection[str]:
        return ()

    async def probe(self, scope: str) -> str:
        repository = await self._api.get(f"/repos/{scope}")
        me = await self.me()
        if repository.get("archived") or not repository.get("permissions", {}).get("push"):
            raise ProviderRefusal(
                f"{me} may not write to {scope}. Add that account as a collaborator with write access."
            )
        await self._api.get(f"/repos/{scope}/labels")
        return f"{me} may write to {scope}"

    async def changed(self, scope: str, seconds_ago: float | None) -> list[Changed]:
        me = await self.me()
        if seconds_ago is None:
            found = self._each(f"/repos/{scope}/issues", state="open", labels=MANAGED)
        else:
            found = self._updated(scope, self._api.now() - timedelta(seconds=seconds_ago) - self.overlap)
        changes = []
        async for each in found:
            key = f"{scope}#{each['number']}"
            if each.get("pull_request"):
                changes.append(Changed(Hint(kind="pull", scope=scope, key=key), login(each["user"]) == me))
            else:
                changes.append(Changed(Hint(kind="ticket", scope=scope, key=key), MANAGED in _label_names(each)))
        return changes

    async def ticket(self, key: str) -> Ticket:
        found = await self._api.get(path_of(key))
        if found.get("pull_request"):
            raise ProviderRefusal(f"{key} is a pull request. Name a ticket.")
        labels = _label_names(found)
        kind = (found.get("type") or {}).get("name")
        return Ticket(
            key=key,
            url=found["html_url"],
            title=found["title"],
            description=found.get("body") or "",
            reporter=login(found["user"]),
            types=tuple(each.lower().rpartition("/")[2] for each in (kind, *labels) if each),
            labels=labels,
            status=found["state"],
            open=found["state"] == "open",
            updated_at=found["updated_at"],
        )

    async def comments(self, key: str) -> list[HistoryItem]:
        return [history_item(each, "comment") async for each in self._each(f"{path_of(key)}/comments")]

    async def comment(self, key: str, text: str, marker: str) -> Receipt:
        return receipt_of(await self._api.write("POST", f"{path_of(key)}/comments", {"body": marked(text, marker)}))

    async def edit_comment(self, key: str, comment: str, text: str, marker: str) -> Receipt:
        path = f"/repos/{scope_of(key)}/issues/comments/{number_of(comment)}"
        return receipt_of(await self._api.write("PATCH", path, {"body": marked(text, marker)}))

    async def remove_comment(self, key: str, comment: str) -> None:
        await self._api.delete(f"/repos/{scope_of(key)}/issues/comments/{number_of(comment)}")

    async def define_labels(self, scope: str, names: Collection[str]) -> None:
        if self._labels.get(scope, {}).keys() >= set(names):
            return
        known = await self._read_labels(scope)
        for name in sorted(set(names) - known.keys()):
            colour = _COLOURS.get(name, "fbca04" if name.endswith("-pending") else "0e8a16")
            try:
                created = await self._api.write("POST", f"/repos/{scope}/labels", {"name": name, "color": colour})
                known[name] = created["id"]
            except ProviderRefusal:
                known = await self._read_labels(scope)  # another worker may just have created it
                if name not in known:
                    raise
        self._labels[scope] = known

    async def _read_labels(self, scope: str) -> dict[str, Any]:
        labels = sorted([each async for each in self._each(f"/repos/{scope}/labels")], key=lambda each: -each["id"])
        return {each["name"]: each["id"] for each in labels}

    def is_at(self, ticket: Ticket, stage: Stage, status: str) -> bool:
        return stage != "done" or not ticket.open

    async def move(self, key: str, stage: Stage, status: str) -> None:
        await self._api.write("PATCH", path_of(key), {"state": "closed"})

    async def link(self, key: str, url: str, title: str) -> Receipt:
        return Receipt(text="nothing to send: the pull request names the ticket")

    async def _create(self, new: NewTicket) -> Json:
        body = {"title": new.title, "body": marked(f"{new.text}\n\nPart of {new.parent}.", new.marker)}
        created: Json = await self._api.write("POST", f"/repos/{scope_of(new.parent)}/issues", body)
        return created

    async def _find(self, new: NewTicket) -> Json | None:
        me = await self.me()
        scope = scope_of(new.parent)
        created = datetime.fromisoformat((await self._api.get(path_of(new.parent)))["created_at"])
        async for each in self._updated(scope, max(created, self._api.now() - _LOOK_BACK_FOR_A_TICKET) - self.overlap):
            if login(each["user"]) == me and unmarked(each.get("body"))[1] == new.marker:
                return each
        return None

    def clone_url(self, repository: str) -> str:
        return f"{self._url}/{repository}.git"

    async def default_branch(self, repository: str) -> str:
        return str((await self._api.get(f"/repos/{repository}"))["default_branch"])

    async def pull(self, key: str) -> Pull:
        return pull_of(scope_of(key), await self._api.get(path_of(key, "pulls")))

    async def update_pull(self, key: str, text: str, marker: str) -> None:
        await self._api.write("PATCH", path_of(key, "pulls"), {"body": marked(text, marker)})

    async def close(self) -> None:
        await self._api.close()


def webhook_event(event: str, payload: Json) -> WebhookEvent:
    if not (event in (*_TICKET_EVENTS, *_COMMIT_EVENTS) or event.startswith("pull_request")):
        return WebhookEvent(event, None)
    scope = matching(r"[\w.-]{1,100}/[\w.-]{1,100}", payload["repository"]["full_name"])
    if event in _COMMIT_EVENTS:
        commit = payload["sha"] if event == "status" else payload[event]["head_sha"]
        return WebhookEvent(event, Hint(kind="commit", scope=scope, key=matching("[0-9a-f]{40,64}", commit)))
    subject = payload.get("issue") or payload["pull_request"]
    number = matching("[0-9]{1,12}", str(subject["number"]))
    is_ticket = "issue" in payload and not subject.get("pull_request")
    return WebhookEvent(event, Hint(kind="ticket" if is_ticket else "pull", scope=scope, key=f"{scope}#{number}"))


def path_of(key: str, kind: str = "issues") -> str:
    scope, _, number = key.rpartition("#")
    if not number.isdecimal():
        raise ProviderRefusal("That is no ticket's key. Write OWNER/NAME#NUMBER.")
    return f"/repos/{scope}/{kind}/{number}"


def number_of(comment_id: str) -> str:
    return comment_id.rpartition("-")[2]


def marked(text: str, marker: str) -> str:
    return f"{text}\n\n<!-- forge:{marker} -->"


def unmarked(body: str | None) -> tuple[str, str | None]:
    """Only a marker on a last line of its own counts, so a reply that quotes Forge is still a person's."""
    found = _MARKER.search(body or "")
    return (found.string[: found.start()].rstrip(), found[1]) if found else (body or "", None)


def login(user: Json | None) -> str:
    return str((user or {}).get("login") or "")


def history_item(found: Json, kind: Literal["comment", "review", "approval", "inline"], **more: Any) -> HistoryItem:
    text, marker = unmarked(found.get("body"))
    at = found.get("submitted_at") or found["created_at"]
    return HistoryItem(
        id=f"{'review' if kind == 'approval' else kind}-{found['id']}",
        kind=kind,
        author=login(found.get("user")),
        at=at,
        text=text,
        marker=marker,
        edited=kind == "comment" and found.get("updated_at", at) != at,
        **more,
    )


def review_item(review: Json, *, dismissed: bool) -> HistoryItem:
    return history_item(review, "approval" if review["state"] == "APPROVED" else "review", resolved=dismissed)


def label_change(found: Json, actor: Json | None, *, added: bool) -> HistoryItem:
    kind: Literal["labelled", "unlabelled"] = "labelled" if added else "unlabelled"
    return HistoryItem(
        id=f"label-{found['id']}", kind=kind, author=login(actor), at=found["created_at"], text=found["label"]["name"]
    )


def receipt_of(found: Json) -> Receipt:
    return Receipt(text=f"comment {found['id']}", url=found.get("html_url"))


def ticket_receipt(parent: str, found: Json) -> Receipt:
    key = f"{scope_of(parent)}#{found['number']}"
    return Receipt(text=f"ticket {key}", key=key, url=found["html_url"])


def pull_of(repository: str, found: Json) -> Pull:
    head = found["head"]
    body, marker = unmarked(found.get("body"))
    own = (head.get("repo") or {}).get("id") == found["base"]["repo"]["id"]
    # Once its branch is deleted Gitea keeps the name only in the label.
    branch = head["label"] if head["ref"].startswith("refs/pull/") else head["ref"]
    return Pull(
        key=f"{repository}#{found['number']}",
        url=found["html_url"],
        state="merged" if found.get("merged") or found.get("merged_at") else found["state"],
        branch=branch if own else None,
        head=head["sha"],
        title=found["title"],
        body=body,
        marker=marker,
        merged_by=login(found.get("merged_by")) or None,
        updated_at=found["updated_at"],
    )


def _label_names(issue: Json) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each["name"] for each in issue.get("labels") or ()))
