"""The pool's promises, checked against what the vendors saw. Each yields the ways it was broken.

Every exception made here is one that `docs/promises.md` states.
"""

from collections import Counter, defaultdict

from searchpool.errors import SearchError
from searchpool.pool.balancer import BOOKING_HORIZON
from tests.simulation.storm import TOKEN_BUDGET
from tests.simulation.vendors import DOLLARS_A_CREDIT, FAILURES, NEVER_BILLED, PRICES, Key

_NEWS = 0.05
"""The seconds in which what one process learns reaches the others."""
_REJOIN = 1.1
_MAX_WAIT, _DEADLINE = 10, 45


def broken_promises(storm):
    budget = within_allowances, within_budgets, within_cost_cap, included_first, paid_once
    checks = served, within_limits, *budget, fair_blame, recovers, true_status
    return [f"{check.__name__}: {breach}" for check in checks for breach in check(storm)]


def served(storm):
    for request in storm.requests:
        error = request.outcome
        if isinstance(error, SearchError) and not (request.token and error.attempts == ()):
            for key in storm.keys:
                eligible = request.provider in (None, key.account.provider)
                if eligible and key.removed_at > request.end and _could_answer(storm, key, request):
                    yield f"{key.id} could have answered {request.query!r}"


def within_limits(storm):
    for account in storm.accounts:
        calls = sorted(_calls(storm, account), key=lambda call: call.released)
        # Requests that began before a new label or secret keep to the old bucket.
        edits = [(at, storm.calm_at) for at, edited in storm.edits if edited is account]
        unshared = [*_store_away(storm), *edits]
        for n, first in enumerate(calls):
            late = _NEWS + _store_delay(storm, first.released)
            for count, last in enumerate(calls[n + 1 :], 2):
                seconds = last.released - first.released
                most = account.burst + account.rpm / 60 * (seconds + late)
                too_many = count > most or (account.provider == "exa" and seconds < 1 < count - 9)
                # A stall can come between a call's slot and its charge.
                held_up = account.allowance and _overlaps(
                    storm.stalls, first.released - _NEWS, last.released
                )
                if too_many and not (
                    held_up or _overlaps(unshared, first.start - _MAX_WAIT, last.start)
                ):
                    yield f"{count} calls from {first.start:.3f} to {last.start:.3f}: {account}"
                    return
        refusals = [call for call in calls if call.kind == "429" and call.abandoned is None]
        if refusals and not (unshared or storm.stalls):
            yield from _heeds_refusals(calls, refusals)


def within_allowances(storm):
    # Where the vendor says that a key is spent, the status gives its word and not the count.
    keys = (key for provider in storm.status.providers for key in provider.keys)
    counted = {key.id: key.quota for key in keys if key.reason != "quota"}
    for key in storm.keys:
        account, quota = key.account, counted.get(key.id)
        billed = sum(call.billed for call in _calls(storm, account))
        if account.allowance is not None and billed > account.allowance:
            yield f"{billed} credits were billed to {account}"
        if quota and quota.source == "allowance":
            most = _most_counted(storm, account)
            if not billed <= quota.used <= most:
                yield f"{quota.used} credits are counted, not {billed} to {most}: {account}"


def within_budgets(storm):
    calls = storm.vendors.calls
    for limit, queries in storm.batches:
        if limit and (billed := sum(c.billed for c in calls if c.query in queries)) > limit:
            yield f"{billed} credits were billed to a batch with a limit of {limit}"
    answered = sum(r.token and hasattr(r.outcome, "sources") for r in storm.requests)
    if answered > TOKEN_BUDGET:
        yield f"{answered} requests of a token were answered"


def within_cost_cap(storm):
    credits = sum(
        max(0, sum(c.billed for c in _calls(storm, a)) - a.included) for a in storm.accounts
    )
    if storm.cost_cap is not None and credits * DOLLARS_A_CREDIT > storm.cost_cap + 1e-6:
        yield f"{credits} credits were paid for, under a cap of ${storm.cost_cap}"


def included_first(storm):
    """No paid credit is used while a key with included ones is well, and has a slot."""
    pins = {request.query: request.provider for request in storm.requests}
    spent, tried = Counter(), set()
    for call in storm.vendors.calls:
        account = call.key.account
        spent[account] += call.billed
        if call.billed and spent[account] > account.included and call.query not in tried:
            for key in storm.keys:
                if pins.get(call.query) in (None, key.account.provider) and _is_idle_and_included(
                    storm, key, call
                ):
                    yield f"{call.query!r} was paid for at {call.start:.3f}, not sent to {key.id}"
        tried.add(call.query)  # A later call follows a failure, or is a hedge.


def paid_once(storm):
    first_answers = {}
    for call in storm.vendors.calls:
        if call.start > first_answers.get(call.query, call.start) + _NEWS:
            yield f"{call.query!r} was sent again after its answer had arrived"
        if call.kind == "ok" and (call.abandoned is None or call.abandoned > call.replied):
            first_answers.setdefault(call.query, call.replied)


def fair_blame(storm):
    for rest in storm.rests:
        if not (_is_fair if isinstance(rest.target, Key) else _is_fair_to_provider)(storm, rest):
            yield f"at {rest.at:.3f}, {rest}"
    asked = {request.query for request in storm.requests}
    failed = (c for c in storm.vendors.calls if c.failed and c.query in asked)
    for (query, provider), count in Counter(
        (c.query, c.key.account.provider) for c in failed
    ).items():
        if count > 3:
            yield f"{query!r} failed {count} times at {provider}"


def recovers(storm):
    """`served` has judged the first search after the storm. By now every rest must be over."""
    for provider in storm.status.providers:
        for key in provider.keys:
            waits = key.until and key.until.timestamp() > storm.status_at + 1
            if waits and key.reason not in ("quota", "allowance"):
                yield f"{key.id} still rests ({key.reason})"
    low = [message for message in storm.status.messages if message.code == "free_low"]
    if {*storm.status.warnings} - {*storm.current().warnings, storm.status.caveat, *low}:
        yield f"{storm.status.warnings}"


def true_status(storm):
    """`working` holds only if a search would be tried on a key that is not known to fail."""

    def affordable(account, at):
        billed = sum(call.billed for call in _calls(storm, account) if call.start < at)
        return account.allowance is None or billed + PRICES[account.provider] <= account.allowance

    for look in storm.looks:
        if look.working and not any(affordable(key.account, look.at) for key in look.unblamed):
            yield f"at {look.at:.3f}, it says working, and no key is in service"
    last = storm.requests[-1].outcome  # Asked just after the last look.
    if storm.looks[-1].working and not last.attempts and last.reason != "busy":
        yield f"it says working, and a search is not tried: {last}"


def _could_answer(storm, key, request):
    account, error = key.account, request.outcome
    here = [c for c in _calls(storm, account.provider) if c.start <= request.end]
    own = [call for call in here if call.query == request.query]
    for fault in storm.vendors.faults:
        certain = fault.chance == 1 and fault.kind != "slow"
        during = _overlaps([(fault.start, fault.end)], request.start, request.end)
        if certain and during and fault.target in (key, account, account.provider):
            return False
    if request.query.split()[0].endswith(f"@{account.provider}") and own:
        return False
    if any(call.key is key and call.kind != "429" for call in own):
        return False
    if sum(call.failed for call in own) >= 3 - any(c.kind in ("no route", "reset") for c in own):
        return False
    if own and request.end - request.start >= _DEADLINE - 1:
        return False
    # One failed probe stands for the provider, or the key.
    probed = [rest for rest in storm.rests if rest.target in (key, account.provider)]
    outage = any(r.cause == "outage" and r.at <= request.end for r in probed) or _store_away(storm)
    lately = [call for call in here if _read_at(storm, call) >= request.start - _NEWS]
    if outage and any(call.failed for call in lately):
        return False
    slow_probe = any(call.end - call.start > 3 for call in lately)
    lost_probe = any(_died(process, request.end) for process in storm.processes)
    stalled = _overlaps(storm.stalls, request.start, request.end)
    if error.reason == "busy" and probed and (slow_probe or lost_probe or stalled):
        return False
    if _was_refused(storm, key, request) or _lacks_credits(storm, account, request):
        return False
    limited = any(c.kind == "429" and c.key.account is account for c in here)
    slowed = limited and (error.reason == "busy" or _queue_is_full(storm, account, request))
    return not (slowed or _is_crowded(storm, account, request))


def _is_idle_and_included(storm, key, paid):
    account, at = key.account, paid.released
    most = min(account.included, account.allowance or account.included)
    # A credit is held from when its slot is reached, a little before the vendor sees the call.
    calls = [c for c in _calls(storm, account) if c.start <= _soon_after(storm, at)]
    held = len(calls) + _lost_charges(storm, at)
    has_credits = (held + 1) * PRICES[account.provider] <= most
    troubled = any(r.at <= at and r.target in (key, account.provider) for r in storm.rests)
    upset = any(since <= at for since, _ in (*storm.store_outages, *storm.stalls))
    # A slot may have been booked for a call that was yet to start, or was then cancelled.
    near = [c for c in _calls(storm, account) if at - 60 < c.start < at + _MAX_WAIT]
    cancelled = sum(r.outcome is None and r.start <= at for r in storm.requests)
    has_slot = len(near) + cancelled < min(account.burst, 9) and not account.real_limit
    return has_credits and has_slot and not (troubled or upset)


def _lost_charges(storm, until):
    """A process may die between a charge and its call."""
    lost = 0
    for process in storm.processes:
        if _died(process, until):
            asked = [r for r in storm.requests if r.process is process and r.outcome is None]
            starts = [call.start for call in storm.vendors.calls if call.process is process]
            in_a_rush = any(start > process.died_at - _NEWS for start in starts)
            lost += len(asked) + sum(
                len(queries) if in_a_rush else 1 for _, queries in storm.batches
            )
    return lost


def _queue_is_full(storm, account, request):
    """Requests that came no later have taken the learned rate's slots for the whole wait."""
    earlier = {other.query for other in storm.requests if other.start <= request.start}
    cancelled = sum(
        other.outcome is None and request.start - _MAX_WAIT < other.start <= request.start
        for other in storm.requests
    )
    end = request.start + _MAX_WAIT
    return any(
        call.query in earlier and end - 1 - cancelled < call.start < end
        for call in _calls(storm, account)
    )


def _was_refused(storm, key, request):
    """By the vendor's own word, and too recently to try again."""
    before = [call for call in _calls(storm, key.account) if call.start <= request.end]
    spent = any(f.kind == "spent" and f.target is key.account for f in storm.vendors.faults)
    if any(call.kind == "spent" for call in before) or (spent and key.account.reports_usage):
        return True
    refusals = [_read_at(storm, c) for c in before if c.key is key and c.kind == "revoked"]
    return bool(refusals) and (
        request.start < max(refusals) + max(2, (max(refusals) - min(refusals)) / 4) + _NEWS
    )


def _lacks_credits(storm, account, request):
    limits = [account.allowance]
    if storm.cost_cap is not None:
        limits.append(account.included if storm.cost_cap < 1000 else float("inf"))
    if not (limits := [limit for limit in limits if limit is not None]):
        return False
    price = PRICES[account.provider]
    held = price * sum(
        call.kind in NEVER_BILLED and call.start <= _soon_after(storm, request.end)
        for call in _calls(storm, account)
        if _read_at(storm, call) + _NEWS >= request.start
    )
    held += price * sum(
        other.outcome is None and _overlaps([(other.start, other.end)], request.start, request.end)
        for other in storm.requests
    )
    away = _overlaps(_store_away(storm), request.start, request.end)
    return away or _most_counted(storm, account, request.end) + held + price > min(limits)


def _most_counted(storm, account, until=float("inf")):
    """All but the refusals that a living process has read."""
    doubtful = sum(
        call.kind not in NEVER_BILLED or call.abandoned is not None or _died(call.process, until)
        for call in _calls(storm, account)
        if call.start <= _soon_after(storm, until)
    )
    return (doubtful + _lost_charges(storm, until)) * PRICES[account.provider]


def _is_crowded(storm, account, request):
    """More was asked for than the account's stated rate gives within the request's wait."""
    starts = [each.start for each in storm.requests]
    starts += [call.start for call in _calls(storm, account) if call.failed]
    # A batch books each slot some time ahead.
    lines = [call.start for call in _calls(storm, account) if " line " in call.query]
    starts += [min(at, request.end) for at in lines if at <= request.end + BOOKING_HORIZON]
    # Slots are lost to a stall or a rest, and to others' guessed shares while the store is away.
    rested = any(
        getattr(r.target, "account", r.target) in (account, account.provider) for r in storm.rests
    )
    rate = (
        account.rpm / 60 / (2 if storm.stalls or rested else 1) / (3 if storm.store_outages else 1)
    )
    wait_left = max(0, _MAX_WAIT - (request.end - request.start))

    def running(since):
        stalled = (min(end, request.end) - max(start, since) for start, end in storm.stalls)
        return request.end - since - sum(max(0, seconds) for seconds in stalled)

    return any(
        sum(since <= start <= request.end for start in starts)
        >= account.burst + rate * (running(since) + wait_left)
        for since in starts
        if since <= request.end
    )


def _heeds_refusals(calls, refusals):
    """No call comes before the vendor's wait is over, and a crowd is slowed down."""
    first = refusals[0]
    for call in calls:
        if first.end + _NEWS < call.start < first.start + (first.wait - 1 if first.wait else 1):
            yield f"{call.key.id} was called at {call.start:.3f}, just after a 429"
    answers = [c for c in calls if c.kind == "ok" and c.abandoned is None]
    again = refusals[1:] and next((c for c in answers if c.start > refusals[1].end), None)
    if again and any(call.failed and call.start < again.start for call in calls):
        return  # A rate is learned when refusals end in an answer, not in an outage.
    later = [call for call in calls if again and again.end + _NEWS < call.start < again.end + 20]
    # After a pause the learned bucket allows a burst, but no more than the vendor once took.
    most = 2 + calls[0].key.account.real_limit[0]
    for n, call in enumerate(later):
        crowd = [other for other in later[n:] if other.start < call.start + 0.01]
        if len(crowd) > most and any(other.kind == "429" for other in crowd):
            yield f"{len(crowd)} calls came at once at {call.start:.3f}, after a run of 429s"
            return


def _is_fair(storm, rest):
    key = rest.target
    calls = [c for c in _calls(storm, key.account) if c.end <= rest.at + _NEWS]
    own = [call for call in calls if call.key is key]
    if rest.cause == "quota":
        return any(f.kind == "spent" and f.target is key.account for f in storm.vendors.faults)
    if rest.cause == "rate_limit":
        return any(call.kind == "429" for call in calls) and rest.seconds <= 31
    if rest.cause == "bad_key":
        refusals = [call.end for call in own if call.kind == "revoked"]
        return refusals and rest.seconds <= max(30, 3 * (rest.at - min(refusals))) + 1
    failed = {call.query for call in own if call.failed}
    siblings = (c for c in _calls(storm, key.account.provider) if c.key is not key)
    outdone = any(call.kind == "ok" and call.query in failed for call in siblings)
    unwell = any(f.target is key and f.kind in FAILURES for f in storm.vendors.faults)
    enough = sum(call.failed for call in own) >= 3
    return enough and (outdone or unwell) and _in_proportion(rest, own)


def _is_fair_to_provider(storm, rest):
    calls = [c for c in _calls(storm, rest.target) if c.end <= rest.at + _NEWS]
    return len({call.query for call in calls if call.failed}) >= 3 and _in_proportion(rest, calls)


def _in_proportion(rest, calls):
    lasted = rest.at - min(call.end for call in calls if call.failed)
    return rest.seconds <= max(30, lasted) + 1


def _calls(storm, owner):
    """Those of an account, or of a provider."""
    if not hasattr(storm, "calls_of"):
        storm.calls_of = defaultdict(list)
        for call in storm.vendors.calls:
            storm.calls_of[call.key.account].append(call)
            storm.calls_of[call.key.account.provider].append(call)
    return storm.calls_of[owner]


def _died(process, until):
    return process.died_at is not None and process.died_at <= until


def _store_away(storm):
    return [(start, _awake_at(storm, end + _REJOIN) + _NEWS) for start, end in storm.store_outages]


def _store_delay(storm, moment):
    """The longest wait for the store that ended then, as a call's booking or charge does."""
    waits = [end - start for start, end in storm.store_steps if moment - 0.001 < end <= moment]
    return max(waits, default=0)


def _read_at(storm, call):
    return _awake_at(storm, call.end)


def _awake_at(storm, moment):
    for start, end in storm.stalls:
        moment = end if start <= moment < end else moment
    return moment


def _soon_after(storm, moment):
    return _awake_at(storm, moment + _NEWS) + _NEWS


def _overlaps(spans, start, end):
    return any(since <= end and start <= until for since, until in spans)
