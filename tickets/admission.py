"""Turning a workflow that a label or Temporal's own tools started into a stored run."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from adapters.git import source
from catalog import library
from common.text import one_line
from contracts.errors import BadInput, NeedsPerson, StoreUnavailable
from contracts.run import Admission
from contracts.tickets.observations import InboxItem
from contracts.tickets.providers import Hint, scope_of
from forge.session import Session
from forge.terminal import say
from runs.create import RunRequest, create_run
from runs.definitions import find_definition
from tickets import run_request


class Doorman:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def admit(self, admission: Admission) -> None:
        store = self._session.services.store
        if not await store.runs.record(admission.run_id):  # else an earlier try got this far
            await (self._ticket(admission) if admission.ticket else self._goal(admission))
            say(f"Run created: {admission.run_id}{f' for {admission.ticket}' if admission.ticket else ''}")
        if not admission.label and (origin := (await self._session.stored_state(admission.run_id)).spec.ticket):
            # A poll passes over a ticket that has no label, until it has been read once.
            hint = Hint(kind="ticket", scope=scope_of(origin.key), key=origin.key)
            await store.inbox.receive([InboxItem(connection=origin.connection, source="poll", hint=hint)])

    async def _ticket(self, admission: Admission) -> None:
        session = self._session
        project = session.services.connections.project(run_request.project_of(session.settings, admission))
        try:
            request = await run_request.request_for(project, admission)
            if request:
                definition = await find_definition(session, _by_name(request.workflow))
                if not definition.tickets:
                    raise BadInput(
                        f"A ticket cannot select '{definition.name}', which does not have tickets = true. "
                        "Choose another, such as task."
                    )
                routes = any(step.uses == "write_drafts" for step in definition.steps.values())
                await create_run(
                    session,
                    replace(
                        request,
                        repos=run_request.choose_repositories(list(request.repos), project.settings, routes=routes),
                    ),
                )
                return
        except StoreUnavailable:
            raise
        except (BadInput, NeedsPerson) as reason:
            await run_request.turn_away(session, project, admission, reason)
            raise
        raise BadInput("The ticket no longer asks for a run.")

    async def _goal(self, admission: Admission) -> None:
        repositories = [admission.repo] if isinstance(admission.repo, str) else list(admission.repo or ())
        workflow = _by_name(admission.workflow or "change")
        for location in repositories:
            self._require_allowed(location)
            # A folder under a root may belong to a repository that is not.
            self._require_allowed((await source.inspect(location, admission.base)).repository.location)
        await create_run(
            self._session, RunRequest(admission.goal or "", repositories, admission.base, workflow, admission=admission)
        )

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


def _by_name(workflow: str) -> str:
    if library.is_file(workflow):
        raise BadInput(
            "`workflow` must be a built-in or published name. Publish the file with `forge workflow publish`."
        )
    return workflow
