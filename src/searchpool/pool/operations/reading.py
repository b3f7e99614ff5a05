"""Failover among readers. Each URL goes down the list by itself, until one reader has its page.

URLs that reach the same vendors at the same moment share a call, as far as the vendor allows.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from searchpool.config.proxies import proxy_for
from searchpool.config.schema import DIRECT_READER
from searchpool.errors import ConfigError, SearchError
from searchpool.messages import Message, message_of, rewritten
from searchpool.models import ALL_PROVIDERS, Attempt, AttemptCode, Bill, FailedPage, Page
from searchpool.pool.keys import KeyGroup
from searchpool.pool.operations.base import Context
from searchpool.pool.operations.page_call import PageCall, reader_of, seconds_for_all
from searchpool.pool.request import AttemptRecord
from searchpool.providers.base import PageQuery
from searchpool.query.addresses import Address, exposure, may_hold_secret
from searchpool.query.pages import PageAddress, clean_page, page_address
from searchpool.query.provider import PageFault
from searchpool.reader.download import Visit
from searchpool.scheduling.health import Outcome
from searchpool.transport import running_clock

Readers = Sequence[KeyGroup | None]
"""Best first. None stands for `direct`."""

_DIRECT_SHARE = 1 / 3
"""Of the time left, what `direct` may take while a vendor waits its turn."""


class _Answer(NamedTuple):
    provider: str
    found: Page | PageFault | SearchError
    used: Readers
    """Those that need not be asked again."""


class Reading:
    """The pages of one fetch."""

    def __init__(
        self,
        context: Context,
        readers: Readers,
        options: PageQuery,
        urls: Sequence[str],
        *,
        one_host: bool,
    ) -> None:
        self.options = options
        self.attempts: list[Attempt] = []
        self._context = context
        self._readers = readers
        self._urls = urls
        self._one_host = one_host
        self._clock = running_clock().time
        self._ends_at = self._clock() + seconds_for_all(options, context.keys.config)
        self._addresses: dict[str, list[Address]] = {}
        self._next_calls: dict[tuple[KeyGroup, ...], list[str]] = {}

    async def read(self, url: str) -> Page | FailedPage:
        if isinstance(address := page_address(url), PageFault):
            return _failed(url, [], address.reason)
        readers, answers = list(self._readers), list[_Answer]()
        visit = Visit(address.url, self._one_host)
        advice = Message("add_reader") if readers == [None] else None
        while readers:
            if self._clock() >= self._ends_at:
                return _failed(url, answers, Message("page_deadline"))
            if readers[0] is None:
                answer = await self._ask_direct(visit, last=len(readers) == 1)
            else:
                if not self._addresses:
                    await self._context.services.flights.share(self, self._look_up_hosts)
                if barred := self._barred(address, visit, readers):
                    readers = [reader for reader in readers if reader not in barred]
                    advice = next(iter(barred.values()))
                    continue
                answer = await self._ask_vendors(address.sent, readers)
            if isinstance(answer.found, Page):
                return answer.found.model_copy(update={"max_age": visit.max_age})
            answers.append(answer)
            if isinstance(answer.found, PageFault) and answer.found.final:
                return _failed(url, answers)
            readers = [reader for reader in readers if reader not in answer.used]
        return _failed(url, answers, advice)

    def _barred(
        self, address: PageAddress, visit: Visit, readers: Readers
    ) -> dict[KeyGroup, Message]:
        """The vendors that may not be sent this URL, each with the reason."""
        reasons = {
            vendor: self._why_not(address, visit, vendor) for vendor in filter(None, readers)
        }
        return {vendor: why for vendor, why in reasons.items() if why}

    def _why_not(self, address: PageAddress, visit: Visit, vendor: KeyGroup) -> Message | None:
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

    async def _look_up_hosts(self) -> None:
        """All at once, so that the URLs go on together and can share a call."""
        addresses = map(page_address, self._urls)
        hosts = list({each.host for each in addresses if not isinstance(each, PageFault)})
        answers = await asyncio.gather(*map(self._context.services.glance_at, hosts))
        self._addresses = dict(zip(hosts, answers, strict=True))

    def _is_proxied(self, address: PageAddress, vendor: KeyGroup) -> bool:
        """Whether a proxy, or a team's gateway, may be this machine's only way to the host."""
        snapshot = self._context.keys.snapshot
        with suppress(ConfigError):
            own = proxy_for(address.url, snapshot.config.direct.proxy, snapshot)
            vendors = proxy_for(f"https://{address.host}", vendor.provider.settings.proxy, snapshot)
            return bool(own or vendors or vendor.provider.relays)
        return False

    async def _ask_direct(self, visit: Visit, *, last: bool) -> _Answer:
        context, began = self._context, self._clock()
        started_at, left = context.services.now(), self._ends_at - began
        limit = context.keys.config.request_timeout_ms / 1000 or left
        seconds = min(limit, left if last else left * _DIRECT_SHARE)
        reader = context.services.direct()
        read = await reader.read(visit, context.keys.snapshot, seconds, self._ends_at)
        found = clean_page(read, visit.url, DIRECT_READER)
        cause = found.reason if isinstance(found, PageFault) else ""
        # The record is stored, and shown to other callers.
        detail = rewritten(cause, lambda _: "[site]", only=["host", "url"])
        code = AttemptCode.ERROR if cause else AttemptCode.OK
        record = AttemptRecord(
            operation=PageCall.operation,
            caller=context.caller.name,
            provider=DIRECT_READER,
            key_id=DIRECT_READER,
            fingerprint=DIRECT_READER,
            outcome=Outcome(code, started_at, detail, owner="request" if cause else None),
            seconds=self._clock() - began,
        )
        context.services.note(record)
        self.attempts.append(record.as_attempt(cause))
        return _Answer(DIRECT_READER, _billed(found, record.bill), [None])

    async def _ask_vendors(self, url: str, readers: Readers) -> _Answer:
        groups = tuple(filter(None, takewhile(bool, readers)))
        urls = self._next_calls.setdefault(groups, [])
        urls.append(url)
        if len(urls) == reader_of(groups[0]).urls_per_call:
            del self._next_calls[groups]
        answers, _ = await self._context.services.flights.share(
            id(urls), partial(self._call, urls, groups)
        )
        return answers[url]

    async def _call(self, urls: list[str], groups: tuple[KeyGroup, ...]) -> dict[str, _Answer]:
        """It starts a turn of the event loop after its first URL came, by when the others have."""
        if self._next_calls.get(groups) is urls:
            del self._next_calls[groups]
        query = replace(self.options, urls=tuple(dict.fromkeys(urls)))
        able = [group for group in groups if reader_of(group).urls_per_call >= len(query.urls)]
        self._context.services.refresh_usage(able)
        failover = self._context.failover(PageCall(query, self._ends_at - self._clock()), [able])
        try:
            key, results = await failover.run()
        except SearchError as error:
            self.attempts += failover.attempts
            return dict.fromkeys(urls, _Answer(able[0].name, error, able))

        found = {url: clean_page(results.pages[url], url, key.group.name) for url in query.urls}
        *attempts, last = failover.attempts
        if isinstance(fault := found[urls[0]], PageFault) and len(found) == 1:
            last = last.record.as_attempt(fault.reason, AttemptCode.ERROR)  # But the key is well.
        self.attempts += [*attempts, last]
        called = {attempt.key_id for attempt in failover.attempts}
        used = [g for g in able if any(key.id in called for key in g.keys.values())]
        share = last.record.bill.share(sum(isinstance(page, Page) for page in found.values()) or 1)
        return {
            url: _Answer(key.group.name, _billed(page, share), used) for url, page in found.items()
        }


def _billed(found: Page | PageFault, bill: Bill) -> Page | PageFault:
    return found.model_copy(update={"bills": (bill,)}) if isinstance(found, Page) else found


def _failed(url: str, answers: Sequence[_Answer], also: str | None = None) -> FailedPage:
    """With what each reader said, and then `also`."""
    causes, reason, error = list[str](), None, None
    for provider, found, _ in answers:
        if isinstance(found, PageFault):
            reason = found.reason
            causes.append(Message("about", field=provider, why=reason))
        elif isinstance(found, SearchError):
            error = found
            causes.append(message_of(found))
    cause = Message("sentences", items=(*causes, *([also] if also else [])))
    return FailedPage(url=url, message=cause, cause=cause, reason=reason, error=error)
