"""The `batch` command: search for every pending line, and append each result to the journal."""

import asyncio
import datetime
import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, aclosing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeRemainingColumn

from searchpool.cli.batch.journal import Journal, Record, Worklist, encode, record, repeated
from searchpool.cli.batch.lines import Line, read_lines
from searchpool.cli.batch.plan import shares, show_plan
from searchpool.cli.batch.source import STANDARD_STREAM
from searchpool.cli.pooled import CacheFile, CacheOnly, with_engine
from searchpool.cli.terminal import flag, option, say, warn
from searchpool.concurrency import cancel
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

_OUTPUT_HELP = "Where the results go, or - for standard output. By default, beside the input."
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
    output: Annotated[Path | None, option("FILE", _OUTPUT_HELP, "--output", "-o")] = None,
    column: Annotated[
        str | None, option("NAME_OR_NUMBER", "The column of the queries, counting from 1.")
    ] = None,
    encoding: Annotated[str | None, option("NAME", "The input's encoding, such as gbk.")] = None,
    max_results: Annotated[
        int | None, option("N", "Sources per search.", "--max-results", "-n")
    ] = None,
    provider: Annotated[str | None, option("NAME", "Use only this provider, or all.")] = None,
    verbatim: Annotated[bool, flag("--verbatim", "Infer no filter and cut no snippet.")] = False,
    max_credits: Annotated[
        float | None, option("N", "Spend at most this much in this run.", min=0)
    ] = None,
    dry_run: Annotated[
        bool, flag("--dry-run", "Say what it would cost, and search for nothing.")
    ] = False,
    cache: CacheFile = None,
    cache_only: CacheOnly = False,
) -> None:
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
            fits = on_pool(lambda engine: show_plan(engine, worklist, max_credits, has_cache))
            raise typer.Exit(0 if fits else 1)

        sinks: list[BinaryIO] = []
        if journal:
            journal.rewrite(worklist.kept())
            sinks.append(cleanup.enter_context(journal.path.open("ab")))
            _announce(journal, worklist)
        if journal is None or (output is None and _piped_elsewhere(journal.path)):
            _append(sys.stdout.buffer, (encode(found) for _, found in worklist.answers()))
            sinks.append(sys.stdout.buffer)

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
        watchers = [*map(asyncio.create_task, [self.progress.show(), self._hint_at_rpm(batch)])]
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
            await cancel(watchers)

    def _requests(self) -> Iterator[dict[str, Any]]:
        indexes = count()
        for line in self._worklist.lines():
            if line.problem:
                self.has_wrong_lines = True
                self._fail(line, InvalidRequestError(line.problem))
            else:
                self._in_flight[next(indexes)] = line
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
        written = 0
        for data in map(encode, chain([record(line, body)], repeats)):
            for file in self._files:
                _append(file, [data])
            written += 1
        return written

    async def _hint_at_rpm(self, batch: Batch) -> None:
        """Say once if the default `rpm` is what slows the run."""
        progress, held_back = self.progress, None
        while not held_back or progress.total - progress.answered - progress.failed < _WORTH_A_HINT:
            await asyncio.sleep(_REDRAW_SECONDS)
            held_back = batch.held_back_by_default_rpm()
        provider, rpm = held_back
        warn(
            f"The default rpm of {rpm:g} is the bottleneck. If your {provider} plan allows more, "
            "set rpm on its keys in config.toml. The change applies at once.",
            label="Note",
        )


@dataclass
class _Progress:
    total: int
    answered: int
    failed: int = 0
    tally: Mapping[str, Tally] = field(default_factory=dict)

    def __str__(self) -> str:
        failed = f", {self.failed:,} failed" if self.failed else ""
        spent = ""
        if len(self.tally) < 2:  # Credits of different providers cannot be added up.
            credits = sum(tally.credits for tally in self.tally.values())
            spent = f", {figure(credits)} credit{'' if credits == 1 else 's'} spent"
        return f"{self.answered:,} of {self.total:,} answered{failed}{spent}"

    async def show(self) -> None:
        """Until it is cancelled: a bar on a terminal, and otherwise a line now and then."""
        while not sys.stderr.isatty():
            await asyncio.sleep(_SECONDS_BETWEEN_LINES)
            say(f"{self}.", err=True)
        columns = BarColumn(bar_width=20), "{task.description}", TimeRemainingColumn()
        with Progress(
            *columns,
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task(str(self), total=self.total, completed=self.answered)
            while True:
                await asyncio.sleep(_REDRAW_SECONDS)
                done = self.answered + self.failed
                bar.update(task, description=str(self), completed=done, refresh=True)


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

    def expired() -> Iterator[tuple[Line, datetime.date]]:
        for line, answer in worklist.answers():
            day = _day_of(answer) or today
            if day < today and is_dated(understand(parse_request(line.request), today), providers):
                yield line, day

    if not (days := Counter(day for _, day in expired())):
        return False
    # Ignore lines that failed again on a later day, or the run would never count as finished.
    given_up = {
        line.request_hash
        for line, failure in worklist.failures()
        if (_day_of(failure) or min(days)) > max(days)
    }
    answers = f"{days.total():,} of the answers depend on the day, and are from an earlier one."
    if any(not (line.problem or line.request_hash in given_up) for line in worklist.lines()):
        warn(f"{answers} To search for them again, run this once more after it ends.", label="Note")
        return False
    say(f"{answers} They are searched again.", err=True)
    for line, _ in expired():
        worklist.requeue(line)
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
    for line in worklist.answered_lines():
        missing += not await engine.is_cached(parse_request(line.request))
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
