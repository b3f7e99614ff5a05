"""A fetch: get each page whole, from the cache or a reader, and return the part asked for."""

import asyncio
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from searchpool.config.schema import DIRECT_READER
from searchpool.errors import CredentialMissingError, InvalidRequestError, RefusalError
from searchpool.messages import Message
from searchpool.models import FailedPage, FetchRequest, FetchResult, Page, SearchResult
from searchpool.pool.cache import Cache, Wanted
from searchpool.pool.readers import Readers, Reading, failed_page, seconds_for_pages
from searchpool.pool.request import Request, paid
from searchpool.pool.routing import check_allowed, eligible_readers
from searchpool.providers.base import PageQuery, Reader
from searchpool.query.excerpt import Excerpt
from searchpool.query.pages import PageAddress, page_address
from searchpool.query.passages import passages
from searchpool.query.provider import PageFault
from searchpool.query.results import MAX_CONTENT_CHARS, cut_notice
from searchpool.state.shared import Group

_LONG_TEXT_CHARS = 100_000
"""A longer text is cut on a thread, so as not to hold up the event loop."""
_TAVILY_CHUNKS, _TAVILY_CHUNK_CHARS = 3, 500
_VERSION_KEPT_SECONDS = 86_400


class Fetch(NamedTuple):
    readers: Readers
    cache: Cache
    asked: FetchRequest
    extract: PageQuery | None = None
    """The options of Tavily's `/extract`, if the request came in that format."""

    async def run(self, request: Request) -> FetchResult:
        asked, urls = self.asked, list(dict.fromkeys(self.asked.urls))
        options = replace(
            self.extract or PageQuery(()), urls=(), fresh=asked.fresh, provider=asked.provider
        )
        order = [] if self.cache.replays else eligible_readers(request, asked.provider, options)
        request.start_deadline(seconds_for_pages(options, request.keys.config))
        reading = Reading(self.readers, request, order, options, urls)
        pages, failed, notices = [], [], list[Message]()
        for url, whole in await self._whole_pages(reading):
            if isinstance(whole, Page):
                excerpt = await self._excerpt(request, whole, url)
                pages.append(excerpt.page)
                notices += excerpt.notices + await self._check_version(request, whole, excerpt.page)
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

    async def fill(self, request: Request, result: SearchResult) -> SearchResult:
        """Add the pages' text to a search's sources, in the time that the search has left."""
        urls, options, order = self.asked.urls, PageQuery((), fresh=self.asked.fresh), []
        with suppress(CredentialMissingError, RefusalError):
            order = eligible_readers(request, None, options)
        if not request.keys.config.pay_for_content:
            order = [reader for reader in order if reader is None or reader.is_keyless_tier]
        if not (order or self.cache.replays):
            return result.with_notices(Message("content_not_allowed"))
        reading = Reading(self.readers, request, order, options, urls)
        pages = {url: p for url, p in await self._whole_pages(reading) if isinstance(p, Page)}
        texts = await asyncio.to_thread(
            lambda: {
                u: passages(p.content, result.query, MAX_CONTENT_CHARS) for u, p in pages.items()
            }
        )
        sources = (
            s.model_copy(update={"content": texts.get(s.url, s.content)}) for s in result.sources
        )
        notices = [Message(page.unread, url=url) for url, page in pages.items() if page.unread]
        if cut := sum(page.total_chars > MAX_CONTENT_CHARS for page in pages.values()):
            notices.append(cut_notice(cut, "page text", MAX_CONTENT_CHARS))
        if len(pages) < len(urls):
            notices.append(Message("content_unread", count=len(urls) - len(pages)))
        attempts = (*result.attempts, *reading.attempts)
        filled = {"sources": tuple(sources), "attempts": attempts, "cost": paid(attempts)}
        return result.model_copy(update=filled).with_notices(*notices)

    async def _whole_pages(self, reading: Reading) -> Iterable[tuple[str, Page | FailedPage]]:
        pages = await asyncio.gather(*(self._whole_page(reading, url) for url in reading.urls))
        return zip(reading.urls, pages, strict=True)

    async def _whole_page(self, reading: Reading, url: str) -> Page | FailedPage:
        """Each URL has a cache entry of its own, whatever other URLs were asked for with it."""
        request, options = reading.request, reading.options
        fields = asdict(replace(options, fresh=False, timeout_seconds=None))
        fields |= {"page": _page_of(url), "provider": (options.provider or "").lower()}
        # What `direct` read on a private network must not reach callers who may not use `direct`.
        caller = request.caller
        namespace = (DIRECT_READER if caller.direct else "") + (" one host" * caller.one_host)
        given = {name: value for name, value in fields.items() if value}
        wanted = Wanted(Page, given, options.fresh, namespace, continues=self.asked.offset > 0)
        if rule := request.why_blocked(_page_of(url)):
            return failed_page(url, [], rule)
        try:
            page = await self.cache.get_or_make(request, wanted, partial(reading.read, url))
            if isinstance(page, FailedPage):
                return page
            # A replay ignores the settings, so the rules are checked on whatever comes out.
            check_allowed(caller, page.provider)
        except (InvalidRequestError, RefusalError) as error:
            return FailedPage(url=url, message=error.message, cause=error.message)
        rule = next(filter(None, map(request.why_blocked, page.visited)), None)
        return failed_page(url, [], rule) if rule else page

    async def _excerpt(self, request: Request, page: Page, url: str) -> Excerpt:
        asked, extract, address = self.asked, self.extract, page_address(url)
        if (
            extract
            and extract.text
            and not _chooses_passages(request.keys.known.get(page.provider))
        ):
            limit = (extract.chunks_per_source or _TAVILY_CHUNKS) * _TAVILY_CHUNK_CHARS
            asked = asked.model_copy(update={"query": extract.text, "max_chars": limit})
        address = address if isinstance(address, PageAddress) else PageAddress(url, "")
        cut = partial(Excerpt, page.model_copy(update={"url": url}), asked, address.place)
        excerpt = await asyncio.to_thread(cut) if page.total_chars > _LONG_TEXT_CHARS else cut()
        if address.has_route:
            excerpt.notices.append(Message("route_not_sent", url=address.sent))
        return excerpt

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


def _chooses_passages(provider: type | None) -> bool:
    return provider is not None and issubclass(provider, Reader) and provider.takes_extract_options
