"""GitHub and GitHub Enterprise, as tracker and code host."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal
from urllib.parse import quote, urlsplit

from adapters.providers import issues
from adapters.providers.adapter import WebhookEvent
from adapters.providers.credentials import Credentials, basic
from adapters.providers.github_app import Installation
from adapters.providers.http import MAX_PAGES, Api
from adapters.providers.issues import IssuesApi, Json, history_item, marked, number_of, path_of, pull_of
from common.text import clip, decode_output
from contracts.errors import ProviderRefusal
from contracts.settings.projects import ConnectionSettings
from contracts.tickets.providers import MAX_LOG_BYTES, CheckRun, HistoryItem, NewTicket, Pull, Receipt, scope_of

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_APP_NEEDS = {"contents": "write", "issues": "write", "pull_requests": "write", "checks": "read", "statuses": "read"}
_NO_FAILURE = ("success", "neutral", "skipped")


def api_root(url: str) -> str:
    host = urlsplit(url).netloc.removeprefix("api.")
    if host == "github.com" or host.endswith(".ghe.com"):
        return f"https://api.{host}"
    return f"{url.removesuffix('/api/v3')}/api/v3"


def _web_root(api_root: str) -> str:
    if api_root.endswith("/api/v3"):
        return api_root.removesuffix("/api/v3")
    return api_root.replace("://api.", "://", 1)


def connect(name: str, settings: ConnectionSettings, credentials: Credentials) -> "GitHub":
    return GitHub(name, settings, credentials)


def parse_webhook(headers: Mapping[str, str], payload: Json) -> WebhookEvent:
    return issues.webhook_event(headers["x-github-event"], payload)


class GitHub(IssuesApi):
    def __init__(self, name: str, settings: ConnectionSettings, credentials: Credentials) -> None:
        self._credentials = credentials
        api = Api(name, settings, api_root(settings.url), self._bearer, headers=_HEADERS, write_interval_ms=1000)
        self._app = Installation(api, settings, credentials) if settings.app_id else None
        super().__init__(api, _web_root(api.root))

    async def _token(self) -> str:
        return await self._app.token() if self._app else self._credentials.token()

    async def _bearer(self) -> str:
        return f"Bearer {await self._token()}"

    async def git_authorization(self) -> str:
        return basic("x-access-token", await self._token())

    async def _login(self) -> str:
        return await self._app.login() if self._app else await super()._login()

    async def probe(self, scope: str) -> str:
        if self._app is None:
            return await super().probe(scope)
        await self._api.get(f"/repos/{scope}")
        granted = self._app.permissions
        lacking = [f"{name} ({need})" for name, need in _APP_NEEDS.items() if granted.get(name) not in (need, "write")]
        if lacking:
            raise ProviderRefusal(f"The App lacks these permissions: {', '.join(lacking)}. Grant them.")
        return f"{await self.me()} may write to {scope}"

    async def _each(self, path: str, within: str | None = None, **query: Any) -> AsyncIterator[Json]:
        reply = await self._api.request("GET", path, query={**query, "per_page": 100})
        for _ in range(MAX_PAGES):
            page = self._api.decode(reply)
            for each in page[within] if within else page:
                yield each
            if reply.next_page is None:
                return
            if not reply.next_page.startswith(f"{self._api.root}/"):
                raise ProviderRefusal(f"{self._api.name} names a next page on another host. Check its base_url.")
            reply = await self._api.request("GET", reply.next_page)
        raise self._api.too_long(path)

    async def _updated(self, scope: str, since: datetime) -> AsyncIterator[Json]:
        # With no time in the address, a poll that finds nothing is a 304, which costs no quota.
        async for each in self._each(f"/repos/{scope}/issues", state="all", sort="updated", direction="desc"):
            if datetime.fromisoformat(each["updated_at"]) < since:
                return
            yield each

    async def may_write(self, scope: str, person: str) -> bool:
        found = await self._api.get(f"/repos/{scope}/collaborators/{quote(person, safe='')}/permission")
        return found["permission"] in ("admin", "write")

    async def history(self, key: str) -> list[HistoryItem]:
        return [
            history_item(each, "comment")
            if each["event"] == "commented"
            else issues.label_change(each, each["actor"], added=each["event"] == "labeled")
            async for each in self._each(f"{path_of(key)}/timeline")
            if each.get("event") in ("commented", "labeled", "unlabeled")
        ]

    async def attachments(self, key: str, holders: Sequence[str], authors: Collection[str]) -> Mapping[str, bytes]:
        return {}  # the REST API offers no way to them

    async def relabel(self, key: str, add: Collection[str], remove: Collection[str]) -> None:
        for name in remove:
            await self._api.delete(f"{path_of(key)}/labels/{quote(name, safe='')}")
        if add:
            await self.define_labels(scope_of(key), add)
            await self._api.write("POST", f"{path_of(key)}/labels", {"labels": list(add)})

    async def create_ticket(self, new: NewTicket) -> Receipt:
        return await self._add_sub_issue(new, await self._create(new))

    async def find_ticket(self, new: NewTicket) -> Receipt | None:
        found = await self._find(new)
        return await self._add_sub_issue(new, found) if found else None

    async def _add_sub_issue(self, new: NewTicket, child: Json) -> Receipt:
        """Making a sub-issue is a second write, which finding the ticket again also completes."""
        path = f"{path_of(new.parent)}/sub_issues"
        try:
            if child["id"] not in [each["id"] async for each in self._each(path)]:
                await self._api.write("POST", path, {"sub_issue_id": child["id"]})
        except ProviderRefusal as refusal:
            if refusal.status not in (404, 410, 422):  # an older server, or a full parent; the body still names it
                raise
        return issues.ticket_receipt(new.parent, child)

    async def pulls_from(self, repository: str, branch: str, base: str) -> list[Pull]:
        head = f"{repository.partition('/')[0]}:{branch}"
        return [
            pull_of(repository, each) async for each in self._each(f"/repos/{repository}/pulls", state="all", head=head)
        ]

    async def open_pull(
        self, repository: str, branch: str, base: str, title: str, text: str, marker: str, *, draft: bool
    ) -> Pull:
        body = {"head": branch, "base": base, "title": title, "body": marked(text, marker), "draft": draft}
        return pull_of(repository, await self._api.write("POST", f"/repos/{repository}/pulls", body))

    async def reviews(self, key: str) -> list[HistoryItem]:
        path = path_of(key, "pulls")
        verdicts = [
            issues.review_item(each, dismissed=each["state"] == "DISMISSED")
            async for each in self._each(f"{path}/reviews")
            if each["state"] != "PENDING"
        ]
        inline = [
            history_item(
                each,
                "inline",
                thread=str(each.get("in_reply_to_id") or each["id"]),
                location=f"{each['path']}:{each.get('line') or each.get('original_line') or 1}",
            )
            async for each in self._each(f"{path}/comments")
        ]
        return verdicts + inline

    async def reply(self, key: str, thread: str, text: str, marker: str) -> Receipt:
        path = f"{path_of(key, 'pulls')}/comments/{thread}/replies"
        return issues.receipt_of(await self._api.write("POST", path, {"body": marked(text, marker)}))

    async def remove_comment(self, key: str, comment: str) -> None:
        feed = "pulls" if comment.startswith("inline-") else "issues"
        await self._api.delete(f"/repos/{scope_of(key)}/{feed}/comments/{number_of(comment)}")

    async def checks(self, repository: str, commit: str) -> list[CheckRun]:
        """The combined state is not used: it is `pending` when there is no status at all."""
        path = f"/repos/{repository}/commits/{commit}"
        statuses = [_of_status(each) async for each in self._each(f"{path}/status", "statuses")]
        runs = sorted(
            [each async for each in self._each(f"{path}/check-runs", "check_runs")], key=lambda each: each["id"]
        )
        # Two workflows may each have a job of one name. A rerun stays in its suite; a cancelled run gives way to any.
        newest = {(each["name"], (each.get("check_suite") or {}).get("id")): each for each in runs}
        last = {each["name"]: each for each in runs}
        counted = [
            _of_run(each) for each in newest.values() if each["conclusion"] != "cancelled" or each is last[each["name"]]
        ]
        return sorted([*statuses, *counted], key=lambda each: each.name)

    async def log(self, repository: str, job: str) -> str:
        return decode_output(await self._api.tail(f"/repos/{repository}/actions/jobs/{job}/logs", MAX_LOG_BYTES))


def _of_status(status: Json) -> CheckRun:
    state = {"pending": "pending", "success": "passed"}.get(status["state"], "failed")
    return CheckRun.model_validate(
        {
            "id": f"status-{status['id']}",
            "name": status["context"],
            "state": state,
            "summary": status["description"] or "",
        }
    )


def _of_run(run: Json) -> CheckRun:
    output = "\n".join(filter(None, (run["output"].get(part) for part in ("title", "summary", "text"))))
    conclusion: Literal["passed", "failed"] = "passed" if run.get("conclusion") in _NO_FAILURE else "failed"
    return CheckRun(
        id=f"run-{run['id']}",
        name=run["name"],
        state=conclusion if run["status"] == "completed" else "pending",
        summary=clip(output, 4000),
        job=str(run["id"]) if (run.get("app") or {}).get("slug") == "github-actions" else None,
    )
