"""One error tree, split by what the caller does next. Every message names the cause and the remedy."""

from collections.abc import Sequence
from typing import Literal

from common.errors import BadInput as BadInput
from common.errors import ForgeError as ForgeError

LOG_END_CHARS = 2500

PauseKind = Literal[
    "approval",
    "authority_changed",
    "blocked",
    "budget",
    "closed",
    "connection",
    "context",
    "deadline",
    "diverged",
    "effect",
    "environment",
    "evidence",
    "failed",
    "infrastructure",
    "internal",
    "loop_bound",
    "paused",
    "provider",
    "refused",
    "repair_exhausted",
    "reset",
    "store_unavailable",
    "stuck",
]


class NotFound(BadInput):
    """Refuse: nothing has that name."""


class NeedsPerson(ForgeError):
    """Pause the run, keeping its work. The keywords are those of the `Pause` that it becomes."""

    def __init__(self, kind: PauseKind, message: str, **details: object) -> None:
        super().__init__(message)
        self.kind: PauseKind = kind
        self.details = details


class Blocked(NeedsPerson):
    """Pause: the model says that only a person can let it go on. `snapshot` is its work so far."""

    def __init__(self, message: str, snapshot: str | None) -> None:
        super().__init__("blocked", message)
        self.snapshot = snapshot


class EnvironmentFailure(NeedsPerson):
    """Pause: setup or a service failed."""

    def __init__(self, message: str, log: str) -> None:
        self.summary = message
        self.log = log
        self.log_end = log.strip()[-LOG_END_CHARS:]
        super().__init__("environment", f"{message}\nThe log ends:\n{self.log_end}")


class SetupFailure(EnvironmentFailure):
    """Pause: a step of setup failed. `refused` holds the hosts that it was not allowed to reach."""

    def __init__(self, message: str, log: str, refused: Sequence[str]) -> None:
        super().__init__(
            f"{message} Resume to try again, or change checks.setup and resume with --accept-changes.", log
        )
        self.summary = message
        self.refused = refused


class ToolchainUnavailable(EnvironmentFailure):
    """Pause: a package that the recipe needs cannot be installed."""


class InfrastructureError(NeedsPerson):
    """Pause: git, the sandbox or a program does not work, through no fault of the change."""

    def __init__(self, message: str) -> None:
        super().__init__("infrastructure", message)


class ProgramMissing(InfrastructureError):
    """Pause if a check needs the program; tell the model if it asked for it."""


class NoConnection(InfrastructureError):
    """Pause: no HTTP client can be built from what the environment says."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(
            f"No connection can be set up ({type(cause).__name__}). "
            "Check SSL_CERT_FILE, and that HTTPS_PROXY and ALL_PROXY name an HTTP proxy."
        )


class StoreUnavailable(NeedsPerson):
    """Pause: nothing can be journalled, so nothing may be done."""

    def __init__(self, message: str) -> None:
        super().__init__("store_unavailable", message)


class MigrationBlocked(StoreUnavailable):
    """Stand by: the store cannot be migrated while an older release, or another client's transaction, uses it."""


class ProviderRefusal(NeedsPerson):
    """Pause: a tracker or code host said no, and would say so again."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__("connection", message)
        self.status = status


class RequestRefused(NeedsPerson):
    """Send the request without what the model's server objects to. Pause if there is nothing to leave out."""

    def __init__(self, message: str, error_text: str, *, about_reasoning: bool = False) -> None:
        super().__init__("provider", message)
        self.error_text = error_text  # the server's whole error
        self.about_reasoning = about_reasoning


class StepFailure(ForgeError):
    """Spend one of the step's attempts. `snapshot` is the work that was done."""

    def __init__(self, message: str, snapshot: str | None) -> None:
        super().__init__(message)
        self.snapshot = snapshot


class TransientError(ForgeError):
    """Try the same call again, no sooner than the provider asked."""

    def __init__(self, message: str, retry_after_seconds: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class UnknownOutcome(TransientError):
    """Look for the write before sending it again: it may have landed."""


class Held(ForgeError):
    """Wait, then try the same again. Nobody need act: a brake is on, or a provider is away."""

    def __init__(self, message: str, seconds: float = 0, *, in_doubt: bool = False) -> None:
        super().__init__(message)
        self.seconds = seconds
        self.in_doubt = in_doubt


class Overtaken(ForgeError):
    """Run the step again: someone changed what its write was meant for."""


class ContextOverflow(ForgeError):
    """Shorten the request, then try again."""


class ToolError(ForgeError):
    """Tell the model, which may do better on its next turn."""


class Superseded(ForgeError):
    """Stop quietly: a later attempt holds the fence."""


class InvariantViolation(ForgeError):
    """Report a bug: a value or a transition broke one of Forge's own rules."""
