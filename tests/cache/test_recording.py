"""`--cache FILE` and `--cache-only`, and files that cannot be used."""

import json
import shutil
import sqlite3
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from searchpool import Config, ConfigError, InvalidRequestError, SearchError, SyncSearchPool
from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.pool.engine import CacheFlags, Engine
from searchpool.pool.request import Caller
from searchpool.query.request import parse_request
from searchpool.state.sqlite import SqliteCache
from searchpool.state.store import StoreError
from tests.support.cli import COMMAND, searchpool
from tests.support.sim import entry, write_home

URL = "https://example.org/tides"
QUERIES = "tide tables", "AI news today", "nothing at all"


def lines(outcome):
    return sorted(map(json.loads, outcome.out.splitlines()), key=lambda line: line["line"])


async def search(home, query, days_later=0, **flags):
    def clock():
        return time.time() + days_later * 86_400

    live = LiveConfig(Home(home, home))
    async with Engine(live, clock=clock, cache=CacheFlags(**flags)) as engine:
        return await engine.search(parse_request({"query": query}), Caller("test"))


def test_a_run_replays_from_one_copied_file_with_no_key_and_no_settings(
    home, sim, serve, tmp_path, monkeypatch
):
    table = {"keys": [sim.tavily.add_key()], "search_depth": "basic"}
    write_home(home, sim, tavily=table, cache_ttl_ms=0)
    usual = sim.tavily.pages
    queries, file = "\n".join(QUERIES), tmp_path / "runs" / "run.db"
    sim.tavily.pages = []
    assert searchpool("search", QUERIES[2], "--cache", file).code == 0
    sim.tavily.pages = usual
    recorded = lines(searchpool("batch", "-", "--cache", file, stdin=queries))
    page = searchpool("fetch", URL, "--cache", file).out
    assert (len(recorded), list(file.parent.iterdir())) == (3, [file])

    write_home(elsewhere := tmp_path / "elsewhere", sim)
    monkeypatch.setenv("SEARCHPOOL_HOME", str(elsewhere))
    copy, calls = Path(shutil.copy(file, elsewhere)), len(sim.calls)
    flags, before = ("--cache", str(copy), "--cache-only"), copy.read_bytes()
    replayed = lines(searchpool("batch", "-", *flags, stdin=queries))
    with SyncSearchPool(Config(cache_store=str(copy), cache_only=True)) as pool:
        in_library = [pool.search(query, fresh=True).to_dict() for query in QUERIES]
        assert (pool.available(), pool.fetch(URL).pages[0].content) == (True, page.rstrip("\n"))
    served = serve(*flags, "--workers", "2", home=elsewhere)
    by_gateway = [served.search(query).json() for query in QUERIES]
    assert served.http.get("/usage").status_code == 200

    for replay in replayed, in_library, by_gateway:
        assert [(r["sources"], r["notices"]) for r in replay] == [
            (r["sources"], r["notices"]) for r in recorded
        ]
        assert all(r["cached"] and r["fetched_at"] for r in replay)
    assert (len(sim.calls), copy.read_bytes()) == (calls, before)

    missed = searchpool("batch", "-", *flags, stdin="tide tables\nnew")
    assert (missed.code, ["error" in line for line in lines(missed)]) == (1, [False, True])
    (some := tmp_path / "some.txt").write_text("new")
    assert "same command again" not in searchpool("batch", some, *flags).err
    assert "not in the cache" in served.search("new").json()["error"]["message"]
    assert "not in the cache" in served.http.post("/v1/fetch", json={"urls": URL + "2"}).text


async def test_what_a_killed_recording_leaves_can_be_copied(home, sim, tmp_path, monkeypatch):
    write_home(home, sim, exa=[sim.exa.add_key()])
    file, alone, whole = home / "run.db", tmp_path / "alone.db", tmp_path / "whole.db"
    async with Engine(LiveConfig(Home(home, home)), cache=CacheFlags(file)) as engine:
        await engine.search(parse_request({"query": "tides"}), Caller("test"))
        shutil.copy(file, alone)
        for suffix in "", "-wal", "-shm":
            shutil.copy(f"{file}{suffix}", f"{whole}{suffix}")
    with pytest.raises(InvalidRequestError, match="not in the cache"):  # And not "damaged".
        await search(home, "new", file=alone, only=True)
    monkeypatch.setattr("os.access", lambda path, _: path != tmp_path)  # A read-only folder.
    assert (await search(home, "tides", file=whole, only=True)).cached


def test_a_resume_says_what_the_recording_lacks(home, sim, tmp_path):
    write_home(home, sim, exa=[sim.exa.add_key()])
    queries, flags = tmp_path / "queries.txt", ("--cache", tmp_path / "run.db")
    queries.write_text("tides\ntides\n")
    searchpool("batch", queries)
    queries.write_text("tides\ntides\nmoon\n")
    assert "run.db lacks 1 of" in searchpool("batch", queries, *flags).err
    searchpool("batch", queries, *flags, "-o", tmp_path / "new.jsonl")
    assert "lacks" not in searchpool("batch", queries, *flags).err
    assert len(sim.exa.searches) == 3


def test_results_are_not_written_into_the_recording(home, sim, tmp_path):
    write_home(home, sim, exa=[sim.exa.add_key()])
    file = tmp_path / "run.db"
    refused = searchpool("batch", "-", "-o", file, "--cache", file, stdin="tides")
    assert (refused.code, file.exists(), sim.exa.searches) == (2, False, [])


async def test_nothing_in_a_recording_expires_or_is_deleted(home, sim):
    file = home / "run.db"
    write_home(home, sim, exa=[sim.exa.add_key()], cache_store="run.db")
    await search(home, "paid for before the recording")
    first = [await search(home, q, file=file) for q in ("paid for before the recording", "today")]
    assert not (await search(home, "today", 400)).cached
    assert "still has 2 entries" in searchpool("cache", "clear").out
    for earlier in first:
        for only in False, True:
            assert (await search(home, earlier.query, 400, file=file, only=only)).cached
    assert len(sim.exa.searches) == 3


async def test_a_replay_prefers_what_was_recorded_under_its_own_settings(home, sim, caplog):
    file, key = home / "run.db", sim.exa.add_key()
    for only in False, True:
        for chars in 10, 20:
            write_home(home, sim, exa=[key], max_snippet_chars=chars)
            snippet = (await search(home, "tides", file=file, only=only)).sources[0].snippet
            assert chars - 10 < len(snippet) <= chars
    assert not caplog.text
    write_home(home, sim)
    assert (await search(home, "tides", file=file, only=True)).cached
    assert "other settings" in caplog.text
    with pytest.raises(InvalidRequestError, match="not in the cache"):
        await search(home, "new", file=file, only=True)


async def test_requests_are_hashed_as_they_were_when_the_format_was_made(home, sim):
    """Were these to change, no earlier recording would answer."""
    write_home(home, sim, exa=[sim.exa.add_key()], cache_store="run.db")
    with SyncSearchPool() as pool:
        pool.search("潮汐", max_results=3, provider="Exa", start_date="2026-01-01")
        pool.fetch(URL + "#high")
    with closing(sqlite3.connect(home / "run.db")) as db:
        keys = [key[:32] for (key,) in db.execute("SELECT key FROM entries ORDER BY rowid")]
    assert keys == ["263f483653f2a91e801433710dea0067", "4b7d35fd0c632727bfad4e9d6c4ffd22"]


def sql(file, script):
    with closing(sqlite3.connect(file)) as db:
        db.executescript(script)


@contextmanager
def spoilt(file, how):
    if how == "not a database":
        file.write_text("My thesis.\n" * 500)
    elif how == "another database":
        file.unlink()
        sql(file, "CREATE TABLE mine (a)")
    elif how == "cut short":
        file.write_bytes(file.read_bytes()[:6000])
    elif how == "newer":
        sql(file, "PRAGMA user_version = 2")
    with closing(sqlite3.connect(file if how == "locked" else ":memory:")) as db:
        db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        yield


WAYS = "not a database", "another database", "cut short", "newer", "locked"


@pytest.mark.parametrize("how", WAYS)
async def test_the_default_file_never_fails_a_search_and_only_damage_replaces_it(
    home, sim, caplog, how
):
    write_home(home, sim, exa=[sim.exa.add_key()])
    first = await search(home, "tides")
    with spoilt(home / "cache.db", how):
        again = [await search(home, "tides") for _ in range(3)]
    assert [result.sources for result in again] == [first.sources] * 3
    assert [result.cached for result in again] == [False, False, how not in ("newer", "locked")]
    assert "cache.db" in caplog.text


@pytest.mark.parametrize("how", WAYS[:-1])
async def test_a_recording_that_cannot_be_used_is_kept_and_nothing_is_paid_for(home, sim, how):
    write_home(home, sim, exa=[sim.exa.add_key()])
    await search(home, "tides", file=(file := home / "run.db"))
    with spoilt(file, how):
        before = file.read_bytes()
        with pytest.raises(ConfigError, match=r"run\.db"):
            await search(home, "tides", file=file, only=True)
        with pytest.raises(SearchError, match=r"cannot be recorded.*run\.db"):
            await search(home, "tides", file=file)
    assert len(sim.exa.searches) == 1
    # Opening a sound file for recording changes its header.
    assert file.read_bytes()[100:] == before[100:]


def test_a_full_disk_fails_no_search_that_is_only_cached(home, sim):
    write_home(home, sim, exa=[sim.exa.add_key()])
    # Python would cut its bytecode files short at the limit, and so break every later test.
    script = 'ulimit -f 8 && export PYTHONDONTWRITEBYTECODE=1 && exec "$@"'
    limited = ["sh", "-c", script, "sh", *COMMAND]
    outcome = searchpool("search", "tides", command=limited)
    assert (outcome.code, "cached in memory only" in outcome.err) == (0, True)


def test_a_batch_stops_when_its_recording_cannot_grow_and_a_rerun_records_the_rest(
    home, sim, tmp_path
):
    write_home(home, sim, tavily=[entry(sim.tavily.add_key(), rpm=600)])
    queries, flags = tmp_path / "queries.txt", ("--cache", tmp_path / "run.db")
    queries.write_text("".join(f"query {number}\n" for number in range(200)))
    # As when only the recording's disk is full.
    small_disk = (
        "import sqlite3, sys; from searchpool.__main__ import main; connect = sqlite3.connect\n"
        "def small(name, **options):\n"
        "    db = connect(name, **options)\n"
        "    'run.db' in str(name) and db.execute('PRAGMA max_page_count = 20')\n"
        "    return db\n"
        "sqlite3.connect = small; main()"
    )
    stopped = searchpool("batch", queries, *flags, command=[sys.executable, "-c", small_disk])
    assert (stopped.code, "run.db cannot grow" in stopped.err) == (1, True)
    assert len(sim.tavily.searches) < 150

    write_home(home, sim, tavily=[entry(sim.tavily.add_key(), rpm=60_000)])
    assert searchpool("batch", queries, *flags).code == 0
    assert searchpool("batch", queries, *flags, "--cache-only", "-o", "-").code == 0


async def test_nothing_more_is_bought_until_what_was_paid_for_is_recorded(home, sim, monkeypatch):
    async def full(store, key, entry):
        raise StoreError("It cannot grow.")

    def ask(query):
        return engine.search(parse_request({"query": query}), Caller("test"))

    write_home(home, sim, exa=[sim.exa.add_key()])
    async with Engine(LiveConfig(Home(home, home)), cache=CacheFlags(home / "run.db")) as engine:
        with monkeypatch.context() as patch:
            patch.setattr(SqliteCache, "release", full)
            for query in "tides", "moon":
                with pytest.raises(SearchError, match="cannot grow"):
                    await ask(query)
        assert (await ask("tides")).cached
    assert [call.query for call in sim.exa.searches] == ["tides"]


def test_a_replay_of_a_file_that_is_not_there_stops_at_once_and_makes_none(home, sim, tmp_path):
    write_home(home, sim)
    flags = "--cache", tmp_path / "run.db", "--cache-only"
    outcome = searchpool("batch", "-", *flags, stdin="\n".join(f"query {n}" for n in range(50)))
    assert (outcome.code, outcome.err.count("No such file"), outcome.out) == (2, 1, "")
    assert (sim.calls, list(tmp_path.glob("run.db*"))) == ([], [])
