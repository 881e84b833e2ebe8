"""Each cloud's request, made by its maker's own SDK and received on loopback. None has met the live service."""

import hashlib
import hmac
import json
import os
import re
import socket
import time
import tomllib
from urllib.parse import parse_qsl

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from adapters.models import Models, clouds
from adapters.models.anthropic import API_VERSION
from contracts.conversation import ModelRequest
from contracts.errors import NeedsPerson, TransientError
from contracts.settings.kinds import PLATFORMS
from contracts.settings.models import ProviderSettings
from tests.support.common import KEY, ROOT
from tests.support.dialects import FINISH, OPENING, simple
from tests.support.loopback import Loopback, Response

pytestmark = pytest.mark.slow

MAKERS_KEY = "sk-for-the-maker-alone"
AWS_KEYS = {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": KEY, "AWS_SESSION_TOKEN": "session-token"}
NO_METADATA = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "AZURE_TOKEN_CREDENTIALS": "AzureCliCredential",
}
SDK_KINDS = ["anthropic", "openai"]


class Cloud(Loopback):
    """Serves a model, and Google's exchange of a signed assertion for a token."""

    def __init__(self):
        self.requests, self.assertions, self.failure = [], [], None
        super().__init__()

    def answer(self, request):
        if request.path == "/token":
            self.assertions.append(dict(parse_qsl(request.body.decode()))["assertion"])
            return Response(body={"access_token": f"google-token-{len(self.assertions)}", "expires_in": 3600})
        self.requests.append(request)
        events = simple("openai" if request.path.endswith("/responses") else "anthropic").events
        stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return self.failure or Response(200, stream.encode(), {"content-type": "text/event-stream"})


@pytest.fixture(autouse=True)
def export(monkeypatch, tmp_path):
    """The SDKs see none of this machine's credentials, and a look-up of any other host fails the test."""
    for name in os.environ:
        if re.match(r"AWS_|GOOGLE_|GCLOUD_|CLOUD|AZURE_|ANTHROPIC_|OPENAI_|\w+_PROXY", name.upper()):
            monkeypatch.delenv(name)
    elsewhere, resolve = [], socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            elsewhere.append(host)
            raise OSError("not on loopback")
        return resolve(host, *arguments, **options)

    def export(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    export(**NO_METADATA, HOME=tmp_path, PATH=tmp_path, ANTHROPIC_API_KEY=MAKERS_KEY, OPENAI_API_KEY=MAKERS_KEY)
    yield export
    assert elsewhere == []


@pytest.fixture
def cloud():
    with Cloud() as server:
        yield server
    assert MAKERS_KEY not in str(server.requests)


@pytest.fixture
def send(cloud, runner):
    """Asks for one reply, and returns the request that the cloud received."""
    models = Models(os.environ)

    def send(platform, kind, **options):
        options = {"base_url": cloud.url, "headers": {"X-Team": "shop"}, **options}
        provider = ProviderSettings(kind=kind, platform=platform, default_model="m", **options)
        reply = runner.run(models(provider).reply(ModelRequest(model="m", messages=OPENING, tools=(FINISH,))))
        request = cloud.requests[-1]
        assert (reply.stop, reply.usage.input_tokens) == ("complete", 3)
        assert (request.json["stream"], request.json["tools"][0]["name"]) == (True, "finish")
        assert request.headers["x-team"] == "shop"
        return request

    yield send
    runner.run(models.close())


@pytest.fixture
def service_account(cloud, export, tmp_path):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    account = {
        "type": "service_account",
        "project_id": "from-the-account",
        "client_email": "forge@example.com",
        "private_key": pem.decode(),
        "token_uri": f"{cloud.url}/token",
    }
    (tmp_path / "account.json").write_text(json.dumps(account))
    export(GOOGLE_APPLICATION_CREDENTIALS=tmp_path / "account.json")
    return key.public_key()


def signature_v4(request, scope, signed_headers):
    """AWS's Signature Version 4, computed from the bytes that arrived."""
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in signed_headers.split(";"))
    canonical = ["POST", request.path, "", headers, signed_headers, hashlib.sha256(request.body).hexdigest()]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{KEY}".encode()
    for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{digest}"]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


@pytest.mark.parametrize(
    ("kind", "root", "path"), [("anthropic", "/anthropic", "/v1/messages"), ("openai", "/openai/v1", "/responses")]
)
def test_a_request_to_bedrock_is_signed_with_the_aws_credentials(send, cloud, export, kind, root, path):
    export(**AWS_KEYS)
    request = send("bedrock", kind, region="eu-west-1", base_url=cloud.url + root)
    pattern = r"AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    scope, signed_headers, signature = re.fullmatch(pattern, request.headers["authorization"]).groups()
    assert scope.endswith("/eu-west-1/bedrock-mantle/aws4_request")
    assert signature == signature_v4(request, scope, signed_headers)
    assert request.headers["x-amz-security-token"] == "session-token"
    assert (request.target, request.json["model"]) == (root + path, "m")


@pytest.mark.parametrize("kind", SDK_KINDS)
def test_bedrock_takes_its_own_bearer_token(send, export, kind):
    export(AWS_BEARER_TOKEN_BEDROCK=KEY, AWS_REGION="us-east-1")
    assert send("bedrock", kind).headers["authorization"] == f"Bearer {KEY}"


def test_claude_on_vertex_has_the_model_in_its_address_and_the_version_in_its_body(send, cloud, service_account):
    request = send("vertex", "anthropic", region="europe-west1", base_url=f"{cloud.url}/v1")
    model = "projects/from-the-account/locations/europe-west1/publishers/anthropic/models/m"
    assert request.target == f"/v1/{model}:streamRawPredict"
    assert request.json["anthropic_version"] == API_VERSION and "model" not in request.json


@pytest.mark.parametrize("kind", SDK_KINDS)
def test_a_google_token_is_fetched_once_and_again_after_a_refusal(send, cloud, service_account, kind):
    tokens = [send("vertex", kind, region="global").headers["authorization"] for _ in range(2)]
    assert tokens == ["Bearer google-token-1"] * 2
    claims = jwt.decode(cloud.assertions[0], service_account, ["RS256"], options={"verify_aud": False})
    assert claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"

    cloud.failure = Response(401, {"error": {"message": "The token was revoked"}})
    with pytest.raises(NeedsPerson, match=r"The token was revoked\. Run `gcloud auth"):
        send("vertex", kind, region="global")
    cloud.failure = None
    assert send("vertex", kind, region="global").headers["authorization"] == "Bearer google-token-2"


@pytest.mark.parametrize(
    ("kind", "variable", "path", "header", "value"),
    [
        ("anthropic", "ANTHROPIC_FOUNDRY_API_KEY", "/anthropic/v1/messages", "x-api-key", KEY),
        ("openai", "AZURE_OPENAI_API_KEY", "/openai/v1/responses", "authorization", f"Bearer {KEY}"),
    ],
)
def test_azure_takes_the_resources_key(send, export, kind, variable, path, header, value):
    export(**{variable: KEY})
    request = send("azure", kind)
    assert (request.target, request.headers[header], request.json["model"]) == (path, value, "m")


@pytest.mark.parametrize("kind", SDK_KINDS)
def test_azure_with_no_key_takes_the_token_of_whoever_is_signed_in(send, tmp_path, kind):
    token = json.dumps({"accessToken": "entra-token", "expires_on": int(time.time()) + 3600})
    (tmp_path / "az").write_text(f"#!/bin/sh\necho \"$@\" > {tmp_path}/asked\necho '{token}'\n")
    (tmp_path / "az").chmod(0o755)
    assert send("azure", kind).headers["authorization"] == "Bearer entra-token"
    assert "https://ai.azure.com" in (tmp_path / "asked").read_text()


@pytest.mark.parametrize(
    ("platform", "kind", "address"),
    [
        ("bedrock", "anthropic", "https://bedrock-mantle.us-east-2.api.aws/anthropic/"),
        ("bedrock", "openai", "https://bedrock-mantle.us-east-2.api.aws/openai/v1/"),
        ("vertex", "anthropic", "https://us-east5-aiplatform.googleapis.com/v1/"),
        (
            "vertex",
            "openai",
            "https://us-east5-aiplatform.googleapis.com/v1/projects/shop/locations/us-east5/publishers/openai/v1/",
        ),
        ("azure", "anthropic", "https://shop.services.ai.azure.com/anthropic/"),
        ("azure", "openai", "https://shop.openai.azure.com/openai/v1/"),
    ],
)
def test_the_address_comes_from_the_clouds_usual_variables(export, runner, platform, kind, address):
    """The client is only made. Nothing is sent."""
    export(AWS_REGION="us-east-2", CLOUD_ML_REGION="us-east5", GOOGLE_CLOUD_PROJECT="shop")
    export(ANTHROPIC_FOUNDRY_RESOURCE="shop", AZURE_OPENAI_ENDPOINT="https://shop.openai.azure.com/")
    client = clouds._CLIENTS[platform, kind](ProviderSettings(kind=kind, platform=platform, default_model="m"), KEY, {})
    assert str(client.base_url) == address
    runner.run(client.close())


@pytest.mark.parametrize("kind", SDK_KINDS)
@pytest.mark.parametrize(
    ("platform", "options"),
    [("bedrock", {"region": "us-east-1"}), ("vertex", {"region": "global", "project": "shop"}), ("azure", {})],
)
def test_a_named_key_is_used_and_errors_are_classified_with_no_retry(send, cloud, export, kind, platform, options):
    export(CLOUD_KEY=KEY)
    assert KEY in str(send(platform, kind, api_key_env="CLOUD_KEY", **options).headers)
    for failure, raised, words in [
        (Response(429, {"message": "Too many requests"}), TransientError, "Too many requests"),
        (Response(403, {"message": f"{KEY} may not"}), NeedsPerson, r"\[secret\] may not.*CLOUD_KEY"),
        (Response(307, b"", {"location": "/elsewhere"}), NeedsPerson, "moved to /elsewhere"),
    ]:
        cloud.failure = failure
        with pytest.raises(raised, match=words):
            send(platform, kind, api_key_env="CLOUD_KEY", **options)
    assert len(cloud.requests) == 4


@pytest.mark.parametrize("kind", SDK_KINDS)
@pytest.mark.parametrize(
    ("platform", "options", "remedy"),
    [
        ("bedrock", {"region": "us-east-1"}, "aws sso login"),
        ("vertex", {"region": "global", "project": "shop"}, "gcloud auth"),
        ("vertex", {"project": "shop"}, "Set provider.region"),
        ("azure", {}, "az login"),
        ("azure", {"base_url": None}, "Set provider.base_url"),
    ],
)
def test_what_is_missing_is_named_and_nothing_is_sent(send, cloud, export, tmp_path, kind, platform, options, remedy):
    export(GOOGLE_APPLICATION_CREDENTIALS=tmp_path / "absent.json", AWS_PROFILE="absent")
    with pytest.raises(NeedsPerson, match=remedy):
        send(platform, kind, **options)
    assert cloud.requests == []


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_missing_sdk_is_answered_with_the_packages_of_its_extra(send, monkeypatch, platform):
    monkeypatch.setattr(clouds, "find_spec", lambda module: None)
    with pytest.raises(NeedsPerson, match="pip install") as raised:
        send(platform, "anthropic")
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"][platform]
    assert all(requirement in str(raised.value) for requirement in extra)
