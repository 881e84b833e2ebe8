"""Sandboxes. There is no silent fallback: no isolation is used only when the operator writes `none`."""

import sys
from pathlib import Path

from adapters.egress.way import WayOut
from adapters.sandbox.bubblewrap import Bubblewrap
from adapters.sandbox.unconfined import Unconfined
from contracts.sandbox import Sandbox
from contracts.settings import SandboxSettings


def wants_podman(settings: SandboxSettings) -> bool:
    has_image = bool(settings.image or settings.containerfile)
    return settings.kind == "podman" or (settings.kind == "auto" and (has_image or sys.platform != "linux"))


def choose_sandbox(way_out: WayOut, home: Path) -> Sandbox:
    if wants_podman(way_out.settings):
        from adapters.sandbox.podman import Podman

        return Podman(way_out, home)
    return Unconfined() if way_out.settings.kind == "none" else Bubblewrap(way_out, home)
