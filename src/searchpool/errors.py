"""The one tree of errors that searchpool raises.

SearchError
├── InvalidRequestError      the request is wrong, or every provider tried said so
├── CredentialMissingError   no eligible key has a secret
├── UnavailableError         every key is cooling, parked or busy, or the pool is closed
├── ProviderError            attempts were made and all failed
└── ConfigError              a file or setting is wrong
"""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Literal

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from searchpool.messages import Message, message_of
from searchpool.models import Attempt, AttemptCode

Reason = Literal["busy", "quota", "bad_key", "outage", "config", "request"]

NO_VERDICT = frozenset(
    {AttemptCode.CREDENTIAL_MISSING, AttemptCode.KEY_RESOLVE_FAILED, AttemptCode.CANCELLED}
)
"""The attempts on which no vendor passed judgement."""

_PROBLEMS_SHOWN = 5
_NAME_CHARS_SHOWN = 80
_PLAINER = {
    "string_too_short": "Input should not be empty",
    "string_unicode": "Input is not valid Unicode; send it in UTF-8",
}


class SearchError(Exception):
    """A search failed. The message gives the provider, the cause and the next step."""

    code: ClassVar[str] = "WEB_PROVIDER_ERROR"
    reason: Reason = "outage"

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

    @property
    def http_status(self) -> int:
        """The status with which the gateway reports this error."""
        return 503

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

    @property
    def http_status(self) -> int:
        return 400


class CredentialMissingError(SearchError):
    """No eligible key has a secret."""

    code = "WEB_PROVIDER_CREDENTIAL_MISSING"
    reason = "config"


class UnavailableError(SearchError):
    """No key can serve for another `retry_after_ms`; without that figure, the pool is closed."""

    code = "WEB_PROVIDER_UNAVAILABLE"
    reason = "busy"

    @property
    def http_status(self) -> int:
        return 503 if self.retry_after_ms is None else 429


class ProviderError(SearchError):
    """Attempts were made and all failed."""

    @property
    def http_status(self) -> int:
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
        self._status = status

    @property
    def code(self) -> str:  # type: ignore[override]
        return "WEB_INVALID_REQUEST" if self.reason == "request" else "WEB_PROVIDER_UNAVAILABLE"

    @property
    def http_status(self) -> int:
        return self._status


def did_you_mean(name: str, known: Iterable[str], usable: Iterable[str] | None = None) -> str:
    """The sentence that follows "unknown X": the nearest known name, or else the usable ones."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name[:_NAME_CHARS_SHOWN].lower(), names, n=1):
        return Message("did_you_mean", name=nearest[0])
    return Message("use_one_of", names=tuple(names if usable is None else sorted(usable)))


def unknown_field(name: str, known: Iterable[str], prefix: str = "") -> str:
    """The two sentences about a field that does not exist."""
    return f"Unknown field {prefix}{_shown(name)}. {did_you_mean(name, known)}"


def explain(error: ValidationError, known_fields: Iterable[str], *, prefix: str = "") -> str:
    """Name each wrong field and what it accepts, but never its value, which may be a secret."""
    known = list(known_fields)
    problems = error.errors(include_url=False, include_input=False)[:_PROBLEMS_SHOWN]
    return Message("sentences", items=tuple(_explain_one(p, known, prefix) for p in problems))


def cause_of(problem: ErrorDetails) -> str:
    """What one of our validators raised, or else pydantic's own words."""
    raised = problem.get("ctx", {}).get("error")
    return message_of(raised) if isinstance(raised, ValueError) else problem["msg"]


def _explain_one(problem: ErrorDetails, known: list[str], prefix: str) -> str:
    field = ".".join(_shown(str(part)) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        return unknown_field(field, known, prefix)
    cause = _PLAINER.get(problem["type"]) or cause_of(problem)
    if problem["type"].startswith("date_"):
        cause = "Input should be a date such as 2026-05-10"
    return Message("about", field=prefix + field, why=cause) if field else f"{cause}."


def _shown(name: str) -> str:
    """A name that the caller chose, fit for one line of a terminal or a log."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in name[:_NAME_CHARS_SHOWN])
