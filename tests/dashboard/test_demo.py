"""`searchpool demo`, in a process of its own."""

import os
import re
import subprocess
import sys

from playwright.sync_api import expect

from tests.dashboard import steps
from tests.dashboard.steps import field, go, press, section
from tests.support.gateway import end

# The command, in the middle of a month. It notes each address that it binds, calls or looks up,
# and each file of the user's that it opens.
WATCHED_DEMO = """
import datetime, os, runpy, sys, time
real = time.time
shift = datetime.datetime(2026, 5, 20, 12, tzinfo=datetime.UTC).timestamp() - real()
time.time = lambda: real() + shift
log = open(sys.argv.pop(), "w", buffering=1)

def note(event, values):
    if event in ("socket.bind", "socket.connect", "socket.sendto"):
        print(values[1][0], file=log)
    elif event.startswith("socket.get") or (event == "open" and os.environ["HOME"] in str(values)):
        print(values[0], file=log)

sys.addaudithook(note)
sys.argv[1:] = "demo", "--no-browser"
runpy.run_module("searchpool", run_name="__main__")
"""


def numbers(locator):
    return [int(text.replace(",", "").split()[0]) for text in locator.all_inner_texts()]


def test_the_demo_has_one_past_stays_on_loopback_and_leaves_nothing(page, home, tmp_path):
    scratch, user, reached = tmp_path / "scratch", tmp_path / "user", tmp_path / "reached"
    scratch.mkdir()
    environ = os.environ | {"TMPDIR": str(scratch), "HOME": str(user)}
    environ["TAVILY_API_KEY"] = "tvly-the-users-own"
    command = [sys.executable, "-c", WATCHED_DEMO, reached]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environ) as demo:
        try:
            assert "simulated" in demo.stdout.readline()
            page.goto(next(line.strip() for line in demo.stdout if "#code=" in line))
            expect(page.locator(".simulated")).to_contain_text(
                re.compile("web-search keys.*every vendor, key and search here is simulated")
            )
            check_that_the_tabs_agree(page)
            steps.search(page, "tides")
            expect(page.get_by_text("Dropped 1 result from a blocked domain")).to_be_visible()
            page.get_by_role("listitem").filter(has_text="forum").get_by_role("button").click()
            expect(page.locator("article :is(table, pre)")).to_have_count(2)
            expect(page.get_by_role("dialog")).to_contain_text("Partly read")
            steps.confirm(page, "Close")
            steps.add_key(page, "Brave", "anything")
            expect(steps.key_row(page, "BRAVE_API_KEY")).to_contain_text("The test passed")
            assert page.complaints == []
            assert list(scratch.iterdir())
        finally:
            end(demo)
    assert demo.returncode == 0
    assert [*home.iterdir(), *scratch.iterdir()] == []
    assert set(reached.read_text().splitlines()) == {"127.0.0.1"}


def check_that_the_tabs_agree(page):
    """The demo makes no search of its own for minutes after its start."""
    expect(page.locator(".verdict")).to_contain_text(re.compile("5 of 6.*trial.*Out of credits"))
    expect(page.locator(".chart")).to_have_count(3)
    [searches] = numbers(page.locator(".figures dd").first)
    [failed] = numbers(section(page, "Failed attempts").locator("figcaption b"))
    used = numbers(section(page, "Credits").locator(".spread.hint > :first-child"))

    go(page, "Usage")
    expect(page.locator("tbody tr")).to_have_count(5)
    credits = numbers(page.locator("tbody td[data-label=Credits]"))
    assert sorted(used) == sorted(credits[:-1])  # The last is the wiki, which has no balance.
    press(page, "Client")
    expect(page.get_by_role("columnheader").first).to_have_text("Client")
    requests = numbers(page.locator("tbody td[data-label=Requests]"))
    go(page, "Clients")
    expect(page.locator(".connected")).to_have_text("Claude CodeConnectedPiConnected")
    expect(page.locator(".tokens tbody tr")).to_have_count(5)
    assert sorted(numbers(page.locator("td[data-label^=Requests]"))) == sorted(requests)

    go(page, "Activity")
    logged = int(page.get_by_text("Showing 15 of").inner_text().split()[-1])
    # The chart's day starts at a whole step, and it leaves out what a token's cap refused.
    assert searches <= logged <= 1.1 * searches
    with page.expect_response(re.compile("outcome=recovered")):
        field(page, "Outcome").select_option(label="Answered after a failure")
    expect(page.locator(".requests > li").first).to_contain_text("after a failure")
    if page.get_by_role("button", name="Show more").is_visible():
        press(page, "Show more")
    expect(page.locator(".requests ul > li").filter(has_text="HTTP 503")).to_have_count(failed)
