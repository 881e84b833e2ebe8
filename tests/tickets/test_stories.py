"""From a label to a merge, with real processes: `forge up`, Temporal, and Gitea or the stand-ins."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from contracts.tickets.labels import MANAGED
from tests.support import stories
from tests.support.desk import SECRET, connect
from tests.support.lossy import Proxy, Relay
from tests.support.repos import CALCULATOR
from tests.support.stories import start_up, until
from tests.support.team import Replies
from tests.support.wire import finish


@pytest.mark.timeout(600)
def test_a_task_ends_the_same_by_webhook_by_polling_and_by_both_on_a_bad_network(forge, own_home, wire, gitea):
    """The bad network leads to an organisation, with a team as its approvers, branch protection and a code owner."""
    wire.otherwise = Replies()
    ways = {"webhook": 0, "polling": 4, "lossy": 6}  # seconds between polls
    repositories = {name: gitea.repository(name, CALCULATOR) for name in ("webhook", "polling")}
    repositories["lossy"], leads = gitea.organisation(CALCULATOR)
    with Proxy(gitea) as proxy, Relay(None) as relay:
        proxy.lose_first_replies()
        forge.configure(
            connections={
                name: connect(gitea, name, forge.env, proxy.url if name == "lossy" else None) for name in ways
            },
            projects={
                name: {"tracker": name, "repositories": [repositories[name]], "poll_seconds": seconds}
                for name, seconds in ways.items()
            },
        )
        forge.configure(projects={"lossy": {"approvers": [leads]}})
        _, address = start_up(forge)
        relay.target = f"{address}/api/v1/webhooks/lossy"
        gitea.send_webhooks(repositories["lossy"], relay.url, SECRET)
        gitea.send_webhooks(repositories["webhook"], f"{address}/api/v1/webhooks/webhook", SECRET)

        def story(way):
            repository, owner = repositories[way], "outsider" if way == "lossy" else None
            return stories.task(gitea, gitea, repository, repository, in_plain_words=True, code_owner=owner)

        with ThreadPoolExecutor(len(ways)) as team:
            ended = list(team.map(story, ways))

    left = [stories.what_is_left(gitea, gitea, *each) for each in ended]
    (told,) = left[2]["pull"]
    assert "`outsider` has requested changes" in told and f"Over to you, {leads}." in told
    assert stories.OWNERS_WORDS not in str(wire.requests)
    left[2] |= {"pull": [], "ticket": [each.replace(leads, "@lead") for each in left[2]["ticket"]]}
    assert left[1:] == left[:1] * 2
    assert [each.splitlines()[0] for each in left[0]["ticket"]] == [
        "**Forge: completed.**",
        "## Plan",
        "> Why this way?",
        "Forge took that as feedback, and will post a new version.",
        "## Plan, version 2",
        "That reads as an approval. Plain words never approve, so an approver must write `/forge approve`.",
        f"Forge opened [_#2]({gitea.url}/_/pulls/2).",
    ]
    assert (left[0]["open"], left[0]["pull"], len(left[0]["replies"])) == (False, [], 1)
    assert "`lead` approved the plan" in left[0]["body"][0] and "**Passed:** `python3 -m unittest" in left[0]["body"][0]
    assert [len(gitea.pulls(each)) for each in repositories.values()] == [1] * 3
    assert {path.rpartition("/")[2] for _, path, _ in proxy.lost} >= {
        "comments",
        "labels",
        "pulls",
        "reactions",
        "requested_reviewers",
        "reviews",
        "git-receive-pack",
    }
    verdicts = {each["verdict"] for each in forge.json("timeline", ended[2][0])}
    assert {"accepted", "duplicate"} <= verdicts


def test_a_write_that_lacked_permission_is_replayed_with_no_model_call(forge, own_home, wire, gitea):
    wire.otherwise, repository = Replies(), gitea.repository("shop", CALCULATOR)
    forge.env["FORGE_OPERATOR_TOKEN"] = "operator-token-1"
    forge.configure(
        connections={"work": connect(gitea, "work", forge.env)},
        projects={"shop": {"tracker": "work", "repositories": [repository], "poll_seconds": 2}},
    )
    _, address = start_up(forge)
    api = httpx.Client(
        base_url=f"{address}/api/v1", headers={"Authorization": "Bearer operator-token-1"}, trust_env=False, timeout=60
    )
    key = gitea.open(repository, "Fix add", labels=[MANAGED])
    run = f"/runs/{key.replace('#', '%23')}"
    until(lambda: "forge:plan-pending" in gitea.labels(key))
    assert api.get(run).json()["waits_for"] == "an approver"
    gitea.grant(repository, "forge-bot", "read")
    assert "may not write" in forge("doctor", expect=2).stdout

    refused = api.post(f"{run}/commands", json={"name": "approve", "artifact": "0" * 64})
    assert (refused.status_code, "not what is now waiting" in refused.text) == (409, True)
    assert api.post(f"{run}/commands", json={"name": "approve"}).status_code == 200
    until(lambda: api.get(run).json()["pause"] == "effect" and gitea.said(key, "## Blocked"))
    (failed,) = [
        each for each in forge.json("effect", "list", key) if each["status"] == "failed" and each["effect"]["step"]
    ]
    calls = len(wire.requests)
    assert api.post(f"/effects/{failed['id']}/replay").status_code == 503

    gitea.grant(repository, "forge-bot", "write")
    replayed = forge.json("effect", "replay", failed["id"][:8])
    assert [each["result"] for each in replayed["attempts"]] == ["failed", "failed", "applied"]
    until(lambda: gitea.labels(key) == ["forge:ci-pending", MANAGED])
    assert (len(gitea.pulls(repository)), len(wire.requests)) == (1, calls)

    forge("pause", "--project", "shop")
    gitea.say(key, "/forge cancel")
    assert "paused by" in api.get(run).json()["held"]
    forge("resume", "--project", "shop")
    until(lambda: gitea.said(key, "Forge: cancelled"))
    assert len(api.get(f"{run}/timeline", params={"offset": 3, "limit": 2}).json()) == 2


def test_jira_with_github_on_a_bad_network_creates_each_child_once(forge, own_home, wire, jira, github):
    model = wire.otherwise = Replies()
    model.on("into epics", finish(items=[{"title": "Arithmetic", "text": "Sums."}]))
    model.on(
        "into tasks", finish(items=[{"title": title, "text": "Do it.", "epic": "E1"} for title in ("Add", "Test")])
    )
    first, second = (github.repository(name, CALCULATOR) for name in ("shop", "till"))
    with (
        Proxy(jira) as to_jira,
        Proxy(github) as to_github,
        Relay(None) as from_jira,
        Relay(None) as from_github,
    ):
        to_jira.lose_first_replies()
        to_github.lose_first_replies()
        common = {
            "tracker": "work",
            "code_host": "code",
            "approvers": ["lead"],
            "poll_seconds": 0,
            "statuses": {"started": "In Progress"},
        }
        forge.configure(
            connections={
                "work": connect(jira, "work", forge.env, to_jira.url),
                "code": connect(github, "code", forge.env, to_github.url),
            },
            projects={
                "shop": common | {"repositories": [first], "tickets": ["SHOP"]},
                "till": common | {"repositories": [second], "tickets": ["TILL"]},
            },
        )
        _, address = start_up(forge)
        for name, provider, relay in (("work", jira, from_jira), ("code", github, from_github)):
            relay.target = f"{address}/api/v1/webhooks/{name}"
            provider.send_webhooks(None, relay.url, SECRET)

        key, pull = stories.task(jira, github, "SHOP", first)
        feature = jira.open("TILL", "Sums", None, [MANAGED], kind="Feature")
        for title in ("## PRD", "## Spec", "## Epics", "## Tasks"):
            until(lambda title=title: jira.said(feature, title))
            jira.say(feature, "/forge approve")
        github.merge(until(lambda: github.pulls(second))[0].key)
        until(lambda: jira.said(feature, "Forge: completed"))

    assert list(jira.tickets("").values()) == ["Fix add", "Sums", "Arithmetic", "Add", "Test"]
    assert [jira.issues[f"TILL-{number}"]["parent"] for number in (4, 5)] == ["TILL-3", "TILL-3"]
    assert not any(map(jira.is_open, jira.issues))
    assert [len(jira.comments(key)), len(github.replies(pull.key)), len(jira.links[key]), len(github.pulls(first))] == [
        5,
        1,
        1,
        1,
    ]
    assert len(set(jira.comments(feature))) == len(jira.comments(feature)) == 8
    assert sum(path.endswith("/issue") for _, path, _ in to_jira.lost) == 3
