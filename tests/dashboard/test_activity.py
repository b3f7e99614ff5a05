import re
import time

from playwright.sync_api import expect

from tests.dashboard import steps
from tests.dashboard.steps import field, press, section
from tests.simulators import faults
from tests.support.gateway import bearer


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


def test_revoking_while_no_token_is_required_says_that_the_client_can_go_on(start, page, sim):
    served = start("Activity", exa=[sim.exa.add_key()])
    headers = token(served, "ann")
    press(page, "Revoke ann")
    expect(page.get_by_role("dialog")).to_contain_text("can still search with none")
    steps.confirm(page, "Revoke")
    assert served.search(headers=headers).status_code == 401
    assert served.search().is_success


def test_a_bad_tokens_file_spoils_only_its_own_card(start, page, sim, home):
    (home / "tokens.json").write_text('{"version": 1, "tokens": 3}')
    served = start("Activity", exa=[sim.exa.add_key()])
    served.search()

    expect(rows(page)).to_have_text([re.compile("Answered")])
    expect(section(page, "Client tokens")).to_contain_text("Mend the file")
    assert served.admin.get("/admin/spending").is_success
