"""A key's circuit breaker: a pure function of state, outcome and time.

    outcome      the key rests for                    and then
    rate limit   max(cooldown, Retry-After)           serves; as a last resort, after Retry-After
    quota        until the reset, or the next probe   one probe
    bad key      until a rare probe                   one probe
    outage       cooldown, after several in a row     one probe

A probe is a real search. It holds a lease that expires, so a process that dies blocks nobody.
"""

import json
import math
from typing import Literal, NamedTuple, Self

from searchpool.messages import Message, from_data, to_data
from searchpool.model import AttemptCode
from searchpool.scheduling.pace import CLOCK_SLACK

Cause = Literal["rate_limit", "quota", "bad_key", "outage"]
Owner = Literal["request", "key"]
"""Whose fault a failure is. Only the owner pays for it."""

TOP_UP_PROBE_SECONDS = 3600.0
BAD_KEY_PROBE_SECONDS = 6 * 3600.0
LONGEST_RETRY_AFTER = 3600.0


class Rules(NamedTuple):
    """The settings that bear on health, in seconds."""

    allowed_fails: int
    cooldown: float
    retry_after_fallback: float
    longest_park: float


class Outcome(NamedTuple):
    code: AttemptCode
    started_at: float
    detail: str = ""
    retry_after: float | None = None
    """Seconds until the rate limit ends or the quota resets, if known."""
    probe: bool = False
    outraced: bool = False
    """Cancelled because a call that started later answered first."""
    watched: bool = False
    """A usage endpoint will tell of a top-up, so no probe need look for one."""
    key_only: bool = False
    """The limit or quota is this key's own, so the rest of its account may go on."""
    owner: Owner | None = None


class Health(NamedTuple):
    cause: Cause | None = None
    detail: str = ""
    since: float = 0.0
    until: float = 0.0
    retry_at: float = 0.0
    """When a rate-limited key may serve if no other can."""
    probing_until: float = 0.0
    failures: int = 0
    races_lost: int = 0
    probed_at: float = 0.0

    @classmethod
    def decode(cls, text: str) -> Self:
        fields = json.loads(text or "{}")
        if data := fields.get("detail_data"):
            fields["detail"] = from_data(data, fields["detail"])
        return cls(**{name: fields[name] for name in cls._fields if name in fields})

    def encode(self) -> str:
        data = {"detail_data": to_data(self.detail)} if isinstance(self.detail, Message) else {}
        return "" if self == HEALTHY else json.dumps(self._asdict() | data)

    @property
    def usable_at(self) -> float:
        return max(self.until, self.probing_until)

    @property
    def needs_probe(self) -> bool:
        return self.cause not in (None, "rate_limit")

    def seen_at(self, now: float) -> "Health":
        """This state, unless it has run out or the clock has jumped back past it."""
        from_the_future = max(self.since, self.probed_at) > now + CLOCK_SLACK
        if from_the_future or (self.cause == "rate_limit" and self.until <= now):
            return HEALTHY
        return self


HEALTHY = Health()


def after(health: Health, outcome: Outcome, rules: Rules, now: float) -> Health:
    """The key's state once a call has ended in `outcome`."""
    if outcome.probe:
        health = health._replace(probing_until=0.0)
    match outcome.code:
        case _ if outcome.owner == "request":
            return health
        case AttemptCode.BAD_KEY:
            return Health("bad_key", outcome.detail, now, now + BAD_KEY_PROBE_SECONDS)
        case AttemptCode.QUOTA_EXHAUSTED:
            return _spent(outcome, rules, now)
        case _ if health.cause and outcome.started_at < health.since:
            return health  # The call set out before the key was rested, so its news is old.
        case AttemptCode.OK:
            return HEALTHY
        case AttemptCode.RATE_LIMIT:
            return _rate_limited(outcome, rules, now)
        case AttemptCode.TIMEOUT | AttemptCode.ERROR:
            return _failed(health._replace(failures=health.failures + 1), outcome, rules, now)
        case AttemptCode.CANCELLED if outcome.outraced:
            lost = health._replace(races_lost=health.races_lost + 1)
            return _failed(lost, outcome._replace(detail=Message("stalling")), rules, now)
        case _:
            return health


def after_top_up(health: Health, checked_at: float) -> Health:
    """The key's state once figures asked for at `checked_at` show credit."""
    return HEALTHY if health.cause == "quota" and health.since <= checked_at else health


def retry_delay(retry_after: float | None, rules: Rules) -> float:
    if retry_after is None:
        return rules.retry_after_fallback
    return min(retry_after, LONGEST_RETRY_AFTER)


def _rate_limited(outcome: Outcome, rules: Rules, now: float) -> Health:
    delay = retry_delay(outcome.retry_after, rules)
    return Health("rate_limit", outcome.detail, now, now + max(rules.cooldown, delay), now + delay)


def _spent(outcome: Outcome, rules: Rules, now: float) -> Health:
    rest = min(
        rules.longest_park,
        math.inf if outcome.retry_after is None else outcome.retry_after,
        math.inf if outcome.watched else TOP_UP_PROBE_SECONDS,
    )
    return Health("quota", outcome.detail, now, now + rest)


def _failed(health: Health, outcome: Outcome, rules: Rules, now: float) -> Health:
    if not health.needs_probe and health.failures + health.races_lost < rules.allowed_fails:
        return health
    return health._replace(
        cause="outage", detail=outcome.detail, since=now, until=now + rules.cooldown
    )
