from datetime import UTC, datetime

from playwright.sync_api import expect

from searchpool.config.home import Home
from searchpool.config.tokens import Tokens
from searchpool.server.dashboard import sign_in_url
from tests.dashboard.steps import field, go, press, section
from tests.support.gateway import bearer
from tests.support.sim import entry, write_home

NOON = datetime(2026, 5, 10, 12, tzinfo=UTC).timestamp()


def cells(page, name):
    return page.get_by_role("row").filter(has_text=name).get_by_role("cell")


def test_usage_by_provider_key_client_and_month(start, page, sim, home):
    keys = {"tavily": [entry(sim.tavily.add_key(), id="work")]}
    keys |= {"cloudsway": [sim.cloudsway.add_key()], "doubao": [sim.doubao.add_key()]}
    served = start("Usage", **keys)
    alice = bearer(Tokens(Home(home, home)).create("alice"))
    for provider in "tavily", "tavily", "doubao", "cloudsway":
        served.search(headers=alice, provider=provider)

    expect(cells(page, "CloudsWay")).to_have_text(
        ["CloudsWay", "1", "0", "1", "unknown", "unknown", "0"]
    )
    press(page, "Key")
    expect(cells(page, "work")).to_have_text(["work", "1", "1", "2", "$0.016", "0", "$0.016"])
    press(page, "Client")
    expect(cells(page, "alice")).to_contain_text(
        ["alice", "4", "3", "1", "Tavily 2", "CN¥0.02 + $0.016 + unknown"]
    )

    field(page, "Language").select_option(index=1)
    expect(cells(page, "alice")).to_contain_text(["alice", "¥0.02 + US$0.016 + 未知"])
    field(page, "月份").select_option(index=12)
    expect(section(page, "用量")).to_contain_text("这段时间没有用量。")


def test_days_are_charted_and_every_grouping_has_the_same_total(page, sim, home, gateway):
    write_home(home, sim, tavily=[sim.tavily.add_key()], exa=[sim.exa.add_key()])
    ann, bob = (bearer(Tokens(Home(home, home)).create(name)) for name in ("ann", "bob"))
    yesterday = gateway(clock=lambda: NOON - 86_400)
    yesterday.search("old", headers=ann)
    yesterday.admin.get("/admin/status")  # This saves the counts.
    served = gateway(clock=lambda: NOON)
    for headers in ann, bob:
        served.search(provider="all", headers=headers)
    page.goto(sign_in_url(served.url, served.admin_token))
    go(page, "Usage")

    def expect_total(calls, cost):
        total = [calls, "2", "", cost, "0", "$0.023"]
        for grouping in "Provider", "Key", "Client":
            press(page, grouping)
            expect(page.get_by_role("columnheader").first).to_have_text(grouping)
            assert cells(page, "Total").all_inner_texts()[-6:] == total

    expect_total("3", "$0.039")
    chart = section(page, "Day by day")
    expect(chart.locator(".column:has(i) .tip")).to_have_text(["May 9ann1", "May 10ann2"])
    press(chart, "Cost in USD")
    expect(chart.locator("figcaption")).to_have_text("ann$0.039")

    field(page, "Day").select_option(label="Today")
    expect_total("2", "$0.023")
    chart.locator(".column:has(i)").first.click()
    expect(field(page, "Day")).to_have_value("2026-05-09")
    expect(cells(page, "Total")).to_have_text(["Total", "1", "1", "0", "", "$0.016", "0", "0"])
