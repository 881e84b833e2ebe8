"""Importing this module does the start-up work that every `forge` process would repeat. Only zygote.py imports it."""

import gc
import tomllib
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel
from temporalio.worker._worker import load_default_build_id

ROOT = Path(__file__).resolve().parents[2]
# Forge imports these inside functions.
LIBRARIES = (
    *("alembic.command", "anyio._backends._asyncio", "httpx", "httpx2", "httpcore2", "jinja2", "markdown_it"),
    *("pathspec", "psycopg", "sqlalchemy.dialects.sqlite"),
)
# Alembic's scripts act when they are imported, and numpy starts threads, which do not survive a fork.
LEFT_OUT = {"migrations", "conversion"}


def forges_modules():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for entry in project["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"]:
        for file in sorted((ROOT / entry).rglob("*.py")):
            parts = file.relative_to(ROOT).with_suffix("").parts
            if LEFT_OUT.isdisjoint(parts):
                yield ".".join(parts).removesuffix(".__init__")


def build_schemas(model, modules):
    """Forge's models put this off until their first use."""
    if model.__module__ in modules:
        model.model_rebuild()
    for subclass in model.__subclasses__():
        build_schemas(subclass, modules)


def compile_prompts():
    environment = import_module("stations.support.prompt.templates")._environment()
    for name in environment.list_templates(extensions=["md"]):
        environment.get_template(name)


def preload():
    gc.disable()
    modules = list(forges_modules())
    for name in (*modules, *LIBRARIES):
        import_module(name)
    build_schemas(BaseModel, modules)
    compile_prompts()
    load_default_build_id()  # a hash of every loaded module, which Temporal's SDK works out once in a process
    gc.freeze()  # or each fork's first collection would copy every page
    gc.enable()


preload()
