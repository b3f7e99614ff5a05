"""A real `searchpool serve` process."""

import asyncio
import itertools
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from searchpool.config.home import Home
from searchpool.config.tokens import Tokens
from searchpool.launcher import announced
from searchpool.server.app import routes
from tests.simulators import faults
from tests.support.cli import COMMAND
from tests.support.gateway import AS_JSON, MCP_CALL, PATIENCE, SERVE, bearer, end, eventually
from tests.support.programs import NOBODY_LISTENS, require
from tests.support.sim import DEFAULT_ACCESS, entry, write_home

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals or rlimits")
NEW_CONNECTION = {"Connection": "close"}


def searchpool(*arguments, input=None):
    command = [sys.executable, "-m", "searchpool", *arguments]
    return subprocess.run(
        command, input=input, capture_output=True, encoding="utf-8", timeout=PATIENCE
    )


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def samples(served):
    text = served.http.get("/metrics", headers=NEW_CONNECTION).text
    return {
        (sample.name, *(sample.labels[name] for name in sorted(sample.labels))): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


@posix_only
@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_answers_what_is_in_flight_and_leaves_nothing(sim, home, serve, workers):
    write_home(home, sim, tavily=[sim.tavily.add_key()], request_timeout_ms=0)
    sim.tavily.fail(faults.stall())
    served = serve("--workers", workers)
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(served.search)
        eventually(lambda: sim.tavily.searches)
        served.process.terminate()
        eventually(lambda: not listening(served.port))
        assert served.process.poll() is None
        sim.tavily.release()
    assert reply.result().is_success
    assert served.process.wait(PATIENCE) == 0
    assert announced(Home(home, home)) == []
    assert all(" INFO " in line for line in served.log().splitlines()), served.log()


def test_metrics_add_up_over_workers_and_stop_ends_them_all(sim, home, serve):
    write_home(home, sim, tavily=[entry(sim.tavily.add_key(), rpm=10**6)])
    served = serve("--workers", "2")
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda n: served.search(f"q{n}", headers=NEW_CONNECTION), range(60)))
    eventually(lambda: samples(served)["searchpool_requests_total", "/v1/search", "200"] == 60)
    for _ in range(10):
        scraped = samples(served)
        assert scraped["searchpool_attempts_total", "OK", "tavily"] == 60
        assert scraped["searchpool_searches_total", "answered"] == 60
        assert scraped["searchpool_keys", "tavily", "ready"] == 1
    assert served.url in searchpool("stop").stdout
    assert served.process.wait(PATIENCE) == 0


def test_workers_do_not_outlive_a_killed_supervisor(sim, home, serve, tmp_path):
    write_home(home, sim)
    served = serve("--workers", "2", environ={"TMPDIR": str(tmp_path)})
    served.process.kill()
    eventually(lambda: not listening(served.port))


@posix_only
def test_too_low_a_hard_limit_on_open_files_is_pointed_out(sim, home, serve):
    write_home(home, sim)
    served = serve(command=[require("sh"), "-c", 'ulimit -n 1000 && exec "$@"', "sh", *COMMAND])
    assert "1000 files, enough for about 500 searches" in served.log()


def test_callers_cannot_add_series(sim, home, gateway):
    write_home(home, sim, tavily=[sim.tavily.add_key()])
    served = gateway()

    def series_after(word):
        for path in f"/{word}", f"/p/{word}/v1/search", f"/t/{word}/v1/search", f"/admin/{word}":
            served.http.post(path, json={"query": word})
        served.http.get(f"/research/{word}")
        samples(served)
        return set(samples(served))

    assert series_after("first") == series_after("second")


def test_a_taken_port_gives_one_line(sim, home):
    write_home(home, sim)
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        run = searchpool("serve", "--port", str(port))
    [line] = run.stderr.splitlines()
    assert run.returncode == 2
    assert f"Port {port} on 127.0.0.1 is taken by another program" in line


def test_a_second_serve_says_that_the_first_is_running(sim, home, serve):
    write_home(home, sim)
    served = serve()
    [line] = searchpool("serve", "--port", str(served.port)).stderr.splitlines()
    assert f"serving {served.url} already" in line
    assert served.http.get("/healthz").is_success


def test_a_key_added_by_the_command_is_used_by_every_workers_next_search(sim, home, serve):
    write_home(home, sim, tavily=[spent := sim.tavily.add_key()])
    spent.spend()
    served = serve("--workers", "2")
    assert served.search().json()["error"]["reason"] == "quota"
    added = searchpool("keys", "add", "tavily", input=sim.tavily.add_key().secret)
    assert added.returncode == 0, added.stderr
    assert all(served.search(f"q{n}", headers=NEW_CONNECTION).is_success for n in range(6))


def test_the_json_log_has_a_line_for_each_attempt_with_the_replys_id(sim, home, serve):
    broken = sim.tavily.add_key()
    broken.fail(faults.server_error())
    write_home(home, sim, tavily=[broken], exa=[sim.exa.add_key()], server={"log_format": "json"})
    served = serve()
    reply = served.search("a private question")
    lines = [json.loads(line) for line in served.log().splitlines()]
    attempts = [line for line in lines if line.get("request_id") == reply.headers["x-request-id"]]
    assert [(line["provider"], line["key_id"], line["code"]) for line in attempts] == [
        ("tavily", "SIM_TAVILY_1", "ERROR"),
        ("exa", "SIM_EXA_1", "OK"),
    ]
    assert "private question" not in served.log()


def test_no_secret_reaches_a_reply_the_log_or_a_metric(sim, home, serve):
    keys = {name: [sim[name].add_key(f"MARKER-{name}")] for name in ("tavily", "cloudsway")}
    proxied = {"keys": [sim.exa.add_key("MARKER-exa")], "proxy": "http://u:MARKER-pw@127.0.0.1:9"}
    write_home(home, sim, **keys, exa=proxied, server={"require_token": True})
    token = Tokens(Home(home, home)).create("laptop")
    served, replies = serve(), []
    calls = [
        ("POST", "/v1/search", {"query": "tides"}),
        ("POST", "/search", {"query": "tides"}),
        ("GET", "/search?q=tides", None),
        ("POST", "/extract", {"urls": ["https://example.com/tides"]}),
        ("POST", "/mcp", MCP_CALL),
    ]
    for status, name, (method, path, body) in itertools.product((500, 401), [*keys, "exa"], calls):
        sim[name].heal()
        sim[name].fail(faults.echo_secret(status))
        assert served.admin.post("/admin/keys/reset").is_success
        url = f"/t/{token}/p/{name}{path}"
        replies.append(served.http.request(method, url, json=body, headers=AS_JSON))
        assert name != "tavily" or "[redacted]" in replies[-1].text, path
    replies.append(served.search(headers=bearer("MARKER-unknown"), api_key="MARKER-body"))
    replies += [served.admin.get(route.path) for route in routes() if "GET" in route.methods]
    seen = served.log() + "".join(f"{reply.headers}{reply.text}" for reply in replies)
    assert "[redacted]" in served.log()
    for secret in "MARKER", token, served.admin_token, keys["cloudsway"][0].endpoint:
        assert secret not in seen


@posix_only
async def test_2000_searches_in_flight_are_answered_under_the_usual_file_limit(sim, home, serve):
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < 10_000:
        pytest.skip("this machine allows too few open files")
    patient = {"request_timeout_ms": 0, "deadline_ms": 280_000, "hedge": False}
    write_home(home, sim, tavily=[entry(sim.tavily.add_key(), rpm=10**7)], **patient)
    sim.tavily.fail(faults.stall())

    async def search(session, number):
        async with session.post("/v1/search", json={"query": f"q{number}"}) as reply:
            return reply.status

    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
        served = serve()
        resource.setrlimit(resource.RLIMIT_NOFILE, (10_000, hard))
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(served.url, connector=connector) as session:
            searches = asyncio.gather(*(search(session, number) for number in range(2000)))
            await asyncio.to_thread(eventually, lambda: len(sim.tavily.searches) == 2000)
            sim.tavily.release()
            assert set(await searches) == {200}
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@posix_only
def test_a_terminal_shows_the_token_and_a_line_that_searches_and_a_log_shows_neither(
    sim, home, serve, tmp_path
):
    import pty

    write_home(home, sim, tavily=[sim.tavily.add_key()], server=DEFAULT_ACCESS)
    token = searchpool("tokens", "show").stdout.strip()
    assert token not in serve().log()
    ours, theirs = pty.openpty()
    with open(ours) as screen, (tmp_path / "log").open("w") as log:  # noqa: PTH123
        process = subprocess.Popen([*SERVE, "--port", "0"], stdout=theirs, stderr=log)
        os.close(theirs)
        try:
            shown = list(itertools.islice(screen, 7))
            proxied = os.environ | {"http_proxy": NOBODY_LISTENS}
            found = subprocess.check_output(shown[-1], shell=True, env=proxied, timeout=PATIENCE)
        finally:
            end(process)
    assert f"Token:    {token}" in shown[2]
    assert json.loads(found)["results"][0]["title"] == "tide tables: an introduction"
    assert token not in (tmp_path / "log").read_text()
