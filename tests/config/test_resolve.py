import pytest

from searchpool import providers
from searchpool.errors import ConfigError
from searchpool.models import AttemptCode
from searchpool.providers import BUILT_IN

PAIR = {"CLOUDS_WAY_SEARCH_KEY": "key", "CLOUDS_WAY_SEARCH_ENDPOINT": "token"}


def test_a_secret_comes_from_credentials_then_the_config_then_the_environment(files):
    def found():
        (key,) = files.snapshot().setups["exa"].keys
        return key.credential.secret, key.origin

    files.write('providers.exa.keys = [{ api_key_env = "K", api_key = "b" }]', "K=a", K="c")
    assert found() == ("a", "credentials")
    files.write(credentials="K=")
    assert found() == ("b", "config")
    assert "api_key" in files.snapshot().warnings[0]
    files.write('providers.exa.keys = [{ api_key_env = "K" }]')
    assert found() == ("c", "environment")


def test_the_usual_variables_need_no_config_but_other_providers_do(files):
    files.write(TAVILY_API_KEY_10="c", TAVILY_API_KEY_2="b", TAVILY_API_KEY="a", BRAVE_API_KEY="x")
    files.write(None, "EXA_API_KEY_HOME=d", DOUBAO_SEARCH_API_KEY="e", **PAIR)
    assert list(files.secrets().values()) == ["a", "b", "c", "d", "e", "key"]
    files.write('provider_priority = ["brave", "doubao"]')
    assert list(files.snapshot().setups) == ["brave", "doubao", "tavily", "exa", "cloudsway"]


@pytest.mark.parametrize(
    "value", ["k1，k2", "k1, k2,", "k1\nk2\n", "k1;k2、k1", '\ufeff"k1"\r\n\u3000k2\u200b']
)
def test_one_variable_holds_several_keys(files, value):
    assert files.write(EXA_API_KEY=value).secrets() == {
        "EXA_API_KEY-1": "k1",
        "EXA_API_KEY-2": "k2",
    }


def test_duplicates_collapse_and_ids_are_unique_across_providers(files):
    files.write(
        "[providers]\n"
        'tavily.keys = [{ api_key_env = "A" }, { api_key_env = "B" }, { api_key = "c" }]\n'
        'exa.keys = [{ api_key_env = "A" }, { id = "tavily", api_key = "d" }]',
        "A=a\nB=a",
    )
    assert files.secrets() == {"A": "a", "tavily-2": "c", "A-2": "a", "tavily": "d"}


def test_a_thousand_keys_load_with_ids_of_their_own(files):
    entries = ",".join(f'{{ api_key = "k{number}" }}' for number in range(1000))
    assert len(files.write(f"providers.exa.keys = [{entries}]").secrets()) == 1000


@pytest.mark.parametrize("kind", [kind for kind in BUILT_IN.values() if kind.discovered])
def test_each_usual_variable_is_found_by_its_name(files, kind):
    for variable in filter(None, (kind.key_variable, kind.endpoint_variable)):
        files.environ = {variable: "k"}
        assert list(files.snapshot().setups) == [kind.name]


def test_no_adapter_is_looked_up_unless_something_names_it(files, monkeypatch):
    exa, loaded = BUILT_IN["exa"], set()
    monkeypatch.setattr(providers, "_load", lambda path: loaded.add(path) or exa)
    files.write("hedge = false", "EXA_API_KEY=k", SEARCHPOOL_HOME="x")
    assert files.secrets() == {"EXA_API_KEY": "k"}
    assert loaded == {providers._ADAPTERS["exa"]}


def test_a_client_token_is_never_a_vendor_key(files):
    assert files.write(TAVILY_API_KEY="sp-token").snapshot().keyless
    files.write('providers.tavily.keys = [{ id = "a" }]')
    assert files.secrets() == {}
    assert "client tokens" in files.broken()["a"].message


@pytest.mark.parametrize("value", ["MARKER two", "MARKER密钥", "MARKER\x00", "MARKER" * 1000])
def test_a_malformed_key_is_named_but_not_shown_and_spares_the_others(files, value):
    files.write(EXA_API_KEY=f"{value},good")
    broken = files.broken()["EXA_API_KEY-1"]
    assert broken.code is AttemptCode.KEY_RESOLVE_FAILED
    assert "EXA_API_KEY" in broken.message
    assert "MARKER" not in repr(broken)
    assert files.secrets() == {"EXA_API_KEY-2": "good"}


@pytest.mark.parametrize("form", ["${A}", "$A", "%A%", "${env:A}", "{env:A}", "a-${A:-}", "$(A)"])
def test_an_unexpanded_variable_is_named_and_is_no_key(files, form):
    files.write(TAVILY_API_KEY=form.replace("A", "MY_KEY"))
    assert "unexpanded variable MY_KEY" in files.broken()["TAVILY_API_KEY"].message
    assert files.secrets() == {}


def test_the_provider_checks_its_credential(files):
    files.write(**PAIR | {"CLOUDS_WAY_SEARCH_ENDPOINT": "http://[MARKER"})
    (broken,) = files.broken().values()
    assert broken.code is AttemptCode.KEY_RESOLVE_FAILED
    assert "MARKER" not in broken.message


@pytest.mark.parametrize(
    "config",
    [
        "",
        'providers.exa = { mcp_url = "http://127.0.0.1:9", proxy = "off", topic = "news" }',
        'providers.doubao.edition = "global"',
        'allowed_providers = ["tavily", "exa"]',
        "providers.tavily.keys = []",
        "providers.brave.enabled = false",
        'providers.firecrawl = { base_url = "http://127.0.0.1:9", proxy = "off" }',
    ],
)
def test_with_nothing_set_up_the_keyless_chain_serves(files, config):
    snapshot = files.write(config).snapshot()
    chain = ["exa", "tavily", "firecrawl", "parallel", "keenable", "jina"]
    assert (snapshot.keyless, list(snapshot.setups)) == (
        True,
        chain[: 2 if "allowed" in config else 6],
    )
    assert all(key.entry.anonymous for setup in snapshot.setups.values() for key in setup.keys)


@pytest.mark.parametrize(
    ("config", "environ", "missing"),
    [
        ('default_provider = "exa"', {}, "EXA_API_KEY"),
        ('default_provider = "tavily"\nproviders.tavily.keys = []', {}, "keys add tavily"),
        ('allowed_providers = ["felo"]', {}, "SEARCH_KEY and CLOUDS_WAY_SEARCH_ENDPOINT"),
        ('providers.exa.keys = [{ api_key_env = "MINE" }]', {}, "MINE"),
        ("[providers.brave]", {}, "BRAVE_API_KEY"),
        ("[providers.searxng]", {}, "providers.searxng.base_url"),
        ("", {"CLOUDS_WAY_SEARCH_KEY": "key"}, "CLOUDS_WAY_SEARCH_ENDPOINT"),
        ("", {"CLOUDS_WAY_SEARCH_ENDPOINT": "token"}, "CLOUDS_WAY_SEARCH_KEY"),
    ],
)
def test_a_missing_secret_is_no_reason_to_go_anonymous(files, config, environ, missing):
    files.write(config, **environ)
    (broken,) = files.broken().values()
    assert (files.secrets(), broken.code) == ({}, AttemptCode.CREDENTIAL_MISSING)
    assert missing in broken.message


@pytest.mark.parametrize(
    ("config", "environ"),
    [
        ("providers.exa.enabled = false", {}),
        ('allowed_providers = ["tavily", "doubao"]', {"EXA_API_KEY": "k"}),
        ('allowed_providers = ["tavily", "doubao"]', {}),
        ("providers.tavily.enabled = false", {"TAVILY_API_KEY": "k"}),
    ],
)
def test_what_is_ruled_out_is_neither_used_nor_replaced(files, config, environ):
    snapshot = files.write(config, **environ).snapshot()
    assert (snapshot.keyless, snapshot.setups) == (False, {})


def test_settings_from_variables_follow_the_order_of_secrets(files):
    def edition():
        return files.snapshot().setups["doubao"].provider.settings.edition

    files.write(DOUBAO_SEARCH_API_KEY="k", DOUBAO_SEARCH_EDITION="Global")
    assert edition() == "global"
    files.write('providers.doubao.edition = "custom"')
    assert edition() == "custom"
    files.write(credentials="DOUBAO_SEARCH_EDITION=global")
    assert edition() == "global"
    with pytest.raises(ConfigError, match="variable DOUBAO_SEARCH_EDITION"):
        files.write(credentials="DOUBAO_SEARCH_EDITION=pro").snapshot()


def test_a_wrong_variable_of_an_unused_provider_does_no_harm(files):
    assert files.write(DOUBAO_SEARCH_EDITION="pro").snapshot().keyless


@pytest.mark.parametrize(("text", "timeout"), [("5", 5), ("", 30000), ("x", 30000), ("-1", 30000)])
def test_cloudsways_timeout_variable(files, text, timeout):
    setup = files.write(**PAIR, CLOUDS_WAY_SEARCH_TIMEOUT_MS=text).snapshot().setups["cloudsway"]
    assert setup.provider.settings.request_timeout_ms == timeout


def test_the_state_url_may_come_from_a_variable(files):
    url = "redis://127.0.0.1:9/0"
    assert files.write(SEARCHPOOL_STATE_URL=url).snapshot().config.state_url == url
    with pytest.raises(ConfigError, match="SEARCHPOOL_STATE_URL"):
        files.write(SEARCHPOOL_STATE_URL="127.0.0.1").snapshot()


def test_a_fingerprint_follows_address_edition_and_secret_alone(files):
    def fingerprint(table="", entry="", secret="k"):
        files.write(f'[providers.doubao]\n{table}\nkeys = [{{ api_key = "{secret}"{entry} }}]')
        return files.snapshot().setups["doubao"].keys[0].fingerprint

    assert fingerprint() == fingerprint("retry = false", ', id = "a", rpm = 5, remark = "b"')
    tables = ["", 'edition = "global"', 'base_url = "http://127.0.0.1:9"']
    assert len({*map(fingerprint, tables), fingerprint(secret="other")}) == 4


def test_the_anonymous_fingerprint_follows_its_own_address(files):
    def fingerprint(config):
        return files.write(config).snapshot().setups["exa"].keys[0].fingerprint

    assert fingerprint("") == fingerprint('providers.exa.base_url = "http://127.0.0.1:9"')
    assert fingerprint("") != fingerprint('providers.exa.mcp_url = "http://127.0.0.1:9"')


def test_every_secret_is_listed_for_redaction_and_in_no_repr(files):
    snapshot = files.write(
        'proxy = "me:MARKER%401@127.0.0.1:9"\nstate_url = "redis://:MARKER2@127.0.0.1:9"\n'
        'providers.searxng.base_url = "http://me:MARKER3@127.0.0.1:9"\n'
        'providers.exa.keys = [{ api_key = "MARKER4" }]',
        CLOUDS_WAY_SEARCH_KEY="MARKER5",
        CLOUDS_WAY_SEARCH_ENDPOINT="http://127.0.0.1:9/search/MARKER6/smart",
        ALL_PROXY="ftp://me:MARKER7@127.0.0.1:9",
    ).snapshot()
    assert {"MARKER@1", "MARKER%401", *(f"MARKER{n}" for n in range(2, 8))} <= snapshot.secrets
    assert "MARKER" not in repr(snapshot)


def test_an_unused_stored_key_and_an_unencrypted_address_get_a_warning(files):
    files.write(
        '[providers.exa]\nbase_url = "http://exa.test"\nkeys = [{ rpm = 5 }]',
        "EXA_API_KEY=a\nEXA_API_KEY_2=b",
    )
    unused, unencrypted = files.snapshot().warnings
    assert unused.startswith("EXA_API_KEY_2 in credentials.env is not used")
    assert "https://" in unencrypted


@pytest.mark.parametrize(
    ("variable", "provider"),
    [
        ("BRAVE_API_KEY", "brave"),
        ("TAVILY_KEY", "tavily"),
        ("TAVILY_API_KEYS", "tavily"),
        ("tavily_api_key", "tavily"),
        ("DOUBAO_API_KEY", "doubao"),
        ("CLOUDS_WAY_KEY", "cloudsway"),
    ],
)
def test_a_stored_key_that_nothing_reads_gets_a_warning(files, variable, provider):
    (warning,) = files.write("", f"{variable}=a").snapshot().warnings
    assert warning.endswith(f"searchpool keys add {provider} --env {variable}")


def test_other_stored_variables_get_no_warning(files):
    stored = "EXAMPLE_KEY=a\nDOUBAO_SEARCH_EDITION=global\nBRAVE_API_KEY=\nTAVILY_API_KEY_2=b"
    assert files.write("providers.tavily.enabled = false", stored).snapshot().warnings == ()
