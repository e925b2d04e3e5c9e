"""The routes: the page's files, and the API with its limits and errors."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import PurePath

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from sepset.runtime.errors import FormatError, ImpossibleEvidenceError, SepsetError, TooWideError
from sepset.server.api import Answers, Document
from sepset.server.guards import Access
from sepset.server.requests import SCENARIO_FIELDS, ApiQuery, QueryReader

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
    reader = QueryReader(answers.model.variables)

    def fixed(content: bytes, media_type: str, is_public: bool = False) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            access.check_site(request)
            if not is_public:
                access.check_token(request)
            return Response(content, headers=_HEADERS, media_type=media_type)

        return endpoint

    def asking(question: Callable[[ApiQuery], Document], queue: _Queue, *fields: str) -> Route:
        async def endpoint(request: Request) -> Response:
            access.check_site(request)
            access.check_token(request)
            body, allowed = await _body(request), (*SCENARIO_FIELDS, *fields)
            response = await queue.run(request, lambda: _answer(lambda: question(reader.read(body, allowed))))
            if request.headers.get("prefer") == "status=200":
                response.status_code = 200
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
    except (TooWideError, MemoryError) as error:
        return _json({"error": str(error) or "out of memory", "too_wide": True}, 422)
    except (SepsetError, OverflowError) as error:
        return _json({"error": str(error)}, 400 if isinstance(error, FormatError) else 422)


async def _refusal(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return _json({"error": "the request was cut short"}, 400)
    causes = {404: "there is nothing at this path", 405: f"this path does not take {request.method}"}
    response = _json({"error": causes.get(error.status_code, error.detail)}, error.status_code)
    response.headers.update(error.headers or {})
    return response


def _json(document: Document, status: int = 200) -> Response:
    content = json.dumps(document, allow_nan=False, separators=(",", ":"))
    return Response(content, status, _HEADERS, "application/json")
