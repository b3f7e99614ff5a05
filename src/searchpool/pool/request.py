"""One request to the pool: who asks, by when, and the calls that were made for it."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from searchpool.messages import Message
from searchpool.models import FREE, Attempt, AttemptCode, Bill, Cost, total
from searchpool.query.blocking import is_within
from searchpool.scheduling.health import Outcome

if TYPE_CHECKING:
    from searchpool.config.tokens import Token
    from searchpool.pool.budgets import BatchBudget
    from searchpool.pool.keys import KeySet

Operation = Literal["search", "fetch", "test", "request"]
"""A plain `request` was refused before it was known to be a search or a fetch."""


class Caller(NamedTuple):
    name: str
    """The name of a client's token, or else of the program that asks, such as `cli`."""
    token_id: str | None = None
    """If set, requests are counted under this id and held to the caps below."""
    rpm: int | None = None
    monthly_budget: int | None = None
    monthly_cost: Mapping[str, float] | None = None
    providers: frozenset[str] | None = None
    """The only ones that it may use."""
    blocked: frozenset[str] = frozenset()
    """The domains that it may not see."""
    batch: "BatchBudget | None" = None
    """Set if the request is one of a batch."""
    via: tuple[str, ...] = ()
    """The ids of the other pools that the request has passed through."""
    direct: bool = True
    """Whether the caller may have pages read from this machine."""
    one_host: bool = False
    """Whether a redirect to another host goes back to the caller, to be checked by its rules."""

    @classmethod
    def of(cls, token: "Token") -> Self:
        caps = token.rpm, token.monthly_budget, token.monthly_cost
        return cls(token.name, token.id, *caps, *token.rules)

    def may_use(self, provider: str) -> bool:
        return self.providers is None or provider in self.providers


class AttemptRecord(NamedTuple):
    """One call to a vendor, once it has ended. It is plain data, and holds no secret."""

    operation: str
    caller: str
    provider: str
    key_id: str
    outcome: Outcome
    """When the call started, how it ended, and whose fault that was. It quotes no query."""
    seconds: float
    hedge: bool = False
    provider_probe: bool = False
    query_hash: int = 0
    """For a failure: 16 bits, which tell queries apart but are too few to give one away."""
    credits: float = 0.0
    """What the call is taken to have cost, in the unit of the vendor's quota."""
    cost: Cost | None = FREE
    """None if the price is unknown."""
    logged_query: str | None = None
    """The query, if `log_queries` is on. Only the log reads it."""

    @property
    def ms(self) -> int:
        return round(self.seconds * 1000)

    @property
    def bill(self) -> Bill:
        return Bill(self.provider, self.key_id, self.credits, self.cost)

    @property
    def log_line(self) -> str:
        line = (
            f"{self.provider} {self.key_id} {self.outcome.code} {self.ms} ms client={self.caller}"
        )
        for text in self.outcome.detail, self.logged_query:
            if text:  # Quoted, so that a vendor's or a user's text cannot forge a line.
                line += f" {text!r}"
        return line

    def as_attempt(self, cause: str, code: AttemptCode | None = None) -> Attempt:
        """The attempt as its own caller sees it, so `cause` may quote the query."""
        return Attempt(
            provider=self.provider,
            key_id=self.key_id,
            code=code or self.outcome.code,
            ms=self.ms,
            message=cause or None,
            credits=self.credits,
            cause=cause,
            record=self,
        )


@dataclass(slots=True, eq=False)
class Request:
    operation: Operation
    caller: Caller
    keys: "KeySet"
    """The keys and settings of the moment when it began. A later edit does not affect it."""
    began_at: float
    """In epoch seconds."""
    clock: Callable[[], float]
    """The running clock, which never jumps. `deadline` is on this clock."""
    seconds: float = 0.0
    """The time allowed for all attempts together."""
    deadline: float = 0.0
    attempts: list[AttemptRecord] = field(default_factory=list)
    reuses: list[Sequence[Bill]] = field(default_factory=list)
    """For each answer that it took from the cache, what that answer had cost."""
    valid_today_only: bool = False
    """The answer depends on today's date, so it is not cached past midnight."""
    ended_at: float = 0.0
    result: object = None
    """What it raised, or what a fetch or a key test returned."""

    @property
    def today(self) -> datetime.date:
        return datetime.date.fromtimestamp(self.began_at)

    @property
    def blocked(self) -> frozenset[str]:
        """The domains that the settings or the caller's token block."""
        return self.keys.blocked | self.caller.blocked

    def why_blocked(self, url: str) -> Message | None:
        """The rule that keeps this URL from the caller, if one does."""
        if is_within(self.keys.blocked, url):
            return Message("blocked_for_all")
        if is_within(self.caller.blocked, url):
            return Message("blocked_for_token", name=self.caller.name)
        return None

    @property
    def is_cached(self) -> bool:
        """For a search, whatever became of the pages that were read with it."""
        return not any(attempt.operation == "search" for attempt in self.attempts)

    def start_deadline(self, seconds: float) -> None:
        self.seconds, self.deadline = seconds, self.clock() + seconds

    def time_left(self) -> float:
        return self.deadline - self.clock()


def paid(attempts: Sequence[Attempt]) -> Cost | None:
    """What these attempts cost together, as a result's `cost`."""
    costs = [attempt.record.cost for attempt in attempts if attempt.record]
    return (costs[0] if len(costs) == 1 else total(costs)) or None
