"""The dry run of a batch: what it would search for, what that would cost, and how long it takes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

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
        self.seconds = 0.0
        self.first: str | None = None
        self._groups: dict[tuple[str, float], Tally] = defaultdict(Tally)
        self.tally: dict[str, Tally] = defaultdict(Tally)

    def add(self, request: SearchRequest, quotes: Sequence[Quote]) -> None:
        able = [quote for quote in quotes if self._affords(quote)]
        if not able:
            raise SearchError("The keys have too few credits left.")
        chosen = [min(able, key=self._next_start)]
        if (request.provider or "").lower() == ALL_PROVIDERS:
            providers = [quote.provider for quote in able]
            chosen = [able[providers.index(name)] for name in dict.fromkeys(providers)]
        for quote in chosen:
            self.first = self.first or f"{quote.provider}: {json_text(quote.query)}"
            self.seconds = max(self.seconds, self._next_start(quote))
            for tally in self._group(quote), self.tally[quote.provider]:
                tally.add(quote.credits, quote.cost)

    def _group(self, quote: Quote) -> Tally:
        # The rate tells a provider's keys from its anonymous tier.
        return self._groups[quote.provider, quote.per_second]

    def _affords(self, quote: Quote) -> bool:
        left = math.inf if quote.credits_left is None else quote.credits_left
        return self._group(quote).credits + quote.credits <= left

    def _next_start(self, quote: Quote) -> float:
        """How many seconds into the run the group's rate limit would allow one more search."""
        return max(0, self._group(quote).answered + 1 - quote.burst) / quote.per_second


async def show_plan(
    engine: Engine, worklist: Worklist, max_credits: float | None, has_cache: bool
) -> bool:
    """Print the plan, and return whether every line could be answered."""
    plan, refusals = Plan(), Counter[str]()
    wrong = distinct = cached = 0
    await engine.status()  # This loads the balances that the quotes report.
    for line in worklist.lines():
        if line.problem:
            wrong += 1
            warn(line.problem, label=f"Line {line.number}")
            continue
        distinct += 1
        request = parse_request(line.request)
        if has_cache and await engine.is_cached(request):
            cached += 1
        elif engine.cache_only:
            refusals["They are not in the cache, and only the cache may answer."] += 1
        else:
            try:
                plan.add(request, engine.quote(request))
            except SearchError as error:
                refusals[error.message] += 1

    counts = {
        "already answered": worklist.answered,
        "wrong": wrong,
        "repeated": worklist.pending - wrong - distinct,
    }
    others = "".join(f"{count:,} {kind}, " for kind, count in counts.items() if count)
    say(f"Lines: {worklist.answered + worklist.pending:,}. {others}{distinct:,} distinct.")
    say(f"Cached: {cached:,}. To search: {distinct - cached:,}.")
    for share in shares(plan.tally):
        say(share, indent=2)
    if plan.first:
        say(f"Time: about {duration(max(1, plan.seconds))} at the keys' rates.")
        say(f"First query, as sent to {plan.first}")
    if refusals:
        warn(f"{refusals.total():,} of these would not be answered. {next(iter(refusals))}")
    if max_credits is not None and max_credits < sum(t.credits for t in plan.tally.values()):
        warn("--max-credits would stop the run before its end.")
    say("Nothing was sent or spent.")
    return not (wrong or refusals)


def shares(by_provider: Mapping[str, Tally]) -> Iterator[str]:
    """One line for each provider, with its share of the searches and what they cost."""
    searches = sum(tally.answered for tally in by_provider.values()) or 1
    for name, tally in by_provider.items():
        count = f"{tally.answered:,} search{'' if tally.answered == 1 else 'es'}"
        yield f"{name}: {count} ({tally.answered / searches:.0%}), {format_spend(tally)}"
