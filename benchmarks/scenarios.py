"""How the pool copes with bad keys, tight or unknown limits, stalls and repeats.

    python benchmarks/scenarios.py [ROW]...

Each row starts a fresh `searchpool serve` (or `searchpool batch`) with default settings,
against a simulated Tavily. Except in the last row, the keys state their limits. Calls are counted
at the vendor. Takes about four minutes, and exits with 1 if a target is missed.
"""

import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from rig import (
    SEARCHPOOL,
    Reply,
    Row,
    ask,
    gateway,
    home,
    parser_for,
    print_table,
    queries,
    scratch,
)

from tests.simulators import Call, Key, Simulator, Vendor, faults

REPLY_SECONDS = 0.2
AMPLE_RPM = 6000


def bad_keys(vendor: Vendor) -> Row:
    keys = [vendor.add_key() for _ in range(6)]
    keys[0].revoke()
    keys[1].spend()
    keys[2].fail(faults.server_error())
    replies = _through_gateway(vendor, keys, [queries(300)] * 6)
    answered, refused = _answered(replies), _refused(vendor.searches)
    cells = (
        "6 keys (one revoked, one spent, one answering 500), 300 searches, 6 at a time",
        f"{answered} answered, {refused} refused",
        "300, at most 7 refused",
    )
    return Row(cells, answered == 300 and refused <= 7)


def burst(vendor: Vendor) -> Row:
    keys = [vendor.add_key(qps=3) for _ in range(3)]
    replies = _through_gateway(vendor, keys, [[query] for query in queries(30)])
    answered, refused = _answered(replies), _refused(vendor.searches)
    slowest = max(reply.seconds for reply in replies)
    cells = (
        "3 keys of 3 a second, 30 searches at once, replies 0.2 s",
        f"{answered} answered, {refused} refused, slowest {slowest:.2f} s",
        "30, 0 refused, slowest under 3.8 s",
    )
    return Row(cells, answered == 30 and not refused and slowest < 3.8)


def stalls(vendor: Vendor) -> Row:
    dice = random.Random(1)
    vendor.latency = lambda _: 8 if dice.random() < 0.03 else dice.uniform(0.15, 0.25)
    keys = [vendor.add_key() for _ in range(3)]
    replies = _through_gateway(vendor, keys, [queries(1000)] * 10)
    p99 = statistics.quantiles((reply.seconds for reply in replies), n=100)[-1]
    answered, extra = _answered(replies), len(vendor.searches) / 1000 - 1
    cells = (
        "3 keys, replies 0.15-0.25 s, 3% stall for 8 s; 1,000 searches, 10 at a time",
        f"{answered:,} answered, p99 {p99:.2f} s for {extra:.1%} more calls",
        "p99 under 0.8 s for at most 6% more calls",
    )
    return Row(cells, answered == 1000 and p99 < 0.8 and extra <= 0.06)


def repeats(vendor: Vendor) -> Row:
    dice = random.Random(1)
    keys = [vendor.add_key() for _ in range(3)]
    clients = [dice.sample(list(queries(10)), 10) for _ in range(10)]
    answered, calls = _answered(_through_gateway(vendor, keys, clients)), len(vendor.searches)
    cells = "10 clients ask the same 10 queries", f"{answered} answered, {calls} calls", "10 calls"
    return Row(cells, answered == 100 and calls == 10)


def batch(vendor: Vendor) -> Row:
    limits, wanted = (5, 10, 15), list(queries(1000))
    entries = [_entry(vendor.add_key(qps=qps)) for qps in limits]
    found, seconds = _through_batch(vendor, entries, wanted)
    share, lost = len(found) / seconds / sum(limits), len(set(wanted) - found)
    cells = (
        "`batch`, 1,000 queries, keys of 5, 10 and 15 a second, from launch to exit",
        f"{share:.1%} ({seconds:.1f} s), {lost} lost, {_refused(vendor.searches)} refused",
        "at least 92% of the keys' summed rate, 0 lost",
    )
    return Row(cells, share >= 0.92 and not lost)


def learning(vendor: Vendor) -> Row:
    keys, most, window = [vendor.add_key() for _ in range(3)], 10, 10.0
    vendor.sends_retry_after = False
    for key in keys:
        key.account.limiter.limits = {window: most}
    entries = [{"api_key": key.secret, "rpm": 600} for key in keys]
    found, _ = _through_batch(vendor, entries, queries(300))
    since = vendor.searches[0].arrived + 10
    later = [call for call in vendor.searches if call.arrived > since]
    refused = _refused(later)
    used = (len(later) - refused) / (later[-1].arrived - since) / (len(keys) * most / window)
    cells = (
        "`batch`, 300 queries, 3 keys with `rpm = 600` that allow 10 calls in 10 s and send no "
        "`Retry-After`; after the first 10 s",
        f"{len(found)} answered, {refused / len(later):.1%} of calls refused, "
        f"{used:.0%} of the real rate used",
        "300, at most 10% refused, at least 75% used",
    )
    return Row(cells, len(found) == 300 and refused <= len(later) / 10 and used >= 0.75)


ROWS = {
    "bad-keys": bad_keys,
    "burst": burst,
    "stalls": stalls,
    "repeats": repeats,
    "batch": batch,
    "learning": learning,
}


def _entry(key: Key) -> dict[str, Any]:
    qps = key.account.limiter.limits.get(1)
    return {"api_key": key.secret} | ({"qps": qps, "rpm": 60 * qps} if qps else {"rpm": AMPLE_RPM})


def _through_gateway(
    vendor: Vendor, keys: Iterable[Key], clients: Iterable[Iterable[str]]
) -> list[Reply]:
    with gateway(vendor.base_url, map(_entry, keys)) as server:
        return ask(server, clients)


def _through_batch(
    vendor: Vendor, entries: list[dict[str, Any]], wanted: Iterable[str]
) -> tuple[set[str], float]:
    """The queries that were answered, and the seconds from launch to exit."""
    with home(vendor.base_url, entries) as environ, scratch() as folder:
        (folder / "queries.txt").write_text("\n".join(wanted), "utf-8")
        began = time.perf_counter()
        command = [*SEARCHPOOL, "batch", "queries.txt", "-o", "results.jsonl"]
        run = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)
        seconds = time.perf_counter() - began
        if run.returncode:
            print(run.stderr, file=sys.stderr)
        with (folder / "results.jsonl").open("rb") as file:
            results = [result for result in map(json.loads, file) if result.get("sources")]
    return {result["query"] for result in results}, seconds


def _answered(replies: Iterable[Reply]) -> int:
    return sum(reply.answered for reply in replies)


def _refused(calls: Iterable[Call]) -> int:
    return sum(call.outcome != "ok" for call in calls)


def _play(scenario: Callable[[Vendor], Row]) -> Row:
    with Simulator() as sim:
        sim.tavily.latency = REPLY_SECONDS
        return scenario(sim.tavily)


def _warm_up() -> None:
    """The simulator's first search is slow, and it would stamp the calls behind that one late."""
    with Simulator() as sim:
        _through_gateway(sim.tavily, [sim.tavily.add_key()], [queries(1)])


def main() -> int:
    names = parser_for(__doc__, ROWS).parse_args().rows
    _warm_up()
    plays = (partial(_play, ROWS[name]) for name in names)
    return print_table(("Scenario", "Measured", "Target"), plays)


if __name__ == "__main__":
    sys.exit(main())
