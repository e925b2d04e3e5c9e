"""Who may ask: checks of a request's Host, Origin and token."""

import re
from collections.abc import Collection
from hmac import compare_digest
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request

_PROXY_HEADERS = frozenset({"forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"})


class Access(NamedTuple):
    """The `hosts` are names by which the server is known, besides localhost. Each may have a port."""

    hosts: Collection[str] = ()
    token: str | None = None

    def check_site(self, request: Request) -> None:
        """Refuse another site's page, whether it asks from its own origin or points its name at us."""
        host = request.headers.get("host", "").lower()
        if not self._is_ours(host):
            raise HTTPException(403, f"this server does not answer to the Host {host!r}; see --allow-host")
        if self.token is None and not _PROXY_HEADERS.isdisjoint(request.headers):
            raise HTTPException(403, "this server has no token, so it takes no proxy; see --allow-host")
        # A proxy may leave its own port out of the Host that it forwards.
        own = [host, *(name.lower() for name in self.hosts if name.lower().rpartition(":")[0] == host)]
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in (
            f"{web}://{name}" for web in ("http", "https") for name in own
        ):
            raise HTTPException(403, f"requests from the Origin {origin!r} are not allowed")

    def check_token(self, request: Request) -> None:
        """The token may be in the address, for a browser, or in a header."""
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        given = bearer if scheme.lower() == "bearer" else request.query_params.get("token", "")
        if self.token is not None and not compare_digest(given.encode(), self.token.encode()):
            raise HTTPException(
                401,
                "the token is missing or wrong: use the whole address that `sepset serve` printed, "
                "or send the header 'Authorization: Bearer TOKEN'",
                {"WWW-Authenticate": "Bearer"},
            )

    def _is_ours(self, host: str) -> bool:
        try:
            parts = urlsplit(f"//{host}")
            if parts.netloc != host or "@" in host:
                return False
            if (name := parts.hostname or "") in ("localhost", *map(name_in, self.hosts)):
                return True
            # No site can point a number at us, and a machine that listens widely has several.
            return ip_address(name).is_loopback or self.token is not None
        except ValueError:
            return False


def name_in(host: str) -> str:
    """A host in lower case, without its port or the brackets of an IPv6 address."""
    return (
        (host if host.count(":") > 1 and "]" not in host else re.sub(r":\d+$", "", host)).strip("[]").lower()
    )
