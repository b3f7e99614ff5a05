"""The real Pi and pi-web-access, from `scripts/install-pi`, with a scripted model."""

import asyncio
import json
import os
import re
import subprocess
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
import trustme

from searchpool.config.home import Home
from searchpool.launcher import find_all, stop
from tests.hosts.files import save, text, tree
from tests.simulators import Page
from tests.support.model import ScriptedModel, call
from tests.support.programs import missing
from tests.support.proxies import PASSWORD, Proxy, behind_tls, listening

TOOLS = Path(__file__).parents[2] / ".tools"
PACKAGES = TOOLS / "pi/node_modules"
QUERIES = ["tides", "glaciers", "monsoons", "火山"]
# Keeps Pi from its own keyless vendors, should it ever go round the pool. A proxy would do too, but
# the gateway would inherit it.
NO_NAME_RESOLVES = """
require('node:dns').lookup = (host, ...rest) =>
  process.nextTick(rest.at(-1), new Error(`a test tried to reach ${host}`))
"""


@pytest.fixture
def home(home, monkeypatch):
    """A name that a shell would split or expand."""
    folder = home / "it's $HOME; 家"
    monkeypatch.setenv("SEARCHPOOL_HOME", str(folder))
    return folder


@pytest.fixture
def turn(user, tmp_path_factory, stop_gateways):
    """Runs one turn of Pi, and returns the tool results that reached the model."""
    if not (PACKAGES / "pi-web-access").exists():
        missing("Pi is not installed. Run scripts/install-pi.")
    agent = user / ".pi/agent"
    save(agent / "settings.json", json.dumps({"packages": [str(PACKAGES / "pi-web-access")]}))
    project = tmp_path_factory.mktemp("project")
    save(project / "searchpool.py", "raise SystemExit('the project stood in for the package')")
    environ = {
        "HOME": str(user),
        "PATH": f"{TOOLS / 'node/bin'}{os.pathsep}{os.defpath}",
        "NODE_OPTIONS": f'--require="{save(project / "guard.cjs", NO_NAME_RESOLVES)}"',
        "PI_OFFLINE": "1",
        "PI_SKIP_VERSION_CHECK": "1",
        "PI_TELEMETRY": "0",
    }

    def run(*steps):
        with ScriptedModel(*steps) as model:
            provider = {"baseUrl": f"{model.url}/v1", "api": "openai-completions", "apiKey": "x"}
            provider["models"] = [{"id": "scripted"}]
            save(agent / "models.json", json.dumps({"providers": {"scripted": provider}}))
            flags = ["--offline", "--no-session", "--model", "scripted/scripted", "-p", "Search."]
            done = subprocess.run(
                [PACKAGES / ".bin/pi", *flags],
                cwd=project,
                env=environ,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=200,
            )
        assert len(model.tool_results) == len(steps), done.stdout + done.stderr
        return model.tool_results

    return run


def stored_results(results):
    response_id = re.search(r"responseId\W+(\w+)", results[-1])[1]
    return call("get_search_content", responseId=response_id, queryIndex=0)


def test_one_turn_starts_the_gateway_and_pools_four_queries_past_a_spent_key(
    command, turn, set_up, sim, home, monkeypatch
):
    spent, good = sim.tavily.add_key(), sim.tavily.add_key()
    spent.spend()
    set_up()
    monkeypatch.setenv("TAVILY_API_KEY", f"{spent.secret},{good.secret}")
    command("connect", "pi", "--store-secrets")
    assert find_all(Home(home, home)) == []

    [result] = turn(call("web_search", queries=QUERIES))

    for title in ("tides: an intro", "glaciers: an intro", "monsoons: an intro", "火山入门指南"):
        assert title in result
    assert {search.query for search in good.searches} == set(QUERIES)
    assert {search.outcome for search in spent.searches} == {"spent"}
    assert [gateway.on_demand for gateway in find_all(Home(home, home))] == [True]


def test_the_model_can_filter_domains_and_read_stored_results(command, turn, set_up, sim):
    sim.exa.pages = [
        Page("https://docs.example.org/kept", "Kept", "The moon pulls the sea."),
        Page("https://spam.example.org/excluded"),
        Page("https://example.net/outside"),
    ]
    set_up(exa=[sim.exa.add_key()])
    command("connect", "pi")

    found, stored = turn(
        call("web_search", query="tides", domainFilter=["example.org", "-spam.example.org"]),
        stored_results,
    )

    assert set(re.findall(r"https://[\w./]+", found)) == {"https://docs.example.org/kept"}
    assert "The moon pulls the sea." in found
    assert "The moon pulls the sea." in stored


def test_pinned_to_cloudsway_no_other_vendor_receives_anything(command, turn, set_up, sim):
    keys = {name: [sim[name].add_key()] for name in ("tavily", "exa", "cloudsway")}
    set_up(**keys)
    command("connect", "pi", "--provider", "cloudsway")
    [result] = turn(call("web_search", query="tides"))
    assert "A short guide to tides" in result
    assert [call.vendor for call in sim.calls] == ["cloudsway"]


def test_pinned_without_credentials_the_model_is_told_what_is_missing(command, turn, set_up, sim):
    set_up(tavily=[sim.tavily.add_key()])
    command("connect", "pi", "--provider", "cloudsway")
    [result] = turn(call("web_search", query="tides"))
    assert "CLOUDS_WAY_SEARCH_KEY and CLOUDS_WAY_SEARCH_ENDPOINT" in result
    assert sim.calls == []


def test_when_all_keys_fail_the_model_reads_the_cause_and_the_next_step(command, turn, set_up, sim):
    spent, revoked = sim.tavily.add_key(), sim.tavily.add_key()
    spent.spend()
    revoked.revoke()
    set_up(tavily=[spent, revoked])
    command("connect", "pi")
    [result] = turn(call("web_search", query="tides"))
    assert "out of quota" in result
    assert "searchpool keys" in result
    assert spent.secret not in result


def test_secrets_kept_off_the_disk_come_from_a_gateway_started_in_the_shell(
    command, turn, serve, set_up, sim, home, tmp_path, monkeypatch
):
    port, key = set_up(), sim.tavily.add_key()
    monkeypatch.setenv("TAVILY_API_KEY", key.secret)
    command("connect", "pi", "--no-store-secrets")

    [without] = turn(call("web_search", query="tides"))
    assert "TAVILY_API_KEY" in without
    assert sim.calls == []

    serve(port=port)
    [result] = turn(call("web_search", query="tides"))
    assert "tides: an introduction" in result
    assert not any(key.secret.encode() in data for data in tree(tmp_path).values() if data)


async def test_the_gateway_goes_through_the_shells_proxy_and_trusts_its_authority(
    command, turn, set_up, sim, home, monkeypatch
):
    set_up(tavily={"keys": [sim.tavily.add_key()], "base_url": "https://tavily.test"})
    authority, port = trustme.CA(), urlsplit(sim.tavily.settings["base_url"]).port
    monkeypatch.setenv("SSL_CERT_FILE", str(save(home / "ca.pem", authority.cert_pem.bytes())))
    async with (
        behind_tls(port, authority.issue_cert("tavily.test")) as secure,
        listening(Proxy({"tavily.test": secure}).handle) as proxy,
    ):
        monkeypatch.setenv("HTTPS_PROXY", f"http://user:{quote(PASSWORD)}@127.0.0.1:{proxy}")
        command("connect", "pi", "--store-secrets")
        [result] = await asyncio.to_thread(turn, call("web_search", query="tides"))
        for gateway in find_all(Home(home, home)):
            await asyncio.to_thread(stop, gateway)  # It keeps its tunnels open.
    assert "tides: an introduction" in result


def test_neither_model_nor_routing_gets_round_the_pool_and_the_routing_comes_back(
    command, turn, set_up, sim, user
):
    routing = {"providers": ["searxng"], "fallbackOn": ["quota"]}
    own = {"searchProvider": "searxng", "searchRouting": routing, "tavilyApiKey": "tvly-own"}
    own["searxngBaseUrl"] = sim.searxng.settings["base_url"]
    file = save(user / ".pi/agent/web-search.json", original := json.dumps(own, indent=4))
    set_up(tavily=[sim.tavily.add_key()])
    command("connect", "pi")
    refusal, _ = turn(
        call("web_search", query="glaciers", provider="searxng"), call("web_search", query="tides")
    )
    assert "provider" in refusal
    assert [(search.vendor, search.query) for search in sim.searches] == [("tavily", "tides")]
    command("disconnect", "pi")
    assert text(file) == original
