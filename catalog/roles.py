"""The built-in roles, and how the operator's settings are laid over them."""

from collections.abc import Mapping
from pathlib import Path

from contracts.ports.agent import Role
from contracts.settings import Settings
from contracts.settings.models import AgentSettings
from stations.support.prompt.templates import render

SHIPPED_TOOLS = Path(__file__).with_name("tools")

_READ = ("read_file", "list_directory", "search")
_RUN = (*_READ, "run_command")
_EDIT = (*_RUN, "write_file", "edit_file", "run_setup")

GRANTS: Mapping[str, tuple[str, ...]] = {
    "implementer": _EDIT,
    "repairer": _EDIT,
    "compactor": (),
    "reviewer": _RUN,
    "documenter": (*_READ, "write_file", "edit_file"),
    "triager": _READ,
    "coordinator": _READ,
    "surveyor": _READ,
    "architect": _READ,
    "tester": _RUN,
    "planner": _READ,
    "analyst": _RUN,
    "product-manager": _READ,
    "publisher": _READ,
    "release-manager": _READ,
}


def resolve_roles(settings: Settings) -> dict[str, Role]:
    return {name: _resolve(name, settings) for name in {**GRANTS, **settings.agents}}


def _resolve(name: str, settings: Settings) -> Role:
    given = _given(name, settings)
    if name == "repairer":
        # Narrowing the implementer must not leave a wider door open in repair.
        inherited = _given("implementer", settings)
        for key in ("instructions", *(("model", "stronger_model") if "provider" in given else ())):
            inherited.pop(key, None)
        given = inherited | given
    own = given.pop("instructions", None) or (render(f"roles/{name}") if name in GRANTS else "")
    if name == "compactor":
        parts = [settings.prompts.compaction or own]
    else:
        parts = [render("system") if settings.prompts.system is None else settings.prompts.system, own]
    instructions = "\n\n".join(str(part).strip() for part in parts if part)
    return Role.model_validate({"name": name, "instructions": instructions, "tools": GRANTS.get(name, _READ)} | given)


def _given(name: str, settings: Settings) -> dict[str, object]:
    return settings.agents.get(name, AgentSettings()).model_dump(exclude_none=True)
