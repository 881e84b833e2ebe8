"""A bad network: a proxy in front of a provider, and a relay for its webhooks."""

import queue
import random
import threading
from contextlib import suppress
from urllib.parse import urlencode

import httpx

from tests.support.loopback import Loopback, Response

_HOP = ("connection", "content-length", "transfer-encoding", "date", "server", "accept-encoding")


def _forward(client, url, request):
    headers = {name: value for name, value in request.headers.items() if name not in _HOP}
    response = client.request(request.method, url, headers=headers, content=request.body)
    kept = {name: value for name, value in response.headers.items() if name not in (*_HOP, "content-encoding")}
    return Response(response.status_code, response.content, kept)


def is_write(request):
    if request.method == "POST" and request.path.endswith("/graphql"):
        return request.json["query"].startswith("mutation")
    return request.method != "GET" and not request.path.endswith(("git-upload-pack", "access_tokens"))


class Proxy(Loopback):
    """`meddle(request, forward)` may stand in for the exchange."""

    def __init__(self, upstream):
        """`upstream` is a Gitea, or a stand-in, which is called without a second connection."""
        super().__init__()
        self.upstream, self.requests, self.lost = upstream, [], []
        self.meddle = lambda request, forward: forward()
        self._client = httpx.Client(trust_env=False, verify=False, timeout=60)

    def answer(self, request):
        self.requests.append(request)
        return self.meddle(request, lambda: self._pass_on(request))

    def _pass_on(self, request):
        if isinstance(self.upstream, Loopback):
            return self.upstream.answer(request).as_bytes()
        return _forward(self._client, self.upstream.url + request.target, request)

    def lose_first_replies(self):
        """Each write lands. Its sender gets a 502, or nothing at all, by turns."""

        def meddle(request, forward):
            response, write = forward(), (request.method, request.path, request.body)
            if not is_write(request) or write in self.lost:
                return response
            self.lost.append(write)
            return Response(502, b"Bad gateway") if len(self.lost) % 2 else None

        self.meddle = meddle


class NewerGitea(Proxy):
    """Pages as releases after 1.25 do: a list that is asked for no page gives its first 30 items."""

    def answer(self, request):
        if request.method == "GET" and request.path.startswith("/api/v1/") and "page" not in request.query:
            request = request._replace(target=f"{request.path}?{urlencode({**request.query, 'page': 1, 'limit': 30})}")
        return super().answer(request)


class Relay(Loopback):
    """Delivers each webhook `times` times, shuffled among those that are waiting. A delivery that fails is lost."""

    def __init__(self, target, times=3, seed=1):
        super().__init__()
        self.target, self.times, self.delivered = target, times, 0
        self._random, self._arrivals = random.Random(seed), queue.Queue()
        threading.Thread(target=self._deliver, daemon=True).start()

    def answer(self, request):
        self._arrivals.put(request)
        return Response(200, {})

    def close(self):
        self._arrivals.put(None)
        super().close()

    def _deliver(self):
        waiting = []
        with httpx.Client(trust_env=False, verify=False, timeout=10) as client:
            while True:
                with suppress(queue.Empty):
                    if (arrival := self._arrivals.get(timeout=0.1)) is None:
                        return
                    waiting += [arrival] * self.times
                    continue
                if waiting:
                    with suppress(httpx.TransportError):
                        self.delivered += (
                            _forward(client, self.target, waiting.pop(self._random.randrange(len(waiting)))).status
                            == 202
                        )
