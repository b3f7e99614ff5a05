"""How a key or a provider is doing: its health after each outcome, and its usual latency.

    evidence                                   what rests       for
    the vendor's 429                           the account      Retry-After, or a growing guess
    its "spent"                                the account      until the reset, or the next probe
    its "bad key"                              the key          three times as long as it has lasted
    failures in a row, and another key has     the key          as long as it has lasted
      answered one of the same requests
    failures of several requests on several    the provider     as long as it has lasted
      keys, with no answer between

A rest ends with one probe, which is a real search. The probe holds a claim that expires, so a
process that dies blocks nobody. A request that has nowhere else to go may probe from `retry_at`.
"""

import json
import math
from typing import Literal, NamedTuple, Self

from searchpool.messages import Message, from_data, to_data
from searchpool.models import AttemptCode
from searchpool.scheduling.rate import CLOCK_SLACK

Cause = Literal["rate_limit", "quota", "bad_key", "outage"]
Owner = Literal["request", "key", "provider", "process"]
"""Whose fault a failure is taken to be. A 5xx is the provider's until another key answers."""

OWN_TROUBLES = ("bad_key", "quota", "outage")
TOP_UP_PROBE_SECONDS = 3600.0
BAD_KEY_PROBE_SECONDS = 6 * 3600.0
LONGEST_RETRY_AFTER = 3600.0
LONGEST_OUTAGE_COOLDOWNS = 10
SLOW_PROBE_SECONDS = 5.0

_BAD_KEY_RETRY = 2.0
_OUTAGE_RETRY = 1.0
_RATE_LIMIT_AGES = (1, 2, 3, 4, 5, 7, 10, 13, 16, 20, 25, 30, 40, 50, 60)
"""How long after a first 429 to try again, if the vendor does not say. Windows are round."""

HEDGES_PER_CALL = 0.05
SHORTEST_HEDGE_DELAY = 0.2
"""Below this, a delay is more likely this machine's than the vendor's, and nobody feels it."""

_SAMPLES_NEEDED = 5
_SAMPLES_REMEMBERED = 16
_MOST_HEDGES_SAVED = 10.0


class Outcome(NamedTuple):
    code: AttemptCode
    started_at: float
    detail: str = ""
    retry_after: float | None = None
    """Seconds until the rate limit ends or the quota resets, if known. An answer may say too."""
    outraced: bool = False
    """Cancelled because a call that started later answered first."""
    watched: bool = False
    """No probe need look for a top-up: a usage endpoint will tell of it, or there can be none."""
    key_only: bool = False
    """The limit or quota is this key's own, so the rest of its account may go on."""
    owner: Owner | None = None
    rate: float | None = None
    """Calls a second, if a 429's headers state the limit."""


class Health(NamedTuple):
    cause: Cause | None = None
    detail: str = ""
    since: float = 0.0
    """When the rest began, or its latest probe failed."""
    until: float = 0.0
    retry_at: float = 0.0
    """When it may be probed if nothing else can serve."""
    probing_until: float = 0.0
    failures: int = 0
    probed_at: float = 0.0
    began: float = 0.0
    """When the first of these rests in a row began."""
    outdone: bool = False
    """Another key has answered a request that this one failed."""
    told: bool = False
    """The vendor sent Retry-After."""
    rate: float | None = None
    requests: tuple[int, ...] = ()
    """For a provider: short hashes of the requests that have failed since its last answer."""
    keys: tuple[str, ...] = ()
    """For a provider: short hashes of the first two keys on which those requests failed."""

    @classmethod
    def decode(cls, text: str) -> "Health":
        if not text:
            return HEALTHY
        fields = json.loads(text)
        fields["detail"] = from_data(fields.get("detail_data"), fields.get("detail", ""))
        fields |= {name: tuple(fields.get(name, ())) for name in ("requests", "keys")}
        return cls(**{name: fields[name] for name in cls._fields if name in fields})

    def encode(self) -> str:
        data = {"detail_data": to_data(self.detail)} if isinstance(self.detail, Message) else {}
        return "" if self == HEALTHY else json.dumps(self._asdict() | data)

    @property
    def usable_at(self) -> float:
        return max(self.until, self.probing_until)

    def is_probed(self, now: float, *, last_resort: bool) -> bool:
        """A request with nowhere else to go does not wait out a probe that is slow, or dead."""
        overdue = last_resort and now - self.probed_at >= SLOW_PROBE_SECONDS
        return self.probing_until > now and not overdue

    def seen_at(self, now: float) -> "Health":
        """This state, unless it has run out or the clock has jumped back past it."""
        from_the_future = max(self.since, self.probed_at) > now + CLOCK_SLACK
        if from_the_future or (self.cause == "rate_limit" and self.until <= now):
            return HEALTHY
        return self

    def after_figures(self, checked_at: float, *, has_credit: bool) -> "Health":
        """Once the vendor has given the key's usage figures, asked for at `checked_at`."""
        cleared = self.cause == "bad_key" or (self.cause == "quota" and has_credit)
        return HEALTHY if cleared and self.since <= checked_at else self

    def after_last_call(self, answer: Outcome, now: float) -> "Health":
        """Once an answer's headers say that no call is left for its `retry_after` seconds."""
        free_at = answer.started_at + (answer.retry_after or 0)
        if self.cause or free_at <= now:
            return self
        return Health("rate_limit", Message("no_calls_left"), now, free_at, free_at)

    def run_began(self, cause: Cause, now: float) -> float:
        """What `began` will be if it next rests for `cause`."""
        return (self.began or self.since) if self.cause == cause else now

    def not_before(self, moment: float) -> "Health":
        return self._replace(until=max(self.until, moment), retry_at=max(self.retry_at, moment))


HEALTHY = Health()


class Rules(NamedTuple):
    """How health follows from outcomes, under the user's settings. Those are in seconds."""

    allowed_fails: int
    cooldown: float
    retry_after_fallback: float
    longest_park: float

    def after(self, health: Health, outcome: Outcome, now: float) -> Health:
        """A key's state once a call with it has ended in `outcome`."""
        old_news = health.cause is not None and outcome.started_at < health.since
        match outcome.code:
            case AttemptCode.OK if health.cause == "bad_key" or not old_news:
                return HEALTHY
            case AttemptCode.BAD_KEY if not (old_news and health.cause == "bad_key"):
                return self._refused(health, outcome, now)
            case AttemptCode.QUOTA_EXHAUSTED:
                return self._spent(outcome, now)
            case _ if old_news:  # The call set out before the key was rested.
                return health
            case AttemptCode.RATE_LIMIT:
                return self._rate_limited(health, outcome, now)
            case _ if outcome.owner == "provider":
                return self._judged(health._replace(failures=health.failures + 1), outcome, now)
        return health

    def after_sibling(self, health: Health, outcome: Outcome, now: float) -> Health:
        """A key's state once another key has found their account rate-limited or spent."""
        match outcome.code:
            case AttemptCode.QUOTA_EXHAUSTED if health.cause == "bad_key":
                return health
            case AttemptCode.RATE_LIMIT if health.cause in OWN_TROUBLES:
                # Keep the key's own trouble, but make its probe wait until the 429 is over.
                return health.not_before(self._rate_limited(HEALTHY, outcome, now).retry_at)
        return self.after(health, outcome, now)

    def after_outdone(self, health: Health, failure: Outcome, now: float) -> Health:
        """A key's state once another key has answered the request on which it had that failure."""
        if not health.failures or health.cause == "outage":
            return health
        return self._judged(health._replace(outdone=True), failure, now)

    def provider_after(
        self,
        breaker: Health,
        failure: Outcome,
        now: float,
        *,
        request: int,
        key: str,
        only_key: bool,
        probe: bool,
    ) -> Health:
        """A provider's circuit breaker after one more failure. Any answer closes it.

        `request` and `key` are short hashes. With `only_key`, no other key could have been tried.
        """
        if breaker.cause:
            return self._failing(breaker, failure, now) if probe else breaker
        requests = tuple(dict.fromkeys((*breaker.requests, request)))[: self.allowed_fails]
        keys = tuple(dict.fromkeys((*breaker.keys, key)))[:2]
        if len(requests) < self.allowed_fails or not (len(keys) > 1 or only_key):
            return Health(requests=requests, keys=keys)
        return self._failing(breaker, failure, now)

    def _failing(self, health: Health, outcome: Outcome, now: float) -> Health:
        began = health.run_began("outage", now)
        rest = min(max(now - began, self.cooldown), LONGEST_OUTAGE_COOLDOWNS * self.cooldown)
        retry = min((now - began) / 4, _OUTAGE_RETRY)
        detail = outcome.detail
        if outcome.outraced:  # It may only have become slower, which more calls will teach.
            detail, rest = Message("stalling"), self.cooldown
        failing = Health("outage", detail, now, now + rest, now + retry, began=began)
        return failing._replace(failures=health.failures).not_before(health.retry_at)

    def _judged(self, health: Health, outcome: Outcome, now: float) -> Health:
        guilty = health.outdone and health.failures >= self.allowed_fails
        return self._failing(health, outcome, now) if guilty or health.cause == "outage" else health

    def _rate_limited(self, health: Health, outcome: Outcome, now: float) -> Health:
        began = health.run_began("rate_limit", now)
        age = now - began
        if outcome.retry_after is not None:
            delay = min(max(outcome.retry_after, min(age, 1)), LONGEST_RETRY_AFTER)
            until = now + max(self.cooldown, delay)
        else:
            next_age = next((each for each in _RATE_LIMIT_AGES if each > age), age + self.cooldown)
            delay = next_age - age if age else self.retry_after_fallback
            until = now + max(self.cooldown, delay + 1)  # So that a guess always ends in a probe.
        limited = Health("rate_limit", outcome.detail, now, until, now + delay, began=began)
        return limited._replace(told=outcome.retry_after is not None, rate=outcome.rate)

    def _spent(self, outcome: Outcome, now: float) -> Health:
        rest = min(
            self.longest_park,
            math.inf if outcome.retry_after is None else outcome.retry_after,
            math.inf if outcome.watched else TOP_UP_PROBE_SECONDS,
        )
        return Health("quota", outcome.detail, now, now + rest)

    def _refused(self, health: Health, outcome: Outcome, now: float) -> Health:
        began = health.run_began("bad_key", now)
        rest = min(max(3 * (now - began), self.cooldown, _BAD_KEY_RETRY), BAD_KEY_PROBE_SECONDS)
        retry = min(max((now - began) / 4, _BAD_KEY_RETRY), rest)
        refused = Health("bad_key", outcome.detail, now, now + rest, now + retry, began=began)
        return refused.not_before(health.retry_at)


class Latency(NamedTuple):
    """How long a provider usually takes, and so when a hedge is worth its price."""

    mean: float = 0.0
    deviation: float = 0.0
    samples: float = 0
    hedges: float = _MOST_HEDGES_SAVED / 2
    """How many may be made. Each call earns `HEDGES_PER_CALL`; the first few find a hung key."""

    @classmethod
    def decode(cls, text: str) -> Self:
        return cls(*map(float, text.split()))

    def encode(self) -> str:
        return " ".join(map(repr, self))

    @property
    def hedge_delay(self) -> float | None:
        """The seconds after which a call is unusually slow, once that is known."""
        if self.samples < _SAMPLES_NEEDED:
            return None
        return max(SHORTEST_HEDGE_DELAY, 1.5 * self.mean, self.mean + 4 * self.deviation)

    def after_call(self, seconds: float) -> "Latency":
        if hedge_delay := self.hedge_delay:
            # Limit a stall's weight, or the next stall would not be hedged.
            seconds = min(seconds, 2 * hedge_delay)
        samples = min(self.samples + 1, _SAMPLES_REMEMBERED)
        error = seconds - self.mean
        spread = abs(error) if self.samples else 0.0
        return Latency(
            self.mean + error / samples,
            self.deviation + (spread - self.deviation) / samples,
            samples,
            min(self.hedges + HEDGES_PER_CALL, _MOST_HEDGES_SAVED),
        )

    def after_hedge(self) -> "Latency":
        return self._replace(hedges=self.hedges - 1)
