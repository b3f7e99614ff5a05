"""What Exa's REST API and its hosted MCP server have in common."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from tests.simulators.calls import Json, Problem
from tests.simulators.fields import Fields, Text, forbid
from tests.simulators.pages import Page, Search
from tests.simulators.vendor import Problems, present
from tests.simulators.web import WebPage

PROBLEMS: Problems = {
    "bad_key": Problem(401, "INVALID_API_KEY", "Invalid API key."),
    "bad_request": Problem(400, "INVALID_REQUEST_BODY", "Invalid request body."),
    "rate_limit": Problem(429, "RATE_LIMIT_EXCEEDED", "You have exceeded your rate limit."),
    "spent": Problem(402, "NO_MORE_CREDITS", "You have exceeded your credits limit."),
}


def _moment(text: object) -> datetime:
    return datetime.fromisoformat(str(text))


Moment = Annotated[datetime, BeforeValidator(_moment)]
SearchType = Literal["auto", "lite", "deep-lite", "deep", "fast", "instant", "deep-reasoning"]


class Filtered(Fields):
    query: Text
    type: SearchType = "auto"
    count: int = Field(default=10, ge=1, le=100, alias="numResults")
    include: list[str] = Field(default=[], max_length=1200, alias="includeDomains")
    exclude: list[str] = Field(default=[], max_length=1200, alias="excludeDomains")
    since: Moment | None = Field(default=None, alias="startPublishedDate")
    until: Moment | None = Field(default=None, alias="endPublishedDate")
    category: str | None = None

    def search(self) -> Search:
        since, until = (moment.date() if moment else None for moment in (self.since, self.until))
        forbid(
            self.category in ("company", "people") and (since or until),
            f"The {self.category} category does not support date filters.",
        )
        forbid(
            self.category == "people" and self.exclude,
            "The people category does not support excludeDomains.",
        )
        return Search(self.query, self.count, self.include, self.exclude, since, until)

    def price(self, summaries: bool = False) -> float:
        base = 0.012 if self.type.startswith("deep") else 0.007
        return round(base + 0.001 * (max(0, self.count - 10) + summaries * self.count), 6)


def crawl_error(site: WebPage) -> Json:
    if site.slow:
        return {"tag": "CRAWL_TIMEOUT", "httpStatusCode": 504}
    tag = "CRAWL_NOT_FOUND" if site.gone else "SOURCE_NOT_AVAILABLE"
    return {"tag": tag, "httpStatusCode": site.status}


def result(page: Page, **contents: object) -> Json:
    published = page.date("%Y-%m-%dT%H:%M:%S.000Z")
    return present(id=page.url, title=page.title, url=page.url, publishedDate=published, **contents)
