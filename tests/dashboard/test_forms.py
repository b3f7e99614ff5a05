"""Nothing that is typed is lost, and nothing false is said."""

import socket
import tomllib
from functools import partial

import pytest
from playwright.sync_api import expect

from searchpool.config.files import write_atomically
from searchpool.server.dashboard import sign_in_url
from tests.dashboard import steps
from tests.dashboard.steps import field, press
from tests.simulators import Page, faults
from tests.support.gateway import end
from tests.support.sim import write_home

UNCOVERED = """(element) => {
    const { left, top, width, height } = element.getBoundingClientRect();
    return element.getRootNode().elementFromPoint(left + width / 2, top + height / 2) === element;
}"""


def hold(page, path, when):
    """Keep back the first matching POST. Returns a function that waits for it and gives it."""
    held = []

    def handle(route):
        if not held and route.request.method == "POST" and when(route.request.post_data_json):
            held.append(route)
            page.evaluate("window.held = true")
        else:
            route.continue_()

    def wait():
        page.wait_for_function("() => window.held")
        return held[0]

    page.route(f"**/admin/{path}", handle)
    return wait


def saved(home):
    return tomllib.loads((home / "config.toml").read_text())


def test_what_is_typed_during_a_slow_save_stays_pending(start, page, home):
    start("Settings", allowed_fails=9)
    slow = hold(page, "settings", lambda body: "dry_run" not in body)
    field(page, "Cooldown").fill("45")
    field(page, "Failures before a rest").fill("5")
    field(page, "Credit reserve").fill("4")
    press(page, "Save")
    request = slow()
    field(page, "Cooldown").fill("46")
    field(page, "Failures before a rest").fill("9")
    field(page, "Snippet length").fill("700")
    request.continue_()

    expect(page.get_by_role("status")).to_contain_text("meanwhile is not saved yet")
    expect(page.locator(".save-bar")).to_contain_text("Unsaved changes: 3")
    assert (saved(home)["cooldown_ms"], saved(home)["allowed_fails"]) == (45_000, 5)
    steps.save(page)
    expected = {"cooldown_ms": 46_000, "allowed_fails": 9, "max_snippet_chars": 700}
    assert saved(home).items() >= expected.items()


def test_a_value_that_is_corrected_during_a_slow_save_is_not_marked(start, page, home):
    start("Settings")
    slow = hold(page, "settings", bool)
    field(page, "Shared state").fill("x")
    field(page, "Host").fill("127.0.0.1:9000")
    press(page, "Save")
    request = slow()
    field(page, "Host").fill("localhost")
    request.continue_()

    expect(field(page, "Shared state")).to_have_attribute("aria-invalid", "true")
    expect(field(page, "Host")).not_to_have_attribute("aria-invalid", "true")
    field(page, "Shared state").fill("")
    steps.save(page)
    assert saved(home)["server"]["host"] == "localhost"


def test_unsaved_changes_outlast_a_restart_of_the_gateway(page, home, sim, serve):
    write_home(home, sim)
    first = serve()
    page.goto(sign_in_url(first.url, first.admin_token))
    steps.go(page, "Settings")
    field(page, "Cooldown").fill("45")
    end(first.process)
    second = serve(port=first.port)
    expect(page.get_by_role("alert")).to_contain_text("unsaved changes stay in this tab")

    page.context.new_page().goto(sign_in_url(second.url, second.admin_token))
    page.bring_to_front()
    expect(page.get_by_role("alert")).to_have_count(0)
    steps.save(page)
    assert saved(home)["cooldown_ms"] == 45_000


def test_a_change_that_would_break_something_is_not_saved_by_a_double_click(start, page, sim, home):
    start("Settings", exa=[sim.exa.add_key()])
    before, exa = saved(home), steps.provider_options(page, "exa")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for change, warning in (
            (field(exa, "Enabled").uncheck, "no provider can search"),
            (field(page, "Cache only").check, "not in the cache fails"),
            (partial(field(page, "Port").fill, str(taken.getsockname()[1])), "port is taken"),
            (partial(field(page, "Cache store").fill, "config.toml/a/b"), "No file can be written"),
        ):
            change()
            press(page, "Save")
            expect(page.locator(".caution")).to_contain_text(warning)
            expect(page.locator(".save-bar [aria-busy]")).to_have_count(0)
            page.get_by_role("button", name="Save anyway").dispatch_event("click", {"detail": 2})
            expect(page.locator(".save-bar [aria-busy]")).to_have_count(0)
            assert saved(home) == before
            press(page, "Discard")
            if not field(exa, "Enabled").is_visible():
                exa.locator("summary").click()

    field(page, "Cache store").fill("new/folder/cache.db")
    steps.save(page)
    assert not (home / "new").exists()


def test_switching_the_last_provider_off_asks_first(start, page, sim, home):
    served = start("Keys", brave=[sim.brave.add_key()])
    page.get_by_role("switch", name="Use Brave").click()
    expect(page.get_by_role("dialog")).to_contain_text("no provider can search")
    assert "enabled" not in saved(home)["providers"]["brave"]
    steps.confirm(page, "Save anyway")
    assert "No provider is set up, enabled and allowed" in served.search().text


def test_wrong_values_are_marked_at_once_and_consequences_told_first(start, page, home):
    start("Settings")
    before = saved(home)
    wrong = {"Host": "127.0.0.1:9000", "Attempt timeout": "-0.0001", "Shared state": "x"}
    for label, text in wrong.items():
        field(page, label).first.fill(text)
    press(page, "Save")
    for label in wrong:
        expect(field(page, label).first).to_have_attribute("aria-invalid", "true")
    expect(page.locator(".save-bar [aria-busy]")).to_have_count(0)
    press(page, "Discard")

    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        field(page, "Shared state").fill(f"redis://127.0.0.1:{unheard.getsockname()[1]}")
        field(page, "Allowed hosts").fill("http://a.example/")
        press(page, "Save")
        expect(page.locator(".caution")).to_contain_text(["Redis cannot", "needs a token"])
    assert saved(home) == before
    field(page, "Shared state").fill("")
    press(page, "Save anyway")
    expect(page.locator(".save-bar")).to_have_count(0)
    assert saved(home)["server"] == {"require_token": False, "allowed_hosts": ["http://a.example/"]}


def test_the_fields_for_secrets_cover_neither_the_proxy_nor_its_problem(start, page, sim):
    start("Settings", tavily=[sim.tavily.add_key() for _ in range(4)])
    proxy = field(steps.section(page, "General"), "Proxy")
    for width, height in ((1280, 900), (360, 640)):
        page.set_viewport_size({"width": width, "height": height})
        proxy.fill(f"wrong{width}")
        expect(page.locator(".proof input")).to_have_count(4)
        proxy.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("Write the proxy as")
        for element in (proxy, page.get_by_role("alert"), page.locator(".proof .callout > div")):
            assert element.evaluate(UNCOVERED)
        expect(page.locator(".save-bar [aria-busy]")).to_have_count(0)


def test_a_conflict_shows_both_values(start, page, sim, home):
    keys = {name: [sim[name].add_key()] for name in ("tavily", "exa")}
    start("Settings", **keys)
    file = home / "config.toml"
    press(page, "Move Exa up")
    field(page, "Cooldown").fill("45")
    write_atomically(
        file, 'provider_priority = ["brave", "exa"]\ncooldown_ms = 7000\n' + file.read_text()
    )
    field(page, "Cooldown").press("Enter")

    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    cautions = page.locator(".caution")
    expect(cautions).to_contain_text(["now has: brave, exa.", "now has: 7 seconds."])
    expect(cautions.first).to_be_focused()
    expect(page.locator(".order").first.get_by_role("listitem")).to_have_text(["Exa", "Tavily"])
    press(cautions.first, "Use the file's value")
    press(page, "Save anyway")
    expect(page.locator(".save-bar")).to_have_count(0)
    assert saved(home)["provider_priority"] == ["brave", "exa"]
    assert saved(home)["cooldown_ms"] == 45_000


def test_each_result_belongs_to_its_query(start, page, sim):
    sim.exa.pages = [Page("https://a.org/", "Tides")]
    start(exa=[sim.exa.add_key()])
    steps.search(page, "first")
    slow = hold(page, "search", lambda body: body["query"] == "slow")
    field(page, "Query").fill("slow")
    field(page, "Query").press("Enter")
    request = slow()
    expect(steps.section(page, "Results")).to_have_count(0)
    steps.search(page, "second")
    with page.expect_request_finished(lambda done: done == request.request):
        request.fulfill(json={"error": {"message": "Late."}})
    with page.expect_response("**/admin/status"):
        steps.go(page, "Try a search")
    expect(steps.section(page, "Results")).to_contain_text("For “second”")

    refusal = {"error": {"message": "Refused."}}
    page.route("**/admin/search", lambda route: route.fulfill(status=400, json=refusal))
    steps.search(page, "third")
    expect(steps.section(page, "The search failed")).to_contain_text("For “third”Refused.")
    expect(steps.section(page, "Results")).to_have_count(0)


def test_the_failure_of_a_pinned_search_names_its_provider(start, page, sim):
    sim.tavily.fail(faults.spent())
    start("Try a search", tavily=[sim.tavily.add_key()], exa=[sim.exa.add_key()])
    field(page, "Provider").select_option(label="Tavily")
    steps.search(page, "tides")
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text("Tavily has no credits left to use. The search was pinned")
    expect(alert).to_contain_text("“searchpool keys add”")
    expect(alert).not_to_contain_text("Every key")


def test_a_new_token_outlasts_a_second_enter_or_click_escape_and_back(start, page):
    start("Clients")
    press(page, "Create token")
    slow = hold(page, "tokens/create", bool)
    page.keyboard.type("laptop\n")
    request = slow()
    expect(page.locator(".dialog-body")).to_have_attribute("inert", "")
    request.continue_()
    dialog = page.get_by_role("dialog", name="Your new token")
    expect(dialog).to_be_visible()
    page.keyboard.press("Enter")
    dialog.get_by_role("button", name="Done").dispatch_event("click", {"detail": 2})
    expect(dialog.get_by_role("textbox")).to_be_focused()

    page.keyboard.press("Escape")
    page.go_back()
    expect(page.locator("#panel-overview")).to_be_attached()
    expect(dialog).to_be_visible()
    steps.confirm(page, "Done")

    steps.go(page, "Clients")
    press(page, "Create token")
    page.go_back()  # This one holds nothing to lose.
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_reload_asks_first_and_a_save_keeps_the_focus(start, page):
    start("Settings")
    field(page, "Cooldown").click()
    field(page, "Log format").select_option(label="JSON")
    field(page, "Log format").focus()
    with page.expect_event("dialog"):
        page.evaluate("setTimeout(() => location.reload())")
    assert page.complaints.pop().startswith("dialog")

    page.get_by_role("button", name="Save", exact=True).press("Enter")
    expect(page.get_by_role("status")).to_contain_text("when the gateway next starts")
    expect(field(page, "Log format")).to_be_focused()
    page.reload()


@pytest.mark.parametrize("hangs", [False, True])
def test_a_silent_gateway_is_not_said_to_work(start, page, sim, hangs):
    page.clock.install()
    start(exa=[sim.exa.add_key()])
    expect(page.locator(".verdict")).to_contain_text("Search is working")
    with page.expect_request("**/admin/status"):
        page.route("**/admin/**", lambda route: None if hangs else route.abort())
    if hangs:
        page.clock.run_for(20_000)
        steps.go(page, "Overview")
        page.clock.run_for(20_000)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.locator(".verdict")).to_contain_text("is not known")
    steps.go(page, "Keys")
    expect(page.get_by_role("tabpanel", name="Keys")).not_to_contain_text("Ready")
    page.complaints[:] = [text for text in page.complaints if "ERR_FAILED" not in text]


def test_a_sign_out_names_a_restart(start, page, monkeypatch):
    start()
    monkeypatch.setattr("searchpool.server.dashboard._session_purpose", lambda: "next")
    expect(page.locator(".signed-out")).to_contain_text("when the gateway restarts")


def test_a_wrong_file_is_explained_in_chinese(start, page, home):
    start("Settings")
    field(page, "Language").select_option(label="中文")
    file = home / "config.toml"
    good = file.read_text()
    for line, text in (
        ("hedge = ", "不是有效的 TOML"),
        ("hedg = true", "hedg：没有这个设置项。是否想写 hedge？"),
        ("allowed_fails = 0", "allowed_fails：不能小于 1。"),
    ):
        write_atomically(file, f"{line}\n{good}")
        expect(page.get_by_role("alert")).to_contain_text(text)
