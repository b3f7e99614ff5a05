import re

from playwright.sync_api import expect

from searchpool.providers import BUILT_IN
from tests.dashboard import steps
from tests.dashboard.steps import field, key_row, press
from tests.simulators import Simulator
from tests.support.sim import entry, saved_settings


def test_every_provider_is_offered(start, page):
    start("Keys")
    expect(page.locator(".tile h3")).to_have_text([kind.title for kind in BUILT_IN.values()])
    links = page.get_by_role("link", name="Get an API key")
    urls = [kind.key_url for kind in BUILT_IN.values() if kind.key_url]
    assert [link.get_attribute("href") for link in links.all()] == urls


def test_a_doubao_key_comes_with_its_allowance_and_the_chinese_queries(start, page, sim, home):
    start("Keys", tavily=[sim.tavily.add_key()])

    press(page, "Add Doubao")
    field(page, "API key").fill(sim.doubao.add_key().secret)
    expect(page.get_by_label("Send Chinese queries to Doubao first")).to_be_checked()
    steps.confirm(page, "Add")

    expect(key_row(page, "DOUBAO_SEARCH_API_KEY")).to_contain_text("499 of 500 included left")
    assert saved_settings(home)["language_priority"] == {"zh": ["doubao"]}
    steps.search(page, "潮汐的成因")
    expect(page.get_by_text("The query is in Chinese, so Doubao came first.")).to_be_visible()


def test_all_keys_are_tested_at_one_press(start, page, sim):
    good, bad = sim.tavily.add_key(), sim.exa.add_key()
    start("Keys", tavily=[entry(good, id="good")], exa=[entry(bad, id="bad")])
    bad.revoke()

    press(page, "Test all")

    expect(page.get_by_role("status")).to_have_text("Passed: 1 of 2.")
    expect(key_row(page, "good")).to_contain_text("The test passed")
    expect(key_row(page, "bad").get_by_role("button", name="Reset")).to_be_visible()


def test_both_offers_can_be_declined(start, page, sim, home):
    start("Keys")
    press(page, "Add Doubao")
    field(page, "API key").fill(sim.doubao.add_key().secret)
    page.get_by_label("Pay for more than").check()
    field(page, "Edition").select_option(label="Global")
    page.get_by_label("Send Chinese queries").uncheck()
    page.get_by_label("Test it with").uncheck()
    steps.confirm(page, "Add")

    doubao = saved_settings(home)["providers"]["doubao"]
    assert (doubao["edition"], doubao["keys"][0]["monthly_allowance"]) == ("global", "unlimited")
    assert "language_priority" not in saved_settings(home)
    assert not sim.doubao.searches


def test_cloudsway_takes_an_endpoint_and_searxng_only_an_address(start, page, sim, home):
    start("Keys")
    key = sim.cloudsway.add_key()
    press(page, "Add CloudsWay")
    field(page, "API key").fill(key.secret)
    field(page, "Secret endpoint").fill(key.endpoint)
    steps.confirm(page, "Add")
    expect(key_row(page, "CLOUDS_WAY_SEARCH_KEY")).to_contain_text("The test passed")

    press(page, "Add SearXNG")
    press(page.get_by_role("dialog"), "Add")
    expect(field(page, "Endpoint")).to_have_accessible_description(re.compile("Enter the address"))
    field(page, "Endpoint").fill(sim.searxng.base_url)
    steps.confirm(page, "Add")

    expect(key_row(page, "searxng")).to_contain_text("The test passed")
    markup = page.locator(".panel").inner_html()
    assert key.secret not in markup
    assert key.token not in markup


def test_a_teams_gateway_takes_a_client_token_and_an_address(start, page, sim):
    start("Keys")
    press(page, "Add searchpool gateway")
    expect(field(page, "Requests a minute")).to_have_attribute("placeholder", "60000")
    field(page, "API key").fill(sim.searchpool.add_key().secret)
    press(page.get_by_role("dialog"), "Add")
    expect(field(page, "Endpoint")).to_have_accessible_description(re.compile("Enter the address"))
    field(page, "Endpoint").fill(sim.searchpool.base_url)
    steps.confirm(page, "Add")
    expect(key_row(page, "SEARCHPOOL_TOKEN")).to_contain_text("The test passed")


def test_a_wrong_key_is_shown_at_its_field_and_what_was_typed_stays(start, page):
    start("Keys")
    press(page, "Add Tavily")
    field(page, "API key").fill("密钥")
    field(page, "Remark").fill("ours")
    press(page.get_by_role("dialog"), "Add")

    expect(field(page, "API key")).to_have_accessible_description(re.compile("outside ASCII"))
    expect(field(page, "API key")).to_be_focused()
    expect(field(page, "Remark")).to_have_value("ours")


def test_a_key_is_edited_tested_reset_cleared_and_deleted(start, page, sim, home):
    key = sim.exa.add_key()
    start("Keys", exa=[entry(key, id="work")])
    row = key_row(page, "work")
    expect(row).to_contain_text(re.compile("Configured.*SIM_EXA_1 in credentials.env"))
    expect(page.locator(".files")).to_contain_text(str(home / "credentials.env"))

    press(row, "Edit")
    expect(field(page, "API key")).to_have_value("")
    field(page, "Requests a minute").fill("１２０")
    steps.confirm(page, "Save")
    expect(row).to_contain_text("120 a minute")

    key.revoke()
    press(row, "Test")
    expect(row).to_contain_text(re.compile("Key refused.*Next try in"))
    press(row, "Reset")
    expect(row).to_contain_text("Ready")

    press(row, "Edit")
    press(page, "Clear the secret")
    steps.confirm(page, "Clear")
    expect(row).to_contain_text("Not configured")
    assert key.secret not in (home / "credentials.env").read_text()

    press(row, "Delete")
    steps.confirm(page, "Delete")
    expect(row).to_have_count(0)


def test_a_new_address_asks_for_the_secret_again(start, page, sim):
    key = sim.doubao.add_key()
    served = start("Keys", doubao=[entry(key, id="work")])
    with Simulator() as other:
        other.doubao.add_key(key.secret)
        press(page, "Change")
        field(page, "Endpoint").fill(other.doubao.base_url)
        press(page, "Save")
        expect(page.get_by_role("alert")).to_contain_text("Enter those of work again")

        field(page, "Secret of work").fill(key.secret)
        steps.confirm(page, "Save")

        assert served.search().is_success
        assert (len(other.doubao.searches), len(sim.doubao.searches)) == (1, 0)


def test_a_provider_is_turned_off_and_on(start, page, sim):
    served = start("Keys", tavily=[entry(sim.tavily.add_key(), id="a")], exa=[sim.exa.add_key()])
    page.get_by_role("switch", name="Use Tavily").click()
    expect(key_row(page, "a")).to_contain_text("Not in use")
    assert served.search().json()["provider"] == "exa"
    page.get_by_role("switch", name="Use Tavily").click()
    expect(key_row(page, "a")).to_contain_text("Ready")
