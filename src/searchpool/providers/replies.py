"""Reading what a vendor sent. Any part of it may be missing, of the wrong type, or hostile."""

import math
import re
import string
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, timedelta, timezone
from typing import Any, ClassVar

from searchpool.messages import Message
from searchpool.models import AttemptCode
from searchpool.providers.base import (
    AttemptError,
    Credential,
    HttpReply,
    HttpRequest,
    PageQuery,
    PageResults,
)
from searchpool.providers.rate_headers import rate_hint
from searchpool.query.provider import PageFault, PageText, status_fault
from searchpool.scheduling.quota import Balance, Meter

_EXCERPT_CHARS = 300
CHINA_TIME = timezone(timedelta(hours=8))

# Several times what any vendor is asked for, so that a list of millions costs nothing.
_MOST_RECORDS = 500
_LARGEST_NUMBER = 1e15
# No vendor's limit spans more than a month. A longer wait is a mistake, such as an epoch time.
_LONGEST_WAIT = 32 * 86_400
_KEY_CHARACTERS = string.ascii_letters + string.digits + "-_.~+/=%\\"
_WAIT_IN_WORDS = re.compile(
    r"(?:retry|try again) (?:after|in) ([0-9.]{1,12}) ?(?:s|secs?|seconds?)\b", re.IGNORECASE
)

# Firewalls and proxies send these too.
_DENIALS = (401, 402, 403)
# A gateway gave up on a backend that may have finished.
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


def dig(value: object, *path: str) -> Any:
    """What lies at `path` in nested objects, or None."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def as_text(value: object) -> str:
    """`value` as valid Unicode, or "" if it is no string."""
    return value.encode(errors="replace").decode().strip() if isinstance(value, str) else ""


def as_code(value: object) -> str:
    """A vendor's code, which may come as a string or as an integer."""
    return str(value) if type(value) is int else as_text(value)


def as_amount(value: object) -> float | None:
    """`value` if it can be a count or a price."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value if 0 <= value < _LARGEST_NUMBER else None
    return None


def as_list(value: object) -> list[Any]:
    return value[:_MOST_RECORDS] if isinstance(value, list) else []


def records(value: object) -> list[dict[str, Any]]:
    """The objects in a list. Anything else in it stands as an empty one."""
    return [item if isinstance(item, dict) else {} for item in as_list(value)]


def first_text(*values: object) -> str:
    return next(filter(None, map(as_text, values)), "")


def joined(passages: object) -> str:
    """The strings in a list, one to a line."""
    return "\n".join(filter(None, map(as_text, as_list(passages))))


def required_list(reply: HttpReply, value: object) -> list[dict[str, Any]]:
    """The records of a list that every true reply holds."""
    found = records(value)
    if not isinstance(value, list) or (found and not any(found)):
        raise unreadable(reply)
    return found


def optional_list(reply: HttpReply, value: object) -> list[dict[str, Any]]:
    """The records of a list that is null or missing when nothing was found."""
    return [] if value is None else required_list(reply, value)


def excerpt(text: str, chars: int = _EXCERPT_CHARS) -> str:
    """The start of a vendor's text, as one printable line."""
    if len(text) > chars:
        start = text[:chars]
        # Half of an echoed key would slip past redaction, so a word that is cut goes whole.
        text = (start.rstrip(_KEY_CHARACTERS) or start) + "…"
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def as_wait(value: object) -> float | None:
    """Seconds, from a number or its digits, if a vendor can have meant them."""
    try:
        seconds = as_amount(float(value) if isinstance(value, str) else value)
    except ValueError:
        return None
    return seconds if seconds is not None and seconds <= _LONGEST_WAIT else None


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


def meaning(status: int, particular: Mapping[int, AttemptCode] | None = None) -> AttemptCode:
    """What a status means: to this vendor in `particular`, or else to most."""
    return (particular or {}).get(status) or _USUAL_MEANING.get(status, AttemptCode.ERROR)


def with_faults(text: object, faults: object) -> str:
    """`text`, then each field that a validation error lists, without the input that it echoes."""
    listed = []
    for fault in records(faults):
        path = as_list(fault.get("loc"))[1:] or as_list(fault.get("path")) or [fault.get("field")]
        if message := first_text(fault.get("msg"), fault.get("message")):
            listed.append(f"{'.'.join(map(as_code, path))}: {message}".removeprefix(": "))
    return " ".join(filter(None, (as_text(text), "; ".join(listed))))


def failure(
    reply: HttpReply,
    kind: AttemptCode,
    *,
    own: bool = False,
    code: object = None,
    text: object = None,
    advice: str | None = None,
    wait: float | None = None,
    key_only: bool = False,
) -> AttemptError:
    """A failure in the vendor's own `code` and `text`, or else in the start of its reply.

    `own` says that the reply has the vendor's own error form. A 401, 402 or 403 in any other form
    may be a firewall's, so it blames neither the key nor the request.
    """
    if reply.status in _DENIALS and not own:
        kind = AttemptCode.ERROR
    label = [] if reply.status == 200 and as_code(code) else [f"HTTP {reply.status}"]
    if as_code(code) not in ("", *(part.removeprefix("HTTP ") for part in label)):
        label.append(f"code {excerpt(as_code(code))}")
    said = excerpt(as_text(text) or reply.text) or "(no body)"
    message = f"{', '.join(label)}: {said}"
    if advice:
        message += f" {advice}" if message.endswith((".", "!", "?", "…", "。")) else f". {advice}"
    wait = retry_after(reply) if wait is None else wait
    if wait is None and kind is AttemptCode.RATE_LIMIT:
        wait = _stated_wait(reply, as_text(text) or said)
    billed = reply.status in _GATEWAY_TIMEOUTS or 200 < reply.status < 300
    return AttemptError(kind, message, retry_after=wait, key_only=key_only, billed=billed)


def _stated_wait(reply: HttpReply, text: str) -> float | None:
    if (words := _WAIT_IN_WORDS.search(text)) and (wait := as_wait(words[1])) is not None:
        return wait
    hint = rate_hint(reply)
    return hint.wait if hint else None


def unreadable(reply: HttpReply) -> AttemptError:
    """The failure for a reply that claims success but is not in the vendor's form."""
    said = excerpt(reply.text) or "(no body)"
    message = Message("unreadable", status=reply.status, text=said)
    return AttemptError(AttemptCode.ERROR, message, billed=True)


Outcome = PageText | PageFault

NO_TEXT = PageFault(Message("page_empty"))


def page(
    text: object, title: object, published: object = None, extras: dict[str, Any] | None = None
) -> Outcome:
    if not (whole := as_text(text)):
        return NO_TEXT
    return PageText(whole, as_text(title) or None, as_text(published) or None, extras or None)


def fault(reason: object, *, final: bool = False) -> PageFault:
    """A page's fault in the vendor's words."""
    return PageFault(excerpt(as_text(reason)) or NO_TEXT.reason, final)


def site_fault(status: object) -> PageFault | None:
    """The fault in the status that a vendor says the site gave it, if that is an error."""
    return status_fault(status) if type(status) is int and 400 <= status < 600 else None


def for_all(query: PageQuery, outcome: Outcome, credits: float | None = None) -> PageResults:
    """The results of a call that has one outcome, as a call for one URL always has."""
    return PageResults(dict.fromkeys(query.urls, outcome), credits)


def paired(query: PageQuery, found: Iterable[tuple[object, Outcome]]) -> dict[str, Outcome]:
    """Each URL's outcome, from outcomes under the addresses that the vendor gave them.

    A vendor may respell an address, or give the one that it redirects to. Such an outcome goes to
    a URL only if no other fits as well, since a wrong page is worse than none.
    """
    left: dict[str, Outcome] = {}
    for named, outcome in found:
        if (address := as_text(named)) and left.get(address, NO_TEXT) == NO_TEXT:
            left[address] = outcome
    pages: dict[str, Outcome] = {}
    likenesses: tuple[Callable[[str], str], ...] = (str, _plain_spelling, lambda url: "")
    for likeness in likenesses:
        alike: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for url in set(query.urls) - pages.keys():
            alike[likeness(url)][0].append(url)
        for address in left:
            alike[likeness(address)][1].append(address)
        for urls, addresses in alike.values():
            if len(urls) == len(addresses) == 1:
                pages[urls[0]] = left.pop(addresses[0])
    return {url: pages.get(url, NO_TEXT) for url in query.urls}


def _plain_spelling(url: str) -> str:
    return url.split("://", 1)[-1].removeprefix("www.").partition("#")[0].rstrip("/")


class ReportsUsage(ABC):
    usage_limit: ClassVar[tuple[int, float]] = (10, 600.0)
    """The usage endpoint's own limit: so many calls in so many seconds."""
    usage_documented: ClassVar[bool] = True
    """If not, its figures are shown, but never park a key."""

    @abstractmethod
    def usage_request(self, credential: Credential) -> HttpRequest:
        """The request for one key's figures."""

    @abstractmethod
    def read_usage(self, reply: HttpReply) -> Balance:
        """The figures in a reply of any status and content. Raises only `AttemptError`."""


def prepaid(reply: HttpReply, left: object, *, price: float = 1, plan: object = None) -> Balance:
    """The whole credits that `left` buys at `price` each, out of the `plan`'s if that has more."""
    overdrawn = isinstance(left, int | float) and left < 0
    if (amount := 0 if overdrawn else as_amount(left)) is None:
        raise unreadable(reply)
    credits = math.floor(round(amount / price, 6))
    limit = max(credits, as_amount(plan) or 0)
    return Balance(Meter(limit - credits, limit))
