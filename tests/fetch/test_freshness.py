"""A page is not silently old, nor made of two versions."""

import time

import pytest
from mcp import Client

from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.pool.engine import CacheFlags, Engine
from searchpool.pool.request import Caller
from tests.support.sim import write_home
from tests.support.site import LOOPBACK


@pytest.fixture
def read(home, sim, site):
    """Each call is a process of its own, so many seconds from now."""
    write_home(home, sim, tavily=[sim.tavily.add_key()], direct=LOOPBACK)
    site.pages["/"] = "All is well."

    async def read(later=0, recording=None, **fields):
        options = {"clock": lambda: time.time() + later, "cache": CacheFlags(recording)}
        async with Engine(LiveConfig(Home(home, home)), **options) as engine:
            return await engine.fetch({"urls": site.url, **fields}, Caller("test"))

    return read


@pytest.mark.parametrize(
    ("headers", "later", "reused"),
    [
        ({}, 100, True),
        ({"Cache-Control": "no-store"}, 0, False),
        ({"Cache-Control": "private, No-Cache"}, 0, False),
        ({"Pragma": "no-cache"}, 0, False),
        ({"Expires": "0"}, 0, False),
        ({"Expires": "Thu, 01 Jan 2015 00:00:00 GMT"}, 0, False),
        ({"Cache-Control": "max-age=200"}, 100, True),
        ({"Cache-Control": "max-age=60"}, 100, False),
        ({"Cache-Control": "max-age=200", "Age": "150"}, 100, False),
        ({"Cache-Control": "max-age=86400"}, 400, False),
    ],
)
async def test_a_new_read_obeys_the_sites_headers(read, site, headers, later, reused):
    site.headers = headers
    await read()
    site.pages["/"] = "All is down."
    (page,) = (await read(later)).pages
    assert (page.cached, page.content) == (reused, "All is well." if reused else "All is down.")


async def test_further_parts_and_recordings_use_the_copy(read, site, tmp_path):
    site.headers = {"Cache-Control": "no-store"}
    (first,) = (await read(max_chars=4)).pages
    await read(recording=tmp_path / "run.db")
    site.pages["/"] = "All is down."
    rest = await read(offset=first.next_offset)
    assert (rest.pages[0].content, rest.notices) == ("is well.", ())
    assert (await read(recording=tmp_path / "run.db")).pages[0].content == "All is well."


@pytest.mark.parametrize("replaced", [False, True], ids=["expired", "read by another"])
@pytest.mark.parametrize("changed", [False, True])
async def test_a_page_that_changed_between_two_parts_says_so(read, site, changed, replaced):
    (first,) = (await read(max_chars=4)).pages
    if changed:
        site.pages["/"] = "Nothing is well."
    if replaced:
        await read(fresh=True)
    rest = await read(0 if replaced else 400, offset=first.next_offset)
    assert rest.pages[0].cached == replaced
    assert ["has changed since" in notice for notice in rest.notices] == [True] * changed


async def test_another_session_does_not_hide_a_change_and_a_new_start_is_not_warned(read, site):
    async def change_then_notices(*first_parts):
        site.pages["/"] += " Or not."
        for fields in first_parts:
            await read(fresh=True, **fields)
        return " ".join((await read(offset=4)).notices)

    await read(max_chars=4)
    assert "may have changed" in await change_then_notices({"max_chars": 4})
    assert "has changed" in await change_then_notices({})
    assert await change_then_notices({"max_chars": 4}) == ""


async def test_a_part_whose_beginning_is_forgotten_says_that_it_may_have_changed(read):
    (first,) = (await read(max_chars=4)).pages
    (notice,) = (await read(2 * 86_400, offset=first.next_offset)).notices
    assert "may have changed" in notice


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("web_search", {"query": "tides"}), ("web_fetch", {"url": "https://example.org/"})],
)
async def test_a_model_is_told_an_answers_age_and_how_to_skip_the_cache(
    home, sim, gateway, tool, arguments
):
    write_home(home, sim, tavily=[sim.tavily.add_key()])
    served = gateway(clock=lambda: time.time() - 240)
    async with Client(f"{served.url}/mcp") as client:
        listed = {each.name: each.input_schema for each in (await client.list_tools()).tools}
        replies = [await client.call_tool(tool, arguments | {"fresh": f}) for f in (0, 0, 1)]
    notice = f"cached copy from 4 min ago. For a new one, call {tool} with fresh set to true"
    assert [notice in reply.content[0].text for reply in replies] == [False, True, False]
    assert "fresh" in listed[tool]["properties"]
