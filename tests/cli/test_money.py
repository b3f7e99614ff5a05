"""What the commands ask and say about money."""

import pytest

from tests.simulators import faults
from tests.support.cli import in_terminal
from tests.support.sim import entry, saved_settings, write_home


def first_key(cli):
    return cli("status", "--json").json["providers"][0]["keys"][0]


def words(outcome):
    return " ".join(outcome.text.split())


@pytest.mark.parametrize("flags", [[], ["--free-allowance"]])
def test_a_script_gets_the_cap_and_is_told_how_to_lift_it(cli, sim, flags):
    add = "keys", "add", "brave", "--base-url", sim.brave.base_url
    added = cli(*add, *flags, stdin=sim.brave.add_key().secret)
    assert (first_key(cli)["quota"]["limit"], first_key(cli)["may_bill"]) == (1000, False)
    assert cli("keys", "list", "--json").json["keys"][0]["monthly_allowance"] == 1000
    lift = next(line for line in added.out.splitlines() if "keys edit" in line).split()[1:]
    assert cli(*lift).code == 0
    assert first_key(cli)["may_bill"]
    assert cli("keys", "edit", "BRAVE_API_KEY", "--free-allowance").code == 0
    assert not first_key(cli)["may_bill"]


def test_a_first_tavily_key_is_offered_basic_depth_and_the_fallback_once(cli, sim, home):
    answers = [("key", sim.tavily.add_key().secret), ("basic depth", "y"), ("keyless tiers", "y")]
    assert in_terminal("keys", "add", "tavily", answers=answers).code == 0
    saved = saved_settings(home)
    assert (saved["keyless"], saved["providers"]["tavily"]["search_depth"]) == ("fallback", "basic")
    second = in_terminal("keys", "add", "tavily", answers=[("key", sim.tavily.add_key().secret)])
    assert (second.code, "?" in second.out) == (0, False)


@pytest.mark.parametrize(("answer", "left"), [("y", 500), ("", 499)])
def test_a_key_that_follows_a_deleted_one_may_be_of_another_account(cli, sim, home, answer, left):
    write_home(home, sim, keyless="auto", language_priority={"zh": ["doubao"]})
    cli("keys", "add", "doubao", stdin=sim.doubao.add_key().secret)
    cli("search", "tides")
    cli("keys", "remove", "DOUBAO_SEARCH_API_KEY")
    answers = [
        ("key (not shown)", sim.doubao.add_key().secret),
        ("another Doubao account", answer),
        ("Stop there?", ""),
    ]
    assert in_terminal("keys", "add", "doubao", answers=answers).code == 0
    assert first_key(cli)["included_left"] == left


def test_status_names_what_is_billed_and_what_a_total_leaves_out(cli, sim, home):
    keys = [sim.tavily.add_key(credits=1000, paygo=paygo) for paygo in (5000, None)]
    keys[0].spend(991)
    keys[1].revoke()
    serper = [
        entry(sim.serper.add_key(), id=name, price_per_credit=0, **more)
        for name, more in (("capped", {"monthly_allowance": 500}), ("open", {}))
    ]
    sim.serper.fail(faults.server_error(), on="usage")
    write_home(
        home, sim, tavily=[entry(keys[0], id="paying"), entry(keys[1], id="revoked")], serper=serper
    )
    shown = words(cli("status", "--refresh"))
    assert "9 of 1,000 included left, then billed" in shown
    assert "5,009" not in shown
    assert "That leaves out revoked, which cannot be used." in shown
    assert (
        "In all: 500 of 500 included left. That leaves out open, which has no known limit." in shown
    )
    assert "Searches can be billed by tavily." in shown


def test_doctor_and_the_metrics_warn_when_few_free_searches_are_left(cli, sim, home, gateway):
    keys = [sim.tavily.add_key(credits=1000) for _ in range(3)]
    write_home(home, sim, tavily=keys)
    assert "No search can be billed. 1,500 of 1,500 free" in words(cli("status", "--refresh"))
    assert "0 warnings" in cli("doctor").out
    for key in keys:
        key.spend(990)
    cli("status", "--refresh")
    [warning] = [c for c in cli("doctor", "--json").json["checks"] if c["level"] == "warning"]
    assert "15 of 1,500 free searches are left. At the present rate, they " in warning["message"]
    metrics = gateway().http.get("/metrics").text
    for line in "free_searches_low 1.0", "free_searches_left 15.0", "may_bill 0.0":
        assert f"searchpool_{line}" in metrics


def test_usage_shows_a_day_and_what_was_paid(cli, sim, home):
    write_home(home, sim, tavily=[sim.tavily.add_key()], serper=[sim.serper.add_key()])
    cli("search", "tides", "--provider", "all")
    shown = words(cli("usage", "--day", "today"))
    assert "serper 1 1 0.001 USD 0.001 USD" in shown
    assert "tavily 1 2 0.016 USD 0 " in shown
    assert "Give today, or one from" in cli("usage", "--day", "2001-01-01").err


@pytest.mark.parametrize("value", ["5", "true", "{ dollars = 5 }", "{ USD = -1 }"])
def test_a_cap_that_is_not_money_is_refused(cli, home, value):
    (home / "config.toml").write_text(f"max_monthly_cost = {value}\n")
    outcome = cli("status")
    assert (outcome.code, "max_monthly_cost" in outcome.err) == (2, True)
