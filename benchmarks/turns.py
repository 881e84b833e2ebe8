"""The agent's turns."""

import sqlite3
import statistics
import time
from contextlib import closing
from functools import partial

import httpx
import psutil

from benchmarks import peers
from benchmarks.alternation import alternating
from benchmarks.endpoint import Endpoint
from benchmarks.rig import Rig, Row, ratio
from tests.support.repos import make_repo
from tests.support.stories import start_up

TURNS = 100
COMPACTING = {"local_trigger_chars": 100_000}
BYTES_A_BYTE = 4  # as Python objects, a transcript is larger than as JSON
FILES = {f"f{number}.txt": f"{number:>79}\n" * 50 for number in range(TURNS)}  # 4 kB each
FINISH = ("finish", {"status": "completed", "summary": "Done."})


def read(number):
    return "read_file", {"path": f"f{number % TURNS}.txt"}


def _repo(rig):
    return rig.folder / "files" if (rig.folder / "files").exists() else make_repo(rig.folder / "files", FILES)


def play(rig, turn, turns=TURNS, repo=None, on_turn=lambda number: None, **settings):
    with Endpoint(turns, turn, FINISH, on_turn) as endpoint:
        status = rig.forge(url=endpoint.url, **settings).json(
            "run", "Read.", "--repo", repo or _repo(rig), timeout=1800
        )
    _require_no_tool_failed(rig.folder / "home", status["run_id"])
    return endpoint, status


def _require_no_tool_failed(home, run_id):
    with closing(sqlite3.connect(home / "forge.db")) as store:
        failed = store.execute(
            "SELECT body FROM messages WHERE run_id = ? AND (body LIKE ? OR body GLOB ?)",
            [run_id, '%"is_error":true%', "*[[]exit status [1-9]*"],
        ).fetchone()
    assert failed is None, failed


def reading(rig):
    client, server = rig.temporal()
    ours, status = play(rig, read)
    history = rig.wait(client.get_workflow_handle(status["workflow_id"]).describe()).raw_info.history_size_bytes
    with Endpoint(TURNS, read, None) as theirs:
        version, their_history = peers.run("pydantic_temporal", _repo(rig), theirs.url, server.address).split()
    yield ratio("A turn that reads a file", ours.mean_ms(), theirs.mean_ms(), 0.1, f"pydantic-ai {version} on Temporal")
    yield Row(
        "History of 100 turns",
        f"{history / 1e3:.0f} kB; pydantic-ai writes {int(their_history) / 1e6:.0f} MB",
        "100 kB",
        history <= 100_000,
    )


def late_turns(rig):
    def last_fifty_ms(turns, on_turn):
        before = turns - 50
        folder = rig.folder / str(turns)
        folder.mkdir()
        with closing(Rig(folder)) as own:
            endpoint, _ = play(own, read, turns, on_turn=lambda number: on_turn(number - before), compaction=COMPACTING)
        return endpoint.mean_ms(before + 1, turns)

    late, early = alternating(50, partial(last_fifty_ms, 1000), partial(last_fifty_ms, 100))
    yield ratio("Turns 951 to 1,000, with compaction", late, early, 1.5, "turns 51 to 100")


def long_run(rig):
    sizes, process = {}, None

    def note(number):
        if number in (1, 100, 1000):
            with closing(sqlite3.connect(rig.folder / "long/forge.db")) as store:
                pages, transcript = (
                    store.execute(each).fetchone()[0]
                    for each in ("PRAGMA page_count", "SELECT sum(length(body)) FROM messages")
                )
            sizes[number] = psutil.Process(process.pid).memory_info().rss, pages * 4096, transcript

    with Endpoint(1000, read, FINISH, note) as endpoint:
        forge = rig.forge("long", endpoint.url, compaction=COMPACTING)
        process = forge.start("run", "Read.", "--repo", _repo(rig))
        forge.finish(process, timeout=1800)
    _require_no_tool_failed(forge.home, forge.json("list")[0]["run_id"])
    assert len(endpoint.overheads) > 1002, "too few summaries"
    memory, store, transcript = ((late - early) / 1e6 for early, late in zip(sizes[100], sizes[1000], strict=True))
    at_first = (sizes[100][1] - sizes[1][1]) / (sizes[100][2] - sizes[1][2])
    measured = (
        f"+{store:.1f} MB for {transcript:.1f} MB of transcript: {store / transcript:.2f} bytes a byte, "
        f"and {at_first:.2f} at first"
    )
    yield Row(
        "The store, from turn 100 to 1,000", measured, "1.1 × its first rate", store / transcript <= 1.1 * at_first
    )
    yield Row(
        "Memory over those turns",
        f"+{memory:.0f} MB on {sizes[100][0] / 1e6:.0f}, or {memory / transcript:.1f} bytes a byte",
        f"{BYTES_A_BYTE} bytes a byte of transcript",
        memory <= BYTES_A_BYTE * transcript,
    )
    yield Row("The console's page of that run, on a new gateway", f"{_page_ms(forge):.0f} ms")


def _page_ms(forge):
    forge.env["FORGE_OPERATOR_TOKEN"] = "benchmark-token"
    run, (gateway, address) = forge.json("list")[0]["run_id"], start_up(forge, "gateway")
    try:
        with httpx.Client(base_url=address, trust_env=False) as browser:
            browser.post("/sign-in", data={"token": "benchmark-token"})
            return 1000 * browser.get(f"/runs/{run}").raise_for_status().elapsed.total_seconds()
    finally:
        forge.kill(gateway)


def starting(rig):
    def to_the_first_request(home):
        with Endpoint(0, None, FINISH) as endpoint:
            forge, repo, began = rig.forge(home, endpoint.url), _repo(rig), time.perf_counter()
            forge("run", "Read.", "--repo", repo)
        return endpoint.first_at - began

    def for_help():
        forge, began = rig.forge(), time.perf_counter()
        forge("--help")
        return time.perf_counter() - began

    cold = statistics.median(to_the_first_request(f"cold-{number}") for number in range(3))
    warm = statistics.median(to_the_first_request("cold-0") for _ in range(9))
    helped = statistics.median(for_help() for _ in range(5))
    yield Row("`forge run` to its first request, Temporal up", f"{warm:.1f} s", "3 s", warm <= 3)
    yield Row("The same in a new home", f"{cold:.1f} s", "6 s", cold <= 6)
    yield Row("`forge --help`", f"{helped:.2f} s", "0.3 s", helped <= 0.3)
