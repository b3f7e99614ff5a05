"""`provider = "all"`: ask every provider at once, and merge what comes back in good time."""

import asyncio
from collections.abc import Mapping
from typing import Any

from searchpool.errors import SearchError
from searchpool.messages import Message
from searchpool.models import ALL_PROVIDERS, SearchResult
from searchpool.pool.failover import Failover
from searchpool.pool.failure import explain_failure, summary_of
from searchpool.pool.keys import KeyGroup
from searchpool.pool.operations.base import Context
from searchpool.pool.operations.search import Search, SearchCall
from searchpool.pool.request import paid
from searchpool.pool.routing import Overrides
from searchpool.pool.single_flight import cancel
from searchpool.query.request import ParsedRequest
from searchpool.query.results import fuse

_SHORTEST_WAIT = 2.0
_WAIT_UNTIL_LEARNED = 5.0

Tasks = Mapping[str, asyncio.Task[SearchResult | SearchError]]


class FanOut(Search):
    async def _answer(
        self, context: Context, parsed: ParsedRequest, overrides: Overrides, groups: list[KeyGroup]
    ) -> SearchResult:
        failovers, waits, tasks = [], {}, {}
        for name in dict.fromkeys(group.name for group in groups):
            call = SearchCall(context, parsed, overrides, self.vendor_defaults)
            call.optional = True
            failovers.append(failover := call.failover([g for g in groups if g.name == name]))
            waits[name] = failover.hedge_delay or _WAIT_UNTIL_LEARNED
            tasks[name] = asyncio.create_task(_outcome(call, failover))
        try:
            if context.caller.budget:  # A batch would rather wait than leave a provider out.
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
        sources, truncated = fuse(rankings, self.request.max_results)
        messages = tuple(dict.fromkeys(notices))
        return SearchResult(
            query=self.request.query,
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


async def _outcome(call: SearchCall, failover: Failover[Any]) -> SearchResult | SearchError:
    try:
        return await call.answer(failover)
    except SearchError as error:
        return error


async def _wait_for_enough(tasks: Tasks, waits: Mapping[str, float]) -> None:
    """Wait for some sources, and for each other provider as long as it usually needs."""
    clock = asyncio.get_running_loop().time
    began = clock()
    while running := {name: task for name, task in tasks.items() if not task.done()}:
        timeout = None
        if any(_found_something(task) for task in tasks.values()):
            timeout = began + max(_SHORTEST_WAIT, *(waits[name] for name in running)) - clock()
        done, _ = await asyncio.wait(
            running.values(), timeout=timeout, return_when=asyncio.FIRST_COMPLETED
        )
        if not done:
            return


def _found_something(task: asyncio.Task[SearchResult | SearchError]) -> bool:
    outcome = task.result() if task.done() else None
    return isinstance(outcome, SearchResult) and bool(outcome.sources)
