"""A turn that runs a command."""

import os
import statistics
from functools import partial

from benchmarks import peers
from benchmarks.alternation import alternating
from benchmarks.endpoint import Endpoint
from benchmarks.rig import Row, ratio
from benchmarks.turns import FILES, TURNS, play
from tests.support.repos import make_repo

ROUNDS = 7


def line(number):
    """It changes a file too, so that each turn has a snapshot to store."""
    return f"cat f{number % TURNS}.txt; echo {number} > count.txt"


def shell(number):
    return "shell", {"command": line(number)}


def run_command(number):
    return "run_command", {"argv": ["sh", "-c", line(number)]}


def commands(rig):
    folder = make_repo(rig.folder / "theirs", FILES)
    for tool in (shell, run_command):
        ours, theirs = [], []
        for _ in range(ROUNDS):
            forge, (mini_swe, peer) = alternating(TURNS, partial(_forge, rig, tool), partial(_mini_swe, folder))
            ours.append(forge)
            theirs.append(mini_swe)
        measure = f"A `{tool.__name__}` turn in bubblewrap"
        yield ratio(f"{measure}, by the mean", _mean(ours), _mean(theirs), 1.0, peer)
        yield ratio(f"{measure}, by the median", _median(ours), _median(theirs), 0.7, peer)


def _forge(rig, tool, on_turn):
    return play(rig, tool, on_turn=on_turn, sandbox={"kind": "bubblewrap"})[0]


def _mini_swe(folder, on_turn):
    done = ("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"})
    with Endpoint(TURNS, lambda number: ("bash", {"command": line(number)}), done, on_turn) as endpoint:
        return endpoint, f"mini-swe-agent {peers.run('mini_swe', folder, endpoint.url)}"


def podman(rig):
    measure = "A `shell` turn in rootless Podman, by the mean"
    if "FORGE_TEST_IMAGE" not in os.environ:
        yield Row(measure, "not measured: run `.ci/rootless scripts/benchmark podman`")
        return
    sandboxes = {"podman": {"image": os.environ["FORGE_TEST_IMAGE"]}, "bubblewrap": {}}
    endpoints = {kind: [] for kind in sandboxes}
    for _ in range(ROUNDS):
        for kind, settings in sandboxes.items():
            endpoints[kind].append(play(rig, shell, sandbox={"kind": kind, **settings})[0])
    yield ratio(measure, _mean(endpoints["podman"]), _mean(endpoints["bubblewrap"]), 2, "bubblewrap")


def _mean(endpoints):
    return statistics.mean(endpoint.mean_ms() for endpoint in endpoints)


def _median(endpoints):
    return statistics.median(ms for endpoint in endpoints for ms in endpoint.turns_ms())
