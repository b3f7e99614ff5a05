"""How long a whole `searchpool` process takes, beyond the vendor's own time.

    python benchmarks/startup.py [--runs N] [--beside PYTHON]

The vendor is a simulator that answers at once, and its time is not taken off. `--beside` names the
Python of another install, whose runs take turns with ours. Exits with 1 if a target is missed.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import tomlkit
from rig import Row, print_table

from tests.simulators import Simulator

COMMANDS = {
    "--help": ("--help", 0.3),
    "search": ("search tides {run}", 0.6),
    "search --json, on a miss": ("search tables {run} --json", 0.52),
    "search --json, on a cache hit": ("search tides --json", 0.4),
}
"""The arguments of each, in which `{run}` makes every query new, and its target in seconds."""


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


def measure(python: str, arguments: str, environ: dict[str, str]) -> float:
    started = time.perf_counter()
    command = [python, "-P", "-m", "searchpool", *arguments.split()]
    subprocess.run(command, env=environ, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def row(name: str, installs: dict[str, dict[str, str]], runs: int) -> Row:
    """The first run warms up, and is left out."""
    arguments, target = COMMANDS[name]
    rounds = [
        [measure(python, arguments.format(run=run), installs[python]) for python in installs]
        for run in range(1 + runs)
    ]
    ours, *others = map(statistics.median, zip(*rounds[1:], strict=True))
    beside = [f"{other:.2f} s: ours takes {1 - ours / other:.0%} less" for other in others]
    return Row((name, f"{ours:.2f} s", *(beside or ["-"]), f"{target} s"), ours <= target)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--beside", metavar="PYTHON")
    options = parser.parse_args()
    with Simulator() as sim, tempfile.TemporaryDirectory() as folder:
        installs = {}
        for python in filter(None, (sys.executable, options.beside)):
            installs[python] = prepare(Path(tempfile.mkdtemp(dir=folder)), sim)
            measure(python, "status --refresh", installs[python])
        rows = (partial(row, name, installs, options.runs) for name in COMMANDS)
        return print_table(("Command", "Median", "Beside", "Target"), rows)


if __name__ == "__main__":
    sys.exit(main())
