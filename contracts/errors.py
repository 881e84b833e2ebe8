"""One error tree, split by what the caller does next. Every message names the cause and the remedy."""

from collections.abc import Mapping
from typing import Literal

PauseKind = Literal[
    "authority_changed",
    "blocked",
    "budget",
    "context",
    "effect",
    "failed",
    "infrastructure",
    "internal",
    "loop_bound",
    "provider",
    "refused",
    "repair_exhausted",
    "store_unavailable",
    "stuck",
]


class ForgeError(Exception):
    """Anything Forge foresaw."""


class BadInput(ForgeError):
    """Refuse: what a person gave cannot be used."""


class NeedsPerson(ForgeError):
    """Pause the run, keeping its work. `artifacts` names stored texts that help the person decide."""

    def __init__(self, kind: PauseKind, message: str, artifacts: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.kind: PauseKind = kind
        self.artifacts = dict(artifacts or {})


class InfrastructureError(NeedsPerson):
    """Pause: git, the sandbox or a program does not work, through no fault of the change."""

    def __init__(self, message: str) -> None:
        super().__init__("infrastructure", message)


class ProgramMissing(InfrastructureError):
    """Pause if a check needs the program; tell the model if it asked for it."""


class StoreUnavailable(NeedsPerson):
    """Pause: nothing can be journalled, so nothing may be done."""

    def __init__(self, message: str) -> None:
        super().__init__("store_unavailable", message)


class StepFailure(ForgeError):
    """Spend one of the step's attempts."""


class TransientError(ForgeError):
    """Try the same call again, no sooner than the provider asked."""

    def __init__(self, message: str, retry_after_seconds: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class ContextOverflow(ForgeError):
    """Shorten the request, then try again."""


class ToolError(ForgeError):
    """Tell the model, which may do better on its next turn."""


class Superseded(ForgeError):
    """Stop quietly: a later attempt holds the fence."""


class InvariantViolation(ForgeError):
    """Report a bug: a value or a transition broke one of Forge's own rules."""
