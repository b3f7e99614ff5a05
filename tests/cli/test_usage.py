import os
import re
import sys
from itertools import pairwise

import pytest
from mcp import Client, StdioServerParameters, types

from searchpool.config.home import Home
from searchpool.config.tokens import Tokens
from tests.support.cli import in_terminal, searchpool
from tests.support.gateway import bearer
from tests.support.sim import write_home


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_tokens_with_as_many_requests_show_what_each_spent(store, request, cli, sim, home, gateway):
    shared = {}
    if store == "redis":
        url = request.getfixturevalue("redis_server").url
        shared = {"state_url": url, "cache_store": url}
    write_home(home, sim, tavily=[sim.tavily.add_key()], **shared)
    tokens, served = Tokens(Home(home, home)), gateway()
    alice, bob = (bearer(tokens.create(name)) for name in ("alice", "bob"))
    for n in range(3):
        served.search(headers=alice, provider_options={"tavily": {"search_depth": "basic"}})
        urls = [f"https://example.org/{n}/{page}" for page in range(20)]
        served.http.post("/extract", json={"urls": urls, "extract_depth": "advanced"}, headers=bob)
    tokens.revoke("bob")
    served.admin.get("/admin/status")  # This saves the counts.

    assert cli("usage", "--by", "client", "--json").json["rows"] == [
        {
            "name": "alice",
            "requests": 3,
            "credits": {"tavily": 1},
            "cost": {"USD": 0.008},
            "paid": {},
            "cached": 2,
            "calls": 1,
            "saved": {"credits": {"tavily": 2}, "cost": {"USD": 0.016}},
        },
        {
            "name": "bob",
            "requests": 3,
            "credits": {"tavily": 24},
            "cost": {"USD": 0.192},
            "calls": 3,
            "paid": {},
        },
    ]
    assert cli("usage", "--by", "client").out.splitlines()[:3] == [
        "CLIENT  REQUESTS  CREDITS    COST       PAID  CACHED  SAVED",
        "alice   3         1 tavily   0.008 USD  0     2       0.016 USD",
        "bob     3         24 tavily  0.192 USD  0     0       0",
    ]


def test_a_client_of_many_providers_stays_within_the_columns_of_a_terminal(cli, sim, home):
    providers = "tavily", "exa", "doubao", "cloudsway", "brave", "linkup", "serper"
    write_home(home, sim, **{name: [sim[name].add_key()] for name in providers})
    for name in providers:
        assert cli("search", "tides", "--provider", name).code == 0
    screen = in_terminal("usage", "--by", "client", columns=96).out
    head, *lines = screen.partition("\nFor ")[0].splitlines()
    assert max(map(len, lines)) <= 96

    starts = [word.start() for word in re.finditer(r"\S+", head)]
    columns = [[line[a:b].strip() for line in lines] for a, b in pairwise([*starts, None])]
    piped = cli("usage", "--by", "client").out.splitlines()[1]
    assert [" ".join(column).strip() for column in columns] == re.split("  +", piped)
    assert all(re.fullmatch(r"([\d.]+ [a-z]+,? ?)*", credits) for credits in columns[2])


def test_an_unknown_price_is_shown_as_unknown(cli, sim, home):
    write_home(home, sim, cloudsway=[sim.cloudsway.add_key()])
    assert "Estimated cost: unknown." in cli("search", "tides").out
    row = cli("usage").out.splitlines()[1]
    assert row.split() == ["cloudsway", "1", "1", "unknown", "unknown", "0", "0"]


def test_commands_say_what_they_cost(cli, sim, home):
    write_home(home, sim, tavily=[sim.tavily.add_key()])
    assert "Estimated cost: 0.016 USD." in cli("search", "tides").out
    urls = [f"https://example.org/{page}" for page in range(5)]
    assert "Estimated cost: 0.008 USD." in cli("fetch", *urls, "--provider", "tavily").err
    added = cli("keys", "add", "tavily", stdin="tvly-made-up")
    assert "a search costs 2 credits, an estimated 0.016 USD." in added.out


@pytest.mark.parametrize("flags", [("--by", "day"), ("--month", "1999-01")])
def test_a_wrong_flag_is_refused(cli, flags):
    assert cli("usage", *flags).code == 2


async def test_an_mcp_client_is_counted_by_its_name_and_shown_no_cost(sim, home):
    write_home(home, sim, tavily=[sim.tavily.add_key()])
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "searchpool", "mcp"], env=dict(os.environ)
    )
    async with Client(
        server, client_info=types.Implementation(name="claude-code", version="1")
    ) as client:
        result = await client.call_tool("web_search", {"query": "tides"})
    assert "cost" not in result.structured_content
    (row,) = searchpool("usage", "--by", "client", "--json").json["rows"]
    assert (row["name"], row["cost"]) == ("claude-code", {"USD": 0.016})
