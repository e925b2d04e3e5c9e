"""The socket, the address to print, and the server that runs on them."""

import os
import secrets
import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address
from types import FrameType
from urllib.parse import urlencode, urljoin, urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from sepset.runtime.errors import SepsetError
from sepset.server.guards import Access, name_in

USUAL_PORT = 8350
_SHORTEST_TOKEN = 16


def listen(host: str, port: int | None) -> socket.socket:
    """With no port, the usual one keeps old links working, and any other will do if that is taken."""
    if port is None:
        with suppress(SepsetError):
            return listen(host, USUAL_PORT)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port or 0), family=family)
    except (OSError, TypeError) as error:
        raise SepsetError(f"cannot listen on {host!r}, port {port or 0}: {error}") from None
    # Otherwise each answer's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def access_for(bound: str, hosts: Iterable[str], token: str | None) -> Access:
    """A server has a token if it is `bound` to more than loopback, or has other names, as behind a proxy."""
    if token is not None and not (len(token) >= _SHORTEST_TOKEN and token.isascii() and token.isprintable()):
        raise SepsetError(f"a token needs at least {_SHORTEST_TOKEN} printable ASCII characters")
    names = [*hosts, *([] if ip_address(bound).is_loopback else [socket.gethostname()])]
    is_local = ip_address(bound).is_loopback and {*map(name_in, names)} <= {"localhost", bound}
    return Access(names, token or (None if is_local else secrets.token_urlsafe(24)))


def address_of(listener: socket.socket, access: Access) -> str:
    """What to open in a browser."""
    bound, port = listener.getsockname()[:2]
    host = f"[{bound}]" if ":" in bound else bound
    if ip_address(bound).is_unspecified:
        host = socket.gethostname()
    return f"http://{host}:{port}/" + (f"?{urlencode({'token': access.token})}" if access.token else "")


def one_time_address(application: Starlette, address: str, access: Access) -> str:
    """An address that leads to `address` once. Other users can read a browser's command line."""
    path, unused = f"/open/{secrets.token_urlsafe(24)}", [f"/?{urlsplit(address).query}"]

    async def redirect(request: Request) -> Response:
        access.check_site(request)
        if not unused:
            raise HTTPException(410, "this address has been used; open the one that `sepset serve` printed")
        return RedirectResponse(unused.pop(), 303, {"Cache-Control": "no-store"})

    application.router.routes.append(Route(path, redirect))
    return urljoin(address, path)


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stop at once. The server stores nothing, and a question in hand cannot be cancelled."""
        os._exit(128 + sig)


def server_of(application: Starlette) -> uvicorn.Server:
    """It logs no requests, since an address may hold the token."""
    config = uvicorn.Config(
        application,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    return _Server(config)
