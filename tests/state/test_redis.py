"""What only Redis can do wrong: be far, slow, gone, emptied, full or on another clock."""

import asyncio
import sys
import time
from contextlib import closing, suppress

import pytest
import trustme

from searchpool.scheduling.rate import Limit
from searchpool.state import redis_link
from searchpool.state.redis import PREFIX, RECORD_SECONDS
from searchpool.state.shared import Group, Ledger
from searchpool.state.store import REFUNDED, Cap, StoreError
from tests.support.programs import free_port
from tests.support.proxies import listening
from tests.support.redis import PASSWORD, RedisServer

MONTH = Group("month", 600)
ONCE = Limit(interval=1000, burst=1)


@pytest.fixture
def url(redis_server):
    return redis_server.url


async def test_every_key_has_the_prefix_and_expires(connect, redis_server):
    store = connect()
    await store.book("pace:key", ONCE, 0, 0)
    await store.count("month", {"a": 1}, 600)
    await store.restore("lost", {"a": 1}, 600)
    await store.keep("lines", ["line"], 600, 10)
    names = {"records", "feed", "counters:month", "counters:lost", "log:lines"}
    found = {key.partition("receipt:")[0] for key in redis_server.contents()}
    assert found == {f"searchpool:1:{name}" for name in (*names, "")}
    assert all(redis_server.client.ttl(key) > 0 for key in redis_server.contents())


async def test_a_command_that_is_sent_again_counts_once(connect, redis_server):
    swallowed = []

    async def lose_each_first_answer(reader, writer):
        upstream, to_redis = await asyncio.open_connection("127.0.0.1", redis_server.port)
        with closing(to_redis):
            while command := await reader.read(1 << 20):
                to_redis.write(command)
                answer = await upstream.read(1 << 20)
                if b"receipt:" in command and command not in swallowed:
                    swallowed.append(command)
                    break
                writer.write(answer)

    async with listening(lose_each_first_answer) as port:
        store = connect(url=redis_server.url.replace(str(redis_server.port), str(port)))
        await store.changes(None)
        assert await store.count("month", {"a": 2}, 600, [Cap(("a",), 3)]) == (
            True,
            {"a": 2, f"{REFUNDED}a": 0},
        )
        await store.keep("lines", ["line"], 600, 10)
        assert (len(swallowed), await store.kept("lines")) == (2, ["line"])


@pytest.mark.parametrize("ending", ["timeout", "cancel"])
async def test_a_charge_that_got_no_answer_is_taken_back(
    join, redis_server, rejoined, monkeypatch, ending
):
    state = await join()
    ledger = Ledger(state)
    redis_server.freeze()
    monkeypatch.setattr(redis_link, "TIMEOUT_SECONDS", 0.05 if ending == "timeout" else 60)
    with suppress(TimeoutError):
        assert not await asyncio.wait_for(ledger.charge(MONTH, {"a": 5}, []), 0.2)
    monkeypatch.setattr(redis_link, "TIMEOUT_SECONDS", 60)
    redis_server.thaw()
    await rejoined(state)
    assert await ledger.charge(MONTH, {"a": 2}, [Cap(("a",), 2)])
    assert redis_server.contents()[f"{PREFIX}counters:month"] == {"a": "7", f"{REFUNDED}a": "5"}


async def test_the_keys_of_another_layout_or_program_are_left_alone(join, redis_server):
    theirs = {"searchpool:2:records": {"pace:key": "unknown"}, "records": {"pace:key": "other"}}
    for name, fields in theirs.items():
        redis_server.client.hset(name, mapping=fields)
    state = await join()
    assert await state.book("pace:key", ONCE, 0, 0)
    assert state.problem is None
    assert redis_server.contents().items() >= theirs.items()


async def test_the_record_of_a_key_long_unused_is_dropped(connect, redis_server):
    store = connect()
    for name in ("old", "new"):
        await store.swap(name, "", "1")
    redis_server.client.zincrby(f"{PREFIX}feed", -(RECORD_SECONDS + 1) * 1e6, "old")
    assert (await store.changes(None)).records == {"new": "1"}
    assert "old" not in redis_server.contents()[f"{PREFIX}records"]


@pytest.mark.parametrize("skew", [-3600, 3600])
async def test_a_machine_with_a_wrong_clock_keeps_the_servers_time(join, skew):
    before = time.time()
    state = await join(lambda: time.time() + skew)
    start_at = await state.book("pace:key", ONCE, 0, 0)
    assert before <= start_at <= time.time()
    assert state.now() == pytest.approx(time.time(), abs=time.time() - before)


async def test_slow_answers_do_not_skew_a_right_clock(connect):
    store = connect()
    asking = asyncio.create_task(store.changes(None))
    while not asking.done():
        time.sleep(0.02)
        await asyncio.sleep(0)
    assert asking.result().clock_offset == 0


async def test_thousands_of_steps_share_one_connection(connect, redis_server):
    store = connect()
    totals = await asyncio.gather(*(store.count("month", {"a": 1}, 600) for _ in range(3000)))
    assert [total["a"] for _, total in totals] == list(range(1, 3001))
    assert len(redis_server.client.client_list()) == 2  # The other is the test's.


async def test_cancelled_steps_do_not_mix_up_the_answers(connect):
    store = connect()
    steps = [asyncio.create_task(store.swap(f"{n}", "", f"{n}")) for n in range(300)]
    for step in steps[::2]:
        await asyncio.sleep(0)
        step.cancel()
    assert await asyncio.gather(*steps[1::2]) == [(True, f"{n}") for n in range(1, 300, 2)]


async def test_a_busy_event_loop_is_not_a_dead_redis(connect, monkeypatch):
    store = connect()
    await store.changes(None)
    monkeypatch.setattr(redis_link, "TIMEOUT_SECONDS", 0.15)
    step = asyncio.create_task(store.swap("name", "", "1"))
    while not step.done():
        time.sleep(0.16)
        await asyncio.sleep(0)
    assert step.result() == (True, "1")


async def test_a_frozen_redis_is_waited_for_once(join, redis_server, rejoined, monkeypatch):
    state = await join()
    monkeypatch.setattr(redis_link, "TIMEOUT_SECONDS", 0.15)
    redis_server.freeze()
    wide = Limit(interval=1, burst=5000)
    assert all(await asyncio.gather(*(state.book("pace:key", wide, 0, 0) for _ in range(2000))))
    assert state.problem == "Redis does not answer in time"
    with pytest.raises(StopIteration):  # It ends without once yielding to the event loop.
        state.update("note", lambda _: "learned meanwhile").send(None)

    monkeypatch.setattr(redis_link, "TIMEOUT_SECONDS", 60)
    redis_server.thaw()
    await rejoined(state)
    assert (await join()).record("note") == "learned meanwhile"


async def test_a_connection_that_is_slow_to_open_is_used_once_it_is_open(
    connect, redis_server, monkeypatch
):
    store, opened = connect(), redis_server.client.info()["total_connections_received"]
    monkeypatch.setattr(redis_link, "TIMEOUT_SECONDS", 0.02)
    redis_server.freeze()
    for name in "sent late", "never sent":
        with pytest.raises(StoreError, match="in time"):
            await store.swap(name, "", "1")
    monkeypatch.setattr(redis_link, "TIMEOUT_SECONDS", 60)
    redis_server.thaw()
    await store._link._sender
    assert (await store.changes(None)).records == {"sent late": "1"}
    assert redis_server.client.info()["total_connections_received"] == opened + 1


async def test_a_dropped_idle_connection_goes_unnoticed(join, redis_server):
    state = await join()
    redis_server.client.client_kill_filter(_type="normal", skipme=True)
    redis_server.client.script_flush()
    await state.update("note", lambda _: "1")
    assert state.problem is None
    assert (await join()).record("note") == "1"


@pytest.mark.parametrize("snapshot", [False, True], ids=["empty", "from an old snapshot"])
async def test_a_restart_gives_no_budget_back(join, redis_server, rejoined, snapshot):
    state = await join()
    ledger = Ledger(state)
    await ledger.charge(MONTH, {"token": 10}, [])
    if snapshot:
        redis_server.client.save()
    await ledger.charge(MONTH, {"token": 30}, [])
    await state.book("pace:key", ONCE, 0, 0)
    await state.sync()
    redis_server.kill()
    redis_server.start()
    assert await ledger.charge(MONTH, {"token": 1}, []) is None
    ledger.add(MONTH, {"token": 1})
    assert await state.book("pace:key", ONCE, 0, 0) is None
    await rejoined(state)
    assert await Ledger(await join()).totals(MONTH) == {"token": 41}


@pytest.mark.parametrize(
    ("trouble", "cure", "said"),
    [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "maxmemory"),
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0", "replicas"),
    ],
)
async def test_a_redis_that_refuses_writes_says_why(
    join, redis_server, rejoined, trouble, cure, said
):
    state = await join()
    redis_server.client.execute_command(trouble)
    assert await state.book("pace:key", ONCE, 0, 0)
    assert said in state.problem
    redis_server.client.execute_command(cure)
    await rejoined(state)
    assert await (await join()).book("pace:key", ONCE, 0, 0) is None


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("redis://:marker-wrong@127.0.0.1:{port}", "refused the user or password"),
        ("redis://127.0.0.1:{port}", "refused the user or password"),
        ("redis://:{password}@127.0.0.1:{closed}", "Connection refused"),
        ("redis://:{password}@127.0.0.1:{port}/99", "out of range"),
        ("redis://:marker/slash@127.0.0.1:{port}", "%-escape the password"),
        ("redis://:{password}@127.0.0.1:{port}?marker=1", "cannot be read"),
        ("redis://:{password}@127.0.0.1:{vendor}", "cannot be reached"),
        ("unix://:{password}@{home}/none.sock", "No such file"),
    ],
)
async def test_a_wrong_address_is_explained_without_the_password(
    join, redis_server, sim, home, caplog, address, said
):
    ports = {"port": redis_server.port, "closed": free_port(), "vendor": sim.exa.origin[17:]}
    state = await join(url=address.format(password=PASSWORD, home=home, **ports))
    assert said in state.problem
    ours = [r.getMessage() for r in caplog.records if r.name.startswith("searchpool")]
    assert "marker" not in "".join([state.problem, *ours])


async def test_without_the_extra_the_warning_says_how_to_get_it(join, monkeypatch):
    monkeypatch.setitem(sys.modules, "redis.asyncio", None)
    state = await join()
    assert "pip install 'searchpool[redis]'" in state.problem
    assert await state.book("pace:key", ONCE, 0, 0)


async def test_tls_and_a_unix_socket_work(join, tmp_path_factory):
    folder, authority, port = tmp_path_factory.mktemp("r"), trustme.CA(), free_port()
    authority.cert_pem.write_to_path(folder / "ca")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "pem")
    tls = f"--tls-port {port} --tls-auth-clients no".split()
    files = ["--tls-cert-file", folder / "pem", "--tls-key-file", folder / "pem"]
    with RedisServer(*tls, *files, "--unixsocket", folder / "s"):
        secure = f"rediss://:{PASSWORD}@127.0.0.1:{port}"
        assert "ssl_ca_certs" in (await join(url=secure)).problem
        await (await join(url=f"{secure}?ssl_ca_certs={folder}/ca")).update("note", lambda _: "1")
        assert (await join(url=f"unix://:{PASSWORD}@{folder}/s")).record("note") == "1"
