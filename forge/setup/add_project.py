"""`forge init --project` adds a connection and a project to the settings file here, and keeps its comments."""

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
from contracts.settings.kinds import CONNECTION_KINDS
from forge.application import Application
from forge.configuration import FILE_NAME, configuration_of, is_trusted, trust
from forge.setup.init import example_path

SELF_HOSTED_KIND = "gitea"  # assumed when no kind recognises the host's name
_REPOSITORY_URL = re.compile(r"(?P<site>https?://.+)/(?P<repository>[^/]+/(?P<name>[^/]+?))(\.git)?/?")
_PAGE_OF_A_REPOSITORY = re.compile(r"/[^/]+/[^/]+/(issues|pulls?|src|tree|blob|commits?)(/|$)")
_JIRA_URL = re.compile(
    rf"(?P<site>https?://[^/]+)/(?:.*/)?(?:browse|projects)/(?P<key>{CONNECTION_KINDS['jira'].ticket_scope_pattern})"
)


def add_project(url: str, kind: str | None, jira: str | None, email: str | None, approvers: list[str]) -> str:
    path = Path.cwd() / FILE_NAME
    home = forge_home()
    document = Document.read(path if path.exists() else example_path())
    if path.exists() and not is_trusted(document, home):
        raise BadInput(f"{path} has not been confirmed as yours. Read it, then add --trust.")
    settings = document.parse(Settings)
    address = _REPOSITORY_URL.fullmatch(url.strip())
    if not address or _PAGE_OF_A_REPOSITORY.search(urlsplit(url).path):
        raise BadInput(f"'{one_line(url)}' is no repository's address. Write it as https://git.example.com/acme/shop.")
    tables: dict[str, Any] = {}
    code_host = _connection(settings, tables, {"kind": kind or _kind_of(url), "base_url": address["site"]})
    project: dict[str, Any] = {"tracker": code_host, "repositories": [address["repository"]]}
    if jira is not None:
        tickets = _JIRA_URL.match(jira.strip())
        if not (tickets and email and approvers):
            raise BadInput("--jira takes https://SITE/browse/KEY, and needs --email and at least one --approver.")
        tracker = _connection(settings, tables, {"kind": "jira", "base_url": tickets["site"], "email": email})
        project |= {"tracker": tracker, "code_host": code_host, "tickets": [tickets["key"]]}
    if approvers:
        project["approvers"] = approvers
    name = _project_name(address["name"])
    if name in settings.projects:
        raise BadInput(f"{path} already has [projects.{name}]. Edit it there.")
    connections = {"connections": tables} if tables else {}
    added = tomlkit.dumps(connections | {"projects": {name: project}})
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


def _kind_of(url: str) -> str:
    host = urlsplit(url).hostname or ""
    for name, kind in CONNECTION_KINDS.items():
        if kind.host_pattern and re.search(kind.host_pattern, host):
            return name
    return SELF_HOSTED_KIND


def _project_name(repository: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "-", repository).strip("-")[:50]
    return name if name[:1].isalpha() else f"project-{name}"


def _connection(settings: Settings, tables: dict[str, Any], wanted: dict[str, str]) -> str:
    """Returns the name of the wanted connection. If the settings do not have it, it is added to `tables`."""
    for name, each in settings.connections.items():
        if (each.kind, each.url) == (wanted["kind"], wanted["base_url"]):
            return name
    name = wanted["kind"]
    if name in settings.connections:
        name += str(len(settings.connections) + 1)
    tables[name] = wanted | {
        "token_env": f"{name.upper()}_TOKEN",
        "webhook_secret_env": f"{name.upper()}_WEBHOOK_SECRET",
    }
    return name
