"""One small call with a key, or with each, whatever its health. The outcome counts."""

import asyncio

from searchpool.errors import CredentialMissingError, UnavailableError
from searchpool.models import Attempt, AttemptCode, SearchRequest
from searchpool.pool.failure import untried
from searchpool.pool.keys import PooledKey
from searchpool.pool.operations.base import Context, Operation
from searchpool.pool.operations.page_call import PageCall, seconds_for_all
from searchpool.pool.operations.search import SearchCall
from searchpool.providers.base import PageQuery
from searchpool.query.request import understand

_TESTS_AT_ONCE = 8
_PAGE = PageQuery(("https://example.com/",), timeout_seconds=10)


class KeyTest(Operation[list[Attempt]]):
    def __init__(self, key_id: str | None) -> None:
        self._key_id = key_id

    async def run(self, context: Context) -> list[Attempt]:
        attempts = await self._attempts(context)
        passed = [context.keys.find(a.key_id) for a in attempts if a.code is AttemptCode.OK]
        await context.services.after_tests(passed)
        return attempts

    async def _attempts(self, context: Context) -> list[Attempt]:
        """Of several keys, one that cannot be tried says why."""
        keys, slots = context.keys, asyncio.Semaphore(_TESTS_AT_ONCE)
        if self._key_id is not None:
            return [await _try(context, keys.find(self._key_id))]
        if not keys.groups:
            raise CredentialMissingError("No key is in use. To add one, run: searchpool keys add")

        async def tried(key: PooledKey) -> Attempt:
            try:
                async with slots:
                    return await _try(context, key)
            except UnavailableError as error:
                why = f"Not tried: {error.message}"
                return untried(key.group, key.id, AttemptCode.CANCELLED, why)

        broken = [untried(g, k.id, k.code, k.message) for g in keys.groups for k in g.broken_keys]
        return [*await asyncio.gather(*map(tried, keys.by_id.values())), *broken]


async def _try(context: Context, key: PooledKey) -> Attempt:
    if not key.group.provider.searches:  # Any verdict on a page shows that the tier answers.
        read = PageCall(_PAGE, seconds_for_all(_PAGE, context.keys.config))
        return await context.failover(read, [[key.group]]).try_key(key)
    request = SearchRequest(query="weather", max_results=1, include_answer=False, verbatim=True)
    cheapest = {key.group.name: dict(key.group.provider.cheapest_options)}
    call = SearchCall(context, understand(request, context.today), cheapest)
    return await call.failover([key.group]).try_key(key)
