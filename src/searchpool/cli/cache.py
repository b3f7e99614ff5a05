"""`searchpool cache`."""

from typing import TYPE_CHECKING, Any

import typer

from searchpool.cli.pooled import with_engine
from searchpool.cli.terminal import AsJson, print_json, say

if TYPE_CHECKING:
    from searchpool.pool.engine import Engine

app = typer.Typer(help="Show or empty the cache of results and pages.")


@app.command()
def status(as_json: AsJson = False) -> None:
    """Say where the cache is, and how much it holds."""
    from searchpool.messages import duration

    found = with_engine(lambda engine: engine.cache_status())
    if as_json:
        print_json(found)
        return
    say(f"{found['store']}: {_entries(found)}, {found['bytes'] / 1e6:.1f} of {found['max_mb']} MB.")
    if found["cache_only"]:
        say("cache_only is on: only these entries answer, whatever their age.")
    elif found["ttl_ms"]:
        say(f"An entry is kept for {duration(found['ttl_ms'] / 1000)}.")
    else:
        say("The cache is off, since cache_ttl_ms is 0.")


@app.command()
def clear() -> None:
    """Delete every entry, except those that --cache has recorded."""

    async def work(engine: "Engine") -> dict[str, Any]:
        await engine.clear_cache()
        return await engine.cache_status()

    left = with_engine(work)
    if left["store"] == "memory":
        say("Cleared cache.db. A running gateway keeps its own cache until it stops.")
        return
    kept = f" It still has {_entries(left)}." if left["entries"] else ""
    say(f"Cleared {left['store']}.{kept}")


def _entries(status: dict[str, Any]) -> str:
    return f"{status['entries']:,} {'entry' if status['entries'] == 1 else 'entries'}"
