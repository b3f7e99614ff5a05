"""A few hundred storms. `scripts/simulate` runs any number, and replays one."""

import asyncio

import pytest

from searchpool.concurrency import RunningClock
from searchpool.pool import balancer, budgets, health, status
from searchpool.providers import replies
from searchpool.providers.base import AttemptError
from searchpool.scheduling.health import HEALTHY, Rules
from searchpool.state.shared import Ledger
from tests.simulation.promises import broken_promises
from tests.simulation.storm import run_storm

SEEDS = range(300)
AT_A_TIME = 10


@pytest.mark.parametrize("first", SEEDS[::AT_A_TIME])
def test_the_promises_hold(first):
    broken = {seed: broken_promises(run_storm(seed)) for seed in SEEDS[first : first + AT_A_TIME]}
    assert not {seed: how for seed, how in broken.items() if how}, "scripts/simulate --replay SEED"


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(5041, id="a key is removed while a batch still uses it"),
        pytest.param(10212, id="only a resting key is free to probe its provider"),
        pytest.param(10257, id="a cancelled request holds a slot at the learned rate"),
        pytest.param(10893, id="a slow store delays a call past its slot"),
        pytest.param(12660, id="a stall comes between a 429 and its reading"),
        pytest.param(12918, id="a key recovers while its account is rate-limited"),
        pytest.param(13329, id="calls are cancelled before their 429s arrive"),
        pytest.param(15028, id="a failing key's account is rate-limited"),
    ],
)
def test_the_promises_hold_in_rare_storms(seed):
    assert not broken_promises(run_storm(seed))


@pytest.mark.parametrize("seed", range(5))
def test_a_seed_tells_the_same_story_each_time(seed):
    assert run_storm(seed).story() == run_storm(seed).story()


def a_firewalls_401_is_a_bad_key(patch):
    patch(replies, "_DENIALS", ())


def slow_failures_keep_to_their_provider(patch):
    patch(balancer.Candidates, "avoid", lambda *_: None)
    patch(Rules, "provider_after", lambda _, breaker, **__: breaker)


def a_bad_query_tries_every_key(patch):
    patch(balancer, "CALLS_PER_PROVIDER", 99)


def an_edit_restarts_an_allowance(patch):
    def by_account(self, month, keys, *_):
        return self._replace(seen={k: e._replace(counter=e.account) for k, e in keys.items()})

    patch(budgets.Entries, "following", by_account)


def a_cut_reply_is_given_back(patch):
    init = AttemptError.__init__

    def unbilled(self, code, message, **facts):
        init(self, code, message, **facts | {"billed": code == "TIMEOUT"})

    patch(AttemptError, "__init__", unbilled)


def a_store_that_is_away_allows_any_charge(patch):
    charge = Ledger.charge

    async def blind(*arguments):
        return await charge(*arguments) is not False

    patch(Ledger, "charge", blind)


def a_stall_times_calls_out(patch):
    patch(RunningClock, "time", lambda _: asyncio.get_running_loop().time())


def no_rate_is_learned(patch):
    patch(health, "after_refusals", lambda learned, *_: learned)


def a_key_is_well_once_its_probe_is_due(patch):
    def health(self, key):
        found = key.group.rotation.health(key.fingerprint, self._now)
        return found if found.usable_at > self._now else HEALTHY

    patch(status.Report, "_health", health)


def any_allowance_left_is_enough(patch):
    patch(status.Report, "_hold", lambda *_: None)


def any_key_is_as_good_as_an_included_one(patch):
    best_in = balancer.Candidates._best_in

    def blind(self, tier, now, within, paid_in, **rules):
        return best_in(self, tier, now, within, lambda group: paid_in(group) and set(), **rules)

    patch(balancer.Candidates, "_best_in", blind)


def the_cap_on_cost_is_only_checked_here(patch):
    patch(budgets.Budget, "reserve", _unchecked)


async def _unchecked(budget, amounts=None):
    budget.ledger.add(budget.period, amounts or dict.fromkeys(budget.counters, 1))
    return True


@pytest.mark.parametrize(
    ("fault", "check", "likely_seed"),
    [
        (a_firewalls_401_is_a_bad_key, "fair_blame", 41),
        (slow_failures_keep_to_their_provider, "served", 78),
        (a_bad_query_tries_every_key, "fair_blame", 7),
        (an_edit_restarts_an_allowance, "within_allowances", 1),
        (a_cut_reply_is_given_back, "within_allowances", 2),
        (a_store_that_is_away_allows_any_charge, "within_allowances", 0),
        (a_stall_times_calls_out, "paid_once", 24),
        (no_rate_is_learned, "within_limits", 35),
        (a_key_is_well_once_its_probe_is_due, "true_status", 88),
        (any_allowance_left_is_enough, "true_status", 0),
        (any_key_is_as_good_as_an_included_one, "included_first", 3),
        (the_cap_on_cost_is_only_checked_here, "within_cost_cap", 3),
    ],
)
def test_a_fault_that_is_put_back_is_caught(monkeypatch, fault, check, likely_seed):
    """Any of the seeds may catch it. The one that last did goes first, to save time."""
    fault(monkeypatch.setattr)
    seeds = likely_seed, *SEEDS
    breaches = (breach for seed in seeds for breach in broken_promises(run_storm(seed)))
    assert any(breach.startswith(check) for breach in breaches)
