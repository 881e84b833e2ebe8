"""A gate is where a run waits for a person's word on one exact artifact, or watches for news from outside."""

from collections.abc import Mapping
from typing import Literal

from contracts.values import Digest, Value

Answer = Literal["approve", "revise", "choose"]


class Gate(Value):
    question: str
    artifact: str
    digest: Digest
    outcomes: Mapping[Answer, str]  # the answers it takes, and the outcome of each
    options: int = 0
    planning: bool = False  # only these are passed by `--yes`, and only these allow an implementation
    takes_questions: bool = False
    takes_replies: bool = False  # a plain comment, the reporter's too, is its answer
    takes_edits: bool = False
    watches: bool = False  # news runs its station again
    wake_after_ms: int | None = None  # as does this much time
    label: str = "blocked"  # the ticket's, after `forge:`
    waits_for: str = "an approver"
    remind_after_ms: int | None = None
    deadline_ms: int | None = None

    @property
    def commands(self) -> list[str]:
        return [*sorted(self.outcomes), *["ask"] * self.takes_questions, *["draft"] * self.takes_edits]


class Decision(Value):
    answer: Answer
    artifact: str
    digest: Digest
    planning: bool
    actor: str | None = None
    text: str | None = None
    option: int | None = None
