"""Who may search, and who may administer."""

import hmac
from collections.abc import Iterable, Iterator

from starlette.requests import Request
from starlette.types import Scope

from searchpool.config.variables import TOKEN_PREFIX
from searchpool.errors import RefusalError
from searchpool.messages import Message
from searchpool.server.origins import foreign_page, tokens_required
from searchpool.server.tokens import Found, Tokens

PATH_TOKEN = "searchpool.token"
"""The scope's key for the token in a `/t/{token}` prefix."""

FOREIGN = "searchpool.foreign"
"""In the scope of a cross-site request with no `Origin`, which only a valid token admits.

A desktop app built on a browser sends such requests. So does a link or an image on any site.
"""

SNAPSHOT = "searchpool.snapshot"
"""The scope's key for the settings by which the request was admitted, and is served."""

CLIENT = "searchpool.client"
"""The scope's key for the name of the caller's token, even if that was revoked."""

_PROXY_HEADERS = (b"forwarded", b"via", b"x-forwarded-", b"x-real-ip", b"cf-connecting-ip")


class Access:
    def __init__(self, tokens: Tokens, bound_to: str) -> None:
        self._tokens = tokens
        self._bound_to = bound_to

    def tokens_required(self, scope: Scope) -> bool:
        """A proxy on this machine makes callers from anywhere look local."""
        return tokens_required(scope[SNAPSHOT].config.server, self._bound_to) or any(
            name.startswith(_PROXY_HEADERS) for name, _ in scope["headers"]
        )

    def admin_token(self) -> str:
        return self._tokens.own().admin

    def authenticate(self, request: Request, body_key: object = None) -> Found | None:
        """The caller's token. None for the admin token, or if none is needed and none is given."""
        scope = request.scope
        offered = [
            key.strip()
            for key in (*_in_headers(request), body_key, scope.get(PATH_TOKEN))
            if isinstance(key, str) and key.strip()
        ]
        for found in filter(None, map(self._tokens.find, offered)):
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

    def require_admin(self, request: Request) -> None:
        if not self._has_admin_token(_in_headers(request)):
            raise RefusalError(401, "This needs the admin token. Run `searchpool dashboard`.")

    def _has_admin_token(self, offered: Iterable[str]) -> bool:
        admin = self.admin_token()
        return any(_same(key, admin) for key in offered)


def _in_headers(request: Request) -> Iterator[str]:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield credentials.strip()
    if key := request.headers.get("x-api-key"):
        yield key


def _same(offered: str, token: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), token.encode())
