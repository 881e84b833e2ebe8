"""Runs the stations. The three that need a model or a sandbox are simulated, and the others are the product's."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

from catalog.nodes import NODES
from contracts.conversation import Reply
from contracts.errors import Held, TransientError
from contracts.run import Pause
from contracts.station import Ports, StationResult, Wait
from contracts.values import digest_of
from runs.steps.journal import FencedJournal
from runs.steps.runner import StepRunner
from tests.simulation.faults import Faults
from tests.simulation.project import SETTINGS
from tests.simulation.provider import Git

FREEZE_SECONDS = 30  # longer than Temporal waits for a station, so a second attempt begins meanwhile


@dataclass(frozen=True)
class SimulatedStepRunner(StepRunner):
    faults: Faults
    git: Git
    verified: set[str] = field(default_factory=set)  # the snapshots that passed their checks

    async def _attempt(self, call, after_each_entry):
        journals = self.store.journals
        fence = await journals.begin(call.run_id, call.step, call.node)
        ports = Ports(
            settings=SETTINGS,
            blobs=self.store.blobs,
            journal=FencedJournal(journals, self.store.blobs, call, fence, self.redact, after_each_entry),
            workspaces=self.git,
            workbenches=None,
            recipes=None,
            agent=None,
            redact=self.redact,
            resumes=call.resumes,
            attempts=partial(journals.attempts, call.run_id),
            connected=partial(self.projects, call.project),
        )
        if call.node == "verify" and self.faults.deal("repair gives up", 0.1):
            return StationResult(pause=Pause(kind="repair_exhausted", message="The checks still fail."))
        try:
            outcome = await self._outcome(call, ports)
        except (Held, TransientError) as error:
            return StationResult(wait=Wait.after(error))
        await journals.end(fence, "completed")
        return StationResult(outcome=outcome)

    async def _outcome(self, call, ports):
        match call.node:
            case "write_drafts":
                return {"artifact": await ports.keep_text(f"## E1: {await self._reply(call, ports.journal)}\n")}
            case "implement":
                return {"snapshot": digest_of(await self._reply(call, ports.journal)), "summary": ""}
            case "verify":
                return self._verify(call.request["change"]["snapshot"])
        station = NODES[call.node].station
        outcome = await station.operate(station.request.model_validate(call.request), ports)
        return outcome.model_dump(mode="json")

    async def _reply(self, call, journal):
        """Asks the model, unless an earlier attempt has journalled its reply."""
        if not await journal.read("talk"):
            await asyncio.sleep(FREEZE_SECONDS if self.faults.deal("worker freezes", 0.2) else 1)
            await journal.append("talk", Reply(text=f"{call.visit}: {self.faults.random.random()}"))
        return (await journal.read("talk"))[0].text

    def _verify(self, snapshot):
        if self.faults.deal("checks need a repair", 0.3):
            snapshot = digest_of(snapshot)
        self.verified.add(snapshot)
        return {"verification": {"snapshot": snapshot, "results": []}, "held_back": [], "summary": ""}
