"""Jina Reader's `GET /{url}`, answered by whichever reader can."""

import re
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import Scope

from searchpool.errors import InvalidRequestError, SearchError
from searchpool.server.formats.base import Format, needs_fresh, present, read_page
from searchpool.server.service import Call

_ROUTE = re.compile(r"(?:/+[pt]/[^/]+)*/+[^/]+/+")
_ENCODED = re.compile(r"https?%3a", re.IGNORECASE)
_MERGED_SLASHES = re.compile(r"^(https?:/)(?!/)", re.IGNORECASE)  # As some proxies leave them.
_REFUSED = (
    *("x-target-selector", "x-remove-selector", "x-token-budget", "x-robots-txt"),
    *("x-set-cookie", "x-proxy-url", "x-proxy"),
)


def _error(error: SearchError) -> object:
    codes = {"code": error.http_status, "status": error.http_status * 100, "name": error.code}
    return {"data": None, **codes, "message": error.message, "readableMessage": error.message}


FORMAT = Format(_error)


@FORMAT.route("/jina/{url:path}", "GET")
async def _read(call: Call) -> object:
    headers = Headers(scope=call.scope)
    form = (headers.get("x-respond-with") or headers.get("x-return-format") or "markdown").lower()
    if form not in ("markdown", "content", "text"):
        raise InvalidRequestError("This searchpool gateway gives a page only as markdown or text.")
    if name := next((name for name in _REFUSED if headers.get(name)), None):
        raise InvalidRequestError(f"This searchpool gateway cannot apply {name}. Leave it out.")
    fresh = headers.get("x-no-cache", "false").lower() != "false"
    if seconds := headers.get("x-cache-tolerance"):
        fresh |= not seconds.isdecimal() or needs_fresh(call, float(seconds) * 1000)
    page = await read_page(call, _page_url(call.scope), fresh=fresh)
    title = page.title or ""
    if "application/json" in headers.get("accept", ""):
        data = {"title": title, "description": "", "url": page.url, "content": page.content}
        data |= present(text=form == "text" and page.content, publishedTime=page.published_at)
        return {"code": 200, "status": 20000, "data": data}
    published = f"Published Time: {page.published_at}\n\n" if page.published_at else ""
    head = f"Title: {title}\n\nURL Source: {page.url}\n\n{published}Markdown Content:\n"
    return PlainTextResponse(page.content if form == "text" else head + page.content)


def _page_url(scope: Scope) -> str:
    """The URL is read from the raw path: the routed one is decoded and has no final slash."""
    path, query = (scope[part].decode(errors="replace") for part in ("raw_path", "query_string"))
    url = path[route.end() :] if (route := _ROUTE.match(path)) else scope["path_params"]["url"]
    url = unquote(url) if _ENCODED.match(url) else _MERGED_SLASHES.sub(r"\1/", url)
    return f"{url}?{query}" if query else url
