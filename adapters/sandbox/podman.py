"""The rootless Podman sandbox. Each command is a container, and those of a cell share an idle container's network."""

import re
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from adapters.egress.route import EgressRouter, nsenter_prefix
from adapters.home import subfolder
from adapters.sandbox import containers, images
from adapters.sandbox.engine import Engine
from adapters.sandbox.environment import SandboxCell, environment_of, etc_mounts, exit_of
from adapters.sandbox.toolchain import SYSTEM_PATH
from common.text import one_line
from contracts.errors import InfrastructureError, ProgramMissing
from contracts.ports.sandbox import WORKSPACE, Egress, Execution, Exit, Mount
from contracts.values import digest_of

_NOT_STARTED = re.compile(r"\A.*(failed to exec pid1|\[FATAL tini).*\n?\Z")


class Podman:
    python = "python3"

    def __init__(self, router: EgressRouter, home: Path) -> None:
        self._router = router
        self._settings = router.settings
        self._home = home
        self._engine = Engine()
        self._paths: dict[str, Sequence[str]] = {}  # by image id, once the image has passed its trial
        self._namespaces: containers.Namespaces | None = None

    def path_of(self, mount: Mount) -> str:
        return mount.target

    async def probe(self) -> str:
        info = await self._engine.call("get", "/info")
        if not info["host"]["security"]["rootless"]:
            raise InfrastructureError("This Podman runs as root. Run Forge as an ordinary user, on that user's socket.")
        controllers = set(info["host"].get("cgroupControllers") or ())
        limited = {"memory", "pids"} <= controllers and info["host"]["cgroupVersion"] == "v2"
        warning = "" if limited else ". Warning: it ignores sandbox.limits here, for want of delegated cgroups v2"
        return f"rootless Podman {info['version']['Version']}{warning}"

    async def platform(
        self, programs: object, commit: str, checkout: Callable[[], AbstractAsyncContextManager[Path]]
    ) -> str:
        containerfile = self._settings.containerfile
        name = self._settings.image or images.DEFAULT_IMAGE
        if containerfile:
            name = f"localhost/forge-built:{digest_of(f'{commit} {containerfile}')[:24]}"
        if await images.inspect(self._engine, name) is None:
            await self.probe()
            if containerfile:
                # A build needs no image to hold its network: a bare namespace will do.
                holder = ["podman", "unshare", "unshare", "--net"]
                async with checkout() as context, self._router.open(Egress(public=True), holder) as route:
                    await images.build(self._engine, name, containerfile, context, route)
            else:
                await images.pull(self._engine, name)
        image = await images.inspect(self._engine, name)
        if image["Id"] not in self._paths:
            await self._test_image(image["Id"], name, image["Config"].get("Env") or [])
        return str(image["Id"])

    async def sweep(self) -> None:
        with suppress(InfrastructureError):  # with no Podman there is nothing to remove
            await containers.reap(self._engine)

    @asynccontextmanager
    async def open(self, platform: str, egress: Egress | None) -> AsyncIterator[SandboxCell]:
        idle = containers.specification(
            platform, ["sleep", "2147483647"], [], self._settings.limits, await self._own_namespaces()
        )
        async with containers.created(self._engine, idle) as holder:
            await self._engine.call("post", f"/containers/{holder}/start")
            execute = partial(self._run, platform, containers.namespaces_of(holder))
            if egress is None or sys.platform != "linux":  # a Podman machine's namespaces are out of reach
                yield SandboxCell(execute)
                return
            state = (await self._engine.call("get", f"/containers/{holder}/json"))["State"]
            async with self._router.open(egress, nsenter_prefix(state["Pid"])) as route:
                yield SandboxCell(execute, route)

    async def _own_namespaces(self) -> containers.Namespaces:
        self._namespaces = self._namespaces or await containers.own_namespaces(self._engine)
        return self._namespaces

    async def _test_image(self, image: str, name: str, variables: list[str]) -> None:
        """Writes inside a container and deletes outside it, which fails if ownership, labels or mounts are wrong."""
        await self.probe()
        path = next((each[5:].split(":") for each in variables if each.startswith("PATH=")), list(SYSTEM_PATH))
        with tempfile.TemporaryDirectory(dir=subfolder(self._home, "sandbox"), ignore_cleanup_errors=True) as folder:
            mount = Mount(Path(folder), WORKSPACE, writable=True)
            trial = Execution(["mkdir", "-p", f"{WORKSPACE}/a/b"], 120_000, 2000, [mount], path=path)
            ended = await self._run(image, await self._own_namespaces(), trial)
            try:
                Path(folder, "a/b").rmdir()
            except OSError as error:
                raise InfrastructureError(
                    f"The image {name} cannot share a workspace ({one_line(ended.output, 200) or error.strerror}). "
                    "Run Forge as the user who owns Podman's socket, with FORGE_HOME in a folder that Podman can mount."
                ) from error
        self._paths[image] = path

    async def _run(self, image: str, namespaces: containers.Namespaces, execution: Execution) -> Exit:
        extra = [Mount(Path(path), path) for path in self._settings.read_only_paths if Path(path).exists()]
        mounts = [*etc_mounts(self._home), *extra, *execution.mounts]
        spec = containers.specification(image, execution.argv, mounts, self._settings.limits, namespaces)
        spec |= {"env": environment_of(execution, self._paths.get(image, ())), "work_dir": execution.cwd}
        ended = exit_of(await containers.run(self._engine, spec, execution))
        if ended.code and _NOT_STARTED.match(ended.stderr or ended.output):
            remedy = "Choose a sandbox.image that has it, or install it in checks.setup."
            raise ProgramMissing(f"'{execution.argv[0]}' is not in the sandbox's image. {remedy}")
        return ended
