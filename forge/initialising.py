"""`forge init`: the commented example, with what can be told from the environment filled in."""

import re
from pathlib import Path

import tomlkit

from adapters.home import forge_home
from contracts.documents import Document
from contracts.errors import BadInput
from forge.settings import FILE_NAME, provider_from_environment, read_configuration, trust


async def write_settings() -> str:
    path = Path.cwd() / FILE_NAME
    if path.exists() or path.is_symlink():
        raise BadInput(f"{path} already exists. Edit it, or confirm it as yours with `forge init --trust`.")
    text = example_path().read_text()
    if provider := provider_from_environment():
        table = tomlkit.dumps({"provider": {"kind": provider.kind, "default_model": provider.model}})
        text = re.sub(r"^# \[provider\]\n", lambda _: table, text, count=1, flags=re.MULTILINE)
    path.write_text(text)
    trust(Document.read(path), forge_home())
    model = f"It uses {provider.model}." if provider else "No model key is exported, so fill in [provider]."
    return f"Wrote {path}. {model}\nAfter you edit it, confirm it with `forge init --trust`. Then: forge doctor"


def confirm_existing() -> str:
    configuration = read_configuration(Path.cwd() / FILE_NAME)
    trust(configuration.document, forge_home())
    return f"{configuration.path} now counts, until its content changes."


def example_path() -> Path:
    """A wheel has it inside the package, and a checkout at its root."""
    packaged = Path(__file__).with_name(FILE_NAME)
    return packaged if packaged.exists() else packaged.parent.parent / FILE_NAME
