"""The dry run of a batch: what it would search for, what that would cost, and how long it takes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from searchpool.cli.batch.journal import Worklist
from searchpool.cli.terminal import json_text, say, warn
from searchpool.errors import SearchError
from searchpool.messages import duration
from searchpool.models import ALL_PROVIDERS, SearchRequest, Tally, format_spend
from searchpool.pool.engine import Engine
from searchpool.pool.status import Quote
from searchpool.query.request import parse_request


class Plan:
    """Simulates a batch, in which each search goes to the first provider that has a free slot."""

    def __init__(self) -> None:
        self.distinct = self.cached = self.unserved = 0
        self.seconds = 0.0
        self.first: str | None = None
        self.problem: str | None = None
        self._groups: dict[tuple[str, float], Tally] = defaultdict(Tally)
        self.tally: dict[str, Tally] = defaultdict(Tally)

    def add(self, request: SearchRequest, quotes: Sequence[Quote]) -> None:
        able = [quote for quote in quotes if self._affords(quote)]
        if not able:
            self.refuse("The keys have too few credits left.")
            return
        merged = (request.provider or "").lower() == ALL_PROVIDERS
        for quote in _first_of_each_provider(able) if merged else [min(able, key=self._next_start)]:
            self.first = self.first or f"{quote.provider}: {json_text(quote.query)}"
            self.seconds = max(self.seconds, self._next_start(quote))
            for tally in self._group(quote), self.tally[quote.provider]:
                tally.add(quote.credits, quote.cost)

    def refuse(self, why: str) -> None:
        self.unserved += 1
        self.problem = self.problem or why

    def _group(self, quote: Quote) -> Tally:
        # The rate tells a provider's keys from its anonymous tier.
        return self._groups[quote.provider, quote.per_second]

    def _affords(self, quote: Quote) -> bool:
        left = math.inf if quote.credits_left is None else quote.credits_left
        return self._group(quote).credits + quote.credits <= left

    def _next_start(self, quote: Quote) -> float:
        """How many seconds into the run the group's rate limit would allow one more search."""
        return max(0, self._group(quote).answered + 1 - quote.burst) / quote.per_second


async def plan_batch(engine: Engine, worklist: Worklist, *, has_cache: bool) -> Plan:
    plan = Plan()
    await engine.status()  # This loads the balances that the quotes report.
    for request in map(parse_request, worklist.requests()):
        plan.distinct += 1
        if has_cache and await engine.is_cached(request):
            plan.cached += 1
        elif engine.cache_only:
            plan.refuse("They are not in the cache, and only the cache may answer.")
        else:
            try:
                plan.add(request, engine.quote(request))
            except SearchError as error:
                plan.refuse(error.message)
    return plan


def show_plan(plan: Plan, worklist: Worklist, max_credits: float | None) -> bool:
    """Print the plan, and return whether every line could be answered."""
    wrong = 0
    for line in worklist.lines():
        if line.problem:
            wrong += 1
            warn(line.problem, label=f"Line {line.number}")
    counts = {
        "already answered": worklist.answered,
        "wrong": wrong,
        "repeated": worklist.pending - wrong - plan.distinct,
    }
    others = "".join(f"{count:,} {kind}, " for kind, count in counts.items() if count)
    say(f"Lines: {worklist.answered + worklist.pending:,}. {others}{plan.distinct:,} distinct.")
    say(f"Cached: {plan.cached:,}. To search: {plan.distinct - plan.cached:,}.")
    for share in shares(plan.tally):
        say(share, indent=2)
    if plan.first:
        say(f"Time: about {duration(max(1, plan.seconds))} at the keys' rates.")
        say(f"First query, as sent to {plan.first}")
    if plan.unserved:
        warn(f"{plan.unserved:,} of these would not be answered. {plan.problem}")
    if max_credits is not None and max_credits < sum(t.credits for t in plan.tally.values()):
        warn("--max-credits would stop the run before its end.")
    say("Nothing was sent or spent.")
    return not (wrong or plan.unserved)


def shares(by_provider: Mapping[str, Tally]) -> Iterator[str]:
    """One line for each provider, with its share of the searches and what they cost."""
    searches = sum(tally.answered for tally in by_provider.values()) or 1
    for name, tally in by_provider.items():
        count = f"{tally.answered:,} search{'' if tally.answered == 1 else 'es'}"
        yield f"{name}: {count} ({tally.answered / searches:.0%}), {format_spend(tally)}"


def _first_of_each_provider(quotes: Iterable[Quote]) -> Iterator[Quote]:
    seen = set()
    for quote in quotes:
        if quote.provider not in seen:
            seen.add(quote.provider)
            yield quote
