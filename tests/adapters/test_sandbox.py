"""One contract for both sandboxes. The proxy is tried only against listeners that the test starts."""

import asyncio
import os
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from adapters.egress.route import EgressRouter
from adapters.sandbox import choose_sandbox
from contracts.errors import InfrastructureError, ProgramMissing
from contracts.ports.sandbox import CellSpec, Egress, Execution, Mount
from contracts.settings.workbench import SandboxSettings
from tests.support.common import PODMAN, need, processes_with, sandbox_settings, wait_until
from tests.support.repos import write_files
from tests.support.site import AUTHORIZATION, PASSWORD, Site, make_certificate

FETCH = "import sys, urllib.request as u; print(u.urlopen(u.Request(sys.argv[1], method=sys.argv[2])).read().decode())"

isolating = pytest.mark.parametrize("kind", ["bubblewrap", PODMAN])
every_kind = pytest.mark.parametrize("kind", ["bubblewrap", PODMAN, "none"])


@pytest.fixture
def kind():
    return "bubblewrap"


@pytest.fixture
def run(kind, tmp_path, runner):
    def run(*argv, timeout_ms=60_000, settings=None, own_servers=(), **options):
        router = EgressRouter(SandboxSettings(**sandbox_settings(kind), **(settings or {})), lambda: own_servers)
        sandbox = choose_sandbox(router, tmp_path / "home")
        options = {"egress": Egress(), "folder": Path(tempfile.mkdtemp(dir=tmp_path))} | options
        options["programs"] = [argv[0], *options.get("programs", ())]

        async def in_a_cell():
            async with sandbox.open(CellSpec(platform=await sandbox.platform((), "", None), **options)) as cell:
                return await cell.run(Execution(argv, timeout_ms, 10_000))

        return runner.run(in_a_cell())

    return run


@every_kind
def test_a_command_inherits_no_variable(run, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "canary")
    output = run("env", env={"GIVEN": "yes"}).output
    assert "GIVEN=yes" in output and "canary" not in output


@isolating
def test_a_command_sees_no_home_folder_and_no_other_process(run, tmp_path):
    write_files(tmp_path, {"private": "canary"})
    script = f"cat {tmp_path}/private; ls -A {Path.home()}; cat /proc/*/cmdline | tr '\\0' ' '"
    output = run("sh", "-c", script).output
    assert output.count("No such file") == 2 and "canary" not in output and "python" not in output


@isolating
def test_a_command_cannot_reach_the_hosts_ports(run, site):
    direct = run("python3", "-c", FETCH, site.url, "GET")
    proxied = run("python3", "-c", FETCH, site.url, "GET", egress=Egress(public=True))
    assert "Connection refused" in direct.output and "403" in proxied.output
    assert (proxied.refused, site.requests) == ((site.authority,), [])


@isolating
def test_a_named_host_is_reached_unless_it_is_one_of_forges_own_servers(run, site):
    fetch, settings = ("python3", "-c", FETCH, site.url, "GET"), {"allowed_hosts": [site.authority]}
    assert run(*fetch, settings=settings).output == "hello\n"
    assert run(*fetch, settings=settings, own_servers=[("localhost", site.server_port)]).refused == (site.authority,)
    assert "Connection refused" in run(*fetch, settings=settings, egress=None).output


@isolating
@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
def test_the_proxy_adds_an_indexs_credential_only_for_setups_downloads(run, tmp_path, monkeypatch, secure):
    monkeypatch.setenv("INDEX_PASSWORD", PASSWORD)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate := make_certificate(tmp_path)))
    with Site(AUTHORIZATION, certificate if secure else None) as index:
        options = {"settings": {"indexes": index.index_settings("python")}, "egress": Egress(True, ("python",))}
        assert run("python3", "-c", FETCH, index.url, "GET", **options).output == "hello\n"
        assert "only to download" in run("python3", "-c", FETCH, index.url, "PUT", **options).output
        seen = run("sh", "-c", 'env; grep -c PRIVATE "$SSL_CERT_FILE"', **options).output
        assert f"PIP_INDEX_URL={index.url}/simple" in seen and PASSWORD not in seen and seen.endswith("\n0\n")
        assert run("python3", "-c", FETCH, index.url, "GET", **options | {"egress": Egress(True)}).refused
        assert index.requests == [("GET", "/", AUTHORIZATION)]


def test_the_machines_own_index_and_ca_bundle_are_honoured(run, tmp_path, monkeypatch):
    certificate = make_certificate(tmp_path)
    with Site(AUTHORIZATION, certificate) as index, Site(None, certificate) as other:
        monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("//", f"//builder:{PASSWORD}@"))
        fetch = ("sh", "-c", 'env; python3 -c "$0" $PIP_INDEX_URL GET', FETCH)
        assert "502" in run(*fetch, egress=Egress(True, ("python",))).output
        monkeypatch.setenv("PIP_CERT", str(certificate))
        output = run(*fetch, egress=Egress(True, ("python",))).output
        assert output.endswith("hello\n") and PASSWORD not in output
        assert (
            run("python3", "-c", FETCH, other.url, "GET", settings={"allowed_hosts": [other.authority]}).output
            == "hello\n"
        )


@isolating
def test_the_system_is_read_only_and_a_command_has_no_privilege(run, tmp_path):
    mounts = [Mount(tmp_path, "/workspace", writable=True), Mount(tmp_path, "/other")]
    script = "touch /usr/x /x /other/x /tmp/x /workspace/made; id -u; grep -E 'CapEff|NoNewPrivs' /proc/self/status"
    output = run("sh", "-c", script, mounts=mounts).output
    assert output.count("Read-only") == 3 and output.endswith("1000\nCapEff:\t0000000000000000\nNoNewPrivs:\t1\n")
    assert (tmp_path / "made").stat().st_uid == os.getuid()


@every_kind
def test_nothing_waits_for_a_person(run):
    assert run("sh", "-c", "read x; echo got $?; test -t 0 || echo no terminal").output == "got 1\nno terminal\n"


@every_kind
def test_output_is_bounded_and_the_status_is_kept(run):
    ended = run("sh", "-c", "echo FIRST; head -c 20000000 /dev/zero; echo LAST; exit 3")
    assert (ended.code, ended.output[:5], ended.output[-5:], len(ended.output) < 10_100) == (3, "FIRST", "LAST\n", True)


@every_kind
def test_a_missing_program_is_told_from_a_failure(run):
    with pytest.raises(ProgramMissing):
        run("no-such-program")


@every_kind
@pytest.mark.parametrize(("ending", "code"), [("echo done", 0), ("sleep 600", None)])
def test_nothing_outlives_its_call(run, ending, code):
    marker = f"600.{uuid.uuid4().int % 10**9}"
    assert run("sh", "-c", f"sleep {marker} & {ending}", timeout_ms=500 if code is None else 60_000).code == code
    wait_until(lambda: not processes_with(marker))


def test_a_program_in_the_home_folder_does_not_bring_the_folder_along(run, tmp_path, monkeypatch):
    run("true")  # finds bubblewrap in the real home's cache
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")))
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    write_files(tmp_path / "me", {".ssh/key": "canary", "bin/mytool": "#!/bin/sh\ncat $1", "lib/x": ""})
    (tmp_path / "me/bin/mytool").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "me/bin"), prepend=":")
    assert "No such file" in run("mytool", str(tmp_path / "me/.ssh/key")).output


@pytest.mark.parametrize("program", ["python3", "node", "cargo", "make", "git"])
def test_the_users_own_toolchain_runs(run, program):
    need(program)
    assert run(program, "--version", programs=["rustc"]).code == 0


def test_a_virtual_environment_brings_its_packages(run, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    assert run("python3", "-c", "import pytest; print('found')").output == "found\n"


def test_a_sandbox_that_does_not_work_says_how_to_get_one(tmp_path, monkeypatch):
    write_files(tmp_path, {"bin/bwrap": "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.setenv("CONTAINER_HOST", f"unix://{tmp_path}/absent.sock")
    for settings, remedy in (
        (SandboxSettings(), 'user namespaces.*kind = "none"'),
        (SandboxSettings(image="any"), "podman.socket"),
    ):
        with pytest.raises(InfrastructureError, match=remedy):
            asyncio.run(choose_sandbox(EgressRouter(settings, list), tmp_path).probe())


def test_a_linked_program_finds_its_own_files(run, tmp_path, monkeypatch):
    write_files(
        tmp_path,
        {
            "tool/bin/main": '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../lib/data"',
            "tool/lib/data": "found",
            "links/x": "",
        },
    )
    (tmp_path / "tool/bin/main").chmod(0o755)
    (tmp_path / "links/mytool").symlink_to("../tool/bin/main")
    monkeypatch.setenv("PATH", str(tmp_path / "links"), prepend=":")
    assert run("mytool").output == "found"


def test_two_indexes_on_one_host_each_get_their_own_credential(run, site, monkeypatch):
    indexes = [{"kind": kind, "url": f"{site.url}/{kind}/", "password_env": kind.upper()} for kind in ("python", "npm")]
    for kind in ("python", "npm"):
        monkeypatch.setenv(kind.upper(), f"token-for-{kind}")
    for kind in ("python", "npm"):
        run(
            "python3",
            "-c",
            FETCH,
            f"{site.url}/{kind}/x",
            "GET",
            settings={"indexes": indexes},
            egress=Egress(True, ("python", "npm")),
        )
    assert [header for *_, header in site.requests] == ["Bearer token-for-python", "Bearer token-for-npm"]


def test_the_next_cell_sees_a_program_that_was_installed_or_upgraded(tmp_path, runner, monkeypatch):
    sandbox = choose_sandbox(EgressRouter(SandboxSettings(kind="bubblewrap"), lambda: ()), tmp_path / "home")
    (link := tmp_path / "links/tool").parent.mkdir()
    monkeypatch.setenv("PATH", f"{link.parent}:{os.environ['PATH']}")

    async def output():
        async with sandbox.open(CellSpec(platform="", folder=tmp_path, programs=["tool"])) as cell:
            return (await cell.run(Execution(["tool"], 60_000, 100))).output

    with pytest.raises(ProgramMissing):
        runner.run(output())
    for version in ("v1", "v2"):
        write_files(tmp_path, {version: f"#!/bin/sh\necho {version}"})
        (tmp_path / version).chmod(0o755)
        link.unlink(missing_ok=True)
        link.symlink_to(tmp_path / version)
        assert runner.run(output()) == f"{version}\n"
