"""A search: fit it to each provider tried, clean the answer, and try again if that is empty."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from searchpool.errors import InvalidRequestError, SearchError
from searchpool.messages import Message, from_data, to_data
from searchpool.models import AttemptCode, Bill, SearchRequest, SearchResult
from searchpool.pool.failover import Failover, VendorCall
from searchpool.pool.failure import skip_notices
from searchpool.pool.keys import KeyGroup, KeySet, PooledKey
from searchpool.pool.operations.base import Cacheable, Context
from searchpool.pool.request import paid
from searchpool.pool.routing import Overrides, eligible_groups, option_overrides, pinned_provider
from searchpool.providers import canonical_name
from searchpool.providers.base import AnyProvider, Credential, HttpReply, HttpRequest
from searchpool.providers.settings import Settings
from searchpool.query.dates import RANGE_DAYS
from searchpool.query.fit import Fitted, fit
from searchpool.query.provider import ProviderResults
from searchpool.query.request import ParsedRequest, understand
from searchpool.query.results import Cleaned, clean

_DEFAULTS = {"max_results": 5, "verbatim": False}
_DAY_WORDS = re.compile(r"(?i)today|tonight|yesterday|tomorrow|[今昨明][天日晚]")


class Search(Cacheable[SearchResult]):
    is_search = True
    name = "search"
    vendor_defaults = False
    """Where neither request nor settings choose, the vendor's default holds, and not ours."""

    def __init__(self, request: SearchRequest) -> None:
        self.request = request
        self.fresh = request.fresh

    def identity(self) -> dict[str, Any]:
        request = self.request
        fields = {
            name: value
            for name in request.model_fields_set - {"fresh"}
            if (value := getattr(request, name)) not in (None, (), {}, _DEFAULTS.get(name))
        }
        if request.provider:
            fields["provider"] = canonical_name(request.provider) or request.provider.lower()
        if self.vendor_defaults:
            fields["vendor_defaults"] = True
        return fields

    def to_cache(self, result: SearchResult, *, recording: bool) -> dict[str, Any] | None:
        if not (result.sources or recording):
            return None
        sources, messages = [*map(vars, result.sources)], to_data(result.messages)
        own = {"sources": sources, "messages": messages, "attempts": (), "cost": None}
        return vars(result) | own

    def from_cache(self, stored: dict[str, Any], keys: KeySet) -> SearchResult:
        messages = tuple(map(from_data, stored["messages"], stored["notices"]))
        if not keys.snapshot.keyless:
            messages = tuple(m for m in messages if getattr(m, "code", "") != "keyless")
        bills = tuple(map(Bill.from_json, stored.get("bills", ())))
        own = {"notices": messages, "messages": messages, "bills": bills}
        return SearchResult.model_validate(stored | own)

    def reused(self, result: SearchResult, fetched_at: str) -> SearchResult:
        marks = {"cached": True, "fetched_at": fetched_at, "attempts": (), "cost": None}
        return result.model_copy(update=marks)

    def missed(self, why: str) -> SearchResult:
        raise InvalidRequestError(why)

    def route(self, context: Context) -> tuple[ParsedRequest, Overrides, list[KeyGroup]]:
        parsed, overrides = understand(self.request, context.today), option_overrides(self.request)
        pinned = pinned_provider(context.keys, self.request.provider)
        return parsed, overrides, eligible_groups(context.keys, pinned, parsed.language)

    async def run(self, context: Context) -> SearchResult:
        parsed, overrides, groups = self.route(context)
        context.services.refresh_usage(groups)
        self.dated = is_dated(parsed, (group.provider.settings for group in groups))
        return await self._answer(context, parsed, overrides, groups)

    async def _answer(
        self, context: Context, parsed: ParsedRequest, overrides: Overrides, groups: list[KeyGroup]
    ) -> SearchResult:
        call = SearchCall(context, parsed, overrides, self.vendor_defaults)
        return await call.answer(call.failover(groups))


def is_dated(parsed: ParsedRequest, providers: Iterable[Settings]) -> bool:
    """Whether an answer holds only for the day on which it was found."""
    return bool(
        parsed.request.time_range
        or parsed.intent.period
        or _DAY_WORDS.search(parsed.query)
        or any(settings.time_range in RANGE_DAYS for settings in providers)
    )


class _Answer(NamedTuple):
    key: PooledKey
    found: ProviderResults
    fitted: Fitted
    cleaned: Cleaned


class SearchCall(VendorCall[ProviderResults]):
    """One search over some groups, answered by one of them."""

    operation = "search"
    hedged = True

    def __init__(
        self,
        context: Context,
        parsed: ParsedRequest,
        overrides: Overrides,
        vendor_defaults: bool = False,
    ) -> None:
        self.logged_query = parsed.request.query if context.keys.config.log_queries else None
        self._context = context
        self._parsed = parsed
        self._overrides = overrides
        self._vendor_defaults = vendor_defaults
        self._relaxed = False
        self._prepared: dict[KeyGroup, tuple[AnyProvider, Fitted]] = {}

    def failover(self, groups: list[KeyGroup]) -> Failover[ProviderResults]:
        return self._context.failover(self, self.tiers(groups))

    def tiers(self, groups: list[KeyGroup]) -> list[list[KeyGroup]]:
        """Those that can apply every explicit filter themselves go first."""
        tiers = [groups]
        if len(groups) > 1 and self._parsed.has_explicit_filter:
            able = [group for group in groups if self._prepare(group)[1].honours_request]
            tiers = [able, [group for group in groups if group not in able]]
        return tiers

    async def answer(self, failover: Failover[ProviderResults]) -> SearchResult:
        notices = [Message("keyless")] if self._context.keys.snapshot.keyless else []
        answer = await self._ask(failover)
        if not answer.cleaned.sources and answer.fitted.guessed:
            notices.append(Message("guess_dropped"))
            self._relaxed = True
            self._prepared.clear()
            answer = await self._ask(failover)
        empty = None
        if _may_do_better_elsewhere(answer) and failover.leave_out(answer.key.group.name):
            try:
                if (second := await self._ask(failover)).cleaned.sources:
                    empty, answer = answer.key.group.name, second
                    notices.append(Message("none_found", provider=empty))
            except SearchError as error:
                budget = self._context.caller.budget
                if budget and error is budget.refusal:  # The batch stops, and resumes this line.
                    raise
                notices.append(Message("no_second_answer"))

        key, found, fitted, cleaned = answer
        attempts = tuple(failover.attempts)
        if passed_over := [group for group in failover.passed_over(key) if group.name != empty]:
            notices += skip_notices(failover.obstacles(passed_over), attempts)
        messages = (*notices, *fitted.notices, *cleaned.notices)
        return SearchResult(
            query=self._parsed.request.query,
            answer=cleaned.answer,
            provider=key.group.name,
            key_id=key.id,
            truncated=cleaned.truncated,
            sources=cleaned.sources,
            notices=messages,
            attempts=attempts,
            cost=paid(attempts),
            bills=tuple([a.record.bill for a in attempts if a.code is AttemptCode.OK]),
            extras=found.extras,
            messages=messages,
        )

    def price(self, group: KeyGroup) -> float:
        provider, fitted = self._prepare(group)
        return provider.credits(fitted.query)

    def credit_price(self, group: KeyGroup) -> float | None:
        provider, fitted = self._prepare(group)
        return provider.credit_price(fitted.query)

    def build(self, group: KeyGroup, credential: Credential) -> HttpRequest:
        provider, fitted = self._prepare(group)
        return provider.search_request(fitted.query, credential)

    def read(self, group: KeyGroup, reply: HttpReply) -> ProviderResults:
        provider, fitted = self._prepare(group)
        return provider.read_search(reply, fitted.query)

    def queries(self, group: KeyGroup) -> Sequence[str]:
        return [self._prepare(group)[1].query.text]

    async def _ask(self, failover: Failover[ProviderResults]) -> _Answer:
        key, found = await failover.run()
        _, fitted = self._prepare(key.group)
        return _Answer(key, found, fitted, clean(found, fitted))

    def _prepare(self, group: KeyGroup) -> tuple[AnyProvider, Fitted]:
        if group not in self._prepared:
            provider = group.provider
            if options := self._overrides.get(group.name):
                provider = provider.with_options(options)
            if self._vendor_defaults:
                provider = provider.with_vendor_defaults
            fitted = fit(
                self._parsed,
                provider.policy,
                provider.capabilities,
                provider=group.name,
                snippet_chars=group.config.max_snippet_chars,
                relaxed=self._relaxed,
            )
            self._prepared[group] = provider, fitted
        return self._prepared[group]


def _may_do_better_elsewhere(answer: _Answer) -> bool:
    """Another pool has already asked a second provider."""
    hopeless = Message("all_excluded") in answer.fitted.notices
    return not (answer.cleaned.sources or hopeless or answer.key.group.provider.relays)
