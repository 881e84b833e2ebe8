import signal

import pytest

from forge.local.keyboard import LineEditor
from tests.support.bench import IMPLEMENT_ONLY
from tests.support.cli import Forge
from tests.support.common import KEY
from tests.support.repos import FIX
from tests.support.terminal import Terminal
from tests.support.wire import Hold, Reply, call, finish, last_text

pytestmark = pytest.mark.quick_check

READ = call("read_file", path="calc.py")


@pytest.mark.parametrize(
    ("chunks", "entered", "left"),
    [
        ([b"ab\x7fc\nde"], "ac", "de"),
        ([b"one two \x17three\r"], "one three", ""),
        ([b"gone\x15kept\x1b[A\x1bOB\x01"], "", "kept"),
        ([b"caf\xc3", b"\xa9\n\tpasted\n"], "café\n pasted", ""),
    ],
)
def test_keys_edit_the_line(chunks, entered, left):
    editor = LineEditor()
    for chunk in chunks:
        editor.feed(chunk)
    assert (editor.take_entered(), editor.text) == (entered, left)


def test_a_run_that_has_stopped_shows_its_recent_past_and_its_closing_screen(bench, wire, repo, tmp_path):
    forge = Forge(bench.home, tmp_path, wire)
    bench.configure(provider={"prices": {"wire": {"input": 1000, "output": 1000}}})
    failing = Reply([("shell", {"command": "echo oh no; exit 4"})], text="I will \x1b[2J[bold]try it.")
    wire.play(Reply(READ.calls * 40), failing, call("shell", command="true"), finish("blocked", "Which one?"))
    cost = bench.run(repo, IMPLEMENT_ONLY).usage.cost_in_words
    shown = forge("watch", cwd=repo, expect=3).stdout
    wanted = (
        "what came before",
        r"| I will \x1b[2J[bold]try it.",
        "  oh no\n",
        "exit status 4: echo",
        "status 0: true",
    )
    assert [text for text in (*wanted, "(turn 4, ", f"{cost})", "forge shell") if text not in shown] == []
    assert cost.startswith("$") and shown.count("read_file") < 30
    bench.command("cancel")
    assert forge.json("watch", bench.run_id, expect=1)["status"] == "cancelled"


def test_a_run_with_no_worker_is_said_to_have_none_and_is_not_taken_over(bench, wire, repo, tmp_path):
    bench.start(repo, mode="local")
    ended = Forge(bench.home, tmp_path, wire)("watch", cwd=repo, expect=3)
    assert f"`forge resume {bench.run_id[:8]}`" in ended.stderr and wire.requests == []


def test_a_detached_run_is_followed_and_steered_and_ctrl_c_leaves_it_alone(forge, wire, repo):
    wire.play(first := Hold(READ), second := Hold(FIX), finish())
    forge("run", "Fix add", "--detach", cwd=repo)
    early = forge.start("watch", cwd=repo)  # before the worker has taken the run
    with Terminal(forge, "watch", cwd=repo) as terminal:
        first.wait()
        assert "started" in early.stdout.readline()
        early.send_signal(signal.SIGINT)
        forge.finish(early, expect=130)
        forge("steer", "Be brief.", cwd=repo)
        terminal.expect("Type to steer")
        terminal.type(f"Keep the signature, {KEY}\n")
        terminal.expect("The agent hears that")
        first.released.set()
        second.wait()
        assert last_text(wire.requests[1]).endswith("Keep the signature, [secret]") and "Be brief." in str(
            wire.requests
        )
        second.released.set()
        terminal.expect("forge continue")
        assert terminal.exit_status() == 0 and terminal.modes() == terminal.modes_before


def test_a_half_typed_line_outlives_new_output_and_begins_the_answer_to_a_pause(forge, wire, repo):
    wire.play(first := Hold(READ), second := Hold(finish("blocked", "Which operator?")), FIX, finish())
    with Terminal(forge, "run", "Fix add", cwd=repo) as terminal:
        terminal.expect("Type to steer")
        terminal.type("Use pl")
        terminal.expect("Use pl")
        first.released.set()
        terminal.expect("read_file calc.py")
        terminal.expect("Use pl")
        second.released.set()
        terminal.expect("Enter leaves the run paused")
        terminal.expect("Use pl")
        terminal.type("us.\n")
        assert terminal.exit_status() == 0, terminal.shown
    assert "Use plus." in str(wire.requests[2])
