"""`include_content` with a provider that gives no page text."""

import pytest

from searchpool import SearchPool
from searchpool.providers.brave import Brave
from tests.support.sim import write_home

URLS = [f"http://example.org/{name}" for name in ("high", "low", "gone")]


@pytest.fixture
def tables(sim, site, monkeypatch):
    def read_search(self, reply, query):
        found = real(self, reply, query)
        for hit, url in zip(found.hits, URLS, strict=False):
            hit.url = url
        return found

    real = Brave.read_search
    monkeypatch.setattr(Brave, "read_search", read_search)
    site.pages = {URLS[0]: "High water.", URLS[1]: 403}
    keys = {"brave": [sim.brave.add_key()], "tavily": [sim.tavily.add_key()]}
    return keys | {"direct": {"proxy": site.url}}


async def search(**options):
    async with SearchPool() as pool:
        return await pool.search("tides", provider="brave", max_results=3, **options)


async def test_the_pool_reads_the_results_and_a_failed_page_leaves_its_snippet(
    home, sim, site, tables
):
    write_home(home, sim, **tables)
    assert [source.content for source in (await search()).sources] == [None] * 3
    assert site.asked == []
    result = await search(include_content=True)
    assert [source.content for source in result.sources] == ["High water.", None, None]
    assert all(source.snippet for source in result.sources)
    assert result.notices == ("Could not read 2 pages, whose snippets remain.",)
    assert sim.tavily.reads == []


async def test_a_vendor_is_paid_to_read_only_if_the_user_allows_it(home, sim, tables):
    write_home(home, sim, **tables, pay_for_content=True)
    result = await search(include_content=True)
    assert [bool(source.content) for source in result.sources] == [True, True, False]
    assert "tavily" in [attempt.provider for attempt in result.attempts]


async def test_a_client_that_may_not_read_pages_gets_none_from_the_cache(
    home, sim, site, tables, gateway
):
    write_home(home, sim, **tables, cache_ttl_ms=60_000)
    assert (await search(include_content=True)).sources[0].content
    served, asked = gateway(), len(site.asked)
    reply = served.search("tides", provider="brave", max_results=3, include_content=True).json()
    assert (reply["cached"], len(site.asked)) == (True, asked)
    assert not any("content" in source for source in reply["sources"])
    assert "may not have pages read" in reply["notices"][0]
