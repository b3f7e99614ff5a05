"""What every store of the cache must do: memory, an SQLite file and a real Redis."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest

from searchpool import Config, SearchPool
from searchpool.cli.app import run
from searchpool.state import open_cache
from searchpool.state.store import Entry
from tests.simulators import faults
from tests.support.cli import Outcome, searchpool
from tests.support.gateway import eventually
from tests.support.redis import PASSWORD
from tests.support.sim import write_home
from tests.support.world import fake_time

SHARED = ["file", "redis"]
URLS = [f"https://example.org/{n}" for n in range(5)]


@pytest.fixture
def where(request, home):
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return home / "results.db" if request.param == "file" else request.param


@pytest.fixture
async def store(where):
    yield (store := open_cache(where, "named", 1_000_000, time.time))
    await store.close()


def entry(number, size=10, settings="a", seconds=300):
    now = time.time()
    return Entry(f"{number:032x}{settings * 16}", now, now + seconds, "潮".encode() * (size // 3))


async def put(store, *entries):
    for each in entries:
        await store.release(each.key, each)


@pytest.mark.parametrize("where", ["memory", *SHARED], indirect=True)
async def test_entries_come_back_are_replaced_counted_and_cleared(store):
    old, new, other = entry(1), entry(1, 30), entry(1, settings="b")
    await put(store, old, new, entry(2), other)
    assert (await store.get(old.key), await store.get(entry(3).key)) == (new, None)
    assert await store.newest(old.key[:32]) == other
    assert await store.newest(entry(3).key[:32]) is None
    assert (await store.contents()).entries == 3
    await store.clear()
    assert (await store.get(old.key), (await store.contents()).entries) == (None, 0)


@pytest.mark.parametrize("where", ["memory", *SHARED], indirect=True)
async def test_past_its_size_the_oldest_go_and_a_huge_entry_pushes_none_out(store, home):
    entries = [entry(n, 20_000) for n in range(200)]
    for each in (*entries, entry(999, 600_000)):
        await put(store, each)
        assert sum(file.stat().st_size for file in home.glob("results.db*")) <= 1_000_000
    kept = [n for n, each in enumerate(entries) if await store.get(each.key)]
    assert kept == list(range(kept[0], 200))
    assert (len(kept) > 30, (await store.contents()).bytes <= 1_000_000) == (True, True)


@pytest.mark.parametrize("where", SHARED, indirect=True)
async def test_a_claim_is_given_once_and_not_for_an_entry_that_came_meanwhile(store):
    made = entry(1)
    assert sorted(await asyncio.gather(*(store.claim(made.key, None) for _ in "12"))) == [0, 1]
    await store.renew([made.key])
    await put(store, made)
    assert [await store.claim(made.key, seen) for seen in (None, made, made)] == [0, 1, 0]
    await store.release(made.key, None)
    assert await store.claim(made.key, made)


@pytest.mark.parametrize("where", ["file"], indirect=True)
@pytest.mark.parametrize("use", ["default", "record"])
@fake_time
async def test_a_burst_is_written_behind_under_its_claims_but_a_recording_is_not(where, use):
    one, other = (open_cache(where, use, 10**7, time.time) for _ in "12")
    first, second = entry(1), entry(2)
    assert await one.claim(second.key, None)
    await put(one, first, second)
    assert (await one.get(second.key), await other.get(first.key)) == (second, first)
    assert await other.get(second.key) == (second if use == "record" else None)
    assert not await other.claim(second.key, None)
    await asyncio.sleep(0.05)
    assert await other.get(second.key) == second
    await asyncio.gather(one.close(), other.close())


@pytest.mark.parametrize("where", ["file"], indirect=True)
@pytest.mark.parametrize("closes", [True, False])
def test_what_waits_to_be_written_survives_the_end_of_the_event_loop(where, closes):
    store, entries = open_cache(where, "default", 10**7, time.time), [entry(n) for n in range(3)]

    async def burst():
        await put(store, *entries)
        if closes:
            await store.close()

    asyncio.run(burst())
    with closing(sqlite3.connect(where)) as db:
        assert db.execute("SELECT count(*) FROM entries").fetchone() == (3,)
    asyncio.run(store.close())


@pytest.mark.parametrize("where", SHARED, indirect=True)
def test_a_gateway_answers_in_tavilys_format_from_what_another_has_paid_for(
    where, home, sim, gateway
):
    write_home(home, sim, tavily=[sim.tavily.add_key()], cache_store=str(where))
    pictures = {"images": [f"{URLS[0]}.png"], "favicon": f"{URLS[0]}.ico"}
    found = {"url": URLS[0], "content": "Tides.", "raw_content": "All tides.", **pictures}
    sim.tavily.fail(faults.status(200, {"results": [found], "images": pictures["images"]}), times=1)
    sim.tavily.fail(faults.status(200, {"results": [found]}), on="extract", times=1)
    asked = {"include_images": True, "include_favicon": True, "include_raw_content": True}
    for path, body in ("/search", {"query": "news this week"}), ("/extract", {"urls": URLS[0]}):
        paid, cached = (gateway().http.post(path, json=body | asked).json() for _ in "12")
        assert paid["results"][0].items() >= pictures.items()
        varying = {"response_time": 0, "request_id": ""}
        assert cached | varying == paid | varying
    assert (len(sim.tavily.searches), len(sim.tavily.reads)) == (1, 1)


@pytest.mark.parametrize("where", SHARED, indirect=True)
async def test_a_command_and_a_pool_share_a_call_in_flight(where, home, sim):
    write_home(home, sim, exa=[sim.exa.add_key()], cache_store=str(where))
    sim.exa.fail(faults.stall(), times=1)
    command = asyncio.create_task(asyncio.to_thread(searchpool, "search", "tides", "--json"))
    await asyncio.to_thread(eventually, lambda: sim.exa.searches)
    async with SearchPool() as pool:
        waiting = asyncio.create_task(pool.search("tides"))
        await pool.search("another, by when the first has looked")
        sim.exa.release()
        result = (await waiting).to_dict()
    assert (result["cached"], result["sources"]) == (True, (await command).json["sources"])
    assert len(sim.exa.searches) == 2


@pytest.mark.parametrize("where", SHARED, indirect=True)
def test_the_command_pages_with_one_download_and_shows_and_clears_the_cache(
    where, home, sim, capsys
):
    def command(*arguments):
        assert run(list(arguments)) == 0
        return Outcome(0, *capsys.readouterr())

    write_home(home, sim, exa=[sim.exa.add_key()], cache_store=str(where))
    parts = [command("fetch", URLS[0], "--offset", n, "--json").json for n in "05"]
    assert [part["pages"][0]["cached"] for part in parts] == [False, True]
    status = command("cache", "status")
    assert (": 1 entry, " in status.out, PASSWORD in status.text) == (True, False)
    command("cache", "clear")
    assert command("cache", "status", "--json").json["entries"] == 0
    assert len(sim.exa.reads) == 1


async def test_without_its_redis_a_pool_caches_in_memory(redis_server, home, sim, caplog):
    write_home(home, sim, exa=[sim.exa.add_key()], cache_store=redis_server.url)
    redis_server.kill()
    async with SearchPool() as pool:
        assert [(await pool.search("tides")).cached for _ in "12"] == [False, True]
    assert ("cache_store" in caplog.text, PASSWORD in caplog.text) == (True, False)


async def test_redis_is_left_nothing_that_does_not_expire(redis_server, home, sim):
    write_home(home, sim, exa=[sim.exa.add_key()], cache_store=redis_server.url)
    async with SearchPool() as pool:
        await pool.search("tides")
    lives = [redis_server.client.ttl(key) for key in redis_server.client.scan_iter()]
    assert (len(lives), all(0 < life <= 300 for life in lives)) == (4, True)


def test_the_password_of_the_cache_is_never_shown(home, sim, gateway):
    write_home(home, sim, cache_store=(url := f"redis://:{PASSWORD}@127.0.0.1:9"))
    assert PASSWORD not in gateway().admin.get("/admin/settings").text
    assert PASSWORD not in repr(Config(cache_store=url))
