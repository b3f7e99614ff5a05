"""A search: choose the providers, fit the query to each one that is tried, and clean the answer.

With `provider = "all"`, every provider is asked at once, and their answers are merged.
"""

import asyncio
import re
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from searchpool.concurrency import cancel
from searchpool.config.schema import own_order
from searchpool.errors import RefusalError, SearchError
from searchpool.messages import Message
from searchpool.models import ALL_PROVIDERS, AttemptCode, SearchRequest, SearchResult
from searchpool.pool.cache import Wanted
from searchpool.pool.core import Pool
from searchpool.pool.failover import Failover, VendorCall
from searchpool.pool.failure import explain_failure, skip_notices, summary_of
from searchpool.pool.keys import KeyGroup, PooledKey
from searchpool.pool.request import Request, paid
from searchpool.pool.routing import (
    Order,
    groups_for,
    in_order,
    option_overrides,
    pinned_provider,
    without_private_domains,
)
from searchpool.providers import BUILT_IN
from searchpool.providers.base import AnyProvider, Credential, HttpReply, HttpRequest, Price
from searchpool.providers.settings import Settings
from searchpool.query.blocking import blocked_notices, is_within
from searchpool.query.dates import RANGE_DAYS
from searchpool.query.fit import Fitted, fit
from searchpool.query.provider import ProviderResults
from searchpool.query.request import ParsedRequest, understand
from searchpool.query.results import Cleaned, clean, fuse

_DEFAULTS = {"max_results": 5, "verbatim": False}
_DAY_WORDS = re.compile(r"(?i)today|tonight|yesterday|tomorrow|[今昨明][天日晚]")

# How long `all` waits for the slower providers once it has some results.
_SHORTEST_MERGE_WAIT = 2.0
_MERGE_WAIT_FOR_UNKNOWN_LATENCY = 5.0


class _Answer(NamedTuple):
    key: PooledKey
    found: ProviderResults
    fitted: Fitted
    cleaned: Cleaned


class Search(VendorCall[ProviderResults]):
    operation = "search"
    hedged = True

    def __init__(
        self,
        request: Request,
        asked: SearchRequest,
        groups: list[KeyGroup] | None = None,
        *,
        vendor_defaults: bool = False,
    ) -> None:
        """Raises a `SearchError` if the request is invalid, or no provider may serve it.

        With `vendor_defaults`, an option that nobody has set takes the vendor's default, not ours.
        """
        keys = request.keys
        self.request = request
        self.parsed = understand(asked, request.today)
        self.options = option_overrides(keys, asked)
        self._pinned = pinned_provider(keys, asked.provider)
        self.groups = groups or groups_for(request, self.parsed, self._pinned)
        if keys.private_domains and self.groups[0].name not in keys.private_domains:
            self.parsed = without_private_domains(keys, self.parsed)
        self._blocked = request.blocked
        if self._blocked:
            _refuse_if_blocked(request, self.parsed)
        self.logged_query = asked.query if keys.config.log_queries else None
        self._vendor_defaults = vendor_defaults
        self._without_guesses = False
        self._fitted: dict[KeyGroup, tuple[AnyProvider, Fitted]] = {}

    async def run(self, pool: Pool) -> SearchResult:
        settings = (group.provider.settings for group in self.groups)
        self.request.valid_today_only = is_dated(self.parsed, settings)
        if (self.parsed.request.provider or "").lower() == ALL_PROVIDERS:
            return await self._merge_all(pool)
        return await self._answer(Failover(pool, self.request, self, self.order()))

    def order(self) -> Order:
        """The groups that can apply every explicit filter themselves come before the others."""
        tiers = [self.groups]
        if len(self.groups) > 1 and self.parsed.has_explicit_filter:
            able = [group for group in self.groups if self._fit(group)[1].honours_request]
            tiers = [able, [group for group in self.groups if group not in able]]
        if self._pinned or len(self.groups) == 1:
            return in_order(tiers, ())
        config, language = self.request.keys.config, self.parsed.language
        first = (*config.language_priority.get(language or "", ()), *own_order(config))
        # A query whose language is not known is most likely in English.
        others = (
            names for code, names in config.language_priority.items() if code != (language or "en")
        )
        return in_order(tiers, first, set().union(*others))

    def price(self, group: KeyGroup) -> Price:
        provider, fitted = self._fit(group)
        return Price(provider.credits(fitted.query), provider.credit_price(fitted.query))

    def build(self, group: KeyGroup, credential: Credential) -> HttpRequest:
        provider, fitted = self._fit(group)
        return provider.search_request(fitted.query, credential)

    def read(self, group: KeyGroup, reply: HttpReply) -> ProviderResults:
        provider, fitted = self._fit(group)
        return provider.read_search(reply, fitted.query)

    def queries(self, group: KeyGroup) -> Sequence[str]:
        return [self._fit(group)[1].query.text]

    def _fit(self, group: KeyGroup) -> tuple[AnyProvider, Fitted]:
        """The group's provider with this request's options, and the query as it will be sent."""
        if group not in self._fitted:
            provider = group.provider
            if options := self.options.get(group.name):
                provider = provider.with_options(options)
            if self._vendor_defaults:
                provider = provider.with_vendor_defaults
            policy = provider.policy
            if self._blocked:
                excluded = (*policy.exclude_domains, *sorted(self._blocked))
                policy = replace(policy, exclude_domains=excluded)
            fitted = fit(
                self.parsed,
                policy,
                provider.capabilities,
                provider=group.name,
                snippet_chars=group.config.max_snippet_chars,
                relaxed=self._without_guesses,
            )
            self._fitted[group] = provider, fitted
        return self._fitted[group]

    async def _answer(self, failover: Failover[ProviderResults]) -> SearchResult:
        """If nothing is found, try without the guessed filters, and then with another provider."""
        notices = []
        answer = await self._ask(failover)
        if not answer.cleaned.sources and answer.fitted.guessed:
            notices.append(Message("guess_dropped"))
            self._without_guesses, self._fitted = True, {}
            answer = await self._ask(failover)
        found_nothing = None
        if _may_do_better_elsewhere(answer) and failover.leave_out(answer.key.group):
            try:
                if (second := await self._ask(failover)).cleaned.sources:
                    found_nothing, answer = answer.key.group.name, second
                    notices.append(Message("none_found", provider=found_nothing))
            except SearchError as error:
                batch = self.request.caller.batch
                if batch and error is batch.refusal:  # The batch stops, and later resumes here.
                    raise
                notices.append(Message("no_second_answer"))

        key, found, fitted, cleaned = answer
        attempts = tuple(failover.attempts)
        if key.group.in_chain:
            has_no_key = self.request.keys.snapshot.keyless
            notices.insert(0, Message("keyless" if has_no_key else "fell_back"))
        before = failover.passed_over(key)
        if skipped := [g for g in before if g.name != found_nothing and not g.in_chain]:
            notices += skip_notices(failover.obstacles(skipped), attempts)
        messages = (*notices, *fitted.notices, *cleaned.notices)
        return SearchResult(
            query=self.parsed.request.query,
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

    async def _ask(self, failover: Failover[ProviderResults]) -> _Answer:
        key, found = await failover.run()
        _, fitted = self._fit(key.group)
        blocked = self._blocked
        hits = [h for h in found.hits if not is_within(blocked, h.url)] if blocked else found.hits
        if dropped := len(found.hits) - len(hits):
            # The vendor's answer may rest on a page that the caller must not see.
            found.notices += blocked_notices(dropped, withheld=bool(found.answer))
            found.hits, found.answer = hits, None
        return _Answer(key, found, fitted, clean(found, fitted))

    async def _answer_or_error(
        self, failover: Failover[ProviderResults]
    ) -> SearchResult | SearchError:
        try:
            return await self._answer(failover)
        except SearchError as error:
            return error

    async def _merge_all(self, pool: Pool) -> SearchResult:
        failovers, waits, tasks = [], {}, {}
        for name in dict.fromkeys(group.name for group in self.groups):
            part = copy(self)
            part.optional, part.groups = True, [g for g in self.groups if g.name == name]
            failovers.append(failover := Failover(pool, self.request, part, part.order()))
            usual = pool.health.latency(failover.groups[0])
            waits[name] = usual.hedge_delay or _MERGE_WAIT_FOR_UNKNOWN_LATENCY
            tasks[name] = asyncio.create_task(Search._answer_or_error(part, failover))
        try:
            if self.request.caller.batch:  # A batch would rather wait than leave a provider out.
                await asyncio.wait(tasks.values())
            else:
                await _wait_for_enough(tasks, waits)
        finally:
            await cancel(tasks.values())

        attempts = tuple(attempt for failover in failovers for attempt in failover.attempts)
        results: dict[str, SearchResult] = {}
        notices: list[Message] = []
        for name, task in tasks.items():
            if task.cancelled():
                notices.append(Message("too_slow", provider=name))
            elif isinstance(outcome := task.result(), SearchError):
                notices.append(Message("left_out", why=summary_of(outcome)))
            else:
                results[name] = outcome
                notices += outcome.messages
        if not results:
            raise explain_failure([o for f in failovers for o in f.obstacles(f.groups)], attempts)

        rankings = {name: result.sources for name, result in results.items()}
        sources, truncated = fuse(rankings, self.parsed.request.max_results)
        messages = tuple(dict.fromkeys(notices))
        return SearchResult(
            query=self.parsed.request.query,
            answer=next((result.answer for result in results.values() if result.answer), None),
            provider=ALL_PROVIDERS,
            truncated=truncated or any(result.truncated for result in results.values()),
            sources=sources,
            notices=messages,
            attempts=attempts,
            cost=paid(attempts),
            bills=tuple(bill for result in results.values() for bill in result.bills),
            messages=messages,
        )


def wanted_search(asked: SearchRequest, *, vendor_defaults: bool = False) -> Wanted:
    """The search as the cache knows it, in which equal requests are spelled alike."""
    fields = {
        name: value
        for name in asked.model_fields_set - {"fresh"}
        if (value := getattr(asked, name)) not in (None, (), {}, _DEFAULTS.get(name))
    }
    if asked.provider:
        fields["provider"] = BUILT_IN.canonical(asked.provider) or asked.provider.lower()
    if vendor_defaults:
        fields["vendor_defaults"] = True
    return Wanted(SearchResult, fields, asked.fresh)


def is_dated(parsed: ParsedRequest, providers: Iterable[Settings]) -> bool:
    """Whether an answer is valid only on the day on which it was found."""
    return bool(
        parsed.request.time_range
        or parsed.intent.period
        or _DAY_WORDS.search(parsed.query)
        or any(settings.time_range in RANGE_DAYS for settings in providers)
    )


def _refuse_if_blocked(request: Request, parsed: ParsedRequest) -> None:
    limit = parsed.include_domains or (parsed.sites.include if parsed.sites else ())
    rules = [request.why_blocked(f"https://{domain.lstrip('.')}") for domain in limit]
    if rules and rules[0] and all(rules):
        raise RefusalError(403, Message("sentences", items=(rules[0],)))


def _may_do_better_elsewhere(answer: _Answer) -> bool:
    """Whether to ask another provider after an empty answer.

    It is no use if the filters exclude everything, or if another pool, which retries too, answered.
    """
    if answer.cleaned.sources or answer.key.group.provider.relays:
        return False
    return Message("all_excluded") not in answer.fitted.notices


async def _wait_for_enough(
    tasks: Mapping[str, asyncio.Task[SearchResult | SearchError]], waits: Mapping[str, float]
) -> None:
    """Wait for some sources, and for each other provider as long as it usually needs."""
    clock = asyncio.get_running_loop().time
    began = clock()
    while running := {name: task for name, task in tasks.items() if not task.done()}:
        outcomes = (task.result() for task in tasks.values() if task.done())
        timeout = None
        if any(isinstance(outcome, SearchResult) and outcome.sources for outcome in outcomes):
            longest = max(_SHORTEST_MERGE_WAIT, *(waits[name] for name in running))
            timeout = began + longest - clock()
        done, _ = await asyncio.wait(
            running.values(), timeout=timeout, return_when=asyncio.FIRST_COMPLETED
        )
        if not done:
            return
