"""`forge export`: the work so far as a branch, marked unverified. It is an effect like any other."""

from contracts.effects import CommitPlan, Effect, Push
from contracts.errors import BadInput
from contracts.facts import DeliveredBranch
from forge.local.status import work_so_far
from forge.session import Session
from workflows.kernel.state import State


async def export(session: Session, state: State, repository: str | None) -> DeliveredBranch:
    services, spec = session.services, state.spec
    snapshot, scope = await work_so_far(session, state, repository), state.scope(repository)
    if scope.facts.delivery and not (scope.facts.merge_base and state.status != "completed"):
        raise BadInput(f"The run has already delivered its work, as {scope.facts.delivery.branch}.")
    if snapshot is None:
        raise BadInput("The run has changed nothing, so there is nothing to export.")
    message = f"Unverified: {spec.title}\n\nExported before Forge had delivered it.\n\nForge-Run: {spec.run_id}\n"
    began = (await services.store.runs.starting_with(spec.run_id))[0].created_at  # so the same work is the same commit
    plan = CommitPlan(
        repository=scope.repository,
        snapshot=snapshot,
        message=await services.store.blobs.put(message.encode()),
        author=spec.author,
        time=began,
    )
    branch, commit = f"{spec.branch}-unverified-{snapshot[:6]}", await services.workspaces.commit(plan)
    intent = Push(operation="create_branch", branch=branch, commit=commit, plan=plan)
    effect = Effect(key=f"{spec.run_id}:export:{commit}", run_id=spec.run_id, step="export", intent=intent)
    await services.executor.apply(effect)
    return DeliveredBranch(branch=branch, commit=commit)
