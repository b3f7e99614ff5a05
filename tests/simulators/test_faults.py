import gzip
import json
import time
from contextlib import closing

import pytest

from tests.simulators import faults
from tests.simulators.client import bearer, begin_search, finish, results, search, send, wait_until


@pytest.fixture
def key(sim):
    return sim.tavily.add_key()


def test_faults_play_in_order_and_then_the_key_is_healthy(sim, key):
    key.fail(faults.server_error(), times=2)
    key.fail(faults.spent(), times=1)
    assert [search(sim.tavily, key).status for _ in range(4)] == [500, 500, 432, 200]
    assert [call.outcome for call in key.calls] == ["server_error", "server_error", "spent", "ok"]
    assert key.used == 1


def test_a_keys_fault_spares_other_keys_and_lasts_until_healed(sim, key):
    key.fail(faults.bad_key())
    assert [search(sim.tavily, key).status for _ in range(2)] == [401, 401]
    assert search(sim.tavily, sim.tavily.add_key()).status == 200
    key.heal()
    assert search(sim.tavily, key).status == 200


def test_a_vendors_fault_reaches_the_usage_endpoint_only_when_named(sim, key):
    def usage():
        return send("GET", f"{sim.tavily.base_url}/usage", headers=bearer(key))

    sim.tavily.fail(faults.server_error(), times=1)
    assert usage().status == 200
    sim.tavily.fail(faults.html(503), on="usage")
    assert usage().status == 503
    assert [search(sim.tavily, key).status for _ in range(2)] == [500, 200]


def test_a_status_is_sent_with_its_body_and_headers(sim, key):
    key.fail(faults.status(418, {"no": "tea"}, {"X-Why": "pot"}))
    answer = search(sim.tavily, key)
    assert (answer.status, answer.json, answer.headers["X-Why"]) == (418, {"no": "tea"}, "pot")


@pytest.mark.parametrize(
    ("fault", "status", "header", "value"),
    [
        (faults.rate_limit(), 429, "Retry-After", None),
        (faults.rate_limit(7), 429, "Retry-After", "7"),
        (faults.absurd_retry_after(), 429, "Retry-After", "1000000000000"),
        (faults.redirect(), 307, "Location", "/redirected"),
        (faults.html(), 200, "Content-Type", "text/html"),
    ],
)
def test_a_fault_sets_its_header(sim, key, fault, status, header, value):
    key.fail(fault)
    answer = search(sim.tavily, key)
    assert (answer.status, answer.headers.get(header)) == (status, value)


def test_a_reset_breaks_the_connection(sim, key):
    key.fail(faults.reset())
    with pytest.raises(ConnectionResetError):
        search(sim.tavily, key)
    wait_until(lambda: key.calls[0].ended)
    assert not key.calls[0].hung_up


def test_truncated_json_begins_well_and_does_not_parse(sim, key):
    key.fail(faults.truncated_json())
    with closing(begin_search(sim.tavily, key)) as connection:
        body = connection.getresponse().read()
    assert body.startswith(b'{"query":"tides"')
    with pytest.raises(json.JSONDecodeError):
        json.loads(body)


def test_a_gzip_bomb_is_small_until_unpacked(sim, key):
    key.fail(faults.gzip_bomb(9))
    with closing(begin_search(sim.tavily, key)) as connection:
        body = connection.getresponse().read()
    assert len(body) < 20_000
    assert len(gzip.decompress(body)) > 9 * 2**20


def test_an_echo_holds_the_key_and_the_endpoint_token(sim):
    key = sim.cloudsway.add_key()
    key.fail(faults.echo_secret())
    text = search(sim.cloudsway, key).text
    assert key.secret in text
    assert key.token in text


def test_a_malformed_result_joins_the_good_ones(sim, key):
    good = results(sim.tavily, key, max_results=3)
    key.fail(faults.malformed_result())
    first, malformed, *rest = results(sim.tavily, key, max_results=3)
    assert [first, *rest] == good
    assert malformed["url"] == 17


def test_a_stalled_call_is_answered_on_release(sim, key):
    key.fail(faults.stall(), times=1)
    stalled = begin_search(sim.tavily, key)
    wait_until(lambda: key.calls)
    assert search(sim.tavily, key).status == 200
    assert key.calls[0].ended is None
    sim.tavily.release()
    assert finish(stalled).json["results"]
    assert not key.calls[0].hung_up


@pytest.mark.parametrize("fault", [faults.stall(), faults.drip()], ids=lambda fault: fault.name)
def test_the_log_shows_a_client_that_hung_up(sim, key, fault):
    key.fail(fault)
    with closing(begin_search(sim.tavily, key)):
        wait_until(lambda: key.calls)
    wait_until(lambda: key.calls[0].ended)
    assert (key.calls[0].outcome, key.calls[0].hung_up, key.used) == (fault.name, True, 1)


def test_a_drip_delivers_the_whole_answer_slowly(sim, key):
    key.fail(faults.drip(0.001))
    started = time.monotonic()
    answer = search(sim.tavily, key, max_results=0)
    assert answer.json["query"] == "tides"
    assert time.monotonic() - started >= 0.0009 * len(answer.text)


@pytest.mark.parametrize(
    "slow_down",
    [
        lambda vendor, key: key.fail(faults.stall(0.05)),
        lambda vendor, key: setattr(key, "latency", 0.05),
        lambda vendor, key: setattr(vendor, "latency", lambda call: len(call.query) / 100),
    ],
)
def test_a_reply_can_be_delayed(sim, key, slow_down):
    slow_down(sim.tavily, key)
    started = time.monotonic()
    assert search(sim.tavily, key).status == 200
    assert time.monotonic() - started >= 0.03
