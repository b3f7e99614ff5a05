"""Made-up agents, which keep searching on the demo's pool."""

import asyncio
import itertools
import random
from contextlib import suppress

from searchpool.errors import SearchError
from searchpool.query.request import parse_request
from searchpool.server.service import Service
from searchpool.server.tokens import Token

_FIRST_SEARCHES = 12
_PAUSE_SECONDS = (3, 9)
_QUERIES = (
    "python asyncio task groups",
    "postgres index-only scans",
    "向量数据库选型",
    "rust borrow checker site:example.org",
    "kubernetes release notes this month",
    "sqlite write-ahead log",
    "http/3 connection migration",
    "大模型推理加速",
)


async def keep_searching(service: Service) -> None:
    """Search as some clients would, until cancelled."""
    service.tokens.create("laptop")
    service.tokens.create("ci", rpm=120, monthly_budget=20_000)
    tokens = service.tokens.all()
    queries, pins = itertools.cycle(_QUERIES), itertools.cycle([None] * 4 + ["exa"])

    async def search(query: str, token: Token) -> None:
        fields = {"query": query, "fresh": random.random() > 0.14, "provider": next(pins)}
        request = parse_request(fields)
        with suppress(SearchError):  # The page shows it.
            await service.engine.search(request, token.caller)

    await service.engine.refresh_usage()
    for burst in itertools.chain([_FIRST_SEARCHES], itertools.repeat(1)):
        await asyncio.gather(*(search(next(queries), random.choice(tokens)) for _ in range(burst)))
        await asyncio.sleep(random.uniform(*_PAUSE_SECONDS))
