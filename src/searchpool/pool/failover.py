"""Getting one answer from the pool's keys: make an attempt, record it, and fail over."""

import asyncio
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Generic, Protocol, TypeVar

from searchpool.config.schema import Config
from searchpool.errors import SearchError
from searchpool.messages import Message, message_of, rewritten, without_queries
from searchpool.models import Attempt, AttemptCode, Bill, Cost
from searchpool.pool.balancer import Balancer, Lease
from searchpool.pool.failure import (
    Obstacle,
    allowance_obstacle,
    broken_attempts,
    explain_failure,
    obstacle,
    passed_on,
)
from searchpool.pool.hedging import HedgedCall
from searchpool.pool.keys import KeyGroup, PooledKey
from searchpool.pool.latency import Latencies
from searchpool.pool.recorder import Recorder
from searchpool.pool.request import AttemptRecord, Caller
from searchpool.providers.base import (
    VIA_HEADER,
    AttemptError,
    Credential,
    HttpReply,
    HttpRequest,
    as_attempt_error,
)
from searchpool.providers.replies import rate_hint
from searchpool.scheduling.health import Outcome, Owner
from searchpool.state.store import one_search
from searchpool.transport import Transport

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
    """What an operation asks of whichever group's turn it is."""

    operation: ClassVar[str]
    hedged: ClassVar[bool] = False
    optional = False
    """The operation can do without this answer."""
    logged_query: str | None = None

    @abstractmethod
    def price(self, group: KeyGroup) -> float:
        """In the vendor's credits."""

    def credit_price(self, group: KeyGroup) -> float | None:
        """The list price of each of those credits."""
        return group.provider.credit_price()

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

    def deadline(self, config: Config) -> float:
        """The seconds for all attempts together."""
        return config.deadline_ms / 1000

    def owner(self, error: AttemptError, group: KeyGroup) -> Owner:
        """Whose fault a failure is."""
        return _OWNERS.get(error.code, "provider")


class Failover(Generic[T]):
    def __init__(
        self,
        call: VendorCall[T],
        caller: Caller,
        balancer: Balancer,
        transport: Transport,
        latencies: Latencies,
        recorder: Recorder,
    ) -> None:
        self.attempts: list[Attempt] = []
        self.groups = groups = balancer.groups
        self._call = call
        self._caller = caller
        self._balancer = balancer
        self._transport = transport
        self._latencies = latencies
        self._recorder = recorder
        self._clock = balancer.clock
        self._failures: list[tuple[PooledKey, Outcome]] = []
        self._passed_on: Exception | None = None
        has_choice = len(groups) > 1 or len(groups[0].keys) > 1
        self._hedges = call.hedged and groups[0].config.hedge and has_choice

    @property
    def hedge_delay(self) -> float | None:
        """That of the first group, once it is learned."""
        return self._latencies.of(self.groups[0]).hedge_delay

    async def run(self) -> tuple[PooledKey, T]:
        """The first good answer, and its key. Run again, it leaves out the keys that failed."""
        hedged = HedgedCall(self._attempt, self._balancer, self._latencies)
        with one_search():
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
        if key in (held_back := self._balancer.held_back):
            now = self._balancer.now()
            raise explain_failure([allowance_obstacle(key, now, held_back[key])], ())
        if lease is None:
            raise self._failure()
        await self._attempt(lease)
        return self.attempts[-1]

    def leave_out(self, provider: str) -> bool:
        """From the next `run`. Says whether another provider is left."""
        for group in self.groups:
            if group.name == provider:
                self._balancer.candidates.drop(group)
        return bool(self._balancer.candidates.groups)

    def passed_over(self, key: PooledKey) -> Sequence[KeyGroup]:
        return self.groups[: self.groups.index(key.group)]

    def obstacles(self, groups: Sequence[KeyGroup]) -> list[Obstacle]:
        """What keeps each of these from serving this request."""
        now, held_back = self._balancer.now(), self._balancer.held_back
        return [obstacle(group, now, held_back) for group in groups]

    async def _attempt(self, lease: Lease) -> tuple[PooledKey, T] | None:
        call, key, started_at = self._call, lease.key, self._balancer.now()
        # Tracing takes time, so a call goes without unless its pace or a cap depends on it.
        traced, reply = bool(lease.departure or lease.charge or self._caller.budget), None
        seconds = min(call.timeout(key.group), self._balancer.deadline.left)
        try:
            lease.price = lease.price or call.price(key.group)
            request = call.build(key.group, key.credential)
            if key.group.provider.relays:
                via = ",".join((*self._caller.via, key.group.pool_id))
                request.headers = {**request.headers, VIA_HEADER: via}
            request.on_sent = lease.note_sent if traced else None
            cost = key.cost(lease.price, call.credit_price(key.group), None)
            expected = Bill(key.group.name, key.id, lease.price, cost)
            self._recorder.sending(lease, self._caller.name, expected, started_at)
            reply = await key.send(self._transport, request, seconds)
            value = call.read(key.group, reply)
        except Exception as raised:
            error = as_attempt_error(raised, billed=reply is not None and reply.status == 200)
            self._passed_on, hint = error.passed_on, reply and rate_hint(reply)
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
            await self._emit(lease, outcome, error.billed and (lease.sent or not traced))
            return None
        except asyncio.CancelledError:
            outcome = Outcome(AttemptCode.CANCELLED, started_at)
            if lease.outraced:
                cause = Message("outraced")
                outcome = outcome._replace(detail=cause, outraced=True, owner="provider")
            await self._emit(lease, outcome, lease.sent or not traced)
            raise
        hint = rate_hint(reply)
        outcome = Outcome(AttemptCode.OK, started_at, retry_after=hint.wait if hint else None)
        await self._emit(lease, outcome, True, value)
        return key, value

    def _owner(self, group: KeyGroup, error: AttemptError, seconds: float) -> Owner:
        fair_time = min(self._call.timeout(group), self._call.deadline(group.config) / 2)
        if error.code is AttemptCode.TIMEOUT and seconds < fair_time:
            return "request"  # Its deadline left the call too little.
        if error.request_only:
            return "request"
        return "process" if error.local else self._call.owner(error, group)

    def _steer_away(self, lease: Lease, error: AttemptError, outcome: Outcome) -> None:
        key, balancer, candidates = lease.key, self._balancer, self._balancer.candidates
        failed_probe = outcome.owner == "provider" and key.group.health_record in lease.claims
        slow = self._clock() - lease.began > balancer.deadline.left * _SLOW_SHARE
        # Another pool has tried all that it has, or is still at it, whichever token asks.
        relayed = key.group.provider.relays and not error.unreachable
        if error.code is AttemptCode.RATE_LIMIT:
            candidates.allow_retry(key, 0.0)  # The key's health says when.
        elif error.unreachable:
            candidates.allow_retry(key, balancer.now() + key.group.rules.retry_after_fallback)
        if outcome.owner == "key":
            candidates.cleared(key.group)
        elif error.code is AttemptCode.BAD_REQUEST or error.local or failed_probe or relayed:
            candidates.drop(key.group)
        elif error.code is AttemptCode.TIMEOUT or slow:
            candidates.avoid(key, balancer.now())

    async def _emit(
        self, lease: Lease, outcome: Outcome, billed: bool, value: T | None = None
    ) -> None:
        call, key, cause, request = self._call, lease.key, outcome.detail, 0
        credits = lease.price if billed else 0.0
        if value and value.credits is not None:
            credits = value.credits
        stated = value.cost if value else None
        cost = key.cost(credits, call.credit_price(key.group) if credits else None, stated)
        if budget := self._caller.budget:
            budget.settle(lease.price, credits)
            budget.tally[key.group.name].add(credits, cost, answered=value is not None)
        if cause:  # The record is stored, and shown to other callers.
            queries = call.queries(key.group)
            request = zlib.crc32(ascii(queries).encode()) & 0xFFFF
            unquoted = partial(without_queries, queries=queries)
            outcome = outcome._replace(detail=rewritten(cause, unquoted))
        if outcome.owner == "provider":
            self._failures.append((key, outcome))
        record = AttemptRecord(
            operation=call.operation,
            caller=self._caller.name,
            provider=key.group.name,
            key_id=key.id,
            fingerprint=key.fingerprint,
            outcome=outcome,
            seconds=self._clock() - lease.began,
            hedge=lease.hedge,
            provider_probe=key.group.health_record in lease.claims,
            request=request,
            credits=credits,
            dollars=stated.get("USD", 0.0) if stated else 0.0,
            cost=cost,
            logged_query=call.logged_query,
        )
        self.attempts.append(record.as_attempt(cause))
        await self._recorder.add(lease, record)

    async def _answered_by(self, key: PooledKey) -> None:
        """That shows the failures of its provider's other keys to be their own."""
        candidates = self._balancer.candidates
        candidates.tried.discard(key.fingerprint)
        candidates.cleared(key.group)
        while self._failures:
            failed, outcome = self._failures.pop()
            if failed.group is key.group and failed is not key:
                await self._recorder.outdone(failed, outcome)

    def _note_broken_keys(self, passed_over: Sequence[KeyGroup]) -> None:
        self.attempts[:0] = [a for a in broken_attempts(passed_over) if a not in self.attempts]

    def _failure(self) -> SearchError:
        self._note_broken_keys(self.groups)
        only_relays = all(group.provider.relays for group in self.groups if group.keys)
        if only_relays and isinstance(self._passed_on, SearchError):
            return passed_on(self._passed_on, self.attempts)
        now, waiting = self._balancer.now(), self._balancer.candidates.too_far_off
        return explain_failure(
            self.obstacles(self.groups),
            self.attempts,
            free_in=waiting.at - now if waiting else None,
            out_of_time=self._balancer.deadline.left <= 0,
        )
