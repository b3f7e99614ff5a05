"""A batch's input as text that can be read more than once, without holding it in memory.

Searching for wrongly decoded queries would cost money, so an ambiguous encoding stops the run.
"""

import codecs
import io
import math
import os
import re
import shutil
import stat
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

# The encodings that Windows and Excel save in. Rarer ones would only make these ambiguous.
_USUAL_ENCODINGS = ["gb18030", "big5hkscs", "cp932", "euc-jp", "cp949", "cp874"]
_USUAL_ENCODINGS += [f"cp{number}" for number in range(1250, 1257)]
_LEAST_CONFIDENCE = 0.005
_LEAD_FACTOR = 1.8
"""A decoding is certain if chardet's confidence in it is this many times that in any other."""
_LEAD_MARGIN = 0.04
"""It is also certain with this absolute lead, since related encodings always score alike."""
_SURELY_KOREAN, _KOREAN_LEAD = 0.11, 4
_COMMON_GBK = re.compile(rb"(?:[\x00-\x7f]|[\xa1\xa3\xb0-\xd7][\xa1-\xfe])*+")
"""ASCII, and GBK's punctuation and 3,755 most common characters."""
_HAN = re.compile("[一-鿿]")

_Readings = dict[str, tuple[float, str]]
"""Maps each decoded text to chardet's confidence and the encoding."""


@contextmanager
def opened(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Open the input as seekable text. A pipe is first copied to a temporary file."""
    with ExitStack() as cleanup:
        source = sys.stdin.fileno() if path == STANDARD_STREAM else path
        file: IO[bytes] = cleanup.enter_context(open(source, "rb"))  # noqa: PTH123
        # `seekable` will not do, since on Windows it is true of a pipe.
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode) or file.tell():
            stream, file = file, cleanup.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, file)
        encoding = _known_encoding(encoding or _detect_encoding(_first_block_beyond_ascii(file)))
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
    """Every line from the start. An overlong line is truncated to just over the limit."""
    file.seek(0)
    while text := file.readline(MAX_LINE_CHARS + 1):
        if len(text) <= MAX_LINE_CHARS or text.endswith("\n"):
            yield text.lstrip("\ufeff")  # Concatenated files have BOMs in the middle.
            continue
        yield text.strip().ljust(MAX_LINE_CHARS + 1, "…")  # Keep it too long once stripped.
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
    """The first block that is not plain ASCII. It ends with a line, so no character is split."""
    file.seek(0)
    while block := file.read(_BLOCK_BYTES) + file.readline(4 * MAX_LINE_CHARS):
        if not block.isascii() or b"\0" in block:
            return block
    return b""


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise InvalidRequestError(
            "--encoding: No such encoding. Give one such as gbk, big5, shift_jis or cp1252."
        ) from None
    return codecs.lookup(name).name


def _detect_encoding(sample: bytes) -> str:
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    lines = [line for line in sample.splitlines() if not line.isascii()]
    # Take a mostly valid file for UTF-8. Its damaged lines are then reported one by one.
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
    """Map each plausible decoding of the bytes to its encoding."""
    import chardet

    guesses = chardet.detect_all(
        data, ignore_threshold=True, include_encodings=_USUAL_ENCODINGS, prefer_superset=True
    )
    readings: _Readings = {}
    for guess in guesses:
        with suppress(UnicodeError, LookupError):
            name = (guess["encoding"] or "").lower()
            readings.setdefault(data.decode(name), (guess["confidence"], name))
    if _COMMON_GBK.fullmatch(data):
        readings = _favour_gbk(data, readings)
    best, _ = max(readings.values(), default=(0, ""))
    least = max(best / _LEAD_FACTOR, best - _LEAD_MARGIN) if best >= _LEAST_CONFIDENCE else math.inf
    return {text: name for text, (confidence, name) in readings.items() if confidence >= least}


def _favour_gbk(data: bytes, readings: _Readings) -> _Readings:
    """A few words of GBK often pass for Korean, so accept Korean only if it is clearly ahead."""
    chinese, korean = (data.decode(name, "replace") for name in ("gb18030", "cp949"))
    own, rival = (readings.get(text, (0.0, ""))[0] for text in (chinese, korean))
    if _HAN.search(korean):  # Korean is written without Chinese characters today.
        readings = {text: found for text, found in readings.items() if text != korean}
    elif rival >= max(_SURELY_KOREAN, _KOREAN_LEAD * own):
        return readings
    return readings | {chinese: (max(own * _LEAD_FACTOR, rival, _LEAST_CONFIDENCE), "gb18030")}
