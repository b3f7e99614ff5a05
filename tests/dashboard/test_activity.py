import re
import time

from playwright.sync_api import expect

from tests.dashboard import steps
from tests.dashboard.steps import field, press, section
from tests.simulators import faults
from tests.support.gateway import bearer
from tests.support.programs import NOBODY_LISTENS


def rows(page):
    return page.locator(".requests > li")


def token(served, name, **caps):
    reply = served.admin.post("/admin/tokens/create", json={"name": name, **caps})
    return bearer(reply.json()["token"])


def test_requests_are_filtered_by_client_provider_outcome_and_time(start, page, sim, gateway):
    keys = {"tavily": [sim.tavily.add_key()], "exa": [sim.exa.add_key()]}
    served = start("Activity", **keys, server={"require_token": True})
    ann, bob = token(served, "ann", monthly_budget=1), token(served, "bob")
    sim.exa.fail(faults.server_error(), times=1)
    gateway(clock=lambda: time.time() - 7200).search(provider="exa", headers=bob)
    sim.tavily.fail(faults.server_error(), times=1)
    for _ in range(2):
        served.search(headers=ann)
    served.search(headers=bob)

    old, recovered, capped, cached = (
        re.compile(text)
        for text in (
            "bobSearchFailed.*exa failed.*Exa.*HTTP 500",
            "annSearchAnswered after a failure.*Tavily.*Failed.*Exa.*Answered",
            "annSearchToken cap reached.*1 requests a month",
            "bobSearchFrom the cache",
        )
    )
    expect(rows(page)).to_have_text([cached, capped, recovered, old])
    field(page, "Pause").check()
    for name, label, shown in (
        ("Outcome", "Any failure", [capped, recovered, old]),
        ("Provider", "Exa", [recovered, old]),
        ("Client", "bob", [old]),
        ("Time", "Last hour", []),
    ):
        field(page, name).select_option(label=label)
        expect(rows(page)).to_have_text(shown)
    expect(page.get_by_text("No request matches")).to_be_visible()
    field(page, "Time").select_option(index=4)  # The hour that began two before this one.
    expect(rows(page)).to_have_text([old])


def test_the_filter_finds_the_chinese_that_is_shown_past_the_first_page(start, page, sim):
    served = start("Activity", exa=[sim.exa.add_key()], server={"require_token": True})
    served.search()
    headers = token(served, "ann")
    for _ in range(16):
        served.search(headers=headers)
    expect(page.get_by_text("Showing 15 of 17")).to_be_visible()
    field(page, "Language").select_option(label="中文")

    field(page, "按密钥或详情筛选").fill("网关需要令牌")
    expect(rows(page)).to_have_text([re.compile("未归属.*网关需要令牌")])
    field(page, "按密钥或详情筛选").fill("")
    press(page, "显示更多")
    expect(rows(page)).to_have_count(17)


def test_a_second_cause_is_not_counted_as_more_of_the_first(start, page, sim, gateway):
    start("Activity", exa=[sim.exa.add_key()])
    now = time.time()
    served = gateway(clock=lambda: now)  # So that all fall in the same five minutes.
    for cause, times in ("too long", 12), ("no such category", 4):
        sim.exa.fail(faults.status(400, {"error": cause}), times=times)
        for _ in range(times):
            assert served.search().status_code == 400

    expect(rows(page).filter(has_text="no such category")).to_have_text(re.compile("3 more like"))
    expect(rows(page).filter(has_text="too long")).to_have_count(10)
    expect(rows(page).filter(has_text="2 more like")).to_contain_text("too long")


def test_a_provider_that_stalls_in_a_merged_search_is_shown(start, page, sim):
    sim.tavily.fail(faults.stall())
    served = start("Activity", tavily=[sim.tavily.add_key()], exa=[sim.exa.add_key()])
    assert served.search(provider="all").is_success
    expect(rows(page)).to_contain_text("Answered after a failure")
    expect(rows(page).get_by_role("listitem").filter(has_text="Tavily")).to_contain_text("Stalled")


def test_with_redis_down_nothing_is_said_to_be_empty(start, page, sim):
    start("Activity", exa=[sim.exa.add_key()], state_url=NOBODY_LISTENS.replace("http", "redis"))
    panel = page.get_by_role("tabpanel")
    expect(panel).to_contain_text("this list is incomplete")
    expect(panel).not_to_contain_text("no request in")
    steps.go(page, "Overview")
    expect(section(page, "Searches by provider")).to_contain_text("Not known while")
    steps.go(page, "Clients")
    expect(panel).to_contain_text("these figures are incomplete")

    field(page, "Language").select_option(label="中文")
    steps.go(page, "用量")
    expect(page.get_by_role("alert")).to_contain_text("无法读取用量。无法连接 Redis（连接被拒绝）")
    page.complaints[:] = [text for text in page.complaints if "status of 503" not in text]
