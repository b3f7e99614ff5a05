"""The public classes, against simulated vendors over real sockets."""

import asyncio
import json
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

import searchpool
from searchpool import (
    Config,
    CredentialMissingError,
    InvalidRequestError,
    ProviderError,
    SearchError,
    SearchPool,
    SyncSearchPool,
    UnavailableError,
)
from searchpool.config.files import write_atomically
from searchpool.models import SearchOptions, SearchRequest
from tests.simulators import Page, busiest, faults
from tests.support.sim import entry, write_home
from tests.support.world import codes

VENDORS = ["tavily", "exa", "doubao", "cloudsway", "searxng"]


def set_up(home, sim, name, **settings):
    table = {} if name == "searxng" else [sim[name].add_key()]
    write_home(home, sim, **{name: table}, **settings)


async def search(query="tides", **options):
    async with SearchPool() as pool:
        return await pool.search(query, **options)


def test_every_export_resolves_and_every_request_field_is_an_option():
    assert all(getattr(searchpool, name) for name in searchpool.__all__)
    assert ["query", *SearchOptions.__annotations__] == list(SearchRequest.model_fields)


async def test_a_given_config_stands_in_for_the_file(home, sim):
    (home / "config.toml").write_text("not toml")
    table = sim.exa.settings | {"keys": [{"id": "mine", "api_key": sim.exa.add_key().secret}]}
    async with SearchPool(Config(providers={"exa": table})) as pool:
        assert pool.available()
        result = (await pool.search("tides", max_results=2)).to_dict()
        (key,) = (await pool.status()).providers[0].keys
    assert (result["provider"], result["key_id"], len(result["sources"])) == ("exa", "mine", 2)
    assert "null" not in json.dumps(result)
    assert key.dollars_this_month == pytest.approx(sim.exa.searches[0].cost)


def test_the_blocking_pool_serves_many_threads_and_refuses_once_closed(home, sim):
    set_up(home, sim, "tavily")
    with SyncSearchPool() as pool, ThreadPoolExecutor(4) as threads:
        assert [result.query for result in threads.map(pool.search, "wxyz")] == list("wxyz")
        assert pool.refresh_usage().providers[0].quota.used == 8
        assert pool.available()
    assert not pool.available()
    with pytest.raises(UnavailableError, match="closed"):
        pool.search("late")


async def test_with_nothing_set_up_the_anonymous_tier_serves_one_a_second_and_says_so(home, sim):
    write_home(home, sim)
    async with SearchPool() as pool:
        results = await asyncio.gather(*map(pool.search, "xy"))
        assert (await pool.status()).keyless
    assert all("No key is set up" in result.notices[0] for result in results)
    assert busiest(sim.exa_mcp.calls, 0.5) == 1


async def test_keys_serve_before_the_anonymous_entry(home, sim):
    key = sim.exa.add_key()
    write_home(home, sim, exa=[{"anonymous": True}, key], cache_ttl_ms=0)
    assert (await search()).key_id == "SIM_EXA_2"
    key.spend()
    assert codes(await search()) == [("SIM_EXA_2", "QUOTA_EXHAUSTED"), ("exa-anonymous", "OK")]


async def test_a_missing_secret_is_an_error_and_no_reason_to_go_anonymous(home, sim):
    write_home(home, sim, exa=[{"api_key_env": "FORGOTTEN"}])
    async with SearchPool() as pool:
        assert not pool.available()
        with pytest.raises(CredentialMissingError, match="FORGOTTEN") as caught:
            await pool.search("tides")
    assert (caught.value.http_status, sim.calls) == (503, [])


async def test_a_provider_without_a_secret_shows_among_the_attempts(home, sim):
    write_home(home, sim, tavily=[{"api_key_env": "FORGOTTEN"}], doubao=[sim.doubao.add_key()])
    assert codes(await search()) == [("FORGOTTEN", "CREDENTIAL_MISSING"), ("SIM_DOUBAO_1", "OK")]


async def test_an_edit_applies_to_the_next_search_and_keeps_cooldowns(home, sim):
    bad, added = sim.exa.add_key(), sim.exa.add_key()
    bad.revoke()
    write_home(home, sim, exa=[bad])
    async with SearchPool() as pool:
        with pytest.raises(ProviderError):
            await pool.search("one")
        config = write_home(home, sim, exa=[entry(bad, remark="edited"), added])
        assert codes(await pool.search("two")) == [("SIM_EXA_2", "OK")]
        write_atomically(config, "cooldown = ")
        assert codes(await pool.search("three")) == [("SIM_EXA_2", "OK")]
        assert "config.toml" in (await pool.status()).warnings[0]


async def test_a_bad_key_returns_when_its_secret_changes(home, sim):
    bad = sim.exa.add_key()
    bad.revoke()
    write_home(home, sim, exa=[bad])
    with pytest.raises(ProviderError):
        await search()
    write_home(home, sim, exa=[sim.exa.add_key()])
    assert codes(await search()) == [("SIM_EXA_1", "OK")]


async def test_no_other_vendor_hears_anything_when_only_one_is_allowed(home, sim):
    keys = {name: [sim[name].add_key()] for name in VENDORS[:4]}
    write_home(home, sim, **keys, searxng={}, allowed_providers=["cloudsway"])
    async with SearchPool() as pool:
        assert (await pool.search("tides", provider="felo")).provider == "cloudsway"
        sim.cloudsway.fail(faults.server_error())
        for provider in (None, "all", *VENDORS):
            with pytest.raises(SearchError):
                await pool.search("more tides", provider=provider)
        await pool.refresh_usage()
    assert {call.vendor for call in sim.calls} == {"cloudsway"}


async def test_an_endpoint_that_takes_no_filters_says_so_without_any_setting(home, sim):
    key = sim.cloudsway.add_key()
    key.endpoint = key.endpoint.replace("/smart", "/serp")
    write_home(home, sim, cloudsway=[key])
    assert any("cloudsway" in notice for notice in (await search(time_range="week")).notices)


async def test_a_bad_proxy_variable_costs_only_the_providers_that_would_use_it(
    home, sim, monkeypatch
):
    monkeypatch.setenv("HTTPS_PROXY", "gopher://127.0.0.1:9")
    tavily = {"keys": [sim.tavily.add_key()], "base_url": "https://vendor.test"}
    write_home(home, sim, tavily=tavily, exa=[sim.exa.add_key()])
    failed, served = (await search()).attempts
    assert ("HTTPS_PROXY" in failed.message, served.provider) == (True, "exa")


async def test_a_private_provider_serves_only_when_named(home, sim):
    keys = {"exa": [sim.exa.add_key()], "cloudsway": [sim.cloudsway.add_key()]}
    sim.exa.fail(faults.server_error())
    write_home(home, sim, **keys)
    with pytest.raises(ProviderError):
        await search()
    write_home(home, sim, **keys, provider_priority=["exa", "cloudsway"])
    with pytest.raises(ProviderError):
        await search(provider="all")
    assert not sim.cloudsway.calls
    assert (await search()).provider == "cloudsway"


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"provider": "tavly"}, InvalidRequestError, "Did you mean tavily"),
        ({"provider": "doubao"}, CredentialMissingError, "searchpool keys add doubao"),
        ({"max_result": 3}, InvalidRequestError, "Did you mean max_results"),
        ({"time_range": "decade"}, InvalidRequestError, "time_range.*'year'"),
        ({"include_domains": ["not a domain"]}, InvalidRequestError, "include_domains"),
        ({"query": "x" * 10_001}, InvalidRequestError, "10000 characters"),
        ({"provider_options": {"exa": {"base_url": "x"}}}, InvalidRequestError, "exa.base_url"),
    ],
)
async def test_a_wrong_request_names_its_fault_and_reaches_no_vendor(
    home, sim, options, kind, message
):
    set_up(home, sim, "exa")
    with pytest.raises(kind, match=message):
        await search(**options)
    assert not sim.calls


@pytest.mark.parametrize("fault", [faults.status(402), faults.html(520)])
async def test_the_anonymous_tier_fails_over_and_each_failure_gets_a_short_reason(home, sim, fault):
    sim.exa_mcp.fail(fault)
    sim.doubao.fail(faults.server_error(), times=1)
    write_home(home, sim, exa=[{"anonymous": True}], doubao=[sim.doubao.add_key()])
    with pytest.raises(ProviderError) as caught:
        await search()
    assert [0 < len(attempt.message) < 400 for attempt in caught.value.attempts] == [True, True]
    assert (await search()).provider == "doubao"


async def test_blocked_engines_are_a_failure_but_nothing_found_is_not(home, sim):
    set_up(home, sim, "searxng")
    sim.searxng.pages = []
    assert (await search()).sources == ()
    sim.searxng.engines_down = True
    with pytest.raises(ProviderError):
        await search()


@pytest.mark.parametrize("query", ["tide tables " * 75, "青岛潮汐表" * 180])
@pytest.mark.parametrize("name", ["tavily", "doubao"])
async def test_a_long_query_is_shortened_with_a_notice(home, sim, name, query):
    set_up(home, sim, name)
    result = await search(query)
    assert len(result.attempts) == 1
    assert any("hortened" in notice for notice in result.notices)


async def test_a_whole_page_from_doubao_is_cut_to_its_passages(home, sim):
    set_up(home, sim, "doubao")
    filler = "港口停着许多渔船。" * 500
    sim.doubao.pages = [Page("https://a.com/", content=f"{filler}青岛的满潮在六点。{filler}")]
    result = await search("青岛几点满潮")
    assert "青岛的满潮在六点。" in result.sources[0].snippet
    assert "Cut 1 snippet to 2000 characters." in result.notices


async def test_clashing_and_empty_fields_are_settled_before_they_go_upstream(home, sim):
    set_up(home, sim, "tavily")
    await search(time_range="week", start_date="2026-05-10", end_date="", country="IT")
    body = sim.tavily.searches[0].body
    assert (body["start_date"], body["country"]) == ("2026-05-10", "italy")
    assert not body.keys() & {"time_range", "end_date"}


async def test_only_an_inferred_filter_that_finds_nothing_is_dropped(home, sim):
    set_up(home, sim, "tavily")
    sim.tavily.pages = lambda ask: [] if ask.since else [Page("https://example.com/undated")]
    result = await search("tide news from the past week")
    assert (len(result.sources), len(result.attempts)) == (1, 2)
    assert "found nothing" in result.notices[0]
    explicit = await search(time_range="week")
    assert (explicit.sources, len(explicit.attempts)) == ((), 1)


@pytest.mark.parametrize("name", VENDORS)
async def test_domains_are_checked_and_dates_read_for_every_provider(home, sim, name):
    set_up(home, sim, name)
    published = datetime(2026, 9, 1, 8, tzinfo=UTC)
    hosts = ["notgov.uk", "www.gov.uk", "gov.uk.example.com", "d149.gov.uk"]
    sim[name].pages = [Page(f"https://{host}/", published=published) for host in hosts]
    excluded = [f"d{number}.gov.uk" for number in range(150)]
    (source,) = (await search(include_domains=["gov.uk"], exclude_domains=excluded)).sources
    assert (source.url, source.published_at[:10]) == ("https://www.gov.uk/", "2026-09-01")


@pytest.mark.parametrize("status", [401, 500])
@pytest.mark.parametrize("name", VENDORS[:4])
async def test_a_secret_that_a_vendor_echoes_goes_nowhere(home, sim, caplog, name, status):
    caplog.set_level(logging.DEBUG)
    key = sim[name].add_key()
    key.fail(faults.echo_secret(status))
    write_home(home, sim, **{name: [key]})
    async with SearchPool() as pool:
        with pytest.raises(ProviderError, match="redacted") as caught:
            await pool.search("a private question")
        output = f"{caught.value.to_dict()} {await pool.status()!r} {caplog.text}"
    output += (home / "state.db").read_bytes().decode("latin-1")
    assert len([r for r in caplog.records if r.name == "searchpool.attempts"]) == 1
    for secret in filter(None, (key.secret, key.token, "private question")):
        assert secret not in output


def test_eight_processes_at_once_obey_one_keys_limit(home, sim):
    key = sim.tavily.add_key()
    # No qps: under that rule, a process that wakes late gives up its slot.
    write_home(home, sim, tavily=[entry(key, rpm=1, burst=20)], max_wait_ms=0, cache_ttl_ms=0)
    program = """
import contextlib, searchpool
with searchpool.SyncSearchPool() as pool:
    print("ready", flush=True)
    input()
    for number in range(6):
        with contextlib.suppress(searchpool.UnavailableError):
            pool.search(f"query {number}")
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", program], **pipes) for _ in range(8)]
    for process in processes:
        assert process.stdout.readline() == "ready\n"
    for process in processes:
        print(file=process.stdin, flush=True)
    for process in processes:
        process.communicate()
    assert [process.returncode for process in processes] == [0] * 8
    assert len(key.searches) == 20
