"""Reads whether a repository runs its tests through tox or nox."""

import re
from collections.abc import Iterator

from catalog.recipes.declarations.jobs import Job, Script
from catalog.recipes.files import Files, table

PATHS = ("tox.ini", "tox.toml", "noxfile.py")


def read_jobs(files: Files) -> Iterator[Job]:
    if re.search(r"^\[testenv\]", files.text("tox.ini"), re.MULTILINE):
        yield _job("tox.ini", "tox")
    elif "tox.toml" in files:
        yield _job("tox.toml", "tox")
    elif table(files.toml("pyproject.toml"), "tool", "tox"):
        yield _job("pyproject.toml (tool.tox)", "tox")
    if session := re.search(r"^def ((?:unit_?)?tests?|unit|pytest)\(", files.text("noxfile.py"), re.MULTILINE):
        yield _job("noxfile.py", f"nox -s {session[1]}")


def _job(source: str, command: str) -> Job:
    return Job(source, [Script(f"python3 -m pip install {command.split()[0]}"), Script(command)])
