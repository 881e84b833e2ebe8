"""A project with its connections, and whose word counts in it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from contracts.errors import ProviderRefusal
from contracts.ports.providers import CodeHost, Connection, Tracker
from contracts.settings.projects import ProjectSettings

TrustLevel = Literal["approver", "heard", "outsider"]


@dataclass(frozen=True)
class Project:
    name: str
    settings: ProjectSettings
    tracker: Tracker
    host: CodeHost

    def trust_policy(self, scope: str, reporter: str | None = None, *, on_host: bool = False) -> "TrustPolicy":
        settings = self.settings
        name = settings.host if on_host else settings.tracker

        def here(entries: tuple[str, ...]) -> set[str]:
            # A name with no @connection is the tracker's. Anyone could register it on another provider.
            parts = (entry.rpartition("@") if "@" in entry else (entry, "", settings.tracker) for entry in entries)
            return {who.casefold() for who, _, connection in parts if connection == name}

        heard = here(settings.contributors) | (
            {reporter.casefold()} if reporter and name == settings.tracker else set()
        )
        return TrustPolicy(self.host if on_host else self.tracker, scope, here(settings.approvers), heard)

    async def require_approvers(self) -> None:
        for scope in self.settings.ticket_scopes:
            await self.trust_policy(scope).require_a_way_to_tell()
        for scope in self.settings.pull_scopes:
            await self.trust_policy(scope, on_host=True).require_a_way_to_tell()


Projects = Callable[[str], Project]


@dataclass(frozen=True)
class TrustPolicy:
    """Lives for one reading, so a right that was withdrawn is not remembered."""

    connection: Connection
    scope: str
    approvers: set[str]
    heard: set[str]
    _known: dict[str, TrustLevel] = field(default_factory=dict)

    async def standing(self, person: str) -> TrustLevel:
        """A look-up that the provider refuses grants nothing. One that may pass raises TransientError."""
        if person not in self._known:
            try:
                self._known[person] = await self._look_up(person) if person else "outsider"
            except ProviderRefusal:
                self._known[person] = "heard" if person.casefold() in self.heard else "outsider"
        return self._known[person]

    async def require_a_way_to_tell(self) -> None:
        try:
            if not self.approvers:
                await self.connection.may_write(self.scope, "ghost")
            elif any(each.startswith("group:") for each in self.approvers):
                await self.connection.groups(await self.connection.me())
        except ProviderRefusal as refusal:
            if refusal.status == 403 and self.approvers:
                raise ProviderRefusal(
                    "Forge's account cannot see who is in a group. Let it browse users and groups."
                ) from None
            if refusal.status == 403:
                raise ProviderRefusal(
                    f"Forge's account cannot see who may write to {self.scope}, so nobody would be obeyed. "
                    "List the project's approvers."
                ) from None

    async def _look_up(self, person: str) -> TrustLevel:
        names = {person.casefold()}
        if names.isdisjoint(self.approvers) and any(each.startswith("group:") for each in self.approvers | self.heard):
            names |= {f"group:{group.casefold()}" for group in await self.connection.groups(person)}
        if names & self.approvers or (not self.approvers and await self.connection.may_write(self.scope, person)):
            return "approver"
        return "heard" if names & self.heard else "outsider"
