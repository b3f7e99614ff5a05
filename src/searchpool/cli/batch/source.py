"""A batch's input as text that can be read more than once, without holding it in memory."""

import io
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TextIO

from searchpool.cli.batch.encoding import detect_encoding, known_encoding
from searchpool.errors import InvalidRequestError

STANDARD_STREAM = Path("-")
MAX_LINE_CHARS = 1_000_000
LINE_TOO_LONG = f"A line may hold at most {MAX_LINE_CHARS:,} characters."

_BLOCK_BYTES = 1 << 20
_SAMPLE_LINES = 200


@contextmanager
def opened(path: Path, encoding: str | None) -> Iterator[TextIO]:
    with ExitStack() as cleanup:
        source = sys.stdin.fileno() if path == STANDARD_STREAM else path
        file: IO[bytes] = cleanup.enter_context(open(source, "rb"))  # noqa: PTH123
        if not file.seekable() or file.tell():
            stream, file = file, cleanup.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, file)
        encoding = known_encoding(encoding or detect_encoding(_first_block_beyond_ascii(file)))
        errors = "surrogatepass" if encoding.startswith("utf-16") else "surrogateescape"
        file.seek(0)
        text = cleanup.enter_context(io.TextIOWrapper(file, encoding, errors))
        try:
            if "\0" in text.readline(MAX_LINE_CHARS):
                raise InvalidRequestError(
                    "The input is not text, or is UTF-16 with no byte order mark. Save it as text, "
                    "CSV or JSON in UTF-8, or name its encoding with --encoding."
                )
            yield text
        except UnicodeError:
            raise InvalidRequestError("The input is cut short. Save it again.") from None


def raw_lines(file: TextIO) -> Iterator[str]:
    """Each line from the start. Of one that is too long, only enough to show that it is."""
    file.seek(0)
    while text := file.readline(MAX_LINE_CHARS + 1):
        if len(text) <= MAX_LINE_CHARS or text.endswith("\n"):
            yield text.lstrip("\ufeff")  # Joining files leaves such marks in the middle.
            continue
        yield text.strip().ljust(MAX_LINE_CHARS + 1, "…")  # Still too long once trimmed.
        while text and not text.endswith("\n"):
            text = file.readline(MAX_LINE_CHARS)


def sample_of(file: TextIO) -> list[str]:
    """The first lines, by which the format is judged."""
    sample, chars, filled = [], 0, 0
    for text in raw_lines(file):
        if filled or text.strip():
            sample.append(text)
            chars, filled = chars + len(text), filled + bool(text.strip())
        if filled == _SAMPLE_LINES or chars > 4 * MAX_LINE_CHARS:
            break
    return sample


def _first_block_beyond_ascii(file: IO[bytes]) -> bytes:
    """It ends with a line, so that no character is cut."""
    file.seek(0)
    while block := file.read(_BLOCK_BYTES) + file.readline(4 * MAX_LINE_CHARS):
        if not block.isascii() or b"\0" in block:
            return block
    return b""
