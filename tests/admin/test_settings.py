import socket
from dataclasses import replace

import pytest

from searchpool.config.files import write_atomically
from searchpool.config.schema import Config
from searchpool.server.settings import consequences


def test_a_change_keeps_comments_and_reaches_the_next_search(start, sim, home):
    admin, config = start(tavily=[sim.tavily.add_key()]), home / "config.toml"
    config.write_text("# Ours.\nhedge = true  # for now\n" + config.read_text())

    reply = admin.change({"hedge": False, "providers.tavily.search_depth": "basic"})
    admin.served.search()

    assert reply == admin.get("settings")
    assert reply["values"]["hedge"] is False
    assert config.read_text().startswith("# Ours.\nhedge = false  # for now\n")
    assert sim.tavily.searches[0].body["search_depth"] == "basic"


def test_null_returns_a_setting_to_its_default(start):
    assert "cooldown_ms" not in start(cooldown_ms=5).change({"cooldown_ms": None})["values"]


def test_each_wrong_value_is_named_and_nothing_is_saved(start, files):
    admin = start()
    before = files()
    changes = {"hedge": False, "cooldown_ms": -1, "providers.doubao.edition": "x", "prot": 1}

    problems = admin.refused("settings", changes=changes)

    assert problems.keys() == {"cooldown_ms", "providers.doubao.edition", "prot"}
    assert files() == before


def test_an_edit_made_meanwhile_is_not_overwritten(start, home, files):
    admin, config = start(), home / "config.toml"
    revision = admin.get("settings")["revision"]
    write_atomically(config, "cooldown_ms = 7\n" + config.read_text())
    before = files()

    admin.post("settings", 409, revision=revision, changes={"cooldown_ms": 9})

    assert files() == before
    now = admin.get("settings")
    assert now["values"]["cooldown_ms"] == 7
    admin.change({"cooldown_ms": 9}, revision=now["revision"])


def test_a_broken_file_is_reported_and_left_alone(start, sim, home, files):
    admin, config = start(tavily=[sim.tavily.add_key()]), home / "config.toml"
    write_atomically(config, "hedge = \n" + config.read_text())
    before = files()

    assert "line 1" in admin.get("settings")["problem"]
    assert "line 1" in admin.get("status")["warnings"][0]
    admin.post("settings", 400, changes={"hedge": False})
    assert files() == before
    assert admin.served.search().is_success


def test_a_setting_from_a_variable_is_shown_and_can_be_overridden(start, sim, monkeypatch):
    monkeypatch.setenv("DOUBAO_SEARCH_EDITION", "global")
    admin, path = start(doubao=[sim.doubao.add_key()]), "providers.doubao.edition"
    assert admin.get("settings")["values"][path] == "global"
    assert admin.change({path: "custom"})["values"][path] == "custom"


def test_a_wrong_variable_of_an_unused_provider_blocks_nothing(start, monkeypatch):
    monkeypatch.setenv("DOUBAO_SEARCH_EDITION", "nonsense")
    assert start().change({"hedge": False})["values"]["hedge"] is False


@pytest.mark.parametrize("path", ["providers", "providers.tavily", "providers.tavily.keys"])
def test_keys_cannot_be_written_as_a_setting(start, path):
    assert list(start().refused("settings", changes={path: [{"api_key_env": "HOME"}]})) == [path]


def test_a_dry_run_finds_problems_that_hide_each_other(start, files):
    admin = start()
    before = files()
    changes = {
        "proxy": "http://••••••@127.0.0.1:9",
        "server.host": "127.0.0.1:9000",
        "cooldown_ms": -1,
        "allowed_providers": [],
    }
    assert admin.refused("settings", changes=changes, dry_run=True).keys() == changes.keys()

    assert admin.post("settings", changes={"hedge": False}, dry_run=True) == {"consequences": {}}
    assert files() == before


def test_a_dry_run_warns_only_of_what_would_not_work(start, sim):
    admin = start(exa=[sim.exa.add_key()], jina=[{"anonymous": True}])

    def warned(**changes):
        return list(admin.post("settings", changes=changes, dry_run=True)["consequences"])

    assert warned(default_provider="brave") == warned(allowed_providers=["jina"]) == [""]
    assert (
        warned(cache_store="~no-such-user/cache.db") == warned(cache_store=".") == ["cache_store"]
    )
    assert warned(default_provider="exa", server={"port": admin.served.port}) == []
    admin.change({"cache_only": True})
    assert warned(hedge=False) == []


async def test_a_host_beyond_loopback_is_said_to_need_tokens():
    old, new = (Config(server={"require_token": False, "host": h}) for h in ("::1", "0.0.0.0"))
    found = await consequences(old, new, "::1")
    assert "needs a token" in found["server.host"]


def test_a_host_with_which_the_gateway_would_not_start_is_refused(start, monkeypatch):
    admin, look_up = start(), socket.getaddrinfo

    def only_loopback(host, *args, **options):
        if host != "127.0.0.1":
            raise socket.gaierror
        return look_up(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    problems = admin.refused("settings", changes={"server.host": "elsewhere.invalid"})
    assert "no such address" in problems["server.host"]


@pytest.mark.parametrize("dry_run", [True, False])
@pytest.mark.parametrize("setting", ["state_url", "cache_store"])
def test_the_demo_takes_no_setting_that_would_reach_the_network(start, setting, dry_run):
    served = start().served
    served.service.launch = replace(served.service.launch, simulated=True)
    body = {"changes": {setting: "redis://127.0.0.1:9"}, "dry_run": dry_run}
    problems = served.admin.post("/admin/settings", json=body).json()["error"]["problems"]
    assert "The demo uses no network" in problems[setting]
