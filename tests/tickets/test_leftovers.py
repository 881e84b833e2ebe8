"""What a cancelled or replaced run leaves behind."""

import pytest

from contracts.tickets.labels import MANAGED
from tests.support.loopback import Response
from tests.support.wire import finish

pytestmark = pytest.mark.slow


def test_a_cancelled_feature_closes_its_proposals_and_tickets_once_on_a_bad_network(desk, gitea):
    proposals = gitea.repository("proposals", {"README.md": "Proposals."})
    desk = desk(gitea, proposals=proposals)
    desk.model.on("into epics", finish(items=[{"title": title, "text": "Do."} for title in ("Sums", "Charts")]))
    tasks = [("Add", "E1"), ("Draw", "E2"), ("Colour", "E2")]
    desk.model.on("into tasks", finish(items=[{"title": title, "text": "Do.", "epic": epic} for title, epic in tasks]))
    desk.model.on("You are the implementer", finish("blocked", "Which way?"))
    desk.file("Everything", labels=["feature"])
    for _ in range(4):
        desk.say("/forge approve")
    tickets = {title: key for key, title in gitea.tickets(desk.repository).items()}
    gitea.say(tickets["Draw"], "I have started on this.")
    gitea.set_open(tickets["Colour"], False)

    desk.proxy.lose_first_replies()
    assert desk.say("/forge cancel").status == "cancelled"
    desk.wait(desk.services.notifier.update(desk.state.spec.run_id))

    assert {title for title, key in tickets.items() if gitea.is_open(key)} == {"Everything", "Charts", "Draw"}
    pulls = [each.key for each in gitea.pulls(proposals)]
    assert [gitea.is_open(key) for key in pulls] == [False, False]
    for key in (*pulls, tickets["Sums"], tickets["Add"]):
        assert len(gitea.said(key, "was cancelled")) == 1
    (summary,) = desk.said("what became of the work")
    assert [line.partition("): ")[2] for line in summary.splitlines()[2:]] == [
        *["Closed."] * 3,
        "Left open, because one of its tasks is.",
        "Closed.",
        "Left open, because people have taken it up.",
    ]
    assert desk.said("This was cancelled by `lead`.")
    assert sum(method == "PATCH" and b"closed" in body for method, _, body in desk.proxy.lost) == 4


def test_a_new_run_closes_the_pull_request_that_an_earlier_one_could_not(desk, github):
    desk = desk(github)
    first = desk.to_the_pull_request()

    def refuse_to_close(request, forward):
        return Response(403, {"message": "No."}) if b'"closed"' in request.body else forward()

    desk.proxy.meddle = refuse_to_close
    github.unlabel(desk.key, MANAGED)
    assert desk.settle().status == "cancelled"
    assert github.is_open(first.key) and desk.said("please close it by hand")

    desk.proxy.meddle = lambda request, forward: forward()
    github.label(desk.key, MANAGED)
    desk.settle()
    desk.say("/forge approve")
    assert [github.is_open(each.key) for each in github.pulls(desk.repository)] == [False, True]
