"""The model's endpoint in a chaos run. It takes its time, and remembers who asked what."""

import json
import re
import threading
import time
from dataclasses import dataclass

from contracts.values import digest_of
from tests.support.team import Replies, write
from tests.support.wire import Wire, finish

EDITS = 3


@dataclass
class Call:
    question: str
    worker: str
    at: float
    reply: str | None = None


def edits_of(ticket):
    """The first file is there already."""
    return {f"{ticket}-{number}.txt": f"Edit {number} of {ticket}.\n" for number in range(EDITS)}


class Model(Wire):
    def __init__(self, seconds):
        super().__init__()
        self.seconds, self.calls, self.asker = seconds, [], threading.local()
        self.otherwise = Replies()
        self.otherwise.on(
            "You are the implementer",
            lambda opening: [
                *(write(*each) for each in edits_of(re.search(r"Do (ticket\d+)", opening)[1]).items()),
                finish(),
            ],
        )

    def heard(self, request, headers):
        self.asker.name = headers["authorization"].removeprefix("Bearer key-of-")

    def answer(self, request):
        self.calls.append(call := Call(digest_of(json.dumps(request["messages"])), self.asker.name, time.monotonic()))
        time.sleep(self.seconds)
        raw = super().answer(request)
        call.reply = raw.events[0]["id"]
        return raw

    def in_flight(self):
        return [
            each for each in self.calls[-50:] if each.reply is None and time.monotonic() - each.at < self.seconds / 2
        ]

    def repeated(self, journalled, once_frozen):
        """The calls that were asked again although an earlier reply to them is in the journal.

        A frozen worker that wakes may still send the one call that it was about to. The fence drops that reply.
        """
        kept = {each.question: each.at for each in reversed(self.calls) if each.reply in journalled}
        later = [each for each in self.calls if each.at > kept.get(each.question, each.at)]
        return [each for each in later if each.reply in journalled or each.worker not in once_frozen]
