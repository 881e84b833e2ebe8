"""A ticket's whole life with GitLab as the code host, on a network that loses the first reply to every write."""

from collections import Counter

import pytest

from contracts.tickets.labels import MANAGED
from tests.support.team import CI, REVIEWED

pytestmark = pytest.mark.slow

TRACKERS = ["gitlab", "linear"]  # fixtures' names


@pytest.fixture
def lossy(request, desk, gitlab):
    """A desk whose `proxies` are in front of the tracker and of the code host."""
    tracker = request.getfixturevalue(request.param)
    with gitlab.proxy() as to_gitlab:
        if tracker is gitlab:
            desk = desk(gitlab)
            desk.proxies = [desk.proxy]
        else:
            desk = desk(tracker, gitlab, approvers=[tracker.account("lead"), "lead@code"])
            desk.configure(connections={"code": {"base_url": to_gitlab.url}})
            desk.proxies = [desk.proxy, to_gitlab]
        for each in desk.proxies:
            each.lose_first_replies()
        yield desk


def repeated(things):
    return [each for each, times in Counter(things).items() if times > 1]


@pytest.mark.parametrize("lossy", TRACKERS, indirect=True)
def test_a_ticket_is_merged_after_a_ci_repair_and_a_review_round_and_nothing_is_written_twice(lossy, gitlab):
    desk, tracker = lossy, lossy.tracker
    pull = desk.to_the_pull_request()
    assert not gitlab.run_ci(pull, CI)
    desk.settle()
    assert "AssertionError: add has no docstring" in desk.prompts()
    assert "forge:ci-pending" in tracker.labels(desk.key)  # GitLab still shows the failed pipeline as the head's

    assert gitlab.run_ci(pull, CI)
    desk.settle()
    assert gitlab.awaited(pull.key) == ["lead"]
    gitlab.review(pull.key, "Name them left and right.", "calc.py", 1)
    gitlab.judge(pull.key, "", approves=False)
    desk.settle()
    assert gitlab.read(desk.repository, pull.branch, "calc.py") == REVIEWED

    assert gitlab.run_ci(pull, CI)
    desk.settle()
    assert (gitlab.awaited(pull.key), "forge:review-pending" in tracker.labels(desk.key)) == (["lead"], True)
    gitlab.judge(pull.key, "", approves=True)
    gitlab.merge(pull.key)
    assert desk.settle().status == "completed"
    assert gitlab.read(desk.repository, "trunk", "calc.py") == REVIEWED
    assert (tracker.labels(desk.key), tracker.is_open(desk.key)) == ([MANAGED], False)

    assert [desk.model.asked.count(each) for each in ("CI fails on the pull request", "# Open review threads")] == [
        1,
        1,
    ]
    assert (len(gitlab.pulls(desk.repository)), len(gitlab.replies(pull.key))) == (1, 1)
    assert [len(desk.said(each)) for each in ("First plan.", "Forge: completed")] == [1, 1]
    assert repeated(tracker.comments(desk.key)) == repeated(gitlab.comments(pull.key)) == gitlab.quick_actions == []
    assert all(len(each.lost) >= 5 for each in desk.proxies)
    creates = [each for each in gitlab.requests if each.method == "POST" and each.path.endswith(("notes", "requests"))]
    creates += [each for each in tracker.requests if b"commentCreate" in each.body]
    assert repeated((each.path, each.body) for each in creates) == []  # so no twin was made and then removed
