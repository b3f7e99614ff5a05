"""Faults of this process: it is stopped, its reader is, or it runs out of files."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from searchpool import SearchPool
from tests.simulators import faults
from tests.support.cli import COMMAND, searchpool
from tests.support.gateway import PATIENCE, eventually
from tests.support.sim import entry, write_home

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and rlimits")

AMPLE = {"rpm": 600_000, "qps": 10_000}


def with_open_files(most):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, ({most}, {most}))"
    return [sys.executable, "-c", f"{limit}; from searchpool.__main__ import main; main()"]


def lines(count):
    return "\n".join(f"query {n}" for n in range(count))


def test_a_fan_out_batch_keeps_within_the_limit_on_open_files(sim, home):
    sim.tavily.latency = sim.exa.latency = 0.3
    keys = {name: [entry(sim[name].add_key(), **AMPLE)] for name in ("tavily", "exa")}
    write_home(home, sim, **keys)
    ran = searchpool(
        "batch", "-", "--provider", "all", stdin=lines(400), command=with_open_files(256)
    )
    results = list(map(json.loads, ran.out.splitlines()))
    assert (ran.code, len(results)) == (0, 400)
    assert {attempt["code"] for result in results for attempt in result["attempts"]} <= {
        "OK",
        "CANCELLED",
    }
    assert not any("Left out" in str(result.get("notices")) for result in results)


async def test_a_process_that_is_out_of_files_says_so_and_blames_nobody(sim, home):
    import resource

    write_home(home, sim, exa=[sim.exa.add_key()], allowed_fails=1)
    os.utime(home / "config.toml", (0, 0))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    async with SearchPool() as pool:
        await pool.status()
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        try:
            with pytest.raises(Exception, match="ulimit -n") as caught:
                await pool.search("tides")
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        assert "network" not in caught.value.message
        assert (await pool.status()).working


def test_a_reply_that_arrives_while_the_process_is_stopped_is_used(sim, home, tmp_path):
    keys = [sim.exa.add_key() for _ in range(2)]
    write_home(home, sim, exa=[entry(key, **AMPLE) for key in keys], request_timeout_ms=3000)
    sim.exa.fail(faults.stall(), times=8)
    (tmp_path / "queries.txt").write_text(lines(8))
    command = [*COMMAND, "batch", tmp_path / "queries.txt", "-o", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as batch:
        eventually(lambda: len(sim.exa.searches) == 8)
        batch.send_signal(signal.SIGSTOP)
        sim.exa.release()
        time.sleep(3.5)
        batch.send_signal(signal.SIGCONT)
        out, _ = batch.communicate(timeout=PATIENCE)
    assert (batch.returncode, len(out.splitlines()), len(sim.exa.searches)) == (0, 8, 8)
