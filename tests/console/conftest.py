"""One Chromium and one listening gateway serve every test of the console."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.common import missing
from tests.support.console import Browser, Gateway, RunnerBesideABrowser
from tests.support.office import Office

expect.set_options(timeout=90_000)


@pytest.fixture(scope="session")
def chromium():
    """The headless shell draws the same pages as the whole browser, in less time."""
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium") or missing("Chromium")
    with Browser(sync_playwright(), program) as browser:
        yield browser


@pytest.fixture
def runner():
    with RunnerBesideABrowser() as runner:
        yield runner


@pytest.fixture
def new_page(chromium):
    """Opens a page with cookies of its own. It takes Playwright's options, such as `java_script_enabled=False`."""
    with chromium.visit() as open_page:
        yield open_page


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture(scope="session")
def listening_gateway():
    with Gateway() as gateway:
        yield gateway


@pytest.fixture
def gateway(listening_gateway):
    """`gateway.serve(desk.app)` puts that Forge behind it for this test."""
    yield listening_gateway
    listening_gateway.app = None


@pytest.fixture
def office(tmp_path, home_with_a_store, runner, monkeypatch):
    office = Office(tmp_path, runner, monkeypatch)
    yield office
    office.store.database.engine.dispose()
