"""One operation run over the pool's keys: attempt, hedge a stall, fail over, and keep the books."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from searchpool.errors import SearchError
from searchpool.model import Attempt, AttemptCode
from searchpool.pool.balancer import Balancer, Deadline, Lease
from searchpool.pool.commons import Commons
from searchpool.pool.failure import broken_attempts, explain_failure
from searchpool.pool.groups import KeyGroup, PooledKey
from searchpool.pool.keys import KeySet
from searchpool.pool.single_flight import cancel
from searchpool.providers.base import Credential
from searchpool.redact import without_queries
from searchpool.scheduling.health import Outcome, retry_delay
from searchpool.scheduling.latency import SHORTEST_HEDGE_DELAY
from searchpool.wire import AttemptError, HttpReply, HttpRequest

_MAYBE_BILLED = (AttemptCode.OK, AttemptCode.TIMEOUT, AttemptCode.CANCELLED)


class Priced(Protocol):
    @property
    def credits(self) -> float | None: ...

    @property
    def dollars(self) -> float | None: ...


T = TypeVar("T", bound=Priced)
T_co = TypeVar("T_co", bound=Priced, covariant=True)


class Operation(Protocol[T_co]):
    """What to ask of whichever group's turn it is."""

    timed: bool
    """Whether the calls are ordinary searches, from which a group's latency can be learned."""
    logged_query: str | None

    def cost(self, group: KeyGroup) -> float: ...

    def queries(self, group: KeyGroup) -> Sequence[str]:
        """What the caller asked for, which a vendor's error may quote."""

    def request(self, group: KeyGroup, credential: Credential) -> HttpRequest: ...

    def read(self, group: KeyGroup, reply: HttpReply) -> T_co: ...


class Answer(NamedTuple, Generic[T]):
    member: PooledKey
    value: T


class Failover(Generic[T]):
    def __init__(
        self,
        commons: Commons,
        plan: KeySet,
        operation: Operation[T],
        tiers: Sequence[Sequence[KeyGroup]],
        deadline: Deadline,
    ) -> None:
        self.attempts: list[Attempt] = []
        self.groups = [group for tier in tiers for group in tier]
        self._commons = commons
        self._plan = plan
        self._operation = operation
        self._deadline = deadline
        self._balancer = Balancer(commons, tiers, deadline, operation.cost)
        self._clock: Callable[[], float] = asyncio.get_running_loop().time
        has_choice = sum(len(group.members) for group in self.groups) > 1
        self._hedges = plan.config.hedge and operation.timed and has_choice

    async def run(self) -> Answer[T]:
        """The first good answer. Run again, it leaves out the keys that failed."""
        while lease := await self._balancer.next_lease():
            if answer := await (self._race(lease) if self._hedges else self._attempt(lease)):
                self._balancer.tried.discard(answer.member.key.fingerprint)
                self._note_broken_keys(self.groups[: self.groups.index(answer.member.group)])
                return answer
        raise self._failure()

    async def try_key(self, member: PooledKey) -> Attempt:
        """One call with this very key."""
        lease = await self._balancer.insist_on(member)
        if lease is None:
            raise self._failure()
        await self._attempt(lease)
        return self.attempts[-1]

    async def _race(self, first: Lease) -> Answer[T] | None:
        """Run one attempt and, whenever one is overdue and alone, a second beside it."""
        racers = {asyncio.create_task(self._attempt(first)): first}
        try:
            while racers:
                alone = next(iter(racers.values())) if len(racers) == 1 else None
                done, _ = await asyncio.wait(
                    racers,
                    timeout=self._until_next_look(alone) if alone else None,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                for task in done:
                    finished = racers.pop(task)
                    if answer := task.result():
                        for loser in racers.values():
                            loser.outraced = loser.began < finished.began
                        return answer
                if alone and not done and (hedge := await self._hedge_for(alone)):
                    racers[asyncio.create_task(self._attempt(hedge))] = hedge
            return None
        finally:
            await cancel(racers)

    def _until_next_look(self, lease: Lease) -> float:
        elapsed = self._clock() - lease.began
        hedge_delay = self._commons.latencies.of(lease.member.group).hedge_delay
        if hedge_delay and hedge_delay > elapsed:
            return max(hedge_delay - elapsed, 0.001)
        # The latency is not known yet, or no hedge could be had: either may change.
        return max(SHORTEST_HEDGE_DELAY / 2, elapsed / 4)

    async def _hedge_for(self, lease: Lease) -> Lease | None:
        group, latencies = lease.member.group, self._commons.latencies
        latency = latencies.of(group)
        if (
            not latency.hedge_delay
            or self._clock() - lease.began < latency.hedge_delay
            or latency.hedges < 1
        ):
            return None
        self._balancer.demote(group)
        if hedge := await self._balancer.free_lease():
            latencies.note(group, None)
        return hedge

    async def _attempt(self, lease: Lease) -> Answer[T] | None:
        member, group = lease.member, lease.member.group
        started_at = self._commons.shared.now()
        try:
            request = self._operation.request(group, member.key.credential)
            request.on_sent = lease.note_sent if lease.departure else None
            reply = await self._commons.transport.send(
                request,
                proxy=group.proxy(request.url),
                timeout=min(group.timeout, self._deadline.left),
            )
            reply.body = member.scrub(reply.body)
            value = self._operation.read(group, reply)
        except AttemptError as error:
            self._steer_away(member, error)
            detail = self._plan.redact(error.message, member)
            outcome = Outcome(error.code, started_at, detail, error.retry_after, lease.probe)
            await self._settle(lease, outcome, key_only=error.key_only)
            return None
        except asyncio.CancelledError:
            detail = "another call answered first" if lease.outraced else ""
            outcome = Outcome(
                AttemptCode.CANCELLED, started_at, detail, None, lease.probe, lease.outraced
            )
            await self._settle(lease, outcome)
            raise
        await self._settle(lease, Outcome(AttemptCode.OK, started_at, probe=lease.probe), value)
        return Answer(member, value)

    def _steer_away(self, member: PooledKey, error: AttemptError) -> None:
        if error.code is AttemptCode.BAD_REQUEST:
            self._balancer.drop(member.group)
        elif error.code is AttemptCode.TIMEOUT:
            self._balancer.demote(member.group)
        elif error.code is AttemptCode.RATE_LIMIT or error.unreachable:
            self._balancer.allow_retry(member, retry_delay(error.retry_after, self._plan.rules))

    async def _settle(
        self, lease: Lease, outcome: Outcome, value: T | None = None, *, key_only: bool = False
    ) -> None:
        commons, member, group = self._commons, lease.member, lease.member.group
        seconds = self._clock() - lease.began
        credits = self._operation.cost(group) if outcome.code in _MAYBE_BILLED else 0.0
        if value and value.credits is not None:
            credits = value.credits
        if budget := self._deadline.budget:
            budget.settle(self._operation.cost(group), credits)
        attempt = Attempt(
            provider=group.name,
            key_id=member.key.id,
            code=outcome.code,
            ms=round(seconds * 1000),
            message=outcome.detail or None,
            credits=credits,
        )
        self.attempts.append(attempt)
        if outcome.detail:  # From here on it is stored, and shown to other callers.
            outcome = outcome._replace(
                detail=without_queries(outcome.detail, self._operation.queries(group))
            )
            attempt = attempt.model_copy(update={"message": outcome.detail})
        commons.history.attempted(attempt, self._operation.logged_query)
        # A lost race counts too, or a provider that has slowed down would never be learned.
        if self._operation.timed and (value or lease.outraced):
            commons.latencies.note(group, seconds)
        commons.flush_soon()
        await commons.keeper.report(self._plan, member, outcome, key_only=key_only)
        dollars = (value and value.dollars) or 0.0
        await commons.keeper.charge(self._plan, member, credits, dollars, lease.prepaid)

    def _note_broken_keys(self, passed_over: Sequence[KeyGroup]) -> None:
        self.attempts[:0] = [a for a in broken_attempts(passed_over) if a not in self.attempts]

    def _failure(self) -> SearchError:
        self._note_broken_keys(self.groups)
        now = self._commons.shared.now()
        waiting = self._balancer.too_far_off
        return explain_failure(
            self.groups,
            self.attempts,
            now,
            free_in=waiting.at - now if waiting else None,
            out_of_time=self._deadline.left <= 0,
        )
