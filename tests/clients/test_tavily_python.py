import httpx
import pytest
import requests
from tavily import AsyncTavilyClient, TavilyClient
from tavily.errors import (
    BadRequestError,
    ForbiddenError,
    InvalidAPIKeyError,
    UsageLimitExceededError,
)

from tests.simulators import Page, faults

URL = "https://example.org/tides"


class Awaited:
    """The sync client behind `await`, so that one test serves both."""

    def __init__(self, **options):
        self._client = TavilyClient(**options)

    def __getattr__(self, name):
        async def call(*args, **kwargs):
            return getattr(self._client, name)(*args, **kwargs)

        return call


@pytest.fixture(params=[Awaited, AsyncTavilyClient], ids=["sync", "async"])
async def connect(request, served):
    clients = []

    def make(token=served.token, path=""):
        clients.append(request.param(api_key=token, api_base_url=served.url + path))
        return clients[-1]

    yield make
    for client in clients:
        await client.close()


@pytest.mark.filterwarnings("ignore:qna_search is deprecated")
async def test_it_searches_and_extracts_behind_a_spent_tavily_key(connect, sim):
    sim.doubao.pages = [Page(URL, "潮汐", "High water at six.")]
    client = connect(path="/")

    found = await client.search("青岛潮汐", search_depth="advanced", include_usage=True, newer=1)
    assert [(r["url"], r["title"], r["content"]) for r in found["results"]] == [
        (URL, "潮汐", "High water at six.")
    ]
    assert (found["provider"], found["answer"]) == ("doubao", None)
    assert "ok" not in [call.outcome for call in sim.tavily.searches]

    assert await client.qna_search("tides") == f"High water at six.\nSource: 潮汐 ({URL})"

    extracted = await client.extract(URL, extract_depth="advanced", timeout=120)
    assert (extracted["provider"], extracted["failed_results"]) == ("exa", [])
    assert [(r["url"], bool(r["raw_content"])) for r in extracted["results"]] == [(URL, True)]


async def test_each_failure_raises_its_own_class_with_our_message(connect, served, sim):
    with pytest.raises(BadRequestError, match=r"^search_depth: Input should be"):
        await connect().search("tides", search_depth="deep")
    with pytest.raises(BadRequestError, match="does not serve /crawl"):
        await connect().crawl(URL)
    with pytest.raises(InvalidAPIKeyError, match="does not know that token"):
        await connect("tvly-wrong").search("tides")
    with pytest.raises(ForbiddenError, match=r"^tavily is out of quota"):
        await connect(path="/p/tavily").search("tides")

    await connect(served.slow_token).search("tides")
    with pytest.raises(UsageLimitExceededError, match=r"1 requests? a minute"):
        await connect(served.slow_token).search("tides")

    sim.exa.fail(faults.bad_key())
    with pytest.raises((requests.HTTPError, httpx.HTTPStatusError), match="502"):
        await connect(path="/p/exa").search("tides")
