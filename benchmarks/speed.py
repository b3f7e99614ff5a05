"""What the gateway itself costs, beside LiteLLM's proxy and a bare forwarder.

    scripts/install-litellm
    python benchmarks/speed.py [ROW]...

Needs Linux, wrk and nginx. Each server is one process with default settings; the gateway has 10
keys and keeps its state in SQLite. Every query is different. The servers take turns, and a figure
is the median of the rounds. Exits with 1 if a target is missed.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import median

from contenders import LITELLM, forwarder, litellm, searchpool, static_vendor
from load import Load, load
from rig import Row, Server, ask, gateway, parser_for, print_table, queries

from tests.simulators import Simulator

Contender = Callable[[Server], AbstractContextManager[Server]]

WARM_AFTER = 5000
"""Searches, by when every buffer is full."""
FLAT = 0.05
IN_FLIGHT = 2000
SLOW_VENDOR_SECONDS = 10
NOT_MEASURED = "-"


@dataclass(frozen=True)
class Bench:
    vendor: Server
    options: argparse.Namespace

    @property
    def contenders(self) -> list[Contender]:
        return [searchpool, forwarder, *([litellm] if self.options.litellm else [])]

    @contextmanager
    def started(self, contender: Contender) -> Iterator[Server]:
        """A server that has just given its first answer."""
        with contender(self.vendor) as server:
            if not ask(server, [queries(1)])[0].answered:
                sys.exit(1)
            yield server

    def load(self, server: Server, clients: int | None = None) -> Load:
        clients = clients or self.options.clients
        return load(server, self.vendor, clients=clients, seconds=self.options.seconds)

    def compare(self, contenders: list[Contender], clients: int | None = None) -> list[Load]:
        """The first round warms up, and is left out."""
        with ExitStack() as stack:
            servers = [stack.enter_context(self.started(contender)) for contender in contenders]
            rounds = [
                [self.load(server, clients) for server in servers]
                for _ in range(1 + self.options.rounds)
            ]
        by_server = zip(*rounds[1:], strict=True)
        return [Load(*map(median, zip(*loads, strict=True))) for loads in by_server]


def throughput(bench: Bench) -> Row:
    ours, floor, *theirs = loads = bench.compare(bench.contenders)
    cells = [f"{x.per_second:,.0f} ({x.cpu_microseconds:,.0f} µs)" for x in loads]
    share = ours.per_second / floor.per_second
    cells[0] += f": {share:.0%} of the forwarder"
    met = None
    if theirs:
        times = ours.per_second / theirs[0].per_second
        cells[0] += f", {times:.1f} times LiteLLM"
        met = times >= 15
    figure = f"Searches a second (and CPU for each), {bench.options.clients} clients"
    return _row(figure, cells, "at least 15 times LiteLLM", met)


def latency(bench: Bench) -> Row:
    ours, _, *theirs = loads = bench.compare(bench.contenders, clients=1)
    cells, met = [f"{x.median_ms:.2f} ms" for x in loads], None
    if theirs:
        times = theirs[0].median_ms / ours.median_ms
        cells[0] += f": 1/{times:.1f} of LiteLLM"
        met = times >= 12
    return _row("Median latency, one client", cells, "at most 1/12 of LiteLLM", met)


def memory(bench: Bench) -> Row:
    """The others are measured after one run."""
    with bench.started(searchpool) as server:
        searches = 0
        while searches < WARM_AFTER:
            searches += bench.load(server).searches
        full_after, full = searches, server.megabytes()
        while searches < full_after + bench.options.searches:
            searches += bench.load(server).searches
        last, peak = server.megabytes(), server.megabytes(peak=True)
    cells = [
        f"{full:.1f} MB after {full_after:,} searches, {last:.1f} MB after {searches:,}; "
        f"peak {peak:.1f} MB"
    ]
    for contender in bench.contenders[1:]:
        with bench.started(contender) as server:
            bench.load(server)
            cells.append(f"{server.megabytes():.0f} MB")
    target = f"under 100 MB; within {FLAT:.0%} over {bench.options.searches:,} more searches"
    return _row("Resident memory", cells, target, peak < 100 and last <= full * (1 + FLAT))


def start(bench: Bench) -> Row:
    def once(contender: Contender) -> float:
        with bench.started(contender) as server:
            return time.perf_counter() - server.launched

    # The first start may have to compile bytecode, which an installed package has.
    seconds = [
        median([once(contender) for _ in range(1 + bench.options.rounds)][1:])
        for contender in bench.contenders
    ]
    cells = [f"{figure:.2f} s" for figure in seconds]
    return _row("Start to first answer", cells, "under 1.5 s", seconds[0] < 1.5)


def many_keys(bench: Bench) -> Row:
    loads = bench.compare([partial(searchpool, keys=1000), searchpool])
    many, few = (x.cpu_microseconds for x in loads)
    cell = f"{many:,.0f} µs against {few:,.0f} µs: {many / few:.2f} times"
    return _row("CPU per search, 1,000 keys against 10", [cell], "at most twice", many <= 2 * few)


def in_flight(_: Bench) -> Row:
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    with Simulator() as sim:
        sim.tavily.latency = SLOW_VENDOR_SECONDS
        keys = [{"api_key": sim.tavily.add_key().secret, "rpm": 600_000} for _ in range(10)]
        with gateway(sim.tavily.base_url, keys) as server:
            replies = ask(server, [[query] for query in queries(IN_FLIGHT)])
            peak = server.megabytes(peak=True)
    calls = sim.tavily.searches
    first_end = min((call.ended for call in calls if call.ended), default=0)
    at_once = sum(call.arrived < first_end for call in calls)
    answered = sum(reply.answered for reply in replies)
    cell = (
        f"{answered:,} answered, {at_once:,} at the vendor at once, "
        f"slowest {max(reply.seconds for reply in replies):.1f} s, peak {peak:.0f} MB"
    )
    figure = f"{IN_FLIGHT:,} searches in flight, replies {SLOW_VENDOR_SECONDS} s"
    return _row(figure, [cell], "all answered", answered == IN_FLIGHT <= at_once)


ROWS = {
    "throughput": throughput,
    "latency": latency,
    "memory": memory,
    "start": start,
    "keys": many_keys,
    "in-flight": in_flight,
}


def _row(figure: str, cells: list[str], target: str, met: bool | None) -> Row:
    return Row((figure, *cells, *[NOT_MEASURED] * (3 - len(cells)), target), met)


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("give a whole number, 1 or more")
    return int(text)


def main() -> int:
    parser = parser_for(__doc__, ROWS)
    for flag, default, meaning in (
        ("--seconds", 10, "the length of one run of wrk"),
        ("--rounds", 3, "runs for each figure, after one to warm up"),
        ("--clients", 32, "connections that wrk keeps busy"),
        ("--searches", 200_000, "searches over which memory must stay flat"),
    ):
        meaning += f" (default: {default})"
        parser.add_argument(flag, type=_positive, default=default, metavar="N", help=meaning)
    parser.add_argument("--no-litellm", dest="litellm", action="store_false", help="leave it out")
    options = parser.parse_args()
    if options.litellm and not LITELLM.exists():
        parser.error("LiteLLM is missing. Run scripts/install-litellm, or pass --no-litellm.")
    with static_vendor() as vendor:
        bench = Bench(vendor, options)
        heads = "Figure", "searchpool", "Bare forwarder", "LiteLLM", "Target"
        return print_table(heads, (partial(ROWS[name], bench) for name in options.rows))


if __name__ == "__main__":
    sys.exit(main())
