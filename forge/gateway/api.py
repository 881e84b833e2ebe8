"""The operator's API."""

import hmac
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import ConfigDict, Field

from contracts.effects import EffectRecord
from contracts.errors import BadInput, ForgeError
from contracts.run import MAX_NOTE_CHARS, RunStatus
from contracts.settings import OPERATOR_TOKEN
from contracts.store import RunRecord
from contracts.values import Digest, Value
from forge import operating, replaying
from forge.gateway.bodies import MAX_COMMAND_BYTES, read_body
from forge.looking import look_up
from forge.replaying import EffectDetail, Finding
from forge.session import NotFound, Session, command_of
from views.status import Status
from views.timeline import Entry, timeline_of

Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=1000)]


class Order(Value):
    """A command. Sending one `id` twice obeys it once."""

    model_config = ConfigDict(defer_build=False)  # or FastAPI warns

    name: Literal[
        "approve",
        "ask",
        "cancel",
        "choose",
        "draft",
        "pause",
        "rebase",
        "resume",
        "retry",
        "revise",
        "skip-gate",
        "steer",
        "unskip-gate",
        "waive",
    ]
    id: str | None = Field(default=None, min_length=1, max_length=200)
    actor: str = Field(default="the operator's API", max_length=200)
    text: str | None = Field(default=None, max_length=MAX_NOTE_CHARS)
    step: str | None = Field(default=None, max_length=100)
    artifact: Digest | None = None
    option: int | None = None
    check: str | None = Field(default=None, max_length=100)
    repository: str | None = Field(default=None, max_length=200)


async def obey(session: Session, run: str, order: Order) -> Status:
    command = command_of(**session.services.redact.json(order.model_dump(exclude_none=True)))  # type: ignore[arg-type]
    return await operating.hand_over(session, await session.find_run(run), command)


def status_for(error: ForgeError) -> int:
    return 404 if isinstance(error, NotFound) else 409 if isinstance(error, BadInput) else 503


def matches(token: str, given: str) -> bool:
    return hmac.compare_digest(token.encode(errors="replace"), given.encode(errors="replace"))


def _guarded(token: str | None) -> type[APIRoute]:
    """FastAPI would read and parse a body before it ran any dependency."""

    class Guarded(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guard(request: Request) -> Response:
                scheme, _, given = request.headers.get("authorization", "").partition(" ")
                if token is None:
                    raise HTTPException(
                        503, f"The operator's API is off. Export {OPERATOR_TOKEN}, and start the gateway again."
                    )
                if scheme.lower() != "bearer" or not matches(token, given.strip()):
                    raise HTTPException(
                        401, f"Send {OPERATOR_TOKEN} as a bearer token.", {"WWW-Authenticate": "Bearer"}
                    )
                body = await read_body(request, MAX_COMMAND_BYTES)

                async def again() -> dict[str, Any]:
                    return {"type": "http.request", "body": body}

                return await handle(Request(request.scope, again))

            return guard

    return Guarded


def router(session: Session, token: str | None) -> APIRouter:
    routes, store = APIRouter(route_class=_guarded(token), dependencies=[Depends(HTTPBearer())]), session.services.store

    @routes.get("/runs")
    async def runs(
        status: RunStatus | None = None,
        project: Annotated[str | None, Query(pattern=r"^[\w-]{1,64}$")] = None,
        offset: Offset = 0,
        limit: Limit = 100,
    ) -> list[RunRecord]:
        """Newest first."""
        return await store.runs.matching([status] if status else (), project, offset=offset, limit=limit)

    # A ticket's key has a slash in it, so the longer routes come first.
    @routes.get("/runs/{run:path}/timeline")
    async def timeline(run: str, offset: Offset = 0, limit: Limit = 500) -> list[Entry]:
        """Oldest first."""
        return (await timeline_of(store, (await session.find_run(run)).spec.run_id))[offset : offset + limit]

    @routes.get("/runs/{run:path}/effects")
    async def effects(run: str) -> list[EffectRecord]:
        return await store.effects.of_run((await session.find_run(run)).spec.run_id)

    @routes.get("/runs/{run:path}")
    async def status(run: str) -> Status:
        return (await look_up(session, run))[0]

    @routes.post("/runs/{run:path}/commands")
    async def command(run: str, order: Order) -> Status:
        """Answers with the verdict: 409 and the reason, if it is refused."""
        return await obey(session, run, order)

    @routes.post("/effects/{key:path}/replay")
    async def replay(key: str) -> EffectDetail:
        return await replaying.replay(session, key)

    @routes.post("/effects/{key:path}/reconcile")
    async def reconcile(key: str, finding: Finding | None = None) -> EffectDetail:
        return await replaying.reconcile(session, key, finding or Finding())

    return routes
