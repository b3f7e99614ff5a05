"""The commands themselves, in processes of their own, as a new user meets them."""

import re

from playwright.sync_api import expect

from tests.dashboard import steps
from tests.support.cli import searchpool
from tests.support.programs import free_port
from tests.support.sim import write_home

LINK = re.compile(r"http://127\.0\.0\.1:\d+/#code=\S+")


def test_from_nothing_to_a_pool_that_fails_over(page, sim, home, stop_gateways):
    write_home(home, sim, server={"port": free_port()})
    tavily, exa = sim.tavily.add_key(), sim.exa.add_key()
    opened = searchpool("dashboard", "--no-browser")
    page.goto(LINK.search(opened.out)[0])
    expect(page.get_by_text("You have no key yet")).to_be_visible()
    assert "code" not in page.url

    steps.press(page, "Add your first key")
    steps.add_key(page, "Tavily", tavily.secret)
    expect(steps.key_row(page, "TAVILY_API_KEY")).to_contain_text("The test passed")
    steps.add_key(page, "Exa", exa.secret)
    expect(steps.key_row(page, "EXA_API_KEY")).to_contain_text("The test passed")
    steps.search(page, "tides")
    expect(steps.section(page, "Results")).to_contain_text("TAVILY_API_KEY")
    expect(page.get_by_role("link", name="tides: an introduction")).to_be_visible()

    tavily.spend()
    steps.search(page, "currents")
    attempts = steps.section(page, "Attempts").get_by_role("listitem")
    expect(attempts).to_contain_text([re.compile("Tavily.*Out of credits"), "Answered"])
    expect(steps.section(page, "Results")).to_contain_text("EXA_API_KEY")
    steps.go(page, "Overview")
    expect(page.locator(".verdict")).to_contain_text("Keys ready: 1 of 2")

    steps.field(steps.provider_options(page, "exa"), "Type").select_option(label="Fast")
    steps.save(page)
    steps.search(page, "waves")
    assert [call.body["type"] for call in exa.searches[-2:]] == ["auto", "fast"]
    assert page.complaints == []
