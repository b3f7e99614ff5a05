"""Reruns after failures, kills and full disks."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from searchpool.cli import pooled
from searchpool.cli.app import run
from searchpool.errors import ProviderError
from searchpool.pool.batch import Batch
from tests.simulators import faults
from tests.support.gateway import PATIENCE
from tests.support.sim import entry, write_home

INPUT, RESULTS = Path("work/in.txt"), Path("work/in.results.jsonl")
QUERIES = [f"query {n}" for n in range(1, 13)]

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs unnamed files and /dev/full")


@pytest.fixture(autouse=True)
def key(sim, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pooled, "_refresh_in_background", lambda: None)
    key = sim.exa.add_key()
    # A cache would hide a line that is searched twice.
    write_home(home, sim, exa=[entry(key, rpm=60_000, qps=1000)], cache_ttl_ms=0)
    INPUT.parent.mkdir()
    INPUT.write_text("\n".join(QUERIES))
    return key


def batch(*flags):
    return run(["batch", str(INPUT), "-o", str(RESULTS), *flags])


def batch_after(code, *flags, stdout=subprocess.DEVNULL):
    """In a process of its own, which runs `code` first."""
    program = f"{code}\nfrom searchpool.__main__ import main\nmain()"
    command = [sys.executable, "-B", "-c", program, "batch", INPUT, *flags]
    pipes = {"stdout": stdout, "stderr": subprocess.PIPE}
    return subprocess.run(command, **pipes, text=True, timeout=PATIENCE)


def room_for(size):
    """Stands in for a full disk."""
    return f"import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"


def lines_with(field):
    records = map(json.loads, RESULTS.read_text("utf-8").splitlines())
    return sorted(record["line"] for record in records if field in record)


def files():
    return set(INPUT.parent.iterdir())


def test_reruns_take_untried_lines_first_and_then_the_oldest_failures(key, monkeypatch):
    tried = []

    async def stop_at_the_fourth(self, request):
        if len(tried[-1]) == 4:
            return self.budget.refuse(ProviderError("Spent.", reason="quota"))
        tried[-1].append(int(request.query.split()[1]))
        raise ProviderError("It always fails.")

    with monkeypatch.context() as patch:
        patch.setattr(Batch, "_search", stop_at_the_fourth)
        for _ in range(5):
            tried.append([])
            assert batch() == 1
            assert lines_with("error") == sorted({line for run in tried for line in run})
    assert tried == [[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12], [1, 2, 3, 4], [5, 6, 7, 8]]
    assert (batch(), lines_with("error"), len(lines_with("sources"))) == (0, [], 12)


def test_the_lines_in_flight_at_an_outage_go_last_too(key, monkeypatch):
    async def stop(self, request):
        self.budget.refuse(ProviderError("The vendors are failing."))

    with monkeypatch.context() as patch:
        patch.setattr(Batch, "_search", stop)
        assert batch() == 1
    in_flight = lines_with("error")
    assert 0 < len(in_flight) < 12
    batch("--max-credits", str(12 - len(in_flight)))
    assert (lines_with("error"), len(lines_with("sources"))) == (in_flight, 12 - len(in_flight))


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_a_killed_rerun_forgets_no_failure(key):
    key.fail(faults.bad_request(), times=3)
    batch()
    failed = lines_with("error")
    kill = "import os, searchpool.pool.batch as b\nb.Batch.take = lambda _: os.kill(os.getpid(), 9)"
    assert batch_after(kill).returncode == -signal.SIGKILL
    assert (len(failed), lines_with("error")) == (3, failed)


@linux
def test_a_kill_while_the_results_are_copied_leaves_a_copy_only_until_the_next_run(key):
    batch()
    before = RESULTS.read_bytes()
    kill = "import os\nos.fsync = lambda _: os.kill(os.getpid(), 9)\n"
    assert batch_after(kill).returncode == -signal.SIGKILL
    assert any(file.suffix == ".tmp" for file in files())
    assert RESULTS.read_bytes() == before
    assert (batch(), files(), len(key.searches)) == (0, {INPUT, RESULTS}, 12)


@linux
def test_a_resume_on_a_full_disk_says_so_and_changes_nothing(key):
    batch()
    before = RESULTS.read_bytes()
    done = batch_after(room_for(len(before) // 2))
    [message] = done.stderr.splitlines()
    assert f"Cannot write {RESULTS}: File too large. Free some space" in message
    assert (done.returncode, RESULTS.read_bytes(), files()) == (1, before, {INPUT, RESULTS})


@linux
def test_a_disk_that_fills_up_stops_the_batch_and_a_rerun_keeps_what_was_written(key):
    done = batch_after(room_for(10_000))
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"Error: Cannot write {RESULTS}: File too large")
    written = [json.loads(line)["query"] for line in RESULTS.read_bytes().split(b"\n")[:-1]]
    assert (batch(), len(lines_with("sources"))) == (0, 12)
    assert {[call.query for call in key.searches].count(query) for query in written} == {1}


@linux
def test_standard_output_on_a_full_disk_is_named():
    with Path("/dev/full").open("wb") as full:
        done = batch_after("", "-o", "-", stdout=full)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("Error: Cannot write standard output: No space")


@linux
def test_a_full_folder_for_temporary_files_is_named(key):
    INPUT.write_text("".join(f"{n} {'x' * 5000}\n" for n in range(1000)))
    done = batch_after(room_for(10_000))
    [message] = done.stderr.splitlines()
    assert (done.returncode, "TMPDIR" in message, key.searches) == (1, True, [])
