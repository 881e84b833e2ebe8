"""Where Forge keeps things: state in its home, downloads in the user's cache."""

import os
from pathlib import Path

import platformdirs

from contracts.errors import BadInput


def forge_home() -> Path:
    home = Path(os.environ.get("FORGE_HOME") or platformdirs.user_data_path("forge")).expanduser().resolve()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"Forge's home {home} cannot be made: {error.strerror}. Set FORGE_HOME.") from error
    return home


def subfolder(parent: Path, name: str) -> Path:
    (parent / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    return parent / name


def cache_folder(name: str) -> Path:
    return subfolder(platformdirs.user_cache_path("forge"), name)
