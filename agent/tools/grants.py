"""Who may call what. A call needs the plugin, the role's grant, and its capabilities from ceiling and node."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from common.text import one_line
from contracts.errors import ToolError
from contracts.ports.agent import Role
from contracts.ports.tools import Capability, Plugin


@dataclass(frozen=True)
class Grants:
    plugins: Mapping[str, Plugin]
    role: Role
    ceiling: Collection[Capability]
    node: Collection[Capability]

    @property
    def capabilities(self) -> set[Capability]:
        return set(self.ceiling) & set(self.node)

    def offered(self) -> list[Plugin]:
        return [plugin for name, plugin in self.plugins.items() if not self._objection(name)]

    def authorise(self, name: str) -> Plugin:
        if objection := self._objection(name):
            offered = ", ".join(plugin.manifest.name for plugin in self.offered())
            raise ToolError(f"'{one_line(name)}' {objection}. Your tools: {offered}.")
        return self.plugins[name]

    def _objection(self, name: str) -> str | None:
        if name not in self.plugins:
            return "is not a tool"
        if name not in self.role.tools:
            return f"is not granted to the role '{self.role.name}'"
        for capability in self.plugins[name].manifest.capabilities:
            if capability not in self.ceiling:
                return f"needs '{capability}', which the operator has not allowed"
            if capability not in self.node:
                return f"needs '{capability}', which this step does not have"
        return None
