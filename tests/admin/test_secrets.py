"""No admin call gets a secret out: not in a reply, and not to an address of the caller's choice."""

import logging

import pytest

from tests.simulators import Simulator, faults
from tests.support.sim import entry

PROXY = "http://127.0.0.1:9"


@pytest.fixture
def elsewhere():
    with Simulator() as other:
        yield other


def with_password(url):
    return url.replace("://", "://me:marker-password@")


def test_no_reply_or_log_holds_a_secret(start, sim, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "searchpool")
    stored, literal, ambient, added = (sim.tavily.add_key(f"tvly-marker-{n}") for n in "abcd")
    pair = sim.cloudsway.add_key("marker-cloudsway")
    monkeypatch.setenv("AMBIENT_KEY", ambient.secret)
    for vendor in (sim.tavily, sim.cloudsway):
        vendor.fail(faults.echo_secret())
    sim.tavily.fail(faults.echo_secret(), on="usage")
    admin = start(
        proxy=with_password(PROXY),
        tavily=[stored, {"api_key": literal.secret}, {"api_key_env": "AMBIENT_KEY"}],
        cloudsway=[pair],
        searxng={"base_url": with_password(sim.searxng.base_url)},
        exa={"mcp_url": f"{sim.exa.settings['mcp_url']}?exaApiKey=marker-query"},
    )

    admin.post("keys/add", provider="tavily", secret=added.secret)
    admin.refused("keys/add", provider="tavily", secret=stored.secret)
    admin.refused("keys/add", provider="exa", fields={"api_key_env": added.secret})
    admin.refused("settings", changes={"state_url": "marker-misplaced", "proxy": "marker"})
    admin.post("keys/remove", 404, id=stored.secret)
    for key in admin.get("settings")["keys"]:
        admin.post("keys/test", id=key["id"])
    admin.post("search", query="tides")
    admin.post("usage/refresh")
    for path in ("status", "requests", "history", "catalog", "settings", "tokens"):
        admin.get(path)

    everything = " ".join([*admin.said, caplog.text, admin.served.admin.get("/metrics").text])
    assert "failed at" in everything
    assert "marker" not in everything
    assert pair.token not in everything


@pytest.mark.parametrize(
    "setting", ["providers.tavily.base_url", "providers.tavily.proxy", "proxy"]
)
def test_a_new_address_needs_every_secret_again(start, sim, elsewhere, files, setting):
    keys = [sim.tavily.add_key(), sim.tavily.add_key()]
    admin, changes = start(tavily=keys), {setting: elsewhere.tavily.base_url}
    before = files()

    for secrets in ([], ["a guess"], [keys[0].secret]):
        problems = admin.refused("settings", changes=changes, secrets=secrets)
        assert "SIM_TAVILY_2" in problems[setting]

    assert files() == before
    saved = admin.change(changes, secrets=[key.secret for key in keys])
    assert saved["values"][setting] == changes[setting]


def test_there_is_no_way_round_in_steps(start, sim, elsewhere):
    admin = start(tavily=[entry(sim.tavily.add_key(), id="a")])
    move = {"providers.tavily.base_url": elsewhere.tavily.base_url}
    admin.change({"providers.tavily.enabled": False})

    assert admin.refused("settings", changes=move).keys() == move.keys()
    mine = admin.refused("keys/add", provider="tavily", secret="mine", changes=move)
    assert mine.keys() == move.keys()
    assert admin.refused("keys/update", id="a", changes=move).keys() == move.keys()


def test_setting_a_provider_up_does_not_send_its_variable_along(start, elsewhere, monkeypatch):
    monkeypatch.setenv("BRAVE_API_KEY", "marker")
    move = {"providers.brave.base_url": elsewhere.brave.base_url}
    assert start().refused("settings", changes=move).keys() == move.keys()


def test_a_new_endpoint_needs_the_key_again(start, sim, elsewhere):
    key, theirs = sim.cloudsway.add_key(), elsewhere.cloudsway.add_key().endpoint
    admin = start(cloudsway=[entry(key, id="a")])
    assert list(admin.refused("keys/update", id="a", endpoint=theirs)) == ["endpoint"]
    admin.post("keys/update", id="a", endpoint=theirs, secret=key.secret)


def test_a_named_variable_is_never_read_from_the_environment(start, sim, monkeypatch):
    monkeypatch.setenv("DATABASE_PASSWORD", "marker")
    admin = start()

    admin.post("keys/add", provider="exa", fields={"api_key_env": "DATABASE_PASSWORD"})

    assert admin.served.search().json()["error"]["code"] == "WEB_PROVIDER_CREDENTIAL_MISSING"
    assert not sim.calls


def test_one_provider_cannot_be_given_the_secret_of_another(start, sim):
    admin, fields = start(tavily=[sim.tavily.add_key()]), {"api_key_env": "SIM_TAVILY_1"}
    assert admin.refused("keys/add", provider="exa", fields=fields).keys() == fields.keys()


@pytest.mark.parametrize(
    "variable", ["HTTPS_PROXY", "all_proxy", "DOUBAO_SEARCH_BASE_URL", "SEARCHPOOL_STATE_URL"]
)
def test_a_key_cannot_be_stored_as_a_setting(start, variable):
    fields = {"api_key_env": variable}
    problems = start().refused("keys/add", provider="exa", secret=PROXY, fields=fields)
    assert problems.keys() == fields.keys()


@pytest.mark.parametrize(
    ("provider", "setting", "address"),
    [("searxng", "base_url", with_password(PROXY)), ("exa", "mcp_url", f"{PROXY}/?key=marker")],
)
def test_the_hidden_part_of_an_address_stays_where_it_is(start, provider, setting, address):
    admin, path = start(**{provider: {setting: address}}), f"providers.{provider}.{setting}"
    shown = admin.get("settings")["values"][path]

    assert list(admin.refused("settings", changes={path: shown.replace(":9", ":10")})) == [path]
    assert path in admin.refused("settings", changes={"proxy": PROXY})["proxy"]
    admin.change({"proxy": PROXY, path: address})
