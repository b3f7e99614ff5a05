"""Why a provider did not serve, in words for a model to act on: provider, cause, next step."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from searchpool.errors import (
    CredentialMissingError,
    InvalidRequestError,
    ProviderError,
    Reason,
    SearchError,
    UnavailableError,
)
from searchpool.model import Attempt, AttemptCode
from searchpool.pool.groups import KeyGroup
from searchpool.scheduling.health import Cause

_DETAILS_SHOWN = 6
_SHORTEST_RETRY_SECONDS = 0.001


class Trouble(NamedTuple):
    reason: Reason
    phrase: str


_BUSY = Trouble("busy", "is at its rate limit")
_NO_SECRET = Trouble("config", "has no usable key")
_ALLOWANCE = Trouble("quota", "has used its monthly_allowance")
_BY_CAUSE: dict[Cause | None, Trouble] = {
    None: _BUSY,
    "rate_limit": Trouble("busy", "is rate-limited"),
    "quota": Trouble("quota", "is out of quota"),
    "bad_key": Trouble("bad_key", "refused the key"),
    "outage": Trouble("outage", "is failing"),
}
_BY_CODE = {
    AttemptCode.RATE_LIMIT: _BY_CAUSE["rate_limit"],
    AttemptCode.QUOTA_EXHAUSTED: _BY_CAUSE["quota"],
    AttemptCode.BAD_KEY: _BY_CAUSE["bad_key"],
    AttemptCode.BAD_REQUEST: Trouble("request", "refused the request"),
    AttemptCode.TIMEOUT: Trouble("outage", "timed out"),
    AttemptCode.ERROR: Trouble("outage", "failed"),
}
# From the most hopeful to the least: the first that applies speaks for the whole search.
NEXT_STEPS: dict[Reason, str] = {
    "busy": "Try again {when}, or add keys or raise their rpm.",
    "outage": "Try again {when}; if it lasts, check the network with `searchpool doctor`.",
    "quota": "Retrying will not help: top up, or add a key with `searchpool keys add`.",
    "bad_key": "Retrying will not help: replace the key with `searchpool keys add`.",
    "request": "Change the request.",
    "config": "Add one with `searchpool keys add`.",
}


class Obstacle(NamedTuple):
    """What keeps a group from serving."""

    trouble: Trouble
    seconds: float
    detail: str = ""


def obstacle(group: KeyGroup, now: float) -> Obstacle:
    rotation = group.rotation
    if healthy := rotation.pick(now, ()):
        return Obstacle(_BUSY, healthy.free_at - now)
    pick = rotation.first_to_return(now)
    cooling = min(rotation.troubled("rate_limit", now), key=lambda c: c[1].retry_at, default=None)
    if cooling:
        pick = cooling[0]._replace(free_at=max(cooling[0].free_at, cooling[1].retry_at))
    if pick is None:
        return Obstacle(_NO_SECRET, math.inf)
    if pick.account.paused_until > now:
        return Obstacle(_ALLOWANCE, pick.free_at - now)
    health = rotation.health(pick.key, now)
    detail = f"{group.name} key {group.members[pick.key].key.id}: {health.detail}"
    return Obstacle(_BY_CAUSE[health.cause], pick.free_at - now, detail)


def skip_notices(groups: Iterable[KeyGroup], attempts: Sequence[Attempt], now: float) -> list[str]:
    """A notice for each of `groups` that the attempts do not already account for."""
    attempted = {attempt.provider for attempt in attempts}
    return [
        f"Skipped {group.name}, which {obstacle(group, now).trouble.phrase}."
        for group in groups
        if group.name not in attempted
    ]


def broken_attempts(groups: Iterable[KeyGroup]) -> list[Attempt]:
    """The entries without a secret, of those groups that have no other."""
    return [
        Attempt(provider=group.name, key_id=key.id, code=key.code, ms=0, message=key.message)
        for group in groups
        if not group.members
        for key in group.broken_keys
    ]


def explain_failure(
    groups: Sequence[KeyGroup],
    attempts: Sequence[Attempt],
    now: float,
    *,
    free_in: float | None = None,
    out_of_time: bool = False,
) -> SearchError:
    """The error for a search that found no key to answer it.

    `free_in` is the wait for an untried key, if there is one that the search could not wait for.
    """
    if not any(group.members for group in groups):
        causes = [f"{a.provider}: {_sentence(a.message)}" for a in attempts[:_DETAILS_SHOWN]]
        return CredentialMissingError(" ".join(causes), attempts=attempts)

    refusals = [attempt for attempt in attempts if attempt.code in _BY_CODE]
    refused = {attempt.provider for attempt in refusals}
    obstacles = [(group.name, obstacle(group, now)) for group in groups]
    others = [(name, o) for name, o in obstacles if name not in refused or free_in is not None]
    troubles = [(a.provider, _BY_CODE[a.code]) for a in refusals]
    troubles += [(name, o.trouble) for name, o in others if o.seconds > 0 or not refusals]

    kind, reason = _verdict(refusals, [trouble for _, trouble in troubles], free_in)
    seconds = free_in if free_in is not None else min(o.seconds for _, o in obstacles)
    seconds = max(seconds, _SHORTEST_RETRY_SECONDS)
    when = f"in {duration(seconds)}" if reason == "busy" else "shortly"
    parts = [
        _sentence("; ".join(dict.fromkeys(f"{name} {t.phrase}" for name, t in troubles))),
        "The search reached its deadline_ms." if out_of_time else "",
        NEXT_STEPS[reason].format(when=when),
        _details(attempts, [o.detail for name, o in others if o.detail and name not in refused]),
    ]
    knows_when = kind is UnavailableError or reason == "busy"
    return kind(
        " ".join(filter(None, parts)),
        reason=reason,
        retry_after_ms=math.ceil(round(seconds * 1000, 1)) if knows_when else None,
        attempts=attempts,
    )


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size)} {unit}"
    return f"{math.ceil(round(seconds, 3))} s"


def _verdict(
    refusals: Sequence[Attempt], troubles: Sequence[Trouble], free_in: float | None
) -> tuple[type[SearchError], Reason]:
    if free_in is not None:
        return UnavailableError, "busy"
    if refusals and all(attempt.code is AttemptCode.BAD_REQUEST for attempt in refusals):
        return InvalidRequestError, "request"
    reasons = {trouble.reason for trouble in troubles}
    reason = next(reason for reason in NEXT_STEPS if reason in reasons)
    return ProviderError if refusals else UnavailableError, reason


def _details(attempts: Sequence[Attempt], remembered: Sequence[str]) -> str:
    details = [
        f"{attempt.provider} key {attempt.key_id}: {attempt.message}"
        for attempt in attempts
        if attempt.message and attempt.code is not AttemptCode.CANCELLED
    ]
    details = list(dict.fromkeys([*details, *remembered]))
    shown = [_sentence(detail) for detail in details[:_DETAILS_SHOWN]]
    if len(details) > len(shown):
        shown.append(f"And {len(details) - len(shown)} more.")
    return " ".join(shown)


def _sentence(text: str | None) -> str:
    return f"{(text or '').rstrip('. ')}."
