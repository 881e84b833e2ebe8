"""Looks up whether a person is a project's approver, is heard in it, or is an outsider."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from contracts.errors import ProviderRefusal
from contracts.ports.projects import TrustLevel
from contracts.ports.providers import Connection
from contracts.settings.projects import ProjectSettings


@dataclass(frozen=True)
class ProviderTrustPolicy:
    """With no approvers listed, everyone who may write to the scope is one."""

    connection: Connection
    scope: str
    approvers: set[str]
    heard: set[str]
    _known: dict[str, TrustLevel] = field(default_factory=dict)

    async def level_of(self, person: str) -> TrustLevel:
        if person not in self._known:
            try:
                self._known[person] = await self._look_up(person) if person else "outsider"
            except ProviderRefusal:
                self._known[person] = "heard" if person.casefold() in self.heard else "outsider"
        return self._known[person]

    async def require_look_ups(self) -> None:
        """Tries the kind of look-up that finding an approver needs."""
        try:
            if not self.approvers:
                await self.connection.may_write(self.scope, "ghost")
            elif _names_a_group(self.approvers):
                await self.connection.groups(await self.connection.me())
        except ProviderRefusal as refusal:
            if refusal.status != 403:
                return
            if self.approvers:
                raise ProviderRefusal(
                    "Forge's account cannot see who is in a group. Let it browse users and groups."
                ) from None
            raise ProviderRefusal(
                f"Forge's account cannot see who may write to {self.scope}, so nobody would be obeyed. "
                "List the project's approvers."
            ) from None

    async def _look_up(self, person: str) -> TrustLevel:
        names = {person.casefold()}
        if names.isdisjoint(self.approvers) and _names_a_group(self.approvers | self.heard):
            names |= {f"group:{group.casefold()}" for group in await self.connection.groups(person)}
        if names & self.approvers:
            return "approver"
        if not self.approvers and await self.connection.may_write(self.scope, person):
            return "approver"
        return "heard" if names & self.heard else "outsider"


@dataclass(frozen=True)
class ProjectTrust:
    settings: ProjectSettings
    tracker: Connection
    host: Connection

    def on_tracker(self, scope: str, reporter: str | None = None) -> ProviderTrustPolicy:
        return self._policy(self.settings.tracker, self.tracker, scope, reporter)

    def on_host(self, repository: str, reporter: str | None = None) -> ProviderTrustPolicy:
        return self._policy(self.settings.host, self.host, repository, reporter)

    async def require_approvers(self) -> None:
        for scope in self.settings.ticket_scopes:
            await self.on_tracker(scope).require_look_ups()
        for repository in self.settings.pull_scopes:
            await self.on_host(repository).require_look_ups()

    def _policy(self, name: str, connection: Connection, scope: str, reporter: str | None) -> ProviderTrustPolicy:
        heard = self._listed_for(name, self.settings.contributors)
        if reporter and name == self.settings.tracker:
            heard.add(reporter.casefold())
        return ProviderTrustPolicy(connection, scope, self._listed_for(name, self.settings.approvers), heard)

    def _listed_for(self, connection: str, entries: Iterable[str]) -> set[str]:
        """A name with no @connection counts only on the tracker, since anyone could register it on another provider."""
        qualified = [entry if "@" in entry else f"{entry}@{self.settings.tracker}" for entry in entries]
        parts = [entry.rpartition("@") for entry in qualified]
        return {person.casefold() for person, _, where in parts if where == connection}


def _names_a_group(entries: Iterable[str]) -> bool:
    return any(entry.startswith("group:") for entry in entries)
