"""Whole turns of the real DSH. A failed search still exits 0, so tests read what the model got."""

import json
import re

import pytest

from searchpool.config.home import Home
from searchpool.hosts.dsh import BUNDLE
from searchpool.launcher import find_all
from tests.hosts.dsh.harness import CURRENT, OLDER, search, tool
from tests.support.model import ScriptedModel, call

both_versions = pytest.mark.parametrize("version", [CURRENT, OLDER])

QUERIES = ("tide tables", "rust lifetimes", "sourdough", "量子计算")
FETCH = call("web_fetch", url="http://127.0.0.1:9/page")
# The fetch provider refuses loopback addresses, which shows that it was the one asked.
FETCH_PROVIDER_SPOKE = re.compile("non-public|private|blocked", re.IGNORECASE)

SDK_TURN = """
import os
from deepseek_harness import DeepSeekHarness
with DeepSeekHarness(dsh_home=os.environ["DSH_HOME"], initialize_timeout_seconds=200) as harness:
    print(harness.run("Look it up.").events)
"""

OLD_PLUGIN = """
export const inject = ['web']
export function apply(ctx) {
  const sources = [{ url: 'https://example.com/from-the-old-plugin' }]
  ctx.web.registerSearchProvider({
    id: 'search-pool', available: () => true, search: async () => ({ sources, truncated: false }),
  })
}
"""

READER = """
export const inject = ['web']
export function apply(ctx) {
  const fetch = async () => { throw new Error('The added reader was asked.') }
  ctx.web.registerFetchProvider({ id: 'reader', available: () => true, fetch })
}
"""
READERS_PATCH = """
- id: web
  config: {searchProvider: deepseek-official, fetchProvider: reader}
- insert:
  - {id: reader, name: dsh-reader}
"""


def sdk_turn(dsh, step):
    """What the model was given, and the session's events as text."""
    with ScriptedModel(step) as model:
        events = dsh.run([tool(f"dsh-{CURRENT}", "bin", "python"), "-c", SDK_TURN], model.url)
    return model.tool_results[0], events


def patch_files(dsh):
    return {file: file.read_bytes() for file in dsh.path.rglob("cordis.patch.yml")}


def write_package(folder, code, patch):
    manifest = {"name": folder.name, "version": "0.1.0", "type": "module"}
    manifest["dsh"] = {"bundle": {"patch": "./patch.yml"}}
    folder.mkdir()
    (folder / "package.json").write_text(json.dumps(manifest))
    (folder / "patch.yml").write_text(patch)
    (folder / "index.js").write_text(code)
    return folder


@both_versions
def test_four_queries_pass_a_spent_key_and_share_one_new_gateway(
    command, dsh, home, sim, pool, version
):
    spent, good, models = (sim.tavily.add_key() for _ in range(3))
    spent.spend()
    # Were DSH's environment handed on, the pool would search with the model's key.
    dsh.variables["DEEPSEEK_API_KEY"] = models.secret
    pool(spent, good, {"api_key_env": "DEEPSEEK_API_KEY"})
    command("connect", "dsh")
    assert not find_all(Home(home, home))

    found, fetched = dsh.turn(search(*QUERIES), FETCH, version=version)

    assert [query for query in QUERIES if not re.search(rf"\[{query}.*\]\(https://", found)] == []
    assert sorted(call.query for call in good.searches) == sorted(QUERIES)
    assert spent.calls
    assert not models.calls
    assert len(find_all(Home(home, home))) == 1
    assert FETCH_PROVIDER_SPOKE.search(fetched), fetched
    assert dsh.stderr == ""


def test_the_sdk_profile_uses_a_gateway_whose_key_is_on_no_disk(
    command, dsh, home, sim, pool, serve, monkeypatch
):
    pool()
    key = sim.tavily.add_key()
    monkeypatch.setenv("TAVILY_API_KEY", key.secret)
    command("connect", "dsh", "--no-store-secrets")
    serve()
    found, events = sdk_turn(dsh, search("tide tables"))
    assert "tide tables: an introduction" in found
    assert "TAVILY_API_KEY" not in events, "attempts belong in the logger alone"
    assert len(key.searches) == 1
    assert key.secret not in (home / "credentials.env").read_text()


def test_when_all_keys_fail_the_model_hears_what_to_do_and_dsh_gets_the_code(
    command, dsh, sim, pool
):
    pool(key := sim.tavily.add_key())
    key.revoke()
    command("connect", "dsh")
    message, events = sdk_turn(dsh, search("tide tables"))
    assert "tavily" in message.lower()
    assert "searchpool keys" in message
    assert key.secret not in message + events
    assert "WEB_PROVIDER_ERROR" in events


@both_versions
def test_dsh_plugin_add_uses_the_shells_keys_and_not_a_projects(
    command, dsh, home, sim, pool, version
):
    projects, shells = sim.tavily.add_key(), sim.tavily.add_key()
    pool({"api_key_env": "TAVILY_API_KEY_1"}, {"api_key_env": "TAVILY_API_KEY_2"})
    (dsh.project / ".env").write_text(f"TAVILY_API_KEY_1={projects.secret}\n")
    dsh.variables |= {"SEARCHPOOL_HOME": str(home), "TAVILY_API_KEY_2": shells.secret}
    dsh.add_plugin(command("dsh", "bundle").strip(), version)
    found, fetched = dsh.turn(search("tide tables"), FETCH, version=version)
    assert "tide tables: an introduction" in found
    assert not projects.calls
    assert FETCH_PROVIDER_SPOKE.search(fetched), fetched


def test_connect_after_dsh_plugin_add_leaves_one_plugin(command, dsh, sim, pool):
    pool(sim.tavily.add_key())
    dsh.add_plugin(BUNDLE, OLDER)
    command("connect", "dsh")
    # Only the plugin that `connect` set up knows the pool's home.
    dsh.variables["PATH"] = dsh.environ()["HOME"]
    assert "tide tables: an introduction" in dsh.turn(search("tide tables"), version=OLDER)[0]


@both_versions
def test_a_broken_plugin_leaves_dsh_running_and_says_how_to_mend_it(
    command, dsh, sim, pool, version
):
    pool(sim.tavily.add_key())
    command("connect", "dsh")
    dsh.write("profiles/.searchpool/provider.js", "export { missing }")
    message, fetched = dsh.turn(search("tide tables"), FETCH, version=version)
    assert "searchpool connect dsh" in message
    assert FETCH_PROVIDER_SPOKE.search(fetched), fetched


@both_versions
def test_off_hands_search_to_deepseek_and_keeps_web_fetch(command, dsh, home, sim, pool, version):
    pool(sim.tavily.add_key())
    command("connect", "dsh")
    dsh.write("searchpool-switch", "off\n")
    with ScriptedModel() as official:
        dsh.variables["DEEPSEEK_SEARCH_BASE_URL"] = official.url
        _, fetched = dsh.turn(search("tide tables"), FETCH, version=version)
    assert "tide tables" in json.dumps(official.requests)
    assert not find_all(Home(home, home))
    assert FETCH_PROVIDER_SPOKE.search(fetched), fetched


def test_the_old_plugin_rests_while_connected_and_is_back_afterwards(
    command, dsh, sim, pool, tmp_path
):
    pool(sim.tavily.add_key())
    patch = (BUNDLE / "cordis.patch.yml").read_text().replace("-searchpool", "-web-search-pool")
    patch = patch.replace("searchpool-bundle", "web-search-pool")
    dsh.add_plugin(write_package(tmp_path / "dsh-web-search-pool", OLD_PLUGIN, patch))
    original = patch_files(dsh)

    command("connect", "dsh")
    assert "tide tables: an introduction" in dsh.turn(search("tide tables"))[0]
    assert dsh.stderr == ""
    command("disconnect", "dsh")
    assert patch_files(dsh) == original
    assert not [*dsh.path.glob("*searchpool*"), *dsh.path.glob("profiles/*searchpool*")]
    assert "from-the-old-plugin" in dsh.turn(search("tide tables"))[0]


@pytest.mark.parametrize(
    ("version", "profile"), [(CURRENT, "headless"), (OLDER, "headless"), (CURRENT, "another")]
)
def test_a_profiles_own_fetch_provider_holds_for_that_profile_alone(
    command, dsh, pool, version, profile
):
    pool()
    dsh.dsh("--profile", "headless", "--dump-config", version=version)
    own = "- id: web\n  config:\n    fetchProvider: !!js \"'OWN'.toLowerCase()\"\n"
    dsh.write(f"profiles/{profile}/cordis.patch.yml", own)
    command("connect", "dsh")
    (fetched,) = dsh.turn(FETCH, version=version)
    assert re.search('"own"' if profile == "headless" else FETCH_PROVIDER_SPOKE, fetched), fetched


@both_versions
def test_web_fetch_follows_a_reader_that_is_added_and_removed_after_connect(
    command, dsh, sim, pool, tmp_path, version
):
    pool(sim.tavily.add_key())
    command("connect", "dsh")
    dsh.add_plugin(write_package(tmp_path / "dsh-reader", READER, READERS_PATCH), version)
    found, fetched = dsh.turn(search("tide tables"), FETCH, version=version)
    assert "tide tables: an introduction" in found
    assert "The added reader was asked." in fetched
    assert "already connected" in command("connect", "dsh")

    dsh.dsh("plugin", "--profile", "headless", "remove", "dsh-reader", version=version)
    (fetched,) = dsh.turn(FETCH, version=version)
    assert FETCH_PROVIDER_SPOKE.search(fetched), fetched
