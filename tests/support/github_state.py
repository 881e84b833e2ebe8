"""What the GitHub stand-in holds, and what people do there."""

from datetime import timedelta

from tests.support.people import Pull
from tests.support.repos import git
from tests.support.standin import StandIn

TOKEN = "ghp_standin0123456789"


class GitHubState(StandIn):
    kind, root = "github", "/api/v3"

    def __init__(self, folder):
        super().__init__()
        self.folder, self.tokens, self.bot, self.app_key, self.token_life = (
            folder,
            {TOKEN},
            "forge-bot",
            None,
            timedelta(hours=1),
        )
        self.issues, self.events, self.inline, self.verdicts, self.children = {}, {}, {}, {}, {}
        self.defined, self.statuses, self.runs, self.logs, self.rights = {}, {}, {}, {}, {}

    def connection(self):
        return {"kind": "github", "base_url": self.url, "write_interval_ms": 0}, TOKEN

    def clone_url(self, repository):
        return str(self.folder / f"{repository}.git")

    def repository(self, name, files):
        repository = f"acme/{name}"
        git("/", "init", "--quiet", "--bare", "--initial-branch=trunk", self.clone_url(repository))
        self.defined[repository] = []
        self.rights[repository] = {"lead": "admin", self.bot: "write", "outsider": "read"}
        self.push(repository, "trunk", files)
        return repository

    def grant(self, repository, user, permission):
        self.rights[repository][user] = permission

    def push(self, repository, branch, files):
        head = super().push(repository, branch, files)
        self._pushed(repository)
        return head

    def open(self, scope, title, body=None, labels=(), by="lead", **more):
        with self.lock:
            number = 1 + sum(key.startswith(f"{scope}#") for key in self.issues)
            key, url = f"{scope}#{number}", f"{self.url}/{scope}/{'pull' if more else 'issues'}/{number}"
            self.issues[key] = {
                "id": next(self.ids),
                "number": number,
                "title": title,
                "body": body,
                "state": "open",
                "labels": [],
                "html_url": url,
                **self._stamp(by),
                **more,
            }
            self.events[key], self.inline[key], self.verdicts[key] = [], [], []
            self._touch(key)
        for name in labels:
            self.label(key, name)
        return key

    def say(self, key, text, by="lead"):
        with self.lock:
            self.events[key].append({"event": "commented", "id": next(self.ids), "body": text, **self._stamp(by)})
            self._touch(key, "issue_comment")
            return self.events[key][-1]["id"]

    def edit(self, key, comment, text):
        (found,) = [each for each in self.events[key] if each["id"] == comment]
        found.update(body=text, updated_at=self._time(self.now() + timedelta(seconds=1)))
        self._touch(key, "issue_comment")

    def label(self, key, name, by="lead"):
        if name not in self.labels(key):
            self.issues[key]["labels"].append({"name": name})
            self._label_event(key, "labeled", name, by)

    def unlabel(self, key, name, by="lead"):
        self.issues[key]["labels"].remove({"name": name})
        self._label_event(key, "unlabeled", name, by)

    def set_open(self, key, is_open):
        self.issues[key]["state"] = "open" if is_open else "closed"
        self._touch(key)

    def bodies(self, key):
        return [each["body"] for each in self._comments(key) if each["user"]["login"] == self.bot]

    def labels(self, key):
        return sorted(each["name"] for each in self.issues[key]["labels"])

    def is_open(self, key):
        return self.issues[key]["state"] == "open"

    def tickets(self, scope):
        return {key: each["title"] for key, each in self._of(scope) if "branch" not in each}

    def pulls(self, repository):
        return [
            Pull(key, each["branch"], each["title"], each["body"])
            for key, each in self._of(repository)
            if "branch" in each
        ]

    def report(self, repository, commit, name, state, summary=""):
        self.statuses.setdefault(commit, {})[name] = {
            "id": next(self.ids),
            "context": name,
            "state": state,
            "description": summary or None,
        }
        self._hook("status", repository, sha=commit)

    def check_run(self, repository, commit, name, conclusion, log="", suite=1):
        run = {
            "id": next(self.ids),
            "name": name,
            "status": "completed" if conclusion else "in_progress",
            "conclusion": conclusion,
        }
        self.runs.setdefault(commit, []).append(
            run
            | {
                "output": {"title": None, "summary": None},
                "app": {"slug": "github-actions"},
                "check_suite": {"id": suite},
            }
        )
        self.logs[str(run["id"])] = log
        self._hook("check_run", repository, check_run={"head_sha": commit})

    def review(self, key, text, path, line, by="lead", **more):
        with self.lock:
            self.verdicts[key].append(
                {
                    "id": next(self.ids),
                    "state": "COMMENTED",
                    "body": "",
                    "user": {"login": by},
                    "submitted_at": self._time(),
                }
            )
            self.inline[key].append(
                {"id": next(self.ids), "body": text, "path": path, "line": line, **self._stamp(by), **more}
            )
            self._touch(key, "pull_request_review_comment")
            return self.inline[key][-1]

    def replies(self, key):
        return [each["body"] for each in self.inline[key] if each["user"]["login"] == self.bot]

    def merge(self, key, by="lead"):
        repository = key.partition("#")[0]
        with self.checkout(repository, "trunk") as folder:
            git(folder, "merge", "--quiet", "--no-ff", "--no-edit", f"origin/{self.issues[key]['branch']}")
            git(folder, "push", "--quiet")
        self.issues[key]["merged_by"] = {"login": by}
        self.set_open(key, False)

    def _pushed(self, repository):
        for pull in self.pulls(repository):
            if self.is_open(pull.key) and self.issues[pull.key]["head"] != (head := self.head(repository, pull.branch)):
                self.issues[pull.key]["head"] = head
                self._touch(pull.key)

    def _of(self, scope):
        return [(key, each) for key, each in list(self.issues.items()) if key.startswith(f"{scope}#")]

    def _issue(self, key):
        issue = self.issues[key]
        shown = {name: value for name, value in issue.items() if name not in ("branch", "head", "merged_by")}
        return shown | ({"pull_request": {"html_url": issue["html_url"]}} if "branch" in issue else {})

    def _comments(self, key):
        return [
            {name: value for name, value in each.items() if name != "event"}
            for each in self.events[key]
            if each["event"] == "commented"
        ]

    def _label_event(self, key, event, name, by):
        self.events[key].append(
            {
                "event": event,
                "id": next(self.ids),
                "actor": {"login": by},
                "label": {"name": name},
                "created_at": self._time(),
            }
        )
        self._touch(key)

    def _time(self, moment=None):
        return f"{moment or self.now():%Y-%m-%dT%H:%M:%SZ}"

    def _stamp(self, by):
        return {"user": {"login": by}, "created_at": (now := self._time()), "updated_at": now}

    def _touch(self, key, event=None):
        self.issues[key]["updated_at"] = self._time()
        event = event or ("pull_request" if "branch" in self.issues[key] else "issues")
        self._hook(
            event, key.partition("#")[0], **{"issue" if event.startswith("issue") else "pull_request": self._issue(key)}
        )

    def _hook(self, event, repository, **payload):
        headers = {"X-GitHub-Event": event, "X-GitHub-Delivery": str(next(self.ids))}
        self.announce({"repository": {"full_name": repository}, **payload}, headers, "X-Hub-Signature-256")
