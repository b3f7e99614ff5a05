"""Failover among page readers. Each URL goes down the list until one reader has its page.

URLs that reach the same vendors at the same moment share a call, as far as the vendor allows.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple, cast

from searchpool.concurrency import SingleFlight
from searchpool.config.proxies import proxy_for
from searchpool.config.schema import DIRECT_READER, Config, own_order
from searchpool.errors import ConfigError, SearchError
from searchpool.messages import Message, message_of, rewritten
from searchpool.models import ALL_PROVIDERS, Attempt, AttemptCode, Bill, FailedPage, Page
from searchpool.pool.balances import Balances
from searchpool.pool.core import Pool
from searchpool.pool.failover import Failover, VendorCall
from searchpool.pool.keys import KeyGroup
from searchpool.pool.request import AttemptRecord, Request
from searchpool.pool.routing import in_order
from searchpool.providers.base import (
    AttemptError,
    Credential,
    HttpReply,
    HttpRequest,
    PageQuery,
    PageResults,
    Price,
    Reader,
)
from searchpool.query.addresses import Address, exposure, may_hold_secret
from searchpool.query.blocking import is_within
from searchpool.query.pages import PageAddress, clean_page, page_address
from searchpool.query.provider import PageFault
from searchpool.reader.download import DirectReader, Visit
from searchpool.scheduling.health import Outcome, Owner

Order = Sequence[KeyGroup | None]
"""Readers, best first. None stands for `direct`, which has no keys."""

_DIRECT_SHARE = 1 / 3
"""The share of the time left that `direct` may take, if a vendor is still to be asked."""
_REPLY_SECONDS = 2
"""Extra time in which to answer, for a vendor that has used all its time on the pages."""


class Readers(NamedTuple):
    """What all fetches share."""

    pool: Pool
    balances: Balances
    direct: DirectReader


class _Answer(NamedTuple):
    provider: str
    found: Page | PageFault | SearchError
    used: Order
    """The readers that need not be asked again."""


class Reading:
    """The reading of one fetch's pages."""

    def __init__(
        self,
        readers: Readers,
        request: Request,
        order: Order,
        options: PageQuery,
        urls: Sequence[str],
    ) -> None:
        self.options = options
        self.attempts: list[Attempt] = []
        self._pool, self._balances, self._direct = readers
        self.request = request
        self._order = order
        self.urls = urls
        self._flights = SingleFlight()
        self._addresses: dict[str, list[Address]] = {}
        self._next_calls: dict[tuple[KeyGroup, ...], list[str]] = {}

    async def read(self, url: str) -> Page | FailedPage:
        if isinstance(address := page_address(url), PageFault):
            return failed_page(url, [], address.reason)
        file = address.file
        is_open = file and not (self.request.why_blocked(file.url) or self._is_private(address))
        if file and is_open and isinstance(page := await self._read(file), Page):
            return page
        return await self._read(address)

    async def _read(self, address: PageAddress) -> Page | FailedPage:
        """A page of which a part is missing is kept, in case the next reader gets no more of it."""
        url, readers, answers = address.url, list(self._order), list[_Answer]()
        visit, best = Visit(url, self.request.caller.one_host, self.request.why_blocked), None
        advice = Message("add_reader") if readers == [None] else None
        while readers:
            if self.request.time_left() <= 0:
                return best or failed_page(url, answers, Message("page_deadline"))
            if readers[0] is None:
                answer = await self._ask_direct(visit, last=len(readers) == 1)
            else:
                if not self._addresses:
                    await self._flights.share(self, self._look_up_hosts)
                reasons = {v: self._why_barred(address, visit, v) for v in filter(None, readers)}
                if any(reasons.values()):
                    readers = [reader for reader in readers if not (reader and reasons[reader])]
                    advice = next(filter(None, reasons.values()))
                    continue
                answer = await self._ask_vendors(address.sent, readers)
            if isinstance(page := answer.found, Page):
                if best and page.total_chars <= best.total_chars:
                    return best  # Each further reader would most likely be paid for the same.
                best = page.model_copy(update={"max_age": visit.max_age})
                if page.unread in (None, "unread_length"):
                    return best
            elif isinstance(page, PageFault) and page.final:
                return best or failed_page(url, [*answers, answer])
            answers.append(answer)
            readers = [reader for reader in readers if reader not in answer.used]
        return best or failed_page(url, answers, advice)

    def _why_barred(self, address: PageAddress, visit: Visit, vendor: KeyGroup) -> Message | None:
        """Why this vendor may not be sent the URL, if it may not."""
        if self._is_private(address):
            return Message("page_own_domain", host=address.host)
        host, answers = address.host, visit.addresses + self._addresses[address.host]
        found = exposure(host, answers, proxied=self._is_proxied(address, vendor))
        if found == "private":
            return Message("page_private", host=host)
        if (self.options.provider or ALL_PROVIDERS).lower() != ALL_PROVIDERS:
            return None
        on_purpose = Message("name_a_reader", provider=vendor.name)
        if found == "unknown":
            return Message("page_unknown_host", host=host, fix=on_purpose)
        return Message("page_secret", fix=on_purpose) if may_hold_secret(address.url) else None

    def _is_private(self, address: PageAddress) -> bool:
        return any(is_within(d, address.url) for d in self.request.keys.private_domains.values())

    async def _look_up_hosts(self) -> None:
        """Look up every URL's host at once, so that the URLs go on together and share a call."""
        pages = [each for each in map(page_address, self.urls) if isinstance(each, PageAddress)]
        hosts = list({each.host for page in pages for each in (page, page.file) if each})
        answers = await asyncio.gather(*map(self._pool.transport.look_up_briefly, hosts))
        self._addresses = dict(zip(hosts, answers, strict=True))

    def _is_proxied(self, address: PageAddress, vendor: KeyGroup) -> bool:
        """Whether a proxy, or a team's gateway, may be this machine's only way to the host."""
        snapshot = self.request.keys.snapshot
        with suppress(ConfigError):
            own = proxy_for(address.url, snapshot.config.direct.proxy, snapshot)
            vendors = proxy_for(f"https://{address.host}", vendor.provider.settings.proxy, snapshot)
            return bool(own or vendors or vendor.provider.relays)
        return False

    async def _ask_direct(self, visit: Visit, *, last: bool) -> _Answer:
        request, started_at = self.request, self._pool.shared.now()
        began, left = request.clock(), request.time_left()
        limit = request.keys.config.request_timeout_ms / 1000 or left
        seconds = min(limit, left if last else left * _DIRECT_SHARE)
        read = await self._direct.read(visit, request.keys.snapshot, seconds, request.deadline)
        found = clean_page(read, visit.url, DIRECT_READER)
        cause = found.reason if isinstance(found, PageFault) else ""
        # The record is stored and shown to other callers, so it must not name the site.
        detail = rewritten(cause, lambda _: "[site]", only=["host", "url"])
        code = AttemptCode.ERROR if cause else AttemptCode.OK
        record = AttemptRecord(
            operation=PageCall.operation,
            caller=request.caller.name,
            provider=DIRECT_READER,
            key_id=DIRECT_READER,
            outcome=Outcome(code, started_at, detail, owner="request" if cause else None),
            seconds=request.clock() - began,
        )
        self._pool.stats.attempted(request, record)
        self.attempts.append(record.as_attempt(cause))
        return _Answer(DIRECT_READER, _billed(found, record.bill), [None])

    async def _ask_vendors(self, url: str, readers: Order) -> _Answer:
        """Ask the vendors that come before `direct`, in a call that other URLs may join."""
        groups = tuple(filter(None, takewhile(bool, readers)))
        urls = self._next_calls.setdefault(groups, [])
        urls.append(url)
        if len(urls) == _reader(groups[0]).urls_per_call:
            del self._next_calls[groups]
        answers, _ = await self._flights.share(id(urls), partial(self._call, urls, groups))
        return answers[url]

    async def _call(self, urls: list[str], groups: tuple[KeyGroup, ...]) -> dict[str, _Answer]:
        """This starts one turn of the event loop after the first URL came, so the rest are in."""
        if self._next_calls.get(groups) is urls:
            del self._next_calls[groups]
        query = replace(self.options, urls=tuple(dict.fromkeys(urls)))
        able = [group for group in groups if _reader(group).urls_per_call >= len(query.urls)]
        await self._balances.prepare(able)
        config = self.request.keys.config
        order = in_order([able], (*config.fetch_priority, *own_order(config)))
        failover = Failover(self._pool, self.request, PageCall(query), order)
        try:
            key, results = await failover.run()
        except SearchError as error:
            self.attempts += failover.attempts
            return dict.fromkeys(urls, _Answer(able[0].name, error, able))

        found = {url: clean_page(results.pages[url], url, key.group.name) for url in query.urls}
        *attempts, last = failover.attempts
        if isinstance(fault := found[urls[0]], PageFault) and len(found) == 1:
            # The caller is shown a failed attempt, though the key is not blamed for it.
            last = last.record.as_attempt(fault.reason, AttemptCode.ERROR)
        self.attempts += [*attempts, last]
        called = {attempt.key_id for attempt in failover.attempts}
        used = [g for g in able if any(key.id in called for key in g.keys.values())]
        share = last.record.bill.share(sum(isinstance(page, Page) for page in found.values()) or 1)
        return {
            url: _Answer(key.group.name, _billed(page, share), used) for url, page in found.items()
        }


class PageCall(VendorCall[PageResults]):
    """One call that asks a vendor for some pages."""

    operation = "fetch"

    def __init__(self, query: PageQuery) -> None:
        self._query = query

    def price(self, group: KeyGroup) -> Price:
        return Price(_reader(group).page_credits(self._query), group.provider.page_credit_price())

    def build(self, group: KeyGroup, credential: Credential) -> HttpRequest:
        return _reader(group).page_request(self._query, credential)

    def read(self, group: KeyGroup, reply: HttpReply) -> PageResults:
        return _reader(group).read_pages(reply, self._query)

    def queries(self, group: KeyGroup) -> Sequence[str]:
        return [self._query.text or "", *(url.split("://")[-1] for url in self._query.urls)]

    def timeout(self, group: KeyGroup) -> float:
        """As long as the vendor needs, unless the settings set a timeout and the request none."""
        user_set = (
            group.provider.settings.request_timeout_ms is not None
            or "request_timeout_ms" in group.config.model_fields_set
        )
        if user_set and not self._query.timeout_seconds:
            return group.timeout
        return max(group.timeout, _reader(group).page_seconds(self._query) + _REPLY_SECONDS)

    def owner(self, error: AttemptError, group: KeyGroup) -> Owner:
        """A call that the vendor began and did not finish may only have met a slow page."""
        owner = super().owner(error, group)
        elsewhere = owner == "provider" and _reader(group).reads_on_another_host
        return "request" if error.billed or elsewhere else owner


def seconds_for_pages(query: PageQuery, config: Config) -> float:
    """The deadline for all readers together. A timeout that the caller asked for can extend it."""
    asked, usual = query.timeout_seconds, config.deadline_ms / 1000
    return max(usual, asked + _REPLY_SECONDS + config.max_wait_ms / 1000) if asked else usual


def _reader(group: KeyGroup) -> Reader:
    return cast("Reader", group.provider)


def _billed(found: Page | PageFault, bill: Bill) -> Page | PageFault:
    return found.model_copy(update={"bills": (bill,)}) if isinstance(found, Page) else found


def failed_page(url: str, answers: Sequence[_Answer], advice: str | None = None) -> FailedPage:
    """A failure whose message has what each reader said, and then the advice."""
    causes, reason, error = list[str](), None, None
    for provider, found, _ in answers:
        if isinstance(found, PageFault):
            reason = found.reason
            causes.append(Message("about", field=provider, why=reason))
        elif isinstance(found, SearchError):
            error = found
            causes.append(message_of(found))
    cause = Message("sentences", items=(*causes, *([advice] if advice else [])))
    return FailedPage(url=url, message=cause, cause=cause, reason=reason, error=error)
