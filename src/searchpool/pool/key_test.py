"""Testing keys: one small call with each, whatever its health. Its outcome counts as usual."""

import asyncio
from dataclasses import replace

from searchpool.errors import CredentialMissingError, UnavailableError
from searchpool.models import Attempt, AttemptCode, SearchRequest
from searchpool.pool.balances import Balances
from searchpool.pool.core import Pool
from searchpool.pool.failover import Failover
from searchpool.pool.failure import untried
from searchpool.pool.keys import PooledKey
from searchpool.pool.readers import PageCall, seconds_for_pages
from searchpool.pool.request import Request
from searchpool.pool.routing import Order
from searchpool.pool.search import Search
from searchpool.providers.base import PageQuery

_TESTS_AT_ONCE = 8
_SEARCH = SearchRequest(query="weather", max_results=1, include_answer=False, verbatim=True)
_PAGE = PageQuery(("https://example.com/",), timeout_seconds=10)


async def test_keys(
    pool: Pool, balances: Balances, request: Request, key_id: str | None
) -> list[Attempt]:
    """Test one key, or all."""
    if request.keys.config.max_monthly_cost is not None:
        await balances.ask_first(request.keys.groups)
    if key_id is None:
        attempts = await _test_all(pool, request)
    else:
        attempts = [await _test(pool, request, request.keys.find(key_id))]
    passed = [request.keys.find(a.key_id) for a in attempts if a.code is AttemptCode.OK]
    for key in passed:
        await pool.health.passed_test(key)
    # A key that passes may have been topped up, and with it the others of its account.
    await balances.refresh_now(dict.fromkeys(each for key in passed for each in key.account_keys))
    return attempts


async def _test_all(pool: Pool, request: Request) -> list[Attempt]:
    """A key that cannot be tried is no error here: its attempt says why."""
    keys, slots = request.keys, asyncio.Semaphore(_TESTS_AT_ONCE)
    if not keys.groups:
        raise CredentialMissingError("No key is in use. To add one, run: searchpool keys add")

    async def test(key: PooledKey) -> Attempt:
        try:
            async with slots:
                return await _test(pool, request, key)
        except UnavailableError as error:
            return untried(key.group, key.id, AttemptCode.CANCELLED, f"Not tried: {error.message}")

    broken = [untried(g, k.id, k.code, k.message) for g in keys.groups for k in g.broken_keys]
    return [*await asyncio.gather(*map(test, keys.by_id.values())), *broken]


async def _test(pool: Pool, request: Request, key: PooledKey) -> Attempt:
    group, request = key.group, replace(request)  # Each key gets a deadline of its own.
    if not group.provider.searches:  # Any verdict on a page shows that the tier answers.
        request.start_deadline(seconds_for_pages(_PAGE, group.config))
        return await Failover(pool, request, PageCall(_PAGE), Order([[group]])).try_key(key)
    request.start_deadline(group.config.deadline_ms / 1000)
    search = Search(request, _SEARCH, [group])
    search.options = {group.name: dict(group.provider.cheapest_options)}
    return await Failover(pool, request, search, Order([[group]])).try_key(key)
