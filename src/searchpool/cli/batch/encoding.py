"""The encoding of a batch's input. A wrong guess would be paid for, so a doubt stops the run."""

import codecs
import math
import re
from contextlib import suppress

from searchpool.errors import InvalidRequestError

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
