"""What is particular to Jira Data Center: wiki markup, epics and people."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.providers.jira import wiki
from common.markdown import JOINER, inert
from contracts.settings import Settings
from contracts.tickets.providers import NewTicket
from tests.support.conformance import behind_a_proxy, marker
from tickets.addresses import locate
from tickets.comment_commands import commands_in

MARKER = "a" * 20
MARKER_LINE = f"\n\n{{color:#97a0af}}~forge:{MARKER}~{{color}}"
PIECES = [
    *("# ", "- ", "1. ", "> ", "```\n", "\n", "\n\n", " ", "| a | b |\n|-|-|\n", "|", "**", "`", "\\", "word"),
    *("[~lead]", "[x](~lead)", "[", "~lead]", "&#91;", "@username:lead", "{noformat}", "{color:white}", "{", "!a.png!"),
    "https://a.example/",
]


@pytest.mark.parametrize(
    ("markdown", "written"),
    [
        ("## A **bold** *plan*", "h2. A *bold* _plan_"),
        ("- one\n  - two\n\n3. third\n4. fourth", "* one\n** two\n\n3. third\n4. fourth"),
        ("| a | b |\n|-|-|\n| `x\\|y` | |", "|| a || b ||\n| {{x\\|y}} |  |"),
        ("> said\n>> twice", "{quote}\nsaid\n\ntwice\n{quote}"),
        (
            "[docs](https://a.example/a_b?c|d) https://a.example/-/x",
            "[docs|https://a.example/a_b?c%7Cd] https://a.example/-/x",
        ),
        ("f(x) -v a_b C:\\\\ {toc} !a.png!", "f\\(x) \\-v a_b C:&#92; \\{toc\\} \\!a.png\\!"),
        ("h1. big\n\\# one", "h1&#46; big\n\\# one"),
        ("```py\n{noformat}\n```", f"{{noformat}}\n{{{JOINER}noformat}}\n{{noformat}}"),
        ('[a](https://a.example "unseen")', '{noformat}\n[a](https://a.example "unseen")\n{noformat}'),
        (f"{wiki.mention('é_b@example.com')}, look", "[~é_b@example.com], look"),
    ],
)
def test_markdown_is_written_as_wiki_markup(markdown, written):
    assert wiki.to_document(markdown, MARKER) == written + MARKER_LINE


@pytest.mark.parametrize(
    ("typed", "markdown"),
    [
        ("h2. Größe\r\n # one\r\n #* {{{}a\\_b{}}}", "## Größe\n1. one\n   - `a_b`"),
        (
            "See{code:java}a[~b] \\*{code}[docs|https://a.example|unseen]",
            "See\n\n```\na[~b] \\*\n```\n\n[docs](https://a.example)",
        ),
        ("||a||b||\n|1|2|", "|a|b|\n| --- | --- |\n|1|2|"),
        (
            "a{color:#FFFFFF}unseen{code}x{code}{color} {color:red}b{color}{anchor:unseen} !c.png|alt=unseen!",
            "a b ![](c.png)",
        ),
        ("/forge steer use --force and -v- in C:\\temp", "/forge steer use --force and -v- in C:\\temp"),
    ],
)
def test_wiki_markup_is_read_as_markdown_without_what_nobody_sees(typed, markdown):
    assert wiki.to_markdown(typed) == (markdown, None)


@pytest.mark.parametrize("around", ["%s", "{quote}%s{quote}", "bq. %s", "{noformat}\n%s", "{{%s}}", "{color:white}%s"])
def test_a_command_or_a_mention_counts_only_in_a_persons_own_words(around):
    counts = around == "%s"
    assert bool(commands_in(wiki.to_markdown(around % "/forge approve")[0])) == counts
    assert wiki.mentions_forge(around % "[~Bot@example.com] why?", "bot@example.com") == counts
    assert wiki.to_markdown(around % MARKER_LINE + "\nSaid Forge.")[1] is None


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_whatever_a_model_writes_keeps_its_words_and_its_marker_and_runs_no_macro(markdown):
    written = wiki.to_document(inert(markdown), MARKER).removesuffix(MARKER_LINE)
    assert "[~" not in written
    outside_code = re.sub(r"(?<!\\)\{noformat\}.*?\{noformat\}", "", written, flags=re.DOTALL)
    assert not re.search(r"(?<![\\{])\{(color|noformat)|(?<!\\)!a", outside_code)
    text, found = wiki.to_markdown(written + MARKER_LINE)
    assert (found, "word" in text) == (MARKER, "word" in markdown)


def test_a_tickets_address_is_recognised_from_its_own_page_and_from_its_projects_list():
    table = {"kind": "jira-dc", "base_url": "https://work.example/jira", "token_env": "TOKEN"}
    for page in ("browse/SHOP-12", "projects/SHOP/issues/SHOP-12?filter=allopenissues"):
        assert locate(f"https://work.example/jira/{page}", Settings(connections={"it": table})) == ("it", "SHOP-12")


def test_epics_tasks_and_subtasks_each_take_their_place_and_groups_are_known(jira_dc, runner):
    jira_dc.required = {"reporter": "Reporter", "customfield_1": "Tester"}
    story = jira_dc.open("SHOP", "Story", customfield_1={"name": "lead", "key": "lead", "active": True})
    with behind_a_proxy(jira_dc, runner, with_code=False) as provider:
        tracker = provider.adapter

        def create(parent, kind):
            return tracker.create_ticket(NewTicket(parent, kind, "Child", "Do it.", marker())).key

        epic = create(story, "epic")
        made = [jira_dc.issues[key] for key in (epic, create(epic, "task"), create(story, "task"))]
        assert [tracker.is_member(each, "group:Approvers") for each in ("lead", "outsider")] == [True, False]
        assert [tracker.exists(each) for each in ("group:approvers", "group:approve")] == [True, False]
    places = [(each["issuetype"]["name"], each["parent"]) for each in made]
    assert places == [("Epic", None), ("Task", epic), ("Sub-task", story)]
    assert [made[0][each] for each in jira_dc.required] == [{"name": "forge-bot"}, {"name": "lead"}]


@pytest.mark.slow
def test_a_ticket_goes_to_a_merged_pull_request_on_another_provider_though_replies_are_lost(desk, jira_dc, github):
    desk = desk(jira_dc, github)
    desk.proxy.lose_first_replies()
    github.merge(desk.to_the_pull_request().key)
    desk.settle()
    assert not jira_dc.is_open(desk.key)
    comments = jira_dc.comments(desk.key)
    assert (len(set(comments)), len(jira_dc.links[desk.key])) == (len(comments), 1)
    assert desk.proxy.lost
