"""Search results, pages and the pool's status, laid out for a person."""

import sys
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta

import typer

from searchpool.cli.terminal import Part, Styled, aligned, is_unicode, safe, say, say_row, warn
from searchpool.messages import counted, duration
from searchpool.models import (
    Attempt,
    AttemptCode,
    FetchResult,
    KeyReason,
    KeyState,
    KeyStatus,
    PoolStatus,
    ProviderStatus,
    SearchResult,
    Source,
    figure,
    format_cost,
)
from searchpool.query.excerpt import outline_text
from searchpool.query.passages import passages
from searchpool.query.urls import without_sites

_EXCERPT_CELLS = 300
_ATTEMPT_COLOURS = {AttemptCode.OK: "green", AttemptCode.CANCELLED: "dim"}

KEYLESS = (
    "No key is set up, so searches go to vendors' keyless tiers, which have tight limits. "
    "To add a key, run: searchpool keys add"
)

_BAR_CELLS = 10
_LOW_SHARE = 0.1
_STATE_COLOURS: dict[KeyState, str] = {
    "ready": "green",
    "busy": "green",
    "cooling": "yellow",
    "parked": "red",
    "missing": "red",
}
_REASONS: dict[KeyReason, str] = {
    "rate_limit": "Rate-limited",
    "outage": "Failing",
    "quota": "Out of quota",
    "allowance": "Held back",
    "bad_key": "Refused by the vendor",
    "config": "No usable secret",
}


def show_result(result: SearchResult, *, whole: bool, verbose: bool) -> None:
    """Print a result. Unless `whole` is set, a terminal gets only each snippet's best passages."""
    if result.answer and not _only_repeats_snippets(result.answer, result.sources):
        say(result.answer, wrap=True)
        say()
    indent = len(f"{len(result.sources)}. ")
    for number, source in enumerate(result.sources, 1):
        label = Styled(f"{number}. ".rjust(indent), "dim")
        _show_source(label, source, result.query, whole=whole or not sys.stdout.isatty())
        say()
    say(Styled(_summary(result), "dim"), wrap=True)
    _show_cost(result)
    if verbose:
        show_attempts(result.attempts)
    else:
        for attempt in result.attempts:
            if attempt.code not in (AttemptCode.OK, AttemptCode.CANCELLED):
                passed = f"Passed over {attempt.provider} key {attempt.key_id}: "
                why = attempt.code.lower().replace("_", " ")
                say(Styled(passed, "yellow"), Styled(why, "dim"), wrap=True)
    for notice in result.notices:
        say(Styled(notice, "dim"), wrap=True)


def show_pages(result: FetchResult, *, alone: bool) -> None:
    """If a page is `alone`, only its text goes to standard output."""
    for page in result.pages:
        if page.title:
            say(Styled(page.title, "bold"), err=alone)
        say(Styled(page.url, "cyan"), Styled(f" (read by {page.provider})", "dim"), "\n", err=alone)
        text = "\t".join(map(safe, page.content.split("\t")))  # Code may depend on its tabs.
        outline = safe(outline_text(page.outline or ()))
        typer.echo((text or outline).removesuffix("\n") + ("" if alone else "\n"), sys.stdout)
        if text and outline:
            say(Styled(f"\nSections, for --section:\n{outline}", "dim"), err=True)
        if offset := page.next_offset:
            rest = f"The page has {page.total_chars} characters. To go on: --offset {offset}"
            say(Styled(rest, "dim"), wrap=True, err=True)
    _show_cost(result, err=True)
    for notice in result.notices:
        say(Styled(notice, "dim"), wrap=True, err=True)
    for failed in result.failed:
        warn(f"Could not read {failed.url}\n{failed.message}", label="Error")


def _show_cost(result: SearchResult | FetchResult, *, err: bool = False) -> None:
    unpriced = any(attempt.record and attempt.record.cost is None for attempt in result.attempts)
    if result.cost or unpriced:
        money = format_cost(result.cost or {}, unpriced=unpriced)
        say(Styled(f"Estimated cost: {money}.", "dim"), err=err)


def show_attempts(attempts: Sequence[Attempt], *, err: bool = False) -> None:
    rows: list[list[Part]] = [
        [a.provider, a.key_id, Styled(a.code, _ATTEMPT_COLOURS.get(a.code, "red")), f"{a.ms} ms"]
        for a in attempts
    ]
    for attempt, row in zip(attempts, aligned(rows), strict=True):
        say_row(row, indent=2, err=err)
        if attempt.message:
            say(Styled(attempt.message, "dim"), indent=4, wrap=True, err=err)


def _show_source(label: Styled, source: Source, query: str, *, whole: bool) -> None:
    indent = len(label.text)
    if title := " ".join((source.title or "").split()):
        say(Styled(title, "bold"), label=label, wrap=True)
        say(Styled(source.url, "cyan"), indent=indent)
    else:
        say(Styled(source.url, "cyan"), label=label)
    finders = f"found by {', '.join(source.providers)}" if source.providers else ""
    if facts := ", ".join(filter(None, [(source.published_at or "")[:10], finders])):
        say(Styled(facts, "dim"), indent=indent, wrap=True)
    if text := source.content or source.snippet:
        say(text if whole or source.content else _excerpt(text, query), indent=indent, wrap=True)


def _excerpt(snippet: str, query: str) -> str:
    from rich.cells import set_cell_size

    line = " ".join(snippet.split())
    limit = len(set_cell_size(line, _EXCERPT_CELLS))
    if len(line) <= limit:
        return line
    return f"{' '.join(passages(snippet, without_sites(query), limit).split())} ..."


def _only_repeats_snippets(answer: str, sources: Sequence[Source]) -> bool:
    snippets = [source.snippet for source in sources if source.snippet]
    return bool(snippets) and all(s in answer for s in snippets) and sources[0].url in answer


def _summary(result: SearchResult) -> str:
    found = counted(len(result.sources), "result") if result.sources else "No results"
    answers = [attempt for attempt in result.attempts if attempt.code is AttemptCode.OK]
    servers = dict.fromkeys(f"{attempt.provider} ({attempt.key_id})" for attempt in answers)
    cached = f", cached at {result.fetched_at}" if result.cached else ""
    return f"{found} from {', '.join(servers) or result.provider}{cached}."


def show_status(pool: PoolStatus, reporting: Collection[str]) -> None:
    """`reporting` names the providers that can be asked for a key's balance."""
    keys = [key for provider in pool.providers for key in provider.keys]
    rows = iter(aligned([_row(key) for key in keys]))
    for provider in pool.providers:
        say(Styled(provider.name, "bold"), Styled(_heading_facts(provider), "dim"), wrap=True)
        for key in provider.keys:
            say_row(next(rows), indent=2)
            notes = why_not_ready(key), _learned_rate_note(key), key.usage_problem, key.remark
            for note in filter(None, notes):
                say(Styled(note, "dim"), indent=4, wrap=True)
        for line in _outlook(provider):
            say(line, indent=2, wrap=True)
        say()
    _show_verdict(pool, keys)
    if any(_lacks_figures(key) for p in pool.providers if p.name in reporting for key in p.keys):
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


def replays(pool: PoolStatus) -> bool:
    """Whether searches are answered from the cache alone."""
    return bool(pool.caveat and pool.caveat.code == "cache_only_on")


def why_not_ready(key: KeyStatus) -> str | None:
    if key.reason is None:
        return None
    cause = ": ".join(filter(None, (_REASONS[key.reason], key.message)))
    if key.reason == "allowance" and key.until:
        return f"{cause}. It renews {_when(key.until)}."
    return f"{cause.rstrip('.')}. Next try {_when(key.until)}." if key.until else cause


def rate(rpm: float, qps: float | None = None) -> str:
    return f"{figure(rpm)}/min" + (f", {figure(qps)}/s" if qps else "")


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
    full, empty = "█░" if is_unicode() else "#-"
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


def _lacks_figures(key: KeyStatus) -> bool:
    return key.state == "ready" and not (key.quota or key.usage_problem or key.anonymous)


def _when(moment: datetime) -> str:
    wait = moment - datetime.now(UTC)
    if wait < timedelta(seconds=1):
        return "at the next search"
    form = "at %H:%M:%S" if wait < timedelta(hours=12) else "on %Y-%m-%d"
    return f"in {duration(wait.total_seconds())}, {moment.astimezone().strftime(form)}"
