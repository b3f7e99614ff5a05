"""What every store must do. Each test runs on SQLite and on Redis."""

import asyncio
import math
import random
import time

import pytest

from searchpool.scheduling.rate import Limit, Pace, book
from searchpool.state.store import REFUNDED, Cap

SLOW = Limit(interval=1000, burst=3)


async def test_a_swap_needs_the_old_value(connect):
    store = connect()
    assert await store.swap("name", "", "天气 'one'") == (True, "天气 'one'")
    assert await store.swap("name", "", "two") == (False, "天气 'one'")
    assert await store.swap("name", "天气 'one'", "") == (True, "")


async def test_one_of_many_swaps_wins(connect):
    answers = await asyncio.gather(*(connect().swap("probe", "", str(n)) for n in range(8)))
    assert sum(swapped for swapped, _ in answers) == 1
    assert len({current for _, current in answers}) == 1


async def test_the_feed_gives_everything_once_and_then_only_news(connect):
    writer, reader = connect(), connect()
    await writer.swap("old", "", "1")
    await writer.swap("cleared", "", "1")
    first = await reader.changes(None)
    assert first.complete
    assert first.records.items() >= {"old": "1", "cleared": "1"}.items()

    await writer.swap("cleared", "1", "")
    booking = await writer.book("pace", SLOW, 0, 0)
    second = await reader.changes(first.cursor)
    assert not second.complete
    assert second.records.keys() == {"cleared", "pace"}
    assert second.records["cleared"] == ""
    assert Pace.decode(second.records["pace"]) == booking.pace
    assert (await reader.changes(second.cursor)).records == {}


async def test_processes_share_one_bucket(connect):
    bookings = await asyncio.gather(*(connect().book("pace", SLOW, 0, 0) for _ in range(8)))
    assert sum(booking.start_at is not None for booking in bookings) == SLOW.burst


async def test_no_two_processes_get_the_same_slot(connect):
    stores, limit = [connect() for _ in range(4)], Limit(interval=100, burst=1)
    bookings = await asyncio.gather(*(s.book("pace", limit, math.inf, 0) for s in stores * 100))
    starts = sorted(booking.start_at for booking in bookings)
    assert starts == pytest.approx([starts[0] + 100 * n for n in range(400)], abs=0.001)


async def test_a_booking_is_exactly_what_the_rule_gives(connect):
    """From seeded records and limits, so that every branch of the script is met."""
    store, draw, refused = connect(), random.Random(7), 0
    for case in range(600):
        now = time.time()
        limit = Limit.of(
            rpm=draw.choice([1, 7, 60, 1000, 60_000]),
            burst=draw.choice([1, 2, 60]),
            qps=draw.choice([None, 0.3, 1, 3, 20, 170]),
        )
        before = draw.choice([Pace(), _any_pace(draw, now, limit), _any_pace(draw, now, limit)])
        within, least_turn = draw.choice([0, 20, 5000, math.inf]), draw.uniform(-1, 100)
        await store.swap(f"{case}", "", before.encode() if before != Pace() else "")
        for _ in range(3):
            booking = await store.book(f"{case}", limit, within, least_turn)
            # A refusal keeps no time, but one refused later was refused at the start too.
            moment = now if booking.start_at is None else booking.pace.written_at
            assert booking == book(before, limit, moment, within, least_turn)
            before = before if booking.start_at is None else booking.pace
            refused += booking.start_at is None
    assert 100 < refused < 1700


def _any_pace(draw, now, limit):
    starts = sorted(now + draw.uniform(-3, 3) for _ in range(draw.choice([0, 1, 3, 50])))
    return Pace(
        written_at=now + draw.choice([-3600, -1, 2, 3600]),
        interval=draw.choice([limit.interval, limit.interval, 0.37]),
        full_at=now + draw.uniform(-50, 200),
        turn=draw.uniform(0, 100),
        starts=tuple(starts),
        booked=draw.randrange(10**9),
    )


async def test_counts_add_up_across_processes(connect):
    stores = [connect() for _ in range(4)]
    totals = await asyncio.gather(*(store.count("month", {"a": 1}, 600) for store in stores * 25))
    assert sorted(total["a"] for _, total in totals) == list(range(1, 101))
    amounts = {"a": -1, "dollars": 0.000007, "failed": True}
    expected = {"a": 99, "dollars": 0.000007, "failed": 1}
    assert await stores[0].count("month", amounts, 600) == (True, expected)
    assert await stores[1].totals("month") == expected
    assert await stores[1].totals("another") == {}


async def test_restoring_raises_a_total_and_never_lowers_one(connect):
    store = connect()
    await store.count("month", {"ahead": 9, "behind": 1}, 600)
    await store.restore("month", {"ahead": 5, "behind": 5, "lost": 2.5}, 600)
    assert await store.totals("month") == {"ahead": 9, "behind": 5, "lost": 2.5}


async def test_a_group_expires(connect):
    store = connect()
    await store.count("brief", {"a": 5}, 0.01)
    await asyncio.sleep(0.05)
    assert await store.totals("brief") == {}
    assert await store.count("brief", {"a": 1}, 600) == (True, {"a": 1})


async def test_no_number_of_processes_passes_a_cap_and_a_refusal_adds_nothing(connect):
    stores, caps = [connect() for _ in range(4)], [Cap(("a", "b"), 7.5), Cap(("both",), 100)]
    await stores[0].count("month", {"b": 3, f"{REFUNDED}b": 1}, 600)
    counts = (store.count("month", {"a": 0.1, "both": 1}, 600, caps) for store in stores * 25)
    assert sum(added for added, _ in await asyncio.gather(*counts)) == 55
    added, totals = await stores[1].count("month", {"both": 46}, 600, caps)
    assert (added, totals["both"], totals["a"], totals["b"]) == (False, 55, pytest.approx(5.5), 3)


async def test_each_log_keeps_its_own_newest_lines(connect):
    lines = [str(n) for n in range(1050)]
    await connect().keep("quiet", ["one"], 600, 500)
    await connect().keep("busy", lines[:100], 600, 1000)
    await connect().keep("busy", lines[100:], 600, 1000)
    assert await connect().kept("busy") == lines[:49:-1]
    assert (await connect().kept("quiet"), await connect().kept("other")) == (["one"], [])


async def test_a_booking_brings_the_news_with_it(connect):
    writer, reader = connect(), connect()
    cursor = (await reader.changes(None)).cursor
    await writer.swap("note", "", "1")
    await writer.book("pace", SLOW, 0, 0)
    booking, changes = await reader.book_and_sync("pace", SLOW, 0, 0, cursor)
    assert (booking.pace.booked, changes.records["note"], changes.complete) == (2, "1", False)
    assert (await reader.changes(changes.cursor)).records == {}


async def test_bookings_at_the_same_moment_each_get_their_slot_whoever_is_cancelled(connect):
    store, limit = connect(), Limit(interval=100, burst=1)
    steps = [asyncio.create_task(store.book("pace", limit, math.inf, 0)) for _ in range(6)]
    await asyncio.sleep(0)
    steps[0].cancel()
    starts = [booking.start_at for booking in await asyncio.gather(*steps[1:])]
    assert starts == pytest.approx([starts[0] + 100 * n for n in range(5)], abs=0.001)
    later = await connect().book("pace", limit, math.inf, 0)
    assert later.start_at == pytest.approx(starts[-1] + 100, abs=0.001)
