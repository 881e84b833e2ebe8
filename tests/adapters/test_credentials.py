"""Every token that a worker has read or been issued is redacted from then on."""

from datetime import timedelta

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from contracts.settings import Settings
from worker import Services

FIRST, SECOND, THIRD = "first-0123456789", "second-0123456789", "third-0123456789"


@pytest.fixture
def services_with(github, runner, tmp_path):
    made = []

    def make(**credentials):
        connection = {"kind": "github", "base_url": github.url, **credentials}
        made.append(Services(Settings(connections={"work": connection}), tmp_path / "home"))
        return made[-1]

    yield make
    for services in made:
        runner.run(services.close())


def test_a_replaced_token_is_redacted_before_any_request_uses_it_and_so_is_the_old_one(services_with, tmp_path):
    path = tmp_path / "token"
    path.write_text(FIRST)
    redact = services_with(token_file=str(path)).redact
    assert redact(FIRST) == "[secret]"

    path.write_text(f"{SECOND}\n")
    assert redact.json({"output": [FIRST, SECOND]}) == {"output": ["[secret]", "[secret]"]}
    path.write_text(THIRD)
    assert redact.finds(THIRD.encode())
    path.unlink()
    assert redact(f"{FIRST} {SECOND} {THIRD}") == "[secret] [secret] [secret]"


def test_a_token_that_only_a_request_saw_is_redacted(services_with, github, runner, tmp_path):
    path = tmp_path / "token"
    path.write_text(FIRST)
    services = services_with(token_file=str(path))
    redact = services.redact

    path.write_text(SECOND)
    github.tokens = {SECOND}
    runner.run(services.connections["work"].me())
    path.write_text(THIRD)
    assert redact(SECOND) == "[secret]"


def test_each_token_issued_to_a_github_app_is_redacted(services_with, github, runner, monkeypatch):
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    monkeypatch.setenv("APP_KEY", pem.decode())
    github.app_key = key.public_key()
    github.token_life = timedelta(minutes=1)  # so short that each use renews it
    services = services_with(app_id=7, installation_id=9, private_key_env="APP_KEY")
    redact = services.redact

    before = set(github.tokens)
    issued = set()
    for _ in range(2):
        runner.run(services.connections.host("work").git_authorization())
        issued |= github.tokens - before
    assert [redact(token) for token in issued] == ["[secret]", "[secret]"]
