"""What only the Podman sandbox has: images and containers."""

import asyncio
import json
import subprocess

import pytest

from adapters.egress.route import EgressRouter
from adapters.sandbox import choose_sandbox
from contracts.ports.sandbox import Execution
from contracts.settings.workbench import SandboxSettings
from tests.support.common import sandbox_settings, wait_until
from tests.support.repos import FIX, commit
from tests.support.wire import call, finish

pytestmark = pytest.mark.podman


def containers_of(pid):
    listed = json.loads(
        subprocess.run(["podman", "ps", "--all", "--format=json"], capture_output=True, check=True).stdout
    )
    return [each for each in listed if f" {pid} " in (each["Labels"] or {}).get("forge.worker", "")]


def test_containers_are_labelled_limited_and_reaped_after_a_crash(forge, wire, repo):
    forge.configure(
        sandbox=sandbox_settings("podman") | {"limits": {"memory_mb": 512}},
        tools={"allowed_commands": ["sleep"], "command_timeout_ms": 5000},
    )
    wire.play(FIX, call("run_command", argv=["sleep", "600"]), finish())
    process, run_id = forge.begin_run(repo)
    wait_until(lambda: len(wire.requests) == 2 and len(containers_of(process.pid)) == 2)
    forge.kill(process)
    inspected = subprocess.run(
        ["podman", "inspect", containers_of(process.pid)[0]["Id"]], capture_output=True, check=True
    )
    limit = json.loads(inspected.stdout)[0]["HostConfig"]["Memory"]
    wire.play(finish())
    described = next(each["detail"] for each in forge.json("doctor") if each["part"] == "sandbox")
    assert (limit == 512 << 20) != ("ignores sandbox.limits" in described)
    assert forge.json("resume", run_id)["verified"]
    assert containers_of(process.pid) == []


def test_a_missing_image_pauses_before_any_model_call(bench, wire, repo):
    bench.configure(sandbox=sandbox_settings("podman") | {"image": "localhost/forge-absent:1"})
    status = bench.run(repo)
    assert (status.status, wire.requests) == ("awaiting_intervention", []) and "sandbox.image" in status.reason


def test_the_repositorys_containerfile_is_built_behind_the_proxy(bench, wire, repo, site):
    fetch = f"import urllib.request as u; open('/greeting', 'wb').write(u.urlopen('{site.url}').read())"
    commit(
        repo, {"ci/Containerfile": f'FROM {sandbox_settings("podman")["image"]}\nRUN python3 -c "{fetch}"\nUSER 4242\n'}
    )
    bench.configure(sandbox={"containerfile": "ci/Containerfile"})
    status = bench.run(repo)
    assert "could not be built" in status.reason and "403" in status.reason and site.requests == []
    bench.configure(sandbox={"allowed_hosts": [site.authority]})
    wire.play(call("run_command", argv=["cat", "/greeting"]), FIX, finish())
    assert bench.resume(accept=True).verified
    assert bench.results()[0] == "hello\n[exit status 0]"


def test_cells_that_open_at_once_all_have_the_same_users(tmp_path, runner):
    sandbox = choose_sandbox(EgressRouter(SandboxSettings(**sandbox_settings("podman")), tuple), tmp_path)

    async def users_in_a_cell(image):
        async with sandbox.open(image, None) as cell:
            ended = await cell.run(Execution(["cat", "/proc/self/uid_map", "/proc/self/gid_map"], 60_000, 10_000))
        return ended.code, ended.output

    async def alone_and_together():
        image = await sandbox.platform((), "", None)
        return await users_in_a_cell(image), await asyncio.gather(*(users_in_a_cell(image) for _ in range(24)))

    alone, together = runner.run(alone_and_together())
    assert alone[0] == 0 and set(together) == {alone}
