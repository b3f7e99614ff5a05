"""The real OpenCode, Kimi Code and Hermes, from `scripts/install-agents`, with a scripted model."""

import json
import os
import platform
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from searchpool.config.home import Home
from searchpool.launcher import find_all
from tests.hosts.files import save, text
from tests.support.model import ScriptedModel, call
from tests.support.programs import NOBODY_LISTENS, free_port, missing
from tests.support.sim import write_home
from tests.support.site import LOOPBACK

TOOLS = Path(__file__).parents[2] / ".tools"
CPU = "arm64" if platform.machine() in ("aarch64", "arm64") else "x64"
OPENCODE = TOOLS / f"opencode/node_modules/opencode-{sys.platform}-{CPU}/bin/opencode"
KIMI = TOOLS / "kimi/node_modules/.bin/kimi"
HERMES = TOOLS / "hermes/bin/hermes"

QUERY = "tides $(echo 'x') 潮汐"
FOUND = f"本文介绍{QUERY}的基本概念"
PAGE = "<html><main><h1>Tides</h1><p>" + "The moon pulls the sea. " * 30 + "</p></main></html>"


@pytest.fixture
def home(home, monkeypatch):
    """A name that a shell would split or expand."""
    folder = home / "it's $HOME; 家"
    monkeypatch.setenv("SEARCHPOOL_HOME", str(folder))
    return folder


@pytest.fixture
def keys(sim):
    spent, good = sim.tavily.add_key(), sim.tavily.add_key()
    spent.spend()
    return [spent, good]


@pytest.fixture
def run(user, home, tmp_path_factory, stop_gateways):
    """Runs an agent from a cold start, with none of the test's variables."""
    project = tmp_path_factory.mktemp("project")
    save(project / "searchpool.py", "raise SystemExit('the project stood in for the package')")
    environ = {
        "HOME": str(user),
        "PATH": f"{TOOLS / 'node/bin'}{os.pathsep}{os.defpath}",
        "HTTP_PROXY": NOBODY_LISTENS,
        "HTTPS_PROXY": NOBODY_LISTENS,
        "NO_PROXY": "127.0.0.1",
    }

    def agent(model, program, *arguments, **variables):
        if not program.exists():
            missing(f"{program.name} is not installed. Run scripts/install-agents.")
        assert find_all(Home(home, home)) == []
        done = subprocess.run(
            [program, *arguments],
            cwd=project,
            env=environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=200,
        )
        model.printed = done.stdout + done.stderr
        assert model.requests, model.printed
        return model

    return agent


@pytest.fixture
def opencode(run):
    def turn(*steps, settings=None, **variables):
        with ScriptedModel(*steps) as model:
            provider = {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": f"{model.url}/v1", "apiKey": "made-up"},
                "models": {"scripted": {}},
            }
            config = {"provider": {"scripted": provider}, "model": "scripted/scripted"}
            switches = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
            return run(
                model,
                OPENCODE,
                "run",
                "Search.",
                OPENCODE_CONFIG_CONTENT=json.dumps(config | (settings or {})),
                npm_config_offline="true",  # OpenCode would download its library for plugins.
                **{f"OPENCODE_DISABLE_{name}": "1" for name in switches},
                **variables,
            )

    return turn


@pytest.fixture
def kimi(run):
    def turn(*steps):
        with ScriptedModel(*steps) as model:
            return run(
                model,
                KIMI,
                "-p",
                "Search.",
                KIMI_MODEL_NAME="scripted",
                KIMI_MODEL_API_KEY="made-up",
                KIMI_MODEL_BASE_URL=f"{model.url}/v1",
                KIMI_MODEL_PROVIDER_TYPE="openai",
                KIMI_CODE_NO_AUTO_UPDATE="1",
                KIMI_CODE_MODEL_CATALOG_REFRESH_ON_START="0",
                KIMI_DISABLE_TELEMETRY="1",
            )

    return turn


@pytest.fixture
def hermes(run, user):
    config = save(
        user / ".hermes/config.yaml",
        """\
model: {provider: custom, default: scripted, base_url: MODEL, context_length: 128000}
model_catalog: {enabled: false}
security:
  allow_lazy_installs: false
  tirith_enabled: false
  website_blocklist: {enabled: true, domains: [93.184.216.35]}
""",
    )

    def turn(*steps):
        with ScriptedModel(*steps) as model:
            save(config, text(config).replace("MODEL", f"'{model.url}/v1'"))
            return run(model, HERMES, "--oneshot", "Search.", OPENAI_API_KEY="made-up")

    return turn


def offered(model):
    """The schema of each tool that the model was shown."""
    tools = next(request["tools"] for request in model.requests if request.get("tools"))
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}


def assert_failed_over(keys):
    spent, good = keys
    assert [search.outcome for search in spent.searches] == ["spent"]
    assert [search.query for search in good.searches] == [QUERY]


def test_opencode_searches_and_reads_with_no_launch_flag(command, opencode, set_up, keys, site):
    set_up(tavily=keys, direct=LOOPBACK)
    site.pages["/"] = PAGE
    command("connect", "opencode", "--fetch")

    model = opencode(call("web_search", query=QUERY, max_results=1), call("webfetch", url=site.url))

    found, page = model.tool_results
    assert FOUND in found
    assert found.count("https://") == 1
    assert_failed_over(keys)
    assert "characters:\n\n# Tides\n\nThe moon pulls the sea." in page
    assert offered(model)["web_search"]["required"] == ["query"]
    assert "include_domains" in offered(model)["web_search"]["properties"]


def test_opencodes_rules_decide_each_call(command, opencode, set_up, keys, site, sim):
    set_up(tavily=keys, direct=LOOPBACK)
    site.pages["/open"] = PAGE
    command("connect", "opencode", "--fetch")
    rules = {"*": "deny", "websearch": "ask", "webfetch*": {"*": "allow", "*/shut": "deny"}}

    model = opencode(
        call("webfetch", url=f"{site.url}/shut"),
        call("webfetch", url=f"{site.url}/open", uri=f"{site.url}/shut"),
        call("web_search", query=QUERY),
        settings={"permission": rules},
        OPENCODE_ENABLE_EXA="1",
    )

    denied, allowed = model.tool_results[:2]
    assert "rule" in denied
    assert "The moon pulls the sea." in allowed
    assert site.asked == ["/open"]
    # Without a terminal, OpenCode answers its own question with no.
    assert "permission requested: websearch" in model.printed
    assert sim.calls == []
    assert set(offered(model)) == {"web_search", "webfetch"}


def test_opencodes_explore_agent_reads_the_pools_error(command, opencode, set_up, keys):
    set_up(tavily=keys[:1])
    command("connect", "opencode")
    explore = {"agent": {"explore": {"mode": "primary"}}, "default_agent": "explore"}
    model = opencode(call("web_search", query=QUERY), settings=explore)
    assert "out of quota" in model.tool_results[0]
    assert "format" in offered(model)["webfetch"]["properties"]  # Still OpenCode's own.


def test_kimi_starts_the_gateway_then_searches_and_reads(command, kimi, home, sim, keys, site):
    server = {"port": free_port(), "require_token": True}
    write_home(home, sim, tavily=keys, direct=LOOPBACK, server=server)
    site.pages["/"] = PAGE
    command("connect", "kimi", "--fetch")

    model = kimi(call("WebSearch", query=QUERY), call("FetchURL", url=site.url))

    found, page = model.tool_results
    assert FOUND in found
    assert_failed_over(keys)
    assert "# Tides\n\nThe moon pulls the sea." in page  # Kimi itself reads no private address.
    assert "sp-local-" not in json.dumps(model.requests) + model.printed


def test_kimis_model_is_told_why_the_gateway_cannot_start(command, kimi, set_up, keys):
    port = set_up(tavily=keys)
    command("connect", "kimi")
    with socket.create_server(("127.0.0.1", port)):
        [refusal] = kimi(call("WebSearch", query=QUERY)).tool_results
        assert f"Another program has port {port}" in command("doctor", code=1)
    assert str(port) in refusal


def test_hermes_starts_the_gateway_then_searches_and_reads(
    command, hermes, set_up, keys, sim, user
):
    set_up(tavily=keys)
    command("connect", "hermes", "--fetch")
    # Hermes takes only public addresses, and would look a name up. These go to the simulator as
    # text, since `direct` is off.
    url, blocked = "https://93.184.216.34/tides", "https://93.184.216.35/"

    model = hermes(call("web_search", query=QUERY), call("web_extract", urls=[blocked, url]))

    found, pages = model.tool_results
    assert FOUND in found
    assert_failed_over(keys)
    assert "Blocked by website policy" in pages
    assert f"This is the text of {url}." in pages
    assert sim.calls[-1].body["urls"] == [url]
    command("disconnect", "hermes")
    assert not (user / ".hermes/plugins/searchpool").exists()


def test_hermess_model_reads_the_pools_error(command, hermes, set_up, keys):
    set_up(tavily=keys[:1])
    command("connect", "hermes")
    [error] = hermes(call("web_search", query=QUERY)).tool_results
    assert "out of quota" in error
    assert "searchpool keys add" in error
