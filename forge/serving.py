"""`forge worker` and `forge up`: a worker on the shared queue, where Temporal's own tools start runs."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import worker
from adapters.git import source
from catalog import library
from contracts.errors import BadInput, InfrastructureError
from contracts.run import Admission
from contracts.text import one_line
from forge.attendance import Claim
from forge.session import Session
from forge.starting import Request, create_run
from forge.terminal import say, warn

WATCH_SECONDS = 5


async def serve(session: Session) -> None:
    """Until it is stopped."""
    session.require_coherent()
    session.models_of(["implementer"])
    sandbox, client = await session.services.sandbox.probe(), await session.connect()
    queue, services = session.settings.temporal.task_queue, session.services
    if not await worker.has_search_attributes(client):
        warn("This cluster lacks Forge's search attributes, so runs cannot be filtered by them. See docs/temporal.md.")
    # The first tells commands that the queue is served, and the second lets `forge down` find every worker.
    claims = [
        claim
        for claim in (Claim.of_queue(session.home, queue), Claim(session.home, f"worker-{os.getpid()}"))
        if claim.take()
    ]
    try:
        async with (
            worker.workflow_worker(client, services, queue),
            worker.activity_workers(client, services, queue, admit=Doorman(session).admit),
        ):
            address = client.service_client.config.target_host
            say(f"Working on the task queue '{queue}' at {address}, with {sandbox}.")
            say(f"For the Temporal CLI: export TEMPORAL_ADDRESS={address}")
            say(f"Temporal Web UI: {session.ui}" if session.ui else "Ctrl-C stops this worker, and loses nothing.")
            while True:
                await asyncio.sleep(WATCH_SECONDS)
                with suppress(InfrastructureError):
                    await session.connect()  # brings back an embedded server that died
    finally:
        for claim in claims:
            claim.release()


class Doorman:
    """Turns a workflow that someone started through Temporal into a stored run."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def admit(self, admission: Admission) -> None:
        if await self._session.services.store.runs.starting_with(admission.run_id):
            return  # an earlier try got this far
        if library.is_file(admission.workflow):
            raise BadInput(
                "`workflow` must be a built-in or published name. Publish the file with `forge workflow publish`."
            )
        repositories = [admission.repo] if isinstance(admission.repo, str) else list(admission.repo)
        for location in repositories:
            self._require_allowed(location)
            # A folder under a root may belong to a repository that is not.
            self._require_allowed((await source.inspect(location, admission.base)).repository.location)
        request = Request(admission.goal, repositories, admission.base, admission.workflow, admission=admission)
        state = await create_run(self._session, request)
        say(f"Run created: {state.spec.run_id}")

    def _require_allowed(self, location: str) -> None:
        if source.is_url(location) and not location.startswith("file:"):
            return
        path = Path(unquote(urlsplit(location).path) if location.startswith("file:") else location)
        roots = [Path(root).resolve() for root in self._session.settings.local_roots]
        if not (path.is_absolute() and any(path.resolve().is_relative_to(root) for root in roots)):
            raise BadInput(
                f"{one_line(location, 200)} is not under local_roots. "
                "Give an absolute path, and add its folder to that setting."
            )
