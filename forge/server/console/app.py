"""The console's routes. A decision made here is the same command as one made anywhere else."""

from collections.abc import Awaitable, Callable
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from starlette.exceptions import HTTPException as Refusal

from common.text import storable
from contracts.commands import MAX_NOTE_CHARS
from contracts.errors import BadInput, ForgeError
from contracts.settings import OPERATOR_TOKEN
from contracts.values import digest_of
from forge.server.console import pages
from forge.server.console.access import Access
from forge.server.console.markup import STATIC, render
from forge.server.gateway.commands import CommandRequest, obey
from forge.server.gateway.requests import MAX_COMMAND_BYTES, Offset, matches, read_body, status_for
from forge.session import Session

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
Words = Annotated[str, Query(max_length=200)]


def create_console(session: Session, token: str | None) -> FastAPI:
    app, access = FastAPI(openapi_url=None), Access(token or "")
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        path = request.scope["path"]
        if path.startswith("/api/"):
            response: Response = PlainTextResponse("There is no such route. See /api/v1/openapi.json.", 404)
        elif path.startswith("/static/") or (token and (path == "/sign-in" or access.is_signed_in(request))):
            response = await proceed(request)
        else:
            response = (
                _sign_in_page()
                if token
                else _trouble(503, f"The console is off. Export {OPERATOR_TOKEN}, and start the gateway again.")
            )
        response.headers.update(_HEADERS)
        return response

    _add_refusals(app, session)
    _add_signing_in(app, access)
    _add_pages(app, session, access)
    return app


def _add_refusals(app: FastAPI, session: Session) -> None:
    app.exception_handler(ForgeError)(lambda _, error: _trouble(status_for(error), session.services.redact(str(error))))
    app.exception_handler(Refusal)(lambda _, error: _trouble(error.status_code, error.detail))
    app.exception_handler(RequestValidationError)(
        lambda _, error: _trouble(400, "That address is not one of the console's.")
    )


def _add_signing_in(app: FastAPI, access: Access) -> None:
    @app.api_route("/sign-in", methods=["GET", "POST"])
    async def sign_in(request: Request) -> Response:
        given = (await _form(request) if request.method == "POST" else request.query_params).get("token", "").strip()
        if not matches(access.token, given):
            return _sign_in_page("That is not this gateway's token." if given else None)
        access.sign_in(request, response := RedirectResponse("/", 303))
        return response

    @app.post("/sign-out")
    async def sign_out(request: Request) -> Response:
        await _own_form(request, access)
        access.sign_out(response := RedirectResponse("/", 303))
        return response


def _add_pages(app: FastAPI, session: Session, access: Access) -> None:
    def page(request: Request, name: str, shown: dict[str, object], status: int = 200) -> Response:
        return HTMLResponse(render(name, **shown, form_key=access.form_key(request)), status)

    @app.get("/")
    async def front(
        request: Request, status: Words = "", project: Words = "", words: Words = "", offset: Offset = 0
    ) -> Response:
        return page(
            request, "front", await pages.front(session, status, storable(project), storable(words).strip(), offset)
        )

    @app.get("/runs/{run}")
    async def run_page(request: Request, run: str) -> Response:
        return page(request, "run", await pages.run(session, await session.find_run(run)))

    @app.get("/runs/{run}/version")
    async def version(run: str) -> Response:
        return PlainTextResponse(await pages.version(session, storable(run)))

    @app.get("/runs/{run}/transcript")
    async def transcript(request: Request, run: str, after: Offset = 0) -> Response:
        return page(request, "transcript", await pages.transcript(session, await session.find_run(run), after))

    @app.get("/runs/{ticket:path}")
    async def by_ticket(ticket: str) -> Response:
        return RedirectResponse(f"/runs/{(await session.find_run(ticket)).spec.run_id}", 303)

    @app.post("/runs/{run}")
    async def decide(request: Request, run: str) -> Response:
        form = await _own_form(request, access)
        try:
            status = await obey(session, run, _order(form))
        except BadInput as refusal:  # with what they wrote, so that it is not lost
            shown = await pages.run(session, await session.find_run(run))
            return page(request, "run", shown | {"refusal": str(refusal), "written": form.get("text")}, 409)
        return RedirectResponse(f"/runs/{status.run_id}", 303)


def _order(form: dict[str, str]) -> CommandRequest:
    fields = {name: value.replace("\r\n", "\n").strip() for name, value in form.items() if value.strip()}
    # The same form sent twice is one command.
    identity = f"console-{digest_of(repr(sorted(fields.items())))[:24]}"
    try:
        return CommandRequest.model_validate(
            {name: fields[name] for name in fields.keys() - {"page"}} | {"id": identity, "actor": "the console"}
        )
    except ValidationError:
        raise BadInput(f"That cannot be sent. Text may have {MAX_NOTE_CHARS:,} characters at most.") from None


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await read_body(request, MAX_COMMAND_BYTES)).decode(errors="replace")))


async def _own_form(request: Request, access: Access) -> dict[str, str]:
    form = await _form(request)
    if not access.is_own_form(request, form.pop("key", "")):
        raise HTTPException(403, "That form did not come from this console. Go back, reload the page, and try again.")
    return form


def _sign_in_page(refusal: str | None = None) -> Response:
    return HTMLResponse(render("sign-in", refusal=refusal), 401)


def _trouble(status: int, message: str) -> Response:
    return HTMLResponse(render("trouble", message=message), status)
