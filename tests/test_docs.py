"""The manual stays true to the product."""

import re
from inspect import ismodule
from typing import get_args

import pytest
from pydantic import BaseModel
from typer.main import get_command

from catalog import library
from catalog.graph import drawing
from catalog.nodes import NODES
from catalog.reference import node_reference
from catalog.roles import GRANTS
from common.documents import Document
from contracts import settings
from contracts.errors import PauseKind
from forge.cli import app
from tests.support.common import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_examples_are_valid_and_links_lead_somewhere(path, tmp_path):
    text = path.read_text()
    for example in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        (tmp_path / "example.toml").write_text(example)
        if "entry =" in example:
            library.load(tmp_path / "example.toml", GRANTS)
        else:
            Document.read(tmp_path / "example.toml").parse(settings.Settings)
    assert [link for link in re.findall(r"\]\((?!https)([^)#]+)", text) if not (path.parent / link).exists()] == []


def test_every_setting_is_documented():
    parts = [settings, *(each for each in vars(settings).values() if ismodule(each))]
    models = [
        each for part in parts for each in vars(part).values() if isinstance(each, type) and issubclass(each, BaseModel)
    ]
    keys = {key for model in models for key in model.model_fields}
    assert {key for key in keys if not re.search(rf"`\[?{key}\b", page("settings"))} == set()


def test_every_command_pause_and_node_is_documented():
    words = [*get_command(app).commands, *get_args(PauseKind), *NODES]
    assert [word for word in words if f"`{word}" not in page("running") + page("nodes")] == []


def test_what_is_generated_is_current():
    assert node_reference() in page("nodes")
    assert drawing.mermaid(library.read(library.locate("task"))) in page("definitions")
