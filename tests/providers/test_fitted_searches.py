"""A request that is fitted to a provider's capabilities is one that its vendor takes."""

import pytest

from searchpool.models import SearchRequest
from searchpool.query.fit import fit
from searchpool.query.request import understand
from tests.providers.harness import TODAY, build

LONG_QUERY = "tides and currents " * 40 + "today"


def fitted(provider, query="tides", **fields):
    parsed = understand(SearchRequest(query=query, **fields), TODAY)
    return fit(parsed, provider.policy, provider.capabilities, provider="it", snippet_chars=99)


async def search(line, query="tides", **fields):
    """The call that the vendor took, and the codes of the notices."""
    asked = fitted(line.provider, query, **fields)
    answer = await line.send(line.provider.search_request(asked.query, line.credential))
    assert line.provider.read_search(answer, asked.query).hits
    return line.vendor.calls[-1], [notice.code for notice in asked.notices]


@pytest.mark.parametrize(
    ("fields", "count", "cost", "fewer"),
    [
        ({"include_domains": ["a.com"], "start_date": "2026-01-05"}, 10, 1, False),
        ({"include_domains": ["a.com"], "max_results": 20}, 10, 1, True),
        ({"query": "tides filetype:pdf", "max_results": 11}, 10, 1, True),
        ({"query": '"spring tide"', "max_results": 11}, 10, 1, True),
        ({"max_results": 20}, 20, 2, False),
    ],
)
async def test_a_free_serper_key_serves_every_search(connect, fields, count, cost, fewer):
    line = connect("serper")
    line.key = line.vendor.add_key(free=True)
    call, notices = await search(line, **fields)
    assert (call.body["num"], call.cost, "fewer_results" in notices) == (count, cost, fewer)


@pytest.mark.parametrize("name", ["serper", "firecrawl", "jina", "exa", "parallel"])
@pytest.mark.parametrize(("wanted", "asked_for"), [(2, 6), (5, 10), (12, 12)])
def test_spare_results_stop_where_they_would_cost_extra(name, wanted, asked_for):
    many = [f"site{number}.com" for number in range(11)]
    asked = fitted(build(name), max_results=wanted, include_domains=[*many, ".gov"])
    assert asked.query.count == asked_for


def test_jina_is_asked_for_no_spare_page_text():
    assert fitted(build("jina"), time_range="week", include_content=True).query.count == 5


async def test_a_long_query_is_shortened_for_firecrawl(connect):
    call, notices = await search(connect("firecrawl"), LONG_QUERY)
    assert LONG_QUERY.startswith(call.query)
    assert "query_shortened" in notices


async def test_parallel_gets_a_long_query_whole_as_its_objective(connect):
    call, _ = await search(connect("parallel"), LONG_QUERY)
    assert call.body["objective"] == LONG_QUERY
    assert LONG_QUERY.startswith(call.query)


async def test_one_day_becomes_two_for_linkup_with_a_notice(connect):
    call, notices = await search(connect("linkup"), start_date="2026-01-05", end_date="2026-01-05")
    assert (call.body["fromDate"], call.body["toDate"]) == ("2026-01-05", "2026-01-06")
    assert notices == ["time_filtered_here"]


def test_the_last_day_of_the_calendar_has_no_day_after_it():
    asked = fitted(build("linkup"), start_date="9999-12-31", end_date="9999-12-31")
    assert asked.query.end_date is None


@pytest.mark.parametrize(
    "settings",
    [
        {"search_engine": "search-prime"},
        {"base_url": "https://api.z.ai", "search_engine": "search_std"},
    ],
)
def test_z_ai_is_not_trusted_with_a_domain_filter(settings):
    asked = fitted(build("zhipu", **settings), include_domains=["a.com"])
    assert (asked.query.include_domains, asked.honours_request) == ((), False)
    assert [notice.code for notice in asked.notices] == ["domains_filtered_here"]
