"""A turn that runs a command. Contenders take turns over several rounds, since the machine's speed drifts."""

import os
import statistics

from benchmarks import peers
from benchmarks.endpoint import Endpoint
from benchmarks.rig import Row, ratio
from benchmarks.turns import FILES, TURNS, play
from tests.support.repos import make_repo

ROUNDS = 5


def line(number):
    """It changes a file too, so that each turn has a snapshot to store."""
    return f"cat f{number % TURNS}.txt; echo {number} > count.txt"


def shell(number):
    return "shell", {"command": line(number)}


def run_command(number):
    return "run_command", {"argv": ["sh", "-c", line(number)]}


def commands(rig):
    folder = make_repo(rig.folder / "theirs", FILES)
    done = ("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"})
    theirs = []
    ours = {shell: [], run_command: []}
    for _ in range(ROUNDS):
        with Endpoint(TURNS, lambda number: ("bash", {"command": line(number)}), done) as endpoint:
            peer = f"mini-swe-agent {peers.run('mini_swe', folder, endpoint.url)}"
        theirs.append(endpoint)
        for tool, endpoints in ours.items():
            endpoints.append(play(rig, tool, sandbox={"kind": "bubblewrap"})[0])
    for tool, endpoints in ours.items():
        measure = f"A `{tool.__name__}` turn in bubblewrap"
        yield ratio(f"{measure}, by the mean", _mean(endpoints), _mean(theirs), 1.0, peer)
        yield ratio(f"{measure}, by the median", _median(endpoints), _median(theirs), 0.7, peer)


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
    return statistics.median(endpoint.mean_ms() for endpoint in endpoints)


def _median(endpoints):
    return statistics.median(endpoint.median_ms() for endpoint in endpoints)
