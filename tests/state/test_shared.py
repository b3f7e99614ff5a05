"""A process's copy of the state, and the ledger on top of it, on both stores."""

import asyncio
import time

import pytest

from searchpool.scheduling.rate import Limit
from searchpool.state.shared import Group, Ledger
from searchpool.state.store import StoreError

MONTH = Group("month", 600)
ONCE = Limit(interval=1000, burst=1)


@pytest.fixture
def empty_the_store(url, home, request):
    def empty():
        if url:
            request.getfixturevalue("redis_server").client.flushall()
        else:
            for file in home.glob("state.db*"):
                file.unlink()

    return empty


class Clock:
    """`skip` moves it on far enough for the store to check that its file still exists."""

    ahead = 0

    def __call__(self):
        return time.time() + self.ahead

    def skip(self):
        self.ahead += 1


def plus_one(text):
    return str(int(text or 0) + 1)


async def test_no_change_is_lost_when_processes_race(join):
    states = [await join() for _ in range(3)]
    await asyncio.gather(*(state.update("n", plus_one) for state in states * 40))
    assert (await join()).record("n") == "120"


async def test_a_crowd_of_changes_to_a_stale_record_takes_two_rounds(join):
    stale, other, tries = await join(), await join(), []
    await other.update("n", plus_one)
    await asyncio.gather(
        *(stale.update("n", lambda text: tries.append(text) or plus_one(text)) for _ in range(200))
    )
    assert stale.record("n") == "201"
    assert len(tries) <= 400


async def test_a_sync_that_overtakes_a_change_does_not_undo_it(join, monkeypatch):
    state, other = await join(), await join()
    await state.update("n", plus_one)
    await other.update("note", lambda _: "news")
    swap = state.store.swap

    async def late_swap(*arguments):
        await state.sync()
        return await swap(*arguments)

    monkeypatch.setattr(state.store, "swap", late_swap)
    await state.update("n", plus_one)
    assert (state.record("n"), state.record("note")) == ("2", "news")


async def test_a_booking_that_overtakes_the_sync_still_brings_the_news(join, monkeypatch):
    state, other = await join(), await join()
    await other.update("note", lambda _: "parked")
    book_and_sync, overtaken = state.store.book_and_sync, asyncio.Event()
    book = state.store.book

    async def late_sync(*arguments):
        await overtaken.wait()
        await asyncio.sleep(0.01)
        return await book_and_sync(*arguments)

    async def prompt_booking(*arguments):
        booking = await book(*arguments)
        overtaken.set()
        return booking

    async def news_after_booking(name):
        await state.book(name, ONCE, 0, 0)
        return state.record("note")

    monkeypatch.setattr(state.store, "book_and_sync", late_sync)
    monkeypatch.setattr(state.store, "book", prompt_booking)
    assert await asyncio.gather(*map(news_after_booking, ["pace:a", "pace:b"])) == ["parked"] * 2


async def test_an_emptied_store_gets_back_what_processes_know(join, empty_the_store, rejoined):
    clock = Clock()
    first, second = await join(clock), await join(clock)
    ledgers = Ledger(first), Ledger(second)
    await first.update("note", lambda _: "parked")
    assert await first.book("pace:key", ONCE, 0, 0)
    await ledgers[0].charge(MONTH, {"key": 40}, [])
    await ledgers[1].charge(MONTH, {"key": 2}, [])

    empty_the_store()
    clock.skip()
    for state in (second, first):
        await state.sync()
        await rejoined(state)

    newcomer = await join()
    assert newcomer.record("note") == "parked"
    assert await newcomer.book("pace:key", ONCE, 0, 0) is None
    assert await Ledger(newcomer).totals(MONTH) == {"key": 42}


async def test_rejoining_does_not_undo_another_processes_refund(join):
    watcher, spender = await join(), await join()
    ledger = Ledger(spender)
    await ledger.charge(MONTH, {"key": 98}, [])
    assert await Ledger(watcher).totals(MONTH) == {"key": 98}
    ledger.add(MONTH, {"key": -96})
    await ledger.flush()
    watcher._cursor = None
    await watcher.sync()
    assert await ledger.totals(MONTH) == {"key": 2}


async def test_what_changes_here_during_a_rejoin_is_published_too(join, rejoined, monkeypatch):
    state = await join()
    swap = state.store.swap

    async def refuse(*_):
        monkeypatch.setattr(state.store, "swap", swap_after_a_booking)
        raise StoreError("locked")

    async def swap_after_a_booking(*arguments):
        monkeypatch.setattr(state.store, "swap", swap)
        assert await state.book("pace:key", ONCE, 0, 0)
        return await swap(*arguments)

    monkeypatch.setattr(state.store, "swap", refuse)
    await state.update("note", lambda _: "parked")
    await rejoined(state)
    await state.sync()
    assert await (await join()).book("pace:key", ONCE, 0, 0) is None


@pytest.mark.parametrize("kind", ["pace", "health", "usage", "tempo", "rate", "entries"])
@pytest.mark.parametrize("damage", ['{"cau', "[7]"])
async def test_a_damaged_record_starts_afresh(connect, join, kind, damage, caplog):
    store = connect()
    await store.swap(f"{kind}:key", "", damage)
    state = await join()
    assert state.record(f"{kind}:key") == ""
    assert (await store.changes(None)).records[f"{kind}:key"] == ""
    assert "damaged" in caplog.text


async def test_a_log_has_the_size_of_its_group_and_a_damaged_line_is_none(connect, join):
    log, ledger = Group("log", 600, lines=3), Ledger(await join())
    await connect().keep(log.name, ['{"n": 1}', '{"n'], log.ttl, log.lines)
    for n in 2, 3:
        ledger.keep(log, {"n": n})
    await ledger.flush()
    assert await ledger.kept(log) == [{"n": 3}, {"n": 2}, None]


@pytest.mark.parametrize("url", ["redis"], indirect=True)
async def test_moving_to_another_store_takes_the_state_along(join, connect):
    state = await join(url=None)
    ledger = Ledger(state)
    await state.update("note", lambda _: "parked")
    await ledger.charge(MONTH, {"key": 7}, [])
    await state.move_to(connect())
    await state.sync()
    newcomer = await join()
    assert newcomer.record("note") == "parked"
    assert await Ledger(newcomer).totals(MONTH) == {"key": 7}
