"""Each of Forge's clients, behind a real proxy and a private authority."""

import io
import json
import os
import tarfile
from pathlib import Path
from unittest import mock

import pytest

from adapters import network
from adapters.git import source
from adapters.models import Models
from adapters.programs import conda, installer
from adapters.providers.http import Api
from contracts.conversation import ModelRequest
from contracts.errors import ForgeError, TransientError
from contracts.settings import Settings
from contracts.settings.models import ProviderSettings
from contracts.settings.projects import ConnectionSettings
from tests.support.company import PASSWORD
from tests.support.dialects import OPENING, simple
from tests.support.repos import git
from tests.support.site import make_certificate
from worker import Services


@pytest.fixture(autouse=True)
def environment(tmp_path):
    with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(tmp_path / "cache"), RATTLER_CACHE_DIR=str(tmp_path / "conda")):
        yield


async def ask(provider):
    models = Models({"KEY": "key"})
    try:
        reply = await models(provider).reply(ModelRequest(model="m", messages=OPENING))
        return reply.text
    finally:
        await models.close()


@pytest.fixture
def model(company, wire):
    wire.otherwise = simple("openai-chat")
    with company.publish(wire.url) as url:
        yield lambda: ask(ProviderSettings(kind="openai-chat", base_url=url, default_model="m")), "hi"


@pytest.fixture
def cloud(company, wire):
    wire.otherwise = simple("anthropic")
    with company.publish(wire.url) as url:
        options = {"platform": "azure", "api_key_env": "KEY", "default_model": "m"}
        yield lambda: ask(ProviderSettings(kind="anthropic", base_url=url, **options)), "hi"


@pytest.fixture
def tracker(company, site):
    site.pages["/user"] = b'{"login": "bot"}'

    async def no_token():
        return ""

    async def write():
        api = Api("work", ConnectionSettings(kind="gitea", base_url=url, token_env="TOKEN"), url, no_token)
        try:
            return await api.write("PUT", "/user")
        finally:
            await api.close()

    with company.publish(site.url) as url:
        yield write, {"login": "bot"}


@pytest.fixture
def code_host(company, site, repo):
    head = git(repo, "rev-parse", "HEAD")
    site.pages["/shop/info/refs?service=git-upload-pack"] = f"{head}\trefs/heads/trunk\n".encode()

    async def read_base():
        return (await source.inspect(f"{url}/shop", "trunk")).repository.base

    with company.publish(site.url) as url:
        yield read_base, head


@pytest.fixture
def download(company, site, monkeypatch):
    from rattler import Subdir

    about = {"name": "greeter", "version": "1", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
    files = {"info/index.json": json.dumps(about), "info/files": "bin/greeter\n", "bin/greeter": "hello"}
    with tarfile.open(fileobj=(package := io.BytesIO()), mode="w:bz2") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    site.pages["/channel/noarch/greeter-1-0.tar.bz2"] = package.getvalue()
    site.pages["/channel/noarch/repodata.json"] = json.dumps({"packages": {"greeter-1-0.tar.bz2": about}}).encode()
    site.pages[f"/channel/{Subdir.current()}/repodata.json"] = b'{"packages": {}}'

    async def install():
        return (await installer.find_program(installer.Program("greeter", "greeter", "1", 1))).read_text()

    with company.publish(site.url) as url:
        monkeypatch.setattr(conda, "CHANNEL", f"{url}/channel")
        yield install, "hello"


@pytest.mark.parametrize("client", ["model", "cloud", "tracker", "code_host", "download"])
def test_a_client_works_behind_the_proxy_and_names_the_variable_that_is_wrong(company, runner, request, client):
    use, expected = request.getfixturevalue(client)

    def attempt(**variables):
        with mock.patch.dict(os.environ, variables):
            network.align_environment()
            return runner.run(use())

    for variables, remedy in [
        ({"SSL_CERT_FILE": ""}, "PEM file's path in SSL_CERT_FILE"),
        ({"HTTPS_PROXY": company.proxy("wrong-password")}, "password in HTTPS_PROXY"),
    ]:
        with pytest.raises(ForgeError, match=remedy) as raised:
            attempt(**variables)
        assert not isinstance(raised.value, TransientError) and "wrong-password" not in str(raised.value)
    assert attempt() == expected


def test_a_model_on_this_machine_is_reached_directly(company, wire, runner):
    os.environ["HTTP_PROXY"] = company.proxy()  # which refuses every host but the company's
    wire.play(simple("openai-chat"))
    assert runner.run(ask(ProviderSettings(kind="openai-chat", base_url=wire.url, default_model="m"))) == "hi"


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("a.test, .b.test", "git.b.test", True),
        ("*.B.test", "git.b.test", True),
        ("b.test", "notb.test", False),
        ("b.test:8443", "b.test", False),
        ("10.0.0.0/8,fd00::/8", "10.1.2.3", True),
        ("[::1]", "::1", True),
        ("a.test,*", "b.test", True),
    ],
)
def test_no_proxy_is_read_in_its_usual_spellings(no_proxy, host, is_direct):
    with mock.patch.dict(os.environ, {"HTTPS_PROXY": "proxy.test:3128", "NO_PROXY": no_proxy}, clear=True):
        network.align_environment()
        assert (network.proxy_for("https", host, 443) is None) == is_direct
        assert os.environ["https_proxy"] == "proxy.test:3128" and "*." not in os.environ["no_proxy"]


def test_one_variable_adds_an_authority_for_every_client_and_keeps_the_systems(tmp_path):
    certificate = make_certificate(tmp_path)
    with mock.patch.dict(os.environ, {"XDG_CACHE_HOME": str(tmp_path)}, clear=True):
        system = network.machine_bundle()
        os.environ["NODE_EXTRA_CA_CERTS"] = str(certificate)
        network.align_environment()
        (bundle,) = {os.environ[name] for name in network.BUNDLE_VARIABLES}
    added = Path(bundle).read_text().removeprefix(system)
    assert added.count("BEGIN") == 1 and "PRIVATE" not in added and added in certificate.read_text()


def test_the_proxys_password_is_a_secret(company, tmp_path):
    assert Services(Settings(), tmp_path).redact(f"it is {PASSWORD}") == "it is [secret]"
