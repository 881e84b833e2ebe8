"""Finding a definition by name or by file."""

from collections.abc import Collection
from pathlib import Path

from catalog.validation import find_problems
from contracts.definition import Definition
from contracts.documents import Document
from contracts.errors import BadInput
from contracts.text import one_line, suggest

BUILT_IN = Path(__file__).with_name("definitions")


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def locate(name_or_file: str) -> Path:
    if name_or_file in built_in_names():
        return BUILT_IN / f"{name_or_file}.toml"
    if "/" in name_or_file or name_or_file.endswith((".toml", ".json")):
        return Path(name_or_file).expanduser().resolve()
    remedy = suggest(name_or_file, built_in_names())
    raise BadInput(f"No workflow is called '{one_line(name_or_file)}'; {remedy} Or give a .toml or .json file.")


def load(path: Path, roles: Collection[str]) -> Definition:
    document = Document.read(path)
    definition = document.parse(Definition)
    if problems := find_problems(definition, roles):
        raise document.refusal(problems)
    return definition
