"""Creates a workspace's `.git` folder, which uses the mirror's objects and converts no file, and its ignore list."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from adapters.git.command import Git, object_format
from adapters.git.mirror import Mirror

BASE_OBJECTS = "base-objects"

# Never part of a change, whatever the repository's .gitignore says.
_BY_PRODUCTS = (
    *("__pycache__/", "*.pyc", "*.egg-info/", ".coverage", ".hypothesis/", ".mypy_cache/", ".pytest_cache/"),
    *(".ruff_cache/", ".tox/", ".venv/", "node_modules/", ".DS_Store"),
)


async def create(root: Path, mirror: Mirror) -> None:
    base = mirror.repository.base
    folder = root / ".git"
    await Git(root.parent)("init", "--quiet", "--template=", f"--object-format={object_format(base)}", root.name)
    (folder / "info").mkdir(exist_ok=True)
    (folder / "HEAD").write_text(f"{base}\n")
    # One relative path finds the objects both here, through this link, and in the sandbox, at the mount.
    root.with_name(BASE_OBJECTS).symlink_to(mirror.folder / "objects")
    (folder / "objects/info/alternates").write_text(f"../../../{BASE_OBJECTS}\n")
    shallow = mirror.folder / "shallow"
    if shallow.exists():
        (folder / "shallow").write_bytes(shallow.read_bytes())
    # The files are the blobs' own bytes, so what is verified is exactly what is committed.
    (folder / "info/attributes").write_text("* -text -eol -ident -working-tree-encoding\n")


def exclude(root: Path, tracked: Iterable[str], paths: Iterable[str]) -> None:
    built = [path.removesuffix("Cargo.toml") + "target" for path in tracked if path.endswith("Cargo.toml")]
    exact = ["/" + re.sub(r"[][*?\\ ]", r"\\\g<0>", path).replace("\n", "?") for path in (*built, *paths)]
    (root / ".git/info/exclude").write_bytes(os.fsencode("\n".join([*_BY_PRODUCTS, *exact, ""])))
