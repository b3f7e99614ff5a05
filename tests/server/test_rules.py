"""Blocked domains and a token's rules hold in every format, and whatever is in the cache."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from searchpool import SyncSearchPool
from searchpool.config.home import Home
from searchpool.config.tokens import Tokens
from searchpool.query.blocking import is_within, mentions
from searchpool.query.urls import as_filter
from tests.simulators import WebPage
from tests.support.cli import searchpool
from tests.support.gateway import AS_JSON, MCP_CALL, bearer
from tests.support.sim import entry, write_home

VENDORS = ["tavily", "exa", "brave", "firecrawl"]
DOMAINS = ["example.org", "news.example.com", "example.net", "forum.example.com/articles"]
HOSTS = ["docs.example.org", "NEWS.example.com.", "www.example.net:443", "forum.example.com"]


def tool(name, **arguments):
    return MCP_CALL | {"params": {"name": name, "arguments": arguments}}


FORMATS = [
    lambda q, url: ("/v1/search", {"query": q, "include_answer": True, "include_content": True}),
    lambda q, url: ("/v1/search", {"query": q, "verbatim": True}),
    lambda q, url: ("/search", {"query": q, "include_images": True, "include_favicon": True}),
    lambda q, url: ("/exa/search", {"query": q}),
    lambda q, url: ("/serper/search", {"q": q}),
    lambda q, url: ("/v2/search", {"query": q}),
    lambda q, url: ("/moonshot/search", {"text_query": q}),
    lambda q, url: (f"/search?format=json&q={q}", None),
    lambda q, url: ("/mcp", tool("web_search", query=q)),
    lambda q, url: ("/v1/fetch", {"urls": [url]}),
    lambda q, url: ("/extract", {"urls": [url]}),
    lambda q, url: ("/exa/contents", {"urls": [url]}),
    lambda q, url: ("/v2/scrape", {"url": url}),
    lambda q, url: ("/moonshot/fetch", {"url": url}),
    lambda q, url: (f"/jina/{url}", None),
    lambda q, url: ("/mcp", tool("web_fetch", url=url)),
]


@pytest.fixture
def tokens(home):
    return Tokens(Home(home, home))


def write(home, sim, vendors=VENDORS, **settings):
    fast = {"rpm": 60_000, "qps": 1000}
    keys = {name: [entry(sim[name].add_key(), **fast)] for name in vendors}
    write_home(home, sim, **keys, cache_ttl_ms=60_000, hedge=False, **settings)


def is_under(domains, address):
    """Written apart from the product's own check."""
    host, _, path = address.lower().partition("/")
    place = f".{host.partition(':')[0].rstrip('.')}/{path}/"
    return any(f".{domain}/" in place for domain in domains)


@pytest.mark.parametrize("seed", range(4))
def test_no_request_in_any_format_gets_round_a_rule(home, sim, gateway, tokens, seed):
    chance = random.Random(seed)
    for_all = chance.sample(DOMAINS, seed % 2)
    write(home, sim, blocked_domains=for_all)
    clients = [(bearer(tokens.create("open")), VENDORS, for_all)]
    for number in range(4):
        providers, domains = (
            chance.sample(each, chance.randint(1, 2)) for each in (VENDORS, DOMAINS)
        )
        token = tokens.create(f"c{number}", providers=providers, blocked_domains=domains)
        clients.append((bearer(token), providers, domains + for_all))
    http, shown = gateway().http, 0

    for _ in range(150):
        query = chance.choice(["tides", "waves", *(f"tides site:{d}" for d in DOMAINS[:2])])
        url = f"https://{chance.choice(HOSTS)}/articles/1"
        path, body = chance.choice(FORMATS)(query, url)
        path = chance.choice(["", "", "/p/all", f"/p/{chance.choice(VENDORS)}"]) + path
        # The open client goes first, and so fills the cache with what the other may not see.
        for headers, providers, blocked in clients[0], chance.choice(clients):
            before = len(sim.calls)
            reply = http.request(
                "POST" if body else "GET", path, json=body, headers=headers | AS_JSON
            )
            assert reply.status_code < 500 or "searchpool" in reply.text, (path, reply.text)
            called = {c.vendor for c in sim.calls[before:] if "usage" not in c.path}
            named = re.findall(r'"provider": ?"(\w+)"', reply.text)
            assert called | set(named) <= {*providers, "all"}, (path, reply.text)
            addresses = re.findall(r"(?:This is the text of )https://([^\s\"\\]+)", reply.text)
            addresses += re.findall(r"https://([^\s\"\\]+/articles/\w{8})", reply.text)
            assert not [each for each in addresses if is_under(blocked, each)], (path, reply.text)
            shown += bool(addresses)
    assert shown > 100


@pytest.mark.parametrize(
    "url",
    [
        "https://EXAMPLE.org./private",
        "http://user@a.example.org:81/private/x",
        "https://example.org/open/../private",
        "https://example.org//%70rivate/",
        "https://example.org\\private",
    ],
)
def test_no_spelling_hides_a_blocked_url(url):
    assert is_within(as_filter(["example.org/private"]), url)
    assert not is_within(as_filter(["ample.org", "example.org/priv"]), url)


def test_an_answer_that_cites_a_blocked_domain_is_known():
    blocked = as_filter(["example.org"])
    assert mentions(blocked, "See [this](https://docs.example.org/a).")
    assert mentions(blocked, "据example.org报道")
    assert not mentions(blocked, "See myexample.org, or example.org.uk.")


def test_an_answer_that_may_rest_on_a_blocked_page_is_left_out(home, sim, gateway):
    write(home, sim, ["tavily"], blocked_domains=["example.org/articles"])
    found = gateway().search(include_answer=True).json()
    assert ("answer" in found, "blocked domain" in found["notices"][-1]) == (False, True)


def test_a_redirect_to_a_blocked_domain_is_not_followed(home, sim, site):
    start, target = "http://example.com/go", "http://example.org/there"
    site.pages = {start: f'<meta http-equiv="refresh" content="0;url={target}">', target: "Here."}
    sim.web[start] = WebPage(redirects_to=target)
    write(home, sim, ["firecrawl"], blocked_domains=["example.org"], direct={"proxy": site.url})
    with SyncSearchPool() as pool:
        for reader in None, "firecrawl":
            assert "blocked_domains" in pool.fetch(start, provider=reader).failed[0].message
    assert (site.asked, len(sim.firecrawl.reads)) == ([start], 1)


def test_a_replay_keeps_to_todays_rules(home, sim, tmp_path):
    write(home, sim, ["tavily"])
    recording = "--json", "--cache", tmp_path / "run.db"
    assert "example.org" in searchpool("search", "tides", *recording).out
    write(home, sim, ["tavily"], blocked_domains=["example.org"])
    replayed = searchpool("search", "tides", *recording, "--cache-only")
    assert (replayed.code, "example.org" in replayed.out) == (0, False)


def test_clients_with_the_same_rules_share_answers_and_a_refusal_names_the_rule(
    home, sim, gateway, tokens
):
    write(home, sim)
    rules = {"providers": ["Exa"], "blocked_domains": ["example.org"]}
    first, second = (bearer(tokens.create(name, **rules)) for name in ("first", "second"))
    served = gateway()
    assert [served.search(headers=h).json()["cached"] for h in (first, second)] == [False, True]
    for fields, rule in (
        ({"provider": "tavily"}, "first may not use tavily"),
        ({"include_domains": ["docs.example.org"]}, "blocked domains of the token first"),
    ):
        refusal = served.search(headers=first, **fields)
        assert (refusal.status_code, rule in refusal.text) == (403, True)


def test_a_burst_stays_within_a_tokens_money_and_an_edit_applies_at_once(home, sim, gateway):
    write(home, sim, ["tavily", "cloudsway"], provider_priority=["tavily", "cloudsway"])
    made = searchpool("tokens", "create", "ann", "--monthly-cost", "usd=0.05", "--rpm", 900)
    served, headers = gateway(), bearer(made.out.strip())
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda n: served.search(f"q{n}", headers=headers), range(8)))
    assert sorted(reply.status_code for reply in replies) == [200] * 3 + [429] * 5
    assert "monthly cost cap of 0.05 USD" in max(replies, key=lambda r: r.status_code).text
    assert sim.cloudsway.calls == []

    flags = (
        "--monthly-cost",
        "USD=1",
        "--rpm=",
        "--provider",
        "tavily",
        "--block-domain",
        "a.com,b.com",
    )
    assert searchpool("tokens", "edit", "ann", *flags).code == 0
    assert served.search("more", headers=headers).is_success
    [token] = [t for t in served.admin.get("/admin/tokens").json()["tokens"] if t["name"] == "ann"]
    assert (token["cost_this_month"], "rpm" in token) == ({"USD": 0.064}, False)
    assert (token["providers"], token["blocked_domains"]) == (["tavily"], ["a.com", "b.com"])


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--provider", "tavly"], "Did you mean tavily?"),
        (["--monthly-cost", "5"], "USD=5"),
        (["--block-domain", "nonsense"], "--block-domain"),
        (["--rpm", "0"], "--rpm"),
    ],
)
def test_a_wrong_limit_is_named_and_makes_no_token(home, tokens, flags, said):
    outcome = searchpool("tokens", "create", "ann", *flags)
    assert (outcome.code, said in " ".join(outcome.err.split()), tokens.editable()) == (
        2,
        True,
        set(),
    )
