"""Opens the pool for one command. Imports are lazy, since not every command needs the engine."""

import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from searchpool.cli.terminal import flag, option, warn

if TYPE_CHECKING:
    from searchpool.pool.engine import Engine

T = TypeVar("T")

_REFRESH_GRACE_SECONDS = 0.05

CacheFile = Annotated[
    Path | None,
    option("FILE", "Record in this file, where nothing expires.", dir_okay=False, readable=False),
]
CacheOnly = Annotated[bool, flag("--cache-only", "Answer from the cache alone, and call no one.")]


def with_engine(
    work: Callable[["Engine"], Awaitable[T]],
    *,
    quiet: bool = False,
    cache: Path | None = None,
    cache_only: bool = False,
) -> T:
    """Run `work` on the user's pool, then close it. Warnings go to stderr, unless `quiet`."""
    import asyncio

    from searchpool.config.home import Home
    from searchpool.config.live import LiveConfig
    from searchpool.pool.cache import CacheFlags
    from searchpool.pool.engine import Engine

    async def run() -> T:
        engine = Engine(LiveConfig(Home.find()), cache=CacheFlags(cache, cache_only))
        try:
            return await work(engine)
        finally:
            await engine.close(_REFRESH_GRACE_SECONDS)
            if engine.refresh_cut_short:
                _refresh_in_background()

    show_warnings(quiet=quiet)
    return asyncio.run(run())


def show_warnings(*, quiet: bool = False) -> None:
    """Print what the library logs as a warning, or worse, on stderr."""
    import logging

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if not quiet:
                warn(record.getMessage())

    logging.getLogger("searchpool").handlers = [Handler(logging.WARNING)]


def _refresh_in_background() -> None:
    """Fetch the vendors' balances in a detached process.

    A command often ends before a vendor's usage reply arrives. Without this, someone who only uses
    the command line would never get those figures.
    """
    import subprocess

    subprocess.Popen(
        # -P keeps a module in the current folder from shadowing one of ours.
        [sys.executable, "-P", "-m", "searchpool", "status", "--refresh"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
