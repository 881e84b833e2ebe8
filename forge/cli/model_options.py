"""The options `--model` and `--max-cost`, which `run` and `resume` share."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from contracts.run import RunFlags

MAX_MODEL_CHARS = 500

Model = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="[PROVIDER:]MODEL",
        help="The model for every role. PROVIDER is a name in the settings, or a well-known one such as "
        "anthropic, openai, openrouter, gemini or ollama.",
    ),
]
MaxCost = Annotated[float | None, typer.Option(metavar="USD", help="Pause once the run has cost this much.")]


def run_flags(model: str | None, max_cost: float | None) -> "RunFlags":
    from contracts.errors import BadInput
    from contracts.run import RunFlags

    if max_cost is not None and not (math.isfinite(max_cost) and max_cost > 0):
        raise BadInput("--max-cost takes an amount above zero, in US dollars, as in --max-cost 2.50")
    return RunFlags(model=None if model is None else _checked_model(model), max_cost_usd=max_cost)


def _checked_model(given: str) -> str:
    from adapters.models.weights import is_path
    from contracts.errors import BadInput

    provider, colon, model = (part.strip() for part in given.partition(":"))
    if not (provider and given.strip().isprintable() and len(given) <= MAX_MODEL_CHARS):
        raise BadInput(f"--model takes [PROVIDER:]MODEL, in at most {MAX_MODEL_CHARS} characters on one line.")
    if provider == "local" and is_path(model):
        model = str(Path(model).expanduser().absolute())  # the run may be resumed from another folder
    return provider + colon + model
