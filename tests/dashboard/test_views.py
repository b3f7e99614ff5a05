import re

from playwright.sync_api import expect

from searchpool.hosts import HOSTS
from tests.dashboard import steps
from tests.dashboard.steps import field, press, section
from tests.simulators import faults
from tests.support.sim import entry


def test_the_overview_shows_credits_their_end_and_a_failed_refresh(start, page, sim):
    key = sim.tavily.add_key(credits=1000)
    key.spend(400)
    served = start(tavily=[entry(key, id="work")])
    credits = section(page, "Credits")

    press(credits, "Refresh now")
    expect(credits).to_contain_text(
        re.compile("figures from.*600 of 1,000 included left.*400 used")
    )
    served.search()
    # Which comes first depends on the day of the month.
    expect(credits).to_contain_text(
        re.compile(r"598 of 1,000 included left.*(Runs out|Renews) in \d+")
    )
    expect(section(page, "Searches by provider")).to_contain_text("Tavily1")

    key.fail(faults.server_error(), on="usage")
    press(credits, "Refresh now")
    expect(credits).to_contain_text(re.compile("refresh failed for work.*USAGE_QUERY_FAILED"))


def test_the_overview_says_why_search_is_down_and_what_to_do(start, page, sim):
    key = sim.exa.add_key()
    key.revoke()
    start(exa=[key]).search()
    expect(page.locator(".verdict")).to_contain_text(re.compile("not working.*Replace its secret"))


def test_the_overview_has_a_command_for_every_host(start, page):
    start()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    expect(field(page, "Agent").get_by_role("option")).to_have_count(len(HOSTS))
    for host in HOSTS:
        field(page, "Agent").select_option(host)
    press(page, "Copy")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == f"searchpool connect {host}"


def test_a_trial_shows_inferred_filters_the_cache_and_merged_sources(start, page, sim):
    start(tavily=[sim.tavily.add_key()], exa=[sim.exa.add_key()])

    steps.search(page, "AI news this week")
    expect(page.get_by_text('Inferred from "this week"')).to_be_visible()
    steps.search(page, "AI news this week")
    expect(section(page, "Attempts")).to_contain_text("The cache answered")

    field(page, "Provider").select_option(label="All, merged")
    steps.search(page, "tides")
    expect(section(page, "Results").get_by_role("listitem").first).to_contain_text("TavilyExa")
    expect(section(page, "Attempts")).not_to_contain_text("Hedge")


def test_a_long_query_leaves_the_results_on_the_screen(start, page, sim):
    start(exa=[sim.exa.add_key()])
    for width in 1280, 390:
        page.set_viewport_size({"width": width, "height": 800})
        steps.search(page, f"tides at {width} " * 200)
        expect(section(page, "Results").locator(".address").first).to_be_in_viewport()


def test_a_trial_marks_a_hedge(start, page, sim):
    served = start(tavily=[entry(sim.tavily.add_key(), rpm=6000)], exa=[sim.exa.add_key()])
    for _ in range(6):
        served.search(fresh=True, provider="tavily")
    sim.tavily.fail(faults.stall())

    steps.search(page, "currents")

    attempts = section(page, "Attempts").get_by_role("listitem")
    expect(attempts).to_contain_text(["Cancelled", re.compile("Exa.*Hedge.*Answered")])
