"""A real Gitea in a temporary folder, with a bot, a lead who may write, and an outsider who may only read."""

import asyncio
import os
import shlex
import shutil
import subprocess
import tempfile
import threading
import uuid
from contextlib import contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path

import httpx

from adapters.programs.installer import Program, find_program
from adapters.programs.ports import reserve_port
from tests.support.common import GO_RUNTIME, wait_until
from tests.support.loopback import Response
from tests.support.lossy import NewerGitea
from tests.support.people import People, Pull, without_opening
from tests.support.repos import CALCULATOR

GITEA = Program("gitea", "gitea", "1.25.5", 50)
USERS = ("lead", "forge-bot", "outsider")

_CONFIGURATION = """
RUN_MODE = prod
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2
; People sign in by a header, since this release of Gitea spends 3 ms hashing a token on every request.
[service]
ENABLE_REVERSE_PROXY_AUTHENTICATION = true
ENABLE_REVERSE_PROXY_AUTHENTICATION_API = true
[webhook]
ALLOWED_HOST_LIST = loopback
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
; A channel queue marks an item as queued after sending it. If the consumer takes the item in between, the mark stays,
; and the item is never queued again. That pull request's conflict check then never ends, so it cannot be merged.
[queue.pr_patch_checker]
TYPE = level
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = true
[log]
MODE = console
LEVEL = Error
"""

# Each git hook starts Gitea again through this launcher, which takes a tenth of a second. It skips those that would
# do nothing: every hook of Gitea's own pushes, and `update` for a branch, since that hook only guards refs/pull.
_LAUNCHER = """#!/bin/bash
[[ $GITEA_INTERNAL_PUSH == true || $* == hook*update\\ refs/heads/* ]] && exit 0
exec -a "$0" {program} "$@"
"""


class Gitea(People):
    kind = "gitea"
    more_than_a_page = 51

    def __init__(self, url, tokens, log):
        self.url = url
        self.tokens = tokens
        self._log = log
        self._merging = threading.Lock()
        self._client = httpx.Client(base_url=f"{url}/api/v1", timeout=60, trust_env=False)

    def __call__(self, method, path, json=None, *, by="lead", **params):
        response = self._client.request(method, path, json=json, params=params, headers=_signed_in(by))
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def connection(self):
        return {"kind": "gitea", "base_url": self.url}, self.tokens["forge-bot"]

    def clone_url(self, repository):
        return self.url.replace("://", f"://lead:{self.tokens['lead']}@") + f"/{repository}.git"

    def repository(self, name, files):
        made = self(
            "POST",
            "/user/repos",
            {"name": f"{name}-{uuid.uuid4().hex[:6]}", "default_branch": "trunk", "private": True},
        )
        for user, permission in (("forge-bot", "write"), ("outsider", "read")):
            self.grant(made["full_name"], user, permission)
        if files:
            self.push(made["full_name"], "trunk", files)
            wait_until(lambda: not self("GET", f"/repos/{made['full_name']}")["empty"])
        return made["full_name"]

    def organisation(self, files):
        """Returns its protected repository and its team of approvers. The outsider is a code owner, and no approver."""
        name = f"acme-{uuid.uuid4().hex[:6]}"
        repository = f"{name}/shop"
        self("POST", "/orgs", {"username": name})
        self("POST", f"/orgs/{name}/repos", {"name": "shop", "default_branch": "trunk", "private": True})
        units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), "write")
        for team, members in {"leads": ("lead", "forge-bot"), "maintainers": ("outsider",)}.items():
            rights = {"name": team, "includes_all_repositories": True, "units_map": units}
            made = self("POST", f"/orgs/{name}/teams", rights)
            for member in members:
                self("PUT", f"/teams/{made['id']}/members/{member}")
        self.push(repository, "trunk", files | {"CODEOWNERS": "calc.py @outsider\n"})
        wait_until(lambda: not self("GET", f"/repos/{repository}")["empty"])
        protection = {
            "rule_name": "trunk",
            "required_approvals": 1,
            "block_on_rejected_reviews": True,
            "block_on_official_review_requests": True,
            "enable_status_check": True,
            "status_check_contexts": ["ci"],
        }
        self("POST", f"/repos/{repository}/branch_protections", protection)
        return repository, f"@{name}/leads"

    def grant(self, repository, user, permission):
        self("PUT" if permission else "DELETE", f"/repos/{repository}/collaborators/{user}", {"permission": permission})

    def new_scope(self, *, with_code):
        return self.repository("shop", CALCULATOR if with_code else {})  # a push is slow

    def proxy(self):
        return NewerGitea(self)

    def shrink_pages(self, proxy):
        small = Response(200, {"max_response_items": 3})
        proxy.meddle = lambda request, forward: small if request.path.endswith("/settings/api") else forward()
        return 4

    def send_webhooks(self, repository, url, secret):
        events = [
            "issues",
            "issue_comment",
            "issue_label",
            "issue_assign",
            "pull_request",
            "pull_request_review",
            "pull_request_comment",
            "pull_request_sync",
            "status",
        ]
        config = {"url": url, "content_type": "json", "secret": secret}
        self(
            "POST", f"/repos/{repository}/hooks", {"type": "gitea", "active": True, "events": events, "config": config}
        )

    def open(self, scope, title, body="", labels=(), by="lead"):
        key = f"{scope}#{self('POST', f'/repos/{scope}/issues', {'title': title, 'body': body}, by=by)['number']}"
        for name in labels:
            self.label(key, name)
        return key

    def say(self, key, text, by="lead"):
        return self("POST", f"{_path(key)}/comments", {"body": text}, by=by)["id"]

    def attach(self, key, name, content, comment=None):
        path = f"{_holder(key, comment)}/assets"
        self._client.post(path, files={"attachment": (name, content)}, headers=_signed_in("lead")).raise_for_status()

    def assign(self, key, *accounts, by="lead"):
        """Replaces the assignees."""
        self("PATCH", _path(key), {"assignees": accounts}, by=by)

    def describe(self, key, text, by="lead"):
        self("PATCH", _path(key), {"body": text}, by=by)

    def description(self, key):
        return self("GET", _path(key))["body"]

    def reactions(self, key, comment=None):
        return [each["content"] for each in self("GET", f"{_holder(key, comment)}/reactions") or ()]

    def propose(self, repository, branch, title, body="", by="lead"):
        """Opens a person's pull request."""
        asked = {"head": branch, "base": "trunk", "title": title, "body": body}
        return f"{repository}#{self('POST', f'/repos/{repository}/pulls', asked, by=by)['number']}"

    def judge(self, key, text, *, approves, by="lead"):
        event = "APPROVED" if approves else "REQUEST_CHANGES"
        self("POST", f"{_path(key, 'pulls')}/reviews", {"event": event, "body": text}, by=by)

    def label(self, key, name, by="lead"):
        self("POST", f"{_path(key)}/labels", {"labels": [self._label(key, name)]}, by=by)

    def unlabel(self, key, name):
        self("DELETE", f"{_path(key)}/labels/{self._label(key, name)}")

    def _label(self, key, name):
        path = f"/repos/{key.partition('#')[0]}/labels"
        known = [each for each in self("GET", path, limit=50) if each["name"] == name]
        return (known[0] if known else self("POST", path, {"name": name, "color": "cccccc"}))["id"]

    def set_open(self, key, is_open):
        self("PATCH", _path(key), {"state": "open" if is_open else "closed"})

    def bodies(self, key):
        return [each["body"] for each in self("GET", f"{_path(key)}/comments") if each["user"]["login"] == "forge-bot"]

    def labels(self, key):
        return sorted(each["name"] for each in self("GET", _path(key))["labels"])

    def is_open(self, key):
        return self("GET", _path(key))["state"] == "open"

    def tickets(self, scope):
        return {
            f"{scope}#{each['number']}": each["title"]
            for each in self("GET", f"/repos/{scope}/issues", state="all", type="issues")
        }

    def pulls(self, repository):
        pages = (self("GET", f"/repos/{repository}/pulls", state="all", limit=50, page=page) for page in count(1))
        found = [each for page in takewhile(bool, pages) for each in page]
        return [
            Pull(f"{repository}#{each['number']}", each["head"]["label"], each["title"], without_opening(each["body"]))
            for each in found[::-1]
        ]

    def report(self, repository, commit, name, state, summary=""):
        self(
            "POST", f"/repos/{repository}/statuses/{commit}", {"context": name, "state": state, "description": summary}
        )

    def review(self, key, text, path, line, by="lead"):
        comments = [{"path": path, "new_position": line, "body": text}]
        self("POST", f"{_path(key, 'pulls')}/reviews", {"event": "COMMENT", "comments": comments}, by=by)

    def replies(self, key):
        path = f"{_path(key, 'pulls')}/reviews"
        own = [each for each in self("GET", path) if each["user"] and each["user"]["login"] == "forge-bot"]
        return [each["body"] for review in own for each in self("GET", f"{path}/{review['id']}/comments")]

    def merge(self, key, seconds=300):
        """Gitea refuses while it looks for conflicts, which each merge makes it do for every open pull request."""
        headers = _signed_in("lead")
        responses = []

        def merged():
            responses.append(self._client.post(f"{_path(key, 'pulls')}/merge", json={"Do": "merge"}, headers=headers))
            return responses[-1].is_success

        def refusal():
            last = responses[-1]
            return f"Gitea refused to merge {key}: {last.status_code} {last.text}\n{self.log_ending()}"

        with self._merging:
            wait_until(merged, seconds, every=0.3, failure=refusal)

    def log_ending(self):
        return f"Gitea's log ends:\n{self._log.read_text(errors='replace')[-3000:]}"


def _signed_in(user):
    return {"X-WEBAUTH-USER": user}


def _path(key, kind="issues"):
    return "/repos/{}/{kind}/{}".format(*key.split("#"), kind=kind)


def _holder(key, comment):
    return f"/repos/{key.partition('#')[0]}/issues/comments/{comment}" if comment else _path(key)


@contextmanager
def gitea_server():
    installed, port = asyncio.run(find_program(GITEA)), reserve_port()
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        program = shutil.copy(installed, folder) if user else installed  # root's cache is closed to others
        Path(folder, "app.ini").write_text(_CONFIGURATION.format(folder=folder, port=port))
        for path in (folder, f"{folder}/app.ini") if user else ():
            shutil.chown(path, user)
        launcher = Path(folder, "launcher")
        launcher.write_text(_LAUNCHER.format(program=shlex.quote(str(program))))
        launcher.chmod(0o755)
        command = [launcher, "--config", f"{folder}/app.ini"]
        env = {"HOME": folder, "PATH": os.environ["PATH"], **GO_RUNTIME}
        options = {"user": user, "cwd": folder, "env": env, "text": True}

        def run(*arguments):
            return subprocess.run([*command, *arguments], check=True, capture_output=True, **options).stdout

        def create(name):
            account = ["--username", name, "--email", f"{name}@example.com", "--must-change-password=false"]
            said = run("admin", "user", "create", *account, "--random-password", "--access-token")
            return next(line.split()[-1] for line in said.splitlines() if "Access token" in line)

        run("migrate")
        log = Path(folder, "gitea.log")
        gitea = Gitea(f"http://127.0.0.1:{port}", {name: create(name) for name in USERS}, log)
        with log.open("w") as output:
            server = subprocess.Popen([*command, "web"], stdout=output, stderr=output, **options)
        try:
            wait_until(lambda: _answers(gitea), failure=gitea.log_ending)
            yield gitea
        finally:
            server.kill()
            server.wait()


def _answers(gitea):
    with suppress(httpx.TransportError):
        return gitea("GET", "/version")
