import re

from playwright.sync_api import expect

from searchpool.hosts import HOSTS
from tests.dashboard import steps
from tests.dashboard.steps import field, go, press, section
from tests.simulators import Page, WebPage, faults
from tests.support.gateway import bearer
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


def test_a_trial_reads_a_result_as_text_and_says_why_another_cannot_be_read(start, page, sim):
    urls = [f"https://example.org/{n}" for n in range(2)]
    sim.exa.pages = [Page(url, "Tides", "At six.") for url in urls]
    sim.web[urls[0]] = WebPage(f"<b>Tides</b> {WebPage.long(25_000).text} The end.")
    sim.web[urls[1]] = WebPage(status=404)
    start(exa=[sim.exa.add_key()])
    steps.search(page, "tides")
    long, dead = (section(page, "Results").get_by_role("listitem").nth(n) for n in range(2))

    long.get_by_role("button", name="Read").click()
    expect(long).to_contain_text("<b>Tides</b> This is paragraph 0.")
    expect(long).to_contain_text("20,000 of 25,022 characters")
    long.get_by_role("button", name="Read more").click()
    expect(long).to_contain_text("The end.")
    dead.get_by_role("button", name="Read").click()
    expect(dead).to_contain_text("The page could not be readexa: CRAWL_NOT_FOUND")


def test_a_trial_marks_a_hedge(start, page, sim):
    served = start(tavily=[entry(sim.tavily.add_key(), rpm=6000)], exa=[sim.exa.add_key()])
    for _ in range(6):
        served.search(fresh=True, provider="tavily")
    sim.tavily.fail(faults.stall())

    steps.search(page, "currents")

    attempts = section(page, "Attempts").get_by_role("listitem")
    expect(attempts).to_contain_text(["Cancelled", re.compile("Exa.*Hedge.*Answered")])


def test_a_token_is_created_used_and_revoked(start, page, sim):
    served = start("Activity", exa=[sim.exa.add_key()], server={"require_token": True})
    press(page, "Create token")
    field(page, "Name").fill("laptop")
    field(page, "Requests a month").fill("100")
    press(page, "Create")
    headers = bearer(page.get_by_role("textbox", name="Your new token").input_value())
    steps.confirm(page, "Done")

    assert served.search(headers=headers).is_success
    expect(section(page, "Client tokens")).to_contain_text(re.compile("laptop.*1 / 100"))
    press(page, "Revoke laptop")
    steps.confirm(page, "Revoke")
    assert served.search(headers=headers).status_code == 401


def test_a_tokens_rules_are_set_and_lifted_and_an_own_provider_is_offered(start, page, sim):
    own = {"wiki": {"kind": "searxng", "domains": ["corp.example"], **sim.searxng.settings}}
    served = start("Keys", exa=[sim.exa.add_key()], own=own)
    expect(page.locator("#provider-wiki")).to_contain_text("Private: corp.example")
    go(page, "Activity")
    press(page, "Create token")
    field(page, "Name").fill("ann")
    field(page, "Providers").select_option(label="Only these…")
    page.get_by_role("checkbox", name="wiki").uncheck()
    field(page, "Cost in a month").select_option(label="Up to…")
    field(page, "USD").fill("2")
    field(page, "Blocked domains").fill("Example.org")
    press(page, "Create")
    headers = bearer(page.get_by_role("textbox", name="Your new token").input_value())
    steps.confirm(page, "Done")
    assert served.search(headers=headers, provider="wiki").status_code == 403
    assert served.search(headers=headers).is_success
    tokens = section(page, "Client tokens")
    expect(tokens).to_contain_text(re.compile(r"Only Exa.*Never example.org.*0.007 / \$2.00"))

    press(page, "Edit ann")
    field(page, "Providers").select_option(label="All providers")
    steps.confirm(page, "Save")
    assert served.search(headers=headers, provider="wiki").is_success
    expect(tokens).to_contain_text("Never example.org")
