import shutil

from tests.support.common import ROOT
from tests.support.repos import FIX
from tests.support.runs import definition_text
from tests.support.wire import call, finish, last_text


def test_changes_are_refused_by_name_until_accepted_and_the_graph_stays_pinned(forge, wire, repo, tmp_path):
    shutil.copytree(ROOT / "examples/tools", tmp_path / "tools")
    flow = shutil.copy(ROOT / "catalog/definitions/change.toml", tmp_path / "flow.toml")
    forge.configure(tools={"plugins_path": "tools"}, agents={"implementer": {"tools": ["word_count", "write_file"]}})
    wire.play(call("word_count", input="calc.py"), finish("blocked"), call("word_count", input="*"), FIX, finish())
    run_id = forge.json("run", "Fix add", "--repo", repo, "--workflow", flow, expect=3)["run_id"]
    assert last_text(wire.requests[1]) == "7 calc.py\n"

    (tmp_path / "tools/word_count/tool.py").write_text("print('new source')")
    flow.write_text(definition_text('only = { uses = "implement", next = "end" }'))
    forge.configure(checks={"commands": [["python3", "calc.py"]]}, limits={"max_total_tokens": 999_999})
    message = forge("resume", run_id, expect=2).stderr
    assert all(
        words in message for words in ("plugin word_count", "definition file", "checks.commands was the default")
    )
    assert "limits" not in message and len(wire.requests) == 2

    status = forge.json("resume", run_id, "--accept-changes")
    assert (status["branch"] is not None, status["checks"][0]["name"]) == (True, "python3 calc.py")
    assert last_text(wire.requests[3]) == "new source\n"
    assert "accepting changed settings" in forge("timeline", run_id).stdout


def test_all_runs_can_accept_a_change_at_once(forge, wire, repo, tmp_path):
    forge.configure(memory={"database_path": str(tmp_path / "own.db")})
    wire.play(finish("blocked"), finish("blocked"))
    for _ in range(2):
        forge("run", "Fix add", "--repo", repo, expect=3)
    forge.configure(provider={"default_model": "newer"})
    wire.otherwise = lambda request: finish() if "Wrote" in last_text(request) else FIX
    assert forge("resume", "--all", expect=2).stderr.count('was "wire" and is now "newer"') == 2
    assert [status["verified"] for status in forge.json("resume", "--all", "--accept-changes")] == [True, True]
