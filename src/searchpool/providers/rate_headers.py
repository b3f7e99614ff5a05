"""What a reply's rate-limit headers say. These forms are read:

X-RateLimit-Limit: 1, 2000      with -Remaining, -Reset and -Policy; one item for each window
RateLimit-Limit: 10, 10;w=60    likewise, from the early IETF drafts
RateLimit-Policy: 10;w=60       with RateLimit: limit=10, remaining=0, reset=5
RateLimit-Policy: "a";q=10;w=60 with RateLimit: "a";r=0;t=5
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from searchpool.providers.base import HttpReply

# A longer window is a quota, not a rate.
_LONGEST_WINDOW = 3600
_LONGEST_HEADER = 300
_LEAST_EPOCH_SECONDS = 1e9
_LEAST_EPOCH_MILLISECONDS = 1e12
_NUMBER = re.compile(r"[0-9]{1,14}(?:\.[0-9]{1,9})?")

_Item = dict[str, str]
"""One item of a list: its parameters, with its own value under the empty name."""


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
    """None if the headers are absent, malformed or about quota alone."""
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
            if seconds <= _LONGEST_WINDOW
        ]
    except ValueError:
        return None
    hint = RateHint(
        min(
            (p.calls / p.seconds for p in policies if p.calls and p.seconds <= _LONGEST_WINDOW),
            default=None,
        ),
        max((wait for wait in waits if 0 <= wait <= _LONGEST_WINDOW), default=None),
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
    """The reset and the length, or 0 if that is unknown, of each window with no call left."""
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
            yield _number(state["t"]), same[0].seconds if same else 0


def _combined_states(reply: HttpReply) -> list[_Item]:
    items = _items(reply, "ratelimit")
    merged = {name: value for item in items for name, value in item.items()}
    if "remaining" not in merged:
        return items
    names = {"limit": "q", "remaining": "r", "reset": "t"}
    return [{short: merged[name] for name, short in names.items() if name in merged}]


def _items(reply: HttpReply, name: str) -> list[_Item]:
    header = reply.headers.get(name, "")
    if len(header) > _LONGEST_HEADER:
        raise ValueError
    items = (
        (part.rpartition("=") for part in item.split(";")) for item in header.split(",") if item
    )
    return [{name.strip(): value.strip(' "') for name, _, value in item} for item in items]


def _number(text: str) -> float:
    if not _NUMBER.fullmatch(text):
        raise ValueError
    return float(text)


def _seconds_until(reset: float, now: float) -> float:
    if reset >= _LEAST_EPOCH_MILLISECONDS:
        return reset / 1000 - now
    return reset - now if reset >= _LEAST_EPOCH_SECONDS else reset
