"""Moonshot's search and fetch services, as Kimi Code calls them."""

from typing import Any
from urllib.parse import urlsplit

from starlette.responses import Response

from searchpool.errors import SearchError
from searchpool.models import Source
from searchpool.server.formats.base import Body, Format, Query, present, read_page
from searchpool.server.service import Call


def _error(error: SearchError) -> object:
    return {"error": {"message": error.message}}


FORMAT = Format(_error)


class _Search(Body):
    text_query: Query
    limit: int | None = None
    enable_page_crawling: bool = False


class _Fetch(Body):
    url: str


@FORMAT.route("/moonshot/search", "POST")
async def _search(call: Call) -> dict[str, Any]:
    asked = _Search.read(call.fields)
    result = await call.search(
        {
            "query": asked.text_query,
            "max_results": asked.limit,
            "include_content": asked.enable_page_crawling,
            "include_answer": False,
        }
    )
    return {"search_results": list(map(_result, result.sources)), **present(notices=result.notices)}


@FORMAT.route("/moonshot/fetch", "POST")
async def _fetch(call: Call) -> Response:
    page = await read_page(call, _Fetch.read(call.fields).url)
    return Response(page.content, media_type="text/markdown")


def _result(source: Source) -> dict[str, str]:
    """The older, Python client refuses a null."""
    return {
        "site_name": urlsplit(source.url).hostname or "",
        "title": source.title or "",
        "url": source.url,
        "snippet": source.snippet or "",
        "content": source.content or "",
        "date": (source.published_at or "")[:10],
    }
