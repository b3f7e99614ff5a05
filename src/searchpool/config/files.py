"""Reading and writing the user's files, so that none is ever seen half written."""

import errno
import math
import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from sys import platform

from searchpool.errors import ConfigError
from searchpool.messages import Message

ENCODINGS = "UTF-8, GBK, or UTF-16 with a byte order mark"
MAX_FILE_BYTES = 2 * 1024 * 1024

_LOCK_SECONDS = 30
_ABANDONED_SECONDS = 60
_OWNER_ONLY_FOLDER = 0o700
_IN_USE_SECONDS = 2
_BACKDATED_NS = 5 * 10**9 if platform == "win32" else 1000
"""How far a new copy's mtime is set back, so that `LiveFile` applies it at once.

It recognises a rename by a ctime after the mtime, and the rename may come within the same tick of
the clock. On Windows a rename leaves the ctime alone, so there the copy must look old instead.
"""


def read_text(path: Path) -> str:
    """The text of a file with its own line endings, or "" if there is no such file."""
    return decode(path, read_bytes(path))


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise ConfigError(Message("cannot_read", file=str(path), why=str(error.strerror))) from None
    _check_size(path, data)
    return data


def decode(source: Path | str, data: bytes) -> str:
    try:
        return data.decode(encoding_of(data)).removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise ConfigError(f"{source} is not text in {ENCODINGS}. Save it again as UTF-8.") from None


def encoding_of(data: bytes) -> str:
    """The codec that reads `data`. If none does, UTF-8, so that decoding shows where it fails."""
    try:
        data.decode()  # Trying UTF-8 first avoids both a wrong guess and the slow import.
    except UnicodeDecodeError:
        from charset_normalizer import from_bytes

        match = from_bytes(data, cp_isolation=["utf_16", "gb18030"]).best()
        # A lone accent in Windows-1252 passes for GBK, and would turn Pokémon into Pok閙on.
        if match and re.search(rb"[\x80-\xff]{2}", data):
            return match.encoding
    return "utf-8-sig"


def check_writable(path: Path, text: str) -> None:
    """Refuse text that `read_text` would not give back."""
    try:
        _check_size(path, text.encode())
    except UnicodeEncodeError:
        raise ConfigError(f"{path} can hold only valid Unicode text. Retype the value.") from None


def _check_size(path: Path, data: bytes) -> None:
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} may hold at most {MAX_FILE_BYTES >> 20} MiB. Shorten it.")


def write_atomically(path: Path, content: str | Iterable[bytes], *, private: bool = True) -> None:
    """Replace a file by renaming a finished copy over it. A symlink's target is replaced.

    A private file, and any new one, can be read only by its owner. Others keep their mode.
    """
    from tempfile import mkstemp

    try:
        target = path.resolve()
        target.parent.mkdir(_OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
        delete_abandoned_copies(target, _ABANDONED_SECONDS)
        descriptor, name = mkstemp(".tmp", f".{target.name}.", target.parent)
        copy = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.writelines([content.encode()] if isinstance(content, str) else content)
                file.flush()
                os.fsync(descriptor)
            if not private and target.exists():
                copy.chmod(stat.S_IMODE(target.stat().st_mode))
            with suppress(OSError):
                status = copy.stat()
                os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns - _BACKDATED_NS))
            once_not_in_use(lambda: copy.replace(target))
        finally:
            copy.unlink(missing_ok=True)
    except OSError as error:
        raise ConfigError(Message("cannot_write", file=str(path), why=cause_of(error))) from None


def once_not_in_use(change: Callable[[], object]) -> None:
    """Replace or delete a file. Windows refuses while any program has it open, so wait briefly."""
    deadline = time.monotonic() + _IN_USE_SECONDS
    while platform == "win32" and time.monotonic() < deadline:
        with suppress(PermissionError):
            change()
            return
        time.sleep(0.01)
    change()


def cause_of(error: OSError) -> str:
    """Why a write failed, and for a full disk the fix."""
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return f"{error.strerror}.{' Free some space on that disk, and try again.' if full else ''}"


def delete_abandoned_copies(path: Path, older_than: float = -math.inf) -> None:
    """Delete the copies that killed writers left, which may hold secrets removed since.

    A recent copy may still be in use, so give `older_than` unless you hold the file's lock.
    """
    import glob

    with suppress(OSError):
        target = path.resolve()
        for copy in target.parent.glob(f".{glob.escape(target.name)}.{'?' * 8}.tmp"):
            if time.time() - copy.stat().st_mtime > older_than:
                copy.unlink()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other threads and processes from changing `path` between a read and a write."""
    import filelock

    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), _LOCK_SECONDS)
    try:
        path.parent.mkdir(_OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise ConfigError(Message("file_busy", file=str(path))) from None
    except OSError as error:
        raise ConfigError(
            Message("cannot_write_in", folder=str(path.parent), why=cause_of(error))
        ) from None
    try:
        delete_abandoned_copies(path)
        yield
    finally:
        lock.release()
