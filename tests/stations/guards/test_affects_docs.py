import pytest

from stations.guards.affects_docs import may_be_outdated
from tests.support.repos import commit
from tests.support.team import Replies

pytestmark = pytest.mark.quick_check


@pytest.mark.parametrize(
    ("paths", "changed", "is_fix", "expected"),
    [
        (["README.md"], ["a.py"], False, True),
        (["docs/index.html"], ["a.py", "test_a.py"], False, True),
        (["README.md"], ["test_a.py", "README.md"], False, False),
        (["a.py", "AGENTS.md", "LICENSE.md", ".github/pull_request_template.md"], ["a.py"], False, False),
        (["README.md", "history.py"], ["a.py"], True, False),
        (["CHANGES.rst"], ["a.py"], True, True),
        ([".changeset/config.json"], ["a.py"], True, True),
        (["changelog.d/1.txt"], ["a.py", "changelog.d/2.txt"], True, False),
    ],
)
def test_when_the_documentation_may_be_outdated(paths, changed, is_fix, expected):
    assert may_be_outdated(paths, changed, is_fix=is_fix) == expected


@pytest.mark.parametrize(("document", "documenter"), [("README.md", set()), ("CHANGELOG.md", {"build-docs"})])
def test_a_local_bug_gets_no_summary_and_a_documenter_only_for_a_changelog(bench, wire, repo, document, documenter):
    commit(repo, {document: "Text."})
    wire.otherwise = Replies()
    status = bench.run(repo, "bug", passes_gates=True)
    assert (status.status, status.verified) == ("completed", True)
    called = {step.name for step in status.steps if step.usage.calls}
    assert called == {"triage", "analyse", "plan", "build-implement", "build-review"} | documenter
