"""The rootless Podman sandbox. Each cell is one container."""

import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from adapters.egress.route import EgressRouter, nsenter_prefix
from adapters.home import subfolder
from adapters.sandbox import containers, images
from adapters.sandbox.cell import SandboxCell
from adapters.sandbox.engine import Engine
from adapters.sandbox.environment import BUNDLE_NAME, mounts_of
from adapters.sandbox.supervisor import NotStarted
from adapters.sandbox.toolchain import SYSTEM_PATH
from common.text import one_line
from contracts.errors import InfrastructureError
from contracts.ports.sandbox import WORKSPACE, CellSpec, Egress, Execution, Mount
from contracts.values import digest_of

_HOW_TO_ADD_A_PROGRAM = "Choose a sandbox.image that has it, or install it in checks.setup."


class Podman:
    python = "python3"
    isolates = True

    def __init__(self, router: EgressRouter, home: Path) -> None:
        self._router = router
        self._settings = router.settings
        self._home = home
        self._engine = Engine()
        self._paths: dict[str, Sequence[str]] = {}  # by image id
        self._tested: set[str] = set()
        self._namespaces: containers.Namespaces | None = None

    def path_of(self, mount: Mount) -> str:
        return mount.target

    async def probe(self) -> str:
        info = await self._engine.call("get", "/info")
        if not info["host"]["security"]["rootless"]:
            raise InfrastructureError("This Podman runs as root. Run Forge as an ordinary user, on that user's socket.")
        controllers = set(info["host"].get("cgroupControllers") or ())
        limited = "cpu" in controllers and info["host"]["cgroupVersion"] == "v2"
        is_unbounded = self._settings.limits.cpus and not limited
        warning = ". Warning: it ignores sandbox.limits.cpus, for want of delegated cgroups v2" if is_unbounded else ""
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
                async with checkout() as context, self._router.open(Egress(public=True), holder, None) as route:
                    await images.build(self._engine, name, containerfile, context, route)
            else:
                await images.pull(self._engine, name)
        image = await images.inspect(self._engine, name)
        if image["Id"] not in self._tested:
            await self._test_image(image["Id"], name, image["Config"].get("Env") or [])
        return str(image["Id"])

    async def sweep(self) -> None:
        with suppress(InfrastructureError):  # with no Podman there is nothing to remove
            await containers.reap(self._engine)

    @asynccontextmanager
    async def open(self, spec: CellSpec) -> AsyncIterator[SandboxCell]:
        settings = self._settings
        self._namespaces = self._namespaces or await containers.own_namespaces(self._engine)
        extra = [Mount(Path(path), path) for path in settings.read_only_paths if Path(path).exists()]
        mounts = [*extra, *mounts_of(spec, self._home)]
        container = containers.specification(spec.platform, mounts, settings.limits, self._namespaces)
        async with AsyncExitStack() as stack:
            connection = await stack.enter_async_context(containers.started(self._engine, container))
            route = None
            if spec.egress and (pid := connection.pid()):
                proxy = self._router.open(spec.egress, nsenter_prefix(pid), spec.folder / BUNDLE_NAME)
                route = await stack.enter_async_context(proxy)
            cell = SandboxCell(connection, spec, self._paths[spec.platform], route, _HOW_TO_ADD_A_PROGRAM)
            try:
                await stack.enter_async_context(cell.running(settings.limits))
            except NotStarted as error:
                raise InfrastructureError(f"The container did not start: {error}. Its image needs `sh`.") from None
            yield cell

    async def _test_image(self, image: str, name: str, variables: list[str]) -> None:
        """Writes inside a container and deletes outside it, which fails if ownership, labels or mounts are wrong."""
        await self.probe()
        path = next((each[5:].split(":") for each in variables if each.startswith("PATH=")), list(SYSTEM_PATH))
        self._paths[image] = path
        with tempfile.TemporaryDirectory(dir=subfolder(self._home, "sandbox"), ignore_cleanup_errors=True) as folder:
            mount = Mount(subfolder(Path(folder), "tree"), WORKSPACE, writable=True)
            async with self.open(CellSpec(platform=image, folder=Path(folder), mounts=[mount])) as cell:
                ended = await cell.run(Execution(["mkdir", "-p", f"{WORKSPACE}/a/b"], 120_000, 2000))
            try:
                (mount.source / "a/b").rmdir()
            except OSError as error:
                raise InfrastructureError(
                    f"The image {name} cannot share a workspace ({one_line(ended.output, 200) or error.strerror}). "
                    "Run Forge as the user who owns Podman's socket, with FORGE_HOME in a folder that Podman can mount."
                ) from error
        self._tested.add(image)
