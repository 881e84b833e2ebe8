"""Sandboxes. There is no silent fallback: no isolation is used only when the operator writes `none`."""

from pathlib import Path

from adapters.sandbox.bubblewrap import Bubblewrap
from adapters.sandbox.unconfined import Unconfined
from contracts.settings import SandboxSettings


def choose_sandbox(settings: SandboxSettings, home: Path) -> Bubblewrap | Unconfined:
    return Unconfined() if settings.kind == "none" else Bubblewrap(settings, home)
