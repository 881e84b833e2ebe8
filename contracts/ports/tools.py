"""A tool is a plugin folder: a manifest and its source."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from contracts.checks import Toolchain, VariableName
from contracts.ports.workbench import Workbench
from contracts.ports.workspace import Workspace
from contracts.values import Name, Value

Capability = Literal["read", "write", "network", "exec"]
FINISH = "finish"

_LOADER_VARIABLES = ("LD_", "DYLD_", "PYTHON", "GCONV_PATH", "BASH_ENV")


class Parameter(Value):
    type: Literal["string", "integer", "number", "boolean", "strings", "writable_path"]
    description: str = Field(min_length=1, max_length=2000)
    required: bool = True


class Manifest(Value):
    version: Literal[1]
    name: Name
    entrypoint: str = Field(default="tool.py", pattern=r"^[\w-][\w.-]*\.py$")
    capabilities: tuple[Capability, ...] = ()
    environment: tuple[VariableName, ...] = ()
    description: str = Field(min_length=1, max_length=4000)
    input_description: str | None = None
    payload_description: str | None = None
    parameters: Mapping[Name, Parameter] | None = Field(default=None, max_length=20)

    @field_validator("environment")
    @classmethod
    def _no_loader_variables(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name.startswith(_LOADER_VARIABLES) or name in ("PATH", "HOME"):
                raise ValueError(f"{name} would change which code runs; remove it")
        return names

    @model_validator(mode="after")
    def _no_reserved_names(self) -> Self:
        if self.name == FINISH:
            raise ValueError(f"the name '{FINISH}' belongs to the agent loop; choose another")
        if "input" in (self.parameters or {}):
            raise ValueError("'input' cannot be a parameter; describe it with input_description")
        return self


@dataclass(frozen=True)
class Plugin:
    manifest: Manifest
    folder: Path
    digest: str | None  # None for a shipped plugin, which is trusted and pinned by its contract version


@dataclass(frozen=True)
class ToolContext:
    """What a tool works with during one conversation."""

    workbench: Workbench
    toolchain: Toolchain
    allowed_commands: tuple[str, ...]
    command_timeout_ms: int
    max_output_chars: int
    require_approval: Callable[[str], Awaitable[None]]  # of the tree as it is; pauses the run, or raises ToolError

    @property
    def workspace(self) -> Workspace:
        return self.workbench.workspace
