"""Sandboxes. There is no silent fallback: no isolation is used only when the operator writes `none`."""

import sys
from pathlib import Path

from adapters.egress.route import EgressRouter
from adapters.sandbox.bubblewrap import Bubblewrap
from adapters.sandbox.unconfined import Unconfined
from contracts.ports.sandbox import Sandbox
from contracts.settings.workbench import SandboxSettings


def wants_podman(settings: SandboxSettings) -> bool:
    has_image = bool(settings.image or settings.containerfile)
    return settings.kind == "podman" or (settings.kind == "auto" and (has_image or sys.platform != "linux"))


def choose_sandbox(router: EgressRouter, home: Path) -> Sandbox:
    if wants_podman(router.settings):
        from adapters.sandbox.podman import Podman

        return Podman(router, home)
    return Unconfined() if router.settings.kind == "none" else Bubblewrap(router, home)
