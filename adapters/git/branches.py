"""The `create_branch` effect. Its defence against twins is git's: a ref is created only if it is not there."""

import asyncio
from pathlib import Path

from adapters.git.command import Git
from adapters.git.workspaces import GitWorkspaces
from contracts.effects import CreateBranch
from contracts.errors import NeedsPerson
from contracts.values import require


class BranchCreator:
    def __init__(self, workspaces: GitWorkspaces) -> None:
        self._workspaces = workspaces

    async def look_up(self, intent: CreateBranch) -> str | None:
        repository, ref = intent.plan.repository, f"refs/heads/{intent.branch}"
        if repository.is_remote:
            git = (await self._workspaces.mirror(repository)).as_user
            head = (await git.line("ls-remote", repository.location, ref)).partition("\t")[0]
            if head and head != intent.commit:
                await git("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", repository.location, ref)
        else:
            git = Git(Path(repository.location), as_user=True)
            head = await git.ask("rev-parse", "--verify", "--quiet", ref) or ""
        if not head:
            return None
        # A person may already have committed on top of what an interrupted attempt delivered.
        if head == intent.commit or await git.ask("merge-base", "--is-ancestor", intent.commit, head) is not None:
            return f"{ref} holds {intent.commit}"
        message = f"The branch {intent.branch} already exists, with other work. Rename it, then resume."
        raise NeedsPerson("effect", message)

    async def send(self, intent: CreateBranch) -> str:
        repository, ref = intent.plan.repository, f"refs/heads/{intent.branch}"
        require(await self._workspaces.commit(intent.plan) == intent.commit, "a plan always gives the same commit")
        mirror = await self._workspaces.mirror(repository)
        if repository.is_remote:
            lease = f"--force-with-lease={ref}:"  # an empty value: only if the ref does not exist
            await mirror.as_user("push", "--quiet", "--no-signed", lease, repository.location, f"{intent.commit}:{ref}")
        else:
            # Plumbing, because a push or a fetch would run the repository's hooks and heed its settings.
            wanted = f"{intent.commit}\n^{repository.base}\n".encode()
            pack = await mirror.git("pack-objects", "--quiet", "--revs", "--stdout", stdin=wanted)
            git = Git(Path(repository.location), as_user=True)
            await git("unpack-objects", "-q", stdin=pack)
            await git("rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--max-count=2", intent.commit)
            # Shielded: killing git here would leave a lock file in the user's repository.
            await asyncio.shield(git("update-ref", "-m", "forge: delivered", ref, intent.commit, ""))
        return f"created {ref} at {intent.commit}"
