"""`forge init --project`: add a connection and a project to the settings here, keeping every comment."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomlkit

from adapters.home import forge_home
from common.documents import Document
from common.text import one_line
from contracts.errors import BadInput
from contracts.settings import Settings
from forge.application import Application
from forge.configuration import FILE_NAME, configuration_of, is_trusted, trust
from forge.setup.init import example_path


def add_project(url: str, kind: str | None, jira: str | None, email: str | None, approvers: list[str]) -> str:
    path = Path.cwd() / FILE_NAME
    home = forge_home()
    document = Document.read(path if path.exists() else example_path())
    if path.exists() and not is_trusted(document, home):
        raise BadInput(f"{path} has not been confirmed as yours. Read it, then add --trust.")
    settings = document.parse(Settings)
    tables: dict[str, Any] = {}
    found = re.fullmatch(r"(https?://.+)/([^/]+/([^/]+?))(\.git)?/?", url.strip())
    if not found or re.search(r"/[^/]+/[^/]+/(issues|pulls?|src|tree|blob|commits?)(/|$)", urlsplit(url).path):
        raise BadInput(f"'{one_line(url)}' is no repository's address. Write it as https://git.example.com/acme/shop.")
    kind = kind or ("github" if re.search(r"github|\.ghe\.com$", urlsplit(url).hostname or "") else "gitea")
    project: dict[str, Any] = {
        "tracker": _connection(settings, tables, {"kind": kind, "base_url": found[1]}),
        "repositories": [found[2]],
    }
    if jira is not None:
        site = re.match(r"(https?://[^/]+)/(?:.*/)?(?:browse|projects)/([A-Z][A-Z0-9_]*)", jira.strip())
        if not (site and email and approvers):
            raise BadInput("--jira takes https://SITE/browse/KEY, and needs --email and at least one --approver.")
        tracker = _connection(settings, tables, {"kind": "jira", "base_url": site[1], "email": email})
        project |= {"tracker": tracker, "code_host": project["tracker"], "tickets": [site[2]]}
    name = re.sub(r"[^A-Za-z0-9]+", "-", found[3]).strip("-")[:50]
    name = name if name[:1].isalpha() else f"project-{name}"
    if name in settings.projects:
        raise BadInput(f"{path} already has [projects.{name}]. Edit it there.")
    added = tomlkit.dumps(
        {
            **({"connections": tables} if tables else {}),
            "projects": {name: project | ({"approvers": approvers} if approvers else {})},
        }
    )
    changed = Document(str(path), f"{document.text.rstrip()}\n\n{added}")
    Application(configuration_of(changed, path)).require_coherent()
    path.write_text(changed.text)
    trust(Document.read(path), home)
    exports = [f"  export {each['token_env']}=...   # a token of Forge's own account there" for each in tables.values()]
    return "\n".join(
        [
            f"Added the project '{name}' to {path}. Next:",
            *exports,
            "  forge doctor",
            "  forge up",
            "Then put the label forge:managed on a ticket.",
        ]
    )


def _connection(settings: Settings, tables: dict[str, Any], wanted: dict[str, str]) -> str:
    for name, each in settings.connections.items():
        if (each.kind, each.url) == (wanted["kind"], wanted["base_url"]):
            return name
    name = wanted["kind"] + (str(len(settings.connections) + 1) if wanted["kind"] in settings.connections else "")
    tables[name] = wanted | {
        "token_env": f"{name.upper()}_TOKEN",
        "webhook_secret_env": f"{name.upper()}_WEBHOOK_SECRET",
    }
    return name
