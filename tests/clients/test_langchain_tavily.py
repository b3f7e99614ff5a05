from langchain_tavily import TavilyExtract, TavilySearch

from tests.simulators import Page

URL = "https://example.org/tides"


async def test_its_tools_search_and_extract_behind_a_spent_tavily_key(served, sim):
    sim.doubao.pages = [Page(URL, "Tides", "At six."), Page("https://example.com/", "Spam")]
    options = {"tavily_api_key": served.token, "api_base_url": served.url}
    search, extract = TavilySearch(max_results=3, **options), TavilyExtract(**options)

    ask = {"query": "tides", "exclude_domains": ["example.com"], "time_range": "year"}
    for found in search.invoke(ask), await search.ainvoke(ask):
        assert [(r["url"], r["content"]) for r in found["results"]] == [(URL, "At six.")]
        assert found["provider"] == "doubao"

    for extracted in extract.invoke({"urls": [URL]}), await extract.ainvoke({"urls": [URL]}):
        assert [(r["url"], bool(r["raw_content"])) for r in extracted["results"]] == [(URL, True)]


def test_a_failure_reaches_the_model_with_its_cause(served):
    tool = TavilySearch(tavily_api_key=served.token, api_base_url=f"{served.url}/p/tavily")
    assert "432: tavily is out of quota" in str(tool.invoke({"query": "tides"})["error"])
