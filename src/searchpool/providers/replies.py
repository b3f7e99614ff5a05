"""Reading a vendor's reply: its JSON or MCP message, errors, pages, balance and rate headers.

Any part of a reply may be missing, of the wrong type, or hostile. So each accessor returns an
empty value for what it cannot use, and nothing here raises anything but `AttemptError`.
"""

import math
import re
import string
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice, zip_longest
from typing import Any, ClassVar, NamedTuple

from searchpool.messages import Message
from searchpool.models import AttemptCode
from searchpool.providers import base
from searchpool.providers.base import NO_TEXT, AttemptError, HttpReply, Outcome, parse_json
from searchpool.query.provider import PageFault, PageText, status_fault
from searchpool.scheduling.quota import Balance, Meter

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

_BAD_PARAMS = -32602  # JSON-RPC's code.
_MOST_EVENTS = 100
_EVENT_DATA = re.compile(r"(?:^data:.*\n?)+", re.MULTILINE)

# A rate-limit window of more than an hour is a quota, not a rate.
_MAX_WINDOW = 3600
_MAX_HEADER_CHARS = 300
_MIN_EPOCH_SECONDS = 1e9
_MIN_EPOCH_MILLISECONDS = 1e12
_FULL_NAMES = {"q": "limit", "r": "remaining", "t": "reset"}


class Record(dict[str, Any]):
    """A JSON object from a vendor, read by dotted paths. Any other value gives an empty record."""

    def __init__(self, value: object) -> None:
        if isinstance(value, dict):
            self.update(value)

    def at(self, path: str) -> Any:
        """The unchecked value at a path such as `error.code`. None if it or the path is empty."""
        value: Any = self
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def text(self, *paths: str) -> str:
        return first_text(map(self.at, paths))

    def amount(self, path: str) -> float | None:
        return as_amount(self.at(path))

    def records(self, path: str) -> list["Record"]:
        return [Record(item) for item in as_list(self.at(path))]


class Reply(Record):
    """The JSON body of an HTTP reply, or `inner`, a JSON value that the reply carried."""

    def __init__(self, http: HttpReply, inner: object = None) -> None:
        super().__init__(http.json() if inner is None else inner)
        self.http = http
        self.status = http.status

    def required_list(self, path: str, *, optional: bool = False) -> list[dict[str, Any]]:
        """The objects of a list. An `optional` one is null or missing when nothing was found."""
        value = self.at(path)
        found = [item if isinstance(item, dict) else {} for item in as_list(value)]
        if not (any(found) or value == [] or (optional and value is None)):
            raise unreadable(self.http)
        return found

    def required_record(self, path: str) -> Record:
        if not isinstance(value := self.at(path), dict):
            raise unreadable(self.http)
        return Record(value)

    def prepaid(self, path: str, *, price: float = 1, plan: float | None = None) -> Balance:
        """A balance of the whole credits that the amount at `path` buys, out of `plan` credits."""
        overdrawn = isinstance(left := self.at(path), int | float) and left < 0
        if (amount := 0 if overdrawn else as_amount(left)) is None:
            raise unreadable(self.http)
        credits = math.floor(round(amount / price, 6))
        limit = max(credits, plan or 0)
        return Balance(Meter(limit - credits, limit))


class ToolReply(Record):
    """The JSON-RPC message that answers a call of a remote MCP tool."""

    def __init__(self, http: HttpReply) -> None:
        super().__init__(_rpc_message(http))
        self.http = http
        self.texts = list(filter(None, (p.text("text") for p in self.records("result.content"))))
        self.said = self.text("error.message") or "\n".join(self.texts)
        """The tool's text, or the error's."""
        self.failed = bool(http.status != 200 or self.get("error") or self.at("result.isError"))

    @property
    def data(self) -> Any:
        """The structured result, or else the JSON in the first text."""
        structured = self.at("result.structuredContent")
        return parse_json(self.texts[0]) if structured is None and self.texts else structured

    def refusal(self, status: int | None = None) -> "Refusal":
        """`status` is the one that the failure stands for, since most arrive inside HTTP 200."""
        invalid = self.at("error.code") == _BAD_PARAMS or f"error {_BAD_PARAMS}" in self.said[:20]
        status = status or (400 if invalid else self.http.status)
        return Refusal(meaning(status), text=self.said, own=bool(self.said))


def _rpc_message(reply: HttpReply) -> object:
    """From a JSON body, or from among a stream's events."""
    if (body := reply.json()) is not None:
        return body
    stream = reply.text.replace("\r\n", "\n").replace("\r", "\n")
    for event in islice(_EVENT_DATA.finditer(stream), _MOST_EVENTS):
        message = Record(parse_json(event[0].removeprefix("data:").replace("\ndata:", "\n")))
        if message.get("result") or message.get("error"):
            return message
    return None


def as_text(value: object) -> str:
    """`value` as valid Unicode, or "" if it is no string."""
    return value.encode(errors="ignore").decode().strip() if isinstance(value, str) else ""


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


def first_text(values: Iterable[object]) -> str:
    """The first that holds any text. A list of strings counts as the lines of one text."""
    texts = (as_text(v) or "\n".join(filter(None, map(as_text, as_list(v)))) for v in values)
    return next(filter(None, texts), "")


def as_number(value: object) -> float | None:
    """An amount that may also come as its digits."""
    try:
        return as_amount(float(value) if isinstance(value, str) else value)
    except ValueError:
        return None


def as_wait(value: object) -> float | None:
    """A wait in seconds. None if it is not plausible."""
    seconds = as_number(value)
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
        if self.code and label != [f"HTTP {self.code}"]:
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
    moment = moment.replace(tzinfo=moment.tzinfo or UTC)
    return as_wait(max(0, moment.timestamp() - reply.received_at))


def _stated_wait(reply: HttpReply, text: str) -> float | None:
    if (words := _WAIT_IN_WORDS.search(text)) and (wait := as_wait(words[1])) is not None:
        return wait
    hint = rate_hint(reply)
    return hint.wait if hint else None


def page(text: object, title: object = None, date: object = None, **more: Any) -> Outcome:
    """`more` holds any further fields of `PageText`."""
    if not (whole := as_text(text)):
        return NO_TEXT
    return PageText(whole, as_text(title) or None, as_text(date) or None, **more)


def fault(reason: object, *, chars: int = _EXCERPT_CHARS) -> PageFault:
    """A page's fault in the vendor's words."""
    return PageFault(excerpt(as_text(reason), chars) or NO_TEXT.reason)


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
    def usage_request(self, credential: base.Credential) -> base.HttpRequest:
        """The request for one key's figures."""

    @abstractmethod
    def read_usage(self, reply: HttpReply) -> Balance:
        """The figures in a reply of any status and content. Raises only `AttemptError`."""


class RateHint(NamedTuple):
    per_second: float | None
    """The lowest rate among the windows of a stated length."""
    wait: float | None
    """Seconds until every window that has no call left is reset."""


class _Rule(NamedTuple):
    name: str | None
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
        return _read_rate_headers(reply, family)
    except ValueError:
        return None


def _read_rate_headers(reply: HttpReply, family: str) -> RateHint | None:
    """Raises `ValueError` if any is malformed."""
    limits, remaining, resets, policies = (
        _items(reply.headers.get(f"{family}-{name}", ""), name)
        for name in ("limit", "remaining", "reset", "policy")
    )
    if remaining:
        columns = zip_longest(limits, remaining, resets, fillvalue=dict[str, str]())
        windows = [limit | left | reset for limit, left, reset in columns]
    else:
        combined = reply.headers.get("ratelimit", "")
        is_one_window = "remaining" in combined
        windows = _items(combined.replace(",", ";") if is_one_window else combined, "policy")
    rules = [
        _Rule(
            item.get("policy"), _number(item.get("limit", item.get("policy"))), _number(item["w"])
        )
        for item in policies or limits
        if "w" in item and item.get("qu", "requests") == "requests"
    ]
    if any(calls % 1 or seconds < 1 for _, calls, seconds in rules):
        raise ValueError

    waits = []
    for place, window in enumerate(windows):
        limit = _number(window["limit"]) if "limit" in window else None
        # A window's rule is known by its name, or else by its place or its limit.
        if "policy" in window:
            same = [rule for rule in rules if rule.name == window["policy"]]
        elif len(rules) == len(remaining or windows):
            same = rules[place:]
        else:
            same = [rule for rule in rules if rule.calls == limit]
        _, calls, seconds = same[0] if same else (None, limit, 0)
        is_rate = 0 not in (limit, calls) and seconds <= _MAX_WINDOW  # A limit of 0 means none.
        if _number(window.get("remaining", "1")) == 0 and "reset" in window and is_rate:
            waits.append(_seconds_until(window["reset"], reply.received_at))
    rates = [calls / seconds for _, calls, seconds in rules if calls and seconds <= _MAX_WINDOW]
    waits = [wait for wait in waits if 0 <= wait <= _MAX_WINDOW]
    return RateHint(min(rates, default=None), max(waits, default=None)) if rates or waits else None


def _items(header: str, bare: str) -> list[dict[str, str]]:
    """The parameters of each item of a header's list. The item's own value is named `bare`."""
    if len(header) > _MAX_HEADER_CHARS:
        raise ValueError
    names = _FULL_NAMES | {"": bare}
    return [
        {
            names.get(name.strip(), name.strip()): value.strip(' "')
            for name, _, value in (parameter.rpartition("=") for parameter in item.split(";"))
        }
        for item in filter(None, header.split(","))
    ]


def _number(text: str | None) -> float:
    if not (text and re.fullmatch(r"[0-9]{1,14}(?:\.[0-9]{1,9})?", text)):
        raise ValueError
    return float(text)


def _seconds_until(reset: str, now: float) -> float:
    """A reset is a number of seconds, or a moment: ISO 8601, or epoch seconds or milliseconds."""
    seconds = datetime.fromisoformat(reset).timestamp() if ":" in reset else _number(reset)
    if seconds >= _MIN_EPOCH_MILLISECONDS:
        return seconds / 1000 - now
    return seconds - now if seconds >= _MIN_EPOCH_SECONDS else seconds
