import asyncio
import time
from contextlib import AsyncExitStack

import pytest

from searchpool.state import open_store, redis_link, shared
from searchpool.state.shared import SharedState


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """A loaded machine must not pass for a slow store. Tests of slowness set their own figure."""
    monkeypatch.setattr(redis_link, "TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(shared, "REJOIN_SECONDS", 0.02)


@pytest.fixture(params=["sqlite", "redis"])
def url(request):
    return request.getfixturevalue("redis_server").url if request.param == "redis" else None


@pytest.fixture
async def connect(home, url):
    """Opens the store as one more process would."""

    def connect(clock=time.time, url=url):
        store = open_store(url, home / "state.db", clock)
        cleanup.push_async_callback(store.close)
        return store

    async with AsyncExitStack() as cleanup:
        yield connect


@pytest.fixture
async def join(connect):
    """One more process's copy of the shared state."""

    async def join(clock=time.time, **options):
        state = SharedState(connect(clock, **options), clock)
        cleanup.push_async_callback(state.close)
        await state.sync()
        return state

    async with AsyncExitStack() as cleanup:
        yield join


@pytest.fixture
def rejoined():
    async def rejoined(*states):
        async with asyncio.timeout(60):
            while any(state.problem for state in states):
                await asyncio.sleep(0.01)

    return rejoined
