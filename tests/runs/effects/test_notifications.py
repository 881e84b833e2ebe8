import asyncio
import sqlite3
import uuid
from contextlib import closing
from datetime import timedelta

import pytest

from runs.effects import notifications
from tests.support.chat import PASSWORD, TOKEN, Chat
from tests.support.common import wait_until
from tests.support.mail import Mail
from tests.support.repos import FIX, GREP_CHECK
from tests.support.wire import finish

CHECKS = {"commands": [GREP_CHECK]}
GATE = """
plan = { uses = "write_artifact", with = { kind = "plan" }, next = "approve" }
approve = { uses = "approval_gate", with = { artifact = "plan" }, on = { approved = "end", revise = "plan" } }
"""


@pytest.fixture
def chat(monkeypatch):
    with Chat() as server:
        monkeypatch.setenv("CHAT_URL", server.address)
        yield server


@pytest.fixture
def mail(monkeypatch):
    with Mail() as server:
        monkeypatch.setenv("MAIL_URL", server.address)
        yield server


def has_a_secret(text):
    return TOKEN in text or PASSWORD in text


def notify(bench, **table):
    bench.configure(checks=CHECKS, notifications={"team": {"url_env": "CHAT_URL", **table}})


def settle(bench):
    """Sends all that is due. Returns the status and the number of sends of each notification."""
    sending = bench.services.notifications
    bench.wait(sending.sends.join())
    bench.wait(sending.send_unsent("test"))
    bench.wait(sending.sends.join())
    records = bench.wait(bench.services.store.effects.of_run(bench.run_id))
    return [(each.status, each.sends) for each in records if each.effect.intent.operation == "notify"]


def test_a_gate_is_reported_once_as_plain_text_and_only_to_those_who_asked(bench, chat, mail, repo, wire):
    notify(bench, events=["waiting"])
    bench.configure(notifications={"other": {"url_env": "CHAT_URL", "projects": ["shop"]}})
    bench.configure(notifications={"lead": {"url_env": "MAIL_URL", "events": ["waiting"]}})
    wire.otherwise = finish(artifact="A plan.")
    bench.run(repo, GATE, title=f"@channel <b>{TOKEN}</b> &lt;\r\nBcc: x")
    assert settle(bench) == [("applied", 1)] * 2
    events = bench.wait(bench.services.store.runs.events(bench.run_id))
    bench.wait(bench.services.event_log.runs.append(bench.run_id, events[1:], "waiting"))  # as a retried activity does
    assert bench.command("approve").status == "completed"
    assert settle(bench) == [("applied", 1)] * 2
    (message,) = chat.messages
    run = bench.run_id[:8]
    assert message["title"] == f"Forge: run {run} needs a decision"
    assert message["message"].startswith("Goal: ＠channel ‹b›[secret]‹/b› &lt; Bcc: x\n")
    assert f"Next: forge artifact {run} plan, then forge approve {run}\n" in message["message"]
    (letter,) = mail.messages
    assert (letter["Subject"], letter["Bcc"]) == (message["title"], None)
    assert letter.get_content_type() == "text/plain"
    assert letter.get_content().splitlines()[0] == message["message"].splitlines()[0]


def test_a_gate_that_yes_passes_is_not_reported(bench, chat, repo, wire):
    notify(bench, events=["waiting"])
    wire.otherwise = finish(artifact="A plan.")
    assert bench.run(repo, GATE, passes_gates=True).status == "completed"
    assert settle(bench) == []


def test_a_refusal_is_shown_and_tried_again_until_it_is_out_of_date(bench, chat, repo, wire, monkeypatch, caplog):
    caplog.set_level("DEBUG", "forge")
    notify(bench, events=["paused"])
    chat.status = 500
    wire.play(finish("blocked", summary="Which sign?"))
    bench.run(repo)
    assert settle(bench) == [("failed", 1)]
    (shown,) = bench.drive().undelivered
    assert "notify team (paused)" in shown and "500" in shown
    assert "did not go through" in caplog.text and not has_a_secret(shown + caplog.text)
    assert "Which sign?" in chat.messages[0]["message"]
    monkeypatch.setattr(notifications, "RETRY_AFTER", timedelta())
    assert settle(bench) == [("failed", 2)]
    bench.command("cancel")
    assert settle(bench) == [("overtaken", 2)]


def test_a_hang_holds_up_neither_the_run_nor_its_process_and_is_not_sent_again(bench, chat, repo, wire, monkeypatch):
    notify(bench, events=["paused"])
    chat.answering.clear()
    wire.play(finish("blocked"))
    assert bench.run(repo).status == "awaiting_intervention"
    (seen,) = bench.wait(bench.services.store.effects.of_run(bench.run_id))
    bench.wait(asyncio.to_thread(wait_until, lambda: chat.messages))
    monkeypatch.setattr(notifications, "LEAVING_SECONDS", 0.1)
    monkeypatch.setattr(notifications, "RETRY_AFTER", timedelta())
    monkeypatch.setattr(notifications, "CONCLUDING_SECONDS", 20)
    bench.wait(bench.services.finish_notifications())
    bench.wait(bench.services.executor.apply_once(seen))  # as a second worker that had also found it would
    assert settle(bench) == [("indeterminate", 1)]
    assert "may or may not have arrived" in bench.drive().undelivered[0]


def test_the_next_worker_sends_what_was_journalled_but_not_another_files(bench, chat, repo, wire, monkeypatch):
    bench.configure(checks=CHECKS)
    before = bench.services.authority
    notify(bench)
    assert bench.services.authority == before
    wire.otherwise = finish(artifact="A plan.")
    with monkeypatch.context() as crash:
        crash.setattr(notifications.Notifications, "send", lambda self, records: None)
        crash.setattr("views.stored_status.SENDING_TIME", timedelta())
        bench.run(repo, GATE, mode="local", task_queue="its-own", settings_path="/another.toml")
        assert len(bench.command("cancel").undelivered) == 2
    assert settle(bench) == [("intended", 0), ("intended", 0)]
    bench.wait(bench.services.notifications.send_unsent("its-own"))
    assert settle(bench) == [("overtaken", 0), ("applied", 1)]
    assert [each["title"].split(maxsplit=3)[3] for each in chat.messages] == ["was cancelled"]


def test_a_worker_killed_while_it_reports_the_end_loses_nothing(forge, chat, repo, wire):
    forge.env["CHAT_URL"] = chat.address
    forge.configure(checks=CHECKS, notifications={"team": {"url_env": "CHAT_URL"}})
    forge.configure(temporal={"task_queue": f"notifications-{uuid.uuid4()}"})
    chat.answering.clear()
    wire.play(FIX, finish(summary=f"See {chat.address} and {PASSWORD}."))
    process, run_id = forge.begin_run(repo)
    wait_until(lambda: chat.messages)
    forge.kill(process)
    chat.answering.set()
    wait_until(lambda: forge.json("status", run_id)["undelivered"], every=1)
    status = forge.json("status", run_id)
    assert status["status"] == "completed" and "Not sent yet" in status["undelivered"][0]
    with closing(sqlite3.connect(forge.home / "forge.db")) as store, store:  # this spares waiting for the lease to end
        store.execute("UPDATE effects SET leased_until = NULL WHERE run_id = ?", [run_id])
    forge.start("worker", "--work", "control")
    wait_until(lambda: len(chat.messages) == 2)
    assert chat.messages[0] == chat.messages[1]
    assert f"Grade: {status['evidence']['grade']}\nBranch: {status['branch']}\n" in chat.messages[1]["message"]
    stored = b"".join(path.read_bytes() for path in forge.home.glob("*.db*"))
    assert run_id.encode() in stored and not has_a_secret(stored.decode(errors="replace"))
    assert not has_a_secret(forge("effect", "list", run_id, "--json").stdout + str(status))


def test_check_and_doctor_name_each_table_and_send_nothing(forge, chat, repo, wire):
    forge.env["CHAT_URL"] = chat.address
    weekly = {"cron": "@weekly", "goal": "Update", "repo": str(repo)}
    forge.configure(
        notifications={"team": {"url_env": "CHAT_URL"}, "lead": {"url_env": "UNSET_URL"}},
        schedules={"weekly": weekly, "lost": weekly | {"workflow": "unpublished@active"}},
    )
    assert "Notifies:     team, lead\nSchedules:    weekly, lost\n" in forge("check").stdout
    wire.otherwise = finish()
    found = [each for each in forge.json("doctor", expect=2) if each["part"] in ("notify", "schedule")]
    assert [each["ok"] for each in found] == [True, False, True, False]
    team, lead, _, lost = (each["detail"] for each in found)
    assert "an address for JSON" in team and "UNSET_URL is not set" in lead and "unpublished" in lost
    assert chat.messages == [] and not has_a_secret(str(found))
