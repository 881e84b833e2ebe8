import shutil
import socket
import sys
import uuid
from pathlib import Path

import pytest

from adapters.sandbox import choose_sandbox
from contracts.errors import InfrastructureError
from contracts.sandbox import Execution
from contracts.settings import SandboxSettings
from tests.support.common import missing, processes_with, wait_until
from tests.support.repos import write_files


@pytest.fixture
def run(request, tmp_path, runner):
    sandbox = choose_sandbox(SandboxSettings(kind=getattr(request, "param", "bubblewrap")), tmp_path)

    def run(*argv, timeout_ms=60_000, **options):
        return runner.run(sandbox.run(Execution(argv, timeout_ms, 10_000, **options)))

    return run


both = pytest.mark.parametrize("run", ["bubblewrap", "none"], indirect=True)


@both
def test_a_command_inherits_no_variable(run, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "canary")
    assert "canary" not in run("env").output


def test_a_command_sees_no_other_process_and_nothing_of_the_home_folder(run, tmp_path, monkeypatch):
    run("true")  # finds bubblewrap in the real home's cache
    monkeypatch.setenv("HOME", str(tmp_path))
    write_files(tmp_path, {".ssh/key": "canary", "bin/mytool": "#!/bin/sh\ncat $1 /proc/*/cmdline", "lib/x": ""})
    (tmp_path / "bin/mytool").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    output = run("mytool", str(tmp_path / ".ssh/key")).output
    assert "No such file" in output and "mytool" in output and "python" not in output


def test_a_command_cannot_reach_the_hosts_ports(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket; socket.create_connection({listener.getsockname()}, 5)"
        assert "ConnectionRefusedError" in run(sys.executable, "-c", code).output


def test_the_system_is_read_only(run):
    assert run("sh", "-c", "touch /usr/x; touch /x; touch /tmp/x").output.count("Read-only") == 2


@both
def test_nothing_waits_for_a_person(run):
    assert run("sh", "-c", "read x; echo got $?; test -t 0 || echo no terminal").output == "got 1\nno terminal\n"


@both
@pytest.mark.parametrize(("ending", "code"), [("echo done", 0), ("sleep 600", None)])
def test_nothing_outlives_its_call(run, ending, code):
    marker = f"600.{uuid.uuid4().int % 10**9}"
    assert run("sh", "-c", f"sleep {marker} & {ending}", timeout_ms=500 if code is None else 60_000).code == code
    wait_until(lambda: not processes_with(marker))


@pytest.mark.parametrize("program", ["python3", "node", "cargo", "make", "git"])
def test_the_users_own_toolchain_runs(run, program):
    if not shutil.which(program):
        missing(program)
    assert run(program, "--version", programs=["rustc"]).code == 0


def test_a_virtual_environment_brings_its_packages(run, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    assert run("python3", "-c", "import pytest; print('found')").output == "found\n"


def test_a_sandbox_that_does_not_work_says_how_to_get_one(tmp_path, runner, monkeypatch):
    write_files(tmp_path, {"bin/bwrap": "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    with pytest.raises(InfrastructureError, match=r'No permissions.*user namespaces.*kind = "none"'):
        runner.run(choose_sandbox(SandboxSettings(), tmp_path).probe())
