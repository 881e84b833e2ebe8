"""Chooses the setup and the checks that a run pins for a repository."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from catalog.toolchains import detection
from common.text import Redactor
from contracts.checks import Check, Toolchain
from contracts.errors import BadInput
from contracts.ports.workspace import Workspaces
from contracts.run import Repository
from contracts.settings import Settings


@dataclass(frozen=True)
class Toolchains:
    settings: Settings
    workspaces: Workspaces
    redact: Redactor
    uses_host_programs: bool  # the sandbox has this machine's programs, and not an image's

    async def find(self, repository: Repository, given: Sequence[Check] | None = None) -> Toolchain:
        paths = await self.workspaces.paths(repository)
        texts = await self.workspaces.read(repository, detection.files_to_read(paths))
        checks = self.settings.repository_checks.get(repository.name or "", self.settings.checks)
        toolchain = detection.choose_toolchain(paths, texts, checks, given)
        if self.redact.finds(toolchain.canonical().encode()):
            raise BadInput(
                "A check or checks.env holds the value of a secret, which repository code must not see. Remove it."
            )
        return toolchain

    def require_runnable(self, toolchain: Toolchain) -> None:
        if not toolchain.checks and toolchain.origin != "none":
            raise BadInput(
                "No checks are set or could be detected, so nothing would verify the change. "
                'Give one, as in --check "make test", set checks.commands, or pass --no-checks.'
            )
        if toolchain.setup or "PATH" in toolchain.env or not self.uses_host_programs:
            return  # the programs may come from somewhere that cannot be seen from here
        for check in toolchain.checks:
            program = check.argv[0]
            if "/" not in program and not shutil.which(program):
                raise BadInput(
                    f"The check `{check.name}` needs '{program}', which is not on PATH. Install it, or give --check."
                )
