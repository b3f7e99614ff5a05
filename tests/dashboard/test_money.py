"""What can be billed, in the page."""

from playwright.sync_api import expect

from tests.dashboard import steps
from tests.support.sim import entry, saved_settings


def test_free_keys_show_that_nothing_can_be_billed_until_the_user_allows_it(start, page, sim, home):
    tavily, doubao = sim.tavily.add_key(credits=1000), entry(sim.doubao.add_key(), id="mine")
    start(tavily=[tavily], exa=[sim.exa.add_key()], doubao=[doubao])
    money = steps.section(page, "Money")
    expect(money.get_by_role("heading")).to_have_text("Nothing can be billed")
    expect(money).to_contain_text(
        "2,428 of 2,428 free searches are left.At the present rate, they last"
    )

    steps.go(page, "Keys")
    steps.press(steps.key_row(page, "mine"), "Edit")
    page.get_by_label("Pay for more than the 500 free searches a month").check()
    steps.confirm(page, "Save")
    expect(steps.key_row(page, "mine")).to_contain_text("Then billed")
    steps.go(page, "Overview")
    expect(money).to_contain_text("Searches can be billed by doubao.")

    for choice, amount, saved, said in (
        ("Up to…", "２０", {"CNY": 20}, "up to 20.00 CNY a month"),
        ("Never pay", None, 0, "Nothing can be billed"),
    ):
        steps.go(page, "Settings")
        steps.field(page, "Most to pay in a month").select_option(label=choice)
        if amount:
            steps.field(page, "CNY").fill(amount)
        steps.save(page)
        assert saved_settings(home)["max_monthly_cost"] == saved
        steps.go(page, "Overview")
        expect(money).to_contain_text(said)


def test_adding_keys_offers_basic_depth_the_fallback_and_another_account(start, page, sim, home):
    start("Keys")
    steps.press(page, "Add Tavily")
    steps.field(page, "API key").fill(sim.tavily.add_key().secret)
    page.get_by_label("Search at basic depth").check()
    page.get_by_label("When no key can serve").check()
    steps.confirm(page, "Add")
    saved = saved_settings(home)
    assert (saved["keyless"], saved["providers"]["tavily"]["search_depth"]) == ("fallback", "basic")

    steps.add_key(page, "Doubao", sim.doubao.add_key().secret)
    steps.press(page.locator("#provider-doubao"), "Add key")
    steps.field(page, "API key").fill(sim.doubao.add_key().secret)
    page.get_by_label("It is of another account").check()
    page.get_by_label("Test it").uncheck()
    steps.confirm(page, "Add")
    expect(steps.key_row(page, "DOUBAO_SEARCH_API_KEY_2")).to_contain_text(
        "500 of 500 included left"
    )
    expect(steps.key_row(page, "DOUBAO_SEARCH_API_KEY")).to_contain_text("499 of 500 included left")
