"""SearXNG's JSON API, answered by whichever provider can."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl

from starlette.datastructures import QueryParams
from starlette.types import Scope

from searchpool.errors import InvalidRequestError, SearchError
from searchpool.models import SearchResult, Source
from searchpool.query.locale import language_tag
from searchpool.server.formats.base import SCORES_BY_RANK, Format, present, refuse_strays
from searchpool.server.service import Call

ENGINE = "searchpool"

_FORM = b"application/x-www-form-urlencoded"
_BEFORE_JSON = "\ufeff \t\r\n'".encode()  # Windows' cmd passes single quotes on.
_STRAYS: dict[str, set[str | bytes]] = {
    "Brave": {
        *("count", "freshness", "search_lang", "result_filter", "goggles"),
        b"x-subscription-token",
    },
    "Serper": {"gl", "hl", "num", "tbs"},
}


class _Searxng(Format):
    def accepts(self, scope: Scope, body: bytes | None) -> bool:
        """`/` is also the dashboard's, and `POST /search` Tavily's."""
        if scope["path"] == "/":
            return "q" in QueryParams(scope["query_string"])
        if scope["method"] != "POST" or scope["path"] == "/config":
            return True
        # `curl -d` calls its JSON a form too.
        if body is None or body.lstrip(_BEFORE_JSON).startswith(b"{"):
            return False
        return bool(dict(scope["headers"]).get(b"content-type", b"").lower().startswith(_FORM))

    def parse(self, scope: Scope, body: bytes) -> dict[str, Any]:
        """Decode strictly, or a query in another encoding would be paid for as nonsense."""
        try:
            form = (scope["query_string"] + b"&" + body).decode()
            return dict(parse_qsl(form, keep_blank_values=True, errors="strict"))
        except UnicodeDecodeError:
            raise InvalidRequestError("The parameters are not in UTF-8. Encode them so.") from None

    def credentials(self, fields: dict[str, Any]) -> None:
        return None


def _error(error: SearchError) -> object:
    return {"error": error.message}


FORMAT = _Searxng(_error)


@FORMAT.route("/", "GET")  # For clients that are given a bare address.
@FORMAT.route("/search", "GET", "POST")
async def _search(call: Call) -> dict[str, Any]:
    if "format" not in call.fields:
        refuse_strays(call, _STRAYS)
    fields = read_search(call.fields)
    result = await call.search(fields) if is_first_page(call.fields) else None
    notices = [*_left_out(call.fields, fields), *result.notices] if result else []
    return write_search(call.fields["q"], result) | present(notices=notices)


def _left_out(params: Mapping[str, str], fields: Mapping[str, Any]) -> Iterator[str]:
    """These are ignored and not refused, since clients send them by default."""
    applied = {
        "categories": ("general", "web", fields["topic"]),
        "engines": (ENGINE,),
        "safesearch": ("0",),
    }
    for name, values in applied.items():
        asked = params.get(name, "").lower().split(",")
        if any(each.strip() not in ("", *values) for each in asked):
            yield f"Left out {name}, which this searchpool gateway cannot apply."


@FORMAT.route("/config", "GET")
async def _config(_: Call) -> object:
    return {
        "instance_name": ENGINE,
        "categories": ["general", "web", "news"],
        "engines": [
            {
                "name": ENGINE,
                "shortcut": "sp",
                "enabled": True,
                "categories": ["general", "web", "news"],
                "paging": False,
                "language_support": True,
                "safesearch": False,
                "time_range_support": True,
            }
        ],
        "plugins": [],
        "autocomplete": "",
        "default_locale": "",
        "locales": {},
        "safe_search": 0,
    }


def read_search(params: Mapping[str, str]) -> dict[str, Any]:
    """The request's fields. Parameters that have no meaning here are ignored."""
    if not params.get("q", "").strip():
        raise InvalidRequestError("q: Give the words to search for, as in /search?q=tides.")
    if params.get("format", "") not in ("", "json"):
        raise InvalidRequestError("format: Only json is served.")
    time_range = params.get("time_range", "").lower()
    language = params.get("language", "").lower()
    categories = {name.strip() for name in params.get("categories", "").lower().split(",")}
    return {
        "query": params["q"],
        "max_results": 10,  # SearXNG has no count: its clients take a page and trim it.
        "time_range": None if time_range in ("all", "none") else time_range,
        "language": None if language == "all" else language_tag(language),
        "topic": "news" if categories == {"news"} else None,
        # Clients such as LangChain show an answer in place of the results.
        "include_answer": False,
    }


def is_first_page(params: Mapping[str, str]) -> bool:
    """Later pages are empty, which is how a client learns to stop."""
    page = params.get("pageno", "").strip() or "1"
    if not page.isdecimal():
        raise InvalidRequestError("pageno: Input should be a whole number.")
    return page.lstrip("0") in ("", "1")


def write_search(query: str, result: SearchResult | None) -> dict[str, Any]:
    sources, engine = (result.sources, result.provider) if result else ((), ENGINE)
    return {
        "query": query,
        "number_of_results": len(sources),
        "results": [_result(source, engine, rank) for rank, source in enumerate(sources)],
        "answers": [],
        "corrections": [],
        "infoboxes": [],
        "suggestions": [],
        "unresponsive_engines": [],
    }


def _result(source: Source, provider: str, rank: int) -> dict[str, Any]:
    engines = source.providers or (provider,)
    return {
        "url": source.url,
        "title": source.title or "",
        "content": source.snippet or "",
        "engine": engines[0],
        "engines": engines,
        "positions": [rank + 1],
        "score": SCORES_BY_RANK[rank],
        "category": "general",
        **present(publishedDate=source.published_at),
    }
