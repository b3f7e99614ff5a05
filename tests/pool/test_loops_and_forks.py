"""One pool under many event loops, threads and forked processes.

Most of these run a whole program, since what matters shows as it exits.
"""

import asyncio
import gc
import json
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from searchpool import (
    ConfigError,
    InvalidRequestError,
    SearchPool,
    SyncSearchPool,
    UnavailableError,
)
from tests.simulators import faults
from tests.support.gateway import PATIENCE, eventually
from tests.support.sim import entry, write_home
from tests.support.world import World, fake_time
from tests.support.world import key as key_of

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PRELUDE = """
import asyncio, gc, json, multiprocessing, os, sys, threading, warnings
import searchpool
warnings.filterwarnings("ignore", ".*multi-threaded.*")
"""
POOLS = {
    "sync": "pool = searchpool.SyncSearchPool()\nsearch = pool.search",
    "async": "pool = searchpool.SearchPool()\nsearch = lambda q: asyncio.run(pool.search(q))",
}
either_pool = pytest.mark.parametrize("pool", POOLS.values(), ids=POOLS)


@pytest.fixture
def key(sim, home):
    key = sim.exa.add_key()
    write_home(home, sim, exa=[entry(key, rpm=60_000, qps=1000)])
    return key


def run(*parts):
    """What the program prints. It must end well, and without a word on stderr."""
    command = [sys.executable, "-W", "error", "-c", "\n".join([PRELUDE, *parts])]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def assert_counted(key, searches, state="ready"):
    with SyncSearchPool() as pool:
        [status] = pool.status().providers[0].keys
    assert len(key.searches) == searches
    assert status.state == state
    assert status.dollars_this_month == pytest.approx(sum(call.cost for call in key.searches))


@pytest.mark.parametrize("store", ["sqlite", "redis"])
@pytest.mark.parametrize(
    "call",
    [
        "asyncio.run(work)",
        "loop = asyncio.new_event_loop(); loop.run_until_complete(work); loop.close()",
    ],
    ids=["run", "run_until_complete"],
)
def test_successive_loops_share_a_pool_that_is_never_closed(key, monkeypatch, request, call, store):
    if store == "redis":
        monkeypatch.setenv("SEARCHPOOL_STATE_URL", request.getfixturevalue("redis_server").url)
    loop = f"for query in 'abcdea':\n work = pool.search(query)\n {call}\n gc.collect()"
    run(POOLS["async"], loop)
    assert_counted(key, 5)


def test_threads_with_a_loop_each_search_at_the_same_time(sim, key):
    key.fail(faults.stall(), times=4)
    pool = SearchPool()
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda query: asyncio.run(pool.search(query)), "abcd")
        eventually(lambda: len(key.searches) == 4)
        sim.exa.release()
        assert [result.query for result in results] == list("abcd")
    asyncio.run(pool.close())
    assert_counted(key, 4)


def test_closing_on_another_loop_fails_the_search_in_flight_and_is_final(key):
    key.fail(faults.stall())
    pool = SearchPool()
    assert pool.available()
    with ThreadPoolExecutor(1) as thread:
        search = thread.submit(asyncio.run, pool.search("tides"))
        [call] = eventually(lambda: key.searches)
        asyncio.run(pool.close())
        with pytest.raises(UnavailableError, match="closed"):
            search.result(PATIENCE)
    eventually(lambda: call.hung_up)
    assert not pool.available()
    with pytest.raises(UnavailableError, match="closed"):
        asyncio.run(pool.search("late"))
    asyncio.run(pool.close())


def test_a_loop_that_ends_takes_only_its_own_search_with_it(key):
    async def leave_one_running():
        search = asyncio.create_task(pool.search("abandoned"))
        await asyncio.to_thread(eventually, lambda: key.searches)
        return search

    key.fail(faults.stall(), times=1)
    pool = SearchPool()
    assert asyncio.run(leave_one_running()).cancelled()
    eventually(lambda: key.searches[0].hung_up)
    assert asyncio.run(pool.search("next")).sources
    asyncio.run(pool.close())


def test_a_batch_is_made_and_checked_outside_any_loop(key):
    async def queries(outcomes):
        return sorted([outcome.result.query async for outcome in outcomes])

    pool = SearchPool()
    with pytest.raises(InvalidRequestError):
        pool.search_many("one query")
    for batch in ["a", "b"], ["c", "d"]:
        assert asyncio.run(queries(pool.search_many(batch))) == batch
    asyncio.run(pool.close())


def test_a_pool_that_is_dropped_saves_its_counts_and_leaves_no_thread(key):
    before = set(threading.enumerate())
    asyncio.run(SearchPool().search("tides"))
    gc.collect()
    eventually(lambda: set(threading.enumerate()) <= before)
    assert_counted(key, 1)


def test_a_pool_may_be_collected_on_the_thread_that_another_pool_is_starting(key):
    program = """
outcomes = pool.search_many(["one"])
next(outcomes)
garbage = [pool, outcomes]
del pool, search, outcomes
def start(thread, start=threading.Thread._bootstrap_inner):
    garbage.clear()
    start(thread)
threading.Thread._bootstrap_inner = start
print(searchpool.SyncSearchPool().available())
"""
    assert run(POOLS["sync"], program) == "True\n"


@forks
@either_pool
@pytest.mark.parametrize("before", ["", "search('before')"], ids=["unused", "used"])
def test_workers_that_are_killed_at_the_end_have_searched_and_been_counted(key, pool, before):
    program = """
def work(query):
    gc.collect()
    return search(query)
with multiprocessing.get_context("fork").Pool(3) as workers:
    print(*[result.query for result in workers.map(work, "abcdef")])
print(search("after").query)
"""
    assert run(pool, before, program).split() == [*"abcdef", "after"]
    assert_counted(key, 7 + bool(before))


@forks
def test_an_allowance_is_shared_with_children_even_after_the_parent_closes(sim, home, key):
    write_home(home, sim, exa=[entry(key, rpm=60_000, monthly_allowance=10)])
    program = """
def work(query):
    try:
        return bool(search(query))
    except searchpool.SearchError:
        return False
search("before")
with multiprocessing.get_context("fork").Pool(1) as child:
    served = child.map(work, "ab")
    pool.close()
    served += child.map(work, "cd")
    search = searchpool.SyncSearchPool().search
    served += map(work, "ef")
    served += child.map(work, "ghijk")
print(json.dumps(served))
"""
    assert json.loads(run(POOLS["sync"], program)) == [True] * 9 + [False] * 2
    assert_counted(key, 10, "parked")


@forks
@either_pool
def test_children_are_forked_while_other_threads_search(key, pool):
    program = """
def work(query):
    return search(query).query
def keep_searching(name):
    for number in range(10**9):
        search(f"{name} {number}")
        if done.is_set():
            return
done = threading.Event()
threads = [threading.Thread(target=keep_searching, args=[name]) for name in "xy"]
for thread in threads:
    thread.start()
with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as workers:
    print(*workers.map(work, "abcdefghijkl", 1))
done.set()
for thread in threads:
    thread.join()
"""
    assert run(pool, program).split() == list("abcdefghijkl")
    assert_counted(key, len({call.query for call in key.searches}))


@forks
@pytest.mark.parametrize("child", ["pool.close()", "del pool, search", "search('child')"])
def test_a_child_that_exits_in_full_leaves_the_parents_batch_running(sim, key, child):
    key.fail(faults.stall(), times=1)
    program = f"""
outcomes = pool.search_many(["one", "two"])
next(outcomes)
if os.fork() == 0:
    {child}
    del outcomes
    gc.collect()
    sys.exit()
assert os.wait()[1] == 0
search("the child is gone")
print([attempt.code.value for attempt in next(outcomes).result.attempts])
"""
    with ThreadPoolExecutor(1) as thread:
        output = thread.submit(run, POOLS["sync"], program)
        eventually(lambda: output.done() or "the child is gone" in [c.query for c in key.searches])
        sim.exa.release()
        assert output.result() == "['OK']\n"
    assert_counted(key, 3 + ("search(" in child))


@forks
def test_a_closed_pool_is_closed_in_a_child_and_its_error_reaches_the_parent(key):
    program = """
def work(query):
    search(query)
pool.close()
with multiprocessing.get_context("fork").Pool(1) as child:
    try:
        child.apply(work, ["tides"])
    except searchpool.UnavailableError as error:
        print(error)
"""
    assert "closed" in run(POOLS["sync"], program)


@forks
def test_a_childs_failure_reaches_the_parent_with_its_attempts(key):
    key.revoke()
    program = """
def work(query):
    search(query)
with multiprocessing.get_context("fork").Pool(1) as child:
    try:
        child.apply(work, ["tides"])
    except searchpool.ProviderError as error:
        print(error.reason, len(error.attempts))
"""
    assert run(POOLS["sync"], program) == "bad_key 1\n"


def test_a_wrong_setting_can_be_reported_from_a_child(home):
    (home / "config.toml").write_text("hedge = 7")
    with pytest.raises(ConfigError, match="hedge") as caught:
        SyncSearchPool()
    assert pickle.loads(pickle.dumps(caught.value)).to_dict() == caught.value.to_dict()


@fake_time
async def test_before_a_fork_every_file_is_closed_while_searches_run(home):
    async with World(home, tavily=[key_of("a", rpm=60_000)]) as world:
        searches = asyncio.gather(*(world.in_turn(5) for _ in range(10)))
        while not searches.done():
            await asyncio.sleep(0.03)
            world.engine.close_files()
            stores = world.engine._shared.store, *(c.store for c in world.engine._caches.values())
            assert not any(store.database.is_open for store in stores)
        assert all(result.sources for results in searches.result() for result in results)
