"""Who may search and who may administer, and keeping web pages out.

A page in the user's browser can reach loopback as well as an agent can. A page on another site
gives itself away by `Origin` or `Sec-Fetch-Site`. A page whose own name has been pointed at this
machine (DNS rebinding) passes for same-origin, but has that name in `Host`.
"""

import asyncio
import hmac
import ipaddress
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import Scope

from searchpool.config.credentials import TOKEN_PREFIX
from searchpool.config.schema import ServerSettings
from searchpool.config.tokens import Found, Tokens
from searchpool.errors import RefusalError
from searchpool.messages import Message

_OWN_FETCHES = (b"same-origin", b"none")

PATH_TOKEN = "searchpool.token"
"""The scope's key for the token in a `/t/{token}` prefix."""

FOREIGN = "searchpool.foreign"
"""This key marks a cross-site request with no `Origin`, which only a valid token admits.

A desktop app built on a browser sends such requests. So does a link or an image on any site.
"""

SNAPSHOT = "searchpool.snapshot"
"""The scope's key for the settings by which the request was admitted, and is served."""

CLIENT = "searchpool.client"
"""The scope's key for the name of the caller's token, even if that was revoked."""

_PROXY_HEADERS = (b"forwarded", b"via", b"x-forwarded-", b"x-real-ip", b"cf-connecting-ip")


def check_host(
    headers: Mapping[bytes, bytes], bound_to: str, allowed_hosts: tuple[str, ...]
) -> None:
    if not _is_our_name(_host(headers), bound_to, allowed_hosts):
        raise RefusalError(
            403,
            "This searchpool gateway does not answer to that host name. Add the name to "
            "allowed_hosts under [server] in config.toml.",
        )


def is_foreign(headers: Mapping[bytes, bytes]) -> bool:
    origin = headers.get(b"origin")
    same_origin = origin is None or origin.partition(b"://")[2].lower() == _host(headers).lower()
    return not same_origin or headers.get(b"sec-fetch-site", b"none") not in _OWN_FETCHES


def foreign_page(advice: str) -> RefusalError:
    return RefusalError(403, f"This searchpool gateway serves no other site's page. {advice}")


def cors_headers(origin: bytes) -> list[tuple[bytes, bytes]]:
    """The headers that let an allowed origin's page read a reply. Errors need them too."""
    return [
        (b"access-control-allow-origin", origin),
        (b"access-control-expose-headers", b"retry-after, x-request-id"),
        (b"vary", b"origin"),
    ]


def preflight_reply(headers: Mapping[bytes, bytes]) -> Response:
    reply = Response(status_code=204)
    reply.raw_headers += [
        (b"access-control-allow-methods", b"GET, POST"),
        (b"access-control-allow-headers", headers.get(b"access-control-request-headers", b"")),
        (b"access-control-allow-private-network", b"true"),
        (b"access-control-max-age", b"600"),
    ]
    return reply


def tokens_required(settings: ServerSettings, bound_to: str) -> bool:
    return settings.require_token or bool(settings.allowed_hosts) or not is_loopback(bound_to)


@lru_cache(maxsize=64)
def is_loopback(name: str) -> bool:
    # Not `::ffff:127.0.0.1`, to which browsers send no `Sec-Fetch-Site`.
    return name in ("localhost", "::1") or (name.startswith("127.") and _is_address(name))


@lru_cache(maxsize=64)
def _is_our_name(host: bytes, bound_to: str, allowed_hosts: tuple[str, ...]) -> bool:
    name = _bare(host.decode("latin-1"))
    if is_loopback(name) or (name and name in map(_bare, allowed_hosts)):
        return True
    # Beyond loopback every caller needs a token, and an address cannot be rebound.
    return not is_loopback(bound_to) and (name == _bare(bound_to) or _is_address(name))


def _host(headers: Mapping[bytes, bytes]) -> bytes:
    return headers.get(b"host", b"localhost")  # A browser always sends one.


def _bare(host: str) -> str:
    """Without scheme, port, brackets, final dot or capitals; "" if it is no host."""
    if _is_address(host):
        return host.lower()
    try:
        parts = urlsplit(host if "://" in host else f"//{host}")
        return (parts.hostname or "").rstrip(".").encode("idna").decode()
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


class Access:
    def __init__(self, tokens: Tokens, bound_to: str) -> None:
        self._tokens = tokens
        self._bound_to = bound_to
        self._found: dict[str, Found | None] = {}

    def tokens_required(self, scope: Scope) -> bool:
        """A proxy on this machine makes callers from anywhere look local."""
        return tokens_required(scope[SNAPSHOT].config.server, self._bound_to) or any(
            name.startswith(_PROXY_HEADERS) for name, _ in scope["headers"]
        )

    def admin_token(self) -> str:
        return self._tokens.own().admin

    def authenticate(self, scope: Scope, body_key: object = None) -> Found | None:
        """The caller's token. None for the admin token, or if none is needed and none is given."""
        offered = [
            key.strip()
            for key in (*_in_headers(scope), body_key, scope.get(PATH_TOKEN))
            if isinstance(key, str) and key.strip()
        ]
        for found in filter(None, map(self._find, offered)):
            scope[CLIENT] = found.token.name
            if not found.revoked:
                return found
        if self._has_admin_token(offered):
            return None
        if CLIENT in scope:
            raise RefusalError(401, Message("token_revoked", name=scope[CLIENT]))
        if FOREIGN in scope:
            raise foreign_page(
                "For a desktop app, give the token from `searchpool tokens show` as the API key."
            )
        if self.tokens_required(scope) or any(key.startswith(TOKEN_PREFIX) for key in offered):
            raise RefusalError(401, Message("token_unknown" if offered else "token_needed"))
        return None

    def require_admin(self, scope: Scope) -> None:
        if not self._has_admin_token(_in_headers(scope)):
            raise RefusalError(401, "This needs the admin token. Run `searchpool dashboard`.")

    def _find(self, secret: str) -> Found | None:
        """The result is reused until the event loop's next iteration.

        The requests of this iteration all arrived before the check, so none misses an earlier edit.
        """
        if secret not in self._found:
            self._found[secret] = self._tokens.find(secret)
            asyncio.get_running_loop().call_soon(self._found.pop, secret)
        return self._found[secret]

    def _has_admin_token(self, offered: Iterable[str]) -> bool:
        admin = self.admin_token()
        return any(_same(key, admin) for key in offered)


def _in_headers(scope: Scope) -> Iterator[str]:
    headers = dict(reversed(scope["headers"]))  # Of a repeated header, the first counts.
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        yield credentials.decode("latin-1").strip()
    if key := headers.get(b"x-api-key"):
        yield key.decode("latin-1")


def _same(offered: str, token: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), token.encode())
