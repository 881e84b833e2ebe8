"""One locked-down container: its specification, its run, and its removal."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import psutil
from podman.api import stream_frames

from adapters.processes import HeadTailBuffer, ProcessResult, until_any
from adapters.sandbox.engine import Engine
from adapters.sandbox.environment import TMP_BYTES, USER_ID
from contracts.errors import InfrastructureError
from contracts.ports.sandbox import HOME, Execution, Mount
from contracts.settings.workbench import ContainerLimits

LABEL = "forge.worker"
GRACE_SECONDS = 60  # past a command's deadline, Podman ends it even if its worker is gone

Namespaces = dict[str, Any]  # the part of a specification that places a container's users and network


async def own_namespaces(engine: Engine) -> Namespaces:
    """No network, and Podman's user as the sandbox's user.

    This is what `keep-id` means. It is spelled out because Podman's look-up for that mode is not
    thread-safe: two containers created at once can crash the service.
    """

    def mapping(ranges: list[dict[str, int]] | None) -> list[dict[str, int]]:
        spare = sum(each["size"] for each in ranges or ()) - 1  # in Podman's own namespace its user is 0
        parts = [(0, 1, min(spare, USER_ID)), (USER_ID, 0, 1), (USER_ID + 1, USER_ID + 1, spare - USER_ID)]
        return [{"container_id": inner, "host_id": outer, "size": size} for inner, outer, size in parts if size > 0]

    granted = (await engine.call("get", "/info"))["host"]["idMappings"]
    return {
        "userns": {"nsmode": "private"},
        "idmappings": {"UIDMap": mapping(granted["uidmap"]), "GIDMap": mapping(granted["gidmap"])},
        "netns": {"nsmode": "none"},
    }


def namespaces_of(neighbour: str) -> Namespaces:
    shared = {"nsmode": "container", "value": neighbour}
    return {"userns": shared, "netns": shared}


def specification(
    image: str, argv: Sequence[str], mounts: Sequence[Mount], limits: ContainerLimits, namespaces: Namespaces
) -> dict[str, Any]:
    scratch = [path for path in ("/tmp", HOME) if path not in [mount.target for mount in mounts]]
    tmpfs = ["rw", "exec", "nosuid", "nodev", "mode=1777", f"size={TMP_BYTES}"]
    cpu = {"cpu": {"period": 100_000, "quota": round(limits.cpus * 100_000)}} if limits.cpus else {}
    return {
        "image": image,
        "entrypoint": list(argv),
        "user": f"{USER_ID}:{USER_ID}",
        "hostname": "sandbox",
        **namespaces,
        "read_only_filesystem": True,
        "cap_drop": ["ALL"],
        "no_new_privileges": True,
        "selinux_opts": ["disable"],  # rather than relabel the operator's own folders
        "init": True,
        "httpproxy": False,
        "image_volume_mode": "ignore",
        "log_configuration": {"driver": "none"},
        "resource_limits": {"memory": {"limit": limits.memory_mb << 20}, "pids": {"limit": limits.processes}, **cpu},
        "labels": {LABEL: _identity(psutil.Process())},
        "mounts": [
            *({"type": "tmpfs", "source": "tmpfs", "destination": path, "options": tmpfs} for path in scratch),
            *(
                {
                    "type": "bind",
                    "source": str(source.resolve()),
                    "destination": target,
                    "options": ["rbind", "rw" if writable else "ro"],
                }
                for source, target, writable in mounts
            ),
        ],
    }


@asynccontextmanager
async def created(engine: Engine, spec: dict[str, Any]) -> AsyncIterator[str]:
    creating = asyncio.ensure_future(engine.call("post", "/containers/create", spec))
    try:
        if (container := await asyncio.shield(creating)) is None:
            raise InfrastructureError("The sandbox's image has gone. Resume to get it again.")
        yield container["Id"]
    finally:
        with suppress(InfrastructureError):
            if container := await creating:  # even when cancelled, or it would be left behind
                await _remove(engine, container["Id"])


async def run(engine: Engine, spec: dict[str, Any], execution: Execution) -> ProcessResult:
    began = time.monotonic()
    stdout = HeadTailBuffer(execution.max_output_chars)
    stderr = HeadTailBuffer(execution.max_output_chars) if execution.separate_stderr else stdout
    async with created(engine, spec | {"timeout": execution.timeout_ms // 1000 + GRACE_SECONDS}) as container:
        path = f"/containers/{container}"
        attached = await engine.in_thread(lambda: engine.open("post", f"{path}/attach", stdout="true", stderr="true"))

        def collect() -> None:
            frames: Any = stream_frames(attached, demux=True)
            for out, err in frames:
                stdout.add(out or b"")
                stderr.add(err or b"")

        await engine.call("post", f"{path}/start")
        collecting = asyncio.ensure_future(engine.in_thread(collect))
        ended = asyncio.Event()
        collecting.add_done_callback(lambda _: ended.set())
        code = None
        if await until_any(execution.timeout_ms / 1000, ended, execution.stop):
            await collecting
            code = int(await engine.call("post", f"{path}/wait"))
    await asyncio.gather(collecting, return_exceptions=True)
    elapsed_ms = round((time.monotonic() - began) * 1000)
    return ProcessResult(code, bytes(stdout), bytes(stderr) if execution.separate_stderr else b"", elapsed_ms)


async def reap(engine: Engine) -> None:
    """Remove the containers of this machine's workers that are no longer alive."""
    for container in await engine.call("get", "/containers/json", all="true"):
        owner = (container.get("Labels") or {}).get(LABEL, "")
        host, _, process = owner.partition(" ")
        if host == socket.gethostname() and not _is_alive(int(process.split()[0]), owner):
            await _remove(engine, container["Id"])


async def _remove(engine: Engine, container: str) -> None:
    await engine.call("delete", f"/containers/{container}", force="true", depend="true", timeout="0")


def _identity(process: psutil.Process) -> str:
    return f"{socket.gethostname()} {process.pid} {process.create_time() - psutil.boot_time():.0f}"


def _is_alive(pid: int, identity: str) -> bool:
    try:
        process = psutil.Process(pid)
        return _identity(process) == identity and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
