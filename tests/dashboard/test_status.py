"""The page says what is so."""

import re

from playwright.sync_api import expect

from tests.dashboard.steps import field, go, key_row, press, section
from tests.simulators import faults
from tests.support.sim import entry


def test_figures_come_unasked(start, page, sim):
    start(tavily=[sim.tavily.add_key(credits=1000)])
    expect(section(page, "Credits")).to_contain_text("1,000 of 1,000 included left", timeout=10_000)


def test_a_used_allowance_is_to_be_raised(start, page, sim):
    served = start(tavily=[entry(sim.tavily.add_key(), id="work", monthly_allowance=2)])
    served.search()
    expect(page.locator(".verdict header")).to_contain_text("monthly cap. Raise it")
    go(page, "Keys")
    press(key_row(page, "work"), "Reset")
    expect(page.locator(".toast")).to_contain_text("monthly cap. Raise that")


def test_an_open_breaker_is_shown_and_a_silent_gateway_is_not_known(start, page, sim):
    key = sim.exa.add_key()
    key.fail(faults.server_error(), times=9)
    served = start(exa=[key])
    verdict = page.locator(".verdict")
    served.search("one")
    expect(verdict).to_contain_text("Search may not be working")
    served.search("two")
    served.search("three")
    expect(verdict).to_contain_text(re.compile("is not working.*ExaCircuit breaker open.*500"))
    field(page, "Language").select_option("zh-CN")
    expect(verdict).to_contain_text("已熔断")
    page.route("**/admin/status", lambda route: route.fulfill(body=""))
    expect(verdict).to_contain_text("状态未知")


def test_a_learned_rate_is_shown(start, page, sim):
    def slowed(route):
        status = route.fetch().json()
        status["providers"][0]["keys"][0]["learned_rpm"] = 12
        route.fulfill(json=status)

    page.route("**/admin/status", slowed)
    start(exa=[entry(sim.exa.add_key(), id="work")])
    expect(page.locator(".verdict")).to_contain_text("workSlowed12 a minute, learned")
    go(page, "Keys")
    expect(key_row(page, "work")).to_contain_text("12 a minute, learned")
    page.unroute_all(behavior="wait")


def test_cache_only_with_no_cache_is_not_said_to_work(start, page, sim):
    start(exa=[sim.exa.add_key()], cache_only=True)
    expect(page.locator(".verdict")).to_contain_text(
        re.compile("not working.*cache cannot be used")
    )


def test_after_a_429_nothing_says_to_raise_the_rate(start, page, sim):
    sim.exa.fail(faults.rate_limit(600))
    start(exa=[sim.exa.add_key()]).search()
    verdict = page.locator(".verdict")
    expect(verdict).to_contain_text(re.compile("at a rate limit.*lower its rate"))
    expect(verdict).not_to_contain_text("raise")


def test_the_keyless_mode_and_its_tiers_are_shown_but_not_counted_as_keys(start, page, sim):
    key = sim.brave.add_key()
    served = start(brave=[key], keyless="fallback")
    expect(page.locator(".verdict")).to_contain_text("Keys ready: 1 of 1")
    key.revoke()
    served.search()
    expect(page.locator(".verdict")).to_contain_text("Only keyless tiers answer")
    go(page, "Keys")
    expect(section(page, "Keyless tiers")).to_contain_text(re.compile("no key can.*ExaReady"))
    press(section(page, "Keyless tiers"), "Choose when")
    expect(field(page, "Keyless tiers")).to_be_focused()
