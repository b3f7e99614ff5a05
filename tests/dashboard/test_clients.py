"""The Clients tab: agents, tokens and their rules."""

import json
import re

from playwright.sync_api import expect

from searchpool.config.home import Home
from searchpool.config.own_tokens import own_tokens
from tests.dashboard import steps
from tests.dashboard.steps import field, go, press, section
from tests.support.cli import searchpool
from tests.support.gateway import bearer


def test_an_agent_is_shown_as_doctor_finds_it(start, page, sim, tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE", "DSH_HOME":
        monkeypatch.setenv(name, str(tmp_path))
    start("Clients", exa=[sim.exa.add_key()])
    agents = page.locator(".connected")
    expect(agents).to_contain_text("No agent")
    searchpool("connect", "cursor")
    press(page, "Check again")
    expect(agents).to_have_text("CursorConnected")

    (tmp_path / ".cursor/mcp.json").write_text(json.dumps({"mcpServers": {}}))
    press(page, "Check again")
    expect(agents).to_contain_text("CursorNeeds mending")
    [found] = (c for c in searchpool("doctor", "--json").json["checks"] if c["subject"] == "hosts")
    said = agents.get_by_role("alert").locator("p").all_inner_texts()
    assert f"cursor: {' '.join(said)}" == found["message"]
    field(page, "Language").select_option(label="中文")
    expect(agents).to_contain_text(
        "中缺少 Cursor 现在所需的配置。请运行：searchpool connect cursor"
    )


def test_the_owners_token_is_marked_and_replaced_but_never_shown(start, page, sim, home):
    keys = {"exa": [sim.exa.add_key()], "blocked_domains": ["spam.example"]}
    served = start("Clients", **keys, server={"require_token": True})
    old = own_tokens(Home(home, home)).by_name["local"].secret
    tokens = section(page, "Client tokens")
    expect(tokens).to_contain_text(re.compile("localYou.*Blocked for every client.*spam.example"))
    assert old not in tokens.inner_html()
    press(page, "Replace local")
    steps.confirm(page, "Replace")
    new = own_tokens(Home(home, home)).by_name["local"].secret
    assert [served.search(headers=bearer(each)).status_code for each in (old, new)] == [401, 200]


def test_a_token_is_created_used_and_revoked(start, page, sim):
    served = start("Clients", exa=[sim.exa.add_key()], server={"require_token": True})
    press(page, "Create token")
    field(page, "Name").fill("laptop")
    field(page, "Requests a month").fill("100")
    press(page, "Create")
    headers = bearer(page.get_by_role("textbox", name="Your new token").input_value())
    steps.confirm(page, "Done")

    assert served.search(headers=headers).is_success
    expect(section(page, "Client tokens")).to_contain_text(re.compile("laptop.*1 / 100"))
    press(page, "Revoke laptop")
    steps.confirm(page, "Revoke")
    assert served.search(headers=headers).status_code == 401


def test_a_tokens_rules_are_set_and_lifted_and_an_own_provider_is_offered(start, page, sim):
    own = {"wiki": {"kind": "searxng", "domains": ["corp.example"], **sim.searxng.settings}}
    served = start("Keys", exa=[sim.exa.add_key()], own=own)
    expect(page.locator("#provider-wiki")).to_contain_text("Private: corp.example")
    go(page, "Clients")
    press(page, "Create token")
    field(page, "Name").fill("ann")
    field(page, "Providers").select_option(label="Only these…")
    page.get_by_role("checkbox", name="wiki").uncheck()
    field(page, "Cost in a month").select_option(label="Up to…")
    field(page, "USD").fill("2")
    field(page, "Blocked domains").fill("Example.org")
    press(page, "Create")
    headers = bearer(page.get_by_role("textbox", name="Your new token").input_value())
    steps.confirm(page, "Done")
    assert served.search(headers=headers, provider="wiki").status_code == 403
    assert served.search(headers=headers).is_success
    tokens = section(page, "Client tokens")
    expect(tokens).to_contain_text(re.compile(r"Only Exa.*Never example.org.*0.007 / \$2.00"))

    press(page, "Edit ann")
    field(page, "Providers").select_option(label="All providers")
    steps.confirm(page, "Save")
    assert served.search(headers=headers, provider="wiki").is_success
    expect(tokens).to_contain_text("Never example.org")


def test_revoking_while_no_token_is_required_says_that_the_client_can_go_on(start, page, sim):
    served = start("Clients", exa=[sim.exa.add_key()])
    headers = bearer(
        served.admin.post("/admin/tokens/create", json={"name": "ann"}).json()["token"]
    )
    press(page, "Revoke ann")
    expect(page.get_by_role("dialog")).to_contain_text("can still search with none")
    steps.confirm(page, "Revoke")
    assert served.search(headers=headers).status_code == 401
    assert served.search().is_success


def test_a_bad_tokens_file_spoils_only_its_own_card(start, page, sim, home):
    (home / "tokens.json").write_text('{"version": 1, "tokens": 3}')
    served = start("Clients", exa=[sim.exa.add_key()])
    served.search()

    expect(section(page, "Client tokens")).to_contain_text("Mend the file")
    expect(section(page, "Agents")).to_be_visible()
    go(page, "Activity")
    expect(page.locator(".requests > li")).to_have_text([re.compile("Answered")])
    assert served.admin.get("/admin/spending").is_success
