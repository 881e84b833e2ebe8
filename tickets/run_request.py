"""From a ticket to a request for a run: which workflow, which repositories, and what a model may read."""

from common.markdown import code, inert
from common.text import one_line, suggest
from contracts.errors import BadInput
from contracts.ports.projects import Project
from contracts.run import Admission, SourceTicket
from contracts.settings import Settings
from contracts.settings.projects import ProjectSettings
from contracts.tickets.labels import BLOCKED, MANAGED, REPOSITORY, WORKFLOW, YOLO
from contracts.tickets.providers import Place, Ticket, scope_of
from contracts.values import digest_of
from forge.session import Session
from runs.create import RunRequest
from tickets.goal import goal_of

MAX_REPOSITORIES = 10

_BY_TYPE = {"feature": "feature", "new feature": "feature", "epic": "feature", "bug": "bug"}


class WhichRepository(BadInput):
    """Not a fault, but a question."""


def project_of(settings: Settings, admission: Admission) -> str:
    names = [
        name
        for name in settings.projects_at(None, scope_of(admission.ticket or ""))
        if admission.project in (None, name)
    ]
    if len(names) != 1:
        remedy = 'Say which with "project".' if names else "Check its key, and the projects in the settings."
        raise BadInput(f"{len(names) or 'No'} projects take the ticket {one_line(admission.ticket or '')}. {remedy}")
    return names[0]


async def request_for(project: Project, admission: Admission) -> RunRequest | None:
    """None if the label has come off, or the ticket was closed, since it asked."""
    tracker, settings, key = project.tracker, project.settings, project.settings.spelt(admission.ticket or "")
    issue = await tracker.ticket(key)
    if admission.label and not (issue.open and MANAGED in issue.labels):
        return None
    history, trust_policy = await tracker.history(key), project.trust.on_tracker(scope_of(key), issue.reporter)
    yolo = [each for each in history if each.text == YOLO and each.kind != "comment"][-1:]
    unattended = settings.allow_yolo and any(
        [each.kind == "labelled" and await trust_policy.level_of(each.author) == "approver" for each in yolo]
    )
    return RunRequest(
        goal=await goal_of(tracker, issue, history, trust_policy),
        repos=_repositories(issue, settings),
        base=admission.base,
        workflow=admission.workflow or _workflow(issue, settings),
        yes=unattended,
        admission=admission,
        project=project.name,
        ticket=SourceTicket(connection=settings.tracker, key=key, url=issue.url, reporter=issue.reporter),
    )


async def turn_away(session: Session, project: Project, admission: Admission, reason: Exception) -> None:
    if admission.label is None:
        return  # whoever started it through Temporal is told there
    asks, message = isinstance(reason, WhichRepository), session.services.redact(str(reason))
    text = (
        message
        if asks
        else f"## Forge cannot start\n\n{inert(message)}\n\nOnce that is mended, an approver can say `/forge retry`."
    )
    key = f"{admission.run_id}:{admission.label.cause}:{digest_of(message)[:8]}"
    place = Place(connection=project.settings.tracker, key=admission.ticket or "")
    await session.services.notifier.turn_away(
        project.name, place, key, text, "forge:triage-pending" if asks else BLOCKED
    )


def _workflow(issue: Ticket, settings: ProjectSettings) -> str:
    named = [each for each in issue.labels if each.startswith(WORKFLOW)]
    if len(named) > 1:
        raise BadInput(f"The labels {' and '.join(map(code, named))} each name a workflow. Leave one on.")
    if named:
        return named[0].removeprefix(WORKFLOW)
    by_type = _BY_TYPE | {kind.lower(): name for kind, name in settings.workflows.items()}
    return next((by_type[kind] for kind in (*issue.types, "default") if kind in by_type), "task")


def _repositories(issue: Ticket, settings: ProjectSettings) -> list[str]:
    chosen = [settings.components[each] for each in issue.components if each in settings.components]
    for name in (each.removeprefix(REPOSITORY) for each in issue.labels if each.startswith(REPOSITORY)):
        matching = [each for each in settings.repositories if f"/{each}".lower().endswith(f"/{name}".lower())]
        if len(matching) != 1:
            raise BadInput(
                f"The label {code(REPOSITORY + name)} does not name one of this project's repositories; "
                f"{suggest(name, settings.repositories)}"
            )
        chosen += matching
    if len(set(chosen)) > MAX_REPOSITORIES:
        raise BadInput(f"A ticket can change {MAX_REPOSITORIES} repositories at most. Name fewer.")
    return [each for each in settings.repositories if each in chosen]


def choose_repositories(chosen: list[str], settings: ProjectSettings, *, routes: bool) -> list[str]:
    """A workflow that routes tasks to repositories is offered them all."""
    if chosen or len(settings.repositories) <= (MAX_REPOSITORIES if routes else 1):
        return chosen or list(settings.repositories)
    labels = ", ".join(code(REPOSITORY + each.partition("/")[2]) for each in settings.repositories)
    raise WhichRepository(
        f"Which repository is this for? An approver can put on one or more of these labels: {labels}."
    )
