"""What a team does on a provider, the same way for each, so that one story can be played on any of them."""

import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from adapters.providers.markup import OPENING
from contracts.tickets.providers import scope_of
from tests.support import lossy
from tests.support.loopback import Response
from tests.support.repos import CALCULATOR, commit, git


class Pull(NamedTuple):
    key: str
    branch: str
    title: str
    body: str

    @property
    def repository(self):
        return scope_of(self.key)


def without_opening(description):
    """A description without the hidden line that opens Forge's part."""
    return (description or "").replace(f"{OPENING}\n\n", "")


class People:
    """There are three accounts: `lead` may write, `outsider` may only read, and `forge-bot` is Forge's.

    `grant(scope, account, right)` sets an account's right to "write", "read" or None.
    """

    # How a provider differs. The conformance suite asks these, and never for a provider's name.
    project_key = None  # the scope of its tickets, if that is no repository
    has_reactions = True
    shows_editor = False  # it says who last changed a description
    shows_own_rights = True  # an account can learn that it may not write without trying to
    refuses_twins = False  # a second comment with the same marker is not made
    more_than_a_page = 11
    site = None  # the address that people use, if a proxy is in front

    def account(self, name):
        """As the adapter and the settings name it."""
        return name

    def new_scope(self, *, with_code):
        return self.project_key or self.repository("shop", CALCULATOR)

    def proxy(self):
        proxy = lossy.Proxy(self)
        self.site = proxy.url
        return proxy

    def shrink_pages(self, proxy):
        """Call it before the adapter reads a list. Returns how many items are then more than a page."""
        return self.more_than_a_page

    def is_write(self, request):
        return lossy.is_write(request)

    def rate_limit(self, seconds):
        """The reply with which it tells a client to wait."""
        return Response(429, b"Retry later", {"retry-after": str(seconds)})

    def error_in_a_200(self, message):
        """The reply with which it, or a gateway in front of it, reports a failure that may pass."""
        return Response(200, {"errors": [{"message": message}]})

    def comments(self, key):
        """Forge's, without their markers."""
        return [re.sub(r"\s*<!-- forge:\w+ -->$", "", each) for each in self.bodies(key)]

    def said(self, key, words):
        return [each for each in self.comments(key) if words in each]

    def head(self, repository, branch):
        return git("/", "ls-remote", self.clone_url(repository), f"refs/heads/{branch}").partition("\t")[0]

    @contextmanager
    def checkout(self, repository, branch):
        with tempfile.TemporaryDirectory() as folder:
            git(folder, "clone", "--quiet", self.clone_url(repository), ".")
            known = git(folder, "branch", "--remotes", "--list", f"origin/{branch}")
            git(folder, "checkout", "--quiet", *([branch] if known else ["-b", branch]))
            yield Path(folder)

    def push(self, repository, branch, files):
        with self.checkout(repository, branch) as folder:
            commit(folder, files)
            git(folder, "push", "--quiet", "origin", branch)
            return git(folder, "rev-parse", "HEAD")

    def read(self, repository, branch, path):
        with self.checkout(repository, branch) as folder:
            return (folder / path).read_text()

    def run_ci(self, pull, program):
        """Runs a real program on the branch, and reports its result as the check `ci`."""
        with self.checkout(pull.repository, pull.branch) as folder:
            ran = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True, text=True)
            self.report(
                pull.repository,
                git(folder, "rev-parse", "HEAD"),
                "ci",
                "failure" if ran.returncode else "success",
                ran.stderr[-120:],
            )
        return ran.returncode == 0
