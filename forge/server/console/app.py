"""The console's routes. A button sends the same command as the CLI and the API do."""

from collections.abc import Awaitable, Callable
from typing import Annotated, NamedTuple
from urllib.parse import parse_qsl

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from starlette.exceptions import HTTPException as Refusal

from common.text import Redactor, storable
from contracts.commands import MAX_NOTE_CHARS
from contracts.errors import BadInput, ForgeError
from contracts.run import RunSpec
from contracts.settings import OPERATOR_TOKEN
from contracts.values import digest_of
from forge.server.console.access import Access
from forge.server.console.markup import STATIC, render
from forge.server.console.run_list import RunList
from forge.server.console.run_page import RunPage
from forge.server.gateway.commands import CommandRequest, CommandSender
from forge.server.gateway.requests import MAX_COMMAND_BYTES, Offset, matches, read_body, status_for
from runs.finder import RunFinder

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
Words = Annotated[str, Query(max_length=200)]


class Pages(NamedTuple):
    finder: RunFinder
    run_list: RunList
    run_page: RunPage
    sender: CommandSender


def create_console(pages: Pages, redact: Redactor, token: str | None) -> FastAPI:
    app = FastAPI(openapi_url=None)
    access = Access(token or "")
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        path = request.scope["path"]
        if path.startswith("/api/"):
            response: Response = PlainTextResponse("There is no such route. See /api/v1/openapi.json.", 404)
        elif path.startswith("/static/") or (token and (path == "/sign-in" or access.is_signed_in(request))):
            response = await proceed(request)
        elif token:
            response = _sign_in_page()
        else:
            response = _error_page(503, f"The console is off. Export {OPERATOR_TOKEN}, and start the gateway again.")
        response.headers.update(_HEADERS)
        return response

    _add_error_pages(app, redact)
    _add_sign_in(app, access)
    _add_pages(app, pages, access)
    return app


def _add_error_pages(app: FastAPI, redact: Redactor) -> None:
    app.exception_handler(ForgeError)(lambda _, error: _error_page(status_for(error), redact(str(error))))
    app.exception_handler(Refusal)(lambda _, error: _error_page(error.status_code, error.detail))
    app.exception_handler(RequestValidationError)(
        lambda _, error: _error_page(400, "That address is not one of the console's.")
    )


def _add_sign_in(app: FastAPI, access: Access) -> None:
    @app.api_route("/sign-in", methods=["GET", "POST"])
    async def sign_in(request: Request) -> Response:
        fields = await _form(request) if request.method == "POST" else request.query_params
        given = fields.get("token", "").strip()
        if not matches(access.token, given):
            return _sign_in_page("That is not this gateway's token." if given else None)
        response = RedirectResponse("/", 303)
        access.sign_in(request, response)
        return response

    @app.post("/sign-out")
    async def sign_out(request: Request) -> Response:
        await _own_form(request, access)
        response = RedirectResponse("/", 303)
        access.sign_out(response)
        return response


def _add_pages(app: FastAPI, pages: Pages, access: Access) -> None:
    async def spec_of(run: str) -> RunSpec:
        return (await pages.finder.find(run)).spec

    def page(request: Request, name: str, shown: dict[str, object], status: int = 200) -> Response:
        return HTMLResponse(render(name, **shown, form_key=access.form_key(request)), status)

    @app.get("/")
    async def front(
        request: Request, status: Words = "", project: Words = "", words: Words = "", offset: Offset = 0
    ) -> Response:
        return page(
            request, "front", await pages.run_list.variables(status, storable(project), storable(words).strip(), offset)
        )

    @app.get("/runs/{run}")
    async def run_page(request: Request, run: str) -> Response:
        return page(request, "run", await pages.run_page.variables((await spec_of(run)).run_id))

    @app.get("/runs/{run}/version")
    async def version(run: str) -> Response:
        return PlainTextResponse(await pages.run_page.version(storable(run)))

    @app.get("/runs/{run}/transcript")
    async def transcript(request: Request, run: str, after: Offset = 0) -> Response:
        return page(request, "transcript", await pages.run_page.transcript(await spec_of(run), after))

    @app.get("/runs/{ticket:path}")
    async def by_ticket(ticket: str) -> Response:
        return RedirectResponse(f"/runs/{(await spec_of(ticket)).run_id}", 303)

    @app.post("/runs/{run}")
    async def decide(request: Request, run: str) -> Response:
        form = await _own_form(request, access)
        try:
            status = await pages.sender.send(run, _command_request(form))
        except BadInput as refusal:  # the page shows the person's text again, so that it is not lost
            shown = await pages.run_page.variables((await spec_of(run)).run_id)
            return page(request, "run", shown | {"refusal": str(refusal), "written": form.get("text")}, 409)
        return RedirectResponse(f"/runs/{status.run_id}", 303)


def _command_request(form: dict[str, str]) -> CommandRequest:
    fields = {name: value.replace("\r\n", "\n").strip() for name, value in form.items() if value.strip()}
    # The id is derived from the fields, so a form that is sent twice counts as one command.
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


def _error_page(status: int, message: str) -> Response:
    return HTMLResponse(render("trouble", message=message), status)
