"""Making text valid, and cutting it short."""

import re

_LINE_BREAK = re.compile("\r\n?|[\v\f\x85\u2028\u2029]")
# A terminal's codes for colour and the cursor, then controls, lone surrogates, byte order marks
# and the marks that make text read in reverse.
_NOT_TEXT = re.compile(
    r"\x1b(?:\[[0-9;:?]{0,64}[A-Za-z]|\(B)"
    "|[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\ud800-\udfff\ufeff\ufffe\uffff]"
)
_PLAIN_ASCII = b"\t\n" + bytes(range(0x20, 0x7F))
_NOT_LETTERS = re.compile(r"[\W_]+")
_BOUNDARIES = (("\n", ". ", "? ", "! ", "。", "？", "！"), (" ", "\t", "，", "；", "、"))


def plain(text: str) -> str:
    """`printable`, and trimmed."""
    return printable(text).strip()


def printable(text: str) -> str:
    """Valid Unicode with no control character but newline and tab."""
    # These checks are several times faster than the patterns, which few texts need.
    if text.isascii() and not text.encode().translate(None, _PLAIN_ASCII):
        return text
    is_plain = text.replace("\n", "").isprintable()
    return text if is_plain else _NOT_TEXT.sub("", _LINE_BREAK.sub("\n", text))


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters, ending with a sentence or a word if that loses little."""
    if len(text) <= limit:
        return text
    for marks in _BOUNDARIES:
        end = max(text.rfind(mark, limit * 4 // 5, limit + mark.endswith(" ")) for mark in marks)
        if end > 0:
            return text[: end + 1].rstrip()
    return text[:limit].rstrip()


def letters(text: str) -> str:
    """Only its letters and digits."""
    return _NOT_LETTERS.sub("", text)
