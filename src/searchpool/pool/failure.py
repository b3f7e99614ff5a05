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
from searchpool.messages import Message, duration, message_of
from searchpool.model import Attempt, AttemptCode
from searchpool.pool.keys import KeyGroup
from searchpool.scheduling.health import Cause

_DETAILS_SHOWN = 6
_SHORTEST_RETRY_SECONDS = 0.001


class Trouble(NamedTuple):
    reason: Reason
    phrase: Message


_BUSY = Trouble("busy", Message("is_busy"))
_NO_SECRET = Trouble("config", Message("has_no_key"))
_ALLOWANCE = Trouble("quota", Message("is_held_back"))
_BY_CAUSE: dict[Cause | None, Trouble] = {
    None: _BUSY,
    "rate_limit": Trouble("busy", Message("is_limited")),
    "quota": Trouble("quota", Message("is_spent")),
    "bad_key": Trouble("bad_key", Message("refused_key")),
    "outage": Trouble("outage", Message("is_failing")),
}
_BY_CODE = {
    AttemptCode.RATE_LIMIT: _BY_CAUSE["rate_limit"],
    AttemptCode.QUOTA_EXHAUSTED: _BY_CAUSE["quota"],
    AttemptCode.BAD_KEY: _BY_CAUSE["bad_key"],
    AttemptCode.BAD_REQUEST: Trouble("request", Message("refused_request")),
    AttemptCode.TIMEOUT: Trouble("outage", Message("timed_out")),
    AttemptCode.ERROR: Trouble("outage", Message("failed")),
}
# From the most hopeful to the least: the first that applies speaks for the whole search.
_ADVICE: dict[Reason, str] = {
    "busy": "wait",
    "outage": "check_network",
    "quota": "top_up",
    "bad_key": "replace_key",
    "request": "change_request",
    "config": "add_key",
}


class Obstacle(NamedTuple):
    """What keeps a group from serving."""

    trouble: Trouble
    seconds: float
    detail: Message | None = None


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
    detail = _about_key(group.name, group.keys[pick.key].id, health.detail)
    return Obstacle(_BY_CAUSE[health.cause], pick.free_at - now, detail)


def skip_notices(
    groups: Iterable[KeyGroup], attempts: Sequence[Attempt], now: float
) -> list[Message]:
    """A notice for each of `groups` that the attempts do not already account for."""
    attempted = {attempt.provider for attempt in attempts}
    return [
        Message("skipped", provider=group.name, trouble=obstacle(group, now).trouble.phrase)
        for group in groups
        if group.name not in attempted
    ]


def untried(group: KeyGroup, key_id: str, code: AttemptCode, why: str) -> Attempt:
    """Stands for a call that was not made."""
    return Attempt(provider=group.name, key_id=key_id, code=code, ms=0, message=why, cause=why)


def broken_attempts(groups: Iterable[KeyGroup]) -> list[Attempt]:
    """The entries without a secret, of those groups that have no other."""
    return [
        untried(group, key.id, key.code, key.message)
        for group in groups
        if not group.keys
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
    if not any(group.keys for group in groups):
        causes = [Message("about", field=a.provider, why=a.cause) for a in attempts]
        message = Message("sentences", items=tuple(causes[:_DETAILS_SHOWN]))
        return CredentialMissingError(message, attempts=attempts)

    refusals = [attempt for attempt in attempts if attempt.code in _BY_CODE]
    refused = {attempt.provider for attempt in refusals}
    obstacles = [(group.name, obstacle(group, now)) for group in groups]
    others = [(name, o) for name, o in obstacles if name not in refused or free_in is not None]
    troubles = [(a.provider, _BY_CODE[a.code]) for a in refusals]
    troubles += [(name, o.trouble) for name, o in others if o.seconds > 0 or not refusals]

    kind, reason = _verdict(refusals, [trouble for _, trouble in troubles], free_in)
    seconds = free_in if free_in is not None else min(o.seconds for _, o in obstacles)
    seconds = max(seconds, _SHORTEST_RETRY_SECONDS)
    each = (Message("trouble", provider=name, trouble=t.phrase) for name, t in troubles)
    summary = Message("troubles", items=tuple(dict.fromkeys(each)))
    rest = [Message("deadline_reached")] if out_of_time else []
    rest.append(Message(_ADVICE[reason], duration=duration(seconds) if reason == "busy" else ""))
    rest += _details(attempts, [o.detail for name, o in others if o.detail and name not in refused])
    knows_when = kind is UnavailableError or reason == "busy"
    return kind(
        Message("failure", summary=summary, rest=tuple(rest)),
        reason=reason,
        retry_after_ms=math.ceil(round(seconds * 1000, 1)) if knows_when else None,
        attempts=attempts,
    )


def summary_of(error: SearchError) -> str:
    """What went wrong, without the advice and the details."""
    match message := message_of(error):
        case Message(values={"summary": str(first)} | {"items": [str(first), *_]}):
            return first
    return message


def _verdict(
    refusals: Sequence[Attempt], troubles: Sequence[Trouble], free_in: float | None
) -> tuple[type[SearchError], Reason]:
    if free_in is not None:
        return UnavailableError, "busy"
    if refusals and all(attempt.code is AttemptCode.BAD_REQUEST for attempt in refusals):
        return InvalidRequestError, "request"
    reasons = {trouble.reason for trouble in troubles}
    reason = next(reason for reason in _ADVICE if reason in reasons)
    return ProviderError if refusals else UnavailableError, reason


def _details(attempts: Sequence[Attempt], remembered: Sequence[Message]) -> list[Message]:
    failed = [a for a in attempts if a.cause and a.code is not AttemptCode.CANCELLED]
    details = [*(_about_key(a.provider, a.key_id, a.cause) for a in failed), *remembered]
    details = list(dict.fromkeys(details))
    if (more := len(details) - _DETAILS_SHOWN) > 0:
        details[_DETAILS_SHOWN:] = [Message("and_more", count=more)]
    return details


def _about_key(provider: str, key_id: str, why: str) -> Message:
    return Message("about_key", provider=provider, key_id=key_id, why=why)
