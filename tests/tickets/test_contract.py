"""One contract, for every adapter: real Gitea, the stand-ins, and with --live an account of your own.

A live run reads the project that FORGE_LIVE_PROJECT names from your settings, and writes to the ticket
FORGE_LIVE_TICKET. Use ones that are there to be written on.
"""

import os
import uuid
from types import SimpleNamespace

import pytest

from adapters.providers import Connections
from contracts.errors import ProviderRefusal
from contracts.settings import Settings
from contracts.tickets.labels import MANAGED
from contracts.tickets.providers import NewTicket, scope_of
from forge.application import Application
from forge.configuration import find_configuration
from tests.support.desk import connect
from tests.support.repos import CALCULATOR

LIVE = pytest.param("live", marks=pytest.mark.live)
TRACKERS, HOSTS = ["gitea", "github", "jira", LIVE], ["gitea", "github"]
MARKDOWN = (
    "## Plan\n\n| a | b |\n| --- | --- |\n|  | Größe 合計 |\n\n- one\n  - two\n-\n\n> quoted\n\n"
    "```py\nx = a_b * 2\n```\n\n1. **`both`**"
)


@pytest.fixture
def side(request, runner):
    if request.param == "live":
        if "FORGE_LIVE_TICKET" not in os.environ:
            pytest.skip("FORGE_LIVE_TICKET names no ticket")
        connections, people = Application(find_configuration(None)).services.connections, None
        adapter, key = connections.project(os.environ["FORGE_LIVE_PROJECT"]).tracker, os.environ["FORGE_LIVE_TICKET"]
    else:
        people, environment = request.getfixturevalue(request.param), {}
        connections = Connections(
            Settings.model_validate({"connections": {"it": connect(people, "it", environment)}}), environment
        )
        adapter, key = (
            connections["it"],
            people.open("SHOP" if people.kind == "jira" else people.repository("shop", CALCULATOR), "Fix add"),
        )
    yield SimpleNamespace(adapter=adapter, people=people, key=key, scope=scope_of(key), wait=runner.run)
    runner.run(connections.close())


def marker():
    return uuid.uuid4().hex[:20]


@pytest.mark.parametrize("side", TRACKERS, indirect=True)
def test_a_comment_is_found_by_its_marker_edited_and_removed(side):
    adapter, key, wait, mark = side.adapter, side.key, side.wait, marker()

    def own():
        return [each for each in wait(adapter.comments(key)) if each.marker == mark]

    wait(adapter.probe(side.scope))
    wait(adapter.comment(key, MARKDOWN, mark))
    (posted,) = own()
    assert posted.author == wait(adapter.me())
    assert all(each in posted.text for each in ("## Plan", "Größe 合計", "x = a_b * 2", "> quoted"))
    wait(adapter.edit_comment(key, posted.id, "Again.", mark))
    assert [each.text for each in own()] == ["Again."]
    for _ in range(2):
        wait(adapter.remove_comment(key, posted.id))
    assert own() == []


@pytest.mark.parametrize("side", TRACKERS, indirect=True)
def test_a_child_is_found_at_once_labelled_and_closed(side):
    adapter, wait = side.adapter, side.wait
    new = NewTicket(side.key, "task", "A child", "Do it.", marker())
    assert wait(adapter.find_ticket(new)) is None
    child = wait(adapter.create_ticket(new)).key
    assert wait(adapter.find_ticket(new)).key == child
    wait(adapter.relabel(child, ["forge:ci-pending", "forge:blocked"], []))
    wait(adapter.relabel(child, [], ["forge:blocked", "forge:never-there"]))
    changes = [(each.kind, each.text) for each in wait(adapter.history(child)) if each.text.startswith("forge:")]
    assert (len(changes), changes[-1]) == (3, ("unlabelled", "forge:blocked"))
    wait(adapter.move(child, "done", "Done"))
    issue = wait(adapter.ticket(child))
    assert (issue.title, issue.open, [each for each in issue.labels if ":" in each]) == (
        "A child",
        False,
        ["forge:ci-pending"],
    )
    with pytest.raises(ProviderRefusal):
        wait(adapter.ticket(f"{child}99999"))


@pytest.mark.parametrize("side", TRACKERS[:3], indirect=True)
def test_history_is_whole_and_in_order_and_polls_see_what_concerns_forge(side):
    adapter, people, wait = side.adapter, side.people, side.wait
    assert not any(
        each.concerns_forge for each in wait(adapter.changed(side.scope, None))
    )  # the label does not exist yet
    count = 55 if people.kind == "gitea" else 11
    for number in range(count):
        people.say(side.key, f"/forge skip-gate a_b*{number}\nsecond line", "outsider")
    people.label(side.key, MANAGED)
    *comments, label = wait(adapter.history(side.key))
    assert [each.text for each in comments] == [
        f"/forge skip-gate a_b*{number}\nsecond line" for number in range(count)
    ]
    assert (label.kind, label.text, label.author, comments[0].author, comments[0].edited) == (
        "labelled",
        MANAGED,
        "lead",
        "outsider",
        False,
    )
    assert wait(adapter.comments(side.key)) == comments
    for seconds in (None, 60):
        assert [(each.hint.key, each.concerns_forge) for each in wait(adapter.changed(side.scope, seconds))] == [
            (side.key, True)
        ]


@pytest.mark.parametrize("side", HOSTS, indirect=True)
def test_a_pull_request_from_opening_to_merging(side):
    adapter, people, wait, repository, mark = side.adapter, side.people, side.wait, side.scope, marker()
    assert [wait(adapter.may_write(repository, each)) for each in ("lead", "outsider")] == [True, False]
    head = people.push(repository, "forge/x", {"new.txt": "one\ntwo\n"})
    assert wait(adapter.pulls_from(repository, "forge/x", "trunk")) == [] == wait(adapter.checks(repository, head))

    def open_it():
        return wait(
            adapter.open_pull(
                repository, "forge/x", wait(adapter.default_branch(repository)), "X", "Body.", mark, draft=False
            )
        )

    old = open_it()
    with pytest.raises(ProviderRefusal, match="already exists"):
        open_it()
    people.set_open(old.key, False)
    key = open_it().key
    assert [each.key for each in wait(adapter.pulls_from(repository, "forge/x", "trunk")) if each.state == "open"] == [
        key
    ]
    for name, state in (("a", "failure"), ("b", "error"), ("a", "success"), ("c", "pending")):
        people.report(repository, head, name, state)
    assert [(each.name, each.state) for each in wait(adapter.checks(repository, head))] == [
        ("a", "passed"),
        ("b", "failed"),
        ("c", "pending"),
    ]

    people.review(key, "Why?", "new.txt", 2)
    (asked,) = [each for each in wait(adapter.reviews(key)) if each.kind == "inline"]
    for _ in range(2):
        wait(adapter.reply(key, asked.thread, "Because.", mark))
    first, twin = [each for each in wait(adapter.reviews(key)) if each.marker == mark]
    assert (asked.location, first.thread) == ("new.txt:2", asked.thread)
    wait(adapter.remove_comment(key, twin.id))
    assert len(people.replies(key)) == 1
    wait(adapter.update_pull(key, "Another.", mark))
    people.merge(key)
    pull = wait(adapter.pull(key))
    assert (pull.state, pull.merged_by, pull.branch, pull.head, pull.body) == (
        "merged",
        "lead",
        "forge/x",
        head,
        "Another.",
    )
