from playwright.sync_api import expect

from searchpool.config.home import Home
from searchpool.config.tokens import Tokens
from tests.dashboard.steps import field, press, section
from tests.support.gateway import bearer
from tests.support.sim import entry


def test_usage_by_provider_key_client_and_month(start, page, sim, home):
    keys = {"tavily": [entry(sim.tavily.add_key(), id="work")]}
    keys |= {"cloudsway": [sim.cloudsway.add_key()], "doubao": [sim.doubao.add_key()]}
    served = start("Usage", **keys)
    alice = bearer(Tokens(Home(home, home)).create("alice"))
    for provider in "tavily", "tavily", "doubao", "cloudsway":
        served.search(headers=alice, provider=provider)
    usage = section(page, "Usage")

    def cells(name):
        return expect(page.get_by_role("row").filter(has_text=name).get_by_role("cell"))

    cells("CloudsWay").to_have_text(["CloudsWay", "1", "1", "unknown", "unknown", "0", "0"])
    press(usage, "Key")
    cells("work").to_have_text(["work", "1", "2 Tavily", "$0.016", "0", "1", "$0.016"])
    press(usage, "Client")
    cells("alice").to_contain_text(["alice", "4", "2 Tavily", "CN¥0.02 + $0.016 + unknown"])

    field(page, "Language").select_option(index=1)
    cells("alice").to_contain_text(["alice", "¥0.02 + US$0.016 + 未知"])
    field(page, "统计时段").select_option(index=12)
    expect(section(page, "用量")).to_contain_text("这段时间没有用量。")
