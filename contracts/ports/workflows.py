"""The port through which runs are started and signalled in Temporal."""

from typing import Literal, Protocol

from contracts.commands import Command
from contracts.run import RunSpec, StartRequest

WorkflowStatus = Literal["running", "terminated", "closed", "missing"]


class Workflows(Protocol):
    """Every method raises InfrastructureError when Temporal cannot be reached."""

    async def status(self, workflow_id: str) -> WorkflowStatus: ...

    async def start_run(self, spec: RunSpec) -> None:
        """Starts the workflow of a stored run, unless it is running."""

    async def start_ticket(self, workflow_id: str, request: StartRequest) -> None:
        """Starts a workflow that admits a ticket, unless it is running."""

    async def signal(self, workflow_id: str, command: Command) -> None: ...
