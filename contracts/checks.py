"""A check is a command whose exit status Forge sees for itself."""

import shlex
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from contracts.text import one_line
from contracts.values import Digest, Value, require


def _inside_repository(folder: str) -> str:
    path = PurePosixPath(folder)
    if path.is_absolute() or ".." in path.parts:
        raise ValueError("use a folder inside the repository, relative to its root")
    return folder


Argument = Annotated[str, StringConstraints(max_length=20_000, pattern=r"^[^\x00]*$")]
Argv = Annotated[tuple[Argument, ...], Field(min_length=1, max_length=200)]
VariableName = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Check(Value):
    name: str = Field(min_length=1, max_length=100)
    argv: Argv
    cwd: Annotated[Argument, AfterValidator(_inside_repository)] = "."
    timeout_ms: int = Field(default=600_000, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _accept_a_bare_argument_list(cls, data: Any) -> Any:
        if isinstance(data, str):
            raise ValueError('write each command as a list of arguments, such as [["make", "test"]]')
        if isinstance(data, list | tuple):
            data = {"argv": data}
        if isinstance(data, dict) and "name" not in data and isinstance(data.get("argv"), list | tuple):
            return {"name": one_line(shlex.join(map(str, data["argv"]))) or "check", **data}
        return data


class Toolchain(Value):
    """How a repository's code is run: pinned when the run begins, so the change cannot choose its judge."""

    origin: Literal["flag", "settings", "detected", "none"]
    checks: tuple[Check, ...] = ()
    programs: tuple[str, ...] = ()
    env: Mapping[VariableName, Argument] = {}


class CheckResult(Value):
    name: str
    passed: bool
    exit_code: int | None  # None: stopped at its deadline
    duration_ms: int
    output: Digest

    @model_validator(mode="after")
    def _invariants(self) -> Self:
        require(not self.passed or self.exit_code == 0, "only a check that exited with 0 has passed")
        require(self.duration_ms >= 0, "durations are never negative")
        return self
