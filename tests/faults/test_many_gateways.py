"""Real gateways, each with a home of its own as on separate machines, on one real Redis.

How long a search waits for a lost Redis is measured by `benchmarks/scale_out.py`.
"""

import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from prometheus_client.parser import text_string_to_metric_families

from searchpool.config.home import Home
from searchpool.config.tokens import Tokens
from tests.simulators import faults
from tests.support.gateway import bearer, eventually
from tests.support.redis import PASSWORD
from tests.support.sim import entry, write_home

LOST, BACK = "Limits are not shared", "Limits are shared again"
NEW_CONNECTION = {"Connection": "close"}


@pytest.fixture
def fleet(sim, redis_server, serve, tmp_path):
    """Starts gateways with equal settings and one `tokens.json`, which `fleet.tokens` edits."""

    def start(count, *flags, timeout=60, state_url=redis_server.url, **settings):
        # So that a loaded machine does not pass for a slow Redis.
        (tmp_path / "sitecustomize.py").write_text(
            f"from searchpool.state import redis_link\nredis_link.TIMEOUT_SECONDS = {timeout}"
        )

        def one(number):
            home = tmp_path / f"machine{number}"
            write_home(home, sim, hedge=False, **settings)
            (home / "tokens.json").symlink_to(start.tokens.file)
            environ = {"PYTHONPATH": str(tmp_path), "SEARCHPOOL_STATE_URL": state_url}
            return serve(*flags, home=home, environ=environ)

        with ThreadPoolExecutor() as threads:
            return list(threads.map(one, range(count)))

    start.tokens = Tokens(Home(tmp_path, tmp_path))
    return start


def at_once(gateways, count, **fields):
    """How often each status answers that many different searches, spread over the gateways."""

    def search(number):
        return gateways[number % len(gateways)].search(f"q{time.time()} {number}", **fields)

    with ThreadPoolExecutor(count) as threads:
        return Counter(reply.status_code for reply in threads.map(search, range(count)))


@contextmanager
def under_load(gateways, **fields):
    """Yields the statuses so far, which keep coming."""
    statuses, done, numbers = [], threading.Event(), itertools.count()

    def keep_searching(served):
        while not done.wait(0.02):
            statuses.append(served.search(f"load {next(numbers)}", **fields).status_code)

    with ThreadPoolExecutor(2 * len(gateways)) as threads:
        clients = [threads.submit(keep_searching, served) for served in gateways * 2]
        try:
            yield statuses
        finally:
            done.set()
    for client in clients:
        client.result()


def is_sharing(served):
    log = served.log()
    return log.rfind(BACK) >= log.rfind(LOST)


def test_three_gateways_under_three_times_the_load_keep_to_each_limit_and_use_it(sim, fleet):
    keys, burst, per_second, wait = [sim.tavily.add_key() for _ in range(2)], 5, 5, 3
    entries = [entry(key, rpm=60 * per_second, burst=burst) for key in keys]
    gateways = fleet(3, tavily=entries, max_wait_ms=1000 * wait)
    allowed = burst + per_second * wait

    began = time.monotonic()
    statuses = at_once(gateways, 3 * len(keys) * allowed)

    assert statuses.keys() <= {200, 429}
    assert statuses[200] == len(sim.tavily.searches)
    for key in keys:  # A slow machine can only add to the count, and make a call later.
        assert len(key.searches) >= 0.92 * allowed
        for count, call in enumerate(key.searches, 1):
            assert count <= burst + per_second * (call.arrived - began)


def test_what_one_gateway_learns_serves_all_and_redis_holds_no_secret_or_query(
    sim, redis_server, fleet
):
    names = ("revoked", "garbled", "echoing", "good")
    revoked, garbled, echoing, good = keys = [sim.tavily.add_key(f"marker-{n}") for n in names]
    revoked.revoke()
    garbled.fail(faults.truncated_json())
    echoing.fail(faults.echo_secret())
    private = sim.cloudsway.add_key("marker-private")
    private.fail(faults.echo_secret())
    token = fleet.tokens.create("team", rpm=100, monthly_budget=100)
    settings = {"allowed_fails": 1, "cooldown_ms": 10**7, "server": {"require_token": True}}
    gateways = fleet(2, tavily=keys, cloudsway=[private], **settings)

    for number, served in enumerate(gateways * 3):
        assert served.search(f"marker question {number}", headers=bearer(token)).is_success
    assert gateways[0].search("marker", provider="cloudsway", headers=bearer(token)).is_error
    assert [len(key.searches) for key in keys] == [1, 1, 1, 6]
    eventually(lambda: any(call.kind == "usage" for call in good.calls))
    for served in gateways:
        served.process.terminate()
        served.process.wait()

    assert [call.kind for call in good.calls].count("usage") == 1
    stored = repr(redis_server.contents())
    assert "[query]" in stored
    for secret in "marker", token, private.token, PASSWORD, gateways[0].admin_token:
        assert secret not in stored + gateways[0].log()


def test_searches_and_tokens_outlast_a_redis_that_is_frozen_killed_and_emptied(
    sim, redis_server, fleet
):
    known, revoked = (bearer(fleet.tokens.create(name, rpm=10**6)) for name in ("known", "gone"))
    spent = bearer(fleet.tokens.create("spent", monthly_budget=4))
    keys = [entry(sim.tavily.add_key(), rpm=10**6)]
    gateways = fleet(2, timeout=1, tavily=keys, server={"require_token": True})

    def answers(headers):
        return {served.search(headers=headers).status_code for served in gateways}

    def lose_and_regain(lose, regain):
        warned = {served: served.log().count(LOST) for served in gateways}
        lose()
        eventually(lambda: all(served.log().count(LOST) > n for served, n in warned.items()))
        assert answers(known) == {200}
        assert answers(revoked) == answers(bearer("sp-unknown")) == {401}
        assert answers(spent) == {429}
        regain()
        eventually(lambda: all(map(is_sharing, gateways)))

        name = f"after-{lose.__name__}"
        capped = bearer(fleet.tokens.create(name, monthly_budget=5))
        assert at_once(gateways, 12, headers=capped) == {200: 5, 429: 7}
        assert answers(spent) == {429}

    assert answers(revoked) == {200}
    fleet.tokens.revoke("gone")
    assert at_once(gateways, 10, headers=spent) == {200: 4, 429: 6}
    with under_load(gateways, headers=known) as statuses:
        lose_and_regain(redis_server.freeze, redis_server.thaw)
        lose_and_regain(redis_server.kill, redis_server.start)
    assert set(statuses) == {200}


def test_a_gateway_starts_without_redis_and_joins_when_it_comes(sim, redis_server, fleet):
    redis_server.kill()
    known = bearer(fleet.tokens.create("known"))
    [served] = fleet(1, tavily=[sim.tavily.add_key()], server={"require_token": True})
    assert served.search(headers=known).is_success
    assert served.search(headers=bearer("sp-unknown")).status_code == 401
    assert "Connection refused" in served.log()
    redis_server.start()
    eventually(lambda: is_sharing(served))
    assert any(name.startswith("pace:") for name in redis_server.contents()["searchpool:1:records"])


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_workers_share_one_limit_and_one_set_of_metrics(sim, redis_server, fleet, store):
    keys = [entry(sim.tavily.add_key(), monthly_allowance=40, rpm=10**6)]  # Two credits a search.
    state_url = redis_server.url if store == "redis" else ""
    [served] = fleet(1, "--workers", "2", tavily=keys, state_url=state_url)

    assert at_once([served], 60, headers=NEW_CONNECTION) == {200: 20, 429: 40}

    assert len(sim.tavily.searches) == 20
    assert bool(redis_server.contents()) == (store == "redis")
    for _ in range(10):
        text = served.http.get("/metrics", headers=NEW_CONNECTION).text
        families = {family.name: family for family in text_string_to_metric_families(text)}
        searches = {s.labels["outcome"]: s.value for s in families["searchpool_searches"].samples}
        assert searches == {"answered": 20, "failed": 40}


def test_gateways_together_never_pass_the_cap_on_cost(sim, fleet):
    key = sim.serper.add_key()
    gateways = fleet(2, serper=[entry(key, rpm=6000)], max_monthly_cost={"USD": 0.025})
    assert at_once(gateways, 40)[200] == len(key.searches) == 25
