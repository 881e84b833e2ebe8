"""What each page shows."""

import base64
import hashlib
import uuid
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple, get_args

from markupsafe import Markup

from common.text import clip
from contracts.errors import ForgeError
from contracts.events import Event, StepEnded, StepReported
from contracts.run import RunStatus
from forge.local.status import as_it_stands, current_status, patch_of
from forge.server.console import graph
from forge.server.console.markup import MAX_LOG_CHARS, STATIC, FileDiff, changes, files_of, render
from forge.session import Session
from stations.plan.approval_gate import answer_name
from views.status import Status, artifacts_of, status_of
from views.timeline import timeline_of
from views.transcript import entries_of
from workflows.kernel.state import State

RUNS_ON_A_PAGE = 50
MAX_WAITING_READ = 1000
LATEST_ENTRIES = 30
LATEST_HAPPENINGS = 300
TIME_FOR_A_WORKER_TO_START = timedelta(seconds=30)
MAX_TEXT_CHARS = 200_000


class Artifact(NamedTuple):
    name: str
    digest: str
    text: str
    revisions: list[list[tuple[str, str]]]  # what each version changed, from the second on


class Change(NamedTuple):
    repository: str
    files: list[FileDiff]
    trouble: str | None = None


async def front(session: Session, status: str, project: str, words: str, offset: int) -> dict[str, object]:
    runs, statuses = session.services.store.runs, get_args(RunStatus)
    waiting, more_waiting = await _waiting_for_a_person(session, project, words)
    listed = await runs.matching(
        [each for each in statuses if each == status],
        project or None,
        words=words,
        offset=offset,
        limit=RUNS_ON_A_PAGE + 1,
    )
    return {
        "waiting": waiting,
        "more_waiting": more_waiting,
        "runs": listed[:RUNS_ON_A_PAGE],
        "older": offset + RUNS_ON_A_PAGE if len(listed) > RUNS_ON_A_PAGE else None,
        "filters": {"status": status, "project": project, "words": words},
        "statuses": statuses,
        "projects": list(session.settings.projects),
    }


async def _waiting_for_a_person(session: Session, project: str, words: str) -> tuple[list[Status], bool]:
    """The newest, and whether there may be more."""
    found: list[Status] = []
    records = await session.services.store.runs.matching(
        ["waiting", "awaiting_intervention"], project or None, words=words, limit=MAX_WAITING_READ
    )
    for record in records:
        if len(found) == RUNS_ON_A_PAGE:
            return found, True
        state = await session.stored_state(record.run_id)
        if state.pauses or any(gate.waits_for != "CI" or gate.label == "blocked" for gate in state.gates.values()):
            found.append(status_of(state, ()))
    return found, len(records) == MAX_WAITING_READ


async def version(session: Session, run_id: str) -> str:
    """It changes whenever the run's page would."""
    store = session.services.store
    record, latest = await store.runs.record(run_id), await store.journals.latest_entries(run_id, 1)
    return f"{await store.runs.length(run_id)}.{latest[0].id if latest else 0}.{bool(record and record.held):d}"


async def run(session: Session, state: State) -> dict[str, object]:
    store, run_id = session.services.store, state.spec.run_id
    shown_version = await version(session, run_id)  # first, so that what changes meanwhile is fetched again
    state, unattended = await as_it_stands(session, await session.stored_state(run_id, state))
    history, status = (await store.runs.events(run_id))[: state.number], await current_status(session, state)
    artifacts = await _artifacts(session, state, history)
    asked = [gate for gate in status.waiting if gate.signals and not state.is_held(gate.step)]
    taken = {
        (each.body.step, target) for each in history if isinstance(each.body, StepEnded) for target in each.body.targets
    }
    timeline = await timeline_of(store, run_id)
    return {
        "status": status,
        "unattended": unattended and datetime.now(UTC) - state.at > TIME_FOR_A_WORKER_TO_START,
        "version": shown_version,
        "page": uuid.uuid4().hex,
        "gates": [
            (
                gate,
                state.gates[gate.step].options,
                artifacts.pop(gate.name),
                artifacts.pop(answer_name(gate.name), None) if state.steps[gate.step].answered else None,
            )
            for gate in asked
        ],
        "pauses": [
            (step, each, {name: await _text(session, digest, MAX_LOG_CHARS) for name, digest in each.artifacts.items()})
            for step, each in state.pauses_by_step.items()
        ],
        "can_resume": state.can_resume,
        "artifacts": list(artifacts.values()),
        "changes": [await _change(session, state, name) for name in (None, *sorted(state.spec.others))],
        "checks": [
            (
                scope.repository.known_as,
                verification,
                [await _text(session, each.output, MAX_LOG_CHARS) for each in verification.results],
            )
            for scope in state.scopes
            if (verification := scope.facts.current_verification)
        ],
        "graph": graph.lay_out(state, taken),
        "entries": await store.journals.latest_entries(run_id, LATEST_ENTRIES),
        "timeline": timeline,
        "happenings_shown": LATEST_HAPPENINGS,
        "temporal": session.temporal_page(state),
    }


async def transcript(session: Session, state: State, after: int) -> dict[str, object]:
    journals = session.services.store.journals
    entries, last = (
        await journals.entries(state.spec.run_id, after),
        await journals.latest_entries(state.spec.run_id, 1),
    )
    return {
        "spec": state.spec,
        "entries": entries,
        "following": entries[-1].id if entries and entries[-1].id < last[0].id else None,
    }


async def report_of(session: Session, state: State) -> str:
    """The run's page with its styles inside it, its whole transcript, and no form or script."""
    styles = (STATIC / "console.css").read_text()
    digest = base64.b64encode(hashlib.sha256(styles.encode()).digest()).decode()
    entries = [each async for each in entries_of(session.services.store.journals, state.spec.run_id)]
    whole = {"entries": entries, "happenings_shown": 0, "styles": Markup(styles), "styles_digest": digest}
    return render("run", **await run(session, state) | whole)


async def _artifacts(session: Session, state: State, history: list[Event]) -> dict[str, Artifact]:
    versions: dict[str, list[str]] = {}
    for body in (each.body for each in history if isinstance(each.body, StepReported)):
        for name, digest in body.result.writes.artifacts.items():
            known = versions.setdefault(state.artifact_name(body.step, name) if body.step in state.steps else name, [])
            known += [digest] * (digest not in known[-1:])
    at_gates = {
        state.artifact_name(step, gate.artifact): gate.digest for step, gate in state.gates.items() if gate.commands
    }
    written = {name: digest for name, digest in artifacts_of(state).items() if name == "goal" or name in versions}
    artifacts = {}
    for name, digest in (written | at_gates).items():
        earlier = versions.get(name, [])
        before = (
            []
            if name.endswith(("-answer", "pull-request")) or digest not in earlier
            else earlier[: len(earlier) - earlier[::-1].index(digest) - 1]
        )
        texts = [await _text(session, each, MAX_TEXT_CHARS) for each in (*before, digest)]
        artifacts[name] = Artifact(name, digest, texts[-1], [changes(*pair) for pair in pairwise(texts)])
    return artifacts


async def _text(session: Session, digest: str, max_chars: int) -> str:
    try:
        return clip((await session.services.store.blobs.get(digest)).decode(errors="replace"), max_chars)
    except ForgeError as error:
        return str(error)


async def _change(session: Session, state: State, repository: str | None) -> Change:
    name = state.scope(repository).repository.known_as
    try:
        return Change(name, files_of((await patch_of(session, state, repository)).decode(errors="replace")))
    except ForgeError as error:
        return Change(name, [], session.services.redact(str(error)))
