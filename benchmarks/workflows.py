"""Steps, and runs parked at gates."""

import asyncio
import statistics
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import psutil
from temporalio import activity, workflow
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.rig import Row, ratio
from contracts.events import Reduction, StepReported
from contracts.facts import Facts
from contracts.gates import DecisionGate
from contracts.run import Authority
from forge.configuration import read_configuration
from tests.support.repos import make_repo
from tests.support.runs import DIGEST, define, definition_text, first_event
from worker import Services
from workflows.kernel.decisions import advance
from workflows.kernel.fold import fold

STEPS = 40
APPROVALS = 15
PARKED = define(
    """
    plan = { uses = "write_artifact", with = { kind = "plan" }, next = "gate" }
    gate = { uses = "approval_gate", with = { artifact = "plan" }, on = { approved = "then", revise = "plan" } }
    then = { uses = "has_change", next = "end" }
    """
)


@activity.defn
async def nothing():
    pass


@workflow.defn
class Bare:
    @workflow.run
    async def run(self) -> float:
        began = workflow.time()
        for _ in range(STEPS):
            await workflow.execute_activity(nothing, start_to_close_timeout=timedelta(minutes=1))
        return workflow.time() - began


def steps(rig):
    client, _ = rig.temporal("steps")
    names = [*(f"s{number}" for number in range(STEPS + 2)), "end"]
    chain = (f'{name} = {{ uses = "has_change", next = "{following}" }}' for name, following in pairwise(names))
    (rig.folder / "chain.toml").write_text(definition_text("\n".join(chain)))
    forge, repo = rig.forge("steps"), make_repo(rig.folder / "chained")

    def ours():
        run = forge.json("run", "Go.", "--repo", repo, "--workflow", rig.folder / "chain.toml")["run_id"]
        began = [
            datetime.fromisoformat(each["at"]) for each in forge.json("timeline", run) if each["kind"] == "step_started"
        ]
        return (began[-1] - began[1]).total_seconds()

    async def bare():
        async with Worker(
            client,
            task_queue="bare",
            workflows=[Bare],
            activities=[nothing],
            workflow_runner=UnsandboxedWorkflowRunner(),
        ):
            return await client.execute_workflow(Bare.run, id="bare", task_queue="bare")

    pairs = [(ours(), rig.wait(bare())) for _ in range(3)]
    yield ratio(
        "A step of a definition",
        *(1000 * statistics.median(each) / STEPS for each in zip(*pairs, strict=True)),
        1.5,
        "a bare activity",
    )


def parked(rig):
    (client, _), forge = rig.temporal("parked"), rig.forge("parked")
    services, worker = Services(read_configuration(forge.settings_file).settings, forge.home), forge.start("worker")
    worker.stdout.readline()
    process, waiting = psutil.Process(worker.pid), []

    async def park(few_at_once):
        """Stored as it stands at its gate, then taken up by the worker like any other."""
        authority = Authority(settings=await services.store.blobs.put(services.authority), recipe={"origin": "none"})
        history = [first_event(PARKED, task_queue="forge", authority=authority)]
        gate = DecisionGate(question="Approve", artifact="plan", digest=DIGEST, outcomes={"approve": "approved"})
        results = {
            "plan": Reduction(outcome="written", writes=Facts(artifacts={"plan": DIGEST})),
            "gate": Reduction(gate=gate),
        }
        state = fold(history)
        for happening in (None, *(StepReported(step=step, result=result) for step, result in results.items())):
            state, events, _ = advance(state, happening, datetime.now(UTC))
            history += events
        async with few_at_once:
            await services.store.runs.append(state.spec.run_id, history, state.status)
            await services.temporal.start_run(state.spec)
            handle = client.get_workflow_handle(state.spec.workflow_id)
            while (await handle.describe()).search_attributes.get("ForgeStatus") != ["waiting"]:
                await asyncio.sleep(0.3)
        waiting.append(handle)

    async def fill_to(count):
        few_at_once = asyncio.Semaphore(16)
        await asyncio.gather(*(park(few_at_once) for _ in range(count - len(waiting))))

    async def approve_the_oldest():
        handle, began = waiting.pop(0), time.perf_counter()
        await handle.signal("approve")
        await handle.result()
        return 1000 * (time.perf_counter() - began)

    try:
        rig.wait(fill_to(20))
        few = statistics.median(rig.wait(approve_the_oldest()) for _ in range(APPROVALS))
        rig.wait(fill_to(2000))
        time.sleep(5)
        busy, megabytes = process.cpu_percent(10), process.memory_info().rss / 1e6
        many = statistics.median(rig.wait(approve_the_oldest()) for _ in range(APPROVALS))
    finally:
        forge.close()
    yield Row(
        "A worker with 2,000 runs parked",
        f"{megabytes:.0f} MB, {busy:.1f}% of a core",
        "400 MB, 5% of a core",
        megabytes < 400 and busy < 5,
    )
    yield ratio("Approving one of them, to its end", many, few, 1.5, "one of 20")
