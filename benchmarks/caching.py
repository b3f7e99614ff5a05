"""What the cache saves, and what it costs.

    python benchmarks/caching.py [ROW]...

Needs Linux, nginx and Redis, and about 3 GB of disk. Replies are 6 kB. Exits with 1 if a target is
missed.
"""

import asyncio
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from contenders import calls_served, program, static_vendor
from rig import (
    SEARCHPOOL,
    Row,
    environment,
    free_port,
    home,
    parser_for,
    print_table,
    queries,
    scratch,
    serving,
)

from searchpool.state import open_cache
from searchpool.state.store import CacheStore, Entry

QUERIES, SMALL_CACHE_MB = 100_000, 50
KEYS = [{"api_key": f"made-up-key-{n}", "rpm": 6_000_000} for n in range(10)]


@contextmanager
def redis() -> Iterator[str]:
    port = free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with serving(command, port, "", environment()):
        yield f"redis://127.0.0.1:{port}"


def batch(
    folder: Path, environ: dict[str, str], *flags: str, watch: Callable[[], None] = lambda: None
) -> tuple[float, float]:
    """Its seconds from launch to exit, and its peak megabytes."""
    (results := folder / "results.jsonl").unlink(missing_ok=True)
    began, command = time.perf_counter(), [*SEARCHPOOL, "batch", "queries.txt", "-o", results]
    process = subprocess.Popen(
        [*command, *flags], cwd=folder, env=environ, stderr=subprocess.DEVNULL
    )
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        watch()
        time.sleep(0.05)
    if ended[1]:
        sys.exit(f"The batch failed: {flags}")
    return time.perf_counter() - began, ended[2].ru_maxrss * 1024 / 1e6


def record_and_replay(store: str | None) -> Row:
    settings = {"cache_store": store, "cache_ttl_ms": 10**8, "cache_max_mb": 2000} if store else {}
    flags = () if store else ("--cache", "run.db")
    with static_vendor() as vendor, scratch() as folder:
        (folder / "queries.txt").write_text("\n".join([*queries(QUERIES)] * 2))
        with home(vendor.url, KEYS, usage_cache_ms=10**9, **settings) as environ:
            subprocess.run([*SEARCHPOOL, "status", "--refresh"], env=environ, capture_output=True)
            before = calls_served(vendor)
            _, megabytes = batch(folder, environ, *flags)
        calls = calls_served(vendor) - before - 1  # Less the request for this figure.
        (folder / "queries.txt").write_text("\n".join(queries(QUERIES)))
        with home(vendor.url, [], **settings) as environ:
            rate = QUERIES / batch(folder, environ, *flags, "--cache-only")[0]
    cells = (
        f"{QUERIES:,} queries listed twice, then replayed, on {'Redis' if store else 'SQLite'}",
        f"{calls:,} calls in {megabytes:.0f} MB; {rate:,.0f} lines a second",
        f"{QUERIES:,} calls in under 150 MB; 2,000 lines a second",
    )
    return Row(cells, calls == QUERIES and megabytes < 150 and rate >= 2000)


def file_size() -> Row:
    sizes = [0]

    def watch() -> None:
        files = Path(environ["SEARCHPOOL_HOME"]).glob("cache.db*")
        sizes.append(sum(os.path.getsize(file) for file in files if file.exists()))  # noqa: PTH202

    with (
        static_vendor() as vendor,
        scratch() as folder,
        home(vendor.url, KEYS, cache_max_mb=SMALL_CACHE_MB) as environ,
    ):
        (folder / "queries.txt").write_text("\n".join(queries(30_000)))
        batch(folder, environ, watch=watch)
    figure = f"The cache's files, over 30,000 searches with `cache_max_mb = {SMALL_CACHE_MB}`"
    most = max(sizes) / 1e6
    return Row((figure, f"at most {most:.1f} MB", f"{SMALL_CACHE_MB} MB"), most <= SMALL_CACHE_MB)


async def lookup_microseconds(where: Path | str) -> list[float]:
    """Among 10,000 entries of 1 kB, and then among a million. Every lookup is of another entry."""
    store, keys, figures = open_cache(where, "named", 10**10, time.time), [], []
    for count in 10_000, 1_000_000:
        while len(keys) < count:
            keys += (added := [random.randbytes(24).hex() for _ in range(500)])
            entries = [Entry(key, time.time(), time.time() + 10**5, b"x" * 1000) for key in added]
            await asyncio.gather(*(store.release(entry.key, entry) for entry in entries))
        await asyncio.sleep(1)  # The last entries are written behind, and lookups never yield.
        figures.append(median([await _timed(store, key) for key in random.sample(keys, 10_000)]))
    await store.close()
    return figures


async def _timed(store: CacheStore, key: str) -> float:
    began = time.perf_counter()
    if not await store.get(key):
        sys.exit("An entry is missing.")
    return (time.perf_counter() - began) * 1e6


def lookup(store: str | None) -> Row:
    with scratch() as folder:
        few, many = asyncio.run(lookup_microseconds(store or folder / "cache.db"))
    figure = f"A lookup among a million entries against 10,000, on {'Redis' if store else 'SQLite'}"
    measured = f"{many:.0f} µs against {few:.0f} µs: {many / few:.2f} times"
    return Row((figure, measured, "at most twice"), many <= 2 * few)


def on_redis(measure: Callable[[str], Row]) -> Row:
    with redis() as url:
        return measure(url)


ROWS = {
    "replay": partial(record_and_replay, None),
    "replay-redis": partial(on_redis, record_and_replay),
    "size": file_size,
    "lookup": partial(lookup, None),
    "lookup-redis": partial(on_redis, lookup),
}

if __name__ == "__main__":
    names = parser_for(__doc__, ROWS).parse_args().rows
    sys.exit(print_table(("Figure", "Measured", "Target"), (ROWS[name] for name in names)))
