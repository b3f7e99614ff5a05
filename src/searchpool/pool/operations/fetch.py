"""A fetch: read each page whole, through the cache, and give the part that was asked for."""

import asyncio
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from itertools import takewhile
from typing import Any

from searchpool.config.schema import DIRECT_READER
from searchpool.messages import Message
from searchpool.models import PASSAGE_CHARS, Bill, FailedPage, FetchRequest, FetchResult, Page
from searchpool.pool.keys import KeySet
from searchpool.pool.operations.base import Cacheable, Context, Operation
from searchpool.pool.operations.reading import Reading
from searchpool.pool.request import paid
from searchpool.pool.routing import eligible_readers
from searchpool.providers import READERS
from searchpool.providers.base import PageQuery
from searchpool.query.pages import PageAddress, page_address
from searchpool.query.provider import PageFault
from searchpool.query.request import parse_as
from searchpool.query.text import passages
from searchpool.state.ledger import Group

_LONG_TEXT_CHARS = 100_000
"""Choosing passages from more would hold up the event loop."""
# Tavily's own defaults.
_CHUNKS, _CHUNK_CHARS = 3, 500
_VERSION_KEPT_SECONDS = 86_400


class Fetch(Operation[FetchResult]):
    name = "fetch"

    def __init__(
        self,
        fields: Mapping[str, Any],
        *,
        direct: bool = True,
        one_host: bool = False,
        extract: PageQuery | None = None,
    ) -> None:
        """`direct` is whether the caller may read from this machine. For `one_host`, see `Visit`.

        `extract` holds the options of Tavily's `/extract`. That format has a status for a pool
        that cannot serve, so then it is an error, and no list of failed pages.
        """
        self._request = parse_as(FetchRequest, fields)
        self._direct = direct
        self._one_host = one_host
        self._extract = extract

    async def run(self, context: Context) -> FetchResult:
        request = self._request
        options = replace(self._extract or PageQuery(()), urls=(), fresh=request.fresh)
        options = replace(options, provider=request.provider)
        keys, provider, readers = context.keys, request.provider, []
        if not context.cache_only:
            readers = eligible_readers(keys, provider, options, direct=self._direct)
        if self._one_host:  # A vendor would follow a redirect without a word.
            readers.sort(key=bool)
        urls = list(dict.fromkeys(request.urls))
        reading = Reading(context, readers, options, urls, one_host=self._one_host)
        # What `direct` read on a private network is not for those who may not use it.
        scope = (DIRECT_READER if self._direct else "") + (" one host" if self._one_host else "")
        wholes = (_WholePage(url, reading, scope, continues=request.offset > 0) for url in urls)
        parts = (context.services.run_part(whole, context.caller, keys) for whole in wholes)
        pages, failed, notices = [], [], list[Message]()
        for url, page in zip(urls, await asyncio.gather(*parts), strict=True):
            if isinstance(page, Page):
                pages.append(part := await self._part_of(page, url))
                notices += self._notices(part)
                notices += await self._check_version(context, page, part)
            else:
                failed.append(page.model_copy(update={"url": url}))

        unserved = not pages and all(page.error and not page.reason for page in failed)
        if unserved and (self._extract or failed[0].error.reason == "config"):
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

    async def _part_of(self, page: Page, url: str) -> Page:
        query, start, limit = self._request.query, self._request.offset, self._request.max_chars
        next_offset, extract = None, self._extract
        if extract and extract.text and not _chooses_passages(page.provider):
            query, limit = extract.text, (extract.chunks_per_source or _CHUNKS) * _CHUNK_CHARS
        if not query:
            end = start + (limit or page.total_chars)
            text, next_offset = page.content[start:end], end if end < page.total_chars else None
        elif len(text := page.content[start:]) > _LONG_TEXT_CHARS:
            text = await asyncio.to_thread(passages, text, query, limit or PASSAGE_CHARS)
        else:
            text = passages(text, query, limit or PASSAGE_CHARS)
        return page.model_copy(update={"url": url, "content": text, "next_offset": next_offset})

    def _notices(self, part: Page) -> Iterator[Message]:
        left = part.total_chars - self._request.offset
        if left <= 0:
            yield Message("past_the_end", offset=self._request.offset, count=part.total_chars)
        elif self._request.query and len(part.content) < left:
            yield Message("passages_kept")
        if isinstance(address := page_address(part.url), PageAddress) and address.has_route:
            yield Message("route_not_sent", url=address.sent)

    async def _check_version(self, context: Context, page: Page, part: Page) -> list[Message]:
        """Warn if this part is of another text than the one that led to it.

        The store keeps a checksum of the text for each `next_offset` that a client is given.
        """
        ledger, offset = context.services.ledger, self._request.offset
        if context.cache_only or not (offset or part.next_offset):
            return []

        def log(offset: int) -> Group:
            place = _checksum(f"{context.caller.name} {_page_of(part.url)} {offset}")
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
        # Two sessions of one client may each have been given another version.
        untold = takewhile(lambda other: "told" not in other, given)
        unsure = any(other != version for other in untold) if given else not page.cached
        return [Message("page_may_have_changed", url=part.url)] * unsure


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _page_of(url: str) -> str:
    address = page_address(url)
    return url if isinstance(address, PageFault) else address.page


def _chooses_passages(provider: str) -> bool:
    return provider in READERS and READERS[provider].takes_extract_options


class _WholePage(Cacheable[Page | FailedPage]):
    """A URL has its own cache entry and its own flight, whatever else was asked with it."""

    def __init__(self, url: str, reading: Reading, scope: str, *, continues: bool) -> None:
        self._url = url
        self._reading = reading
        self.fresh = reading.options.fresh
        self.scope = scope
        self.continues = continues

    async def run(self, context: Context) -> Page | FailedPage:
        return await self._reading.read(self._url)

    def identity(self) -> dict[str, Any]:
        options = self._reading.options
        fields = asdict(replace(options, fresh=False, timeout_seconds=None))
        fields["page"] = _page_of(self._url)
        fields["provider"] = options.provider and options.provider.lower()
        return {name: value for name, value in fields.items() if value}

    def max_age(self, result: Page | FailedPage) -> float | None:
        return result.max_age if isinstance(result, Page) else None

    def to_cache(self, result: Page | FailedPage, *, recording: bool) -> dict[str, Any] | None:
        """A page that failed may come the next time."""
        return vars(result) if isinstance(result, Page) else None

    def from_cache(self, stored: dict[str, Any], keys: KeySet) -> Page:
        bills = tuple(map(Bill.from_json, stored.get("bills", ())))
        return Page.model_validate(stored | {"bills": bills})

    def reused(self, result: Page | FailedPage, fetched_at: str) -> Page | FailedPage:
        marks = {"cached": True, "fetched_at": fetched_at}
        return result.model_copy(update=marks) if isinstance(result, Page) else result

    def missed(self, why: str) -> FailedPage:
        return FailedPage(url=self._url, message=why, cause=why)
