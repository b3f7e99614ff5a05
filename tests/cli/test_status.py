import re

import pytest
from rich.cells import cell_len

from tests.simulators import faults
from tests.support.cli import in_terminal
from tests.support.sim import entry, write_home


def test_keyless_is_said_plainly(cli):
    assert "No key is set up, so searches go to vendors' keyless tiers" in cli("status").out
    assert cli("status", "--json").json["keyless"] is True


def test_only_refresh_asks_the_vendor_and_it_shows_bars_and_a_total(cli, sim, home):
    keys = [sim.tavily.add_key(credits=1000) for _ in range(3)]
    keys[0].spend(300)
    keys[1].spend(990)
    keys[2].spend()
    write_home(home, sim, tavily=keys)
    assert "searchpool status --refresh" in cli("status").out
    assert not sim.calls

    out = cli("status", "--refresh").out
    assert "ready   60/min  ███████░░░  700 of 1,000 included left" in out
    assert "ready   60/min  █░░░░░░░░░  10 of 1,000 included left" in out
    assert "parked  60/min  ░░░░░░░░░░  0 of 1,000 included left" in out
    assert "In all: 710 of 3,000 included left, or less if keys share an account." in out
    assert "2 of 3 keys can serve." in out


@pytest.mark.parametrize(("kind", "has_balance"), [("tavily", True), ("exa", False)])
def test_a_second_instance_gets_the_hint_to_refresh_if_its_kind_has_a_balance(
    cli, sim, home, monkeypatch, kind, has_balance
):
    monkeypatch.setenv("WORK_API_KEY", sim[kind].add_key(credits=1000).secret)
    write_home(home, sim, own={"work": {"kind": kind, **sim[kind].settings}})
    assert ("status --refresh" in cli("status").out) == has_balance
    assert "status --refresh" not in cli("status", "--refresh").out


def test_a_resting_key_says_why_and_until_when(cli, sim, home):
    write_home(home, sim, exa=[entry(sim.exa.add_key(), id="work")], max_wait_ms=0)
    sim.exa.fail(faults.rate_limit(1800))
    cli("search", "tides")
    outcome = cli("status")
    assert outcome.code == 0
    assert re.search(r"work  cooling.*\n +Rate-limited: .* Next try in \d+ min, at \d", outcome.out)
    assert "No key can serve." in outcome.out


def test_a_failed_refresh_and_a_literal_secret_are_reported(cli, sim, home):
    key = sim.tavily.add_key()
    write_home(home, sim, tavily=[{"api_key": key.secret}])
    key.fail(faults.echo_secret(), on="usage")
    out = cli("status", "--refresh").out
    assert "USAGE_QUERY_FAILED" in out
    assert "Warning: providers.tavily.keys holds a secret" in out
    assert key.secret not in out


@pytest.mark.parametrize("command", ["status", "keys list"])
def test_a_table_fits_a_narrow_terminal_and_loses_nothing(cli, sim, home, command):
    fields = {"id": "DOUBAO_SEARCH_API_KEY", "monthly_allowance": 500, "remark": "团队账号" * 9}
    write_home(home, sim, doubao=[entry(sim.doubao.add_key(), **fields)])
    screen = in_terminal(*command.split(), columns=40).out
    assert max(map(cell_len, screen.splitlines())) <= 40
    assert "".join(screen.split()) == "".join(cli(*command.split()).out.split())
