"""The settings section, in the real DSH's web UI in Chromium. Each test pays for a whole boot."""

import json
import re
from urllib.parse import urljoin

import httpx
import pytest
from playwright.sync_api import expect

from searchpool.config.files import write_atomically
from searchpool.config.home import Home
from searchpool.config.own_tokens import read_admin_token
from tests.hosts.dsh.harness import PATIENCE, search
from tests.hosts.dsh.web_ui import close_settings, open_section, sign_in, take_turn, web_ui
from tests.support.model import ScriptedModel

pytestmark = pytest.mark.timeout(3 * PATIENCE)


def test_a_key_saved_here_serves_the_next_search_until_the_pool_is_off(
    command, dsh, home, sim, pool, page
):
    pool()
    key = sim.tavily.add_key()
    command("connect", "dsh")
    requests = []
    page.on("requestfinished", lambda request: requests.append(request))

    with ScriptedModel() as model, ScriptedModel() as official:
        dsh.variables["DEEPSEEK_SEARCH_BASE_URL"] = official.url
        with web_ui(dsh, model.url) as address:
            sign_in(page, address)
            section = open_section(page)
            section.get_by_role("tab", name="Keys").click()
            section.get_by_role("button", name="Add Tavily").click()
            dialog = section.get_by_role("dialog")
            dialog.get_by_label("API key", exact=True).press_sequentially(key.secret)
            dialog.get_by_label("Test it").uncheck()
            dialog.get_by_role("button", name="Add", exact=True).click()
            expect(section.get_by_role("region", name="Tavily")).to_contain_text("Ready")
            close_settings(page)

            assert "tide tables: an introduction" in take_turn(page, model, search("tide tables"))
            assert [call.query for call in key.searches] == ["tide tables"]

            section = open_section(page)
            for tab, shown in ("Usage", "$0.016"), ("Activity", "dsh"), ("Overview", "Connected"):
                section.get_by_role("tab", name=tab).click()
                expect(section.get_by_role("tabpanel")).to_contain_text(shown)
            section.get_by_role("button", name="Refresh now").click()
            expect(section).to_contain_text(re.compile(r"\d of [\d,]+ included left"))
            section.get_by_role("switch", name="Search through the pool").click()
            expect(section).to_contain_text("DeepSeek's own service")
            close_settings(page)
            take_turn(page, model, search("sourdough"))
            assert "sourdough" in json.dumps(official.requests)
            assert len(key.searches) == 1

            replies = [done.response() for done in requests if "/searchpool/admin" in done.url]
            seen = "".join(f"{reply.all_headers()} {reply.text()}" for reply in replies)
            assert "TAVILY_API_KEY" in seen
            assert key.secret not in seen
            assert read_admin_token(Home(home, home)) not in seen
            signed_out = urljoin(address, "/api/searchpool/admin?path=/admin/status")
            assert httpx.get(signed_out, trust_env=False, timeout=PATIENCE).status_code == 401
            assert page.complaints == []


def test_the_section_recovers_and_follows_dshs_keyboard_theme_and_language(
    command, dsh, home, pool, page
):
    pool()
    command("connect", "dsh")
    config = home / "config.toml"
    good = config.read_text("utf-8")
    config.write_text("cooldown_ms = soon\n" + good, "utf-8")

    with web_ui(dsh) as address:
        sign_in(page, address)
        section = open_section(page)
        expect(section.get_by_role("alert")).to_contain_text("config.toml")
        write_atomically(config, good)
        section.get_by_role("button", name="Try again").click()
        expect(section).to_contain_text("Search is working")

        section.get_by_role("switch", name="Search through the pool").press("Tab")
        page.keyboard.press("ArrowRight")
        section.get_by_role("button", name="Add Exa").press("Enter")
        expect(section.get_by_role("dialog")).to_be_visible()
        page.keyboard.press("Escape")
        expect(section.get_by_role("dialog")).to_be_hidden()
        expect(section).to_be_visible()

        page.emulate_media(color_scheme="dark")
        expect(section.get_by_role("tabpanel")).to_have_css("color-scheme", "dark")
        page.get_by_role("button", name="General").click()
        page.get_by_role("button", name="Light").click()
        page.get_by_role("button", name="English").click()
        page.get_by_text("中文").click()
        page.get_by_role("button", name="搜索池").click()
        section = page.get_by_role("region", name="搜索池")
        expect(section.get_by_role("switch", name="通过搜索池搜索")).to_be_checked()
        expect(section.get_by_role("tab", name="密钥")).to_be_visible()
        expect(section.get_by_role("tabpanel")).to_have_css("color-scheme", "light")
