"""Testing keys: one small call with each, whatever its health. Its outcome counts as usual."""

import asyncio
from dataclasses import replace

from searchpool.errors import CredentialMissingError, UnavailableError
from searchpool.models import Attempt, AttemptCode, SearchRequest
from searchpool.pool.balances import Balances
from searchpool.pool.core import Pool
from searchpool.pool.failover import Failover
from searchpool.pool.failure import untried
from searchpool.pool.keys import KeyGroup, PooledKey
from searchpool.pool.readers import PageCall, seconds_for_pages
from searchpool.pool.request import Request
from searchpool.pool.routing import Order
from searchpool.pool.search import Search
from searchpool.providers.base import HttpReply, PageQuery
from searchpool.query.provider import ProviderResults
from searchpool.query.request import parse_request

_TESTS_AT_ONCE = 8
_SEARCH = {"max_results": 1, "include_answer": False, "verbatim": True}
_PAGE = PageQuery(("https://example.com/",), timeout_seconds=10)


async def test_keys(
    pool: Pool, balances: Balances, request: Request, key_id: str | None, query: str
) -> list[Attempt]:
    """Test one key, one provider's, or all."""
    asked, keys = parse_request(_SEARCH | {"query": query.strip() or "weather"}), request.keys
    await balances.ask_first(keys.groups)
    groups = [group for group in keys.groups if key_id in (None, group.name)]
    if key_id is None or (groups and key_id not in keys.by_id):
        attempts = await _test_all(pool, request, asked, groups)
    else:
        attempts = [await _test(pool, request, asked, keys.find(key_id))]
    passed = [request.keys.find(a.key_id) for a in attempts if a.code is AttemptCode.OK]
    for key in passed:
        await pool.health.passed_test(key)
    # A key that passes may have been topped up, and with it the others of its account.
    await balances.refresh_now(dict.fromkeys(each for key in passed for each in key.account_keys))
    return attempts


async def _test_all(
    pool: Pool, request: Request, asked: SearchRequest, groups: list[KeyGroup]
) -> list[Attempt]:
    """A key that cannot be tried is no error here: its attempt says why."""
    slots = asyncio.Semaphore(_TESTS_AT_ONCE)
    if not groups:
        raise CredentialMissingError("No key is in use. To add one, run: searchpool keys add")

    async def test(key: PooledKey) -> Attempt:
        try:
            async with slots:
                return await _test(pool, request, asked, key)
        except UnavailableError as error:
            return untried(key.group, key.id, AttemptCode.CANCELLED, f"Not tried: {error.message}")

    broken = [untried(g, k.id, k.code, k.message) for g in groups for k in g.broken_keys]
    return [*await asyncio.gather(*(test(key) for g in groups for key in g.keys.values())), *broken]


async def _test(pool: Pool, request: Request, asked: SearchRequest, key: PooledKey) -> Attempt:
    group, request = key.group, replace(request)  # Each key gets a deadline of its own.
    if not group.provider.searches:  # Any verdict on a page shows that the tier answers.
        request.start_deadline(seconds_for_pages(_PAGE, group.config))
        return await Failover(pool, request, PageCall(_PAGE), Order([[group]])).try_key(key)
    request.start_deadline(group.config.deadline_ms / 1000)
    search = _Trial(request, asked, [group])
    search.options = {group.name: dict(group.provider.cheapest_options)}
    attempt = await Failover(pool, request, search, Order([[group]])).try_key(key)
    remark = search.remark and key.redact(search.remark)
    return attempt.model_copy(update={"message": remark, "cause": remark}) if remark else attempt


class _Trial(Search):
    remark: str | None = None

    def read(self, group: KeyGroup, reply: HttpReply) -> ProviderResults:
        found = super().read(group, reply)
        self.remark = group.provider.describe(reply)
        return found
