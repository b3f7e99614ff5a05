"""Search results and pages laid out for a person, and the words in which commands describe keys."""

import sys
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import typer

from searchpool import models
from searchpool.cli.terminal import Part, Styled, aligned, safe, say, say_row, warn
from searchpool.messages import counted, duration
from searchpool.models import Attempt, AttemptCode, FetchResult, SearchResult, Source
from searchpool.query.excerpt import outline_text
from searchpool.query.passages import passages
from searchpool.query.urls import without_sites

_EXCERPT_CELLS = 300
_ATTEMPT_COLOURS = {AttemptCode.OK: "green", AttemptCode.CANCELLED: "dim"}

KEYLESS = (
    "No key is set up, so searches go to vendors' keyless tiers, which have tight limits. "
    "To add a key, run: searchpool keys add"
)

_REASONS: dict[models.KeyReason, str] = {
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
        money = models.format_cost(result.cost or {}, unpriced=unpriced)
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


def replays(pool: models.PoolStatus) -> bool:
    """Whether searches are answered from the cache alone."""
    return bool(pool.caveat and pool.caveat.code == "cache_only_on")


def why_not_ready(key: models.KeyStatus) -> str | None:
    if key.reason is None:
        return None
    cause = ": ".join(filter(None, (_REASONS[key.reason], key.message)))
    if key.reason == "allowance" and key.until:
        return f"{cause}. It renews {_when(key.until)}."
    return f"{cause.rstrip('.')}. Next try {_when(key.until)}." if key.until else cause


def rate(rpm: float, qps: float | None = None) -> str:
    return f"{models.figure(rpm)}/min" + (f", {models.figure(qps)}/s" if qps else "")


def _when(moment: datetime) -> str:
    wait = moment - datetime.now(UTC)
    if wait < timedelta(seconds=1):
        return "at the next search"
    form = "at %H:%M:%S" if wait < timedelta(hours=12) else "on %Y-%m-%d"
    return f"in {duration(wait.total_seconds())}, {moment.astimezone().strftime(form)}"
