"""`forge init` writes the commented example, and fills in the provider and the checks that it detects."""

from collections.abc import Sequence
from pathlib import Path

import tomlkit

from adapters.git import source
from adapters.home import forge_home
from common.documents import Document
from contracts.checks import Invocation, Toolchain
from contracts.errors import BadInput
from forge.application import Application
from forge.configuration import FILE_NAME, read_configuration, trust
from forge.model_choice import provider_from_environment


async def write_settings() -> str:
    path = Path.cwd() / FILE_NAME
    if path.exists() or path.is_symlink():
        raise BadInput(f"{path} already exists. Edit it, or confirm it as yours with `forge init --trust`.")
    text = example_path().read_text()
    if provider := provider_from_environment():
        table = tomlkit.dumps({"provider": {"kind": provider.kind, "default_model": provider.model}})
        text = text.replace("# [provider]\n", table, 1)
    toolchain = await _detect()
    found = []
    if toolchain:
        text = _propose(text, toolchain)
        found += [f"  Setup: {each.name}" for each in toolchain.setup]
        found += [f"  Check: {each.name}" for each in toolchain.checks]
    path.write_text(text)
    trust(Document.read(path), forge_home())
    model = f"It uses {provider.model}." if provider else "No model key is exported, so fill in [provider]."
    after = "After you edit it, confirm it with `forge init --trust`. Then try it all: forge doctor --repo ."
    return "\n".join([f"Wrote {path}. {model}", *found, after])


def confirm_existing() -> str:
    configuration = read_configuration(Path.cwd() / FILE_NAME)
    trust(configuration.document, forge_home())
    return f"{configuration.path} now counts, until its content changes."


def example_path() -> Path:
    """The example is inside the package in a wheel, and at the root in a checkout."""
    packaged = Path(__file__).parents[1] / FILE_NAME
    return packaged if packaged.exists() else packaged.parent.parent / FILE_NAME


async def _detect() -> Toolchain | None:
    try:
        repository = (await source.inspect(".", None)).repository
    except BadInput:
        return None  # settings can be written anywhere
    toolchain = await Application(read_configuration(None)).services.toolchains.find(repository)
    return toolchain if toolchain.checks else None


def _propose(text: str, toolchain: Toolchain) -> str:
    def listed(key: str, steps: Sequence[Invocation]) -> str:
        tables = tomlkit.array().multiline(True)
        for step in steps:
            table = tomlkit.inline_table()
            table.update(step.model_dump(mode="json", exclude_defaults=True, exclude={"name"}))
            tables.append(table)
        return f"{key} = {tables.as_string()}\n"

    checks = f"[checks]\n{listed('setup', toolchain.setup)}{listed('commands', toolchain.checks)}"
    return text.replace("# [checks]\n", checks, 1)
