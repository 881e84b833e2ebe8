import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from adapters.git.locations import spellings
from contracts.run import Repository
from forge.cli import app
from forge.cli.commands import decisions
from forge.cli.options.run_argument import Target
from runs.applicability import applies_to
from tests.support.bench import IMPLEMENT_ONLY
from tests.support.cli import Forge
from tests.support.repos import git, make_repo
from tests.support.runs import define, first_event
from tests.support.task import task_reply
from tests.support.wire import finish

pytestmark = pytest.mark.quick_check

COMMANDS = ("approve", "revise", "ask", "choose", "draft", "waive", "retry", "resume", "pause", "steer", "cancel")


@pytest.fixture
def cli(bench, tmp_path, wire):
    return Forge(bench.home, tmp_path, wire)


@pytest.fixture
def stored(bench):
    def store(location, days_ago=0, status="running", **spec):
        repository = Repository(location=str(location), base="0" * 40, base_name="trunk")
        event = first_event(define(IMPLEMENT_ONLY), repository=repository, **spec)
        event = event.but(at=datetime.now(UTC) - timedelta(days=days_ago))
        bench.wait(bench.services.store.runs.append(event.body.spec.run_id, [event], status))
        return event.body.spec.run_id

    return store


def test_the_latest_run_is_found_from_a_subfolder_and_a_linked_worktree(cli, stored, repo, tmp_path):
    assert "no git repository" in cli("status", expect=2).stderr
    assert "no run yet" in cli("status", cwd=repo, expect=2).stderr
    git(repo, "worktree", "add", "--quiet", tmp_path / "linked")
    (repo / "inner").mkdir()
    stored(repo, days_ago=3)
    latest = stored(tmp_path / "linked", days_ago=2)
    stored(make_repo(tmp_path / "other"))
    for folder in (repo / "inner", tmp_path / "linked"):
        ended = cli("status", "--json", cwd=folder)
        assert latest in ended.stdout and f"Taking run {latest[:8]}" in ended.stderr
    git(repo, "remote", "add", "origin", "git@git.example.com:acme/shop.git")
    hosted = stored("https://git.example.com/acme/shop.git")
    assert hosted[:8] in cli("effect", "list", cwd=repo).stderr


def test_an_address_keeps_the_port_of_its_own_protocol():
    assert "http://host:3000/a/b.git" in spellings("http://me@host:3000/a/b")
    assert "https://host/a/b.git" in spellings("ssh://git@host:2222/a/b.git")


def test_a_lone_word_is_a_run_if_it_can_be_one(cli, stored, repo):
    older = stored(repo, days_ago=1, workflow_id="nightly")
    stored(repo)
    assert "Taking run" in cli("transcript", "implement", cwd=repo).stderr
    assert cli("artifact", "nightly", cwd=repo).stdout == "goal\n"
    assert "There is no goal" in cli("continue", older[:3], cwd=repo, expect=2).stderr
    assert "There is no run" in cli("continue", "0123abcd", cwd=repo, expect=2).stderr
    assert "still running" in cli("continue", "Add tests", cwd=repo, expect=2).stderr
    assert "reads as a run" in cli("steer", older, cwd=repo, expect=2).stderr


def test_a_deciding_command_never_guesses(cli, stored, repo):
    both = [stored(repo)[:8], stored(repo)[:8]]
    for arguments, problem in ((["cancel"], "fits 2 runs"), (["resume"], "fits 2 runs"), (["approve"], "fits no run")):
        refusal = cli(*arguments, cwd=repo, expect=2).stderr
        assert problem in refusal and all(run in refusal for run in both)
    assert "There is no run" in cli("cancel", "", cwd=repo, expect=2).stderr


def test_a_command_fits_by_the_state_alone(bench, wire, repo):
    def fitting():
        return {name for name in COMMANDS if applies_to(name, bench.state)} - {"steer", "cancel"}

    wire.play(finish("blocked"))
    wire.otherwise = task_reply
    bench.start(repo, IMPLEMENT_ONLY)
    assert fitting() == {"pause"}
    bench.drive()
    assert fitting() == {"resume", "retry"}
    bench.run(repo, "task")
    assert fitting() >= {"revise", "pause"} and not fitting() & {"resume", "retry", "waive", "choose"}


@pytest.mark.parametrize(
    ("line", "target", "value"),
    [
        ("choose 2", Target(None), 2),
        ("choose 12 2", Target("12"), 2),
        ("choose 12345678", None, None),
        ("waive tests", Target(None, "tests"), "tests"),
        ("waive ab12 tests", Target("ab12"), "tests"),
        ("revise", None, None),
        ("draft remove E1", Target(None), "remove E1"),
        ("draft add Sum up", Target(None), "add Sum up"),
        ("draft add remove E1", Target("add"), "remove E1"),
        ("draft ab12 remove", None, None),
    ],
)
def test_a_second_argument_keeps_its_meaning(monkeypatch, line, target, value):
    decided = []

    def record(given, *_, **fields):
        decided.append((given, fields.get("option") or fields.get("check") or fields["text"]))

    monkeypatch.setattr(decisions, "decide", record)
    ended = CliRunner().invoke(app, line.split())
    assert (ended.exit_code, decided) == ((0, [(target, value)]) if target else (2, []))


def test_list_filters(cli, stored, repo):
    old = stored(repo, days_ago=9, status="failed")
    hosted = stored("https://git.example.com/acme/shop.git", days_ago=2, status="waiting", project="shop")
    new = stored(repo)

    def listed(*options):
        return [run["run_id"] for run in cli.json("list", *options, cwd=repo)]

    assert listed("--status", "failed", "--status", "waiting") == [hosted, old]
    assert listed("--repo", ".") == [new, old]
    assert listed("--since", "7d") == [new, hosted]
    assert listed("--project", "shop") == listed("--repo", "git@git.example.com:acme/shop") == [hosted]
    assert listed("--limit", 1) == [new]
    paused = stored(repo, status="awaiting_intervention")
    assert listed("--status", "paused") == listed("--status", "Awaiting intervention") == [paused]
    assert "awaiting_intervention" in cli("list", "--status", "stuck", expect=2).stderr


def test_run_ids_are_completed_without_the_heavy_imports(cli, stored, bench, repo, tmp_path):
    run_id = stored(repo, title="Fix $(it) [/bold] `now`")
    bash = {"_FORGE_COMPLETE": "complete_bash", "COMP_WORDS": f"forge diff {run_id[:2]}", "COMP_CWORD": "2"}
    argv = [sys.executable, "-X", "importtime", "-P", "-m", "forge"]
    ended = subprocess.run(argv, env=cli.env | bash, capture_output=True, text=True)
    assert ended.stdout.split() == [run_id[:8]] and "sqlalchemy" not in ended.stderr
    cli.configure(memory={"database_path": str(bench.home / "forge.db")})
    zsh = {"_FORGE_COMPLETE": "complete_zsh", "_TYPER_COMPLETE_ARGS": "forge cancel "}
    assert f'"{run_id[:8]}":"running, Fix it bold now"' in cli(FORGE_HOME=str(tmp_path / "empty"), **zsh).stdout
