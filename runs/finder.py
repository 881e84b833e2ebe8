"""Finds the run that a person means."""

from dataclasses import dataclass

from common.text import one_line, storable
from contracts.errors import BadInput, NotFound
from contracts.ports.store import Runs
from views.projections import RunStates
from workflows.kernel.state import State

MAX_REFERENCE_CHARS = 1000


@dataclass(frozen=True)
class RunFinder:
    runs: Runs
    states: RunStates

    async def find(self, reference: str) -> State:
        """`reference` is a run's id or a unique prefix of it, a workflow's id, or a ticket's key."""
        name = storable(reference).strip()[:MAX_REFERENCE_CHARS]
        if named := await self.runs.of_workflow(name) or await self.runs.of_ticket(name):
            return await self.states.of(named[0].run_id)
        prefix = run_prefix(reference)
        found = await self.runs.starting_with(prefix) if prefix else []
        if len(found) > 1:
            raise BadInput(f"{len(found)} runs begin with '{prefix}'. Give more of the id; `forge list` shows them.")
        if not found:
            raise NotFound(
                f"There is no run '{one_line(reference)}'. `forge list` shows those in this store; "
                "a run with a store of its own needs its --settings."
            )
        return await self.states.of(found[0].run_id)


def run_prefix(reference: str) -> str:
    return one_line(reference.strip().lower().removeprefix("forge-"))
