"""Reading a vendor's reply: its JSON, its errors, its pages, its balance and its rate headers.

Any part of a reply may be missing, of the wrong type, or hostile. So each accessor returns an
empty value for what it cannot use, and nothing here raises anything but `AttemptError`.
"""

import math
import re
import string
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, ClassVar, NamedTuple

from searchpool.messages import Message
from searchpool.models import AttemptCode
from searchpool.providers.base import (
    NO_TEXT,
    AttemptError,
    Credential,
    HttpReply,
    HttpRequest,
    Outcome,
)
from searchpool.query.provider import PageFault, PageText, status_fault
from searchpool.scheduling.quota import Balance, Meter

CHINA_TIME = timezone(timedelta(hours=8))

_EXCERPT_CHARS = 300
# Lists are cut at several times what any vendor is asked for, so that a huge one costs nothing.
_MAX_RECORDS = 500
_MAX_AMOUNT = 1e15
# No vendor's limit spans more than a month. A longer wait is a mistake, such as an epoch time.
_MAX_WAIT = 32 * 86_400
_KEY_CHARACTERS = string.ascii_letters + string.digits + "-_.~+/=%\\"
_WAIT_IN_WORDS = re.compile(
    r"(?:retry|try again) (?:after|in) ([0-9.]{1,12}) ?(?:s|secs?|seconds?)\b", re.IGNORECASE
)

# Firewalls and proxies send these statuses too.
_DENIALS = (401, 402, 403)
# With these statuses, a proxy gave up on a backend that may have finished the call and billed it.
_GATEWAY_TIMEOUTS = (408, 504, 524)
_USUAL_MEANING = {
    400: AttemptCode.BAD_REQUEST,
    401: AttemptCode.BAD_KEY,
    402: AttemptCode.QUOTA_EXHAUSTED,
    408: AttemptCode.TIMEOUT,
    413: AttemptCode.BAD_REQUEST,
    414: AttemptCode.BAD_REQUEST,
    422: AttemptCode.BAD_REQUEST,
    429: AttemptCode.RATE_LIMIT,
}

# A rate-limit window of more than an hour is a quota, not a rate.
_MAX_WINDOW = 3600
_MAX_HEADER_CHARS = 300
_MIN_EPOCH_SECONDS = 1e9
_MIN_EPOCH_MILLISECONDS = 1e12
_NUMBER = re.compile(r"[0-9]{1,14}(?:\.[0-9]{1,9})?")


class Record(dict[str, Any]):
    """A JSON object from a vendor, read by dotted paths. Any other value gives an empty record."""

    def __init__(self, value: object) -> None:
        if isinstance(value, dict):
            self.update(value)

    def at(self, path: str) -> Any:
        """The unchecked value at a path such as `error.code`, or None."""
        value: Any = self
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def text(self, *paths: str) -> str:
        """The first text that is not empty at any of `paths`."""
        return next(filter(None, (as_text(self.at(path)) for path in paths)), "")

    def code(self, path: str) -> str:
        return as_code(self.at(path))

    def amount(self, path: str) -> float | None:
        return as_amount(self.at(path))

    def lines(self, path: str) -> str:
        """The strings of a list, one to a line."""
        return "\n".join(filter(None, map(as_text, as_list(self.at(path)))))

    def records(self, path: str) -> list["Record"]:
        return [Record(item) for item in as_list(self.at(path))]


class Reply(Record):
    """The JSON body of an HTTP reply, or `inner`, a JSON value that the reply carried."""

    def __init__(self, http: HttpReply, inner: object = None) -> None:
        super().__init__(http.json() if inner is None else inner)
        self.http = http
        self.status = http.status

    def required_list(self, path: str) -> list[Record]:
        """The records of a list that every successful reply holds."""
        found = self.records(path)
        if not isinstance(self.at(path), list) or (found and not any(found)):
            raise unreadable(self.http)
        return found

    def optional_list(self, path: str) -> list[Record]:
        """The records of a list that is null or missing when nothing was found."""
        return [] if self.at(path) is None else self.required_list(path)

    def required_record(self, path: str) -> Record:
        if not isinstance(value := self.at(path), dict):
            raise unreadable(self.http)
        return Record(value)

    def required_text(self, *paths: str) -> str:
        """Like `text`, but one of `paths` must hold a string, if only an empty one."""
        if not any(isinstance(self.at(path), str) for path in paths):
            raise unreadable(self.http)
        return self.text(*paths)

    def prepaid(self, path: str, *, price: float = 1, plan: float | None = None) -> Balance:
        """A balance of the whole credits that the amount at `path` buys, out of `plan` credits."""
        overdrawn = isinstance(left := self.at(path), int | float) and left < 0
        if (amount := 0 if overdrawn else as_amount(left)) is None:
            raise unreadable(self.http)
        credits = math.floor(round(amount / price, 6))
        limit = max(credits, plan or 0)
        return Balance(Meter(limit - credits, limit))


def as_text(value: object) -> str:
    """`value` as valid Unicode, or "" if it is no string."""
    return value.encode(errors="replace").decode().strip() if isinstance(value, str) else ""


def as_code(value: object) -> str:
    """A vendor's code, which may come as a string or as an integer."""
    return str(value) if type(value) is int else as_text(value)


def as_amount(value: object) -> float | None:
    """`value` if it can be a count or a price."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value if 0 <= value < _MAX_AMOUNT else None
    return None


def as_list(value: object) -> list[Any]:
    return value[:_MAX_RECORDS] if isinstance(value, list) else []


def as_wait(value: object) -> float | None:
    """A wait in seconds, from a number or its digits. None if it is not plausible."""
    try:
        seconds = as_amount(float(value) if isinstance(value, str) else value)
    except ValueError:
        return None
    return seconds if seconds is not None and seconds <= _MAX_WAIT else None


def excerpt(text: str, chars: int = _EXCERPT_CHARS) -> str:
    """The start of a vendor's text, as one printable line."""
    if len(text) > chars:
        start = text[:chars]
        # Half of an echoed key would slip past redaction, so drop the word that was cut.
        text = (start.rstrip(_KEY_CHARACTERS) or start) + "…"
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


@dataclass(slots=True)
class Refusal:
    """What a vendor said when it refused a call, and what that means."""

    kind: AttemptCode
    code: str = ""
    text: str = ""
    """If this is empty, the message quotes the start of the reply."""
    own: bool = False
    """Whether the reply has the vendor's own error form. A 401, 402 or 403 in any other form may
    come from a firewall, so it blames neither the key nor the request."""
    advice: str | None = None
    wait: float | None = None
    key_only: bool = False

    def as_error(self, reply: HttpReply) -> AttemptError:
        kind = AttemptCode.ERROR if reply.status in _DENIALS and not self.own else self.kind
        label = [] if reply.status == 200 and self.code else [f"HTTP {reply.status}"]
        if self.code not in ("", *(part.removeprefix("HTTP ") for part in label)):
            label.append(f"code {excerpt(self.code)}")
        said = excerpt(self.text or reply.text) or "(no body)"
        message = f"{', '.join(label)}: {said}"
        if self.advice:
            message += " " if message.endswith((".", "!", "?", "…", "。")) else ". "
            message += self.advice
        wait = retry_after(reply) if self.wait is None else self.wait
        if wait is None and kind is AttemptCode.RATE_LIMIT:
            wait = _stated_wait(reply, self.text or said)
        # A vendor that names its reason for refusing has not done the work, whatever the status.
        cut_off = reply.status in _GATEWAY_TIMEOUTS and kind is meaning(reply.status)
        billed = cut_off or 200 < reply.status < 300
        return AttemptError(kind, message, retry_after=wait, key_only=self.key_only, billed=billed)


def meaning(status: int) -> AttemptCode:
    """What an HTTP status means at most vendors."""
    return _USUAL_MEANING.get(status, AttemptCode.ERROR)


def unreadable(reply: HttpReply) -> AttemptError:
    """The error for a reply that claims success but is not in the vendor's form."""
    said = excerpt(reply.text) or "(no body)"
    message = Message("unreadable", status=reply.status, text=said)
    return AttemptError(AttemptCode.ERROR, message, billed=True)


def retry_after(reply: HttpReply) -> float | None:
    """The seconds in `Retry-After`, which may also give a date."""
    header = reply.headers.get("retry-after", "")
    if ":" not in header:
        return as_wait(header)
    from email.utils import parsedate_to_datetime  # Slow to import, and rarely needed.

    try:
        moment = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return None
    return as_wait(
        max(0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - reply.received_at)
    )


def _stated_wait(reply: HttpReply, text: str) -> float | None:
    if (words := _WAIT_IN_WORDS.search(text)) and (wait := as_wait(words[1])) is not None:
        return wait
    hint = rate_hint(reply)
    return hint.wait if hint else None


def page(
    text: object, title: object = None, date: object = None, extras: dict[str, Any] | None = None
) -> Outcome:
    if not (whole := as_text(text)):
        return NO_TEXT
    return PageText(whole, as_text(title) or None, as_text(date) or None, extras or None)


def fault(reason: object, *, final: bool = False) -> PageFault:
    """A page's fault in the vendor's words."""
    return PageFault(excerpt(as_text(reason)) or NO_TEXT.reason, final)


def site_fault(status: object) -> PageFault | None:
    """The page's fault, if the vendor reports that the site answered with an error status."""
    return status_fault(status) if type(status) is int and 400 <= status < 600 else None


class ReportsUsage(ABC):
    """A provider that can be asked for a key's balance."""

    usage_limit: ClassVar[tuple[int, float]] = (10, 600.0)
    """The usage endpoint's own limit: so many calls in so many seconds."""
    usage_documented: ClassVar[bool] = True
    """Figures from an undocumented endpoint are shown, but never set a key aside."""

    @abstractmethod
    def usage_request(self, credential: Credential) -> HttpRequest:
        """The request for one key's figures."""

    @abstractmethod
    def read_usage(self, reply: HttpReply) -> Balance:
        """The figures in a reply of any status and content. Raises only `AttemptError`."""


_Item = dict[str, str]
"""One item of a header's list: its parameters, with its own value under the empty name."""


class RateHint(NamedTuple):
    per_second: float | None
    """The lowest rate among the windows of a stated length."""
    wait: float | None
    """Seconds until every window that has no call left is reset."""


class _Policy(NamedTuple):
    name: str
    calls: float
    seconds: float


def rate_hint(reply: HttpReply) -> RateHint | None:
    """What the rate-limit headers say. None if they are absent, malformed or only about quota.

    X-RateLimit-Limit: 1, 2000      with -Remaining, -Reset and -Policy; one item for each window
    RateLimit-Limit: 10, 10;w=60    likewise, from the early IETF drafts
    RateLimit-Policy: 10;w=60       with RateLimit: limit=10, remaining=0, reset=5
    RateLimit-Policy: "a";q=10;w=60 with RateLimit: "a";r=0;t=5
    """
    headers = reply.headers
    if "x-ratelimit-remaining" in headers:
        family = "x-ratelimit"
    elif "ratelimit-remaining" in headers or "ratelimit-policy" in headers:
        family = "ratelimit"
    else:
        return None
    try:
        limits = _items(reply, f"{family}-limit")
        policies = list(_policies(_items(reply, f"{family}-policy") or limits))
        waits = [
            _seconds_until(reset, reply.received_at)
            for reset, seconds in _full_windows(reply, family, limits, policies)
            if seconds <= _MAX_WINDOW
        ]
    except ValueError:
        return None
    hint = RateHint(
        min(
            (p.calls / p.seconds for p in policies if p.calls and p.seconds <= _MAX_WINDOW),
            default=None,
        ),
        max((wait for wait in waits if 0 <= wait <= _MAX_WINDOW), default=None),
    )
    return None if hint == (None, None) else hint


def _policies(items: list[_Item]) -> Iterator[_Policy]:
    for item in items:
        if "w" in item and item.get("qu", "requests") == "requests":
            name = item.get("", "")
            policy = _Policy(name, _number(item.get("q", name)), _number(item["w"]))
            if policy.calls % 1 or policy.seconds < 1:
                raise ValueError
            yield policy


def _full_windows(
    reply: HttpReply, family: str, limits: list[_Item], policies: list[_Policy]
) -> Iterator[tuple[float, float]]:
    """The reset time and the length (0 if unknown) of each window that has no call left."""
    columns = {"r": _items(reply, f"{family}-remaining"), "t": _items(reply, f"{family}-reset")}
    states = [
        {
            name: items[n].get("", "")
            for name, items in (columns | {"q": limits}).items()
            if items[n:]
        }
        for n in range(len(columns["r"]))
    ] or _combined_states(reply)
    for n, state in enumerate(states):
        calls = _number(state["q"]) if "q" in state else None
        same = [p for p in policies if p.name == state.get("") or p.calls == calls]
        if len(states) == len(policies) and "" not in state:
            same = [policies[n]]
        unlimited = calls == 0 or (same and not same[0].calls)
        if _number(state.get("r", "")) == 0 and "t" in state and not unlimited:
            yield _reset(state["t"]), same[0].seconds if same else 0


def _combined_states(reply: HttpReply) -> list[_Item]:
    items = _items(reply, "ratelimit")
    merged = {name: value for item in items for name, value in item.items()}
    if "remaining" not in merged:
        return items
    names = {"limit": "q", "remaining": "r", "reset": "t"}
    return [{short: merged[name] for name, short in names.items() if name in merged}]


def _items(reply: HttpReply, name: str) -> list[_Item]:
    header = reply.headers.get(name, "")
    if len(header) > _MAX_HEADER_CHARS:
        raise ValueError
    items = (
        (part.rpartition("=") for part in item.split(";")) for item in header.split(",") if item
    )
    return [{name.strip(): value.strip(' "') for name, _, value in item} for item in items]


def _number(text: str) -> float:
    if not _NUMBER.fullmatch(text):
        raise ValueError
    return float(text)


def _reset(text: str) -> float:
    """A number, or an ISO 8601 moment as epoch seconds."""
    return datetime.fromisoformat(text).timestamp() if ":" in text else _number(text)


def _seconds_until(reset: float, now: float) -> float:
    if reset >= _MIN_EPOCH_MILLISECONDS:
        return reset / 1000 - now
    return reset - now if reset >= _MIN_EPOCH_SECONDS else reset
