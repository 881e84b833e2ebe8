"""The `bug` and `feature` workflows."""

import pytest

from contracts.tickets.labels import MANAGED
from forge.cli.output.summary import describe
from tests.support.repos import CALCULATOR, FIX, FIXED, GREP_CHECK
from tests.support.team import at_once, write
from tests.support.wire import call, finish

IMPLEMENT = "You are the implementer"
UNTESTED = CALCULATOR | {"test_calc.py": CALCULATOR["test_calc.py"].replace("add(2, 3), 5", "add(2, 0), 2")}
SHOWS_THE_BUG = write("test_bug.py", CALCULATOR["test_calc.py"])
SHOWS_NOTHING = write("test_bug.py", UNTESTED["test_calc.py"])


def items(*given):
    return finish(items=[dict(zip(("title", "text", "repository", "epic"), each, strict=False)) for each in given])


def test_a_feature_across_two_repositories_on_gitea(desk, gitea):
    desk = desk(gitea, repositories={"shop": CALCULATOR, "till": CALCULATOR})
    shop, till = desk.repositories
    desk.model.on("into epics", items(("Sums", "Add."), ("Charts", "Later.")))
    tasks = [("Add in the shop", "Do.", shop, "E1"), ("Add at the till", "Do.", till, "E1")]
    desk.model.on("into tasks", items(("Steal", "Do.", "other/secrets", "E1")), items(*tasks))
    desk.model.on(
        f"in {shop}. Other",
        lambda opening: [finish("blocked", "Which way?"), FIX, finish()] if IMPLEMENT in opening else [finish()],
    )
    desk.file("Sums everywhere", labels=["feature"])
    for label in ("prd", "spec"):
        assert f"forge:{label}-pending" in gitea.labels(desk.key)
        gitea.label(desk.key, f"forge:{label}-approved")
        desk.settle()
    desk.say("/forge exclude E2")
    assert len(gitea.tickets(shop)) == 1
    desk.say("/forge approve")
    assert "'other/secrets' is not one of this run's repositories" in desk.prompts()
    desk.say("/forge add Sneak\nrepo: other/secrets")
    assert desk.said("The tasks stay as they were")
    desk.say(f"/forge update T2 Add up at the till\n/forge add Test the till\nrepo: {till}\nepic: E1\nWith care.")
    status = desk.say("/forge approve")

    assert (status.pause, len(gitea.pulls(shop)), len(gitea.pulls(till))) == ("blocked", 0, 1)
    tickets = {title: key for key, title in gitea.tickets(shop).items()}
    assert set(tickets) == {"Sums everywhere", "Sums", "Add in the shop", "Add up at the till", "Test the till"}
    gitea.merge(gitea.pulls(till)[0].key)
    desk.settle()
    assert {title for title, key in tickets.items() if gitea.is_open(key)} == {
        "Sums everywhere",
        "Sums",
        "Add in the shop",
    }
    desk.say("/forge retry Left to right.")
    gitea.merge(gitea.pulls(shop)[0].key)
    assert desk.settle().status == "completed"
    assert not any(map(gitea.is_open, tickets.values()))
    assert [gitea.read(each, "trunk", "calc.py") for each in (shop, till)] == [FIXED, FIXED]


def test_a_bug_goes_from_an_incomplete_report_to_a_proved_fix_on_gitea(desk, gitea):
    desk = desk(gitea, repositories={"shop": UNTESTED})
    desk.model.on("You triage", lambda opening: [finish(questions=None if "add(2, 3) is -1" in opening else ["How?"])])
    doubt = finish("findings", findings=[{"path": "calc.py", "title": "Wrong line", "detail": "It is line 2."}])
    desk.model.on("Check it against the code", lambda opening: [finish() if "line 2" in opening else doubt])
    desk.model.on(
        'Write the document "rca"',
        *(finish(artifact=f"It subtracts, on line {line}.", options=["Negate b.", "Add."]) for line in (1, 2)),
    )
    desk.model.on(
        IMPLEMENT, lambda opening: [SHOWS_THE_BUG if "Not proved" in opening else at_once(FIX, SHOWS_NOTHING), finish()]
    )
    desk.key = gitea.open(desk.scope, "Сумма неверна", by="outsider", labels=["bug"])
    gitea.attach(desk.key, "trace.txt", "\ufeffAssertionError: ой\r\n".encode("utf-16-le"))
    gitea.label(desk.key, MANAGED)
    desk.settle()
    assert "forge:triage-pending" in gitea.labels(desk.key) and "AssertionError: ой" in desk.prompts()
    desk.say("add(2, 3) is -1", by="outsider")
    assert desk.said("on line 2") and not desk.said("on line 1")
    desk.say(">option 2", by="outsider")
    desk.say(">option 3")
    assert desk.said("the options are 1 to 2")
    desk.say(">option 2")
    desk.say("/forge approve")
    (pull,) = gitea.pulls(desk.repository)
    assert desk.model.asked.count(IMPLEMENT) == 2
    assert all(
        each in pull.body
        for each in ("**Proved.**", "test_bug.AddTest", "`lead` chose option 2 of the root-cause analysis")
    )
    gitea.merge(pull.key)
    assert desk.settle().status == "completed"
    assert desk.said("The summary.") and not gitea.is_open(desk.key)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (at_once(FIX, SHOWS_NOTHING), "no new failure"),
        (FIX, "adds no test"),
        (at_once(write("helper.py", ""), write("test_bug.py", "import helper")), "cannot be loaded"),
    ],
)
def test_a_fix_with_no_proof_says_so_and_doubts_that_remain_are_shown(desk, github, change, words):
    desk = desk(github, repositories={"shop": UNTESTED}, allow_yolo=True)
    desk.model.on(IMPLEMENT, change, finish())
    desk.model.on(
        "Check it against the code", finish("findings", findings=[{"path": ".", "title": "Vague", "detail": "Why?"}])
    )
    desk.file(labels=["bug", "forge:yolo"])
    assert "**Not proved.**" in (body := github.pulls(desk.repository)[0].body) and words in body
    assert desk.model.asked.count("Check it against the code") == 3 and desk.said("Doubts that remain")


def test_proposals_are_revised_by_review_and_approved_by_merging(desk, github):
    proposals = github.repository("proposals", {"README.md": "Proposals."})
    desk = desk(github, proposals=proposals)
    desk.model.on('Revise "prd"', finish(artifact="A better PRD."))
    desk.file(labels=["feature"])
    (prd,) = github.pulls(proposals)
    github.review(prd.key, "zanzibar", "prd.md", 1, "outsider")
    github.review(prd.key, "Who is it for?", "prd.md", 1)
    github.say(prd.key, "And when?")
    desk.settle()
    assert github.read(proposals, prd.branch, "acme-shop-1/prd.md") == "A better PRD.\n"
    assert "And when?" in desk.prompts() and "zanzibar" not in desk.prompts()
    github.say(prd.key, "Good, merging.")
    github.merge(prd.key)
    assert [(each.answer, each.actor) for each in desk.settle().decisions] == [("revise", "lead"), ("approve", "lead")]
    spec = github.pulls(proposals)[1]
    github.push(proposals, spec.branch, {"acme-shop-1/spec.md": "Not what Forge would build."})
    github.merge(spec.key)
    assert desk.settle().waiting[0].name == "spec" and github.said(spec.key, "not one that Forge wrote")


def test_a_project_has_its_own_workflows_skills_and_models(desk, github, tmp_path):
    for folder, name in (("default", "style"), ("default", "tests"), ("own", "style")):
        (tmp_path / folder / name).mkdir(parents=True)
        (tmp_path / folder / name / "SKILL.md").write_text(f"description: The {folder} {name}.")
    settings = {"workspace": {"skills_path": "default"}, "provider": {"allowed_models": ["large"]}}
    desk = desk(
        github,
        settings=settings,
        workflows={"defect": "bug"},
        skills_path="own",
        models={"analyst": {"model": "large"}},
    )
    assert desk.file(labels=["kind/Defect"]).definition.name == "bug"
    assert [each["model"] for each in desk.wire.requests] == ["wire", "large", "wire"]
    assert [each in desk.prompts() for each in ("The own style", "The default tests", "The default style")] == [
        True,
        True,
        False,
    ]


def test_jira_tickets_of_every_shape_and_a_transition_that_does_not_exist(desk, jira, github):
    desk = desk(
        jira,
        github,
        repositories={"shop": CALCULATOR, "till": CALCULATOR},
        components={"Till": "acme/till"},
        statuses={"done": "Shipped"},
    )

    def node(kind, *content, **attrs):
        return {"type": kind, "content": list(content), **({"attrs": attrs} if attrs else {})}

    hidden = {"type": "text", "text": "zanzibar", "marks": [{"type": "textColor", "attrs": {"color": "#FFFFFF"}}]}
    cell = node("tableCell", node("paragraph", {"type": "text", "text": "合計"}))
    mention = {"type": "mention", "attrs": {"id": "1", "text": "@Lead"}}
    image = node("mediaSingle", {"type": "media", "attrs": {"type": "file", "id": "1", "collection": ""}})
    body = node(
        "doc", node("table", node("tableRow", cell)), node("paragraph", mention, hidden), image, node("futureNode")
    ) | {"version": 1}
    desk.key = jira.open("SHOP", "Fix add", body, [MANAGED], components=[{"name": "Till"}])
    jira.attach(desk.key, "log.txt", b"line 7 failed")
    desk.settle()
    assert [each in desk.prompts() for each in ("合計", "@Lead", "line 7 failed", "zanzibar")] == [
        True,
        True,
        True,
        False,
    ]
    assert desk.say("/forge approve", "outsider").status == "waiting"
    desk.say("/forge approve")
    github.merge(github.pulls("acme/till")[0].key)
    assert desk.settle().pause == "effect"
    assert desk.said("no transition to 'Shipped'; it can go to In Progress, Done")
    desk.configure(projects={"shop": {"statuses": {"done": "done"}}})
    assert desk.say("/forge retry").status == "completed" and not jira.is_open(desk.key)


def test_each_repositorys_request_is_approved_by_name(desk, github):
    settings = {"checks": {"setup": [["true"]], "commands": [GREP_CHECK]}}
    desk = desk(github, repositories={"shop": CALCULATOR, "till": CALCULATOR}, settings=settings)
    desk.model.on(IMPLEMENT, FIX, call("run_setup", reason="I need it."), finish())
    desk.file(labels=["forge:repo:shop", "forge:repo:till"])
    assert {"diff", "till/diff"} <= set(desk.say("/forge approve").artifacts)
    assert desk.said("`/forge approve build-implement` to allow it")
    for unclear in ("/forge approve", "/forge approve build-implemnt"):
        assert len(desk.say(unclear).pauses) == 2
    assert desk.said("it could be for several steps; name one")
    assert [each.step for each in desk.say("/forge approve `build-implement-till`").pauses] == ["build-implement"]
    assert desk.say("/forge approve build-implement").pauses == ()


def test_each_repositorys_failure_is_waived_by_name(desk, github):
    settings = {"checks": {"commands": [["false"]]}}
    desk = desk(github, repositories={"shop": CALCULATOR, "till": CALCULATOR}, settings=settings)
    desk.model.on(IMPLEMENT, FIX, finish())
    desk.model.on("You are the repairer", finish("blocked", "It always fails."))
    desk.file(labels=["forge:repo:shop", "forge:repo:till"])
    status = desk.say("/forge approve")
    assert "At build-verify-till: " in status.reason and desk.said("`/forge waive build-verify-till false`")
    assert "false --step build-verify-till" in describe(status)
    assert len(desk.say("/forge waive false").pauses) == 2
    status = desk.say("/forge waive build-verify-till false")
    assert [each.step for each in status.pauses] == ["build-verify"]
    assert [each.waiver.check for each in status.other_repositories["till"].checks] == ["false"]
    assert "Waived" in describe(status)
