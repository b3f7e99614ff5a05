"""The commands that report on the pool: `status`, `usage` and `cache`."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from searchpool.cli import terminal
from searchpool.cli.pooled import with_engine
from searchpool.cli.terminal import AsJson, Part, Styled, flag, option, print_json, say
from searchpool.cli.views import KEYLESS, rate, replays, why_not_ready
from searchpool.config.snapshot import Snapshot
from searchpool.messages import counted, duration
from searchpool.models import KeyState, KeyStatus, PoolStatus, ProviderStatus, figure, format_cost
from searchpool.pool.engine import Engine
from searchpool.providers.replies import ReportsUsage

_BAR_CELLS = 10
_LOW_SHARE = 0.1
_STATE_COLOURS: dict[KeyState, str] = {
    "ready": "green",
    "busy": "green",
    "cooling": "yellow",
    "parked": "red",
    "missing": "red",
}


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
            _show_status(pool, engine.live.current())

    with_engine(work)


def _show_status(pool: PoolStatus, snapshot: Snapshot) -> None:
    keys = [key for provider in pool.providers for key in provider.keys]
    rows = iter(terminal.aligned([_row(key) for key in keys]))
    for provider in pool.providers:
        say(Styled(provider.name, "bold"), Styled(_heading_facts(provider), "dim"), wrap=True)
        for key in provider.keys:
            terminal.say_row(next(rows), indent=2)
            notes = why_not_ready(key), _learned_rate_note(key), key.usage_problem, key.remark
            for note in filter(None, notes):
                say(Styled(note, "dim"), indent=4, wrap=True)
        for line in _outlook(provider):
            say(line, indent=2, wrap=True)
        say()
    _show_verdict(pool, keys)
    if any(_lacks_figures(provider, snapshot) for provider in pool.providers):
        say("For the vendors' quota figures, run: searchpool status --refresh", wrap=True)
    said = [each for each in pool.messages if each.code == "free_low"]
    for warning in (each for each in pool.warnings if each not in said):
        say(Styled("Warning: ", "yellow"), warning, wrap=True)


def _show_verdict(pool: PoolStatus, keys: Sequence[KeyStatus]) -> None:
    if pool.problem:
        say(Styled("No key can serve. ", "bold red"), pool.problem, wrap=True)
    elif replays(pool):
        say("Searches are answered from the cache.")
    elif pool.keyless:
        say(KEYLESS, wrap=True)
    else:
        serving = sum(key.state in ("ready", "busy") for key in keys)
        say(f"{serving} of {counted(len(keys), 'key')} can serve.")
    if pool.outlook and not pool.keyless:
        billing, *free = pool.outlook
        say(Styled(billing, "yellow" if pool.may_bill else "green"), wrap=True)
        say(Styled(" ".join(free), "yellow" if pool.free_searches_low else ""), wrap=True)


def _learned_rate_note(key: KeyStatus) -> str | None:
    if key.learned_rpm is None:
        return None
    rpm = key.learned_rpm
    learned = rate(round(rpm, 1)) if rpm < key.rpm else f"{figure(round(rpm / 60, 1))}/s"
    return f"Slowed to {learned}, learned from the vendor's 429s. It rises again by itself."


def _row(key: KeyStatus) -> list[Part]:
    return [
        key.id,
        Styled(key.state, _STATE_COLOURS[key.state]),
        Styled(rate(key.rpm), "dim"),
        _bar(_meter(key)),
        _credits(key) + _what_follows(key) if _meter(key) else _spending(key),
    ]


def _meter(status: KeyStatus | ProviderStatus) -> tuple[float, float] | None:
    """What is left, and of how much: the included credits if there are any, else the quota."""
    if status.included_limit:
        return status.included_left or 0, status.included_limit
    quota = status.quota
    return (quota.left or 0, quota.limit) if quota and quota.limit is not None else None


def _bar(meter: tuple[float, float] | None) -> Part:
    """A gauge of what is left. It shows as empty only when nothing at all is."""
    if meter is None:
        return ""
    left, limit = meter
    share = min(1, left / limit) if limit else 0
    filled = max(1, round(share * _BAR_CELLS)) if share > 0 else 0
    full, empty = "█░" if terminal.is_unicode() else "#-"
    bar = (full * filled).ljust(_BAR_CELLS, empty)
    return Styled(bar, "green" if share > _LOW_SHARE else "red")


def _credits(status: KeyStatus | ProviderStatus) -> str:
    left, limit = map(figure, _meter(status) or ())
    return f"{left} of {limit} {'included' if status.included_limit else 'paid'} left"


def _what_follows(key: KeyStatus) -> str:
    quota = key.quota if key.quota and key.quota.source == "allowance" else None
    if key.included_limit and key.may_bill:
        cap = f" for up to {figure(quota.limit or 0)} in all" if quota else ""
        return f", then billed{cap}"
    return " (allowance)" if quota else ""


def _spending(key: KeyStatus) -> str:
    if key.dollars_this_month:
        return f"${key.dollars_this_month:,.3f} this month"
    return f"{figure(key.credits_this_month)} used this month" if key.credits_this_month else ""


def _heading_facts(provider: ProviderStatus) -> str:
    facts = []
    if provider.usual_ms is not None:
        facts.append(f"answers in about {provider.usual_ms:,} ms")
    if provider.quota and provider.quota.as_of:
        age = (datetime.now(UTC) - provider.quota.as_of).total_seconds()
        facts.append(f"quota fetched {duration(max(1, age))} ago")
    return f"  {', '.join(facts)}"


def _outlook(provider: ProviderStatus) -> Iterator[str]:
    if _meter(provider) and len(provider.keys) > 1:
        overlap = ", or less if keys share an account" if provider.quota_may_overlap else ""
        yield f"In all: {_credits(provider)}{overlap}."
        for key in provider.keys:
            if key.reason in ("bad_key", "config"):
                yield f"That leaves out {key.id}, which cannot be used."
            elif not _meter(key):
                yield f"That leaves out {key.id}, which has no known limit."
    if provider.runs_out_at:
        lasts = duration(max(1, (provider.runs_out_at - datetime.now(UTC)).total_seconds()))
        yield f"At the last day's rate, what is left lasts {lasts}."


def _lacks_figures(provider: ProviderStatus, snapshot: Snapshot) -> bool:
    setup = snapshot.setups.get(provider.name)
    return isinstance(setup and setup.provider, ReportsUsage) and any(
        key.state == "ready" and not (key.quota or key.usage_problem or key.anonymous)
        for key in provider.keys
    )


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
        terminal.table(heads, map(_usage_row, report["rows"]))
        note = "Money is an estimate. COST counts included credits too, and PAID does not."
        say(Styled(f"For {period}, in UTC. {note}", "dim"), wrap=True)
    else:
        say(f"Nothing was counted for {period}.")


def _usage_row(row: dict[str, Any]) -> list[Part]:
    credits = ", ".join(
        figure(amount) if provider == row["name"] else f"{figure(amount)} {provider}"
        for provider, amount in row["credits"].items()
    )
    cached, saved = f"{row.get('cached', 0):,}", _money(row.get("saved", {}))
    money = _money(row), _money(row, "paid")
    return [row["name"], f"{row['requests']:,}", credits or "0", *money, cached, saved]


def _money(spend: dict[str, Any], field: str = "cost") -> str:
    return format_cost(spend.get(field, {}), unpriced="unpriced" in spend)


cache = typer.Typer()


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
