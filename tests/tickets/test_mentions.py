"""What Forge does when it is mentioned on a person's pull request."""

import pytest

from contracts.errors import BadInput
from runs.creation.request import RunRequest
from tests.support.desk import connect
from tests.support.lossy import Proxy
from tests.support.people import Pull
from tests.support.repos import CALCULATOR, FIX, FIXED, git
from tests.support.stories import start_up, until
from tests.support.team import Replies, at_once, write
from tests.support.wire import finish

READ, IMPLEMENT = "A person wrote this to you on a pull request", "You are the implementer"
WORKING = CALCULATOR | {"calc.py": FIXED}
BROKEN = "def add(a, b):\n    return a * b\n"
TESTS = "import calc; assert calc.add(2, 3) == 5, 'add multiplies'"


def reading(opening):
    comment = opening.partition(READ)[2].partition("# Your task")[0]
    return [finish(asks_for="question" if "?" in comment else "review" if "review" in comment else "change")]


def proposed(desk, github):
    desk = desk(github)
    desk.model.on(READ, reading)
    desk.theirs = github.push(desk.repository, "topic", {"calc.py": BROKEN})
    desk.key = github.propose(desk.repository, "topic", "Title by its author", "Words by its author")
    return desk


def up_to(desk, text, *step):
    desk.host.say(desk.key, text)
    desk.hear()
    for _ in range(2):
        desk.deliver()
    desk.work(*step)


def head(desk):
    return desk.host.head(desk.repository, "topic")


@pytest.mark.timeout(300)
def test_a_failing_pull_request_is_repaired_on_a_bad_network_with_nothing_twice(forge, own_home, wire, gitea):
    model = wire.otherwise = Replies()
    model.on(READ, reading)
    repository = gitea.repository("shop", WORKING)
    theirs = gitea.push(repository, "topic", {"calc.py": BROKEN})
    pull = Pull(gitea.propose(repository, "topic", "Tidy add", "My words."), "topic", "", "")
    assert not gitea.run_ci(pull, TESTS)
    request = gitea.say(pull.key, "@forge-bot please fix CI")
    with Proxy(gitea) as proxy:
        proxy.lose_first_replies()
        forge.configure(
            connections={"work": connect(gitea, "work", forge.env, proxy.url)},
            projects={"shop": {"tracker": "work", "repositories": [repository], "poll_seconds": 2}},
        )
        start_up(forge)
        until(lambda: gitea.said(pull.key, "Forge: completed"))

    _, result = gitea.comments(pull.key)
    with gitea.checkout(repository, "topic") as folder:
        assert (git(folder, "rev-parse", "HEAD^"), (folder / "calc.py").read_text()) == (theirs, FIXED)
        assert git(folder, "log", "-1", "--format=%ae") != "forge@localhost"
        assert result.startswith(f"Forge pushed {git(folder, 'rev-parse', 'HEAD')[:12]}")
    assert "**Proven.**" in result and "test_add" in result
    assert any("add multiplies" in each["messages"][1]["content"] for each in wire.requests)
    assert (gitea.reactions(pull.key, request), gitea.description(pull.key)) == (["eyes"], "My words.")
    assert (gitea.is_open(pull.key), gitea.labels(pull.key), len(gitea.pulls(repository))) == (True, [], 1)
    assert {path.rpartition("/")[2] for _, path, _ in proxy.lost} >= {"comments", "reactions", "git-receive-pack"}


def test_an_outsiders_fork_is_reviewed_unheard_and_pushed_to_only_once_it_allows_that(desk, github):
    desk = desk(github)
    desk.model.on(READ, reading)
    desk.model.on("You are the reviewer", finish(artifact="It subtracts, @all."))
    fork = "outsider/shop"
    git("/", "clone", "--quiet", "--bare", github.clone_url(desk.repository), github.clone_url(fork))
    theirs = github.push(fork, "topic", {"notes.txt": "Mine."})
    git(github.clone_url(desk.repository), "fetch", "--quiet", github.clone_url(fork), "topic:refs/pull/1/head")
    desk.key = github.propose(desk.repository, "topic", "zanzibar", "zanzibar", "outsider", fork=fork)
    assert desk.say("@forge-bot fix zanzibar", "outsider") is None and desk.said("only this project's approvers")
    desk.say("@forge-bot review this")
    assert desk.said("It subtracts") and not desk.said("@all") and "+Mine." in desk.prompts()
    desk.say("@forge-bot fix add")
    assert desk.said("a fork that Forge may not push to") and IMPLEMENT not in desk.model.asked
    github.issues[desk.key]["maintainer_can_modify"] = True
    github.rights[fork] = {github.bot: "write"}
    assert desk.say("@forge-bot fix add").verified
    assert git(github.clone_url(fork), "rev-parse", "topic^") == theirs
    assert not head(desk) and "zanzibar" not in desk.prompts()


def test_a_question_and_a_needless_change_are_answered_and_push_nothing(desk, github):
    desk = proposed(desk, github)
    desk.model.on("what a person wrote to you on this", finish(artifact="It multiplies."))
    desk.model.on(IMPLEMENT, finish(summary="It is right already."))
    github.review(desk.key, "@forge what does this do?", "calc.py", 2)
    assert desk.settle().title == "what does this do?" and len(desk.said("It multiplies.")) == 1
    assert all(each in desk.prompts() for each in ("Words by its author", "written on calc.py:2", "+    return a * b"))
    desk.say("@forge make it right")
    assert "It is right already." in desk.said("nothing to change")[0]
    assert (head(desk), github.labels(desk.key)) == (desk.theirs, [])


def test_a_second_request_commands_and_a_persons_push_are_all_heard_while_it_works(desk, github):
    desk = proposed(desk, github)
    up_to(desk, "@forge fix add", "implement")
    for text in ("@forge rename it too", "/forge status", "/forge rebase", "/forge cancel"):
        github.say(desk.key, text)
    desk.hear()
    for _ in range(4):
        desk.deliver()
    assert desk.settle().status == "cancelled" and len(desk.states) == 1
    for words in ("is still working on an earlier request", "that Forge opened", "has pushed nothing"):
        assert len(desk.said(words)) == 1, words
    assert (github.is_open(desk.key), head(desk), desk.said("forge:managed")) == (True, desk.theirs, [])
    up_to(desk, "/forge retry", "implement")
    github.say(desk.key, "/forge steer Keep the names.")
    desk.hear()
    desk.deliver()
    desk.deliver()
    desk.work("deliver", "apply_effect")
    theirs = github.push(desk.repository, "topic", {"notes.txt": "Mine."})
    assert desk.settle().verified and "Keep the names." in desk.prompts()
    with github.checkout(desk.repository, "topic") as folder:
        assert (git(folder, "rev-parse", "HEAD^"), (folder / "calc.py").read_text()) == (theirs, FIXED)
    assert [head(desk) in each for each in desk.said("## Evidence")] == [True]
    desk.say("/forge retry")
    assert len(desk.states) == 2 and desk.said("is not working on this pull request")


def test_a_block_a_secret_and_a_protected_path_each_wait_for_an_approver(desk, github):
    desk = proposed(desk, github)
    workflow = write(".github/workflows/ci.yml", "key: AKIA" + "A" * 16)
    desk.model.on(IMPLEMENT, finish("blocked", "Which sign?"), at_once(FIX, workflow), finish())
    assert desk.say("@forge fix add").pause == "blocked" and "@lead" in desk.said("Which sign?")[0]
    desk.say("/forge retry Plus.")
    desk.say("/forge approve", "outsider")
    assert desk.said("an AWS access key") and not desk.said("Allow changes to protected paths")
    desk.say("/forge approve")
    assert desk.said("Allow changes to protected paths") and head(desk) == desk.theirs
    assert desk.say("/forge approve").status == "completed" and head(desk) != desk.theirs


def test_closing_the_pull_request_stops_the_work_and_a_later_request_is_refused(desk, github):
    desk = proposed(desk, github)
    up_to(desk, "@forge fix add", "implement")
    github.set_open(desk.key, False)
    assert desk.settle().status == "cancelled" and desk.said("has pushed nothing")
    desk.say("@forge fix add")
    assert desk.said("This pull request is closed")
    github.set_open(desk.key, True)
    up_to(desk, "/forge retry", "read")
    assert (desk.status().status, desk.state.spec.title) == ("running", "fix add")


def test_only_an_approvers_own_new_comment_starts_a_run(desk, github):
    desk = proposed(desk, github)
    github.describe(desk.key, "@forge fix add")
    github.edit(desk.key, github.say(desk.key, "Nice."), "@forge fix add")
    github.say(desk.key, "@forge fix add " + "x" * 8000)
    github.say(desk.key, "@forge")
    github.say(desk.key, "`@forge` could fix it")
    assert desk.say("/forge help") is None and desk.wire.requests == []
    expected = ("not from the description", "was edited", "over 8,000", "An approver can mention", "| Command |")
    assert [words in said for words, said in zip(expected, github.comments(desk.key), strict=True)] == [True] * 5
    with pytest.raises(BadInput, match="starts only when an approver mentions"):
        desk.wait(desk.services.creator.create(RunRequest("Fix add", workflow="pull-request")))


def test_forge_does_not_push_to_the_default_branch(desk, github):
    desk = proposed(desk, github)
    before = github.head(desk.repository, "trunk")
    desk.key = github.propose(desk.repository, "trunk", "Release")
    desk.say("@forge fix add")
    assert desk.said("does not push to `trunk`") and github.head(desk.repository, "trunk") == before
