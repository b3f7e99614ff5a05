"""What holds for the page as a whole."""

import re

import pytest
from playwright.sync_api import Error, expect

from searchpool.server.dashboard import sign_in_url
from tests.dashboard import steps
from tests.simulators import Page, faults
from tests.support.sim import entry, write_home

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"


def test_hostile_text_stays_text(start, page, sim):
    sim.tavily.fail(faults.status(500, HOSTILE))
    sim.exa.pages = [Page("javascript:alert(3)", "Trap"), Page("https://a.org/", HOSTILE, HOSTILE)]
    keys = {"tavily": [entry(sim.tavily.add_key(), id=HOSTILE, remark=HOSTILE)]}
    start(exa=[sim.exa.add_key()], **keys)

    steps.search(page, HOSTILE)

    expect(steps.section(page, "Results").get_by_role("link")).to_have_text([HOSTILE])
    for tab in ("Try a search", "Keys", "Activity"):
        steps.go(page, tab)
        expect(page.get_by_role("tabpanel")).to_contain_text(HOSTILE)
        expect(page.locator(".panel").locator("img, script, [href^=javascript]")).to_have_count(0)
    assert page.complaints == []


def test_only_a_web_address_becomes_a_link(start, page):
    """The pool drops any other, so the reply is made up."""
    start()
    urls = ["javascript:alert(1)", " JavaScript:alert(1)//https://", "data:,x", "https://a.org/"]
    result = {"provider": "exa", "notices": [], "sources": [{"url": url} for url in urls]}
    trial = {"result": result, "attempts": [], "ms": 1}
    page.route("**/admin/search", lambda route: route.fulfill(json=trial))

    steps.search(page, "tides")

    results = steps.section(page, "Results")
    expect(results.get_by_role("listitem")).to_have_count(4)
    expect(results.locator("a")).to_have_text(["https://a.org/"])


def test_the_policy_refuses_markup_and_other_origins(start, page):
    policy = start().http.get("/").headers["content-security-policy"]
    assert set(re.findall(r" ([^ ;]+)(?=;|$)", policy)) == {"'none'", "'self'", "'script'"}
    assert "default-src 'none'" in policy
    with page.expect_console_message(), pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = 'x'")
    page.complaints.clear()


def test_without_a_fresh_link_the_page_is_signed_out(page, home, sim, gateway):
    write_home(home, sim)
    served = gateway()
    link = sign_in_url(served.url, served.admin_token)
    page.goto(link)
    steps.go(page, "Keys")
    page.reload()
    expect(page.get_by_role("tab", name="Keys")).to_have_attribute("aria-selected", "true")
    assert served.admin_token not in page.evaluate("JSON.stringify(localStorage)")

    (home / "admin-token.json").unlink()
    expect(page.get_by_text("You are signed out")).to_be_visible()
    page.goto(link)
    expect(page.get_by_role("alert")).to_contain_text("used, or is too old")


def test_a_silent_gateway_is_reported_until_it_answers(start, page):
    start()
    page.route("**/admin/status", lambda route: route.fulfill(body="not JSON"))
    expect(page.get_by_role("alert")).to_contain_text("The gateway does not answer")
    page.unroute("**/admin/status")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_key_is_added_by_keyboard_alone(start, page, sim):
    start()
    page.keyboard.press("ArrowRight")
    add = page.get_by_role("button", name="Add Tavily")
    expect(add).to_be_visible()
    for _ in range(4):  # The language, the theme, the link to the vendor, and the button.
        page.keyboard.press("Tab")
    expect(add).to_be_focused()

    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    expect(add).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.type(sim.tavily.add_key().secret + "\n")

    row = steps.key_row(page, "TAVILY_API_KEY")
    expect(row).to_contain_text("The test passed")
    expect(row.get_by_role("button", name="Test")).to_be_focused()


def test_nothing_is_wider_than_a_phone(start, page, sim):
    sim.tavily.fail(faults.status(500, "x" * 300))
    start(tavily=[entry(sim.tavily.add_key(), id="k" * 90)], exa=[sim.exa.add_key()])
    page.set_viewport_size({"width": 320, "height": 700})
    steps.search(page, "w" * 80)
    for language in ("en", "zh-CN"):
        page.locator(".tools select").first.select_option(language)
        for tab in page.get_by_role("tab").all():
            tab.click()
            expect(page.locator(".panel .card").first).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") == 320, tab.inner_text()


def test_the_theme_follows_the_system_unless_one_is_chosen(start, page):
    start()
    body = page.locator("body")
    expect(body).to_have_css("background-color", "rgb(245, 246, 248)")
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", "rgb(14, 17, 22)")
    steps.field(page, "Theme").select_option(label="Light")
    page.reload()
    expect(page.locator(".verdict")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_another_page_can_mount_some_panels_over_its_own_requests(page, home, sim, gateway):
    write_home(home, sim, exa=[entry(sim.exa.add_key(), id="work")])
    served = gateway()
    page.goto(served.url)
    page.evaluate(
        """async (token) => {
            const { mount } = await import("/dashboard/panels.js");
            const headers = { Authorization: `Bearer ${token}` };
            const request = (method, path) => fetch(path, { method, headers });
            const host = document.body.appendChild(document.createElement("div"));
            window.unmount = mount(host, { request, language: "zh", panels: ["keys", "settings"] });
        }""",
        served.admin_token,
    )
    expect(page.get_by_role("tab")).to_have_text(["密钥", "设置"])
    expect(steps.key_row(page, "work")).to_contain_text("可用")
    page.evaluate("unmount.update({ language: 'en' })")
    expect(steps.key_row(page, "work")).to_contain_text("Ready")
    page.evaluate("unmount()")
    expect(page.get_by_role("tab")).to_have_count(0)
    assert page.complaints == []
