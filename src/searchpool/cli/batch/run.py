"""The `batch` command: search for every pending line, and append each result to the journal."""

import asyncio
import datetime
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, aclosing, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Self

import typer
from rich import progress
from rich.console import Console

from searchpool.cli.batch.journal import Journal, Record, Worklist, encode, record, repeated
from searchpool.cli.batch.lines import Line, read_lines
from searchpool.cli.batch.plan import plan_batch, shares, show_plan
from searchpool.cli.batch.source import STANDARD_STREAM
from searchpool.cli.pooled import CacheFile, CacheOnly, with_engine
from searchpool.cli.terminal import say, warn
from searchpool.config.files import cause_of
from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.errors import ConfigError, InvalidRequestError, SearchError
from searchpool.models import Tally, figure
from searchpool.pool.batch import Batch, SearchOutcome
from searchpool.pool.engine import Engine
from searchpool.pool.request import Caller
from searchpool.pool.search import is_dated
from searchpool.query.request import parse_request, understand

_REDRAW_SECONDS = 0.25
_SECONDS_BETWEEN_LINES = 30
_WORTH_A_HINT = 10
"""With fewer lines left than this, a higher `rpm` would save only a few seconds."""


def batch(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="Text, CSV, TSV, JSON or JSONL, or - for standard input."
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Where the results go, or - for standard output. By default, beside the input.",
        ),
    ] = None,
    column: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_NUMBER", help="The column of the queries, counting from 1."),
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="The input's encoding, such as gbk.")
    ] = None,
    max_results: Annotated[
        int | None, typer.Option("--max-results", "-n", metavar="N", help="Sources per search.")
    ] = None,
    provider: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use only this provider, or all.")
    ] = None,
    verbatim: Annotated[
        bool, typer.Option("--verbatim", help="Infer no filter and cut no snippet.")
    ] = False,
    max_credits: Annotated[
        float | None, typer.Option(metavar="N", min=0, help="Spend at most this much in this run.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what it would cost, and search for nothing.")
    ] = False,
    cache: CacheFile = None,
    cache_only: CacheOnly = False,
) -> None:
    """Search for every line of a file. Run it again to resume."""
    options = {"max_results": max_results, "provider": provider, "verbatim": verbatim}
    journal = _journal_for(file, output)
    if journal and cache and journal.path.resolve() == cache.resolve():
        raise ConfigError(f"{cache} cannot hold the results too. Name another file with -o.")
    with ExitStack() as cleanup:
        worklist = cleanup.enter_context(Worklist())
        if journal:
            cleanup.enter_context(journal.locked())
            worklist.remember(journal.records())
        for line in read_lines(file, options, column, encoding):
            worklist.add(line)
        if not worklist.answered + worklist.pending:
            raise InvalidRequestError("The input is empty. Put one query on each line.")
        renews = not (cache or cache_only) and _requeue_expired(worklist)

        on_pool = partial(with_engine, cache=cache, cache_only=cache_only)
        if dry_run:
            has_cache = cache is None or cache.exists()  # A lookup would create it.
            plan = on_pool(partial(plan_batch, worklist=worklist, has_cache=has_cache))
            raise typer.Exit(0 if show_plan(plan, worklist, max_credits) else 1)

        sinks: list[BinaryIO] = []
        if journal:
            journal.rewrite(chain(worklist.answers(), worklist.failures()))
            sinks.append(cleanup.enter_context(journal.path.open("ab")))
        if journal is None or (output is None and _piped_elsewhere(journal.path)):
            standing = worklist.answers(expired=not renews)
            _append(sys.stdout.buffer, (encode(found) for found in standing if "line" in found))
            sinks.append(sys.stdout.buffer)
        if journal:
            _announce(journal, worklist)

        run = _Run(worklist, sinks, cache)
        try:
            on_pool(lambda engine: run.search(engine, provider, max_credits))
        finally:
            _sum_up(run, journal)
            if journal and (renews or any(worklist.failures())):
                sinks[0].close()  # Windows cannot replace an open file.
                journal.rewrite(worklist.latest(journal.records))
    raise typer.Exit(1 if run.progress.failed else 0)


class _Run:
    """Searches for the worklist's pending lines, and writes each outcome to all of `files`."""

    def __init__(self, worklist: Worklist, files: list[BinaryIO], recording: Path | None) -> None:
        self.progress = _Progress(worklist.answered + worklist.pending, worklist.answered)
        self.has_wrong_lines = self.replays = False
        self._worklist = worklist
        self._files = files
        self._recording = recording
        self._in_flight: dict[int, Line] = {}

    async def search(self, engine: Engine, provider: str | None, max_credits: float | None) -> None:
        self.replays = engine.cache_only
        if self._recording and not self.replays:
            await _check_recording(engine, self._worklist, self._recording)
        # Each line already holds the options. `provider` tells the batch whose keys to watch.
        batch = Batch(engine, Caller("cli"), self._requests(), {"provider": provider}, max_credits)
        self.progress.tally = batch.budget.tally
        with self.progress:
            watcher = asyncio.create_task(self._watch(batch))
            try:
                async with aclosing(batch.outcomes()) as outcomes:
                    async for outcome in outcomes:
                        self._finish(outcome)
            except asyncio.CancelledError:
                for outcome in batch.finished:
                    self._finish(outcome)
                raise
            except SearchError as error:
                if error is batch.budget.refusal and error.reason == "outage":
                    self._fail_lines_in_flight()
                raise
            finally:
                watcher.cancel()

    def _requests(self) -> Iterator[dict[str, Any]]:
        index = 0
        for line in self._worklist.lines():
            if line.problem:
                self.has_wrong_lines = True
                self._fail(line, InvalidRequestError(line.problem))
            else:
                self._in_flight[index] = line
                index += 1
                yield line.request

    def _finish(self, outcome: SearchOutcome) -> None:
        line = self._in_flight.pop(outcome.index)
        if outcome.result:
            self.progress.answered += self._write(line, outcome.result.to_dict())
        elif outcome.error:
            self._fail(line, outcome.error)

    def _fail_lines_in_flight(self) -> None:
        """These lines may have caused the outage, and a recorded failure queues them last."""
        error = SearchError("The batch stopped while this line was unanswered. Run it again.")
        for line in self._in_flight.values():
            self._fail(line, error, quiet=True)

    def _fail(self, line: Line, error: SearchError, *, quiet: bool = False) -> None:
        query = {"query": line.request["query"]} if line.request else {}
        self.progress.failed += self._write(line, query | error.to_dict())
        if not quiet:
            warn(error.message, label=f"Line {line.number}")

    def _write(self, line: Line, body: Record) -> int:
        """Write a record for the line and for each of its repeats, and return how many."""
        body.setdefault("fetched_at", time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()))
        repeats = (record(each, repeated(body)) for each in self._worklist.repeats(line))
        count = 0
        for data in map(encode, chain([record(line, body)], repeats)):
            for file in self._files:
                _append(file, [data])
            count += 1
        return count

    async def _watch(self, batch: Batch) -> None:
        """Redraw the progress, and say once if the default `rpm` is what slows the run."""
        progress, hinted = self.progress, False
        while True:
            await asyncio.sleep(_REDRAW_SECONDS)
            progress.show()
            waiting = progress.total - progress.answered - progress.failed >= _WORTH_A_HINT
            if waiting and not hinted and (held_back := batch.held_back_by_default_rpm()):
                hinted, (provider, rpm) = True, held_back
                warn(
                    f"The default rpm of {rpm:g} is the bottleneck. If your "
                    f"{provider} plan allows more, set rpm on its keys in config.toml. "
                    "The change applies at once.",
                    label="Note",
                )


class _Progress:
    """The run's counts on stderr: a bar on a terminal, and otherwise a line now and then."""

    def __init__(self, total: int, answered: int) -> None:
        self.total = total
        self.answered = answered
        self.failed = 0
        self.tally: Mapping[str, Tally] = {}
        self._last_line_at = time.monotonic()
        self._bar = progress.Progress(
            progress.BarColumn(bar_width=20),
            progress.TextColumn("{task.description}"),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(str(self), total=total, completed=answered)
        self._has_bar = sys.stderr.isatty()

    def __enter__(self) -> Self:
        if self._has_bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._has_bar:
            self._bar.stop()

    def __str__(self) -> str:
        failed = f", {self.failed:,} failed" if self.failed else ""
        spent = ""
        if len(self.tally) < 2:  # Credits of different providers cannot be added up.
            credits = sum(tally.credits for tally in self.tally.values())
            spent = f", {figure(credits)} credit{'' if credits == 1 else 's'} spent"
        return f"{self.answered:,} of {self.total:,} answered{failed}{spent}"

    def show(self) -> None:
        if self._has_bar:
            done = self.answered + self.failed
            self._bar.update(self._task, description=str(self), completed=done, refresh=True)
        elif time.monotonic() - self._last_line_at >= _SECONDS_BETWEEN_LINES:
            self._last_line_at = time.monotonic()
            say(f"{self}.", err=True)


def _append(file: BinaryIO, lines: Iterable[bytes]) -> None:
    try:
        file.writelines(lines)
        file.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        # Discard the buffered data, which would raise again when the file is closed.
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), file.fileno())
        name = "standard output" if file is sys.stdout.buffer else file.name
        raise SearchError(f"Cannot write {name}: {cause_of(error)}") from None


def _journal_for(source: Path, output: Path | None) -> Journal | None:
    """The results file, or None if the results only go to standard output."""
    if output == STANDARD_STREAM:
        return None
    if source == STANDARD_STREAM:
        return Journal(output) if output else None
    source.stat()  # Report a mistyped input name now, not as a problem with the output.
    if output is None:
        return Journal(source.with_suffix(".results.jsonl")) if source.is_file() else None
    if output.exists() and output.samefile(source):
        raise ConfigError(f"{output} is the input. Name another file with -o.")
    return Journal(output)


def _piped_elsewhere(path: Path) -> bool:
    """Whether standard output leads to a program, or to a file other than this one."""
    with suppress(OSError):
        if os.path.samestat(os.fstat(sys.stdout.fileno()), path.stat()):
            return False
    return not sys.stdout.isatty()


def _requeue_expired(worklist: Worklist) -> bool:
    """Queue answers about "today" or the like again if they are from an earlier day.

    This happens only once the run is otherwise finished. Returns whether any were queued.
    """
    if not worklist.answered:
        return False
    today, setups = datetime.date.today(), LiveConfig(Home.find()).current().setups
    providers = [setup.provider.settings for setup in setups.values()]
    days: set[datetime.date] = set()

    def has_expired(line: Line, answer: Record) -> bool:
        if (day := _day_of(answer)) is None or day >= today:
            return False
        if dated := is_dated(understand(parse_request(line.request), today), providers):
            days.add(day)
        return dated

    worklist.find_expired(has_expired)
    if not days:
        return False
    # Ignore lines that failed again on a later day, or the run would never count as finished.
    given_up = {
        f["request_hash"] for f in worklist.failures() if (_day_of(f) or min(days)) > max(days)
    }
    answers = f"{worklist.expired:,} of the answers depend on the day, and are from an earlier one."
    if any(not (line.problem or line.request_hash in given_up) for line in worklist.lines()):
        warn(f"{answers} To search for them again, run this once more after it ends.", label="Note")
        return False
    say(f"{answers} They are searched again.", err=True)
    worklist.requeue_expired()
    return True


def _day_of(found: Record) -> datetime.date | None:
    try:
        return datetime.datetime.fromisoformat(found["fetched_at"]).astimezone().date()
    except (LookupError, TypeError, ValueError):  # Release 0.1.0 stored results without a time.
        return None


def _announce(journal: Journal, worklist: Worklist) -> None:
    if worklist.answered:
        say(f"Resuming: {worklist.answered:,} already answered in {journal.path}.", err=True)
    if worklist.unclaimed:
        warn(
            f"{journal.path} also holds results that this input and these options do not ask for "
            f'({worklist.unclaimed:,}). They stay, without a "line".'
        )


async def _check_recording(engine: Engine, worklist: Worklist, file: Path) -> None:
    """Warn if the recording lacks answered lines: a resumed run skips them, and records none."""
    missing = 0
    for request in map(parse_request, worklist.answered_requests()):
        missing += not await engine.is_cached(request)
    if missing:
        warn(
            f"{file} lacks {missing:,} of the requests that are already answered, so a replay "
            "would miss them. To search for them again and record them, name a new file with -o."
        )


def _sum_up(run: _Run, journal: Journal | None) -> None:
    summary = f"{run.progress}."
    if journal:
        summary += f" The results are in {journal.path}."
        if run.has_wrong_lines:
            summary += " Correct the wrong lines, and run the same command again."
        elif run.progress.answered < run.progress.total and not run.replays:
            summary += " Run the same command again for the rest."
    say(summary, err=True)
    for share in shares(run.progress.tally):
        say(share, indent=2, err=True)
