"""Merges a project's skills with the default ones into one folder that a sandbox can mount."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from adapters.home import subfolder
from contracts.values import digest_of


def merge_skills(home: Path, defaults: str | None, own: str) -> Path:
    """The folder's name is a digest of its files, so workers can share it and an edited skill gets a new one."""
    skills = {
        file.parent.name: file.parent
        for folder in (defaults, own)
        if folder
        for file in Path(folder).glob("*/SKILL.md")
    }
    stamps = [f"{file} {file.lstat().st_mtime_ns}" for skill in skills.values() for file in sorted(skill.rglob("*"))]
    merged = subfolder(home, "skills") / digest_of("\n".join(stamps).encode(errors="surrogateescape"))[:24]
    if not merged.exists():
        with tempfile.TemporaryDirectory(dir=merged.parent) as scratch:
            building = Path(scratch, "skills")
            building.mkdir()
            for name, skill in skills.items():
                shutil.copytree(skill, building / name, symlinks=True)
            with suppress(OSError):  # another worker was quicker
                building.rename(merged)
    return merged
