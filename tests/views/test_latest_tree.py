from tests.support.repos import FIX
from tests.support.team import CI, DOCUMENTED, write
from tests.support.wire import finish
from views.latest_tree import latest_tree, patch_of

THEN_A_GATE = """
plan = { uses = "write_artifact", with = { kind = "plan" }, next = "do" }
do = { uses = "implement", optional = true, next = "verify" }
verify = { uses = "verify", next = "gate" }
gate = { uses = "approval_gate", with = { artifact = "plan" }, on = { approved = "end", revise = "plan" } }
"""
FORMATS = {"fix": [["sed", "-i", "s/a+b/a + b/", "calc.py"]]}
UNFORMATTED = write("calc.py", "def add(a, b):\n    return a+b\n")


def diff(run):
    services = run.services
    return run.wait(patch_of(services.workspaces, run.wait(latest_tree(services.store.journals, run.state)))).decode()


def test_it_is_what_the_formatter_left_and_not_what_the_agent_wrote(bench, wire, repo):
    bench.configure(checks=FORMATS)
    wire.play(finish(artifact="A plan."), UNFORMATTED, finish())
    assert bench.run(repo, THEN_A_GATE).status == "waiting"
    assert "+    return a + b" in diff(bench)


def test_it_is_what_the_formatter_left_while_repair_is_paused(bench, wire, repo):
    bench.configure(checks=FORMATS | {"commands": [["false"]]}, limits={"max_repair_turns": 0})
    wire.play(UNFORMATTED, finish())
    assert bench.run(repo).pause == "repair_exhausted"
    assert "+    return a + b" in diff(bench)


def test_it_leaves_out_work_that_the_run_went_on_without(bench, wire, repo):
    bench.configure(checks={"commands": [["true"]]})
    wire.play(finish(artifact="A plan."), FIX, finish("error"))
    assert bench.run(repo, THEN_A_GATE).status == "waiting"
    assert diff(bench) == ""


def test_it_keeps_the_work_of_a_step_that_was_paused_and_then_cancelled(bench, wire, repo):
    wire.play(FIX, finish("blocked"))
    bench.run(repo)
    paused = diff(bench)
    assert bench.command("cancel").status == "cancelled"
    assert "+    return a + b" in paused and diff(bench) == paused


def test_it_follows_a_repair_on_top_of_a_persons_push_to_the_pull_request(desk, github):
    desk = desk(github)
    desk.model.on("CI fails on the pull request", write("calc.py", DOCUMENTED), finish("blocked"))
    pull = desk.to_the_pull_request()
    github.push(desk.repository, pull.branch, {"notes.txt": "Mine.\n"})
    github.run_ci(pull, CI)
    assert desk.settle().pause == "blocked"
    assert '+    """The sum."""' in diff(desk) and "+Mine." in diff(desk)
