import re
import tomllib

from playwright.sync_api import expect

from searchpool.config.files import write_atomically
from tests.dashboard import steps
from tests.dashboard.steps import field, press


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
