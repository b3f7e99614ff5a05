"""Getting one answer from the pool's keys: make an attempt, record it, and fail over."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Generic, Protocol, TypeVar

from searchpool.errors import SearchError
from searchpool.messages import Message, message_of, rewritten
from searchpool.model import Attempt, AttemptCode
from searchpool.pool.balancer import Balancer, Lease
from searchpool.pool.caller import Caller
from searchpool.pool.failure import broken_attempts, explain_failure
from searchpool.pool.hedging import HedgedCall
from searchpool.pool.keys import KeyGroup, PooledKey
from searchpool.pool.latency import Latencies
from searchpool.pool.recorder import Recorder
from searchpool.pool.records import AttemptRecord
from searchpool.providers.base import Credential
from searchpool.redact import without_queries
from searchpool.scheduling.health import Outcome, Owner, retry_delay
from searchpool.state.timeout import one_search
from searchpool.transport import Transport
from searchpool.wire import AttemptError, HttpReply, HttpRequest

_MAYBE_BILLED = (AttemptCode.OK, AttemptCode.TIMEOUT, AttemptCode.CANCELLED)


class Priced(Protocol):
    @property
    def credits(self) -> float | None: ...

    @property
    def dollars(self) -> float | None: ...


T = TypeVar("T", bound=Priced)


class VendorCall(ABC, Generic[T]):
    """What an operation asks of whichever group's turn it is."""

    operation: ClassVar[str]
    hedged: ClassVar[bool] = False
    logged_query: str | None = None

    @abstractmethod
    def price(self, group: KeyGroup) -> float:
        """In the vendor's credits."""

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

    def owner(self, error: AttemptError) -> Owner:
        """Whose fault a failure is."""
        return "request" if error.code is AttemptCode.BAD_REQUEST else "key"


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
                    self._balancer.tried.discard(key.fingerprint)
                    if key.group is not self.groups[0]:
                        self._note_broken_keys(self.passed_over(key))
                    return answer
        raise self._failure()

    async def try_key(self, key: PooledKey) -> Attempt:
        """One call with this very key."""
        lease = await self._balancer.insist_on(key)
        if lease is None:
            raise self._failure()
        await self._attempt(lease)
        return self.attempts[-1]

    def passed_over(self, key: PooledKey) -> Sequence[KeyGroup]:
        return self.groups[: self.groups.index(key.group)]

    async def _attempt(self, lease: Lease) -> tuple[PooledKey, T] | None:
        call, key, started_at = self._call, lease.key, self._balancer.now()
        try:
            request = call.build(key.group, key.credential)
            request.on_sent = lease.note_sent if lease.departure else None
            seconds = min(call.timeout(key.group), self._balancer.deadline.left)
            reply = await key.send(self._transport, request, seconds)
            value = call.read(key.group, reply)
        except AttemptError as error:
            self._steer_away(key, error)
            outcome = Outcome(
                error.code,
                started_at,
                key.redact(message_of(error)),
                error.retry_after,
                lease.probe,
                key_only=error.key_only,
                owner=call.owner(error),
            )
            await self._emit(lease, outcome)
            return None
        except asyncio.CancelledError:
            cause = Message("outraced") if lease.outraced else ""
            code = AttemptCode.CANCELLED
            outcome = Outcome(code, started_at, cause, None, lease.probe, lease.outraced)
            await self._emit(lease, outcome)
            raise
        outcome = Outcome(AttemptCode.OK, started_at, probe=lease.probe)
        await self._emit(lease, outcome, value, len(reply.body))
        return key, value

    def _steer_away(self, key: PooledKey, error: AttemptError) -> None:
        if error.code is AttemptCode.BAD_REQUEST:
            self._balancer.drop(key.group)
        elif error.code is AttemptCode.TIMEOUT:
            self._balancer.demote(key.group)
        elif error.code is AttemptCode.RATE_LIMIT or error.unreachable:
            self._balancer.allow_retry(key, retry_delay(error.retry_after, key.group.rules))

    async def _emit(
        self, lease: Lease, outcome: Outcome, value: T | None = None, size: int = 0
    ) -> None:
        call, key, cause = self._call, lease.key, outcome.detail
        if value and value.credits is not None:
            credits = value.credits
        else:
            credits = call.price(key.group) if outcome.code in _MAYBE_BILLED else 0.0
        if budget := self._caller.budget:
            budget.settle(call.price(key.group), credits)
        if cause:  # The record is stored, and shown to other callers.
            unquoted = partial(without_queries, queries=call.queries(key.group))
            outcome = outcome._replace(detail=rewritten(cause, unquoted))
        record = AttemptRecord(
            operation=call.operation,
            caller=self._caller.name,
            provider=key.group.name,
            key_id=key.id,
            fingerprint=key.fingerprint,
            account=key.account.name,
            outcome=outcome,
            seconds=self._clock() - lease.began,
            hedge=lease.hedge,
            credits=credits,
            prepaid=lease.prepaid,
            dollars=(value and value.dollars) or 0.0,
            reply_bytes=size,
            logged_query=call.logged_query,
        )
        self.attempts.append(
            Attempt(
                provider=record.provider,
                key_id=key.id,
                code=outcome.code,
                ms=record.ms,
                message=cause or None,
                credits=credits,
                cause=cause,
                record=record,
            )
        )
        await self._recorder.add(key, record)

    def _note_broken_keys(self, passed_over: Sequence[KeyGroup]) -> None:
        self.attempts[:0] = [a for a in broken_attempts(passed_over) if a not in self.attempts]

    def _failure(self) -> SearchError:
        self._note_broken_keys(self.groups)
        now, waiting = self._balancer.now(), self._balancer.too_far_off
        return explain_failure(
            self.groups,
            self.attempts,
            now,
            free_in=waiting.at - now if waiting else None,
            out_of_time=self._balancer.deadline.left <= 0,
        )
