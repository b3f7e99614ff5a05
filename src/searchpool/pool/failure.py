"""Why a provider did not serve, in words for a model to act on: provider, cause, next step."""

import math
from collections.abc import Iterable, Mapping, Sequence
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
from searchpool.models import Attempt, AttemptCode
from searchpool.pool.budgets import Hold
from searchpool.pool.keys import KeyGroup, PooledKey
from searchpool.providers.base import next_month
from searchpool.scheduling.health import Cause
from searchpool.state.shared import REJOIN_SECONDS

_DETAILS_SHOWN = 6
_SHORTEST_RETRY_SECONDS = 0.001


class Trouble(NamedTuple):
    reason: Reason
    phrase: Message
    advice: str
    """The code of a fix that suits whoever owns the trouble."""


_BUSY = Trouble("busy", Message("is_busy"), "wait")
_NO_SECRET = Trouble("config", Message("has_no_key"), "add_key")
_ALLOWANCE = Trouble("quota", Message("is_held_back"), "raise_allowance")
_TOO_DEAR = Trouble("quota", Message("has_too_little"), "ask_for_less")
_FREE_USED = Trouble("quota", Message("has_used_free"), "allow_paying")
_OVER_COST = Trouble("quota", Message("would_pass_cost"), "raise_cost")
_UNPRICED = Trouble("quota", Message("has_no_price"), "set_price")
TOKEN_SPENT = Trouble("quota", Message("would_pass_token"), "raise_token_cost")
_TIER_SPENT = Trouble("quota", Message("is_past_keyless"), "wait_for_tier")
_TIER_BUSY = Trouble("busy", Message("is_limited"), "wait_for_tier")
_UNCOUNTED = Trouble("outage", Message("cannot_count"), "mend_store")
_LOCAL = Trouble("outage", Message("failed_here"), "mend_here")
_BY_CAUSE: dict[Cause | None, Trouble] = {
    None: _BUSY,
    "rate_limit": Trouble("busy", Message("is_limited"), "wait_for_vendor"),
    "quota": Trouble("quota", Message("is_spent"), "top_up"),
    "bad_key": Trouble("bad_key", Message("refused_key"), "replace_key"),
    "outage": Trouble("outage", Message("is_failing"), "check_network"),
}
_WITHOUT_A_KEY = {
    _BUSY: _BUSY._replace(advice="wait_for_tier"),
    _BY_CAUSE["rate_limit"]: _TIER_BUSY,
    _BY_CAUSE["quota"]: _TIER_SPENT,
}
_BY_CODE = {
    AttemptCode.RATE_LIMIT: _BY_CAUSE["rate_limit"],
    AttemptCode.QUOTA_EXHAUSTED: _BY_CAUSE["quota"],
    AttemptCode.BAD_KEY: _BY_CAUSE["bad_key"],
    AttemptCode.BAD_REQUEST: Trouble("request", Message("refused_request"), "change_request"),
    AttemptCode.TIMEOUT: Trouble("outage", Message("timed_out"), "check_query_or_network"),
    AttemptCode.ERROR: Trouble("outage", Message("failed"), "check_query_or_network"),
}
# The most hopeful reason that applies speaks for the whole search.
_BY_HOPE: tuple[Reason, ...] = ("busy", "outage", "quota", "bad_key", "request", "config")


class Obstacle(NamedTuple):
    """What keeps a group from serving."""

    group: KeyGroup
    trouble: Trouble
    seconds: float
    detail: Message | None = None
    key_id: str = ""
    """The key that the advice is about."""


def obstacle(group: KeyGroup, now: float, held_back: Mapping[PooledKey, Obstacle] = {}) -> Obstacle:
    """`held_back` has the keys that a budget ruled out for one request."""
    rotation, breaker = group.rotation, group.health(now)
    held = {key.fingerprint: why for key, why in held_back.items() if key.group is group}
    if healthy := rotation.pick(now, held):
        if breaker.cause:
            detail = Message("about", field=group.name, why=breaker.detail)
            return Obstacle(group, _outage(group), breaker.usable_at - now, detail)
        trouble = _BY_CAUSE["rate_limit"] if healthy.account.learned_limit(now) else _BUSY
        return Obstacle(group, trouble, healthy.free_at - now)
    if uncounted := next((each for each in held.values() if each.trouble is _UNCOUNTED), None):
        return uncounted
    pick = rotation.first_to_return(now)
    limited = [each for each in rotation.troubled("rate_limit", now) if each[0].key not in held]
    if cooling := min(limited, key=lambda each: each[1].retry_at, default=None):
        pick = cooling[0]._replace(free_at=max(cooling[0].free_at, cooling[1].retry_at))
    if not group.keys:
        return Obstacle(group, _NO_SECRET, math.inf)
    active = [why for name, why in held.items() if group.keys[name].account.paused_until <= now]
    if active and not cooling:
        return active[0]
    if pick is None or pick.account.paused_until > now:
        return held_obstacle(
            group.keys[pick.key if pick else next(iter(group.keys))], now, "allowance"
        )
    health = rotation.health(pick.key, now)
    detail = _about_key(group.name, group.keys[pick.key].id, health.detail)
    return Obstacle(group, _BY_CAUSE[health.cause], pick.free_at - now, detail)


def known_obstacle(
    group: KeyGroup, now: float, held_back: Mapping[PooledKey, Obstacle]
) -> Obstacle:
    """The obstacle for `status`, in which a key whose probe is due still counts as failing."""
    due = group.rotation.pick(now, {key.fingerprint for key in held_back})
    if due is None or group.health(now).cause:
        return obstacle(group, now, held_back)
    health = group.rotation.health(due.key, now)
    detail = _about_key(group.name, group.keys[due.key].id, health.detail)
    return Obstacle(group, _BY_CAUSE[health.cause], due.free_at - now, detail)


def held_obstacle(
    key: PooledKey, now: float, hold: Hold, store_problem: str | None = None
) -> Obstacle:
    """The obstacle of one key that was held back, whatever its group's other keys could do."""
    if store_problem:
        detail = Message("clause", text=store_problem)
        return Obstacle(key.group, _UNCOUNTED, REJOIN_SECONDS, detail)
    if hold != "allowance":
        trouble = {"cost": _OVER_COST, "unpriced": _UNPRICED, "token": TOKEN_SPENT}[hold]
    elif key.account in key.group.stop_at_free:
        trouble = _FREE_USED
    else:
        trouble = _ALLOWANCE if key.account.paused_until > now else _TOO_DEAR
    return Obstacle(key.group, trouble, next_month(now) - now, key_id=key.id)


def skip_notices(obstacles: Iterable[Obstacle], attempts: Sequence[Attempt]) -> list[Message]:
    """A notice for each group that could not serve, unless the attempts account for it."""
    attempted = {attempt.provider for attempt in attempts}
    return [
        Message("skipped", provider=group.name, trouble=trouble.phrase)
        for group, trouble, seconds, *_ in obstacles
        if group.name not in attempted and seconds > 0
    ]


def untried(group: KeyGroup, key_id: str, code: AttemptCode, why: str) -> Attempt:
    """An attempt that stands for a call that was not made."""
    return Attempt(provider=group.name, key_id=key_id, code=code, ms=0, message=why, cause=why)


def broken_attempts(groups: Iterable[KeyGroup]) -> list[Attempt]:
    """An attempt for each key that lacks its secret, in the groups that have no working key."""
    return [
        untried(group, key.id, key.code, key.message)
        for group in groups
        if not group.keys
        for key in group.broken_keys
    ]


def explain_failure(
    obstacles: Sequence[Obstacle],
    attempts: Sequence[Attempt],
    *,
    free_in: float | None = None,
    out_of_time: bool = False,
) -> SearchError:
    """The error for a search that found no key to answer it.

    `free_in` is the wait for an untried key, if there is one that the search could not wait for.
    """
    if not any(each.group.keys for each in obstacles):
        causes = [Message("about", field=a.provider, why=a.cause) for a in attempts]
        message = Message("sentences", items=tuple(causes[:_DETAILS_SHOWN]))
        return CredentialMissingError(message, attempts=attempts)

    refusals = [attempt for attempt in attempts if attempt.code in _BY_CODE]
    refused = {attempt.provider for attempt in refusals}
    others = [o for o in obstacles if o.group.name not in refused or free_in is not None]
    troubles = [(attempt.provider, _trouble_of(attempt)) for attempt in refusals]
    troubles += [(o.group.name, o.trouble) for o in others if o.seconds > 0 or not refusals]

    if all(each.group.is_keyless_tier for each in obstacles):
        troubles = [(name, _WITHOUT_A_KEY.get(trouble, trouble)) for name, trouble in troubles]

    kind, verdict = _verdict(refusals, [trouble for _, trouble in troubles], free_in)
    down = [each.group for each in obstacles if each.group.breaker.cause]
    if down and verdict.advice == "check_query_or_network":
        verdict = _outage(down[0])  # Other queries fail too.
    seconds = free_in if free_in is not None else min(o.seconds for o in obstacles)
    seconds = max(seconds, _SHORTEST_RETRY_SECONDS)
    each = (Message("trouble", provider=name, trouble=t.phrase) for name, t in troubles)
    summary = Message("troubles", items=tuple(dict.fromkeys(each)))
    rest = [Message("deadline_reached")] if out_of_time else []
    passes = verdict.reason == "busy" or verdict is _TIER_SPENT
    key_id = next((each.key_id for each in obstacles if each.trouble is verdict), "")
    rest.append(Message(verdict.advice, duration=duration(seconds) if passes else "", id=key_id))
    remembered = [o.detail for o in others if o.detail and o.group.name not in refused]
    rest += _details(attempts, remembered)
    knows_when = kind is UnavailableError or passes
    return kind(
        Message("failure", summary=summary, rest=tuple(rest)),
        reason=verdict.reason,
        retry_after_ms=math.ceil(round(seconds * 1000, 1)) if knows_when else None,
        attempts=attempts,
    )


def passed_on(error: SearchError, attempts: Sequence[Attempt]) -> SearchError:
    """Another pool's error, for a request that had nowhere else to go."""
    return type(error)(
        Message("gateway_said", text=attempts[-1].cause or error.message),
        reason=error.reason,
        retry_after_ms=error.retry_after_ms,
        attempts=attempts,
    )


def summary_of(error: SearchError) -> str:
    """What went wrong, without the advice and the details."""
    match message := message_of(error):
        case Message(values={"summary": str(first)} | {"items": [str(first), *_]}):
            return first
    return message


def _outage(group: KeyGroup) -> Trouble:
    """A cause that is a `Message` came from the network. Any other is the vendor's own reply."""
    trouble, ours = _BY_CAUSE["outage"], isinstance(group.breaker.detail, Message)
    return trouble if ours else trouble._replace(advice="check_vendor")


def _trouble_of(attempt: Attempt) -> Trouble:
    local = attempt.record and attempt.record.outcome.owner == "process"
    return _LOCAL if local else _BY_CODE[attempt.code]


def _verdict(
    refusals: Sequence[Attempt], troubles: Sequence[Trouble], free_in: float | None
) -> tuple[type[SearchError], Trouble]:
    if free_in is not None:
        return UnavailableError, next((t for t in troubles if t.reason == "busy"), _BUSY)
    if refusals and all(attempt.code is AttemptCode.BAD_REQUEST for attempt in refusals):
        return InvalidRequestError, _BY_CODE[AttemptCode.BAD_REQUEST]
    hopeful = min(troubles, key=lambda trouble: _BY_HOPE.index(trouble.reason))
    return ProviderError if refusals else UnavailableError, hopeful


def _details(attempts: Sequence[Attempt], remembered: Sequence[Message]) -> list[Message]:
    failed = [a for a in attempts if a.cause and a.code is not AttemptCode.CANCELLED]
    details = [*(_about_key(a.provider, a.key_id, a.cause) for a in failed), *remembered]
    details = list(dict.fromkeys(details))
    if (more := len(details) - _DETAILS_SHOWN) > 0:
        details[_DETAILS_SHOWN:] = [Message("and_more", count=more)]
    return details


def _about_key(provider: str, key_id: str, why: str) -> Message:
    return Message("about_key", provider=provider, key_id=key_id, why=why)
