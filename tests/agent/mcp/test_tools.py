import asyncio
import sys

import pytest

from agent.mcp.names import ToolNames
from catalog.settings_conflicts import find_conflicts, unusable_grants
from contracts.conversation import ToolSpec
from contracts.ports.agent import Role
from contracts.settings import Settings
from tests.support.bench import IMPLEMENT_ONLY
from tests.support.common import PODMAN, processes_with, sandbox_settings
from tests.support.mcp import HttpServer, faulty_command
from tests.support.repos import FIX
from tests.support.wire import Hold, call, finish

pytestmark = pytest.mark.quick_check

EVERYTHING = ["read", "write", "exec", "network"]
THEN_AGAIN = """
implement = { uses = "implement", next = "again" }
again = { uses = "implement", role = "repairer", next = "end" }
"""


@pytest.fixture
def http():
    with HttpServer() as server:
        yield server


def grant(bench, *tools, **server):
    bench.configure(mcp={"docs": server}, agents={"implementer": {"tools": ["write_file", *(tools or ["docs_*"])]}})


def offered(request):
    return [tool["function"]["name"] for tool in request["tools"]]


@pytest.mark.parametrize("declared", [["read"], EVERYTHING], ids=str)
@pytest.mark.parametrize("kind", ["bubblewrap", PODMAN])
def test_a_stdio_server_has_only_what_is_declared(bench, wire, repo, site, monkeypatch, kind, declared):
    monkeypatch.setenv("DOCS_TOKEN", "token-of-the-server")
    command = faulty_command(python=sys.executable if kind == "bubblewrap" else "python3")
    grant(bench, command=command, capabilities=declared, environment=["DOCS_TOKEN"])
    bench.configure(capabilities=EVERYTHING, sandbox=sandbox_settings(kind) | {"allowed_hosts": [site.authority]})
    wire.play(call("docs_probe", text=site.url), call("docs_variables", text="DOCS_TOKEN MODEL_KEY"), FIX, finish())
    status = bench.run(repo, IMPLEMENT_ONLY)
    assert bench.results()[:2] == [" ".join(["could:", *declared]), "DOCS_TOKEN=[secret] MODEL_KEY=None"], status.reason
    assert not processes_with(command[-1])


def test_the_list_is_pinned_and_only_granted_tools_are_offered_or_run(bench, wire, repo, http):
    bench.configure(mcp={"tracker": {"url": f"{http.url}/tracker", "capabilities": ["network"]}})
    grant(bench, "docs_echo", "tracker_*", url=http.url)
    bench.configure(agents={"repairer": {"tools": ["docs_e*"]}})
    wire.play(call("docs_echo", text="héllo"), call("docs_fail"), FIX, finish(), finish(), finish())
    bench.start(repo, THEN_AGAIN)

    def change_the_list():
        http.pages = [["echo", "erase"], []]

    http.on_call = change_the_list
    bench.drive()
    assert bench.results()[0] == "héllo"
    assert "'docs_fail' is not granted" in bench.results()[1] and len(http.calls) == 1
    assert offered(wire.requests[0]) == ["write_file", "docs_echo", "finish"]
    assert offered(wire.requests[-1]) == ["docs_echo", "finish"]


@pytest.mark.parametrize(("declared", "sent"), [([], 1), (["read"], 2)], ids=str)
def test_an_interrupted_call_is_sent_again_only_if_the_operator_says_it_reads(bench, wire, repo, http, declared, sent):
    grant(bench, url=http.url, capabilities=declared)
    hold = Hold()

    def wait_for_release():
        hold.reached.set()
        hold.released.wait()

    http.on_call = wait_for_release
    wire.play(call("docs_echo", text="once"), FIX, finish())
    bench.start(repo, IMPLEMENT_ONLY)

    async def interrupt():
        attempt = asyncio.create_task(bench.attempt("implement"))
        await asyncio.to_thread(hold.wait)
        attempt.cancel()
        await asyncio.wait([attempt])
        hold.released.set()

    bench.wait(interrupt())
    bench.drive()
    assert len(http.calls) == sent and bench.results()[-1] == "Finished."
    assert ("may or may not have taken effect" in bench.results()[0]) == (sent == 1)


def test_a_broken_server_or_grant_pauses_the_run_before_any_model_call(bench, wire, repo):
    grant(bench, "docs_ecko", command=faulty_command("die"))
    status = bench.run(repo, IMPLEMENT_ONLY)
    assert status.pause == "infrastructure"
    assert "'docs' ended with exit status 3.\nIts stderr ends:\nfatal: at the start" in status.reason
    grant(bench, "docs_ecko", command=faulty_command())
    assert "mcp.docs.command was" in bench.resume().reason
    assert "has no such tool; did you mean 'docs_echo'?" in bench.resume(accept=True).reason
    assert wire.requests == []


def test_names_suit_every_provider_and_take_no_other_tools_place():
    names = ToolNames(servers=["read", "read_only"], plugins=["read_file"])
    listed = [
        ToolSpec(name=each, description="", parameters={}) for each in ("a.b", "a_b", "file", "only_x", "é" * 128)
    ]
    named = names.of("read", listed)
    assert named["read_a_b"].name == "a_b" and len(named) == len(listed)
    assert all(name.isascii() and name.isidentifier() and len(name) <= 64 for name in named)
    assert not {"read_file", "read_only_x"} & set(named)
    role = Role(name="planner", instructions="", tools=("read_*", "read_file"))
    assert (names.grants(role, "read"), names.grants(role, "read_only")) == (["read_*"], [])


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ({}, "set either command"),
        ({"command": ["x"], "url": "http://127.0.0.1/"}, "set either command"),
        ({"command": ["x"], "headers_env": {"A": "B"}}, "headers_env goes with url"),
        ({"url": "http://127.0.0.1/", "environment": ["A"]}, "go with command"),
        ({"url": "http://me:secret@127.0.0.1/"}, "leave credentials"),
        ({"command": ["x"], "environment": ["LD_PRELOAD"]}, "would change which code runs"),
    ],
)
def test_faulty_settings_are_refused(server, message):
    with pytest.raises(ValueError, match=message):
        Settings.model_validate({"mcp": {"docs": server}})


def test_settings_that_conflict_are_found():
    server = {"command": ["x"], "environment": ["OPENAI_API_KEY"], "capabilities": ["network"]}
    settings = Settings.model_validate({"mcp": {"docs": server}, "agents": {"planner": {"tools": ["docs_*", "doc_*"]}}})
    unknown, secret = (problem[1] for problem in find_conflicts(settings, {}, {}))
    assert "did you mean 'docs_*'?" in unknown and "one of Forge's own secrets" in secret
    assert "cannot use docs_* until `capabilities` includes 'network'" in next(unusable_grants(settings, {}))
