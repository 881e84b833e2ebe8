"""The `forge` command."""

import sys
from pathlib import Path


def main() -> None:
    # Forge's packages have common names. A repository's own `catalog/` must never be imported in their place.
    foreign = {"", str(Path.cwd())} if Path().exists() else {""}
    sys.path[:] = [str(Path(__file__).resolve().parent.parent), *(entry for entry in sys.path if entry not in foreign)]
    from forge.cli import app

    app(prog_name="forge")


if __name__ == "__main__":
    main()
