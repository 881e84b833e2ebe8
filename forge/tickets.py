"""From a ticket to a request for a run: which workflow, which repositories, and what a model may read."""

from activities.intake.words import goal_of
from contracts import speech
from contracts.errors import BadInput
from contracts.markdown import code, inert
from contracts.projects import Project
from contracts.providers import MANAGED, Issue, Place, scope_of
from contracts.run import Admission, Origin
from contracts.settings import ProjectSettings, Settings
from contracts.text import one_line, suggest
from contracts.values import digest_of
from forge.session import Session
from forge.starting import Request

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


async def request_for(project: Project, admission: Admission) -> Request | None:
    """None if the label has come off, or the ticket was closed, since it asked."""
    tracker, settings, key = project.tracker, project.settings, project.settings.spelt(admission.ticket or "")
    issue = await tracker.ticket(key)
    if admission.label and not (issue.open and MANAGED in issue.labels):
        return None
    history, audience = await tracker.history(key), project.audience(scope_of(key), issue.reporter)
    yolo = [each for each in history if each.text == speech.YOLO and each.kind != "comment"][-1:]
    unattended = settings.allow_yolo and any(
        [each.kind == "labelled" and await audience.standing(each.author) == "approver" for each in yolo]
    )
    return Request(
        goal=await goal_of(tracker, issue, history, audience),
        repos=_repositories(issue, settings),
        base=admission.base,
        workflow=admission.workflow or _workflow(issue, settings),
        yes=unattended,
        admission=admission,
        project=project.name,
        ticket=Origin(connection=settings.tracker, key=key, url=issue.url, reporter=issue.reporter),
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
    await session.services.herald.turn_away(
        project.name, place, key, text, "forge:triage-pending" if asks else speech.BLOCKED
    )


def _workflow(issue: Issue, settings: ProjectSettings) -> str:
    named = [each for each in issue.labels if each.startswith(speech.WORKFLOW)]
    if len(named) > 1:
        raise BadInput(f"The labels {' and '.join(map(code, named))} each name a workflow. Leave one on.")
    if named:
        return named[0].removeprefix(speech.WORKFLOW)
    by_type = _BY_TYPE | {kind.lower(): name for kind, name in settings.workflows.items()}
    return next((by_type[kind] for kind in (*issue.types, "default") if kind in by_type), "task")


def _repositories(issue: Issue, settings: ProjectSettings) -> list[str]:
    chosen = [settings.components[each] for each in issue.components if each in settings.components]
    for name in (each.removeprefix(speech.REPOSITORY) for each in issue.labels if each.startswith(speech.REPOSITORY)):
        matching = [each for each in settings.repositories if f"/{each}".lower().endswith(f"/{name}".lower())]
        if len(matching) != 1:
            raise BadInput(
                f"The label {code(speech.REPOSITORY + name)} does not name one of this project's repositories; "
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
    labels = ", ".join(code(speech.REPOSITORY + each.partition("/")[2]) for each in settings.repositories)
    raise WhichRepository(
        f"Which repository is this for? An approver can put on one or more of these labels: {labels}."
    )
