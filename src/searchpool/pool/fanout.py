"""`provider = "all"`: ask every provider at once, and merge what comes back in good time."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace

from searchpool.errors import SearchError
from searchpool.model import ALL_PROVIDERS, SearchResult
from searchpool.pool.balancer import Deadline
from searchpool.pool.commons import Commons
from searchpool.pool.failure import explain_failure
from searchpool.pool.groups import KeyGroup
from searchpool.pool.keys import KeySet
from searchpool.pool.routing import Overrides
from searchpool.pool.search import Search
from searchpool.pool.single_flight import cancel
from searchpool.query.fusion import fuse
from searchpool.query.request import ParsedRequest

_SHORTEST_WAIT = 2.0
_WAIT_UNTIL_LEARNED = 5.0

Tasks = Mapping[str, asyncio.Task[SearchResult | SearchError]]


async def search_all(
    commons: Commons,
    plan: KeySet,
    parsed: ParsedRequest,
    overrides: Overrides,
    groups: Sequence[KeyGroup],
    deadline: Deadline,
) -> SearchResult:
    searches = {
        name: Search(
            commons,
            plan,
            parsed,
            overrides,
            [x for x in groups if x.name == name],
            replace(deadline),
        )
        for name in dict.fromkeys(group.name for group in groups)
    }
    hedge_delay = {
        group.name: commons.latencies.of(group).hedge_delay or _WAIT_UNTIL_LEARNED
        for group in reversed(groups)
    }
    tasks = {name: asyncio.create_task(_outcome(search)) for name, search in searches.items()}
    try:
        if deadline.budget:  # A batch would rather wait than leave a provider out.
            await asyncio.wait(tasks.values())
        else:
            await _wait_for_enough(tasks, hedge_delay)
    finally:
        await cancel(tasks.values())

    attempts = tuple(a for search in searches.values() for a in search.failover.attempts)
    results: dict[str, SearchResult] = {}
    notices: list[str] = []
    for name, task in tasks.items():
        if task.cancelled():
            notices.append(f"Left out: {name} was too slow.")
        elif isinstance(outcome := task.result(), SearchError):
            headline, _, _ = outcome.message.partition(". ")
            notices.append(f"Left out: {headline.rstrip('.')}.")
        else:
            results[name] = outcome
            notices += outcome.notices
    if not results:
        raise explain_failure(groups, attempts, commons.shared.now())

    rankings = {name: result.sources for name, result in results.items()}
    sources, truncated = fuse(rankings, parsed.request.max_results)
    return SearchResult(
        query=parsed.request.query,
        answer=next((result.answer for result in results.values() if result.answer), None),
        provider=ALL_PROVIDERS,
        truncated=truncated or any(result.truncated for result in results.values()),
        sources=sources,
        notices=tuple(dict.fromkeys(notices)),
        attempts=attempts,
    )


async def _outcome(search: Search) -> SearchResult | SearchError:
    try:
        return await search.run()
    except SearchError as error:
        return error


async def _wait_for_enough(tasks: Tasks, hedge_delay: Mapping[str, float]) -> None:
    """Wait for some sources, and for each other provider as long as it usually needs."""
    clock = asyncio.get_running_loop().time
    began = clock()
    while running := {name: task for name, task in tasks.items() if not task.done()}:
        timeout = None
        if any(_found_something(task) for task in tasks.values()):
            timeout = began + max(_SHORTEST_WAIT, *map(hedge_delay.__getitem__, running)) - clock()
        done, _ = await asyncio.wait(
            running.values(), timeout=timeout, return_when=asyncio.FIRST_COMPLETED
        )
        if not done:
            return


def _found_something(task: asyncio.Task[SearchResult | SearchError]) -> bool:
    outcome = task.result() if task.done() else None
    return isinstance(outcome, SearchResult) and bool(outcome.sources)
