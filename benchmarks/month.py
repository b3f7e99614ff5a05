"""A month on free tiers, played on a fake clock: what is billed, and how much is left unused.

    python -m benchmarks.month

The keys are three free Tavily keys, of which one is on pay-as-you-go, and one each for Exa, Doubao
and Brave. Bursts in English and Chinese ask for more than these include. The bills are those of
the simulated vendors. Takes about a minute, and exits with 1 if a target is missed.
"""

import asyncio
import math
import random
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from searchpool import SearchError
from tests.support.market import Market, billed
from tests.support.world import FakeTimeLoop, elapsed

DAYS, SEARCHES, CHINESE_SHARE = 31, 4800, 0.25
A_SEARCH = {"tavily": 2, "exa": 0.007, "doubao": 1, "brave": 1}


async def play(home: Path, largest: int, **settings: object) -> tuple[int, float, float, int]:
    """Returns the searches asked; the share of included ones used before the first refusal, and
    before the first bill; and the searches billed."""
    market, dice = Market(home, datetime(2026, 5, 1, tzinfo=UTC).timestamp()), random.Random(0)
    sim = market.sim
    keys = {
        "tavily": [
            sim.tavily.add_key(credits=1000, paygo=paygo, rpm=100) for paygo in (5000, None, None)
        ],
        "exa": [sim.exa.add_key(credits=10, qps=10)],
        "doubao": [sim.doubao.add_key(credits=500, paygo=math.inf, qps=5)],
        "brave": [sim.brave.add_key(credits=1000, paygo=math.inf, qps=50)],
    }
    each = [(key, A_SEARCH[name]) for name in keys for key in keys[name]]
    included = sum(key.account.credits / price for key, price in each)
    shares, asked = {}, 0

    def note(event: str) -> None:
        used = sum(min(key.account.used, key.account.credits) / price for key, price in each)
        shares.setdefault(event, used / included)

    def on_call(_: object) -> float:
        if any(billed(key) for key, _ in each):
            note("bill")
        return dice.uniform(0.3, 0.9)

    async def search(query: str) -> None:
        try:
            await pool.search(query)
        except SearchError:
            note("refusal")

    for name in keys:
        sim[name].latency = on_call
    async with market.pool(**keys, language_priority={"zh": ["doubao"]}, **settings) as pool:
        for at in sorted(
            dice.uniform(0, DAYS * 86_400 - 60) for _ in range(2 * SEARCHES // (largest + 1))
        ):
            await asyncio.sleep(at - elapsed())
            size, topic = (
                dice.randint(1, largest),
                "潮汐" if dice.random() < CHINESE_SHARE else "tides",
            )
            await asyncio.gather(*(search(f"{topic} {asked + n}") for n in range(size)))
            asked += size
    paid = round(sum(billed(key) / price for key, price in each))
    return asked, shares.get("refusal", math.nan), shares.get("bill", math.nan), paid


def run(largest: int, **settings: object) -> tuple[int, float, float, int]:
    with tempfile.TemporaryDirectory() as home, asyncio.Runner(loop_factory=FakeTimeLoop) as loop:
        return loop.run(play(Path(home), largest, **settings))


def main() -> bool:
    asked, at_refusal, _, never_paid = run(30, max_monthly_cost=0)
    print(
        f"Never pay, bursts of up to 30: of {asked} searches, {never_paid} were billed (target: 0)."
    )
    print(f"  {at_refusal:.2%} of the included ones were used before the first refusal (98%).")
    # Doubao serves 10 searches within the 2 s that one waits before it pays. More are paid for.
    for largest, target in (30, "no target"), (10, "99.9%"):
        asked, _, at_bill, paid = run(largest)
        print(f"Default settings, bursts of up to {largest}: of {asked}, {paid} were billed.")
        print(f"  {at_bill:.2%} of the included ones were used before the first bill ({target}).")
    return never_paid == 0 and at_refusal >= 0.98 and at_bill >= 0.999


if __name__ == "__main__":
    sys.exit(not main())
