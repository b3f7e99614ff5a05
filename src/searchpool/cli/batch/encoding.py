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
_SHORT = 0.1
"""A few words seldom earn more confidence than this."""
_HANGUL, _HAN = re.compile("[가-힣]"), re.compile("[一-鿿]")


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
    readings: dict[str, tuple[float, str]] = {}
    for guess in guesses:
        with suppress(UnicodeError, LookupError):
            text = data.decode(name := (guess["encoding"] or "").lower())
            # A few words of GBK pass for Korean, but with Chinese characters among the Hangul.
            if guess["confidence"] > _SHORT or not (_HANGUL.search(text) and _HAN.search(text)):
                readings.setdefault(text, (guess["confidence"], name))
    best, _ = max(readings.values(), default=(0, ""))
    least = max(best / _LEAD, best - _AMPLE_LEAD) if best >= _LEAST_CONFIDENCE else math.inf
    return {text: name for text, (confidence, name) in readings.items() if confidence >= least}
