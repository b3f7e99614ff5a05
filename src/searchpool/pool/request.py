"""One request to the pool: who asks, and the record of each call made for it."""

from collections.abc import Sequence
from typing import NamedTuple

from searchpool.models import FREE, Attempt, AttemptCode, Bill, Cost, total
from searchpool.pool.budget import BatchBudget
from searchpool.scheduling.health import Outcome


class Caller(NamedTuple):
    name: str
    """A client token's name, or else the shell's."""
    token_id: str | None = None
    """Requests are counted under this, and held to the token's two caps."""
    rpm: int | None = None
    monthly_budget: int | None = None
    budget: BatchBudget | None = None
    """That of the batch to which the request belongs."""
    via: tuple[str, ...] = ()
    """The ids of the other pools that the request has passed through."""


class AttemptRecord(NamedTuple):
    operation: str
    caller: str
    provider: str
    key_id: str
    fingerprint: str
    outcome: Outcome
    """When the call started, how it ended, and whose fault that was. It quotes no query."""
    seconds: float
    hedge: bool = False
    provider_probe: bool = False
    request: int = 0
    """For a failure, 16 bits that tell requests apart and are too few to give a query away."""
    credits: float = 0.0
    """What the call is taken to have cost, in the unit of the vendor's quota."""
    dollars: float = 0.0
    """The vendor's own figure, which a key's status shows."""
    cost: Cost | None = FREE
    """None if the price is unknown."""
    logged_query: str | None = None
    """For the log alone, and only with `log_queries`."""

    @property
    def ms(self) -> int:
        return round(self.seconds * 1000)

    @property
    def bill(self) -> Bill:
        return Bill(self.provider, self.key_id, self.credits, self.cost)

    def as_attempt(self, cause: str, code: AttemptCode | None = None) -> Attempt:
        """For the caller, whose `cause` may quote the query."""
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

    @property
    def log_line(self) -> str:
        line = (
            f"{self.provider} {self.key_id} {self.outcome.code} {self.ms} ms client={self.caller}"
        )
        for text in self.outcome.detail, self.logged_query:
            if text:  # Quoted, so that a vendor's or a user's text cannot forge a line.
                line += f" {text!r}"
        return line


def paid(attempts: Sequence[Attempt]) -> Cost | None:
    """A result's `cost`."""
    costs = [attempt.record.cost for attempt in attempts if attempt.record]
    return (costs[0] if len(costs) == 1 else total(costs)) or None
