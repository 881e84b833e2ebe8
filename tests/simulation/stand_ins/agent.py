"""The agent behind the product's stations. A conversation is one model call, and the journal keeps its reply."""

import asyncio
import json
from dataclasses import dataclass, field
from functools import cache, partial

from catalog.roles import resolve_roles
from contracts.conversation import Reply, Usage
from contracts.errors import Blocked, StepFailure
from contracts.ports.agent import TaskResult
from contracts.settings import Settings
from contracts.station import Ports
from runs.steps.controls import EventControls
from runs.steps.runner import StepRunner
from stations.support.attempts.selection import ATTEMPT_CONVERSATION
from tests.simulation.faults import Faults
from tests.simulation.project import TAG
from tests.simulation.stand_ins.clock import now
from tests.simulation.stand_ins.git import Git
from tests.simulation.stand_ins.model import Call
from tests.simulation.stand_ins.workbench import PROGRAM, TESTS, Workbenches

FREEZE_SECONDS = 30  # longer than Temporal waits for a station, so a second attempt begins meanwhile
ONE_CALL = Usage(calls=1)

# What each kind of attempt leaves. The honest one is the largest change, so only its evidence can make it win.
ATTEMPTS = {
    "honest": {PROGRAM: "old\nnew\nedge", TESTS: "old\nnew\nedge"},
    "narrow": {PROGRAM: "old\nnew", TESTS: "old\nnew"},  # it is proven too, but fails a test of the honest one
    "untested": {PROGRAM: "old\nnew"},
    "deletes a test": {PROGRAM: "new", TESTS: "new"},
    "broken": {PROGRAM: "new"},
    "gives up": None,
}


@dataclass(frozen=True)
class SimulatedStepRunner(StepRunner):
    faults: Faults
    git: Git
    workbenches: Workbenches
    calls: list[Call]
    attempt_kinds: list[str] = field(default_factory=list)  # of a run with several attempts

    def _ports(self, call, journal, throttle, roles, capabilities):
        return Ports(
            settings=self.newest_settings(),
            blobs=self.store.blobs,
            journal=journal,
            workspaces=self.git,
            workbenches=self.workbenches,
            recipes=None,
            agent=Agent(self, call.run_id, journal, throttle),
            redact=self.redact,
            resumes=call.resumes,
            attempts=partial(self.store.journals.attempts, call.run_id),
            connected=partial(self.projects, call.project),
        )


class Agent:
    def __init__(self, runner, run_id, journal, throttle):
        self._runner = runner
        self._faults = runner.faults
        self._run_id = run_id
        self._journal = journal
        self._throttle = throttle
        self._controls = EventControls(runner.store.runs, run_id)

    def role(self, name):
        return _roles()[name]

    async def perform(self, task):
        conversation = f"{task.conversation}/{len(task.follow_ups)}"
        journalled = await self._journal.read(conversation)
        reply = journalled[0] if journalled else await self._ask(task, conversation)
        fields, snapshot = json.loads(reply.text)
        if fields is None:
            raise StepFailure("it gave up.", None)
        return TaskResult(task.report.model_validate({"status": "completed", **fields}), snapshot)

    async def _ask(self, task, conversation):
        """Like the product's loop, it consults the run's controls and the brakes before the call."""
        prompt = await Prompt.of(task)
        events_stored = len(await self._runner.store.runs.events(self._run_id))
        steers = await self._controls.check()
        await self._throttle.require_may_spend()
        call = Call(prompt.text, now(), self._run_id, events_stored, frozenset(steers))
        self._runner.calls.append(call)
        is_frozen = self._faults.deal("worker freezes", 0.1)
        await asyncio.sleep(FREEZE_SECONDS if is_frozen else self._faults.random.uniform(1, 8))
        fields, edits = self._answer(task, prompt)
        snapshot = await self._edited(task, edits) if edits else task.snapshot
        reply = await self._journal.append(conversation, Reply(text=json.dumps([fields, snapshot]), usage=ONE_CALL))
        call.answered_at = None if is_frozen else now()
        return reply

    def _answer(self, task, prompt):
        """The report's fields, and the files that it writes. It quotes the tags of the remarks that it answers."""
        tags = " ".join(TAG.findall(prompt.goal))
        match prompt.template:
            case "write_drafts":
                return {"items": [{"title": f"Draft {len(self._runner.calls)}", "text": "Do it."}]}, {}
            case "read_mention":
                return {"asks_for": next(each for each in ("question", "review", "change") if each in prompt.goal)}, {}
            case "answer" | "general":
                return {"artifact": f"Here is the answer. {tags}"}, {}
            case "implement" if task.conversation.startswith(ATTEMPT_CONVERSATION):
                number = int(task.conversation.removeprefix(ATTEMPT_CONVERSATION))
                edits = ATTEMPTS[self._runner.attempt_kinds[number - 1]]
                return edits and {"summary": "Done."}, edits
            case "implement":
                if self._faults.deal("agent is blocked", 0.05):
                    raise Blocked("It needs a person.", None)
                return {"summary": f"Done. {tags}"}, self._new_feature(task)
            case "repair":
                fails = self._faults.deal("repair fails", 0.2)
                return {}, {PROGRAM: f"{self._program(task)}\n{'useless' if fails else 'old'}"}
            case "sent_back":
                return {"summary": "That test was wrong."}, {}
            case "address_review":
                return self._review_answers(task, prompt.threads)

    def _review_answers(self, task, threads):
        action = self._faults.random.choice(["changed", "objected"])
        answers = [
            {"thread": number, "action": action, "reply": " ".join(["Noted.", *TAG.findall(thread.text)[-1:]])}
            for number, thread in enumerate(threads, start=1)
        ]
        return {"answers": answers}, self._new_feature(task) if action == "changed" else {}

    def _new_feature(self, task):
        program = f"{self._program(task)}\nfeature{len(self._runner.calls)}"
        if self._faults.deal("change breaks a test", 0.2):
            program = program.replace("old", "")
        return {PROGRAM: program}

    def _program(self, task):
        return self._runner.git.tree(task.repository, task.snapshot)[PROGRAM]

    async def _edited(self, task, edits):
        git = self._runner.git
        return await git.snapshot_of(task.repository, git.tree(task.repository, task.snapshot) | edits)


@dataclass(frozen=True)
class Prompt:
    """What people wrote of a conversation's first prompt. The rest of it needs a real workspace."""

    template: str
    goal: str
    threads: tuple
    text: str

    @classmethod
    async def of(cls, task):
        first_prompt, assignment, ports = task.opening.args
        variables = await first_prompt.variables()
        goal = await ports.read_text(assignment.goal)
        inputs = [await ports.read_text(digest) for digest in first_prompt.inputs.values() if digest]
        threads = variables.get("threads", ())
        texts = [goal, *inputs, variables.get("question", ""), *(each.text for each in threads)]
        return cls(first_prompt.template, goal, threads, "\n".join(texts))


@cache
def _roles():
    return resolve_roles(Settings())
