"""A SearXNG or searx server of the user's own. It takes no key."""

from dataclasses import replace

from pydantic import Field

from searchpool.models import AttemptCode
from searchpool.providers.base import AttemptError, Credential, HttpReply, HttpRequest, Provider
from searchpool.providers.fields import given, language_and_region
from searchpool.providers.replies import (
    as_list,
    as_text,
    dig,
    excerpt,
    failure,
    first_text,
    meaning,
    required_list,
)
from searchpool.providers.settings import Options, Settings
from searchpool.query.provider import EVERY_RANGE, Capabilities, Hit, ProviderQuery, ProviderResults

_CAPABILITIES = Capabilities(
    site_operator=True, time_ranges=EVERY_RANGE, language=True, answer=True
)
_ADVICE = {
    401: "Put the server's user and password in base_url.",
    403: "Add json to search.formats in the server's settings.yml.",
    404: "Check that base_url is the server's address.",
    429: "Turn the server's limiter off, or put this machine on its pass list.",
}


class SearxngOptions(Options):
    categories: tuple[str, ...] = Field(
        default=(), description="Search these of the server's categories, such as `it`."
    )
    engines: tuple[str, ...] = Field(
        default=(), description="Search these of the server's engines."
    )
    safesearch: int | None = Field(
        default=None, ge=0, le=2, description="0 is off, 1 moderate and 2 strict."
    )


class SearxngSettings(SearxngOptions, Settings):
    pass


class Searxng(Provider[SearxngSettings]):
    name = "searxng"
    title = "SearXNG"
    options_type = SearxngOptions
    settings_type = SearxngSettings
    key_variable = None
    list_price = 0

    @property
    def address(self) -> str:
        return self.base_url.removesuffix("/search")

    @property
    def capabilities(self) -> Capabilities:
        if self.settings.categories or self.settings.engines:
            return _CAPABILITIES
        return replace(_CAPABILITIES, topics=frozenset({"news"}))

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        settings = self.settings
        params = {
            "q": query.text,
            "format": "json",
            "categories": ",".join(settings.categories) or query.topic,
            "engines": ",".join(settings.engines),
            "language": language_and_region(query),
            "time_range": query.time_range,
            "safesearch": None if settings.safesearch is None else str(settings.safesearch),
        }
        headers = {"Accept": "application/json"}
        return HttpRequest("GET", f"{self.address}/search", headers, given(params))

    def read_search(self, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
        body = reply.json()
        if reply.status != 200:
            kind = meaning(reply.status)
            raise failure(reply, kind, text=dig(body, "error"), advice=_ADVICE.get(reply.status))
        hits = [
            Hit(
                url=result.get("url"),
                title=result.get("title"),
                snippet=result.get("content"),
                published=result.get("publishedDate"),
                score=result.get("score"),
            )
            for result in required_list(reply, dig(body, "results"))
        ]
        if not hits and (failed := as_list(body.get("unresponsive_engines"))):
            engines = excerpt("; ".join(map(_engine_fault, failed)))
            raise AttemptError(AttemptCode.ERROR, f"No results, and engines failed: {engines}")
        # searx gives its answers as strings, and SearXNG as objects.
        answers = (dig(answer, "answer") or answer for answer in as_list(body.get("answers")))
        return ProviderResults(
            hits, answer=None if query.answer is False else first_text(*answers) or None
        )


def _engine_fault(entry: object) -> str:
    return ": ".join(map(as_text, as_list(entry))) or as_text(entry)
