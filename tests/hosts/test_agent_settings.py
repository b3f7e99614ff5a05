"""What `connect` writes for OpenCode, Kimi Code and Hermes, and what `doctor` finds there."""

import json
import os
import re
import tomllib

import pytest

from searchpool.hosts.syntax.yaml import Yaml
from tests.hosts.files import save, text, tree

OPENCODE = ".config/opencode/opencode.json"
PLUGIN = ".config/opencode/plugins/searchpool.js"
KIMI = ".kimi-code/config.toml"
HERMES = ".hermes/config.yaml"

KIMIS_OWN = """\
# mine
[[hooks]]
event = "Stop"  # rings
command = "bell"

# Search
[services.moonshot_search]
base_url = "https://search.test"
api_key = ""

[services.moonshot_search.oauth]
key = "oauth/kimi-code"
"""
HERMES_OWN = (
    "# mine\nweb:\n  backend: exa\nplugins:\n  enabled:\n  - notes\napprovals: {mode: off}\n"
)
FILES = [
    ("opencode", OPENCODE, '{\r\n  // mine\r\n  "theme": "dark"\r\n}'),
    ("kimi", KIMI, KIMIS_OWN),
    ("kimi", KIMI, 'hooks = [{event = "Stop", command = "bell"}]'),
    ("kimi", KIMI, "hooks = []\r\n[services]\r\n"),
    ("kimi", KIMI, None),
    ("hermes", HERMES, HERMES_OWN),
    ("hermes", HERMES, "web:\nplugins:\n  enabled:\n"),
    ("hermes", HERMES, None),
]


@pytest.fixture(autouse=True)
def pool(set_up, sim):
    set_up(tavily=[sim.tavily.add_key()])


@pytest.mark.parametrize(("host", "file", "own"), FILES)
def test_every_mode_in_turn_leads_back_to_the_original_bytes(
    command, user, tmp_path, host, file, own
):
    if own:
        save(user / file, own)
    original, everything = tree(user), tree(tmp_path)
    assert "Would" in command("connect", host, "--fetch", "--dry-run")
    assert tree(tmp_path) == everything
    for flags in ["--fetch"], ["--mcp-only"], [], ["--fetch"], []:
        assert "is connected" in command("connect", host, *flags)
        assert "already connected" in command("connect", host, *flags)
        assert "searchpool connect" not in command("doctor")
    command("disconnect", host)
    assert tree(user) == original


def test_kimi_keeps_its_hooks_and_sends_the_pool_no_login(command, user):
    file = save(user / KIMI, KIMIS_OWN)
    printed = command("connect", "kimi")
    config = tomllib.loads(text(file))
    assert list(config["services"]) == ["moonshot_search"]
    assert set(config["services"]["moonshot_search"]) == {"base_url", "api_key"}
    assert config["services"]["moonshot_search"]["api_key"] not in printed
    assert [hook.get("matcher") for hook in config["hooks"]] == [None, "^(WebSearch)$"]
    assert "\n\n# Search\n[services.moonshot_search]\n" in text(file)

    later = '\n[[hooks]]\nevent = "Stop"\ncommand = "log"\n'
    save(file, text(file) + later)
    command("disconnect", "kimi")
    assert tomllib.loads(text(file)) == tomllib.loads(KIMIS_OWN + later)
    assert "# rings" in text(file)


def test_hermes_keeps_its_reader_and_the_plugins_enabled_since(command, user):
    file = save(user / HERMES, HERMES_OWN)
    command("connect", "hermes")
    assert Yaml().parse(text(file))["web"] == {
        "backend": "exa",
        "search_backend": "searchpool",
        "keyless_rescue": False,
    }
    save(file, text(file).replace("- searchpool", "- searchpool\n  - later"))
    command("disconnect", "hermes")
    assert text(file) == HERMES_OWN.replace("- notes", "- notes\n  - later")


def test_hermes_sends_no_refused_query_elsewhere_until_it_is_disconnected(command, user):
    own = HERMES_OWN.replace("web:\n", "web:\n  keyless_rescue: true\n")
    file = save(user / HERMES, own)
    command("connect", "hermes")
    assert Yaml().parse(text(file))["web"]["keyless_rescue"] is False
    save(file, text(file) + "model: any\n")
    command("disconnect", "hermes")
    assert text(file) == own + "model: any\n"


def test_hermes_is_connected_in_its_active_profile(command, user):
    save(user / ".hermes/active_profile", "work\n")
    command("connect", "hermes")
    assert (user / ".hermes/profiles/work/plugins/searchpool/plugin.yaml").exists()
    assert not (user / HERMES).exists()


def test_the_releases_opencode_connection_passes_doctor_and_upgrades(command, user, home):
    file = save(user / OPENCODE, "{}")
    command("connect", "opencode", "--mcp-only")
    record = json.loads(text(home / "connected-opencode.json"))
    del record["fetch"], record["mcp_only"]
    save(home / "connected-opencode.json", json.dumps(record))
    save(file, text(file).replace('"environment": {', '"environment": {"MINE": "1",'))
    assert "OpenCode is connected." in command("doctor")

    command("connect", "opencode")

    assert json.loads(text(file)) == {}
    assert '"MINE": "1"' in text(user / PLUGIN)
    assert "already connected" in command("connect", "opencode")


@pytest.mark.parametrize(
    ("host", "variable"),
    [
        ("opencode", "OPENCODE_PURE"),
        ("kimi", "KIMI_WEB_SEARCH_BASE_URL"),
        ("kimi", "KIMI_WEB_FETCH_API_KEY"),
    ],
)
def test_doctor_finds_a_variable_that_goes_round_the_pool(command, monkeypatch, host, variable):
    command("connect", host, "--fetch")
    monkeypatch.setenv(variable, "1")
    assert f"{variable} is set" in command("doctor", code=1)


@pytest.mark.parametrize(
    ("host", "file", "own", "finding"),
    [
        ("opencode", OPENCODE, '{"permission": {"websearch": "deny"}}', "denies websearch"),
        ("hermes", HERMES, "plugins: {disabled: [searchpool]}", "plugins.disabled"),
        ("hermes", HERMES, "agent: {disabled_toolsets: [web]}", "agent.disabled_toolsets"),
    ],
)
def test_doctor_finds_the_search_switched_off(command, user, host, file, own, finding):
    save(user / file, own)
    assert finding in command("connect", host)
    assert finding in command("doctor", code=1)


def test_doctor_finds_that_kimis_token_has_been_replaced(command, home):
    command("connect", "kimi", "--fetch")
    (home / "admin-token.json").unlink()
    assert "searchpool connect kimi --fetch" in command("doctor", code=1)


@pytest.mark.parametrize(
    ("host", "file", "own"),
    [("kimi", KIMI, "hooks = 1"), ("hermes", HERMES, "plugins: {enabled: all}")],
)
def test_a_list_that_is_something_else_stops_connect(command, user, tmp_path, host, file, own):
    save(user / file, own)
    before = tree(tmp_path)
    assert "left as it is" in " ".join(command("connect", host, code=2).split())
    assert tree(tmp_path) == before


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes")
def test_no_other_user_can_read_kimis_token(command, user):
    config = save(user / ".kimi-code/config.toml", "# Mine.\n")
    config.chmod(0o644)
    command("connect", "kimi")
    assert config.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["hermes"], "keep `searchpool serve` running"),
        (["hermes", "--mcp-only"], "NAME: ${NAME} for each to mcp_servers.searchpool.env"),
        (["kimi"], "keep `searchpool serve` running"),
        (["kimi", "--mcp-only"], "start the agent from this shell"),
    ],
)
def test_the_advice_on_unstored_secrets_fits_the_connection(
    command, set_up, monkeypatch, arguments, advice
):
    set_up()
    monkeypatch.setenv("TAVILY_API_KEY", "tvly-made-up-0123456789")
    assert advice in " ".join(command("connect", *arguments).split())


@pytest.mark.parametrize(
    "own",
    [
        "web:\n  backend: exa  # mine\n\n# Plugins\nplugins:\n  enabled:\n  - notes\n"
        "  # Off\n  disabled: []\n# Model\nmodel: any\n",
        "plugins:\n  enabled:\n  - notes\n\n# Web\n# (mine)\nweb:\n  keyless_rescue: true\n"
        "  # Backend\n  backend: exa\n\n# Model\nmodel: any\n",
        "web:\n  note: |\n    Text\n# Model\nmodel: any\n",
    ],
)
def test_hermes_comments_stay_above_the_keys_that_they_head(command, user, own):
    file = save(user / HERMES, own)
    command("connect", "hermes", "--fetch")
    for heading in re.findall(r"(?:^ {0,2}#.*\n)+ *\w+:", own, re.MULTILINE):
        assert heading in text(file)
    save(file, "theme: dark\n" + text(file))
    command("disconnect", "hermes")
    assert text(file) == "theme: dark\n" + own
