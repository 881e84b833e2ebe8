"""The sandbox's proxy behind a company's. Its rule comes first."""

import os
import socket
import ssl

import httpx
import pytest

from adapters.egress.indexes import Index
from adapters.egress.proxy import Proxy
from adapters.egress.rule import Rule, authority_of
from tests.support.company import HOST, PASSWORD
from tests.support.loopback import Loopback, Response
from tests.support.site import AUTHORIZATION


class Recorder(Loopback):
    """In the place of the company's proxy. It notes what it is asked for, and connects to nothing."""

    def __init__(self):
        self.asked = []
        super().__init__()

    def answer(self, request):
        self.asked.append(f"{request.method} {request.target}")
        return Response(403)


@pytest.fixture
def recorder(monkeypatch):
    with Recorder() as server:
        for name in ("https_proxy", "http_proxy"):
            monkeypatch.setenv(name, server.url)
        monkeypatch.setenv("no_proxy", "direct.test")
        yield server


@pytest.fixture
def fetch(runner):
    async def through_the_sandboxs_proxy(url, rule, indexes, method):
        async def the_rule():
            return rule

        proxy, listener = Proxy(the_rule, indexes), socket.create_server(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        trusted = ssl.create_default_context(cadata=proxy.trusted_certificates())
        async with proxy.serving(listener), httpx.AsyncClient(proxy=address, verify=trusted, trust_env=False) as client:
            try:
                return (await client.request(method, url)).text
            except httpx.ProxyError as error:
                return str(error)

    return lambda url, rule, *indexes, method="GET": runner.run(through_the_sandboxs_proxy(url, rule, indexes, method))


@pytest.fixture
def resolves_to(monkeypatch):
    """Stands in for DNS, for the names that end in .test."""
    addresses, resolve = {}, socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest, **more: resolve(addresses[host], *rest, **more))
    return addresses


def test_an_allowed_host_and_a_private_index_are_reached_through_the_companys_proxy(company, site, fetch):
    with company.publish(site.url) as url:
        rule = Rule(named=[authority_of(url)])
        assert fetch(url, rule) == fetch(url, rule, Index(url, AUTHORIZATION)) == "hello"
        assert [authorization for *_, authorization in site.requests] == [None, AUTHORIZATION]
        os.environ["HTTPS_PROXY"] = company.proxy("wrong")
        assert "the company's proxy answered 407" in fetch(url, rule)


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_plain_http_is_passed_on_without_the_proxys_password(company, fetch, method):
    os.environ["HTTP_PROXY"] = company.proxy()
    with Loopback() as server:
        server.answer = lambda request: Response(body=request.headers)
        endpoint = f"{HOST}:{server.server_port}"
        headers = fetch(f"http://{endpoint}/", Rule(named=[endpoint]), method=method)
    assert endpoint in headers and "authorization" not in headers and PASSWORD not in headers


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    "rule",
    [Rule(named=["other.test"]), Rule(public=True), Rule(named=["a.test:7233"], forbidden=[("10.0.0.5", 7233)])],
    ids=["not named", "not public", "Temporal"],
)
def test_what_the_rule_refuses_never_reaches_the_companys_proxy(recorder, fetch, resolves_to, scheme, rule):
    resolves_to["a.test"] = "10.0.0.5"
    assert "may not reach a.test:7233" in fetch(f"{scheme}://a.test:7233/", rule)
    assert recorder.asked == []


def test_the_companys_proxy_resolves_only_names_that_the_operator_allowed(recorder, fetch, resolves_to, monkeypatch):
    resolves_to["public.test"] = "127.0.0.9"
    monkeypatch.setattr(Rule, "_is_public", lambda rule, address: True)  # so that no real public address is needed
    rule = Rule(named=["named.test"], public=True)
    for url in ("https://named.test/", "http://named.test/a?b", "https://public.test/", "http://public.test/"):
        fetch(url, rule)
    by_name = ["CONNECT named.test:443", "GET http://named.test/a?b"]
    assert recorder.asked == [*by_name, "CONNECT 127.0.0.9:443", "CONNECT 127.0.0.9:80"]


@pytest.mark.parametrize("host", ["direct.test", "localhost", "127.0.0.1"])
def test_no_proxy_and_the_loopback_are_reached_directly(recorder, fetch, resolves_to, site, host):
    resolves_to[host] = "127.0.0.1"
    endpoint = f"{host}:{site.server_port}"
    assert (fetch(f"http://{endpoint}/", Rule(named=[endpoint])), recorder.asked) == ("hello", [])
