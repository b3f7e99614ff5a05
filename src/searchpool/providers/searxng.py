"""A SearXNG or searx server of the user's own. It takes no key."""

from typing import ClassVar

from searchpool.providers import api
from searchpool.providers.replies import as_list, as_text, excerpt, first_text


class SearxngSettings(api.Settings):
    categories: tuple[str, ...] = api.option(
        (), "Search these of the server's categories, such as `it`."
    )
    engines: tuple[str, ...] = api.option((), "Search these of the server's engines.")
    safesearch: int | None = api.option(None, "0 is off, 1 moderate and 2 strict.", ge=0, le=2)


class Searxng(api.JsonApi[SearxngSettings]):
    name = "searxng"
    title = "SearXNG"
    key_variable = None
    list_price = 0

    fixed_headers: ClassVar = {"Accept": "application/json"}
    search = api.Search(method="GET")
    hit_fields = api.HitFields(snippet=("content",), published="publishedDate", score="score")
    errors = api.Errors(
        code="",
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
    def capabilities(self) -> api.Capabilities:
        is_narrowed = self.settings.categories or self.settings.engines
        return api.Capabilities(
            site_operator=True,
            time_ranges=api.EVERY_RANGE,
            topics=frozenset() if is_narrowed else frozenset({"news"}),
            language=True,
            answer=True,
        )

    def search_fields(self, query: api.Query) -> api.Json:
        return {
            "q": query.text,
            "format": "json",
            "categories": ",".join(self.settings.categories) or query.topic,
            "engines": ",".join(self.settings.engines),
            "language": api.language_and_region(query),
            "time_range": query.time_range,
            "safesearch": self.settings.safesearch,
        }

    def parse_search(self, reply: api.Reply, query: api.Query) -> api.ProviderResults:
        found = super().parse_search(reply, query)
        if not found.hits and (failed := as_list(reply.get("unresponsive_engines"))):
            engines = excerpt("; ".join(map(_engine_fault, failed)))
            raise api.AttemptError(
                api.AttemptCode.ERROR, f"No results, and engines failed: {engines}"
            )
        if query.answer is not False:
            # searx gives its answers as strings, and SearXNG as objects.
            answers = [api.Record(a).get("answer", a) for a in as_list(reply.get("answers"))]
            found.answer = first_text(answers) or None
        return found


def _engine_fault(entry: object) -> str:
    return ": ".join(map(as_text, as_list(entry))) or as_text(entry)
