import pytest

from searchpool.cli.app import run
from searchpool.config.edit import Draft
from searchpool.config.home import Home
from searchpool.config.keys import list_keys
from tests.support.cli import in_terminal
from tests.support.sim import saved_settings

CREDENTIALS = """\
version: 1
refs:
  DEEPSEEK_API_KEY: sk-secret-model
  TAVILY_API_KEY_1: tvly-secret-one
  TAVILY_API_KEY_2: tvly-secret-two
  TAVILY_API_KEY_3: tvly-secret-deleted
  EXA_API_KEY_1: exa-secret-one
"""
SETTINGS = """\
ui-theme:
  preference: dark
web-search-pool:
  enabled: true
  strategy: least-used
  providerPriority: [exa, tavily]
  cooldownMs: 5000
  allowedFails: 3
  usage: {updatedAt: 1, totalUsed: 2}
  providers:
    tavily:
      searchDepth: basic
      timeRange: off
      includeDomains: [example.com]
      keys:
        - {id: work, apiKeyEnv: TAVILY_API_KEY_1, rpm: 100, remark: 团队}
        - apiKeyEnv: TAVILY_API_KEY_2
    exa:
      type: neural
      useAutoprompt: true
      startPublishedDate: 2026-01-31
      keys:
        - apiKeyEnv: EXA_API_KEY_1
        - {apiKeyEnv: '', rpm: 60}
"""
POOL_KEYS = {
    "work": "tvly-secret-one",
    "TAVILY_API_KEY_2": "tvly-secret-two",
    "EXA_API_KEY_1": "exa-secret-one",
    "exa-anonymous": "",
}


@pytest.fixture
def imported(dsh, capsys):
    """Runs the command, and returns what it printed, which never holds a secret."""

    def command(*flags, code=0):
        assert run(["import", "dsh", *flags]) == code
        printed = "".join(capsys.readouterr())
        assert "secret-" not in printed
        return printed

    return command


@pytest.fixture
def old_pool(dsh):
    dsh.write(".credentials.yaml", CREDENTIALS)
    dsh.write("settings.yaml", SETTINGS)


def keys(home):
    return {key.id: key.credential.secret for key in list_keys(Draft(Home(home, home), {}))}


def files(home):
    return {file.name: file.read_bytes() for file in home.glob("c*")}


def pool_row(*variables):
    entries = ", ".join(f"{{apiKeyEnv: {variable}}}" for variable in variables)
    return f"- id: web-search-pool\n  config: {{providers: {{tavily: {{keys: [{entries}]}}}}}}\n"


def test_the_pool_plugins_keys_and_settings_come_over(dsh, home, old_pool, imported):
    before = dsh.contents()
    imported()
    assert keys(home) == POOL_KEYS
    assert saved_settings(home) == {
        "strategy": "least-used",
        "provider_priority": ["exa", "tavily"],
        "cooldown_ms": 5000,
        "providers": {
            "tavily": {
                "search_depth": "basic",
                "time_range": "off",
                "include_domains": ["example.com"],
                "keys": [
                    {"id": "work", "api_key_env": "TAVILY_API_KEY_1", "rpm": 100, "remark": "团队"},
                    {"api_key_env": "TAVILY_API_KEY_2"},
                ],
            },
            "exa": {
                "start_published_date": "2026-01-31",
                "keys": [{"api_key_env": "EXA_API_KEY_1"}, {"anonymous": True}],
            },
        },
    }
    assert b"secret-model" not in files(home)["credentials.env"]
    assert b"secret-deleted" not in files(home)["credentials.env"]
    assert dsh.contents() == before


def test_what_could_not_be_used_is_listed(old_pool, imported):
    unused = imported().partition("Not used:\n")[2].splitlines()
    assert [
        line.strip().removeprefix("web-search-pool: ").partition(":")[0] for line in unused
    ] == [
        "usage",
        "providers.exa.type",
        "providers.exa.useAutoprompt",
        "TAVILY_API_KEY_3",
    ]


def test_a_dry_run_says_the_same_and_writes_nothing(home, old_pool, imported):
    preview = imported("--dry-run")
    assert list(home.iterdir()) == []
    assert preview.replace("Would import", "Imported") == imported()


def test_a_second_import_changes_nothing(home, old_pool, imported):
    imported()
    first = files(home)
    assert "nothing new" in imported()
    assert files(home) == first


def test_our_own_settings_and_secrets_stay(home, old_pool, imported):
    (home / "config.toml").write_text("cooldown_ms = 1  # mine\n")
    (home / "credentials.env").write_text("TAVILY_API_KEY_2=tvly-secret-mine\n")
    assert "cooldown_ms has another value" in imported()
    assert "cooldown_ms = 1  # mine" in (home / "config.toml").read_text("utf-8")
    assert keys(home)["TAVILY_API_KEY_2"] == "tvly-secret-mine"
    assert sorted(keys(home).values()) == sorted([*POOL_KEYS.values(), "tvly-secret-mine"])
    assert "nothing new" in imported()


def test_a_key_that_the_shell_has_too_is_stored_once(home, old_pool, imported, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY_1", "tvly-secret-one")
    imported()
    assert keys(home) == POOL_KEYS


def test_an_entry_without_a_secret_waits_for_it_and_is_never_anonymous(dsh, home, imported):
    dsh.write("settings.yaml", "web-search-pool: {providers: {exa: {keys: [{apiKeyEnv: MINE}]}}}")
    assert "MINE is in neither" in imported()
    assert saved_settings(home)["providers"]["exa"]["keys"] == [{"api_key_env": "MINE"}]
    dsh.write(".credentials.yaml", "MINE: exa-secret-late")
    imported()
    assert keys(home) == {"MINE": "exa-secret-late"}


def test_a_secret_of_the_shell_alone_is_not_written_down(dsh, home, imported, monkeypatch):
    monkeypatch.setenv("MINE", "tvly-secret-shell")
    dsh.write("profiles/web/cordis.patch.yml", pool_row("MINE"))
    assert "Not used" not in imported()
    assert list(files(home)) == ["config.toml"]


def test_the_keys_of_every_profile_are_gathered(dsh, home, imported):
    dsh.write(".credentials.yaml", CREDENTIALS)
    dsh.write("profiles/web/cordis.patch.yml", pool_row("TAVILY_API_KEY_1"))
    other = "- id: hmr\n  disabled: !!js '!ctx.get(1)'\n" + pool_row("TAVILY_API_KEY_2")
    dsh.write("profiles/headless/cordis.patch.yml", other)
    imported()
    assert list(keys(home)) == ["TAVILY_API_KEY_1", "TAVILY_API_KEY_2"]


def test_a_key_deleted_on_the_settings_card_does_not_return(dsh, home, old_pool, imported):
    dsh.write("profiles/web/cordis.patch.yml", pool_row("TAVILY_API_KEY_3"))
    imported()
    assert keys(home) == POOL_KEYS


def test_the_settings_file_that_dsh_renamed_is_still_read(dsh, home, old_pool, imported):
    (dsh.path / "settings.yaml").rename(dsh.path / "settings.yaml.imported")
    imported()
    assert keys(home) == POOL_KEYS


def test_doubaos_card_outranks_its_section(dsh, home, imported):
    dsh.write(
        ".credentials.yaml",
        "DOUBAO_SEARCH_API_KEY: doubao-secret-card\nDOUBAO_SEARCH_EDITION: Global\n"
        "DOUBAO_SEARCH_BASE_URL: http://127.0.0.1:9/card/\n",
    )
    dsh.write(
        "settings.yaml",
        "web-search-doubao: {apiKey: doubao-secret-old, baseURL: 'http://127.0.0.1:9/old', "
        "edition: custom, maxSnippetLength: 800, authLevel: '2'}",
    )
    imported()
    assert keys(home) == {"DOUBAO_SEARCH_API_KEY": "doubao-secret-card"}
    assert saved_settings(home)["providers"]["doubao"] == {
        "base_url": "http://127.0.0.1:9/card",
        "edition": "global",
        "max_snippet_length": 800,
        "auth_level": 2,
        "keys": [{"api_key_env": "DOUBAO_SEARCH_API_KEY"}],
    }


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("settings.yaml", "web-search-doubao: {apiKey: doubao-secret-1}"),
        (".credentials.yaml", "\ufeffDOUBAO_SEARCH_API_KEY: 'doubao-secret-1'\r\n"),
        (".env", "DOUBAO_SEARCH_API_KEY=doubao-secret-1"),
    ],
)
def test_a_doubao_key_ends_up_in_the_credentials(dsh, home, imported, file, text):
    dsh.write(file, text)
    imported()
    assert files(home)["credentials.env"] == b"DOUBAO_SEARCH_API_KEY=doubao-secret-1\n"


def doubao_offers(home):
    saved = Draft(Home(home, home), {})
    (key,) = list_keys(saved)
    return key.entry.monthly_allowance, list(saved.config().language_priority.get("zh", ()))


@pytest.mark.parametrize("in_shell_too", [False, True])
def test_a_doubao_key_comes_with_its_offers(dsh, home, imported, monkeypatch, in_shell_too):
    dsh.write(".credentials.yaml", "DOUBAO_SEARCH_API_KEY: doubao-secret-1")
    if in_shell_too:
        monkeypatch.setenv("DOUBAO_SEARCH_API_KEY", "doubao-secret-1")
    imported("--no-free-allowance", "--language-first")
    assert doubao_offers(home) == ("unlimited", ["doubao"])


def test_with_nobody_to_ask_the_offers_are_named_once_and_not_taken(dsh, home, imported):
    dsh.write(".credentials.yaml", "DOUBAO_SEARCH_API_KEY: doubao-secret-1")
    printed = imported()
    assert "stop at 500 a month" in printed
    assert "language_priority.zh" in printed
    assert doubao_offers(home) == (None, [])
    assert "500" not in imported()


def test_connect_asks_about_the_import_and_then_about_its_doubao_key(dsh, home):
    dsh.write(".credentials.yaml", "DOUBAO_SEARCH_API_KEY: doubao-secret-1")
    answers = [("Import the keys", "y"), ("Stop there?", "n"), ("first?", "y")]
    assert in_terminal("connect", "dsh", answers=answers).code == 0
    assert doubao_offers(home) == ("unlimited", ["doubao"])


@pytest.mark.parametrize(
    "section",
    [
        "{providers: {tavily: {keys: [{apiKeyEnv: tvly-secret-1}]}}}",
        "{providers: {exa: {keys: [exa-secret-1, {apiKeyEnv: !!js process.env.X}]}}}",
        "{providers: {exa: {keys: [{apiKeyENV: MISSPELT}]}}}",
        "{providers: {tavily: {keys: tvly-secret-1}, tvly-secret-2: {keys: [{}]}}}",
        "{tvly-secret-1: 1, cooldownMs: tvly-secret-2, strategy: &loop [*loop]}",
        "tvly-secret-1",
    ],
)
def test_a_misshapen_section_is_listed_without_its_secrets(dsh, home, imported, section):
    dsh.write("settings.yaml", f"web-search-pool: {section}")
    assert "Not used:" in imported()
    assert not files(home)


def test_a_broken_file_is_named_with_its_line_and_nothing_is_imported(
    dsh, home, old_pool, imported
):
    dsh.write(".credentials.yaml", "A: tvly-secret-1\nA: tvly-secret-2\n")
    assert ".credentials.yaml as YAML: there is a mistake at line 2" in imported(code=2)
    assert not files(home)


def test_an_empty_home_and_a_missing_one_are_told_apart(dsh, imported):
    assert "Found no settings" in imported()
    dsh.path.rmdir()
    assert "Set DSH_HOME" in imported(code=2)
