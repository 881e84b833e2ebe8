import json
import tomllib

import jsonschema
import pytest

from catalog import library
from catalog.roles import GRANTS
from contracts.errors import BadInput
from tests.support.common import ROOT
from tests.support.runs import definition_text

VERIFY_AND_DELIVER = 'v = { uses = "verify", next = "d" }\nd = { uses = "deliver_branch", next = "end" }'


def agent(name, edges):
    return f'{name} = {{ uses = "agent", with = {{ artifact = "{name}" }}, {edges} }}\n'


def load(tmp_path, steps):
    (tmp_path / "flow.toml").write_text(definition_text(steps))
    return library.load(tmp_path / "flow.toml", GRANTS)


@pytest.mark.parametrize("name", library.built_in_names())
def test_built_in_definitions_are_valid(name):
    assert library.load(library.locate(name), GRANTS).name == name


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ('a = { uses = "implemnt", next = "end" }', "flow.toml:6: steps.a.uses: no node .* did you mean 'implement'"),
        ('a = { uses = "implement", nxt = "end" }', "unknown key; did you mean 'next'"),
        ('a = { uses = "implement", effects = ["push"], next = "end" }', "steps.a.effects: unknown key"),
        ('a = { uses = "implement", next = "b" }', "no step is called 'b'"),
        ('a = { uses = "implement", role = "wizard", next = "end" }', "no role is called 'wizard'"),
        ('a = { uses = "implement", on = { changed = "end" } }', "nothing follows the outcome 'no_change'"),
        ('a = { uses = "implement", on = { merged = "end" }, next = "end" }', "has no such outcome"),
        ('a = { uses = "agent", next = "end" }', "with.artifact: this key is required"),
        (
            'a = { uses = "agent", with = { artifact = "x", inputs = ["y"] }, next = "end" }',
            "no earlier step writes 'y'",
        ),
        (
            'g = { uses = "approval_gate", with = { artifact = "plan" }, next = "end" }',
            "'revise' must lead somewhere of its own",
        ),
        (
            'g = { uses = "approval_gate", with = { artifact = "x" }, on = { approved = "end", revise = "g" } }',
            "may not have been written",
        ),
        ('a = { uses = "implement", repository = "other", next = "end" }', "Forge sets this itself"),
        ('a = { include = "flow.toml", next = "end" }', "go round in a circle"),
        ('a = { include = "biuld", next = "end" }', "did you mean 'build'"),
        ('a = { include = "change", nxt = "end" }', "did you mean 'next'"),
        (agent("a", 'next = "end"') + agent("b", 'next = "end"'), "steps.b: no edge leads here"),
        (agent("a", 'next = "a", max_visits = 2'), "no path leads from here to 'end'"),
        (agent("a", 'on = { findings = "a" }, next = "end"'), "cycle with no bound"),
        (
            'a = { uses = "implement", next = "d" }\nd = { uses = "deliver_branch", next = "end" }',
            r"may not be verified.*Path: a \(changed\)",
        ),
        (
            'v = { uses = "verify", always = "d" }\nd = { uses = "deliver_branch", next = "end" }',
            r"may not be verified.*Path: v \(failed\)",
        ),
        (
            agent("a", 'next = ["i", "v"]') + 'i = { uses = "implement", next = "end" }\n' + VERIFY_AND_DELIVER,
            "both change the repository",
        ),
        (
            agent("a", 'on = { findings = "b" }, next = "c"')
            + agent("b", 'next = "j"')
            + agent("c", 'next = "j"')
            + agent("j", 'join = "all", next = "end"'),
            "this join can wait for ever",
        ),
        (
            agent("a", 'next = ["b", "c"]')
            + agent("b", 'next = "j"')
            + agent("c", 'next = "j"')
            + agent("j", 'next = "end"'),
            "reached again before it has ended",
        ),
    ],
)
def test_a_faulty_definition_is_refused_with_its_place_and_remedy(tmp_path, steps, message):
    with pytest.raises(BadInput, match=message):
        load(tmp_path, steps)


def test_a_bounded_loop_is_accepted(tmp_path):
    assert (
        load(tmp_path, agent("a", 'on = { findings = "a" }, next = "end", max_visits = 3')).steps["a"].max_visits == 3
    )


def test_a_ticket_definition_shows_the_path_that_avoids_approval(tmp_path):
    text = library.locate("task").read_text().replace('ready = "plan"', 'ready = "route"')
    (tmp_path / "flow.toml").write_text(
        text + '[steps.route]\nuses = "has_change"\non = { yes = "build", no = "plan" }'
    )
    with pytest.raises(BadInput, match=r"without approval.*Path: triage \(ready\) -> route \(yes\)"):
        library.load(tmp_path / "flow.toml", GRANTS)


@pytest.mark.parametrize("name", library.built_in_names())
def test_the_published_schema_is_current_and_takes_the_built_in_definitions(name):
    schema = json.loads((ROOT / "docs/definition.schema.json").read_text())
    assert schema == library.json_schema()
    jsonschema.validate(tomllib.loads(library.locate(name).read_text()), schema)


@pytest.mark.parametrize(
    ("inner", "message"),
    [
        (agent("a", 'next = ["b", "c"]') + agent("b", 'next = "end"') + agent("c", 'next = "end"'), "must end once"),
        ('v = { uses = "verify", next = "end" }', "only the first repository"),
    ],
)
def test_a_fan_out_that_would_lose_a_repository_is_refused(tmp_path, inner, message):
    (tmp_path / "inner.toml").write_text(definition_text(inner))
    with pytest.raises(BadInput, match=message):
        load(tmp_path, 'w = { include = "inner.toml", each_repository = true, next = "v" }\n' + VERIFY_AND_DELIVER)


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ('include = "build"', 'include = "change"', "only after a person has merged"),
        (
            'approved = "create-epics", revise = "epics"',
            'approved = "create-epics", revise = "create-epics"',
            "'epics' may not be approved",
        ),
    ],
)
def test_tickets_are_made_and_closed_only_after_a_persons_word(tmp_path, before, after, words):
    (tmp_path / "hasty.toml").write_text(library.locate("feature").read_text().replace(before, after))
    with pytest.raises(BadInput, match=words):
        library.load(tmp_path / "hasty.toml", GRANTS)
