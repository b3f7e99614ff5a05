import re
import tomllib

from playwright.sync_api import expect

from searchpool.config.files import write_atomically
from tests.dashboard import steps
from tests.dashboard.steps import field, press
from tests.support.sim import entry, saved_settings


def test_each_kind_of_control_is_saved_and_nothing_else(start, page, sim, home):
    start("Settings", tavily=[sim.tavily.add_key()], exa=[sim.exa.add_key()], allowed_fails=9)
    file = home / "config.toml"
    expected = tomllib.loads(file.read_text())

    field(page, "Key strategy").select_option(label="Least used")
    press(page, "Move Exa up")
    field(page, "Order by language").select_option(label="Japanese")
    page.get_by_role("combobox", name="Japanese").select_option(label="Tavily")
    field(page, "Hedge slow attempts").uncheck()
    field(page, "Cache lifetime").fill("1.5")
    field(page, "Failures before a rest").fill("")
    field(page, "Allowed origins").fill("https://Chat.example/, http://localhost:3000")
    tavily = steps.provider_options(page, "tavily")
    field(tavily, "Time range").select_option(label="Off")
    field(tavily, "Include domains").select_option(label="A fixed value…")
    tavily.get_by_role("textbox", name="Include domains").fill("a.org，b.org")
    steps.save(page)

    del expected["allowed_fails"]
    expected["providers"]["tavily"] |= {"time_range": "off", "include_domains": ["a.org", "b.org"]}
    assert tomllib.loads(file.read_text()) == expected | {
        "strategy": "least-used",
        "provider_priority": ["exa", "tavily"],
        "language_priority": {"ja": ["tavily"]},
        "hedge": False,
        "cache_ttl_ms": 90_000,
        "server": {
            "require_token": False,
            "allowed_origins": ["https://Chat.example/", "http://localhost:3000"],
        },
    }


def test_a_language_is_added_by_keyboard_and_never_saved_empty(start, page, sim, home):
    start("Settings", exa=[sim.exa.add_key()])
    field(page, "Order by language").press("ArrowDown")
    providers = page.get_by_role("combobox", name="Chinese")
    expect(providers).to_be_focused()
    page.get_by_role("button", name="Save", exact=True).press("Enter")
    expect(page.get_by_role("alert")).to_have_text("Choose a provider for Chinese, or remove it.")
    expect(providers).to_be_focused()
    assert "language_priority" not in saved_settings(home)

    page.keyboard.press("ArrowDown")
    expect(page.locator(".language :focus")).to_have_count(1)
    steps.save(page)
    assert saved_settings(home)["language_priority"] == {"zh": ["exa"]}


def test_a_setting_says_what_is_in_force(start, page, sim, home):
    keys = {"tavily": [entry(sim.tavily.add_key(), id="own", price_per_credit=0.001)]}
    served = start("Settings", **keys, exa=[sim.exa.add_key()], default_provider="tavily")
    press(page, "Move Exa up")
    expect(steps.section(page, "Routing")).to_contain_text(
        "not in force while Tavily is the pinned"
    )
    steps.save(page)
    expect(page.get_by_role("status")).to_contain_text("Saved. This order is not in force")

    steps.go(page, "Keys")
    press(page, "Add Doubao")
    expect(page.get_by_role("dialog")).to_contain_text("to Doubao firstThis order is not in force")
    steps.confirm(page, "Cancel")

    tavily = steps.provider_options(page, "tavily")
    expect(tavily).to_contain_text("not in force for the keys that have their own: own.")
    expect(tavily).to_contain_text("In force: advanced, but basic for a client that calls in")
    served.search()
    served.http.post("/search", json={"query": "unset"})
    field(tavily, "Search depth").select_option(label="Advanced")
    steps.save(page)
    expect(tavily).not_to_contain_text("In force:")
    served.http.post("/search", json={"query": "set"})
    depths = [call.body["search_depth"] for call in sim.tavily.searches]
    assert depths == ["advanced", "basic", "advanced"]


def test_a_price_has_its_currency_and_the_price_that_holds_without_it(start, page, sim):
    doubao = {"keys": [entry(sim.doubao.add_key(), id="mine")], "price_per_credit": 0.01}
    start(doubao=doubao)
    price = field(steps.provider_options(page, "doubao"), "Price per credit")
    expect(price).to_have_attribute("placeholder", "List price: CN¥0.02")
    expect(price.locator("..")).to_have_text("CNY")
    steps.go(page, "Keys")
    press(steps.key_row(page, "mine"), "Edit")
    expect(field(page, "Price per credit")).to_have_attribute(
        "placeholder", "The provider's: CN¥0.01"
    )


def test_a_wrong_value_is_shown_at_its_field_and_nothing_is_saved(start, page, home):
    start("Settings")
    before = (home / "config.toml").read_text()
    field(page, "Hedge slow attempts").uncheck()

    for label, text, problem in [
        ("Cooldown", "30s", "Enter a number"),
        ("Shared state", "x", "redis"),
    ]:
        field(page, label).fill(text)
        press(page, "Save")
        expect(field(page, label)).to_be_focused()
        expect(page.get_by_role("alert")).to_contain_text(problem)
        field(page, label).fill("")

    assert (home / "config.toml").read_text() == before
    press(page, "Discard")
    expect(field(page, "Hedge slow attempts")).to_be_checked()


def test_an_edit_made_meanwhile_is_shown_and_kept(start, page, home):
    start("Settings")
    file = home / "config.toml"
    field(page, "Cooldown").fill("45")
    write_atomically(file, "# From the editor.\nallowed_fails = 7\n" + file.read_text())

    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    expect(field(page, "Failures before a rest")).to_have_value("7")
    assert "cooldown_ms" not in file.read_text()
    steps.save(page)

    assert file.read_text().startswith("# From the editor.\nallowed_fails = 7\ncooldown_ms = 45000")


def test_a_broken_file_is_explained_until_it_is_mended(start, page, home):
    start("Settings")
    file = home / "config.toml"
    good = file.read_text()
    write_atomically(file, "hedge = \n" + good)
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"config\.toml.*line 1"))
    write_atomically(file, good)
    expect(field(page, "Cooldown")).to_be_visible()
