"""Deciding at a gate, and keeping what is typed there, in real Chromium."""

import pytest
from playwright.sync_api import expect

from stations.support.drafts.document import parse_drafts
from tests.support.stepped_console import commands_of, look_at
from tests.support.wire import finish

pytestmark = pytest.mark.quick_check

PRD = """
write = { uses = "write_artifact", with = { kind = "prd" }, next = "gate" }
gate = { uses = "approval_gate", with = { artifact = "prd" }, on = { approved = "end", revise = "write" } }
"""
EPICS = """
write = { uses = "write_drafts", with = { kind = "epics" }, next = "ok" }
ok = { uses = "approval_gate", with = { artifact = "epics", drafts = true }, on.approved = "end", on.revise = "write" }
"""


def test_typed_words_outlast_a_new_version_a_stopped_gateway_and_an_ended_sign_in(
    bench, wire, repo, page, show, gateway
):
    wire.play(*(finish(artifact=text) for text in ("One.", "Because.", "Soon.", "Two.", "Three.")))
    bench.run(repo, PRD)
    for question in ("Why?", "When?"):
        bench.command("ask", text=question)
    show(page)
    expect(page.locator("#decisions h2")).to_contain_text("Approve the PRD")
    box = page.get_by_label("Feedback or a question")
    box.fill("Half a thought")

    bench.command("revise", text="Shorter.")
    page.get_by_role("link", name="Show it").click()
    expect(page.locator("#decisions h2")).to_contain_text("version 2")
    expect(box).to_have_value("Half a thought")
    assert [" ".join(each.split()) for each in page.locator("#decisions .exchange li").all_inner_texts()] == [
        "tester (self-declared) asked about version 1 Why? Because.",
        "tester (self-declared) asked about version 1 When? Soon.",
        "tester (self-declared) replied to version 1 Shorter.",
    ]

    app, gateway.app = gateway.app, None
    expect(page.locator("#stale")).to_contain_text("not answering")
    look_at(page, "stale")
    gateway.app = app
    run = page.url
    page.context.clear_cookies()
    expect(page.locator("#stale")).to_contain_text("sign-in has ended")
    gateway.sign_in(page)
    page.goto(run)

    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("there are words in the box")
    expect(page.get_by_role("button", name="Approve, with this as a note")).to_be_visible()
    page.get_by_role("button", name="Revise").click()
    expect(page.locator("#sent")).to_be_visible()
    assert commands_of(bench)[-1].text == "Half a thought"
    bench.drive()
    expect(box).to_have_value("")

    box.fill("Too late")
    bench.command("approve")
    page.reload()
    expect(page.locator("#unsent pre")).to_have_text("Too late")
    page.get_by_role("button", name="Discard it").click()
    assert page.evaluate("localStorage.length") == 0


def test_each_draft_has_its_own_controls_and_no_edit_is_dropped_with_scripts_off(bench, wire, repo, new_page, show):
    titles = ("Round each line", "Round the total", "Show the rounding", "Tell the accountants")
    wire.play(finish(items=[{"title": title, "text": "As the cart does.\n\nWith <b>tests</b>."} for title in titles]))
    bench.run(repo, EPICS)
    page = show(new_page(java_script_enabled=False))

    def press(name):
        page.get_by_role("button", name=name).last.click()

    def drafts():
        bench.drive()
        page.goto(page.url.partition("?")[0])
        return {each.id: each for each in parse_drafts(bench.artifact("epics"))}

    page.get_by_label("Feedback or a question").fill("remove E2\nremove E4")
    press("Approve")
    expect(page.get_by_role("alert")).to_contain_text("your edit of the list is not saved")
    assert commands_of(bench) == []
    press("Save the edits")
    assert list(drafts()) == ["E1", "E3"]

    page.get_by_text("Edit E1").click()
    page.locator("[name='text:E1']").fill("Half up.\nremove E3 is only text here.")
    press("Approve")
    expect(page.get_by_role("alert")).to_contain_text("not saved")
    look_at(page, "drafts")
    page.get_by_text("Add one").click()
    page.locator("[name='title:new']").fill("Round refunds")
    press("Exclude E3")
    edited = drafts()
    assert edited["E1"].text == "Half up.\n remove E3 is only text here."
    assert (edited["E3"].excluded, edited["E4"].title) == (True, "Round refunds")
    press("Approve")
    assert bench.drive().status == "completed"
