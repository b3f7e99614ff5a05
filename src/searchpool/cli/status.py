"""The commands that report on the pool: `status`, `usage` and `cache`."""

from typing import Annotated, Any

import typer

from searchpool.cli.pooled import with_engine
from searchpool.cli.terminal import AsJson, Part, Styled, flag, option, print_json, say, table
from searchpool.cli.views import show_status
from searchpool.messages import duration
from searchpool.models import figure, format_cost
from searchpool.pool.engine import Engine
from searchpool.providers.replies import ReportsUsage


def status(
    refresh: Annotated[
        bool, flag("--refresh", "Ask the vendors for their usage figures first.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    async def work(engine: Engine) -> None:
        pool = await (engine.refresh_usage() if refresh else engine.status())
        if as_json:
            print_json(pool.to_dict())
        else:
            setups = engine.live.current().setups
            reporting = [name for name in setups if isinstance(setups[name].provider, ReportsUsage)]
            show_status(pool, reporting)

    with_engine(work)


def usage(
    by: Annotated[str, option("provider|key|client", "What each row stands for.")] = "provider",
    month: Annotated[
        str | None, option("YYYY-MM", "Any of the last 13. Default: this one.")
    ] = None,
    day: Annotated[str | None, option("YYYY-MM-DD", "Any of the last 35, or today.")] = None,
    as_json: AsJson = False,
) -> None:
    report = with_engine(lambda engine: engine.spending(by, month, day))
    period = report.get("day") or report["month"]
    if as_json:
        print_json(report)
    elif report["rows"]:
        heads = by.upper(), "REQUESTS", "CREDITS", "COST", "PAID", "CACHED", "SAVED"
        table([[Styled(head, "dim") for head in heads], *map(_row, report["rows"])])
        note = "Money is an estimate. COST counts included credits too, and PAID does not."
        say(Styled(f"For {period}, in UTC. {note}", "dim"), wrap=True)
    else:
        say(f"Nothing was counted for {period}.")


def _row(row: dict[str, Any]) -> list[Part]:
    credits = ", ".join(
        figure(amount) if provider == row["name"] else f"{figure(amount)} {provider}"
        for provider, amount in row["credits"].items()
    )
    cached, saved = f"{row.get('cached', 0):,}", _money(row.get("saved", {}))
    money = _money(row), format_cost(row["paid"], unpriced="unpriced" in row)
    return [row["name"], f"{row['requests']:,}", credits or "0", *money, cached, saved]


def _money(spend: dict[str, Any]) -> str:
    return format_cost(spend.get("cost", {}), unpriced="unpriced" in spend)


cache = typer.Typer(help="Show or empty the cache of results and pages.")


@cache.command("status")
def cache_status(as_json: AsJson = False) -> None:
    """Say where the cache is, and how much it holds."""
    found = with_engine(Engine.cache_status)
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


@cache.command("clear")
def cache_clear() -> None:
    """Delete every entry, except those that --cache has recorded."""

    async def work(engine: Engine) -> dict[str, Any]:
        await engine.clear_cache()
        return await engine.cache_status()

    left = with_engine(work)
    if left["store"] == "memory":
        say("Cleared cache.db. A running gateway keeps its own cache until it stops.")
        return
    kept = f" It still has {_entries(left)}." if left["entries"] else ""
    say(f"Cleared {left['store']}.{kept}")


def _entries(cache_status: dict[str, Any]) -> str:
    return f"{cache_status['entries']:,} {'entry' if cache_status['entries'] == 1 else 'entries'}"
