"""`--model` and `--max-cost`, and the variables that complete a provider."""

import os
import tomllib

import pytest

from contracts.errors import BadInput
from contracts.settings import Settings, origin_of
from forge.cli.options.models import run_flags
from forge.model_choice import flags_on_resume, with_models_chosen
from runs.creation.models import unpriced_models
from tests.support.common import KEY
from tests.support.repos import FIX
from tests.support.wire import call, error, finish

pytestmark = pytest.mark.quick_check

OWN = {"kind": "anthropic", "base_url": "https://llm.example.com"}
SERVER = {"kind": "openai-chat", "base_url": "http://127.0.0.1:8080/v1", "default_model": "m"}


@pytest.fixture
def choose(monkeypatch):
    for name in os.environ:
        if name.endswith(("_API_KEY", "_BASE_URL", "OLLAMA_HOST")):
            monkeypatch.delenv(name)

    def choose(model, settings=None, max_cost=None, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return with_models_chosen(Settings.model_validate(settings or {}), run_flags(model, max_cost))

    return choose


@pytest.mark.parametrize(
    ("reference", "settings", "expected"),
    [
        ("anthropic:claude-x", {}, ("anthropic", None, "ANTHROPIC_API_KEY", "claude-x")),
        ("openai", {}, ("openai", None, "OPENAI_API_KEY", "gpt-6.2-sol")),
        ("gpt-5", {}, ("openai", None, "OPENAI_API_KEY", "gpt-5")),
        ("openrouter:a/b:free", {}, ("openai-chat", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "a/b:free")),
        ("ollama:qwen3:8b", {}, ("openai-chat", "http://127.0.0.1:11434/v1", None, "qwen3:8b")),
        ("bedrock:anthropic.claude-x", {}, ("anthropic", None, None, "anthropic.claude-x")),
        ("qwen3:8b", {"provider": OWN}, ("anthropic", OWN["base_url"], "ANTHROPIC_API_KEY", "qwen3:8b")),
        ("anthropic:x", {"provider": OWN}, ("anthropic", OWN["base_url"], "ANTHROPIC_API_KEY", "x")),
        ("groq:x", {"providers": {"groq": OWN}}, ("anthropic", OWN["base_url"], "ANTHROPIC_API_KEY", "x")),
    ],
)
def test_a_reference_names_a_provider_and_a_model(choose, reference, settings, expected):
    provider = choose(reference, settings).provider
    assert (provider.kind, provider.base_url, provider.key_variable, provider.model) == expected


@pytest.mark.parametrize(
    ("reference", "variables", "address"),
    [
        (None, {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": "https://a.example/v1"}, "https://a.example/v1"),
        ("anthropic", {"ANTHROPIC_BASE_URL": " https://a.example\n"}, "https://a.example"),
        ("bedrock:claude-x", {"ANTHROPIC_BASE_URL": "https://a.example"}, None),
        ("ollama:x", {"OLLAMA_HOST": "gpu.example"}, "http://gpu.example:11434/v1"),
    ],
)
def test_the_makers_variable_gives_the_address(choose, reference, variables, address):
    assert choose(reference, **variables).provider.base_url == address


@pytest.mark.parametrize(
    ("reference", "variables", "setting"),
    [
        ("openrouter:x", {"OPENROUTER_BASE_URL": "https://a.example"}, "OPENROUTER_BASE_URL"),
        ("openai", {"OPENAI_BASE_URL": "https://a.example"}, "OPENAI_BASE_URL"),
        ("ollama:x", {"OLLAMA_HOST": "gpu.example"}, "OLLAMA_HOST"),
        ("own:x", {"ANTHROPIC_BASE_URL": "https://a.example"}, "providers.own.base_url"),
    ],
)
def test_a_provider_knows_where_its_address_is_set(choose, reference, variables, setting):
    provider = choose(reference, {"providers": {"own": OWN}}, **variables).provider
    assert origin_of(provider).address_setting == setting


@pytest.mark.parametrize(
    ("reference", "settings"),
    [
        ("openrouter:foo", {}),
        ("bedrock:foo", {}),
        ("claude-foo", {}),
        ("foo", {}),
        (None, {"agents": {"implementer": {"fallback_model": "groq:foo"}}}),
    ],
)
def test_the_table_that_is_offered_for_a_missing_price_works(choose, reference, settings):
    (problem,) = set(unpriced_models(choose(reference, settings, max_cost=1, ANTHROPIC_API_KEY=KEY)))
    table = tomllib.loads(problem.message.partition("\n")[2].replace("...", "1"))
    assert list(unpriced_models(choose(reference, settings | table, max_cost=1))) == []


@pytest.mark.parametrize(("reference", "table"), [("own:foo", "[providers.own]"), ("anthropic:foo", "[provider]")])
def test_a_missing_price_belongs_in_the_table_that_the_flag_chose(choose, reference, table):
    (problem,) = unpriced_models(choose(reference, {"provider": OWN, "providers": {"own": OWN}}, max_cost=1))
    assert problem.message.endswith(f"under {table}")


def test_the_flag_reaches_every_role_and_keeps_what_still_applies(choose):
    role = {"provider": "own", "model": "a", "stronger_model": "b", "fallback_model": "openai:c", "tools": ["search"]}
    chosen = choose("groq:x", {"providers": {"own": OWN}, "agents": {"reviewer": role}})
    assert chosen.agents["reviewer"].model_dump(exclude_none=True) == {
        "fallback_model": "openai:c",
        "tools": ("search",),
    }
    assert chosen.providers["openai"].kind == "openai"


@pytest.mark.parametrize(
    ("reference", "options", "words"),
    [
        ("antropic:x", {}, "names no provider.*anthropic, azure"),
        ("groq", {}, "Write groq:MODEL"),
        ("", {}, "--model takes"),
        ("a\nb", {}, "on one line"),
        ("x" * 501, {}, "at most 500"),
        ("openai", {"OPENAI_BASE_URL": "a.example"}, "OPENAI_BASE_URL cannot be used"),
        *((None, {"max_cost": amount}, "above zero") for amount in (0, -1, float("nan"), float("inf"))),
    ],
)
def test_a_choice_that_cannot_work_is_refused(choose, reference, options, words):
    with pytest.raises(BadInput, match=words):
        choose(reference, **options)


@pytest.mark.parametrize(
    ("reference", "settings", "words"),
    [
        ("olama:qwen3", {}, "Did you mean 'ollama'"),
        ("olama:qwen3:8b", {"provider": OWN}, "Did you mean 'ollama'"),
        ("OpenRouter:a/b", {"provider": SERVER}, "Did you mean 'openrouter'.*openai-chat:MODEL"),
        ("spar:x", {"provider": OWN, "providers": {"spare": OWN}}, "Did you mean 'spare'"),
        ("together:llama", {}, "names no provider. Write"),
    ],
)
def test_a_misspelt_provider_is_not_taken_for_a_model(choose, reference, settings, words):
    with pytest.raises(BadInput, match=words):
        choose(reference, settings, ANTHROPIC_API_KEY=KEY)


@pytest.mark.parametrize("reference", ["llama3:instruct", "mixtral:8x7b", "llama:latest", "openai-chat:llama:text"])
def test_a_model_may_be_named_much_like_a_provider(choose, reference):
    assert choose(reference, {"provider": SERVER}).provider.model == reference.removeprefix("openai-chat:")


@pytest.mark.parametrize("order", [1, -1])
def test_each_model_on_one_cloud_has_its_own_kind(choose, order):
    kinds = {"bedrock:anthropic.claude-x": "anthropic", "bedrock:openai.gpt-oss-120b": "openai"}
    first, second = list(kinds)[::order]
    roles = {"implementer": {"fallback_model": first}, "reviewer": {"fallback_model": second}}
    chosen = choose(second, {"agents": roles})
    assert chosen.provider.kind == kinds[second]
    for role, reference in zip(chosen.agents.values(), (first, second), strict=True):
        name, model = chosen.split_model(role.fallback_model, None)
        assert (chosen.providers[name].kind, f"bedrock:{model}") == (kinds[reference], reference)


@pytest.mark.parametrize(
    ("earlier", "given", "expected"),
    [
        ("openrouter:x", "foo", "openrouter:foo"),
        ("openrouter:x", "anthropic/claude-x", "openrouter:anthropic/claude-x"),
        ("openrouter:x", "claude-x", "anthropic:claude-x"),
        ("openrouter:x", "groq:foo", "groq:foo"),
        ("openrouter:x", None, "openrouter:x"),
        ("ollama:x", "qwen3:8b", "ollama:qwen3:8b"),
        ("gpt-5", "foo", "openai:foo"),
        ("vertex:claude-x", "claude-y", "vertex:claude-y"),
        ("own:x", "claude-y", "own:claude-y"),
        (None, "foo", "foo"),
    ],
)
def test_a_bare_name_on_resume_stays_with_the_runs_provider(choose, earlier, given, expected):
    settings = choose(earlier, {"providers": {"own": OWN}}, ANTHROPIC_API_KEY=KEY)
    assert flags_on_resume(settings, run_flags(earlier, None), run_flags(given, None)).model == expected


def test_a_misspelt_provider_is_refused_on_resume(choose):
    with pytest.raises(BadInput, match="Did you mean 'ollama'"):
        flags_on_resume(choose("openrouter:x"), run_flags("openrouter:x", None), run_flags("olama:qwen3", None))


def test_a_key_and_a_flag_are_enough_and_resume_keeps_or_replaces_the_flags(forge, wire, repo):
    forge.configure(provider=None)
    forge.env |= {"OPENROUTER_API_KEY": KEY, "OPENROUTER_BASE_URL": wire.url}
    start = ("run", "Fix add", "--repo", repo, "--max-cost", "0.0001", "--model")
    assert "'unheard-of' has no price" in forge(*start, "openrouter:unheard-of", expect=2).stderr

    wire.play(call("read_file", path="calc.py"), error(404, "no such model"), FIX, finish())
    paused = forge.json(*start, "openrouter:anthropic/claude-sonnet-4-5", expect=3)
    assert (paused["pause"], paused["usage"]["cost_usd"]) == ("budget", pytest.approx(0.00045))
    assert "no such model" in forge("resume", paused["run_id"], "--max-cost", "1", expect=3).stdout
    assert "$0.0009" in forge("resume", paused["run_id"], "--model", "openai/gpt-5").stdout
    assert [request["model"] for request in wire.requests] == ["anthropic/claude-sonnet-4-5"] * 2 + ["openai/gpt-5"] * 2
    assert wire.headers[0]["authorization"] == f"Bearer {KEY}"
