import pytest

from tests.support.repos import FIX, forge_branches
from tests.support.task import task_reply
from tests.support.wire import call, finish

pytestmark = pytest.mark.quick_check


@pytest.mark.parametrize(
    ("path", "content", "gate"),
    [("notes.txt", "token = ghp_" + "a1" * 18, "secrets"), (".github/workflows/ci.yml", "on: push", "protected-paths")],
)
def test_yes_passes_the_plan_but_not_a_secret_or_a_protected_path(bench, wire, repo, path, content, gate):
    wire.play(finish(), task_reply, FIX, call("write_file", path=path, content=content))
    wire.otherwise = task_reply
    status = bench.run(repo, "task", passes_gates=True)
    assert (status.decisions[0].actor, status.waiting[0].name, forge_branches(repo)) == ("--yes", gate, [])
    assert path in status.waiting[0].text and content not in status.waiting[0].text
    assert bench.command("approve").branch
