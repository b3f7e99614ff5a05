"""How long a warm search takes in the real Claude Code, beyond a tool that does next to nothing.

    scripts/install-claude-code
    python -m benchmarks.claude_code

A scripted model calls `WebSearch` and `Read` by turns, and times each call until it is asked again.
The vendor is a simulator that answers at once. Exits with 1 if the difference misses its target.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

import tests.support.anthropic_model  # noqa: F401
from tests.simulators import Simulator
from tests.support.model import ScriptedModel, call
from tests.support.programs import NOBODY_LISTENS, free_port
from tests.support.sim import entry, write_home

CLAUDE = Path(__file__).parents[1] / ".tools/claude-code/node_modules/.bin/claude"
RUNS = 20
TARGET_MS = 100


def main() -> int:
    asked_at = []

    def step(results: list[str]) -> object:
        asked_at.append(time.perf_counter())
        if len(results) % 2:
            return call("Read", file_path=str(user / "note.txt"))
        return call("WebSearch", query=f"tides {len(results)}")

    with (
        Simulator() as sim,
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel(*[step] * (2 * RUNS + 3)) as model,
    ):
        user = Path(folder)
        (user / "note.txt").write_text("A note.")
        key = entry(sim.tavily.add_key(), rpm=60_000)
        write_home(user / "pool", sim, tavily=[key], server={"port": free_port()})
        environ = {
            "HOME": folder,
            "PATH": str(CLAUDE.parent),
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "SEARCHPOOL_HOME": str(user / "pool"),
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "made-up",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "HTTPS_PROXY": NOBODY_LISTENS,
            "NO_PROXY": "127.0.0.1",
        }
        run = partial(subprocess.run, env=environ, cwd=user, check=True, capture_output=True)
        searchpool = [sys.executable, "-m", "searchpool"]
        run([*searchpool, "connect", "claude-code"])
        try:
            flags = ["--permission-mode", "default", "--allowedTools", "WebSearch,Read"]
            run([CLAUDE, "-p", *flags], input=b"Search.")
        finally:
            run([*searchpool, "stop"])
    if not all("from tavily" in text for text in model.tool_results[::2]):
        sys.exit(f"A search failed: {model.tool_results[::2]}")
    took = [1000 * (end - start) for start, end in pairwise(asked_at)]
    search, read = statistics.median(took[2::2]), statistics.median(took[3::2])
    print(f"cold search {took[0]:.0f} ms; medians: warm search {search:.0f} ms, Read {read:.0f} ms")
    print(f"a warm search adds {search - read:.0f} ms (target {TARGET_MS} ms)")
    return int(search - read > TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
