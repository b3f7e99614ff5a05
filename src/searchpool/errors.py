"""The errors that searchpool raises, and the one translator of pydantic's errors into theirs.

SearchError
├── InvalidRequestError      the request is wrong, or every provider tried said so
├── CredentialMissingError   no eligible key has a secret
├── UnavailableError         every key is cooling, parked or busy, or the pool is closed
├── ProviderError            attempts were made and all failed
└── ConfigError              a file or setting is wrong
"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from searchpool.messages import Message, message_of
from searchpool.models import Attempt, AttemptCode

Reason = Literal["busy", "quota", "bad_key", "outage", "config", "request"]

NO_VERDICT = frozenset(
    {AttemptCode.CREDENTIAL_MISSING, AttemptCode.KEY_RESOLVE_FAILED, AttemptCode.CANCELLED}
)
"""The outcomes of an attempt that no vendor answered."""

Location = tuple[str | int, ...]
"""The path to a value: the names of fields, and positions in lists."""

PROBLEMS_SHOWN = 5
_NAME_CHARS_SHOWN = 80

# pydantic's types of error in our own words, which the dashboard can translate.
_WORDS = {
    "tuple_type": Message("expected_list"),
    "int_type": Message("expected_whole_number"),
    "int_parsing": Message("expected_whole_number"),
    "float_type": Message("expected_number"),
    "float_parsing": Message("expected_number"),
    "bool_type": Message("expected_switch"),
    "bool_parsing": Message("expected_switch"),
    "string_type": Message("expected_text"),
    "string_too_short": "Input should not be empty",
    "string_unicode": "Input is not valid Unicode; send it in UTF-8",
}
_WORDS_FOR_LIMITS = {
    "literal_error": "expected_choice",
    "greater_than": "expected_above",
    "greater_than_equal": "expected_at_least",
    "less_than_equal": "expected_at_most",
    "string_too_long": "expected_shorter",
}
_UNION_MEMBER = re.compile(r".*\[.*|(constrained-)?(bool|int|float|str)")
"""The label that pydantic adds to a location for each member of a union, such as `tuple[str]`."""


class SearchError(Exception):
    """A search failed. The message gives the provider, the cause and the next step."""

    code = "WEB_PROVIDER_ERROR"
    reason: Reason = "outage"
    http_status = 503
    """The status with which the gateway reports this error."""

    def __init__(
        self,
        message: str,
        *,
        reason: Reason | None = None,
        retry_after_ms: int | None = None,
        attempts: Sequence[Attempt] = (),
    ) -> None:
        super().__init__(message)
        self.message = str(message)
        self.reason = reason or self.reason
        self.retry_after_ms = retry_after_ms
        self.attempts = tuple(attempts)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form."""
        error: dict[str, Any] = {"code": self.code, "reason": self.reason, "message": self.message}
        if self.retry_after_ms is not None:
            error["retry_after_ms"] = self.retry_after_ms
        error["attempts"] = [attempt.to_dict() for attempt in self.attempts]
        return {"error": error}


class InvalidRequestError(SearchError):
    """The request is wrong, or every provider tried said so."""

    code = "WEB_INVALID_REQUEST"
    reason = "request"
    http_status = 400


class CredentialMissingError(SearchError):
    """No eligible key has a secret."""

    code = "WEB_PROVIDER_CREDENTIAL_MISSING"
    reason = "config"


class UnavailableError(SearchError):
    """No key can serve for another `retry_after_ms`; without that figure, the pool is closed."""

    code = "WEB_PROVIDER_UNAVAILABLE"
    reason = "busy"

    @property
    def http_status(self) -> int:  # type: ignore[override]
        return 503 if self.retry_after_ms is None else 429


class ProviderError(SearchError):
    """Attempts were made and all failed."""

    @property
    def http_status(self) -> int:  # type: ignore[override]
        codes = {attempt.code for attempt in self.attempts} - NO_VERDICT
        return 429 if codes == {AttemptCode.RATE_LIMIT} else 502


class ConfigError(SearchError):
    """A file or setting is wrong. The message names it, and the fix."""

    code = "WEB_PROVIDER_UNAVAILABLE"
    reason = "config"


class RecordingError(SearchError):
    """Private: the file of `--cache` cannot be written, so a run must stop."""


class RefusalError(SearchError):
    """Private: the gateway, or a token's cap, turns a request down."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        reason: Reason = "request",
        retry_after_ms: int | None = None,
    ) -> None:
        super().__init__(message, reason=reason, retry_after_ms=retry_after_ms)
        self.code = (InvalidRequestError if reason == "request" else UnavailableError).code
        self.http_status = status


def did_you_mean(name: str, known: Iterable[str], usable: Iterable[str] | None = None) -> str:
    """The sentence that follows "unknown X": the nearest known name, or else the usable ones."""
    import difflib

    names = sorted(known)
    if nearest := difflib.get_close_matches(name[:_NAME_CHARS_SHOWN].lower(), names, n=1):
        return Message("did_you_mean", name=nearest[0])
    return Message("use_one_of", names=tuple(names if usable is None else sorted(usable)))


def system_reason(error: OSError) -> str:
    """The system's own words for an error, since libraries add addresses to its `strerror`."""
    number = error.errno or 0
    # Windows has codes of its own, which C cannot name. Those of its sockets start at 10000.
    if sys.platform == "win32" and (error.winerror or number >= 10_000):
        import ctypes

        return ctypes.FormatError(error.winerror or number).rstrip(".")
    return os.strerror(number)


def printable(name: object) -> str:
    """A name that the user chose, fit for one line of a terminal or a log."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name)[:_NAME_CHARS_SHOWN])


def explain(error: ValidationError, known_fields: Iterable[str], *, prefix: str = "") -> str:
    """What is wrong with a request, in a sentence or two for each of its first wrong fields."""
    return explain_details(error.errors(include_url=False), known_fields, prefix)


def explain_details(details: list[ErrorDetails], known_fields: Iterable[str], prefix: str) -> str:
    details = details[:PROBLEMS_SHOWN]
    unknown = {detail["loc"] for detail in details if detail["type"] == "extra_forbidden"}
    sentences = []
    for location, why in problems_in(details).items():
        field = ".".join(map(printable, location))
        if location in unknown:
            sentences.append(unknown_field(field, known_fields, prefix))
        else:
            sentences.append(Message("about", field=prefix + field, why=why) if field else why)
    return Message("sentences", items=tuple(sentences))


def unknown_field(name: str, known: Iterable[str], prefix: str = "") -> str:
    return f"Unknown field {prefix}{printable(name)}. {did_you_mean(name, known)}"


def problems_in(
    details: Iterable[ErrorDetails], reword: Callable[[str, Location], str | None] | None = None
) -> dict[Location, str]:
    """A sentence for each wrong value. It never quotes the value, which may be a secret.

    `reword` is given each error's type and location, and may return a sentence to use instead.
    """
    problems: dict[Location, str] = {}
    for detail in details:
        kind, location = detail["type"], detail["loc"]
        if kind != "extra_forbidden":
            location = tuple(step for step in location if not _UNION_MEMBER.fullmatch(str(step)))
        why = (reword and reword(kind, location)) or _cause(detail)
        if location in problems:  # Each member of a union reports what it would accept.
            why = f"{problems[location][:-1]}, or {why.removeprefix('Input should be ')}"
        problems[location] = why if why.endswith((".", "?")) else f"{why}."
    # Where one item of a list is wrong, a union's other members have nothing to add.
    parents = {location[:-1] for location in problems if len(location) > 1}
    return {location: why for location, why in problems.items() if location not in parents}


def _cause(detail: ErrorDetails) -> str:
    kind, context = detail["type"], detail.get("ctx", {})
    if isinstance(raised := context.get("error"), ValueError):  # From a validator of ours.
        return message_of(raised)
    if kind in _WORDS_FOR_LIMITS:
        [limit] = context.values()
        return Message(_WORDS_FOR_LIMITS[kind], limit=str(limit).removesuffix(".0"))
    if kind.startswith("date_"):
        return "Input should be a date such as 2026-05-10"
    return _WORDS.get(kind, detail["msg"])
