"""An error is classed by what it means, and a pause gives the provider's words and the setting to change."""

import pytest

from adapters.models.errors import translate_error
from contracts.conversation import Image, ModelRequest, UserPrompt
from contracts.errors import ContextOverflow, NeedsPerson, RequestRefused, TransientError
from contracts.settings import with_origin
from contracts.settings.models import ProviderSettings
from tests.support.wire import Raw

PROVIDER = ProviderSettings(kind="openai", api_key_env="MODEL_KEY", default_model="m")
IMAGE = Image(digest="0" * 64, media_type="image/png", width=1, height=1)
WITH_IMAGE = ModelRequest(model="m", messages=(UserPrompt(images=(IMAGE,)),))
TEXT_ONLY = ModelRequest(model="m", messages=(UserPrompt(),))
CONTEXT = "This model's maximum context length is 32768 tokens"


def translated(status, message, headers=None, provider=PROVIDER, request=WITH_IMAGE, **fields):
    return translate_error(status, {"error": {"message": message, **fields}}, headers or {}, provider, request)


@pytest.mark.parametrize(
    ("status", "message", "fields", "setting"),
    [
        (401, "Who are you", {}, "MODEL_KEY"),
        (400, "API key not valid", {}, "MODEL_KEY"),
        (200, "Who are you", {"code": 401}, "MODEL_KEY"),
        (200, "Who are you", {"type": "authentication_error"}, "MODEL_KEY"),
        (402, "Pay first", {}, "Add credit"),
        (429, "Quota exceeded, limit: 0", {}, "Add credit"),
        (404, "model 'm' not found", {}, "default_model"),
        (404, "model: m", {"type": "not_found_error"}, "default_model"),
        (400, "m is not a valid model ID", {}, "default_model"),
        (404, "Not Found", {}, "base_url"),
        (405, "Method Not Allowed", {}, "base_url"),
        (407, "Proxy Authentication Required", {}, "HTTPS_PROXY"),
        (400, "This model does not support effort level 'xhigh'", {}, "reasoning_effort"),
        (400, "max_tokens: 32000 > 8192, which is the most allowed", {}, "max_output_tokens"),
        (400, "m does not support thinking", {}, "reasoning_effort"),
        (400, "m-thinking does not support tools", {}, 'replies = "schema"'),
        (404, "No endpoints found that support tool use", {}, 'replies = "schema"'),
        (404, "No endpoints found that support image input", {}, "vision = false"),
        (403, "Your input was flagged by moderation", {}, "content filter"),
        (403, "Missing required header X-Team", {}, "provider.headers"),
        (400, "Missing required header X-Team", {}, "provider.headers"),
        (401, "Missing Authentication header", {}, "MODEL_KEY"),
        (401, "x-api-key header is required", {}, "MODEL_KEY"),
        (400, f"max_tokens is too large: 32000. {CONTEXT}", {}, "max_output_tokens"),
        (
            400,
            f"{CONTEXT}. You requested 33500 (1500 in the messages, 32000 in the completion)",
            {},
            "max_output_tokens",
        ),
    ],
)
def test_what_cannot_succeed_pauses_with_the_providers_words_and_a_setting(status, message, fields, setting):
    error = translated(status, message, **fields)
    assert isinstance(error, NeedsPerson)
    assert message in str(error)
    assert setting in str(error).partition(message)[2]


@pytest.mark.parametrize(
    ("status", "message", "fields", "meaning"),
    [
        (200, "Upstream failed", {"code": 502}, TransientError),
        (200, "Slow down", {"code": "429"}, TransientError),
        (200, "Something broke", {}, TransientError),
        (408, "Timeout", {}, TransientError),
        (200, "This model's maximum context length is 8192", {}, ContextOverflow),
        (500, "the request exceeds the available context size", {}, ContextOverflow),
        (400, f"max_tokens is too large: 4096. {CONTEXT} and your request has 30000 input tokens", {}, ContextOverflow),
        (503, "No replica with that context length is free", {}, TransientError),
        (500, "Conversation roles must alternate", {}, RequestRefused),
        (413, "Too big", {}, ContextOverflow),
        (429, "Request too large for m on tokens per min", {}, ContextOverflow),
        (200, "Bad field", {"code": 400}, RequestRefused),
        (500, "image input is not supported", {}, RequestRefused),
    ],
)
def test_the_meaning_counts_and_not_the_status(status, message, fields, meaning):
    assert type(translated(status, message, **fields)) is meaning


@pytest.mark.parametrize(
    "sent",
    [
        {"request": TEXT_ONLY},
        {"request": WITH_IMAGE.but(model="phi-4-multimodal")},
        {"provider": PROVIDER.but(vision=False)},
    ],
)
def test_a_500_that_no_image_caused_is_retried(sent):
    assert type(translated(500, "The worker for phi-4-multimodal crashed", **sent)) is TransientError


@pytest.mark.parametrize("status", [307, 404, 405])
def test_an_address_from_a_variable_is_corrected_there(status):
    provider = with_origin(PROVIDER, address_variable="OPENAI_BASE_URL")
    remedy = str(translated(status, "No", provider=provider))
    assert "OPENAI_BASE_URL" in remedy and "base_url" not in remedy


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "nan"}, None),
    ],
)
def test_the_providers_delay_is_read(headers, seconds):
    assert translated(429, "Wait", headers).retry_after_seconds == seconds


@pytest.mark.parametrize(
    "played",
    [
        Raw([{"error": {"code": 503, "message": "Busy"}}], 503),
        Raw({"detail": "Busy"}, 503),
        Raw({"object": "error", "message": "Busy", "code": 503}),
        Raw({"error": "Busy"}),
        Raw({"choices": [{"error": {"code": 503, "message": "Busy"}}]}),
        Raw(events=[{"choices": [{"delta": {"content": "h"}}]}, {"error": {"code": 503, "message": "Busy"}}]),
    ],
)
def test_an_error_is_found_wherever_a_server_puts_it(ask, played):
    with pytest.raises(TransientError, match=r": Busy\.$"):
        ask("openai-chat", played)


def test_a_web_page_at_the_address_pauses_at_once(ask, wire):
    page = Raw(events=["<html>Sign in</html>"], headers={"Content-Type": "text/html"})
    with pytest.raises(NeedsPerson, match=r"Sign in.*base_url"):
        ask("openai-chat", page)
    assert len(wire.requests) == 1


def test_the_words_of_the_provider_behind_a_gateway_are_shown():
    error = translated(429, "Provider returned error", metadata={"raw": "m is busy upstream"})
    assert isinstance(error, TransientError)
    assert str(error).endswith("Provider returned error: m is busy upstream.")
