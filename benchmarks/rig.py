"""What the benchmarks share: a home, servers as real processes, and the table that they print."""

import argparse
import asyncio
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import tomlkit

# The simulated vendors are in `tests`, which is no part of the installed package.
sys.path.append(str(Path(__file__).resolve().parent.parent))

SEARCHPOOL = (sys.executable, "-m", "searchpool")
START_SECONDS = 300

# The usual limit on open files, so that the gateway has to raise it for itself.
_WITH_FEW_FILES = ("sh", "-c", 'ulimit -Sn 1024 && exec "$@"', "sh")


class Row(NamedTuple):
    cells: tuple[str, ...]
    met: bool | None
    """None if what the target refers to was not measured."""


class Reply(NamedTuple):
    seconds: float
    problem: str | None

    @property
    def answered(self) -> bool:
        return self.problem is None


@dataclass(frozen=True)
class Server:
    url: str
    pid: int
    launched: float
    """On `time.perf_counter()`."""
    headers: Mapping[str, str] = field(default_factory=dict)

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, *, peak: bool = False) -> float:
        """Resident memory, in millions of bytes."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:" if peak else "VmRSS:")[2].split()[0]) * 1024 / 1e6


def environment(**more: str) -> dict[str, str]:
    """None of the user's keys, proxies or settings."""
    return {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ} | more


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="searchpool-benchmark-") as folder:
        yield Path(folder)


@contextmanager
def home(
    vendor_url: str, keys: Iterable[Mapping[str, Any]], **settings: Any
) -> Iterator[dict[str, str]]:
    """The environment of a searchpool that has these Tavily keys, and else default settings."""
    there = {"base_url": vendor_url}
    providers = {
        "tavily": there | {"keys": list(keys)},
        "exa": there | {"mcp_url": vendor_url},
        "doubao": there,
        "direct": settings.pop("direct", {}),
    }
    config = tomlkit.dumps(settings | {"providers": providers})
    with scratch() as folder:
        (folder / "config.toml").write_text(config, "utf-8")
        yield environment(SEARCHPOOL_HOME=str(folder))


def free_port() -> int:
    """Below the ports that the system hands out, or another program could be given it meanwhile."""
    for port in random.sample(range(20_000, 30_000), 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    sys.exit("No port is free between 20000 and 29999.")


def comes_up(port: int, process: subprocess.Popen[bytes]) -> bool:
    """Wait until `port` takes connections. False if the process ends or takes too long."""
    give_up = time.perf_counter() + START_SECONDS
    while not _listens(port):
        if process.poll() is not None or time.perf_counter() > give_up:
            return False
        time.sleep(0.01)
    return True


@contextmanager
def serving(
    command: Sequence[str | Path], port: int, path: str, environ: Mapping[str, str]
) -> Iterator[Server]:
    """Run a program, from when it takes connections to the end of the block."""
    with tempfile.TemporaryFile() as log:
        launched = time.perf_counter()
        process = subprocess.Popen(command, env=environ, stdout=log, stderr=log)
        try:
            if not comes_up(port, process):
                log.seek(0)
                said = log.read().decode(errors="replace")[-2000:]
                sys.exit(f"{command} did not start:\n{said}")
            yield Server(f"http://127.0.0.1:{port}{path}", process.pid, launched)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
            process.wait()


@contextmanager
def gateway(
    vendor_url: str, keys: Iterable[Mapping[str, Any]], **settings: Any
) -> Iterator[Server]:
    port = free_port()
    command = [*_WITH_FEW_FILES, *SEARCHPOOL, "serve", "--port", str(port)]
    with home(vendor_url, keys, **settings) as environ:
        headers = authorization(environ)
        with serving(command, port, "/search", environ) as server:
            yield replace(server, headers=headers)


def authorization(environ: Mapping[str, str]) -> dict[str, str]:
    """The header with the owner's token."""
    token = subprocess.check_output([*SEARCHPOOL, "tokens", "show"], env=environ, text=True)
    return {"Authorization": f"Bearer {token.strip()}"}


def ask(server: Server, clients: Iterable[Iterable[str]]) -> list[Reply]:
    """All the clients at once, each sending its queries in turn. They may share an iterator."""
    replies = []

    async def client(session: aiohttp.ClientSession, queries: Iterable[str]) -> None:
        for query in queries:
            began, problem = time.perf_counter(), None
            try:
                async with session.post(server.url, json={"query": query}) as response:
                    if not response.ok or not (await response.json()).get("results"):
                        problem = f"HTTP {response.status}, {(await response.text())[:300]}"
            except (aiohttp.ClientError, TimeoutError) as error:
                problem = repr(error)
            replies.append(Reply(time.perf_counter() - began, problem))

    async def everyone() -> None:
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(connector=connector, headers=server.headers) as session:
            await asyncio.gather(*(client(session, queries) for queries in clients))

    asyncio.run(everyone())
    if problems := [reply.problem for reply in replies if reply.problem]:
        print(f"{len(problems)} failed at {server.url}. The first: {problems[0]}", file=sys.stderr)
    return replies


def queries(count: int) -> Iterator[str]:
    return (f"tide tables for harbour {number}" for number in range(count))


def parser_for(description: str, rows: Iterable[str]) -> argparse.ArgumentParser:
    names = list(rows)

    def row(name: str) -> str:
        if name not in names:
            raise argparse.ArgumentTypeError(f"choose from {', '.join(names)}")
        return name

    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "rows", nargs="*", type=row, default=names, metavar="ROW", help=", ".join(names)
    )
    return parser


def print_table(heads: Sequence[str], measurements: Iterable[Callable[[], Row]]) -> int:
    """Print Markdown, each row as soon as it is known. Returns 1 if a target was missed."""
    print(f"| {' | '.join(heads)} | Met |\n{'|---' * (len(heads) + 1)}|", flush=True)
    missed = False
    for measure in measurements:
        cells, met = measure()
        verdict = "unknown" if met is None else "yes" if met else "**no**"
        print(f"| {' | '.join(cells)} | {verdict} |", flush=True)
        missed |= met is False
    return int(missed)


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
