"""Follows the settings files, so that an edit applies without a restart.

`cp`, `>` and editors empty or remove a file before they write it, and its first lines may be valid
by themselves. To keep a half-written file from taking effect:

    a file replaced by rename, as our commands do    applies at once
    a file rewritten in place, or deleted            applies once it has been still for 2 seconds
    a file that was emptied                          never applies, and is reported as a problem
"""

import logging
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from searchpool.config.credentials import Variables, parse_credentials
from searchpool.config.files import decode, read_bytes
from searchpool.config.home import Home
from searchpool.config.resolve import relevant_variables, resolve
from searchpool.config.schema import Config, parse_config
from searchpool.config.snapshot import Snapshot
from searchpool.errors import ConfigError

T = TypeVar("T")

_Stamp = tuple[int, int, int, int]
"""A file's mtime, ctime, size and inode. All are 0 if it is missing."""
_MISSING: _Stamp = 0, 0, 0, 0

# File systems round times, FAT to two seconds. A file younger than this may change again and keep
# its stamp, so it is also compared by content.
_SETTLE_NS = 2_000_000_000

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, eq=False)
class Reading(Generic[T]):
    """A file's parsed content, or the problem that kept it from being parsed."""

    value: T | None = None
    problem: str | None = None


class LiveConfig:
    """Follows `config.toml` (unless a `Config` is given), `credentials.env` and the environment."""

    def __init__(
        self, home: Home, config: Config | None = None, environ: Mapping[str, str] = os.environ
    ) -> None:
        self.home = home
        self.folder = Path.cwd() if config else home.config_dir.absolute()
        """Where a relative path in the settings starts."""
        self.problem: str | None = None
        """Why the latest edit is not in effect."""
        self._given = Reading(config) if config else None
        self.environ = environ
        # Going through os.environ decodes each variable; its own dict is compared far faster.
        self._raw_environ: Mapping[Any, Any] = getattr(environ, "_data", environ)
        self._config = LiveFile(home.config_file, parse_config)
        self._credentials = LiveFile(home.credentials_file, parse_credentials)
        self._seen: object = None
        """The files and the whole environment at the last call."""
        self._resolved: object = None
        """The part of them that `_snapshot` depends on."""
        self._snapshot: Snapshot | None = None

    def current(self) -> Snapshot:
        """The last good snapshot: the same object until something that it depends on changes.

        Raises `ConfigError` if there has never been a good one.
        """
        config, stored = self._given or self._config.read(), self._credentials.read()
        if self._seen != (config, stored, self._raw_environ):
            seen = config, stored, dict(self._raw_environ)
            self._refresh(config, stored)
            self._seen = seen
        if self._snapshot is None:
            raise ConfigError(self.problem or "")
        return self._snapshot

    def _refresh(self, config: Reading[Config], stored: Reading[dict[str, str]]) -> None:
        try:
            if config.value is None or stored.value is None:
                raise ConfigError(config.problem or stored.problem or "")
            variables = relevant_variables(config.value, Variables(stored.value, self.environ))
            if (config, variables) != self._resolved:
                self._snapshot = resolve(config.value, variables)
                self._resolved = config, variables
        except ConfigError as error:
            if self._snapshot and error.message != self.problem:
                logger.warning("Keeping the last good settings. %s", error.message)
            self.problem = error.message
        else:
            self.problem = None


class LiveFile(Generic[T]):
    """One file, parsed again when it changes. While it does not, a read costs one `stat`."""

    def __init__(self, path: Path, parse: Callable[[str, Path], T]) -> None:
        self._path, self._name = path, str(path)
        self._parse = parse
        self._reading: Reading[T] = Reading()
        self._last_good: tuple[bytes, Reading[T]] | None = None
        self._applied = _MISSING
        """The stamp of the file that gave `_reading`."""
        self._trusted: _Stamp | None = None
        """The same stamp, once it is so old that any edit would change it."""
        self._pending: tuple[_Stamp, int] | None = None
        """The stamp of a change that does not apply yet, and when it was first seen."""

    def read(self) -> Reading[T]:
        """The same object for as long as the content is the same. A missing file reads as ""."""
        if (stamp := _stamp(self._name)) != self._trusted:
            self._trusted = None
            self._reload(stamp)
        return self._reading

    def _reload(self, stamp: _Stamp) -> None:
        is_settled = _is_old(max(stamp[:2]))
        try:
            data = read_bytes(self._path)
        except ConfigError as error:
            self._reading = Reading(problem=error.message)
            return
        if self._last_good and data == self._last_good[0]:
            self._reading = self._last_good[1]
        elif not self._last_good or self._is_finished(stamp):
            self._reading = self._parsed(data, is_missing=stamp == _MISSING)
        else:
            return
        self._applied, self._pending = stamp, None
        self._trusted = stamp if is_settled else None

    def _parsed(self, data: bytes, *, is_missing: bool) -> Reading[T]:
        if self._last_good and not (data or is_missing):
            return Reading(problem=f"{self._path} is empty. Write it again, or delete it.")
        try:
            reading = Reading(self._parse(decode(self._path, data), self._path))
        except ConfigError as error:
            return Reading(problem=error.message)
        self._last_good = data, reading
        return reading

    def _is_finished(self, stamp: _Stamp) -> bool:
        """Whether the file that has just been read was renamed into place, or has been still."""
        mtime, ctime, size, _ = stamp
        if self._pending is None or self._pending[0] != stamp:
            self._pending = stamp, time.monotonic_ns()
        if _stamp(self._name) != stamp:  # It changed while we read it.
            return False
        if stamp == self._applied or time.monotonic_ns() - self._pending[1] > _SETTLE_NS:
            return True
        if stamp == _MISSING:  # Its folder's mtime shows whether it was deleted long ago.
            folder_mtime = _stamp(str(self._path.resolve().parent))[0]
            return bool(folder_mtime) and _is_old(folder_mtime)
        if not size:  # Truncating a file sets its size first, and its mtime afterwards.
            return mtime != self._applied[0] and _is_old(mtime)
        # A rename updates ctime but not mtime. A new inode proves nothing: editors make one too.
        return ctime > mtime or _is_old(mtime)


def _is_old(time_ns: int) -> bool:
    return abs(time.time_ns() - time_ns) > _SETTLE_NS


def _stamp(path: str) -> _Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116 (runs at every search, and pathlib is slower)
    except OSError:
        return _MISSING
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
