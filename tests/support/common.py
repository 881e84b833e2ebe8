import os
import shutil
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).resolve().parents[2]
SPECS = ROOT.parent / "shared" / "specs"
KEY = "sk-canary-5f1c0e77aa"
# For Temporal and Gitea. The tests keep every core busy, so more threads would only wait for each other.
GO_RUNTIME = {"GOMAXPROCS": "1", "GOGC": "400"}

needs_specs = pytest.mark.skipif(not SPECS.is_dir(), reason="the providers' public specs are not beside the checkout")

PODMAN = pytest.param("podman", marks=pytest.mark.podman)


def missing(what):
    """A real component that this machine lacks: a skip for a contributor, a failure in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")


def need(program):
    if not shutil.which(program):
        missing(program)


def wait_until(condition, seconds=90, every=0.05, failure=lambda: "the condition never came true"):
    """A costly condition is asked less often, so that asking does not slow down what it waits for."""
    deadline = time.monotonic() + seconds
    while True:
        asked_at = time.monotonic()
        if result := condition():
            return result
        assert time.monotonic() < deadline, failure()
        time.sleep(max(every, min(time.monotonic() - asked_at, 1)))


def processes_with(word):
    return [
        process
        for process in psutil.process_iter(["cmdline", "status"])
        if word in (process.info["cmdline"] or ()) and process.info["status"] != psutil.STATUS_ZOMBIE
    ]


def merged(base, overrides):
    """Nested tables are merged, and None removes a key."""
    result = dict(base)
    for key, value in overrides.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_tables else value
    return {key: value for key, value in result.items() if value is not None}


def sandbox_settings(kind):
    """`.ci/rootless` provides Podman and an image. Elsewhere the Podman tests skip."""
    if kind != "podman":
        return {"kind": kind}
    if "FORGE_TEST_IMAGE" not in os.environ:
        pytest.skip("needs rootless Podman, and FORGE_TEST_IMAGE naming an image with python3 and git")
    return {"kind": kind, "image": os.environ["FORGE_TEST_IMAGE"]}


def wire_settings(wire, **overrides):
    provider = {"kind": "openai-chat", "base_url": wire.url, "api_key_env": "MODEL_KEY", "default_model": "wire"}
    return merged({"version": 1, "provider": provider}, overrides)
