"""Text for people: notices and causes that can be translated, and redaction of secrets.

A `Message` is a string, its English sentence, that also carries a `code` and `values`. Code that
must know more reads those, and never the words. A template may format a value in these ways:

    {count:result}   1 result, 2 results        {why:sentence}   ends with a full stop
    {items:; }       a tuple, joined by "; "    {text:capital}   starts with a capital
"""

import json
import math
import re
from collections.abc import Callable, Container, Iterable
from string import Formatter
from typing import Any, Self, cast
from urllib.parse import quote, quote_plus

from searchpool.english import SENTENCES

MASK = "[redacted]"

# Anything shorter is no secret, and masking it would garble ordinary words.
_SHORTEST_SECRET = 6
_QUERY_START_CHARS = 8
# Such as `research`, `web-search`, `python3` or `123456`.
_WORD = r"(?:[A-Z]?[a-z]++|[A-Z]++|[0-9]++)"
_ORDINARY = re.compile(rf"(?=.{{0,15}}$)(?:.{{0,7}}|{_WORD}[-_.]?{_WORD}?)")


class Message(str):
    code: str
    values: dict[str, Any]
    """Each is text, a whole number, another message, or a tuple of those."""

    def __new__(cls, code: str, /, **values: Any) -> Self:
        message = super().__new__(cls, _ENGLISH.vformat(SENTENCES[code], (), values))
        message.code, message.values = code, values
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        return (self.code,), self.values


def message_of(error: Exception) -> str:
    """What an error was raised with, which may be a `Message`."""
    return cast("str", error.args[0])


def rewritten(
    text: str, change: Callable[[str], str], *, only: Container[str] | None = None
) -> str:
    """Apply `change` to plain text, or to the text in a message's values: all, or `only` these."""

    def visit(value: Any, name: str = "") -> Any:
        if isinstance(value, Message):
            return Message(value.code, **{n: visit(v, n) for n, v in value.values.items()})
        if isinstance(value, tuple):
            return tuple(visit(item, name) for item in value)
        chosen = only is None or name in only
        return change(value) if isinstance(value, str) and chosen else value

    return cast("str", visit(text))


def to_data(text: object) -> object:
    """The JSON form of a message. Any other value is its own."""
    if isinstance(text, Message):
        return {"code": text.code, "values": {n: to_data(v) for n, v in text.values.items()}}
    return list(map(to_data, text)) if isinstance(text, tuple) else text


def from_data(data: Any, english: str) -> str:
    """The stored message, or `english` if there is none or another release worded it otherwise."""
    try:
        message = _from_data(data)
    except (LookupError, TypeError, AttributeError, ValueError):
        return english
    return message if message == english else english


def counted(number: int, noun: str) -> str:
    """`1 result`, `2 results`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def duration(seconds: float) -> Message:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return Message(unit, count=round(seconds / size))
    return Message("seconds", count=math.ceil(round(seconds, 3)))


def _from_data(data: Any) -> Any:
    if isinstance(data, dict):
        return Message(data["code"], **{n: _from_data(v) for n, v in data["values"].items()})
    return tuple(map(_from_data, data)) if isinstance(data, list) else data


class _English(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, tuple):
            return format_spec.join(value)
        if format_spec == "sentence":
            return str(value) if value.endswith("?") else f"{value.rstrip('. ')}."
        if format_spec == "capital":
            return f"{value[:1].upper()}{value[1:]}"
        return counted(value, format_spec) if format_spec else str(value)


_ENGLISH = _English()


def redact(text: str, secrets: Iterable[str]) -> str:
    """Mask each secret in `text`, also where it is escaped for a URL or for JSON."""
    for spelling in _spellings(secrets):
        text = text.replace(spelling, MASK)
    return text


def without_queries(text: str, queries: Iterable[str]) -> str:
    """`text` up to where it quotes a query. The rest goes too, since a quote may be cut short."""
    for query in filter(None, map(str.strip, queries)):
        start = query[:_QUERY_START_CHARS].rstrip()
        in_json = (json.dumps(start, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False))
        in_url = (escape(start, errors="replace") for escape in (quote, quote_plus))
        spellings = "|".join(map(re.escape, {" ".join(start.split()), *in_json, *in_url}))
        # A short query may be part of any word.
        pattern = rf"(?<!\w)(?:{spellings})(?!\w)" if start == query else spellings
        if quoted := re.search(pattern, text, re.ASCII | re.IGNORECASE):
            text = text[: quoted.start()] + "[query]…"
    return text


def is_ordinary(text: str) -> bool:
    """Whether `text` is short or word-like enough to be in a web page by chance."""
    return _ORDINARY.fullmatch(text) is not None


def spellings_to_mask(secrets: Iterable[str]) -> list[str]:
    """What to mask in a vendor's whole reply.

    An ordinary word is left, since masking it would damage results. `redact` masks it in errors.
    """
    return _spellings(secret for secret in secrets if not is_ordinary(secret))


def _spellings(secrets: Iterable[str]) -> list[str]:
    """The forms in which a vendor or a library may echo `secrets`, longest first."""
    spellings = set()
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            in_json = json.dumps(secret)[1:-1]
            spellings |= {secret, quote(secret, safe=""), in_json, in_json.replace("/", "\\/")}
    return sorted(spellings, key=len, reverse=True)
