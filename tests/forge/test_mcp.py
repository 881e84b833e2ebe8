"""Real MCP servers in a run, and the official client at `forge mcp`."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import mcp
import psutil
import pytest
import uvicorn
from mcp_server_time.server import create_server

from adapters.programs.ports import reserve_port
from forge.application import Application
from forge.configuration import read_configuration
from forge.setup.doctor import Doctor
from tests.support.common import ROOT, need, processes_with, wait_until
from tests.support.mcp import faulty_command
from tests.support.repos import FIX, git
from tests.support.wire import call, finish, last_text

TIME = str(Path(sys.executable).with_name("mcp-server-time"))
EVERYTHING = "@modelcontextprotocol/server-everything@2026.8.31"
NOON = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}


@pytest.fixture
def time_over_http():
    """The package's command serves only stdio, so its server is given to the SDK's HTTP transport."""
    server = uvicorn.Server(uvicorn.Config(create_server("UTC").streamable_http_app(), log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server.should_exit = True
        thread.join()


def test_an_editor_starts_and_reads_a_run_that_uses_the_time_server(forge, wire, repo, runner, time_over_http):
    forge.configure(
        mcp={"time": {"command": [TIME], "capabilities": ["read"]}, "clock": {"url": time_over_http}},
        agents={"implementer": {"tools": ["write_file", "time_*", "clock_convert_time"]}},
    )
    wrong = NOON | {"time": "25:00"}
    asked = [call("time_convert_time", **NOON), call("clock_convert_time", **NOON), call("time_convert_time", **wrong)]
    wire.play(*asked, FIX, finish())
    env = forge.env | {"PYTHONPATH": str(ROOT)}
    server = mcp.StdioServerParameters(command=sys.executable, args=["-P", "-m", "forge", "mcp"], env=env, cwd=repo)

    async def edit():
        async with mcp.Client(server) as client:

            async def use(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return result.structured_content or result.content[0].text

            offered = {tool.name: set(tool.input_schema["properties"]) for tool in (await client.list_tools()).tools}
            assert set(offered) == {"start_run", "list_runs", "get_status", "get_evidence", "get_diff"}
            assert offered["start_run"] == {"goal", "repo", "base", "workflow"}
            assert "The goal is empty" in await use("start_run", goal=" ")
            assert "by its name" in await use("start_run", goal="Fix add", workflow="own.toml")
            assert (await client.call_tool("get_status", {"run": "no-such-run"})).is_error
            run = (await use("start_run", goal="Fix add"))["run_id"]
            while (status := await use("get_status", run=run[:8]))["status"] == "running":
                await asyncio.sleep(0.3)
            assert status["status"] == "completed", status["reason"]
            assert run in [each["run_id"] for each in (await use("list_runs"))["runs"]]
            evidence = await use("get_evidence", run=run)
            assert (evidence["verified"], evidence["evidence"]["grade"]) == (True, "proven")
            assert "+    return a + b" in await use("get_diff", run=run)
            return status

    status = runner.run(edit())
    assert "a + b" in git(repo, "show", f"{status['branch']}:calc.py")
    over_stdio, over_http, refused = map(last_text, wire.requests[1:4])
    assert "T21:00:00+09:00" in over_stdio and "T21:00:00+09:00" in over_http
    assert refused.startswith("Error: ") and "Invalid time format" in refused
    wait_until(lambda: not processes_with(status["run_id"]))


def test_doctor_starts_each_server(tmp_path, runner, monkeypatch):
    monkeypatch.setenv("FORGE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DOCS_TOKEN", "at the start")
    (tmp_path / "settings.toml").write_text(
        f"[mcp.docs]\ncommand = {json.dumps(faulty_command())}\ncapabilities = ['read']\n"
        f"[mcp.broken]\ncommand = {json.dumps(faulty_command('die'))}\nenvironment = ['DOCS_TOKEN']\n"
        "[agents.planner]\ntools = ['docs_*']\n"
    )
    doctor = Doctor(Application(read_configuration(tmp_path / "settings.toml")))

    async def examine():
        return [each async for each in doctor.examine_mcp_servers()]

    docs, broken = runner.run(examine())
    assert docs.ok and docs.detail.startswith("docs: docs_echo, ") and docs.detail.endswith("granted to planner")
    assert not broken.ok and broken.detail.endswith("exit status 3.\nIts stderr ends:\nfatal: [secret]")


@contextmanager
def serving_http(program):
    """The server takes a port and no address, so Node is told to keep it on the loopback."""
    port = reserve_port()
    loopback = (
        "import net from 'node:net'; const listen = net.Server.prototype.listen;"
        "net.Server.prototype.listen = function (port, done) { return listen.call(this, port, '127.0.0.1', done) }"
    )
    argv = ["node", "--import", f"data:text/javascript,{loopback}", program, "streamableHttp"]
    with subprocess.Popen(argv, env={"PORT": str(port)}, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(psutil.Process(server.pid).net_connections)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()


@pytest.mark.npm_agents
def test_server_everything_over_both_transports_and_through_a_kill(forge, wire, repo, tmp_path):
    need("npm")
    subprocess.run(["npm", "install", "--prefix", tmp_path, "--no-audit", "--no-fund", EVERYTHING], check=True)
    program = str(tmp_path / "node_modules/.bin/mcp-server-everything")
    with serving_http(program) as url:
        forge.configure(
            mcp={"local": {"command": [program, "stdio"]}, "remote": {"url": url}},
            agents={"implementer": {"tools": ["write_file", "local_*", "remote_*"]}},
        )
        for server in ("local", "remote"):
            wire.play(call(f"{server}_get-sum", a=2, b=40), call(f"{server}_get-tiny-image"))
        slow = "local_trigger-long-running-operation"
        wire.play(call("local_get-env"), call(slow, duration=600, steps=2), FIX, finish())
        process, run = forge.begin_run(repo)
        wait_until(lambda: len(wire.requests) == 6, seconds=200)
        wait_until(lambda: forge.json("transcript", run)[-1]["message"]["text"] == slow)
        assert len(processes_with(program)) > 1
        forge.kill(process)
        wait_until(lambda: len(processes_with(program)) == 1)  # the one that serves HTTP
        assert forge.json("resume", run)["verified"]
        servers = [each for each in forge.json("doctor", expect=2) if each["part"] == "mcp"]

    assert [each["ok"] for each in servers] == [True, True]
    results = [each["message"] for each in forge.json("transcript", run) if each["message"]["role"] == "tool"]
    assert ["is 42" in each["text"] for each in results[:4]] == [True, False, True, False]
    assert json.dumps(wire.requests[4]["messages"]).count("data:image/png;base64,") == 2
    assert "MODEL_KEY" not in results[4]["text"] and "HOME" in results[4]["text"]
    assert "may or may not have taken effect" in results[5]["text"]
