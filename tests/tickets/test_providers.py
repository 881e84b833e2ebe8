"""What is particular to one provider."""

import json
import uuid
from base64 import b64encode
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from hypothesis import given
from hypothesis import strategies as st

from adapters.providers import webhooks
from adapters.providers.github.connection import api_root
from adapters.providers.github.uploads import uploads_in
from adapters.providers.http import Api
from adapters.providers.jira import adf
from adapters.providers.markup import mentions_forge
from common.markdown import inert
from contracts.errors import NoConnection, ProviderRefusal, TransientError
from contracts.settings.projects import ConnectionSettings
from contracts.tickets.providers import MAX_IMAGES, NewTicket
from forge.setup.doctor import Doctor
from tests.support.actions_runner import ActionsRunner
from tests.support.common import SPECS, needs_specs
from tests.support.conformance import behind_a_proxy
from tests.support.loopback import Response
from tests.support.standin import document_errors

TEAM_UNITS = ["repo.code", "repo.issues", "repo.pulls", "repo.actions"]
WORKFLOW = """
on: { push: { paths-ignore: [a.txt] } }
jobs:
  lint: { runs-on: linux, steps: [{ run: lint }] }
  test: { runs-on: linux, steps: [{ run: test }] }
"""
PIECES = [
    "# ",
    "- ",
    "1. ",
    "> ",
    "- [ ] ",
    "```\n",
    "\n",
    "\n\n",
    "  ",
    "| a | b |\n|-|-|\n",
    "|",
    "**",
    "`",
    "word",
    "[x](http://a.example)",
    "![i](x)",
    "<b>",
    "---",
    "~~",
]


def test_a_github_app_renews_its_token_for_the_api_and_for_git(desk, github, monkeypatch):
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    monkeypatch.setenv("APP_KEY", pem.decode())
    github.app_key, github.bot, github.token_life = key.public_key(), "forge[bot]", timedelta(minutes=1)
    desk = desk(
        github,
        settings={
            "connections": {
                "work": {"token_env": None, "app_id": 7, "installation_id": 9, "private_key_env": "APP_KEY"}
            }
        },
    )
    desk.file()
    before, github.token_life = github.tokens, timedelta(hours=1)
    assert desk.say("/forge approve").pull_request and github.tokens != before
    github.requests.clear()
    assert desk.wait(desk.services.connections["work"].probe("acme/shop")) == "forge[bot] may write to acme/shop"
    assert len(github.requests) == 1


def test_a_rate_limit_that_names_no_time_lasts_a_minute(github, runner):
    github.interrupt.append(Response(429, {"message": "No."}))
    with behind_a_proxy(github, runner, with_code=False) as provider, pytest.raises(TransientError) as limited:
        provider.adapter.me()
    assert limited.value.retry_after_seconds == 60


def test_text_is_sent_as_ascii_since_gitea_damages_characters_in_a_long_body(github, runner):
    with behind_a_proxy(github, runner, with_code=False) as provider:
        provider.adapter.comment(provider.key, "合計 😀", "a" * 20)
    assert (provider.proxy.requests[-1].body.isascii(), github.comments(provider.key)) == (True, ["合計 😀"])


def test_a_reader_in_a_gitea_organisation_is_no_approver(desk, gitea):
    gitea("POST", "/orgs", {"username": "acme"})
    gitea("POST", "/orgs/acme/repos", {"name": "shop", "private": True})
    team = gitea(
        "POST",
        "/orgs/acme/teams",
        {
            "name": "readers",
            "permission": "read",
            "includes_all_repositories": True,
            "units": ["repo.code", "repo.issues", "repo.pulls"],
        },
    )
    gitea("PUT", f"/teams/{team['id']}/members/outsider")
    desk = desk(gitea, tickets=["acme/shop"])
    project = desk.services.connections.project("shop")

    def standings():
        return [desk.wait(project.trust.on_tracker("acme/shop").level_of(each)) for each in ("lead", "outsider")]

    gitea.grant("acme/shop", "forge-bot", "write")
    assert standings() == ["outsider", "outsider"]
    with pytest.raises(ProviderRefusal, match="List the project's approvers"):
        desk.wait(project.trust.require_approvers())
    gitea.grant("acme/shop", "forge-bot", "admin")
    assert standings() == ["approver", "outsider"]


def diagnosis(desk, part):
    async def examine():
        project = desk.services.settings.projects["shop"]
        return [each async for each in Doctor(desk.app).examine_project("shop", project) if each.part == part]

    return desk.wait(examine())[-1]


def test_teams_forks_conflicts_and_actions_logs_in_a_gitea_organisation(desk, gitea):
    org = f"org-{uuid.uuid4().hex[:6]}"
    repository = f"{org}/shop"
    gitea("POST", "/orgs", {"username": org})
    gitea("POST", f"/orgs/{org}/repos", {"name": "shop", "default_branch": "trunk"})

    def team(name, permission, member):
        rights = {"permission": permission, "includes_all_repositories": True, "units": TEAM_UNITS}
        path = f"/teams/{gitea('POST', f'/orgs/{org}/teams', {'name': name, **rights})['id']}/members"
        gitea("PUT", f"{path}/{member}")
        return path

    team("bots", "write", "forge-bot")
    leads = team("Leads", "write", "lead")
    head = gitea.push(repository, "trunk", {".gitea/workflows/ci.yml": WORKFLOW, "a.txt": "one\n"})
    desk = desk(gitea, approvers=[f"@{org}/leads", f"@{org}/typo@work", "laed"])
    desk.configure(projects={"shop": {"repositories": [repository]}})
    project = desk.services.connections.project("shop")
    host = project.host

    assert "Add the account to the team" in diagnosis(desk, "approvers").detail
    gitea("PUT", f"{leads}/forge-bot")
    assert f"lists @{org}/typo@work, laed," in diagnosis(desk, "approvers").detail
    trust = project.trust.on_host(repository)
    assert [desk.wait(trust.level_of(each)) for each in ("lead", "outsider")] == ["approver", "outsider"]
    assert list(map(host.mention, trust.approvers_to_mention())) == [f"@{org}/leads", f"@{org}/typo", "@laed"]

    runner = ActionsRunner(gitea, repository)
    for _ in range(2):
        runner.fail_next_job(lambda task: f"{task['context']['job']} broke")
    with pytest.raises(ProviderRefusal, match="a team with administrator access"):
        desk.wait(host.probe_ci(repository))
    team("admins", "admin", "forge-bot")
    assert desk.wait(host.probe_ci(repository)) == "it reads statuses and Actions logs"
    logs = [desk.wait(host.log(repository, each.job)) for each in desk.wait(host.checks(repository, head))]
    assert [each.split()[1:] for each in logs] == [["lint", "broke"], ["test", "broke"]]

    def edit(where, by, text):
        path = f"/repos/{where}/contents/a.txt"
        gitea("PUT", path, {"sha": gitea("GET", path)["sha"], "content": b64encode(text).decode()}, by=by)

    fork = gitea("POST", f"/repos/{repository}/forks", {"name": org}, by="outsider")["full_name"]
    edit(fork, "outsider", b"theirs\n")
    edit(repository, "lead", b"ours\n")
    key = gitea.propose(repository, "outsider:trunk", "Theirs", by="outsider")
    number = key.rpartition("#")[2]
    for allowed in (False, True):
        gitea("PATCH", f"/repos/{repository}/pulls/{number}", {"allow_maintainer_edit": allowed}, by="outsider")
        pull = desk.wait(host.pull(key))
        assert (pull.branch, pull.head_repository, pull.head_branch, pull.may_push) == (None, fork, "trunk", allowed)
    assert desk.wait(host.request_review(key, [f"@{org}/leads"])) == []
    pull = desk.wait(host.pull(key))
    assert (pull.has_conflicts, pull.reviewers) == (True, (f"@{org}/Leads",))

    gitea("PATCH", "/user/settings", {"hide_email": True}, by="outsider")
    assert "@noreply." in desk.wait(host.identity("outsider")).email
    gitea("PATCH", "/user/settings", {"hide_email": False}, by="outsider")


def test_giteas_history_goes_on_past_a_page_whose_entries_are_all_hidden(desk, gitea):
    desk = desk(gitea)
    gitea.push(desk.repository, "mine", {"new.txt": "line\n" * 25})
    key = gitea.propose(desk.repository, "mine", "Mine")
    inline = [{"path": "new.txt", "new_position": line, "body": "Why?"} for line in range(1, 8)]
    gitea("POST", f"/repos/{desk.repository}/pulls/1/reviews", {"event": "COMMENT", "comments": inline})
    gitea.say(key, "Last.")
    gitea.shrink_pages(desk.proxy)
    host = desk.services.connections["work"]
    assert [each.text for each in desk.wait(host.history(key))] == ["Last."]
    assert [each.kind for each in desk.wait(host.reviews(key))] == ["review", *["inline"] * 7]


def test_github_is_heard_past_a_full_page_that_has_not_changed(desk, github):
    desk = desk(github)
    github.page_items = 100
    key = github.open(desk.scope, "Busy")
    for count in (100, 1):
        for _ in range(count):
            github.say(key, "More.")
        comments = desk.wait(desk.services.connections["work"].comments(key))
    assert len(comments) == 101


def test_teams_forks_conflicts_and_blocking_reviews_on_github(desk, github):
    github.teams["acme/leads"] = ["lead"]
    desk = desk(github, approvers=["@acme/leads"], contributors=["@acme/typo"])
    project = desk.services.connections.project("shop")
    trust = project.trust.on_tracker(desk.scope)
    assert [desk.wait(trust.level_of(each)) for each in ("lead", "outsider")] == ["approver", "outsider"]
    assert "lists @acme/typo," in diagnosis(desk, "approvers").detail
    assert desk.wait(project.host.identity("outsider")) == ("outsider", "7+outsider@users.noreply.127.0.0.1")

    fork = github.repository("fork", {"a.txt": "one\n"})
    key = github.propose(desk.repository, "trunk", "Theirs", fork=fork, mergeable=None)
    pull = desk.wait(project.host.pull(key))
    assert (pull.head_repository, pull.may_push, pull.has_conflicts) == (fork, False, None)
    github.issues[key] |= {"mergeable": False, "maintainer_can_modify": True}
    desk.wait(project.host.request_review(key, trust.approvers_to_mention()))
    pull = desk.wait(project.host.pull(key))
    assert (pull.may_push, pull.has_conflicts, pull.reviewers) == (True, True, ("@acme/leads",))
    for author in ("outsider", "lint[bot]"):
        github.judge(key, "No.", approves=False, by=author)
    reviews = desk.wait(project.host.reviews(key))
    assert [(each.requests_changes, each.by_bot) for each in reviews] == [(False, False), (False, True)]


def test_a_fine_grained_token_follows_ci_through_actions_and_doctor_says_what_a_token_lacks(desk, github):
    desk = desk(github)
    host = desk.services.connections["work"]
    github.check_run(desk.repository, "a" * 40, "test", "failure", log="It broke.")
    github.check_run(desk.repository, "a" * 40, "lint", None, suite=2)
    through_checks = desk.wait(host.checks(desk.repository, "a" * 40))
    assert diagnosis(desk, "ci").detail.endswith("it may change workflows")

    github.scopes = "repo"
    assert diagnosis(desk, "ci").ok
    github.push(desk.repository, "trunk", {".github/workflows/ci.yml": WORKFLOW})
    with pytest.raises(ProviderRefusal, match="Give the token the workflow scope"):
        desk.wait(host.probe_ci(desk.repository))

    github.scopes, github.denied = None, ["check-runs"]
    assert desk.wait(host.checks(desk.repository, "a" * 40)) == through_checks
    assert desk.wait(host.log(desk.repository, through_checks[-1].job)) == "It broke."
    assert all(each in desk.wait(host.probe_ci(desk.repository)) for each in ("not the checks of", "Workflows: write"))
    github.denied += ["actions"]
    failed = diagnosis(desk, "ci")
    assert (failed.ok, "may not read Actions" in failed.detail) == (False, True)


def test_jiras_required_fields_come_from_the_settings_or_the_parent_or_are_asked_for(desk, jira, github):
    desk = desk(jira, github)
    jira.required = {"components": "Components", "reporter": "Reporter", "customfield_1": "Team"}
    parent = jira.open("SHOP", "Parent", components=[{"id": "5", "name": "Billing", "self": "https://a.example"}])
    new = NewTicket(parent, "task", "Child", "Do it.", "a" * 20)
    with pytest.raises(ProviderRefusal, match=r"need Team \(customfield_1\)\. Fill that in on SHOP-1"):
        desk.wait(desk.services.connections["work"].create_ticket(new))
    desk.configure(connections={"work": {"ticket_fields": {"Team": {"value": "Shop"}}}})
    child = jira.issues[desk.wait(desk.services.connections["work"].create_ticket(new)).key]
    assert [child[each] for each in jira.required] == [[{"id": "5"}], {"accountId": "forge-bot"}, {"value": "Shop"}]
    assert diagnosis(desk, "approvers").ok


def test_images_past_the_limit_or_on_another_site_are_named_and_not_fetched(desk, github):
    desk = desk(github)
    github.site = desk.proxy.url
    key = github.open(desk.scope, "Look", f"![]({github.url}/user-attachments/assets/{uuid.uuid4()})")
    for _ in range(MAX_IMAGES + 1):
        github.attach(key, "shot.png", b"\xff\xd8\xff")
    images = desk.wait(desk.services.connections["work"].images(key, [key], []))
    assert (len(images), list(images.left_out.values())) == (5, ["it is on another site", "only the first 5 are read"])
    assert sum("user-attachments" in each.path for each in desk.proxy.requests) == 5
    text = '<img width=9 src="https://a.example/api/v3/user"> <!-- ![](https://a.example/hidden.png) -->'
    assert [(each.name, each.url) for each in uploads_in(text, "https://a.example")] == [("user", None)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((each, True) for each in ("@forge stop", "Thanks, @Shop-Bot.", "- ask **@shop-bot**", "請@forge看")),
        *((each, False) for each in ("> @forge", "`@forge`", "```\n@forge\n```", "<!-- @forge -->", inert("@forge"))),
        *((each, False) for each in ("@forger", "@forge-team", "@forge/core", "me@forge.example", "/@forge")),
    ],
)
def test_a_mention_counts_outside_quotes_and_code(text, expected):
    assert mentions_forge(text, "shop-bot[bot]") == expected
    if "shop-bot" not in text.lower() and "<!--" not in text:
        assert adf.mentions_forge(adf.to_document(text, "a" * 20), "712020:id") == expected


def test_a_green_job_does_not_hide_a_red_one_of_the_same_name(desk, github):
    desk = desk(github)
    for suite, conclusion in enumerate(("cancelled", "failure", "success")):
        github.check_run(desk.repository, "a" * 40, "test", conclusion, suite=suite)
    assert [each.state for each in desk.wait(desk.services.connections["work"].checks(desk.repository, "a" * 40))] == [
        "failed",
        "passed",
    ]


def test_a_certificate_file_that_is_missing_is_named_as_the_cause(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(NoConnection, match="Check SSL_CERT_FILE"):
        Api("work", ConnectionSettings(kind="github", token_env="TOKEN"), "http://127.0.0.1:9", None)


def test_githubs_api_is_found_from_the_address_that_people_know():
    urls = ["https://github.com", "https://api.github.com", "https://acme.ghe.com", "https://git.example.com"]
    assert list(map(api_root, urls)) == [
        *["https://api.github.com"] * 2,
        "https://api.acme.ghe.com",
        "https://git.example.com/api/v3",
    ]


@pytest.mark.slow
@needs_specs
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_markdown_becomes_a_valid_document_that_keeps_its_marker(markdown):
    document = adf.to_document(inert(markdown), "a" * 20)
    assert (document_errors(document), adf.to_markdown(document)[1]) == ([], "a" * 20)
    assert ("word" in json.dumps(document)) == ("word" in markdown)


@needs_specs
def test_every_sample_webhook_is_ingested():
    kinds = {}
    for path in SPECS.glob("*/webhooks/*.json"):
        if (provider := path.parts[-3]) in ("github", "jira"):
            hint = webhooks.delivery_of(
                "it", provider, {"x-github-event": path.name.partition(".")[0]}, path.read_bytes()
            ).hint
            kinds.setdefault(hint and hint.kind, []).append(path.stem)
            assert hint is None or hint.key.rpartition("#")[2] in json.dumps(json.loads(path.read_bytes()))
    assert sorted(kinds[None]) == ["ping", "server-comment-created"]  # Jira Server names no issue there
    assert {name: len(found) for name, found in kinds.items()} == {None: 2, "ticket": 25, "pull": 10, "commit": 6}
