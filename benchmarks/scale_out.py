"""Three gateways on one Redis: how they keep to a limit, and what losing Redis costs a search.

    python benchmarks/scale_out.py [--seconds N] [--load N] [--redis-server valkey-server]

Everything runs on loopback, against a simulator that answers at once and refuses a call over a
key's limit. Searches arrive on a schedule, whether or not earlier ones have been answered. Exits
with 1 if a target is missed.

The margin in `qps` lets a long run use at most 95.2% of a limit. A short one can show more, by up
to one second's calls, since it begins with the whole first second free.
"""

import argparse
import asyncio
import contextlib
import itertools
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import redis
import tomlkit
from rig import authorization, comes_up, free_port

from tests.simulators import Key, Simulator, busiest

GATEWAYS, KEYS, QPS, OVERLOAD = 3, 2, 12, 3
LEAST_USE = 0.92
LONGEST_WAIT_SECONDS = 0.25
MAX_WAIT_SECONDS = 2

_numbers = itertools.count()


class Answer(NamedTuple):
    status: int
    seconds: float


def await_listener(port: int, process: subprocess.Popen[bytes]) -> None:
    if not comes_up(port, process):
        sys.exit(f"{process.args!r} did not start listening.")


class Redis:
    def __init__(self, program: str, folder: Path) -> None:
        self.port = free_port()
        self._command = [program, "--bind", "127.0.0.1", "--port", str(self.port)]
        self._command += ["--save", "", "--dir", str(folder)]

    def start(self) -> None:
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        await_listener(self.port, self._process)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def restart(self) -> None:
        self.kill()
        self.start()

    def freeze(self) -> None:
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._process.send_signal(signal.SIGCONT)

    def work_so_far(self) -> tuple[float, float, float]:
        """Scripts run, microseconds spent in them, and bytes in and out."""
        with redis.Redis("127.0.0.1", self.port) as client:
            info = client.info("all")
        traffic = info["total_net_input_bytes"] + info["total_net_output_bytes"]
        return info["cmdstat_eval"]["calls"], info["cmdstat_eval"]["usec"], traffic


class Gateway:
    """With a home of its own, as on another machine."""

    def __init__(self, home: Path, settings: dict[str, Any]) -> None:
        home.mkdir()
        (home / "config.toml").write_text(tomlkit.dumps(settings), "utf-8")
        self.port, self._log = free_port(), home / "log"
        command = [sys.executable, "-m", "searchpool", "serve", "--port", str(self.port)]
        environ = os.environ | {"SEARCHPOOL_HOME": str(home), "SEARCHPOOL_STATE_URL": ""}
        self.headers = authorization(environ)
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, env=environ, stderr=log)

    def is_sharing(self) -> bool:
        log = self._log.read_text("utf-8")
        return log.rfind("Limits are shared again") >= log.rfind("Limits are not shared")


@contextlib.contextmanager
def fleet(sim: Simulator, server: Redis, keys: list[dict[str, Any]]) -> Iterator[list[Gateway]]:
    settings = {
        "state_url": f"redis://127.0.0.1:{server.port}",
        "allowed_providers": ["exa"],
        "max_wait_ms": 1000 * MAX_WAIT_SECONDS,
        "providers": {"exa": sim.exa.settings | {"keys": keys}},
    }
    with contextlib.ExitStack() as stack:
        folder, gateways = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        server.start()
        stack.callback(server.kill)
        for number in range(GATEWAYS):
            gateways.append(gateway := Gateway(folder / str(number), settings))
            stack.callback(gateway.process.wait)
            stack.callback(gateway.process.kill)
        for gateway in gateways:
            await_listener(gateway.port, gateway.process)
        for gateway in gateways:  # The first search also waits for the rest of the start.
            asyncio.run(offer([gateway], rate=1, seconds=1))
        yield gateways


async def offer(
    gateways: Sequence[Gateway],
    rate: float,
    seconds: float,
    event: Callable[[], None] = lambda: None,
    event_at: float = 0,
) -> list[Answer]:
    """Send `rate` different searches a second, in turn, and let `event` happen among them."""

    async def search(gateway: Gateway) -> Answer:
        url, began = f"http://127.0.0.1:{gateway.port}/v1/search", time.monotonic()
        body = {"query": f"tides {next(_numbers)}"}
        async with session.post(url, json=body, headers=gateway.headers) as reply:
            await reply.read()
        return Answer(reply.status, time.monotonic() - began)

    async def happen() -> None:
        await asyncio.sleep(event_at)
        await asyncio.to_thread(event)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        began, searches, happening = time.monotonic(), [], asyncio.create_task(happen())
        for number in range(round(rate * seconds)):
            await asyncio.sleep(began + number / rate - time.monotonic())
            searches.append(asyncio.create_task(search(gateways[number % len(gateways)])))
        await happening
        return await asyncio.gather(*searches)


def limit_row(name: str, keys: Sequence[Key], start: float, end: float) -> bool:
    spans = [[call for call in key.searches if start <= call.arrived < end] for key in keys]
    most = max(map(busiest, spans))
    refused = sum(call.outcome != "ok" for span in spans for call in span)
    used = (sum(map(len, spans)) - refused) / (len(keys) * QPS * (end - start))
    print(f"{name:22}{most:>16}{refused:>10}{used:>12.1%}")
    return most <= QPS and not refused and used >= LEAST_USE


def overload(sim: Simulator, server: Redis, seconds: float) -> bool:
    keys = [sim.exa.add_key(qps=QPS) for _ in range(KEYS)]
    entries = [{"api_key": key.secret, "qps": QPS, "rpm": 60 * QPS} for key in keys]
    rate = OVERLOAD * KEYS * QPS
    with fleet(sim, server, entries) as gateways:
        began = time.monotonic()
        asyncio.run(offer(gateways, rate, 2 * seconds, server.kill, event_at=seconds))
    print(f"{KEYS} keys of {QPS} calls a second, under {rate} searches a second")
    print(f"{'':22}{'busiest second':>16}{'refused':>10}{'limit used':>12}")
    met = limit_row("sharing", keys, began, began + seconds)
    print(f"{'target':22}{QPS:>16}{0:>10}{LEAST_USE:>12.1%}{'' if met else '  missed'}")
    limit_row("after Redis is killed", keys, began + seconds, began + 2 * seconds)
    return met


def outages(sim: Simulator, server: Redis, seconds: float, rate: int) -> bool:
    entries = [{"api_key": sim.exa.add_key().secret, "rpm": 10**6} for _ in range(KEYS)]
    events = {
        "running": lambda: None,
        "frozen": server.freeze,
        "thawed": server.thaw,
        "killed": server.kill,
        "started empty": server.start,
        "restarted at once": server.restart,
    }
    met = True
    with fleet(sim, server, entries) as gateways:
        before = server.work_so_far()
        count = len(asyncio.run(offer(gateways, rate, seconds)))
        scripts, micros, traffic = (
            (after - earlier) / count
            for after, earlier in zip(server.work_so_far(), before, strict=True)
        )
        print(f"\n{rate} searches a second, on keys with room to spare")
        each = f"{micros / scripts:.0f} µs and {traffic / scripts:.0f} bytes"
        print(f"A search costs Redis {scripts:.1f} scripts, each of {each}.")
        print(f"{'Redis is':22}{'failed':>8}{'median':>10}{'slowest':>10}{'sharing':>10}")
        for name, event in events.items():
            answers = asyncio.run(offer(gateways, rate, 4, event, event_at=1))
            failed = sum(answer.status != 200 for answer in answers)
            times = [answer.seconds for answer in answers]
            sharing = sum(gateway.is_sharing() for gateway in gateways)
            expected = 0 if name in ("frozen", "killed") else GATEWAYS
            good = not failed and max(times) <= LONGEST_WAIT_SECONDS and sharing == expected
            met &= good
            figures = f"{statistics.median(times) * 1000:7.0f} ms{max(times) * 1000:7.0f} ms"
            print(f"{name:22}{failed:>8}{figures}{sharing:>10}{'' if good else '  missed'}")
    print(f"{'target':22}{0:>8}{LONGEST_WAIT_SECONDS * 1000:17.0f} ms")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=30, help="of each steady load")
    parser.add_argument("--load", type=int, default=30, help="searches a second in the outages")
    parser.add_argument("--redis-server", default="redis-server", metavar="PROGRAM")
    options = parser.parse_args()
    with Simulator() as sim, tempfile.TemporaryDirectory() as folder:
        server = Redis(options.redis_server, Path(folder))
        kept_limits = overload(sim, server, options.seconds)
        kept_answering = outages(sim, server, options.seconds, options.load)
    return int(not (kept_limits and kept_answering))


if __name__ == "__main__":
    sys.exit(main())
