"""The `guard_paths` station: waits for a person if the change touches a protected path."""

from common.text import one_line
from contracts.station import Ports
from stations.support.inspection import Request, changed_paths, guard


async def _protected(request: Request, ports: Ports) -> list[str]:
    return [
        one_line(path, 300) for path in await changed_paths(request, ports, ports.settings.workspace.protected_paths)
    ]


STATION = guard("protected-paths", "Allow changes to protected paths", _protected)
