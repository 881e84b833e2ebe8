"""A real PostgreSQL server: in a container where an engine has the image, else from its programs."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from adapters.programs.ports import reserve_port
from contracts.errors import MigrationBlocked
from tests.support.common import missing

IMAGE = os.environ.get("FORGE_TEST_POSTGRES_IMAGE", "postgres:16")


@contextmanager
def postgres_server():
    with ExitStack() as stack:
        yield _in_a_container(stack) or stack.enter_context(from_programs()).url


def _in_a_container(stack):
    if not (os.environ.get("DOCKER_HOST") or Path("/var/run/docker.sock").is_socket()):
        return None
    from docker.errors import DockerException
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import ExecWaitStrategy

    try:
        container = DockerContainer(IMAGE).with_envs(POSTGRES_USER="forge", POSTGRES_HOST_AUTH_METHOD="trust")
        container.with_bind_ports(5432, ("127.0.0.1", port := reserve_port()))
        stack.enter_context(container.waiting_for(ExecWaitStrategy(["pg_isready", "-h", "127.0.0.1"])))
    except DockerException:
        return None
    return f"postgresql://forge@127.0.0.1:{port}"


def can_migrate(store):
    """A session that was closed is listed until its server process has exited."""
    with suppress(MigrationBlocked):
        store.database.ensure_migrated()
        return True
    return False


def programs_folder():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *map(Path, filter(None, [shutil.which("initdb")]))]
    return found[0].parent if found else missing("PostgreSQL")


class Cluster:
    def __init__(self, folder, user):
        self._programs, self._folder, self._user = programs_folder(), folder, user
        self._port = reserve_port()
        self.url = f"postgresql://forge@127.0.0.1:{self._port}"
        self._run("initdb", "--username=forge", "--auth=trust", "--no-sync", "--encoding=UTF8", "--no-locale")

    def start(self):
        self._run(
            "pg_ctl",
            "start",
            "--wait",
            "-l",
            f"{self._folder}/log",
            "-o",
            f"-p {self._port} -h 127.0.0.1 -k {self._folder}",
        )

    def crash(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def _run(self, program, *arguments):
        argv = [self._programs / program, "-D", f"{self._folder}/data", *arguments]
        subprocess.run(argv, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def from_programs():
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        cluster = Cluster(folder, user)
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.crash()
