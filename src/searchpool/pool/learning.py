"""Learns an account's real rate from the log of attempts, which holds every process's calls."""

import asyncio
from functools import partial

from searchpool.models import AttemptCode
from searchpool.pool.history import PROMPT_SECONDS, History
from searchpool.pool.keys import PooledKey
from searchpool.scheduling.health import Health
from searchpool.scheduling.rate import LONGEST_WINDOW, LearnedRate, Refusals, after_refusals
from searchpool.state.shared import PACE, SharedState


class RateLearner:
    def __init__(self, shared: SharedState, history: History) -> None:
        self._shared = shared
        self._history = history

    async def learn(self, key: PooledKey, limited: Health) -> None:
        """Once the run of 429s that left the key so `limited` is over."""
        if not limited.began:  # It was only held for a header, or by release 0.1.0.
            return
        ids = {other.id for other in key.account_keys}
        calls = await self._history.calls(ids, since=limited.began - LONGEST_WINDOW)
        refused = [start for start, code in calls if code == AttemptCode.RATE_LIMIT]
        # A stalled process reads a refusal late, and that time was no part of the vendor's window.
        late = max(0.0, limited.since - max(refused, default=limited.since) - PROMPT_SECONDS)
        refusals = Refusals(
            limited.began,
            limited.since,
            limited.retry_at,
            refused=len(refused),
            answered=[start + late for start, code in calls if code != AttemptCode.RATE_LIMIT],
            stated_rate=limited.rate,
        )
        text, now = self._shared.record(key.rate_record), self._shared.now()
        before, stated = LearnedRate.decode(text), key.account.limit
        if refusals.began < before.at <= now:  # Another call came first.
            return
        learned = after_refusals(before, stated, refusals)
        await self._shared.update(
            key.rate_record, lambda found: learned.encode() if found == text else found
        )
        # A burst on top of a steady crowd would be refused, so the bucket starts empty. But those
        # who were told a vendor's own wait may all come back then, and the first time they can.
        trusted = limited.told and not before.limit(stated, refusals.began)
        limit = learned.limit(stated, now)
        if trusted or not limit:
            return
        if now < max(limited.until, learned.at + limit.burst * limit.interval):
            take = partial(self._shared.book, PACE + key.rate_record, limit, limit.interval / 2, 0)
            await asyncio.gather(*(take() for _ in range(limit.burst)))
