import asyncio

import pytest
import tomlkit

from agent.tools.discovery import discover
from catalog.roles import SHIPPED_TOOLS
from contracts.errors import BadInput
from tests.support.bench import IMPLEMENT_ONLY
from tests.support.common import KEY, PODMAN, ROOT, sandbox_settings
from tests.support.repos import FIX, git, write_files
from tests.support.wire import Hold, call, finish

pytestmark = pytest.mark.quick_check

ATTEMPTS = """
import subprocess, sys, urllib.request
def attempt(action):
    try:
        action()
        return True
    except OSError:
        return False
actions = {
    "read": lambda: open("/workspace/calc.py").read(),
    "write": lambda: open("/workspace/made.txt", "w").write("made"),
    "exec": lambda: subprocess.run([sys.executable, "-c", ""]),
    "network": lambda: urllib.request.urlopen(sys.argv[1], timeout=30),
}
print("could:", *[name for name, action in actions.items() if attempt(action)])
"""


def write_plugin(folder, source="print('hi')", **manifest):
    table = {"version": 1, "name": "probe", "description": "A probe.", **manifest}
    write_files(folder, {"tool.toml": tomlkit.dumps(table), "tool.py": source})


@pytest.fixture
def install(bench, tmp_path):
    def install(source, **manifest):
        write_plugin(tmp_path / "tools/probe", source, **manifest)
        bench.configure(
            capabilities=["read", "write", "exec", "network"],
            tools={"plugins_path": str(tmp_path / "tools")},
            agents={"implementer": {"tools": ["probe", "write_file"]}},
        )

    return install


def test_discovery_order_is_fixed(tmp_path):
    for name in ("zebra", "ant"):
        write_plugin(tmp_path / name, name=name)
    shipped = ["edit_file", "fetch_url", "list_directory", "read_file", "run_command", "run_setup", "search"]
    shipped += ["shell", "write_file"]
    assert list(discover(SHIPPED_TOOLS, tmp_path)) == [*shipped, "ant", "zebra"]


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"name": "read_file"}, "has this name already"),
        ({"name": "finish"}, "belongs to the agent loop"),
        ({"entrypoint": "../other.py"}, "entrypoint"),
        ({"entrypoint": "gone.py"}, "gone.py is not in the folder"),
        ({"capabilities": ["root"]}, "should be 'read', 'write', 'network' or 'exec'"),
        ({"environment": ["LD_PRELOAD"]}, "would change which code runs"),
    ],
)
def test_a_faulty_manifest_is_refused(tmp_path, manifest, message):
    write_plugin(tmp_path / "probe", **manifest)
    with pytest.raises(BadInput, match=message):
        discover(SHIPPED_TOOLS, tmp_path)


def test_a_linked_source_is_refused(tmp_path):
    write_plugin(tmp_path / "probe")
    (tmp_path / "probe/helper.py").symlink_to(__file__)
    with pytest.raises(BadInput, match="cannot be pinned"):
        discover(SHIPPED_TOOLS, tmp_path)


def test_the_worked_example(bench, wire, repo):
    bench.configure(
        tools={"plugins_path": str(ROOT / "examples/tools")}, agents={"implementer": {"tools": ["word_count"]}}
    )
    wire.play(call("word_count", input="*.py", top=1), call("word_count", input="*.rs", top=None), finish(), finish())
    bench.run(repo)
    assert bench.results()[:2] == [
        "13 test_calc.py\n",
        "Error: word_count failed (exit status 1).\nNo file matches *.rs",
    ]


@pytest.mark.parametrize("declared", [[], ["read"], ["read", "write"], ["exec"], ["network"]], ids=str)
@pytest.mark.parametrize("kind", ["bubblewrap", PODMAN])
def test_a_plugin_has_exactly_the_capabilities_it_declares(bench, wire, repo, install, site, kind, declared):
    install(ATTEMPTS, capabilities=declared)
    bench.configure(sandbox=sandbox_settings(kind) | {"allowed_hosts": [site.authority]})
    wire.play(call("probe", input=site.url), FIX, finish())
    bench.run(repo)
    assert bench.results()[0].split() == ["could:", *declared]
    assert ("made.txt" in git(repo, "ls-tree", "forge/test")) == ("write" in declared)


def test_a_plugin_gets_only_the_variables_it_names_and_cannot_leak_them(bench, wire, repo, install, monkeypatch):
    monkeypatch.setenv("PROBE_TOKEN", "token-of-the-plugin")
    install("import os; print(os.environ['PROBE_TOKEN'], 'MODEL_KEY' in os.environ)", environment=["PROBE_TOKEN"])
    wire.play(call("probe", input=""), FIX, finish())
    bench.run(repo, IMPLEMENT_ONLY)
    assert bench.results()[0] == "[secret] False\n" and KEY not in str(wire.requests)


def test_a_long_payload_comes_on_stdin_and_silence_is_an_error(bench, wire, repo, install):
    install("import sys\nif sys.argv[1]: print(sys.argv[2], len(sys.stdin.read()))")
    wire.play(call("probe", input="x", payload=f'"{"a" * 200_000}"'), call("probe", input=""), FIX, finish())
    bench.run(repo, IMPLEMENT_ONLY)
    assert bench.results()[:2] == ["- 200002\n", "Error: probe printed nothing."]


def test_an_interrupted_networked_call_is_not_run_again(bench, wire, repo, install, site):
    install("import sys, urllib.request; urllib.request.urlopen(sys.argv[1])", capabilities=["network"])
    bench.configure(sandbox={"allowed_hosts": [site.authority]})
    site.pages["/"] = hold = Hold()
    wire.play(call("probe", input=site.url), FIX, finish())
    bench.start(repo)

    async def interrupt():
        attempt = asyncio.create_task(bench.attempt("implement"))
        await asyncio.to_thread(hold.wait)
        attempt.cancel()
        await asyncio.wait([attempt])
        hold.released.set()

    bench.wait(interrupt())
    assert bench.drive().verified
    assert "may or may not have taken effect" in bench.results()[0] and len(site.requests) == 1


def test_a_source_changed_under_a_worker_pauses_the_run(bench, wire, repo, install, tmp_path):
    install("print('one')")
    wire.play(call("probe", input=""), FIX, finish())
    bench.start(repo)
    (tmp_path / "tools/probe/tool.py").write_text("print('two')")
    assert (bench.drive().pause, bench.results()) == ("authority_changed", [])
    bench.configure()
    assert "plugin probe has another manifest or source" in bench.resume().reason
    assert bench.resume(accept=True).verified
    assert bench.results()[0] == "two\n"
