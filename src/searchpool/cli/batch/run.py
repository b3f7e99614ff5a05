"""One run of `searchpool batch`."""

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
from typing import Any, BinaryIO, NamedTuple

from searchpool.cli.batch.journal import Journal, Record, encode, record, repeated
from searchpool.cli.batch.lines import Line, read_lines
from searchpool.cli.batch.plan import plan_batch, show_plan
from searchpool.cli.batch.progress import Progress, shares
from searchpool.cli.batch.source import STANDARD_STREAM
from searchpool.cli.batch.worklist import Worklist
from searchpool.cli.pooled import with_engine
from searchpool.cli.terminal import say, warn
from searchpool.config.files import cause_of
from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.errors import ConfigError, InvalidRequestError, SearchError
from searchpool.pool.batch import Batch, SearchOutcome
from searchpool.pool.caller import Caller
from searchpool.pool.engine import Engine
from searchpool.pool.operations import is_dated, search_for
from searchpool.query.request import parse_request, understand

_REDRAW_SECONDS = 0.25
_WORTH_A_HINT = 10
"""With fewer lines left than this, a higher `rpm` would save only a few seconds."""


class Flags(NamedTuple):
    """Those that are no part of a request."""

    column: str | None
    encoding: str | None
    max_credits: float | None
    dry_run: bool
    cache: Path | None
    cache_only: bool


def run_batch(source: Path, output: Path | None, options: Mapping[str, Any], flags: Flags) -> bool:
    """Whether every line was answered."""
    journal = _journal_for(source, output)
    if journal and flags.cache and journal.path.resolve() == flags.cache.resolve():
        raise ConfigError(f"{flags.cache} cannot hold the results too. Name another file with -o.")
    with ExitStack() as cleanup:
        worklist = cleanup.enter_context(Worklist())
        if journal:
            cleanup.enter_context(journal.locked())
            worklist.remember(journal.records())
        for line in read_lines(source, options, flags.column, flags.encoding):
            worklist.add(line)
        if not worklist.answered + worklist.pending:
            raise InvalidRequestError("The input is empty. Put one query on each line.")
        renews = not (flags.cache or flags.cache_only) and _requeue_expired(worklist)

        on_pool = partial(with_engine, cache=flags.cache, cache_only=flags.cache_only)
        if flags.dry_run:
            has_cache = flags.cache is None or flags.cache.exists()  # Looking would create it.
            plan = on_pool(partial(plan_batch, worklist=worklist, has_cache=has_cache))
            return show_plan(plan, worklist, flags.max_credits)

        files: list[BinaryIO] = []
        if journal:
            journal.rewrite(chain(worklist.answers(), worklist.failures()))
            files.append(cleanup.enter_context(journal.path.open("ab")))
        if journal is None or (output is None and _piped_elsewhere(journal.path)):
            standing = worklist.answers(expired=not renews)
            _append(sys.stdout.buffer, (encode(found) for found in standing if "line" in found))
            files.append(sys.stdout.buffer)
        if journal:
            _announce(journal, worklist)

        run = Run(worklist, files, flags.cache)
        try:
            on_pool(lambda engine: run.search(engine, options["provider"], flags.max_credits))
        finally:
            _sum_up(run, journal)
            if journal and (renews or any(worklist.failures())):
                files[0].close()  # Windows cannot replace an open file.
                journal.rewrite(worklist.latest(journal.records))
        return not run.progress.failed


class Run:
    def __init__(self, worklist: Worklist, files: list[BinaryIO], recording: Path | None) -> None:
        self.progress = Progress(worklist.answered + worklist.pending, worklist.answered)
        self.has_wrong_lines = self.replays = False
        self._worklist = worklist
        self._files = files
        self._recording = recording
        self._in_flight: dict[int, Line] = {}

    async def search(self, engine: Engine, provider: str | None, max_credits: float | None) -> None:
        self.replays = engine.cache_only
        if self._recording and not self.replays:
            await _check_recording(engine, self._worklist, self._recording)
        # The lines have taken in the flags. The provider only says whose keys decide on a stop.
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
                    self._give_up_those_in_flight()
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

    def _give_up_those_in_flight(self) -> None:
        """They may be what made the vendors fail, so the next run must not begin with them."""
        error = SearchError("The batch stopped while this line was unanswered. Run it again.")
        for line in self._in_flight.values():
            self._fail(line, error, quiet=True)

    def _fail(self, line: Line, error: SearchError, *, quiet: bool = False) -> None:
        query = {"query": line.request["query"]} if line.request else {}
        self.progress.failed += self._write(line, query | error.to_dict())
        if not quiet:
            warn(error.message, label=f"Line {line.number}")

    def _write(self, line: Line, body: Record) -> int:
        """Record the line and its repeats, and count them."""
        body.setdefault("fetched_at", time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()))
        repeats = (record(each, repeated(body)) for each in self._worklist.repeats(line))
        count = 0
        for data in map(encode, chain([record(line, body)], repeats)):
            for file in self._files:
                _append(file, [data])
            count += 1
        return count

    async def _watch(self, batch: Batch) -> None:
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


def _append(file: BinaryIO, lines: Iterable[bytes]) -> None:
    try:
        file.writelines(lines)
        file.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        # What is still in the buffer would fail again as the file is closed.
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), file.fileno())
        name = "standard output" if file is sys.stdout.buffer else file.name
        raise SearchError(f"Cannot write {name}: {cause_of(error)}") from None


def _journal_for(source: Path, output: Path | None) -> Journal | None:
    if output == STANDARD_STREAM:
        return None
    if source == STANDARD_STREAM:
        return Journal(output) if output else None
    source.stat()  # Or a mistyped name would be reported as a problem with the output.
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
    """A finished run's answers about "today" or the like are searched again on a later day."""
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
    # A line that has failed again on a later day does not keep the run unfinished for ever.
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
    except (LookupError, TypeError, ValueError):  # Earlier releases wrote no time.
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
    """A resume skips the answered lines, so it records none of them."""
    missing = 0
    for request in map(parse_request, worklist.answered_requests()):
        missing += not await engine.is_cached(search_for(request))
    if missing:
        warn(
            f"{file} lacks {missing:,} of the requests that are already answered, so a replay "
            "would miss them. To search for them again and record them, name a new file with -o."
        )


def _sum_up(run: Run, journal: Journal | None) -> None:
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
