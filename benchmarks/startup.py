"""How long a whole `searchpool` process takes, beyond the vendor's own time.

    python benchmarks/startup.py [--runs N]

The vendor is a simulator that answers at once, and its time is not taken off. Exits with 1 if a
median misses its target.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomlkit

from tests.simulators import Simulator

TARGET_SECONDS = {
    ("--help",): 0.3,
    ("search", "tide", "tables"): 0.6,
    ("search", "tide", "tables", "--json"): 0.6,
}


def prepare(home: Path, sim: Simulator) -> dict[str, str]:
    """The environment of a command whose only provider is the simulated Tavily."""
    key = {"api_key": sim.tavily.add_key().secret, "rpm": 60_000}
    settings = {
        "allowed_providers": ["tavily"],
        "providers": {"tavily": sim.tavily.settings | {"keys": [key]}},
    }
    (home / "config.toml").write_text(tomlkit.dumps(settings), "utf-8")
    left_out = ("PYTHONDONTWRITEBYTECODE", "SEARCHPOOL_STATE_URL")
    environ = {name: value for name, value in os.environ.items() if name not in left_out}
    # An installed package has its bytecode compiled, which a checkout may not.
    return environ | {"SEARCHPOOL_HOME": str(home), "PYTHONPYCACHEPREFIX": str(home / "bytecode")}


def measure(arguments: tuple[str, ...], environ: dict[str, str]) -> tuple[float, float]:
    """One run's seconds on the clock, and of CPU (0 on Windows)."""
    before, started = os.times(), time.perf_counter()
    command = [sys.executable, "-m", "searchpool", *arguments]
    subprocess.run(command, env=environ, stdout=subprocess.DEVNULL, check=True)
    seconds, after = time.perf_counter() - started, os.times()
    user = after.children_user - before.children_user
    return seconds, user + after.children_system - before.children_system


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=20)
    runs = parser.parse_args().runs
    missed = False
    with Simulator() as sim, tempfile.TemporaryDirectory() as home:
        environ = prepare(Path(home), sim)
        measure(("status", "--refresh"), environ)
        print(f"{'command':28}{'median':>9}{'slowest':>9}{'CPU':>9}{'target':>9}")
        for arguments, target in TARGET_SECONDS.items():
            measure(arguments, environ)
            clock, cpu = zip(*(measure(arguments, environ) for _ in range(runs)), strict=True)
            figures = statistics.median(clock), max(clock), statistics.median(cpu), target
            late = figures[0] > target
            missed |= late
            row = "".join(f"{figure:7.2f} s" for figure in figures)
            print(f"{' '.join(arguments):28}{row}{'  missed' if late else ''}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
