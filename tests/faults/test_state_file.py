"""Whatever happens to `state.db` costs a warning, not a search."""

import logging
import os
import random
import resource
import shutil
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from searchpool import SearchPool, SyncSearchPool
from searchpool.state import shared, sqlite
from tests.support.cli import COMMAND, searchpool
from tests.support.gateway import eventually
from tests.support.programs import require
from tests.support.sim import entry, write_home
from tests.support.world import World, fake_time, key

PAGE = 4096
HOMES = Path(__file__).parents[1] / "release/homes"


@pytest.fixture
def state_file(sim, home, monkeypatch):
    """One that has been used."""
    monkeypatch.setattr(shared, "REJOIN_SECONDS", 0.02)
    write_home(home, sim, tavily=[entry(sim.tavily.add_key(), rpm=10**6)], cache_ttl_ms=0)
    with SyncSearchPool() as pool:
        pool.search("tides")
    return home / "state.db"


def bookings(state_file):
    with closing(sqlite3.connect(state_file)) as db:
        rows = db.execute("SELECT value FROM records WHERE name LIKE 'pace:%'").fetchall()
    return max(int(value.split()[4]) for (value,) in rows)


def is_sharing(pool):
    return not any("not shared" in warning for warning in pool.status().warnings)


def test_a_locked_file_is_waited_for_once_and_then_caught_up(state_file, caplog):
    with SyncSearchPool() as pool, closing(sqlite3.connect(state_file)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert all(pool.search("tides").sources for _ in range(5))
        assert caplog.text.count("state.db is locked") == 1
        other.rollback()
        eventually(lambda: is_sharing(pool))
    assert bookings(state_file) == 7  # The search that waited was too late for its first slot.


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database " * 500,
        lambda data: data[: PAGE + 100],
        lambda data: data[:PAGE] + bytes(len(data) - PAGE),
        lambda data: data.replace(b"CREATE TABLE records", b"CREATE TABLE recoils"),
        lambda data: data.replace(b"value TEXT", b"valve TEXT"),
    ],
    ids=["garbage", "cut short", "zeroed", "a table's name", "a column's name"],
)
def test_a_damaged_file_is_set_aside_whole_and_replaced(state_file, home, caplog, damage):
    state_file.write_bytes(damaged := damage(state_file.read_bytes()))
    with SyncSearchPool() as pool:
        assert pool.search("tides").sources
        [aside] = home.glob("state.db.damaged-*[0-9]")
        assert f"set aside as {aside}" in caplog.text
        eventually(lambda: is_sharing(pool))
    assert aside.read_bytes() == damaged
    assert bookings(state_file) == 1


@fake_time
async def test_no_stray_byte_fails_a_search_or_a_report(home, caplog):
    caplog.set_level(logging.ERROR)

    def world():
        return World(home, tavily=[key("a", 500).has(500), key("b").has(500)], exa=[key("c")])

    async with world() as first:
        await first.in_turn(8)
    sound, draw = (home / "state.db").read_bytes(), random.Random(7)
    used = [place for place, byte in enumerate(sound) if byte]
    for _ in range(100):
        data = bytearray(sound)
        for place in draw.sample(used, 2):
            data[place] = draw.choice([0, draw.randrange(128), draw.randrange(256)])
        for file in home.glob("state.db*"):
            file.unlink()
        (home / "state.db").write_bytes(data)
        async with world() as later:
            assert (await later.search()).sources
            await later.engine.status()
            await later.engine.history(1)
    assert not caplog.records


@pytest.mark.parametrize("release", ["0.1.0", "a9af7aa"])
async def test_a_released_file_loses_only_its_table_of_attempts(home, release):
    def rows(*tables):
        with closing(sqlite3.connect(file)) as db:
            names = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
            return {t: db.execute(f"SELECT * FROM {t}").fetchall() for t in names & {*tables}}

    file = Path(shutil.copy(HOMES / release / "home/state.db", home))
    kept = {"logs": []} | rows("records", "counters", "groups", "logs")
    assert rows("attempts")
    store = sqlite.SqliteStore(file, time.time)
    assert len((await store.changes(None)).records) == len(kept["records"]) > 0
    await store.close()
    assert rows(*kept, "attempts") == kept


@pytest.mark.parametrize("taken_over", ["before the start", "between searches", "before a write"])
async def test_a_newer_schema_is_left_untouched(state_file, home, caplog, taken_over):
    async with SearchPool() as pool:
        if taken_over != "before the start":
            await pool.search("tides")
        with closing(sqlite3.connect(state_file)) as db:
            db.execute(f"PRAGMA user_version = {sqlite.STATE_SCHEMA.version + 1}")
            before = list(db.iterdump())
        if taken_over != "before a write":
            assert (await pool.search("tides")).sources
    with closing(sqlite3.connect(state_file)) as db:
        assert list(db.iterdump()) == before
    assert "from a newer searchpool" in caplog.text
    assert not list(home.glob("*damaged*"))


@pytest.mark.parametrize("what", ["file", "folder"])
def test_a_read_only_state_costs_a_command_one_warning(state_file, home, what):
    # Root may write anywhere, unless it gives that right up.
    plain = [require("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    before, path = state_file.read_bytes(), state_file if what == "file" else home
    path.chmod(0o500)
    try:
        run = searchpool("search", "tides", "--json", command=[*plain, *COMMAND])
    finally:
        path.chmod(0o700)
    assert run.json["sources"]
    [warning] = run.err.splitlines()
    assert str(state_file) in warning
    assert state_file.read_bytes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="changes the limits of another process")
def test_a_gateway_outlasts_a_full_disk_and_then_saves_what_it_counted(state_file, home, serve):
    def allow_files_of(size):
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def warnings():
        return "".join(served.admin.get("/admin/status").json()["warnings"])

    served = serve()
    assert served.search().is_success
    allow_files_of(0)  # Every write now fails, those to the log too.
    assert all(served.search().is_success for _ in range(5))
    assert str(state_file) in warnings()
    allow_files_of(resource.RLIM_INFINITY)
    eventually(lambda: str(state_file) not in warnings())
    assert bookings(state_file) == 7
    assert not list(home.glob("*damaged*"))
