import pytest
from pydantic import ValidationError

from adapters.models import Models
from adapters.programs.ports import reserve_port
from common.text import Redactor
from contracts.conversation import DO_NOT_RETRY, ModelRequest
from contracts.errors import NeedsPerson, TransientError
from contracts.settings import Settings
from contracts.settings.models import ProviderSettings
from tests.support.common import KEY
from tests.support.dialects import KINDS, OPENING, simple
from tests.support.wire import error

GATEWAY_KEY = "gateway-0c1d2e3f"


@pytest.fixture
def send(wire, runner):
    models = Models({"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY, "GATEWAY_KEY": GATEWAY_KEY})

    def send(kind, reply=None, **options):
        wire.play(reply or simple(kind))
        provider = ProviderSettings(**{"kind": kind, "base_url": wire.url, "default_model": "m", **options})
        runner.run(models(provider).reply(ModelRequest(model="m", messages=OPENING)))
        return wire.headers[-1]

    yield send
    runner.run(models.close())


@pytest.mark.parametrize("kind", ["anthropic", "openai"])
def test_headers_are_sent_beside_the_key(send, kind):
    headers = send(kind, headers={"X-Team": "shop"}, headers_env={"X-Gateway": "GATEWAY_KEY"})
    assert (headers["x-team"], headers["x-gateway"], headers["authorization"]) == ("shop", GATEWAY_KEY, f"Bearer {KEY}")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["Authorization", "api-key"])
def test_a_gateway_with_its_own_credential_is_not_sent_the_makers(send, kind, name):
    headers = send(kind, headers_env={name: "GATEWAY_KEY"})
    assert {key: headers[key] for key in headers.keys() & {"authorization", "api-key"}} == {name.lower(): GATEWAY_KEY}


def test_a_headers_secret_is_hidden_and_its_variable_is_named(send):
    options = {"headers_env": {"api-key": "GATEWAY_KEY"}}
    with pytest.raises(NeedsPerson, match=r"bad \[secret\].*in GATEWAY_KEY"):
        send("openai", error(401, f"bad {GATEWAY_KEY}"), **options)
    with pytest.raises(NeedsPerson, match="UNSET_KEY is not set"):
        send("openai", headers_env={"api-key": "UNSET_KEY"})
    assert "GATEWAY_KEY" in Settings(provider=ProviderSettings(kind="openai", **options)).secret_variables()


@pytest.mark.parametrize("scheme", ["Bearer", "basic", "Api-Key"])
def test_a_credential_is_hidden_without_its_scheme_too(scheme):
    redact = Redactor([f"{scheme} {GATEWAY_KEY}", "Acme Corporation"])
    assert redact(f"bad {GATEWAY_KEY} for this Corporation") == "bad [secret] for this Corporation"


def test_an_address_where_nothing_ever_listened_is_not_retried(send):
    with pytest.raises(TransientError, match="cannot be reached") as raised:
        send("openai", base_url=f"http://127.0.0.1:{reserve_port()}/v1")
    assert raised.value.retry_after_seconds == DO_NOT_RETRY


def test_a_server_that_answered_before_is_retried(send, wire):
    send("openai")
    wire.close()
    with pytest.raises(TransientError, match="cannot be reached") as raised:
        send("openai")
    assert raised.value.retry_after_seconds is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"headers": {"Authorization": "Bearer x"}}, "name its variable in headers_env"),
        ({"headers": {"X-Team": "a\rb"}}, "printable ASCII"),
        ({"headers": {"X Team": "a"}}, "write a header's name"),
        ({"headers": {"Host": "a"}}, "Forge sets that header itself"),
        ({"platform": "bedrock"}, "needs default_model"),
        ({"region": "us-east-1"}, "region needs platform"),
        ({"platform": "bedrock", "default_model": "m", "region": "example.com/"}, "such as us-east-1"),
        ({"kind": "local", "platform": "azure"}, "remove platform"),
    ],
)
def test_settings_that_cannot_work_are_refused(options, words):
    with pytest.raises(ValidationError, match=words):
        ProviderSettings(**{"kind": "anthropic", **options})
