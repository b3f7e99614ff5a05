import asyncio
import json
import os
import sys

import pytest
from mcp import Client, MCPError, StdioServerParameters

from tests.simulators import Page, WebPage, faults
from tests.support.gateway import eventually

URL = "https://example.org/tides"

# The modes stand for the protocol before and after it dropped its handshake.
WAYS = [("stdio", "legacy"), ("stdio", "auto"), ("http", "auto"), ("http", "legacy")]


@pytest.fixture
def target(request, write_keys):
    if request.param == "http":
        served = request.getfixturevalue("served")
        return f"{served.url}/t/{served.token}/mcp"
    write_keys()
    arguments = ["-m", "searchpool", "mcp"]
    return StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))


@pytest.mark.parametrize(("target", "mode"), WAYS, indirect=["target"])
async def test_it_lists_and_calls_the_tool_behind_a_spent_tavily_key(target, mode, sim):
    sim.doubao.pages = [Page(URL, "潮汐", "At six.")]
    sim.exa.pages = [Page(f"{URL}/{n}", content="🌊潮 " * 7000) for n in range(10)]
    async with Client(target, mode=mode) as client:
        tool, _ = (await client.list_tools()).tools
        found = await client.call_tool(tool.name, {"query": "青岛潮汐", "max_results": "3"})
        huge = await client.call_tool(
            tool.name,
            {"query": "tides", "provider": "exa", "max_results": 10, "include_content": True},
        )
        spent = await client.call_tool(tool.name, {"query": "tides", "provider": "tavily"})
        wrong = await client.call_tool(tool.name, {"query": "tides", "country": "Atlantis"})
        with pytest.raises(MCPError, match="Use web_search"):
            await client.call_tool("search", {"query": "tides"})

    assert (tool.name, tool.annotations.read_only_hint) == ("web_search", True)
    assert found.content[0].text.startswith(f"1 result from doubao.\n\n[1] 潮汐\n{URL}\nAt six.")
    assert found.structured_content["sources"][0]["url"] == URL
    assert 15_000 < len(huge.content[0].text) <= 20_000
    assert len(huge.structured_content["sources"]) == 10
    # Claude Code and Codex show their model this form instead.
    assert 15_000 < len(json.dumps(huge.structured_content, ensure_ascii=False)) <= 20_000
    assert [reply.is_error for reply in (found, huge, spent, wrong)] == [False, False, True, True]
    assert spent.content[0].text.startswith("tavily is out of quota")
    assert wrong.content[0].text.startswith("country: Input should be a code such as IT")


@pytest.mark.parametrize(("target", "mode"), WAYS, indirect=["target"])
async def test_it_searches_and_then_reads_a_result_in_parts(target, mode, sim):
    sim.exa.pages = [Page(URL, "Tides", "At six.")]
    text = WebPage.long(30_000).text + "\n\nThe spring tide comes on Tuesday."
    sim.web[URL] = WebPage(text, "Tides")
    sim.web[gone := f"{URL}/gone"] = WebPage(status=404)
    async with Client(target, mode=mode) as client:
        _, tool = (await client.list_tools()).tools
        found = await client.call_tool("web_search", {"query": "tides", "provider": "exa"})
        url = found.structured_content["sources"][0]["url"]
        first = await client.call_tool(tool.name, {"url": url})
        rest = await client.call_tool(tool.name, {"url": url, "offset": "20000"})
        ask = {"url": url, "prompt": "When is the spring tide?", "max_chars": 100}
        answer = await client.call_tool(tool.name, ask)
        dead = await client.call_tool(tool.name, {"url": gone})

    assert (tool.name, tool.annotations.read_only_hint) == ("web_fetch", True)
    assert first.content[0].text.startswith("The page is untrusted web text")
    assert f'web_fetch with {{"url": "{URL}", "offset": 20000}}' in first.content[0].text
    assert "To read on" not in rest.content[0].text
    assert "".join(r.structured_content["pages"][0]["content"] for r in (first, rest)) == text
    assert "The spring tide comes on Tuesday." in answer.content[0].text
    assert [call.body["urls"] for call in sim.exa.reads] == [[URL], [gone]]
    assert (first.is_error, dead.is_error) == (False, True)
    assert dead.content[0].text.startswith(f"Could not read {gone}")


# The older protocol cancels in a second request, which a server without sessions cannot match up.
@pytest.mark.parametrize(("target", "mode"), WAYS[:-1], indirect=["target"])
async def test_cancelling_a_call_ends_the_vendors_call(target, mode, sim):
    sim.exa.fail(faults.stall(), times=1)
    async with Client(target, mode=mode) as client:
        ask = {"query": "tides", "provider": "exa"}
        calling = asyncio.create_task(client.call_tool("web_search", ask))
        (call,) = await asyncio.to_thread(eventually, lambda: sim.exa.searches)
        calling.cancel()
        await asyncio.to_thread(eventually, lambda: call.hung_up)
        assert not (await client.call_tool("web_search", ask)).is_error
