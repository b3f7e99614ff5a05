"""The settings as they are now: following the files, so that an edit applies to the next search.

`cp`, `>` and editors empty or remove a file before they write it, and its first lines may be valid
by themselves. But a finished edit must count at once. So a change is held back only in these cases:

    a program has the file open for writing (Linux can tell)    until it closes the file
    the file is gone, or written in place and looks cut short   until it has settled
"""

import logging
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from searchpool.config.credentials import Variables, parse_credentials
from searchpool.config.files import decode, encoding_of, read_bytes
from searchpool.config.home import Home
from searchpool.config.resolve import relevant_variables, resolve
from searchpool.config.schema import Config, parse_config
from searchpool.config.snapshot import Snapshot
from searchpool.errors import ConfigError

T = TypeVar("T")

# File systems round times, FAT to two seconds. A file younger than this may change again and keep
# its time and size, so it is compared by content.
_SETTLE_NS = 2_000_000_000
_LONGEST_WRITE_NS = 60_000_000_000

_Stamp = tuple[int, int, int, int]
"""The mtime, ctime, size and inode; without a file, zeros and an error number."""


class Change(NamedTuple):
    old: str
    """The last good text."""
    new: str
    broken: bool
    """The new text cannot be parsed."""


@dataclass(frozen=True, slots=True, eq=False)
class Reading(Generic[T]):
    """What a file says, or else why that is unknown."""

    value: T | None = None
    problem: str | None = None


class LiveFile(Generic[T]):
    def __init__(
        self, path: Path, parse: Callable[[str, Path], T], is_cut_short: Callable[[Change], bool]
    ) -> None:
        self._path, self._name = path, str(path)
        self._parse = parse
        self._is_cut_short = is_cut_short
        self._reading: Reading[T] = Reading()
        self._good: tuple[bytes, Reading[T]] | None = None
        self._taken: _Stamp = 0, 0, 0, 0
        """The file as it was for `_reading`."""
        self._trusted: _Stamp | None = None
        """The same, once no edit can leave it unchanged."""
        self._held: tuple[_Stamp, int] | None = None
        """The file as it is held back, and since when it has been so."""
        self._sees_writers = False

    def read(self) -> Reading[T]:
        """The same object for as long as the file says the same. A missing file counts as empty."""
        if (stamp := _stamp(self._name)) != self._trusted:
            self._look(stamp)
        return self._reading

    def _look(self, stamp: _Stamp) -> None:
        settled = _is_old(max(stamp[:2]))
        try:
            data = read_bytes(self._path)
        except ConfigError as error:
            self._reading, self._trusted = Reading(problem=error.message), None
            return
        old, reading = self._good or (None, self._reading)
        if data != old:
            reading = self._parsed(data)
            being_written = self._has_writer()
            if old is not None:
                before, after = (each.decode(encoding_of(each), "replace") for each in (old, data))
                change = Change(before, after, bool(reading.problem))
                if self._holds_back(stamp, being_written, self._is_cut_short(change)):
                    self._trusted = None
                    return
            if not reading.problem:
                self._good = data, reading
        self._reading, self._taken, self._held = reading, stamp, None
        self._trusted = stamp if settled else None

    def _parsed(self, data: bytes) -> Reading[T]:
        try:
            return Reading(self._parse(decode(self._path, data), self._path))
        except ConfigError as error:
            return Reading(problem=error.message)

    def _holds_back(self, stamp: _Stamp, being_written: bool, cut_short: bool) -> bool:
        mtime, ctime, size, inode = stamp
        now, first_look = time.monotonic_ns(), self._held is None
        if self._held is None or self._held[0] != stamp:
            self._held = stamp, now
        unchanged_for = now - self._held[1]
        if _stamp(self._name) != stamp:  # It changed as we read it.
            return True
        if being_written:
            return unchanged_for <= _LONGEST_WRITE_NS
        if not cut_short or unchanged_for > _SETTLE_NS or stamp == self._taken:
            return False
        if not (mtime or ctime):  # Gone. The folder's time shows if that was long ago.
            folder_time = _stamp(str(self._path.resolve().parent))[0]
            return not (folder_time and _is_old(folder_time))
        if inode == self._taken[3] and mtime == self._taken[0]:
            return True  # Emptying a file sets its size first, and its times later.
        # A renamed file is whole. Editors too make a new file, but then it is missing or empty.
        renamed = ctime > mtime or (inode != self._taken[3] and size and first_look)
        return not (renamed or _is_old(mtime))

    def _has_writer(self) -> bool:
        """Linux grants a read lease only on a file that nobody has open for writing."""
        if sys.platform != "linux":
            return False
        import fcntl

        try:
            with self._path.open("rb") as file:
                # A writer's arrival is signalled. The usual SIGIO would end this process.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except BlockingIOError:
            return self._sees_writers  # A network file system may refuse every lease.
        except OSError:
            return False
        self._sees_writers = True
        return False


def _is_old(time_ns: int) -> bool:
    return abs(time.time_ns() - time_ns) > _SETTLE_NS


def _stamp(path: str) -> _Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116 (runs at every search, and pathlib is slower)
    except OSError as error:
        return 0, 0, 0, error.errno or 0
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


logger = logging.getLogger(__name__)

_NAME = re.compile(r"^[ \t]*(?:export )?(\[[^\]\n]*|[\w.\"'-]+(?=[ \t]*=))", re.MULTILINE)
"""Of a table, a setting or a variable."""
_COMMENT = re.compile(r"#.*")
_SAFEGUARD = re.compile(
    r"\b(allowed_hosts|allowed_providers|monthly_allowance|proxy|state_url|keys"
    r"|cache_only|cache_store)\b"
)
"""Without these, more people may search, more may be spent, or queries go elsewhere."""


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
        self._config = LiveFile(home.config_file, parse_config, _is_cut_short)
        self._credentials = LiveFile(home.credentials_file, parse_credentials, _is_cut_short)
        self._seen: object = None
        self._resolved: object = None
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
            variables = Variables(stored.value, relevant_variables(config.value, self.environ))
            if (config, variables) != self._resolved:
                self._snapshot = resolve(config.value, variables)
                self._resolved = config, variables
        except ConfigError as error:
            if self._snapshot and error.message != self.problem:
                logger.warning("Keeping the last good settings. %s", error.message)
            self.problem = error.message
        else:
            self.problem = None


def _is_cut_short(change: Change) -> bool:
    """Whether the new text may be only the start of the old, or of an edited copy of it."""
    if change.broken:
        return False  # It takes no effect anyway, and should be reported at once.
    old, new = _NAME.findall(change.old), _NAME.findall(change.new)
    if change.old.startswith(change.new) or (len(new) < len(old) and new == old[: len(new)]):
        return True
    return new[-2:] != old[-2:] and bool(_safeguards(change.old) - _safeguards(change.new))


def _safeguards(text: str) -> set[str]:
    return set(_SAFEGUARD.findall(_COMMENT.sub("", text)))
