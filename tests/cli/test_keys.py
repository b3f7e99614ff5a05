import tomllib

import pytest

from tests.simulators import faults
from tests.support.cli import in_terminal
from tests.support.sim import entry, saved_settings, write_home


def entries(home, provider):
    return saved_settings(home)["providers"][provider]["keys"]


def files(home):
    return [(home / name).read_text("utf-8") for name in ("config.toml", "credentials.env")]


def test_a_key_from_stdin_serves_the_next_search(cli, sim, home):
    key = sim.tavily.add_key()
    added = cli("keys", "add", "tavily", "--id=work", "--rpm=100", stdin=f"\ufeff{key.secret}\r\n")
    assert added.code == 0
    assert key.secret not in added.text + files(home)[0]
    assert entries(home, "tavily") == [{"id": "work", "api_key_env": "TAVILY_API_KEY", "rpm": 100}]
    assert cli("search", "tides", "--json").json["key_id"] == "work"


def test_the_first_key_ends_the_keyless_chain_and_says_how_to_keep_it(cli, sim):
    added = cli("keys", "add", "tavily", stdin=sim.tavily.add_key().secret)
    assert 'keyless = "fallback"' in added.out
    assert cli("keys", "add", "exa", "--anonymous").code == 0
    sim.tavily.fail(faults.spent())
    assert cli("search", "tides", "--json").json["key_id"] == "exa-anonymous"


def test_jinas_keyless_tier_is_said_not_to_search_and_is_tested_with_a_page(cli, sim):
    added = cli("keys", "add", "jina", "--anonymous", "--base-url", sim.jina.base_url)
    assert "It only reads pages" in added.out
    assert "no longer used" not in added.out
    assert "20/min" in cli("keys", "list").out
    assert [
        a["code"] for a in cli("keys", "test", "jina-anonymous", "--json").json["attempts"]
    ] == ["OK"]
    assert [call.kind for call in sim.calls] == ["extract"]
    assert cli("search", "tides", "--json").json["key_id"] == "exa-anonymous"


def test_keys_that_powershell_saved_are_read(cli, sim):
    cli("keys", "add", "exa", stdin=f"{sim.exa.add_key().secret}\r\n".encode("utf-16"))
    assert cli("keys", "test").code == 0


def test_each_line_is_a_key(cli, sim):
    cli("keys", "add", "exa", stdin="\n".join(sim.exa.add_key().secret for _ in range(3)))
    assert [a["code"] for a in cli("keys", "test", "--json").json["attempts"]] == ["OK"] * 3


def test_a_pair_is_a_key_and_then_its_endpoint(cli, sim):
    key = sim.cloudsway.add_key()
    assert "its endpoint" in cli("keys", "add", "felo", stdin=key.secret).err
    assert cli("keys", "add", "felo", stdin=f"{key.secret}\n{key.endpoint}\n").code == 0
    assert cli("search", "tides", "--json").json["provider"] == "cloudsway"


def test_a_provider_without_keys_is_added_by_its_address(cli, sim):
    assert "--base-url: Enter the address" in cli("keys", "add", "searxng").err
    added = cli("keys", "add", "searxng", "--base-url", sim.searxng.base_url)
    assert (added.code, added.out.splitlines()[0]) == (0, "Added searxng.")
    assert cli("search", "tides", "--json").json["provider"] == "searxng"


def test_a_variable_can_be_named_instead(cli, sim, home, monkeypatch):
    assert "MY_KEY" in cli("keys", "add", "exa", "--env", "MY_KEY").err
    monkeypatch.setenv("MY_KEY", sim.exa.add_key().secret)
    assert cli("keys", "test", "MY_KEY").code == 0
    assert not files(home)[1].strip()


SECRET = "tvly-0123456789abcdef0123"


@pytest.mark.parametrize(
    ("arguments", "stdin", "advice"),
    [
        (["tavily", SECRET], "", "never taken as an argument"),
        ([SECRET], "", "Unknown provider"),
        ([], SECRET, "Name the provider"),
        (["doubao"], "\n", "Ark"),
        (["tavily", "--rpm", "0"], SECRET, "--rpm: "),
        (["tavily", "--rpm", "inf"], SECRET, "--rpm: "),
        (["tavily", "--env", SECRET], "", "--env: Give the name of a variable"),
        (["tavily", "--base-url", "nowhere"], SECRET, "--base-url: "),
        (["brave", "--anonymous"], "", "--anonymous: "),
        (["tavily"], f"export OPENAI_API_KEY={SECRET}", "Line 1 has a name"),
        (["tavily"], f"# mine\n\nann@example.com,hunter2,{SECRET}", "Line 3 holds"),
        (["tavily"], b"caf\xe9 " + SECRET.encode(), "UTF-8"),
        pytest.param(["tavily"], "k" * 3_000_000, "2 MiB", id="huge"),
    ],
)
def test_a_wrong_call_names_the_fix_and_changes_nothing(cli, home, arguments, stdin, advice):
    before = files(home)
    outcome = cli("keys", "add", *arguments, stdin=stdin)
    assert outcome.code == 2
    assert advice in outcome.err
    assert SECRET not in outcome.text
    assert files(home) == before


def test_in_a_terminal_the_secret_is_hidden_and_the_offers_are_asked(cli, sim, home):
    key = sim.doubao.add_key()
    answers = [("Provider [", "doubao"), ("not shown", key.secret), ("Stop there?", "")]
    answers += [("first? [Y/n]", "y"), ("keyless tiers?", "")]
    outcome = in_terminal("keys", "add", answers=answers)
    assert outcome.code == 0
    assert key.secret not in outcome.out
    assert "Ark" in outcome.out
    assert "https://console.volcengine.com" in outcome.out
    assert "stop at 500 a month" in outcome.out
    assert saved_settings(home)["language_priority"] == {"zh": ["doubao"]}


def test_flags_accept_the_offers(cli, sim, home):
    write_home(home, sim, tavily=[sim.tavily.add_key()])
    flags = "--free-allowance", "--language-first"
    assert cli("keys", "add", "doubao", *flags, stdin=sim.doubao.add_key().secret).code == 0
    assert cli("search", "青岛潮汐", "--json").json["provider"] == "doubao"
    assert cli("search", "tides", "--json").json["provider"] == "tavily"
    assert "499 of 500 included left" in cli("status").out


@pytest.mark.parametrize("flags", [(), ("--no-free-allowance", "--no-language-first")])
def test_a_script_gets_the_safe_answers_and_is_told_of_the_offers(cli, sim, home, flags):
    out = cli("keys", "add", "doubao", *flags, stdin=sim.doubao.add_key().secret).out
    assert entries(home, "doubao")[0].get("monthly_allowance") == ("unlimited" if flags else None)
    assert "language_priority" not in files(home)[0]
    assert ("stop at 500 a month" in out, "language_priority.zh" in out) == (not flags,) * 2


def test_an_allowance_that_was_given_is_kept(cli, sim, home):
    flags = "--monthly-allowance=40", "--free-allowance"
    cli("keys", "add", "doubao", *flags, stdin=sim.doubao.add_key().secret)
    assert entries(home, "doubao")[0]["monthly_allowance"] == 40


def test_list_shows_where_each_secret_is_but_not_the_secret(cli, sim, home, monkeypatch):
    stored, ambient = sim.tavily.add_key(), sim.exa.add_key()
    write_home(home, sim, tavily=[entry(stored, id="work", remark="团队"), {"api_key_env": "GONE"}])
    monkeypatch.setenv("EXA_API_KEY", ambient.secret)
    listed, as_json = cli("keys", "list"), cli("keys", "list", "--json")
    assert [line.split() for line in listed.out.splitlines()[1:]] == [
        ["work", "tavily", "credentials.env", "60/min", "团队"],
        ["GONE", "tavily", "missing", "60/min"],
        ["EXA_API_KEY", "exa", "environment", "60/min"],
    ]
    assert [key["id"] for key in as_json.json["keys"]] == ["work", "GONE", "EXA_API_KEY"]
    assert stored.secret not in listed.text + as_json.text
    assert ambient.secret not in listed.text + as_json.text


def test_remove_deletes_the_stored_secret(cli, sim, home):
    old, kept = sim.exa.add_key(), sim.exa.add_key()
    write_home(home, sim, exa=[entry(old, id="old"), kept])
    assert "Did you mean old?" in cli("keys", "remove", "olde").err
    assert in_terminal("keys", "remove", "old", answers=[("[y/N]", "")]).code == 1
    assert old.secret in files(home)[1]
    assert cli("keys", "remove", "old") == (0, "Removed old from exa.\n", "")
    assert old.secret not in files(home)[1]
    assert kept.secret in files(home)[1]


def test_testing_tries_every_key_and_fails_if_one_does(cli, sim, home):
    good, revoked = sim.exa.add_key(), sim.exa.add_key()
    revoked.revoke()
    write_home(home, sim, exa=[entry(good, id="good"), revoked, {"api_key_env": "GONE"}])
    outcome = cli("keys", "test", "--json")
    assert outcome.code == 1
    assert [a["code"] for a in outcome.json["attempts"]] == ["OK", "BAD_KEY", "CREDENTIAL_MISSING"]
    assert cli("keys", "test", "good").code == 0
    assert (len(good.searches), len(revoked.searches)) == (2, 1)


def test_neither_test_nor_reset_goes_past_an_allowance(cli, sim, home):
    key = sim.doubao.add_key()
    write_home(home, sim, doubao=[entry(key, monthly_allowance=1)])
    assert cli("keys", "test").code == 0
    assert "monthly_allowance of 1 is used" in cli("keys", "reset").out
    assert "Not tried" in cli("keys", "test").out
    assert len(key.searches) == 1


def test_reset_puts_a_parked_key_back(cli, sim, home):
    write_home(home, sim, exa=[entry(sim.exa.add_key(), id="work")])
    sim.exa.fail(faults.bad_key(), times=1)
    assert [cli("search", "tides").code for _ in range(2)] == [1, 1]
    assert cli("keys", "reset", "work") == (0, "work is in service.\n", "")
    assert cli("search", "tides").code == 0


def test_the_advice_for_an_unused_stored_key_works(cli, sim, home):
    (home / "credentials.env").write_text(f"TAVILY_KEY={sim.tavily.add_key().secret}\n")
    advice = cli("status").out.rpartition("run: searchpool ")[2]
    assert cli(*advice.split()).code == 0
    assert cli("search", "tides", "--json").json["key_id"] == "TAVILY_KEY"
    assert "is not used" not in cli("status").out


def test_the_advice_on_chinese_queries_works(cli, sim, home):
    out = cli("keys", "add", "doubao", stdin=sim.doubao.add_key().secret).out
    line = out.partition("first, put ")[2].partition(" at the top of ")[0]
    assert tomllib.loads(f"{line}\n{files(home)[0]}")["language_priority"] == {"zh": ["doubao"]}


@pytest.mark.parametrize("command", [("status", "--refresh"), ("keys", "reset")])
@pytest.mark.parametrize("by_the_vendor", [True, False], ids=["vendor", "firewall"])
def test_a_key_that_the_usage_endpoint_refuses_is_out_of_service(
    cli, home, sim, command, by_the_vendor
):
    key = sim.tavily.add_key()
    write_home(home, sim, tavily=[key])
    key.revoke() if by_the_vendor else key.fail(faults.html(401), on="usage")
    assert ("is in service" in cli(*command).out) == ("reset" in command and not by_the_vendor)
    [shown] = cli("status", "--json").json["providers"][0]["keys"]
    assert shown.get("reason") == ("bad_key" if by_the_vendor else None)


def test_an_unexpanded_variable_is_named_and_not_sent(cli, sim, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", "${MY_KEY}")
    outcome = cli("search", "tides")
    assert (outcome.code, sim.calls) == (2, [])
    assert "unexpanded variable MY_KEY" in outcome.err
