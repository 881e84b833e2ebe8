"""The `forge` command."""

import atexit
import gc
import sys
from pathlib import Path


def main() -> None:
    # Forge's packages have common names. A repository's own `catalog/` must never be imported in their place.
    foreign = {"", str(Path.cwd())} if Path().exists() else {""}
    sys.path[:] = [str(Path(__file__).resolve().parent.parent), *(entry for entry in sys.path if entry not in foreign)]
    # Starting up makes objects that all stay, and at the end nothing is worth collecting.
    gc.set_threshold(50_000, 10, 10)
    atexit.register(gc.freeze)
    from forge.cli import app

    app(prog_name="forge")


if __name__ == "__main__":
    main()
