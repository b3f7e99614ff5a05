"""`kill -9` at the worst moments."""

import asyncio
import os
import signal
import sqlite3
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

import httpx
import pytest

from searchpool import SyncSearchPool
from searchpool.config.edit import edit
from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.pool.engine import Engine
from searchpool.query.request import parse_request
from tests.simulators import faults
from tests.support.cli import COMMAND, searchpool
from tests.support.gateway import eventually
from tests.support.sim import entry, write_home
from tests.support.world import CALLER, HANG, World, as_if_killed, elapsed, fake_time, key

# Runs an edit again and again from the same files, each time in a child that is killed one call of
# the standard library's C code later, and keeps what each child left.
KILL_AT_EVERY_STEP = """
import itertools, os, shutil, signal, sys
from pathlib import Path
from searchpool.config.edit import edit
from searchpool.config.home import Home
from searchpool.config.keys import add_key, remove_key

def change(folder):
    with edit(Home(folder, folder)) as draft:
        {change}

def die_at(step):
    steps = itertools.count()
    def watch(frame, event, _):
        ours = frame.f_code.co_name == "write_atomically"
        called = event == "return" and frame.f_back.f_code.co_name == "write_atomically"
        if (called or ours and event == "c_return") and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)
    sys.setprofile(watch)

home = Path(os.environ["SEARCHPOOL_HOME"])
change(shutil.copytree(home, home.with_name("finished")))
for step in itertools.count():
    folder = shutil.copytree(home, home.with_name(f"killed-{{step}}"))
    if os.fork() == 0:
        die_at(step)
        change(folder)
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""

FAIL_AND_PROBE = """
import contextlib, searchpool
with searchpool.SyncSearchPool() as pool:
    for query in "opens the breaker", "probes":
        with contextlib.suppress(searchpool.SearchError):
            pool.search(query)
"""


@pytest.mark.parametrize(
    "change",
    [
        'add_key(draft, "tavily", secret="tvly-0123456789-added")',
        'remove_key(draft, "SIM_TAVILY_1")',
    ],
    ids=["adding a key", "removing one"],
)
def test_a_kill_during_an_edit_leaves_each_file_whole_and_every_key_its_secret(sim, home, change):
    def texts(folder):
        return tuple((folder / name).read_text() for name in ("config.toml", "credentials.env"))

    write_home(home, sim, tavily=[sim.tavily.add_key(), sim.tavily.add_key()])
    subprocess.run([sys.executable, "-c", KILL_AT_EVERY_STEP.format(change=change)], check=True)

    old, new = texts(home), texts(home.with_name("finished"))
    killed = list(home.parent.glob("killed-*"))
    assert len({texts(folder) for folder in killed}) == 3  # Neither file, one, and both.
    for folder in killed:
        assert all(text in both for text, *both in zip(texts(folder), old, new, strict=True))
        files = Home(folder, folder)
        assert not LiveConfig(files).current().setups["tavily"].broken_keys
        assert all(stat.S_IMODE(f.stat().st_mode) == 0o600 for f in folder.glob("*credentials*"))

        for copy in folder.glob("*.tmp"):
            os.utime(copy, (0, 0))
        with edit(files) as draft:  # The lock is free, and no copy of a secret outlives this.
            draft.stored["ANOTHER"] = "value"
            draft.set("hedge", False)
        assert not list(folder.glob("*.tmp"))


def test_a_kill_under_load_leaves_the_state_whole_and_every_call_booked(sim, home, serve):
    write_home(home, sim, tavily=[entry(sim.tavily.add_key(), rpm=10**7)])
    served = serve()

    def keep_searching():
        with suppress(httpx.TransportError):
            while True:
                assert served.search(fresh=True).is_success

    with ThreadPoolExecutor(8) as threads:
        clients = [threads.submit(keep_searching) for _ in range(8)]
        try:
            eventually(lambda: len(sim.tavily.searches) > 100)
        finally:
            served.process.kill()
    assert served.process.wait() == -signal.SIGKILL
    assert not any(client.exception() for client in clients)

    with closing(sqlite3.connect(home / "state.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        paces = db.execute("SELECT value FROM records WHERE name LIKE 'pace:%'").fetchall()
    assert max(int(pace.split()[4]) for (pace,) in paces) >= len(sim.tavily.searches)
    with SyncSearchPool() as pool:
        assert pool.search("tides").sources
        assert not pool.status().warnings


async def test_the_probe_and_refresh_of_a_killed_process_pass_to_the_next(sim, home):
    only = sim.tavily.add_key(credits=500)
    only.fail(faults.server_error(), times=1)
    only.fail(faults.stall(), times=1)
    only.fail(faults.stall(), on="usage", times=1)
    write_home(home, sim, tavily=[only], allowed_fails=1)
    with subprocess.Popen([sys.executable, "-c", FAIL_AND_PROBE]) as process:
        try:
            eventually(lambda: [call.outcome for call in only.calls].count("stall") == 2)
        finally:
            process.kill()

    live = LiveConfig(Home(home, home))
    async with Engine(live, clock=lambda: time.time() + 21) as once_the_leases_end:
        search = parse_request({"query": "tides"})
        assert (await once_the_leases_end.search(search, CALLER)).sources
        assert (await once_the_leases_end.refresh_usage()).providers[0].quota.limit == 500


@pytest.mark.parametrize(("wanted", "seconds"), [("an answer", (4, 6)), ("figures", (15, 22))])
@fake_time
async def test_whoever_comes_right_after_the_kill_waits_out_the_lease(home, wanted, seconds):
    only = key("only", 500).has(500)
    only.usage_latency = HANG
    async with World(home, tavily=[only], allowed_fails=1) as world:
        await world.outcome()
        only.latency = HANG
        probe = asyncio.create_task(world.outcome())
        await asyncio.sleep(0.5)
        left_behind = as_if_killed(home)
    await probe

    async with World(left_behind, tavily=[key("only").has(500)]) as world:
        if wanted == "figures":
            assert (await world.engine.refresh_usage()).providers[0].quota.left == 500
        else:
            assert (await world.search()).sources
        assert seconds[0] < elapsed() < seconds[1]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_calls_in_flight_are_in_the_usage_however_the_process_ends(home, sim, ending):
    write_home(home, sim, tavily=[entry(sim.tavily.add_key(), rpm=60_000)], hedge=False)
    sim.tavily.fail(faults.stall())

    def spent():
        rows = searchpool("usage", "--by", "client", "--json").json["rows"]
        return {row["name"]: (row["credits"], row["cost"]) for row in rows}

    # Under `nohup`, the child would ignore SIGHUP.
    heed = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    options = {"stdin": subprocess.PIPE, "text": True, "preexec_fn": heed}
    with subprocess.Popen([*COMMAND, "batch", "-"], **options) as process:
        process.stdin.write("".join(f"query {number}\n" for number in range(8)))
        process.stdin.close()
        eventually(lambda: len(sim.tavily.searches) == 8)
        in_flight = spent()
        process.send_signal(ending)
    assert in_flight == spent() == {"cli": ({"tavily": 16}, {"USD": 0.128})}
