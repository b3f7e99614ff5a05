"""A batch's input as text that can be read more than once, without holding it in memory.

A wrong guess at the encoding would be paid for, so a doubt stops the run.
"""

import codecs
import io
import math
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TextIO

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


# What Windows and Excel save in. Rarer encodings would only make the common ones doubtful.
_USUAL = ["gb18030", "big5hkscs", "cp932", "euc-jp", "cp949", "cp874"]
_USUAL += [f"cp{number}" for number in range(1250, 1257)]
_LEAST_CONFIDENCE = 0.005
_LEAD = 1.8
"""A reading is certain if chardet's confidence in it is so many times that in any other text."""
_AMPLE_LEAD = 0.04
"""Or if it is so much higher. Related encodings stay close however long the text is."""
_SURELY_KOREAN, _KOREAN_LEAD = 0.11, 4
_COMMON_GBK = re.compile(rb"(?:[\x00-\x7f]|[\xa1\xa3\xb0-\xd7][\xa1-\xfe])*+")
"""Punctuation and the 3,755 most common characters."""
_HAN = re.compile("[一-鿿]")

Readings = dict[str, tuple[float, str]]
"""By text: chardet's confidence, and the encoding."""


def known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise InvalidRequestError(
            "--encoding: No such encoding. Give one such as gbk, big5, shift_jis or cp1252."
        ) from None
    return codecs.lookup(name).name


def detect_encoding(sample: bytes) -> str:
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    lines = [line for line in sample.splitlines() if not line.isascii()]
    # In a UTF-8 file, a few damaged lines are reported by themselves.
    in_utf_8 = sum(line.decode(errors="ignore").encode() == line for line in lines)
    if b"\0" in sample or not lines or 2 * in_utf_8 > len(lines):
        return "utf-8"
    readings = _likely_readings(b"".join(line + b"\n" for line in lines))
    if len(readings) == 1:
        return next(iter(readings.values()))
    choices = [f"{name} reads {text.splitlines()[0][:30]!r}" for text, name in readings.items()]
    raise InvalidRequestError(
        f"The input is not UTF-8, and its encoding is not clear{': ' * bool(choices)}"
        f"{'; '.join(choices[:4])}. Name it with --encoding, or save the file as UTF-8."
    )


def _likely_readings(data: bytes) -> dict[str, str]:
    """Each text that the bytes may well be, with its encoding."""
    import chardet

    guesses = chardet.detect_all(
        data, ignore_threshold=True, include_encodings=_USUAL, prefer_superset=True
    )
    readings: Readings = {}
    for guess in guesses:
        with suppress(UnicodeError, LookupError):
            name = (guess["encoding"] or "").lower()
            readings.setdefault(data.decode(name), (guess["confidence"], name))
    if _COMMON_GBK.fullmatch(data):
        readings = _minding_gbk(data, readings)
    best, _ = max(readings.values(), default=(0, ""))
    least = max(best / _LEAD, best - _AMPLE_LEAD) if best >= _LEAST_CONFIDENCE else math.inf
    return {text: name for text, (confidence, name) in readings.items() if confidence >= least}


def _minding_gbk(data: bytes, readings: Readings) -> Readings:
    """A few words of GBK often pass for Korean, so Korean must be clearly ahead to be believed."""
    chinese, korean = (data.decode(name, "replace") for name in ("gb18030", "cp949"))
    own, rival = (readings.get(text, (0.0, ""))[0] for text in (chinese, korean))
    if _HAN.search(korean):  # Korean is written without Chinese characters today.
        readings = {text: found for text, found in readings.items() if text != korean}
    elif rival >= max(_SURELY_KOREAN, _KOREAN_LEAD * own):
        return readings
    return readings | {chinese: (max(own * _LEAD, rival, _LEAST_CONFIDENCE), "gb18030")}
