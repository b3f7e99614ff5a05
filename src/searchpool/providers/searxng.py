"""A SearXNG or searx server of the user's own. It takes no key."""

from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from searchpool.models import AttemptCode
from searchpool.providers.base import AttemptError
from searchpool.providers.json_api import Errors, HitFields, JsonApi, language_and_region
from searchpool.providers.replies import Record, Reply, as_list, as_text, excerpt
from searchpool.providers.settings import Options, Settings
from searchpool.query.provider import EVERY_RANGE, Capabilities, ProviderQuery, ProviderResults

_CAPABILITIES = Capabilities(
    site_operator=True, time_ranges=EVERY_RANGE, language=True, answer=True
)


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


class Searxng(JsonApi[SearxngSettings]):
    name = "searxng"
    title = "SearXNG"
    options_type = SearxngOptions
    settings_type = SearxngSettings
    key_variable = None
    list_price = 0

    fixed_headers: ClassVar = {"Accept": "application/json"}
    search_method = "GET"
    hit_fields = HitFields(snippet="content", published="publishedDate", score="score")
    errors = Errors(
        code=None,
        text=("error",),
        advice={
            401: "Put the server's user and password in base_url.",
            403: "Add json to search.formats in the server's settings.yml.",
            404: "Check that base_url is the server's address.",
            429: "Turn the server's limiter off, or put this machine on its pass list.",
        },
    )

    @property
    def address(self) -> str:
        return self.base_url.removesuffix("/search")

    @property
    def capabilities(self) -> Capabilities:
        if self.settings.categories or self.settings.engines:
            return _CAPABILITIES
        return replace(_CAPABILITIES, topics=frozenset({"news"}))

    def search_fields(self, query: ProviderQuery) -> dict[str, Any]:
        return {
            "q": query.text,
            "format": "json",
            "categories": ",".join(self.settings.categories) or query.topic,
            "engines": ",".join(self.settings.engines),
            "language": language_and_region(query),
            "time_range": query.time_range,
            "safesearch": self.settings.safesearch,
        }

    def parse_search(self, reply: Reply, query: ProviderQuery) -> ProviderResults:
        found = super().parse_search(reply, query)
        if not found.hits and (failed := as_list(reply.get("unresponsive_engines"))):
            engines = excerpt("; ".join(map(_engine_fault, failed)))
            raise AttemptError(AttemptCode.ERROR, f"No results, and engines failed: {engines}")
        if query.answer is not False:
            # searx gives its answers as strings, and SearXNG as objects.
            answers = (
                Record(a).text("answer") or as_text(a) for a in as_list(reply.get("answers"))
            )
            found.answer = next(filter(None, answers), None)
        return found


def _engine_fault(entry: object) -> str:
    return ": ".join(map(as_text, as_list(entry))) or as_text(entry)
