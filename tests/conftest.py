import asyncio
import gc
import os
import shutil
import tempfile
import venv
from unittest import mock

import pytest
from hypothesis import settings

from adapters.store.database import Database
from tests.support.bench import Bench
from tests.support.cli import Forge
from tests.support.common import KEY, merged
from tests.support.company import company_network
from tests.support.desk import Desk
from tests.support.gitea import gitea_server
from tests.support.github import GitHub
from tests.support.gitlab import GitLab
from tests.support.jira import Jira
from tests.support.jira_dc import JiraDataCenter
from tests.support.linear import Linear
from tests.support.process import Process, started_in_this_test
from tests.support.repos import QUICK_CHECKS, make_repo
from tests.support.selection import select
from tests.support.site import Site
from tests.support.temporal import server_logs, write_launcher
from tests.support.wire import Wire
from tests.support.zygote import Forked

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="start no server, and play few whole runs")
    parser.addoption("--demo-model", action="store_true", help="also run the demo on SmolLM2-1.7B (a 3.4 GB download)")
    parser.addoption("--npm-agents", action="store_true", help="also use npm's MCP server, and ACP agents on PATH")
    parser.addoption("--live", action="store_true", help="also call the hosted providers whose keys are exported")


def pytest_configure(config):
    gc.set_threshold(50_000, 10, 10)  # as the `forge` command does
    config.addinivalue_line("markers", "slow: left out by --quick, whatever its fixtures")
    config.addinivalue_line("markers", "quick_check: `bench` and `forge` check with grep, not the repository's tests")
    config.addinivalue_line("markers", "demo_model: runs only with --demo-model")
    config.addinivalue_line("markers", "npm_agents: runs only with --npm-agents")
    config.addinivalue_line("markers", "podman: needs rootless Podman")
    config.addinivalue_line("markers", "live: runs only with --live, and costs money")


def pytest_collection_modifyitems(config, items):
    items[:] = select(items, config)


def pytest_collection_finish():
    gc.freeze()  # what has been imported stays, so the collector need not visit it again


def pytest_runtest_logstart():
    started_in_this_test.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Whatever the test was waiting for when it failed, its report shows what Forge and Temporal printed."""
    report = yield
    if report.failed:
        report.sections += [(f"Forge process {each.pid}", each.report()) for each in started_in_this_test]
        report.sections += server_logs(item.funcargs)
    return report


@pytest.fixture(scope="session", autouse=True)
def plain_python():
    """Puts a Python with no packages on PATH in place of pyenv's shims, which would slow each of a thousand checks."""
    others = [each for each in os.get_exec_path() if "pyenv" not in each]
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        venv.create(folder, symlinks=True)
        patch.setenv("PATH", os.pathsep.join([f"{folder}/bin", *others]))
        yield


@pytest.fixture
def wire():
    server = Wire()
    yield server
    server.close()


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture(scope="session")
def gitea():
    with gitea_server() as server:
        yield server


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path / "github") as server:
        yield server


@pytest.fixture
def gitlab(tmp_path):
    with GitLab(tmp_path / "gitlab") as server:
        yield server


@pytest.fixture
def jira():
    with Jira() as server:
        yield server


@pytest.fixture
def jira_dc():
    with JiraDataCenter() as server:
        yield server


@pytest.fixture
def linear():
    with Linear() as server:
        yield server


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Copying this file is much quicker than migrating a new one."""
    path = tmp_path_factory.mktemp("store") / "forge.db"
    database = Database(f"sqlite:///{path}")
    with database.transaction():
        pass
    database.engine.dispose()
    return path


@pytest.fixture
def home_with_a_store(tmp_path, empty_store):
    home = tmp_path / "home"
    home.mkdir(mode=0o700)
    shutil.copy(empty_store, home)
    yield home
    if (home / "temporal" / "temporal.db").exists():  # creating a run starts the server
        _shut_down(home)


@pytest.fixture
def desk(tmp_path, home_with_a_store, wire, runner, monkeypatch):
    """Call it with a tracker, and a code host if that is another."""
    desks = []

    def open_desk(*providers, **options):
        desks.append(Desk(tmp_path, wire, runner, monkeypatch, *providers, **options))
        return desks[-1]

    yield open_desk
    for each in desks:
        each.close()


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "my shop")


@pytest.fixture
def runner():
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture
def marked_settings(request):
    is_quick = request.node.get_closest_marker("quick_check")
    return {"checks": QUICK_CHECKS} if is_quick else {}


@pytest.fixture
def bench(home_with_a_store, wire, runner, monkeypatch, marked_settings):
    monkeypatch.setenv("MODEL_KEY", KEY)
    bench = Bench(home_with_a_store, wire, runner, **marked_settings)
    yield bench
    bench.close()


def _shut_down(home):
    down = Process(Forked(["down"], "/", {**os.environ, "FORGE_HOME": str(home)}), ["down"])
    down.communicate()
    assert down.returncode == 0, down.report()


@pytest.fixture
def temporal_on_path(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.getbasetemp() / "launcher"
    if not folder.exists():
        write_launcher(folder)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


@pytest.fixture(scope="session")
def home_of_the_session(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    yield home
    _shut_down(home)


@pytest.fixture
def shared_home(home_of_the_session, temporal_on_path):
    return home_of_the_session


@pytest.fixture
def own_home(tmp_path, temporal_on_path):
    home = tmp_path / "own home"
    yield home
    _shut_down(home)


@pytest.fixture
def forge(request, tmp_path, wire, marked_settings):
    """In the home that tests share, unless the test asks for `own_home`."""
    home = request.getfixturevalue("own_home" if "own_home" in request.fixturenames else "shared_home")
    forge = Forge(home, tmp_path, wire)
    forge.configure(**marked_settings)
    yield forge
    forge.close()


@pytest.fixture(scope="session")
def squid():
    with company_network() as company:
        yield company


@pytest.fixture
def company(squid):
    """This process is behind the company's proxy, and trusts its authority. Any change to os.environ is undone."""
    with mock.patch.dict(os.environ, merged(os.environ, squid.environment()), clear=True):
        yield squid
