"""Getting one answer from the pool's keys: make an attempt, record it, and fail over."""

import asyncio
import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Generic, Protocol, TypeVar

from searchpool.errors import RefusalError, SearchError
from searchpool.messages import Message, message_of, rewritten, without_queries
from searchpool.models import Attempt, AttemptCode, Bill, Cost, format_cost
from searchpool.pool.balancer import WHEN_HEALTHY, Balancer, Lease
from searchpool.pool.core import Pool
from searchpool.pool.failure import (
    TOKEN_SPENT,
    Obstacle,
    broken_attempts,
    explain_failure,
    obstacle,
    passed_on,
)
from searchpool.pool.hedging import HedgedCall
from searchpool.pool.keys import KeyGroup, PooledKey
from searchpool.pool.request import AttemptRecord, Request
from searchpool.pool.routing import Order
from searchpool.providers.base import (
    VIA_HEADER,
    AttemptError,
    Credential,
    HttpReply,
    HttpRequest,
    Price,
    as_attempt_error,
)
from searchpool.providers.replies import rate_hint
from searchpool.scheduling.health import Outcome, Owner

_SLOW_SHARE = 0.1
"""A failure is slow if it took this much of the time that the request has left."""
_OWNERS: dict[AttemptCode, Owner] = {
    AttemptCode.BAD_REQUEST: "request",
    AttemptCode.BAD_KEY: "key",
    AttemptCode.QUOTA_EXHAUSTED: "key",
    AttemptCode.RATE_LIMIT: "key",
}


class Priced(Protocol):
    @property
    def credits(self) -> float | None: ...

    @property
    def cost(self) -> Cost | None: ...


T = TypeVar("T", bound=Priced)


class VendorCall(ABC, Generic[T]):
    """A search or a reading of pages, in a form that can be sent to any group."""

    operation: ClassVar[str]
    hedged: ClassVar[bool] = False
    optional = False
    """The request can do without this answer."""
    logged_query: str | None = None

    @abstractmethod
    def price(self, group: KeyGroup) -> Price: ...

    def price_or_zero(self, group: KeyGroup) -> Price:
        try:
            return self.price(group)
        except Exception:  # An adapter's bug. The attempt will meet it too, and report it.
            return Price(0.0, None)

    @abstractmethod
    def build(self, group: KeyGroup, credential: Credential) -> HttpRequest: ...

    @abstractmethod
    def read(self, group: KeyGroup, reply: HttpReply) -> T:
        """Raises only `AttemptError`."""

    @abstractmethod
    def queries(self, group: KeyGroup) -> Sequence[str]:
        """What the caller asked for, which a vendor's error may quote."""

    def timeout(self, group: KeyGroup) -> float:
        return group.timeout

    def owner(self, error: AttemptError, group: KeyGroup) -> Owner:
        """Whose fault a failure is."""
        return _OWNERS.get(error.code, "provider")


class Failover(Generic[T]):
    def __init__(self, pool: Pool, request: Request, call: VendorCall[T], order: Order) -> None:
        self.attempts: list[Attempt] = []
        self._pool = pool
        self._transport = pool.transport
        self._request = request
        self._call = call
        self._balancer = Balancer(pool, request, call, order)
        self.groups = groups = self._balancer.groups
        self._failures: list[tuple[PooledKey, Outcome]] = []
        self._relayed_error: Exception | None = None
        has_choice = len(groups) > 1 or len(groups[0].keys) > 1
        self._hedges = call.hedged and groups[0].config.hedge and has_choice

    async def run(self) -> tuple[PooledKey, T]:
        """The first good answer, and its key. Run again, it leaves out the keys that failed."""
        hedged = HedgedCall(self._attempt, self._balancer, self._pool.health)
        while lease := await self._balancer.next_lease():
            if answer := await (hedged.run(lease) if self._hedges else self._attempt(lease)):
                key, _ = answer
                await self._answered_by(key)
                if key.group is not self.groups[0]:
                    self._note_broken_keys(self.passed_over(key))
                return answer
        raise self._failure()

    async def try_key(self, key: PooledKey) -> Attempt:
        """One call with this very key."""
        lease = await self._balancer.insist_on(key)
        if held := self._balancer.held_back.get(key):
            raise explain_failure([held], ())
        if lease is None:
            raise self._failure()
        await self._attempt(lease)
        return self.attempts[-1]

    def leave_out(self, answered: KeyGroup) -> bool:
        """Leave a provider that has answered out of the next `run`. False if no other is left."""
        for group in self.groups:
            if group.name == answered.name or (group.in_chain and not answered.in_chain):
                self._balancer.candidates.drop(group)
        return bool(self._balancer.candidates.groups)

    def passed_over(self, key: PooledKey) -> Sequence[KeyGroup]:
        return self.groups[: self.groups.index(key.group)]

    def obstacles(self, groups: Sequence[KeyGroup]) -> list[Obstacle]:
        """What keeps each of these from serving this request."""
        now, held_back = self._balancer.now(), self._balancer.held_back
        return [obstacle(group, now, held_back) for group in groups]

    async def _attempt(self, lease: Lease) -> tuple[PooledKey, T] | None:
        """Make one call and record it. None if it failed."""
        call, key, caller = self._call, lease.key, self._request.caller
        started_at, expected, reply = self._balancer.now(), None, None
        # Learning when a call really leaves takes time, so do it only if a rate or cap needs that.
        # A call that is not traced is assumed to have left, and so to be billed.
        traced = bool(lease.departure or lease.reservation.budget.caps or caller.batch)
        seconds = min(call.timeout(key.group), self._balancer.time_left())
        try:
            price = call.price(key.group)
            sending = call.build(key.group, key.credential)
            if key.group.provider.relays:
                via = ",".join((*caller.via, key.group.pool_id))
                sending.headers = {**sending.headers, VIA_HEADER: via}
            sending.on_sent = lease.note_sent if traced else None
            expected = Bill(key.group.name, key.id, price.credits, key.cost(price))
            self._pool.stats.count_bill(caller.name, expected, started_at, lease.reservation.paid)
            self._pool.save_spend_soon()
            reply = await key.send(self._transport, sending, seconds)
            value = call.read(key.group, reply)
        except Exception as raised:
            error = as_attempt_error(raised, billed=reply is not None and reply.status == 200)
            self._relayed_error, hint = error.passed_on, reply and rate_hint(reply)
            outcome = Outcome(
                error.code,
                started_at,
                key.redact(message_of(error)),
                error.retry_after,
                key_only=error.key_only,
                owner=self._owner(key.group, error, seconds),
                rate=hint.per_second if hint else None,
            )
            self._steer_away(lease, error, outcome)
            billed = error.billed and (lease.sent or not traced)
            await self._record(lease, outcome, expected, billed=billed)
            return None
        except asyncio.CancelledError:
            outcome = Outcome(AttemptCode.CANCELLED, started_at)
            if lease.outraced:
                cause = Message("outraced")
                outcome = outcome._replace(detail=cause, outraced=True, owner="provider")
            await self._record(lease, outcome, expected, billed=lease.sent or not traced)
            raise
        hint = rate_hint(reply)
        outcome = Outcome(AttemptCode.OK, started_at, retry_after=hint.wait if hint else None)
        await self._record(lease, outcome, expected, billed=True, value=value)
        return key, value

    def _owner(self, group: KeyGroup, error: AttemptError, seconds: float) -> Owner:
        fair_time = min(self._call.timeout(group), self._request.seconds / 2)
        if error.code is AttemptCode.TIMEOUT and seconds < fair_time:
            return "request"  # The request's deadline left the call too little time.
        if error.request_only:
            return "request"
        return "process" if error.local else self._call.owner(error, group)

    def _steer_away(self, lease: Lease, error: AttemptError, outcome: Outcome) -> None:
        """Tell the balancer what this failure means for the request's next attempt."""
        key, balancer, candidates = lease.key, self._balancer, self._balancer.candidates
        failed_probe = outcome.owner == "provider" and key.group.health_record in lease.claims
        slow = balancer.clock() - lease.began > balancer.time_left() * _SLOW_SHARE
        # Another pool fails over by itself, so asking it with a second token would not help.
        relayed = key.group.provider.relays and not error.unreachable
        if error.code is AttemptCode.RATE_LIMIT:
            candidates.allow_retry(key, WHEN_HEALTHY)
        elif error.unreachable:
            candidates.allow_retry(key, balancer.now() + key.group.rules.retry_after_fallback)
        if outcome.owner == "key":
            candidates.not_providers_fault(key.group)
        elif error.code is AttemptCode.BAD_REQUEST or error.local or failed_probe or relayed:
            candidates.drop(key.group)
        elif error.code is AttemptCode.TIMEOUT or slow:
            candidates.avoid(key, balancer.now())

    async def _record(
        self,
        lease: Lease,
        outcome: Outcome,
        expected: Bill | None,
        *,
        billed: bool,
        value: T | None = None,
    ) -> None:
        """Settle what the call cost, count it, and learn from how it ended."""
        pool, call, key, caller = self._pool, self._call, lease.key, self._request.caller
        reserved, cause, query_hash = lease.reservation.price, outcome.detail, 0
        credits = reserved.credits if billed else 0.0
        if value and value.credits is not None:
            credits = value.credits
        price = Price(credits, reserved.per_credit, value.cost if value else None)
        if cause:  # The record is stored and shown to other callers, so it must not quote a query.
            queries = call.queries(key.group)
            query_hash = zlib.crc32(ascii(queries).encode()) & 0xFFFF
            unquoted = partial(without_queries, queries=queries)
            outcome = outcome._replace(detail=rewritten(cause, unquoted))
        record = AttemptRecord(
            operation=call.operation,
            caller=caller.name,
            provider=key.group.name,
            key_id=key.id,
            outcome=outcome,
            seconds=self._request.clock() - lease.began,
            hedge=lease.hedge,
            provider_probe=key.group.health_record in lease.claims,
            query_hash=query_hash,
            credits=credits,
            cost=key.cost(price),
            logged_query=call.logged_query,
        )
        self.attempts.append(record.as_attempt(cause))
        if outcome.owner == "provider":
            self._failures.append((key, outcome))

        pool.budgets.settle(lease.reservation, price)
        if caller.batch:
            caller.batch.settle(reserved.credits, credits)
            caller.batch.tally[key.group.name].add(credits, record.cost, answered=value is not None)
        if (bill := record.bill) != expected:
            paid = lease.reservation.paid
            pool.stats.count_bill(caller.name, bill, outcome.started_at, paid)
            if expected:
                pool.stats.count_bill(caller.name, expected, outcome.started_at, paid, times=-1)
        pool.stats.attempted(self._request, record)
        pool.health.note(key, record)
        pool.flush_soon()
        if outcome.code is AttemptCode.OK and not (lease.claims or lease.reservation.budget.caps):
            await pool.health.judge(key, record)
        else:  # A caller who gives up now must not leave a refund or a probe's claim behind.
            await asyncio.shield(pool.in_background(self._end_lease(lease, record)))

    async def _end_lease(self, lease: Lease, record: AttemptRecord) -> None:
        await self._pool.health.judge(lease.key, record)
        for name, claim in lease.claims.items():
            await self._pool.health.end_probe(name, claim)
        if record.credits != lease.reservation.price.credits:
            await lease.reservation.budget.save()

    async def _answered_by(self, key: PooledKey) -> None:
        """The provider works, so the other keys of it that failed this request are to blame."""
        candidates = self._balancer.candidates
        candidates.tried.discard(key.fingerprint)
        candidates.not_providers_fault(key.group)
        while self._failures:
            failed, outcome = self._failures.pop()
            if failed.group is key.group and failed is not key:
                await self._pool.health.outdone(failed, outcome)

    def _note_broken_keys(self, passed_over: Sequence[KeyGroup]) -> None:
        self.attempts[:0] = [a for a in broken_attempts(passed_over) if a not in self.attempts]

    def _failure(self) -> SearchError:
        self._note_broken_keys(self.groups)
        only_relays = all(group.provider.relays for group in self.groups if group.keys)
        if only_relays and isinstance(self._relayed_error, SearchError):
            return passed_on(self._relayed_error, self.attempts)
        now, waiting = self._balancer.now(), self._balancer.candidates.too_far_off
        obstacles, caller = self.obstacles(self.groups), self._request.caller
        if not self.attempts and all(each.trouble is TOKEN_SPENT for each in obstacles):
            cap, wait_ms = format_cost(caller.monthly_cost or {}), obstacles[0].seconds * 1000
            why = Message("token_cost", name=caller.name, cap=cap)
            return RefusalError(429, why, reason="quota", retry_after_ms=math.ceil(wait_ms))
        return explain_failure(
            obstacles,
            self.attempts,
            free_in=waiting.at - now if waiting else None,
            out_of_time=self._balancer.time_left() <= 0,
        )
