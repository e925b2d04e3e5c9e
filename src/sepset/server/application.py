"""The routes: the page's files, and the API with its limits and errors."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from html import escape
from importlib.resources import files
from pathlib import PurePath

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from sepset.model.model import scopes_of
from sepset.runtime.errors import FormatError, ImpossibleEvidenceError, SepsetError, TooWideError
from sepset.server.api import Answers, Document
from sepset.server.guards import Access
from sepset.server.requests import SCENARIO_FIELDS, ApiQuery, BadFinding, QueryReader
from sepset.views.json_documents import as_json

MOST_BYTES, MOST_WAITING = 2**20, 100
_AT_ONCE = 2
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_SHARED_WITH_EXPLAIN = ("theme.css", "address.js")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_NO_TOKEN = (
    "This link lacks the key that opens the page, or the key is out of date. Ask whoever shared it for the "
    "whole address, which has “?token=” in it."
)
_REFUSAL_PAGE = (
    '<!DOCTYPE html><html lang="en"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta name="color-scheme" content="light dark"><title>What if</title>'
    "<h1>This page cannot be opened</h1><p>{}</p></html>"
)

Endpoint = Callable[[Request], Awaitable[Response]]


class _Queue:
    """Runs a few questions at once, and drops those whose clients leave while they wait."""

    def __init__(self) -> None:
        self._threads, self._turns = ThreadPoolExecutor(_AT_ONCE), asyncio.Semaphore(_AT_ONCE)
        self._waiting = 0

    async def run(self, request: Request, work: Callable[[], Response]) -> Response:
        if self._waiting >= MOST_WAITING:
            raise HTTPException(429, "too many questions are waiting; try again soon", {"Retry-After": "1"})
        self._waiting += 1
        try:
            async with self._turns:
                if await request.is_disconnected():
                    raise ClientDisconnect
                return await asyncio.wrap_future(self._threads.submit(work))
        finally:
            self._waiting -= 1


def application(answers: Answers, description: Document, access: Access) -> Starlette:
    """Every file is read now, so no request names a path on the disk."""
    reader = QueryReader(scopes_of(answers.model).variables)
    # By this, a page that is still open can tell that the server was started again.
    instance = {"Sepset-Instance": secrets.token_hex(8)}

    def fixed(content: bytes, media_type: str, is_public: bool = False) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            access.check_site(request)
            if not is_public:
                access.check_token(request)
            return Response(content, headers=_HEADERS | instance, media_type=media_type)

        return endpoint

    def asking(question: Callable[[ApiQuery], Document], queue: _Queue, *fields: str) -> Route:
        async def endpoint(request: Request) -> Response:
            access.check_site(request)
            access.check_token(request)
            body, allowed = await _body(request), (*SCENARIO_FIELDS, *fields)
            response = await queue.run(request, lambda: _answer(lambda: question(reader.read(body, allowed))))
            if request.headers.get("prefer") == "status=200":
                response.status_code = 200
            response.headers.update(instance)
            return response

        return Route(f"/api/{question.__name__}", endpoint, methods=["POST"])

    static = files("sepset.server") / "static"
    assets = [*static.iterdir(), *(files("sepset") / "views/assets" / name for name in _SHARED_WITH_EXPLAIN)]
    # The bars have a queue of their own, so that they never wait for a slower question.
    bars, others = _Queue(), _Queue()
    routes = [
        Route("/", fixed((static / "index.html").read_bytes(), "text/html")),
        Route("/api/model", fixed(json.dumps(description).encode(), "application/json")),
        asking(answers.marginals, bars),
        asking(answers.impacts, others, "target", "label"),
        asking(answers.information, others, "target"),
        asking(answers.decode, others),
        asking(answers.intervals, others),
        *(
            Route(f"/static/{asset.name}", fixed(asset.read_bytes(), media_type, is_public=True))
            for asset in assets
            if (media_type := _TYPES.get(PurePath(asset.name).suffix))
        ),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _refusal, ClientDisconnect: _refusal})
    app.router.redirect_slashes = False  # A redirect would repeat a Host that has not been checked.
    return app


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MOST_BYTES:
            raise HTTPException(413, f"the body is longer than {MOST_BYTES:,} bytes")
    return bytes(body)


def _answer(ask: Callable[[], Document]) -> Response:
    try:
        return _json(ask())
    except ImpossibleEvidenceError as error:
        return _json({"error": str(error), "conflict": list(map(str, error.conflict))}, 409)
    except BadFinding as error:
        return _json({"error": str(error), "variable": str(error.variable)}, 422)
    except (TooWideError, MemoryError) as error:
        return _json({"error": str(error) or "out of memory", "too_wide": True}, 422)
    except (SepsetError, OverflowError) as error:
        return _json({"error": str(error)}, 400 if isinstance(error, FormatError) else 422)


async def _refusal(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return _json({"error": "the request was cut short"}, 400)
    causes = {404: "there is nothing at this path", 405: f"this path does not take {request.method}"}
    cause = causes.get(error.status_code, error.detail)
    if "text/html" in request.headers.get("accept", ""):  # A person has followed a link.
        cause = _NO_TOKEN if error.status_code == 401 else f"{cause[0].upper()}{cause[1:]}."
        response = Response(_REFUSAL_PAGE.format(escape(cause)), error.status_code, _HEADERS, "text/html")
    else:
        response = _json({"error": cause}, error.status_code)
    response.headers.update(error.headers or {})
    return response


def _json(document: Document, status: int = 200) -> Response:
    content = json.dumps(as_json(document), allow_nan=False, separators=(",", ":"))
    return Response(content, status, _HEADERS, "application/json")
