"""A fetch: get each page whole, from the cache or a reader, and return the part asked for."""

import asyncio
import zlib
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from searchpool.config.schema import DIRECT_READER
from searchpool.errors import InvalidRequestError
from searchpool.messages import Message
from searchpool.models import PASSAGE_CHARS, FailedPage, FetchRequest, FetchResult, Page
from searchpool.pool.cache import Cache, Wanted
from searchpool.pool.readers import Readers, Reading, seconds_for_pages
from searchpool.pool.request import Request, paid
from searchpool.pool.routing import eligible_readers
from searchpool.providers import READERS
from searchpool.providers.base import PageQuery
from searchpool.query.pages import PageAddress, page_address
from searchpool.query.provider import PageFault
from searchpool.query.text import passages
from searchpool.state.shared import Group

_LONG_TEXT_CHARS = 100_000
"""Passages of a longer text are chosen on a thread, so as not to hold up the event loop."""
_TAVILY_CHUNKS, _TAVILY_CHUNK_CHARS = 3, 500
_VERSION_KEPT_SECONDS = 86_400


class Fetch(NamedTuple):
    readers: Readers
    cache: Cache
    asked: FetchRequest
    direct: bool
    """Whether the caller may have pages read from this machine."""
    one_host: bool
    """Whether a redirect to another host goes back to the caller, to be checked by its rules."""
    extract: PageQuery | None
    """The options of Tavily's `/extract`, if the request came in that format."""

    async def run(self, request: Request) -> FetchResult:
        asked, urls = self.asked, list(dict.fromkeys(self.asked.urls))
        options = replace(
            self.extract or PageQuery(()), urls=(), fresh=asked.fresh, provider=asked.provider
        )
        order = []
        if not self.cache.replays:
            order = eligible_readers(request.keys, asked.provider, options, direct=self.direct)
        if self.one_host:  # `direct` goes first, since a vendor would follow a redirect unseen.
            order.sort(key=bool)
        request.start_deadline(seconds_for_pages(options, request.keys.config))
        reading = Reading(self.readers, request, order, options, urls, one_host=self.one_host)
        wholes = await asyncio.gather(*(self._whole_page(request, reading, url) for url in urls))

        pages, failed, notices = [], [], list[Message]()
        for url, whole in zip(urls, wholes, strict=True):
            if isinstance(whole, Page):
                pages.append(part := await self._part_of(whole, url))
                notices += self._notices(part)
                notices += await self._check_version(request, whole, part)
            else:
                failed.append(whole.model_copy(update={"url": url}))
        # Tavily's format has a status for a pool that cannot serve, so there it is an error.
        no_reader_served = not pages and all(page.error and not page.reason for page in failed)
        if no_reader_served and (self.extract or failed[0].error.reason == "config"):
            raise failed[0].error
        messages = tuple(dict.fromkeys(notices))
        return FetchResult(
            pages=tuple(pages),
            failed=tuple(failed),
            notices=messages,
            attempts=tuple(reading.attempts),
            cost=paid(reading.attempts),
            messages=messages,
        )

    async def _whole_page(self, request: Request, reading: Reading, url: str) -> Page | FailedPage:
        """Each URL has a cache entry of its own, whatever other URLs were asked for with it."""
        options = reading.options
        fields = asdict(replace(options, fresh=False, timeout_seconds=None))
        fields |= {"page": _page_of(url), "provider": (options.provider or "").lower()}
        # What `direct` read on a private network must not reach callers who may not use `direct`.
        namespace = (DIRECT_READER if self.direct else "") + (" one host" if self.one_host else "")
        given = {name: value for name, value in fields.items() if value}
        wanted = Wanted(Page, given, options.fresh, namespace, continues=self.asked.offset > 0)
        try:
            return await self.cache.get_or_make(request, wanted, partial(reading.read, url))
        except InvalidRequestError as not_recorded:
            return FailedPage(url=url, message=not_recorded.message, cause=not_recorded.message)

    async def _part_of(self, page: Page, url: str) -> Page:
        query, start, limit = self.asked.query, self.asked.offset, self.asked.max_chars
        next_offset, extract = None, self.extract
        if extract and extract.text and not _chooses_passages(page.provider):
            query = extract.text
            limit = (extract.chunks_per_source or _TAVILY_CHUNKS) * _TAVILY_CHUNK_CHARS
        if not query:
            end = start + (limit or page.total_chars)
            text, next_offset = page.content[start:end], end if end < page.total_chars else None
        elif len(text := page.content[start:]) > _LONG_TEXT_CHARS:
            text = await asyncio.to_thread(passages, text, query, limit or PASSAGE_CHARS)
        else:
            text = passages(text, query, limit or PASSAGE_CHARS)
        return page.model_copy(update={"url": url, "content": text, "next_offset": next_offset})

    def _notices(self, part: Page) -> Iterator[Message]:
        left = part.total_chars - self.asked.offset
        if left <= 0:
            yield Message("past_the_end", offset=self.asked.offset, count=part.total_chars)
        elif self.asked.query and len(part.content) < left:
            yield Message("passages_kept")
        if isinstance(address := page_address(part.url), PageAddress) and address.has_route:
            yield Message("route_not_sent", url=address.sent)

    async def _check_version(self, request: Request, page: Page, part: Page) -> list[Message]:
        """Warn if the page has changed since the caller read the part before this one.

        For each `next_offset` that a client is given, the store logs a checksum of the page.
        """
        ledger, offset = self.readers.pool.ledger, self.asked.offset
        if self.cache.replays or not (offset or part.next_offset):
            return []

        def log(offset: int) -> Group:
            place = _checksum(f"{request.caller.name} {_page_of(part.url)} {offset}")
            return Group(f"part:{place}", _VERSION_KEPT_SECONDS)

        version = {"text": _checksum(page.content)}
        if part.next_offset:
            ledger.keep(log(part.next_offset), version)
        if not offset:
            return []
        given = list(filter(None, await ledger.kept(log(offset))))
        if given and given[0]["text"] != version["text"]:
            ledger.keep(log(offset), given[0] | {"told": True})
            return [Message("page_changed", url=part.url)]
        # Two sessions of one client may each have been given a different version.
        untold = takewhile(lambda other: "told" not in other, given)
        unsure = any(other != version for other in untold) if given else not page.cached
        return [Message("page_may_have_changed", url=part.url)] if unsure else []


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _page_of(url: str) -> str:
    address = page_address(url)
    return url if isinstance(address, PageFault) else address.page


def _chooses_passages(provider: str) -> bool:
    return provider in READERS and READERS[provider].takes_extract_options
