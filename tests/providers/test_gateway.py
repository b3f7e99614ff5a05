"""A teammate's pool in front of a team's real gateway, with simulated vendors behind both."""

from contextlib import AsyncExitStack

import aiohttp
import pytest

from searchpool.config.edit import Draft
from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.config.tokens import Tokens
from searchpool.errors import InvalidRequestError, SearchError
from searchpool.hosts.shell import find_shell_only
from searchpool.models import SearchRequest
from searchpool.pool.engine import Engine
from searchpool.pool.request import Caller
from tests.simulators import Page, WebPage, faults
from tests.support.cli import searchpool
from tests.support.sim import entry, write_home

URL = "https://example.org/a"


class Mate:
    def __init__(self, folder):
        self.engine = Engine(LiveConfig(Home(folder, folder), environ={}))

    async def search(self, query="tides", **fields):
        return await self.engine.search(SearchRequest(query=query, **fields), Caller("cli"))

    async def fetch(self, *urls, **fields):
        return await self.engine.fetch({"urls": urls, **fields}, Caller("cli"))

    async def error(self, query="tides", **fields):
        with pytest.raises(SearchError) as caught:
            await self.search(query, **fields)
        return caught.value

    async def key(self):
        return (await self.engine.status()).providers[0].keys[0]


def relay(url, token=None, **table):
    key = {"api_key": token} if token else {"anonymous": True}
    return {"searchpool": {"base_url": url, "keys": [key], **table}}


@pytest.fixture
def team(sim, home, gateway):
    key = sim.tavily.add_key()
    write_home(home, sim, tavily=[entry(key, rpm=60_000)], server={"require_token": True})
    served = gateway()
    served.key, served.tokens = key, Tokens(Home(home, home))
    return served


@pytest.fixture
async def pool_at():
    async with AsyncExitStack() as stack:

        def opened(folder):
            mate = Mate(folder)
            stack.push_async_callback(mate.engine.close)
            return mate

        yield opened


@pytest.fixture
def join(sim, team, tmp_path, pool_at):
    def joined(caps=None, table=None, **settings):
        token = team.tokens.create("ann", **caps or {})
        settings |= relay(team.url, token, **table or {})
        write_home(tmp_path / "ann", sim, provider_priority=["searchpool"], **settings)
        return pool_at(tmp_path / "ann")

    return joined


def used(served):
    _owners, *tokens = served.admin.get("/admin/tokens").json()["tokens"]
    return {token["name"]: token["used_this_month"] for token in tokens}


@pytest.mark.parametrize(
    "fields",
    [
        {"query": "latest news on tides today site:example.org"},
        {"query": "latest news on tides today site:example.org", "verbatim": True},
        {"query": "tide news", "topic": "general", "country": "Italy", "language": "de"},
        {"include_domains": [".org", "-wiki.example.org"], "exclude_domains": ["a.example"]},
        {"time_range": "week", "start_date": "2026-01-05", "end_date": "2026-03-05"},
        {"include_answer": True, "include_content": True, "max_results": 2},
        {"include_answer": False, "provider_options": {"tavily": {"search_depth": "basic"}}},
        {"query": "潮" * 900, "provider": "tavily"},
    ],
)
async def test_a_search_is_the_one_that_the_gateway_makes_for_its_own_callers(
    sim, team, join, fields
):
    fields = {"query": "tides", "fresh": True} | fields
    own = team.admin.post("/v1/search", json=fields).json()
    ours = (await join().search(**fields)).to_dict()
    first, second = sim.tavily.searches
    assert second.body == first.body
    assert own["sources"]
    for name in "query", "sources", "answer", "notices", "truncated":
        assert ours.get(name) == own.get(name), name
    assert (ours["provider"], used(team)) == ("searchpool", {"ann": 1})


async def test_the_teammates_fixed_filters_apply_and_off_stops_the_guessing(sim, join):
    mate = join(table={"time_range": "off", "exclude_domains": ["a.example"]})
    assert (await mate.search("latest news today")).notices == ()
    body = sim.tavily.searches[0].body
    assert (body["exclude_domains"], body.get("time_range")) == (["a.example"], None)


async def test_a_cut_snippet_is_reported_once(sim, join):
    sim.tavily.pages = [Page(URL, snippet="The tides turn. " * 1000)]
    (notice,) = (await join().search()).notices
    assert notice.startswith("Cut 1 snippet to ")


async def test_pages_come_whole_in_one_request_beyond_the_usual_size_of_a_reply(sim, team, join):
    urls = [f"{URL}{number}" for number in range(3)]
    sim.web.update(dict.fromkeys(urls, WebPage.long(3_000_000)) | {URL: WebPage(status=404)})
    for url in urls:  # The gateway's cache then holds more than a vendor may send at once.
        team.admin.post("/v1/fetch", json={"urls": url, "max_chars": 1})
    read = await join().fetch(*urls, URL)
    assert [(page.url, len(page.content)) for page in read.pages] == [(u, 3_000_000) for u in urls]
    assert read.failed[0].message.startswith("searchpool: tavily: ")
    assert used(team) == {"ann": 1}


async def test_a_fetch_may_name_one_of_the_teams_readers(sim, join):
    mate = join(exa=[sim.exa.add_key()])
    await mate.fetch(URL, provider="tavily")
    await mate.fetch(URL, provider="tavily", fresh=True)
    assert (len(sim.tavily.reads), sim.exa.reads) == (2, [])
    with pytest.raises(SearchError, match="gateway answered: jina is not set up"):
        await mate.fetch(URL, provider="jina")


async def test_a_revoked_token_is_a_bad_key(team, join):
    mate = join()
    team.tokens.revoke("ann")
    error = await mate.error()
    assert (error.reason, (await mate.key()).reason) == ("bad_key", "bad_key")
    assert "token ann was revoked" in error.message


@pytest.mark.parametrize(
    ("cap", "reason", "rest"), [("rpm", "busy", "rate_limit"), ("monthly_budget", "quota", "quota")]
)
async def test_a_tokens_cap_is_a_wait(join, cap, reason, rest):
    mate = join({cap: 1})
    await mate.search("first")
    error = await mate.error()
    assert (error.reason, error.http_status, (await mate.key()).reason) == (reason, 429, rest)
    assert error.message.startswith("The searchpool gateway answered: The token ann has reached")
    assert error.retry_after_ms > 10_000


@pytest.mark.parametrize(
    ("fault", "reason"),
    [(faults.spent(), "quota"), (faults.bad_key(), "bad_key"), (faults.server_error(), "outage")],
)
async def test_the_teams_trouble_is_passed_on_and_is_not_the_tokens(sim, team, join, fault, reason):
    mate = join()
    sim.tavily.fail(fault, on="search")
    error = await mate.error()
    assert (error.reason, len(sim.tavily.searches), (await mate.key()).state) == (
        reason,
        1,
        "ready",
    )
    assert error.message.startswith("The searchpool gateway answered: tavily ")
    sim.tavily.heal()
    team.admin.post("/admin/keys/test", json={})
    assert (await mate.search()).provider == "searchpool"


async def test_the_wait_for_the_teams_vendors_is_passed_on_but_rests_the_token_a_minute(sim, join):
    mate = join()
    sim.tavily.fail(faults.rate_limit(retry_after=900), on="search")
    error = await mate.error()
    assert (error.reason, error.retry_after_ms > 600_000) == ("busy", True)
    assert (await mate.error("again")).retry_after_ms <= 60_000


async def test_a_wrong_request_or_a_provider_that_the_team_lacks_marks_nothing(sim, join):
    mate = join()
    for number in range(4):
        error = await mate.error(f"tides {number}", provider="brave")
        assert (error.reason, "brave is not set up" in error.message) == ("config", True)
    sim.tavily.fail(faults.bad_request(), on="search")
    assert isinstance(await mate.error(), InvalidRequestError)
    assert (await mate.key()).state == "ready"


async def test_own_keys_take_over(sim, team, join):
    mate = join(exa=[sim.exa.add_key()])
    assert (await mate.search("first")).provider == "searchpool"
    team.key.spend()
    attempts = (await mate.search()).attempts
    assert [(a.provider, a.code) for a in attempts] == [("searchpool", "ERROR"), ("exa", "OK")]


async def test_a_gateway_that_cannot_be_connected_to_is_given_up_unbilled(sim, join, monkeypatch):
    connect, limits = aiohttp.TCPConnector.connect, []

    async def first_times_out(self, request, traces, timeout):
        if request.url.path == "/v1/search":
            limits.append(timeout.connect)
            raise TimeoutError
        return await connect(self, request, traces, timeout)

    monkeypatch.setattr(aiohttp.TCPConnector, "connect", first_times_out)
    lost, won = (await join(exa=[sim.exa.add_key()]).search()).attempts
    assert (limits, lost.message, lost.credits) == ([5], "no reply within 5 s", 0)
    assert won.provider == "exa"


async def test_a_slow_gateway_is_neither_hedged_nor_timed_out(sim, join):
    mate = join(exa=[sim.exa.add_key()], request_timeout_ms=1)
    for number in range(70):  # Enough to learn its latency, and more than the usual rpm.
        await mate.search(f"tides {number}")
    sim.tavily.latency = 2.5
    assert [a.provider for a in (await mate.search()).attempts] == ["searchpool"]
    assert (sim.exa.searches, (await mate.key()).rpm) == ([], 60_000)


@pytest.mark.parametrize("with_token", [False, True])
async def test_a_gateway_on_loopback_needs_no_token_but_counts_one(
    sim, home, gateway, tmp_path, pool_at, with_token
):
    write_home(home, sim, tavily=[sim.tavily.add_key()])
    served, token = gateway(), Tokens(Home(home, home)).create("ann")
    write_home(tmp_path / "ann", sim, **relay(served.url, token if with_token else None))
    mate = pool_at(tmp_path / "ann")
    assert len((await mate.search()).sources) == 5
    assert (await mate.fetch(URL)).pages[0].provider == "searchpool"
    assert used(served) == {"ann": 2 * with_token}


async def test_a_gateway_that_points_at_itself_says_so(sim, home, gateway, pool_at):
    write_home(home, sim, **relay(sim.searchpool.base_url))
    served = gateway()
    write_home(home, sim, **relay(served.url))
    for reply in served.search(), served.http.post("/v1/fetch", json={"urls": URL}):
        error = reply.json()["error"]
        assert (error["reason"], len(error["attempts"])) == ("config", 1)
        assert "already passed through" in error["message"]
    assert "already passed through" in (await pool_at(home).error()).message

    key = sim.tavily.add_key()
    write_home(home, sim, tavily=[key], provider_priority=["searchpool"], **relay(served.url))
    assert (served.search().json()["provider"], len(sim.tavily.searches)) == ("tavily", 1)


def test_two_gateways_that_point_at_each_other_say_so(sim, home, gateway, serve, tmp_path):
    write_home(home, sim, **relay(sim.searchpool.base_url))
    first = gateway()
    write_home(tmp_path / "other", sim, **relay(first.url))
    write_home(home, sim, **relay(serve(home=tmp_path / "other").url))
    error = first.search().json()["error"]
    assert error["reason"] == "config"
    assert error["message"].count("gateway answered") == 2
    assert "already passed through" in error["message"]


async def test_a_wrong_address_blames_neither_token_nor_request(sim, team, tmp_path, pool_at):
    write_home(tmp_path / "ann", sim, **relay(f"{team.url}/v1", team.tokens.create("ann")))
    error = await pool_at(tmp_path / "ann").error()
    assert (error.reason, error.message.endswith("Check base_url.")) == ("outage", True)


def test_a_teammate_joins_with_one_command(sim, team, tmp_path):
    token = team.tokens.create("ann")
    write_home(tmp_path / "ann", sim, exa=[sim.exa.add_key()])

    def run(*arguments, stdin=""):
        return searchpool(*arguments, stdin=stdin, env={"SEARCHPOOL_HOME": str(tmp_path / "ann")})

    assert "--base-url" in run("keys", "add", "searchpool", stdin=token).err
    assert "client token" in run("keys", "add", "tavily", stdin=token).err
    added = run("keys", "add", "searchpool", "--base-url", team.url, stdin=token)
    assert "Searches try searchpool, exa." in added.out
    assert run("keys", "test", "SEARCHPOOL_TOKEN").code == 0
    assert "searchpool: 1 of 1 key in service" in run("doctor").out
    assert "SEARCHPOOL_TOKEN" in run("status").out

    (tmp_path / "in.txt").write_text("".join(f"tides {number}\n" for number in range(150)))
    batch = run("batch", tmp_path / "in.txt", "-o", tmp_path / "out.jsonl")
    assert (batch.code, used(team), sim.exa.searches) == (0, {"ann": 151}, [])


def test_connect_keeps_a_token_from_the_shell_only_for_the_gateway(sim, home, monkeypatch):
    write_home(home, sim, searchpool={})
    monkeypatch.setenv("SEARCHPOOL_TOKEN", "sp-ours")
    monkeypatch.setenv("TAVILY_API_KEY", "sp-misplaced")
    assert find_shell_only(Draft(Home(home, home))).keys == {"SEARCHPOOL_TOKEN": "sp-ours"}


async def test_the_cost_is_the_gateways_own_figure(join):
    mate = join()
    assert (await mate.search()).cost == {"USD": 0.016}
    assert (await mate.fetch(*(f"{URL}{n}" for n in range(5)))).cost == {"USD": 0.008}
    assert (await mate.engine.spending("provider", None))["rows"] == [
        {
            "name": "searchpool",
            "requests": 2,
            "credits": {"searchpool": 2},
            "cost": {"USD": 0.024},
            "paid": {"USD": 0.024},
        }
    ]
