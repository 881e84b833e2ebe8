"""A model that answers at once, and notes when each request arrived and each reply left."""

import json
import time

from tests.support.loopback import Loopback, Response


class Endpoint(Loopback):
    """`turn(number)` gives the tool and the arguments of each of `turns` replies; `last` those of the one after."""

    def __init__(self, turns, turn, last, on_turn=lambda number: None):
        super().__init__()
        self._turns, self._turn, self._last, self._on_turn = turns, turn, last, on_turn
        self.overheads, self.number, self.first_at, self._left_at = [], 0, None, None

    def answer(self, request):
        arrived_at = time.perf_counter()
        self.first_at = self.first_at or arrived_at
        summarises = b'"tools"' not in request.body
        if self._left_at:
            self.overheads.append((self.number, arrived_at - self._left_at))
        if not summarises:
            self.number += 1
            self._on_turn(self.number)
        called = None if summarises else self._turn(self.number) if self.number <= self._turns else self._last
        response = _reply(self.number, called, streamed=b'"stream":true' in request.body[-200:].replace(b" ", b""))
        self._left_at = time.perf_counter()
        return response

    def mean_ms(self, first=1, last=None):
        """For each turn, with the compactions among them counted in."""
        last = last or self._turns
        assert self.number > last, f"it stopped after {self.number} turns"
        return 1000 * sum(seconds for number, seconds in self.overheads if first <= number <= last) / (last - first + 1)

    def turns_ms(self):
        assert self.number > self._turns, f"it stopped after {self.number} turns"
        return [1000 * seconds for number, seconds in self.overheads if number <= self._turns]


def _reply(number, called, *, streamed):
    message = {"role": "assistant", "content": None if called else "Done."}
    if called:
        function = {"name": called[0], "arguments": json.dumps(called[1])}
        message["tool_calls"] = [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}]
    choice = {
        "index": 0,
        "delta" if streamed else "message": message,
        "finish_reason": "tool_calls" if called else "stop",
    }
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    body = {
        "id": f"reply-{number}",
        "object": "chat.completion",
        "created": 1,
        "model": "instant",
        "choices": [choice],
        "usage": usage,
    }
    return (
        Response(200, f"data: {json.dumps(body)}\n\ndata: [DONE]\n\n".encode(), {"content-type": "text/event-stream"})
        if streamed
        else Response(200, body)
    )
