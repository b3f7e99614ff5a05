"""The dashboard: a page of plain files in `static`, and signing a browser in to the admin API.

`searchpool dashboard` puts a code in the page's address. The page trades it, once, for a session.
Both are signed with the admin token, so every worker can check them and none has to keep them.
"""

import hashlib
import hmac
import multiprocessing
import re
import secrets
import time
from functools import cache
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from searchpool.errors import RefusalError
from searchpool.server import admin
from searchpool.server.service import Service, json_reply, read_json

CODE_SECONDS = 300
SESSION_SECONDS = 7 * 86_400

_SIGNED = re.compile(r"(?P<claim>(?P<expiry>[0-9]{1,12})\.[0-9a-f]+)\.(?P<signature>[0-9a-f]+)")

_STATIC = Path(__file__).with_name("static")

# Not from `mimetypes`, which on Windows may call a script plain text.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def sign_in_url(gateway_url: str, admin_token: str) -> str:
    """The code is in the fragment, which a browser sends to no server."""
    return f"{gateway_url}/#code={_issue(admin_token, 'code', CODE_SECONDS)}"


def is_code(text: str, admin_token: str) -> bool:
    return _holds(text, admin_token, "code")


def new_session(admin_token: str) -> str:
    return _issue(admin_token, _session_purpose(), SESSION_SECONDS)


def is_session(text: str, admin_token: str) -> bool:
    return _holds(text, admin_token, _session_purpose())


def _session_purpose() -> str:
    """A session ends with its gateway, since an open page talks to whatever takes the port next."""
    gateway = multiprocessing.parent_process() or multiprocessing.current_process()
    return f"session {gateway.pid}"


def _issue(admin_token: str, purpose: str, seconds: int) -> str:
    claim = f"{int(time.time()) + seconds}.{secrets.token_hex(6)}"
    return f"{claim}.{_signature(admin_token, purpose, claim)}"


def _holds(text: str, admin_token: str, purpose: str) -> bool:
    parts = _SIGNED.fullmatch(text)
    if not parts or int(parts["expiry"]) < time.time():
        return False
    return hmac.compare_digest(parts["signature"], _signature(admin_token, purpose, parts["claim"]))


def _signature(admin_token: str, purpose: str, claim: str) -> str:
    message = f"dashboard {purpose} {claim}".encode()
    return hmac.digest(admin_token.encode(), message, "sha256").hex()[:32]


def routes() -> list[Route]:
    return [
        Route("/", _file),
        Route("/dashboard/sign-in", _sign_in, methods=["POST"]),
        *map(_with_session, admin.routes()),
        Route("/dashboard/files", _names),
        Route("/dashboard/{name:path}", _file),
    ]


async def _names(_: Request) -> Response:
    """For a host that relays the panels, and must know each path beforehand."""
    return json_reply({"files": list(_files())})


async def _file(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    if name not in _files():
        raise HTTPException(404)
    content = _files()[name]
    headers = _HEADERS | {"ETag": f'"{hashlib.sha256(content).hexdigest()[:16]}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_TYPES[Path(name).suffix])


@cache
def _files() -> dict[str, bytes]:
    found = (file for file in _STATIC.rglob("*") if file.suffix in _TYPES)
    return {file.relative_to(_STATIC).as_posix(): file.read_bytes() for file in found}


async def _sign_in(request: Request) -> Response:
    service, code = Service.of(request), (await read_json(request)).get("code")
    admin_token = service.access.admin_token()
    if isinstance(code, str) and is_code(code, admin_token):
        name = f"sign-in:{code.rpartition('.')[0]}"
        if await service.engine.is_first_use(name, 2 * CODE_SECONDS):
            return json_reply({"session": new_session(admin_token)})
    raise RefusalError(401, "That link is used or too old. Run `searchpool dashboard` again.")


def _with_session(route: Route) -> Route:
    async def endpoint(request: Request) -> Response:
        session = request.headers.get("authorization", "").removeprefix("Bearer ")
        if not is_session(session, Service.of(request).access.admin_token()):
            raise RefusalError(401, "This page is signed out. Run `searchpool dashboard`.")
        response: Response = await route.endpoint(request)
        return response

    return Route(f"/dashboard{route.path}", endpoint, methods=route.methods)
