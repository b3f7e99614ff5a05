"""One call that asks a vendor for some pages."""

from collections.abc import Sequence
from typing import cast

from searchpool.config.schema import Config
from searchpool.pool.failover import VendorCall
from searchpool.pool.keys import KeyGroup
from searchpool.providers.base import (
    AttemptError,
    Credential,
    HttpReply,
    HttpRequest,
    PageQuery,
    PageResults,
    Reader,
)
from searchpool.scheduling.health import Owner

_REPLY_SECONDS = 2
"""A vendor that uses all the time that it was given for the pages must still answer."""


def reader_of(group: KeyGroup) -> Reader:
    return cast("Reader", group.provider)


def seconds_for_all(query: PageQuery, config: Config) -> float:
    """For every reader together. A time that the caller asked for can lengthen it."""
    asked, usual = query.timeout_seconds, config.deadline_ms / 1000
    return max(usual, asked + _REPLY_SECONDS + config.max_wait_ms / 1000) if asked else usual


class PageCall(VendorCall[PageResults]):
    operation = "fetch"

    def __init__(self, query: PageQuery, seconds: float) -> None:
        self._query = query
        self._seconds = seconds

    def price(self, group: KeyGroup) -> float:
        return reader_of(group).page_credits(self._query)

    def credit_price(self, group: KeyGroup) -> float | None:
        return group.provider.page_credit_price()

    def build(self, group: KeyGroup, credential: Credential) -> HttpRequest:
        return reader_of(group).page_request(self._query, credential)

    def read(self, group: KeyGroup, reply: HttpReply) -> PageResults:
        return reader_of(group).read_pages(reply, self._query)

    def queries(self, group: KeyGroup) -> Sequence[str]:
        return [self._query.text or "", *(url.split("://")[-1] for url in self._query.urls)]

    def timeout(self, group: KeyGroup) -> float:
        """The vendor's own time, unless the user has set one and the request has not."""
        own = group.provider.settings.request_timeout_ms is not None
        if (own or "request_timeout_ms" in group.config.model_fields_set) and (
            not self._query.timeout_seconds
        ):
            return group.timeout
        return max(group.timeout, reader_of(group).page_seconds(self._query) + _REPLY_SECONDS)

    def deadline(self, config: Config) -> float:
        return self._seconds

    def owner(self, error: AttemptError, group: KeyGroup) -> Owner:
        """A call that the vendor began and did not finish may have met a slow page."""
        owner = super().owner(error, group)
        elsewhere = owner == "provider" and reader_of(group).reads_on_another_host
        return "request" if error.billed or elsewhere else owner
