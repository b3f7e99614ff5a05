"""`provider = "all"`: ask every provider at once, and merge what comes back in good time."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace

from searchpool.errors import SearchError
from searchpool.model import ALL_PROVIDERS, SearchResult
from searchpool.pool.chooser import Budget
from searchpool.pool.commons import Commons
from searchpool.pool.failure import explain_failure
from searchpool.pool.flights import cancel
from searchpool.pool.lane import Lane
from searchpool.pool.plan import Plan
from searchpool.pool.routing import Overrides
from searchpool.pool.search import Search
from searchpool.query.fusion import fuse
from searchpool.query.request import ParsedRequest

_SHORTEST_PATIENCE = 2.0
_PATIENCE_WITH_A_STRANGER = 5.0

Tasks = Mapping[str, asyncio.Task[SearchResult | SearchError]]


async def search_all(
    commons: Commons,
    plan: Plan,
    parsed: ParsedRequest,
    overrides: Overrides,
    lanes: Sequence[Lane],
    budget: Budget,
) -> SearchResult:
    searches = {
        name: Search(
            commons, plan, parsed, overrides, [x for x in lanes if x.name == name], replace(budget)
        )
        for name in dict.fromkeys(lane.name for lane in lanes)
    }
    patience = {
        lane.name: commons.tempos.of(lane).patience or _PATIENCE_WITH_A_STRANGER
        for lane in reversed(lanes)
    }
    tasks = {name: asyncio.create_task(_outcome(search)) for name, search in searches.items()}
    try:
        if budget.tab:  # A batch would rather wait than leave a provider out.
            await asyncio.wait(tasks.values())
        else:
            await _wait_for_enough(tasks, patience)
    finally:
        await cancel(tasks.values())

    attempts = tuple(a for search in searches.values() for a in search.errand.attempts)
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
        raise explain_failure(lanes, attempts, commons.shared.now())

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


async def _wait_for_enough(tasks: Tasks, patience: Mapping[str, float]) -> None:
    """Wait for some sources, and for each other provider as long as it usually needs."""
    clock = asyncio.get_running_loop().time
    began = clock()
    while running := {name: task for name, task in tasks.items() if not task.done()}:
        timeout = None
        if any(_found_something(task) for task in tasks.values()):
            timeout = began + max(_SHORTEST_PATIENCE, *map(patience.__getitem__, running)) - clock()
        done, _ = await asyncio.wait(
            running.values(), timeout=timeout, return_when=asyncio.FIRST_COMPLETED
        )
        if not done:
            return


def _found_something(task: asyncio.Task[SearchResult | SearchError]) -> bool:
    outcome = task.result() if task.done() else None
    return isinstance(outcome, SearchResult) and bool(outcome.sources)
