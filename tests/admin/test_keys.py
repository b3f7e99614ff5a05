import pytest

from searchpool.providers import BUILT_IN
from tests.support.sim import entry


def test_a_key_added_while_serving_is_used_by_the_next_search(start, sim, home):
    admin, key = start(), sim.tavily.add_key()

    reply = admin.post(
        "keys/add", provider="tavily", secret=f" {key.secret}\n", fields={"id": "work", "rpm": 120}
    )

    assert reply["added"] == ["work"]
    assert reply["keys"][0].pop("key_revision")
    assert reply["keys"] == [
        {
            "id": "work",
            "provider": "tavily",
            "anonymous": False,
            "has_secret": True,
            "has_endpoint": False,
            "origin": "credentials",
            "variable": "TAVILY_API_KEY",
            "endpoint_variable": None,
            "fields": {"id": "work", "api_key_env": "TAVILY_API_KEY", "rpm": 120},
        }
    ]
    assert admin.served.search().json()["key_id"] == "work"
    assert len(key.searches) == 1
    assert key.secret not in (home / "config.toml").read_text()
    assert (home / "credentials.env").stat().st_mode & 0o777 == 0o600


def test_every_provider_can_be_added_tested_and_removed(start, sim):
    admin = start()
    for about in admin.get("catalog")["providers"]:
        name, values = about["name"], {}
        if about["takes_key"]:
            key = sim[name].add_key()
            values = {"secret": key.secret, "endpoint": key.endpoint}
        changes = {f"providers.{name}.base_url": sim[name].base_url}

        (key_id,) = admin.post("keys/add", provider=name, changes=changes, **values)["added"]

        assert admin.post("keys/test", id=key_id)["attempts"][0]["code"] == "OK", name
        assert admin.post("keys/remove", id=key_id)["removed"] == key_id
    assert {name for name in BUILT_IN if sim[name].searches} == set(BUILT_IN)


def test_a_blank_secret_is_kept_and_a_new_one_replaces_it(start, sim):
    old, new = sim.tavily.add_key(), sim.tavily.add_key()
    admin = start(tavily=[entry(old, id="团队/a", rpm=90)], cache_ttl_ms=0)

    admin.post("keys/update", id="团队/a", secret="", fields={"remark": "ours", "rpm": None})
    admin.served.search()
    admin.post("keys/update", id="团队/a", secret=new.secret)
    admin.served.search()

    assert (len(old.searches), len(new.searches)) == (1, 1)
    assert (admin.key("团队/a")["remark"], admin.key("团队/a")["rpm"]) == ("ours", 60)


def test_clearing_keeps_the_entry_and_removing_does_not(start, sim, home):
    first, second = sim.tavily.add_key(), sim.tavily.add_key()
    admin = start(tavily=[entry(first, id="a"), entry(second, id="b")])

    admin.post("keys/clear", id="a")
    keys = admin.post("keys/remove", id="b")["keys"]

    assert [(key["id"], key["has_secret"]) for key in keys] == [("a", False)]
    assert admin.key("a")["state"] == "missing"
    assert (home / "credentials.env").read_text().strip() == ""


def test_without_an_id_every_key_is_tested_once(start, sim):
    good, bad = sim.tavily.add_key(), sim.exa.add_key()
    unset = {"id": "unset", "api_key_env": "NOT_SET"}
    admin = start(tavily=[entry(good, id="good"), unset], exa=[entry(bad, id="bad")])
    bad.revoke()

    codes = {each["key_id"]: each["code"] for each in admin.post("keys/test")["attempts"]}

    assert codes == {"good": "OK", "bad": "BAD_KEY", "unset": "CREDENTIAL_MISSING"}
    assert len(good.searches) == 1


def test_a_failed_test_parks_the_key_and_a_reset_brings_it_back(start, sim):
    key = sim.exa.add_key()
    admin = start(exa=[entry(key, id="a"), entry(sim.exa.add_key(), id="b")])
    key.revoke()

    assert admin.post("keys/test", id="a")["attempts"][0]["code"] == "BAD_KEY"
    assert admin.key("a")["reason"] == "bad_key"
    assert admin.post("keys/reset", id="a") == {"reset": ["a"]}
    assert "reason" not in admin.key("a")
    assert admin.post("keys/reset") == {"reset": ["a", "b"]}


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"provider": "tavly", "secret": "k"}, "provider"),
        ({"provider": "tavily", "secret": "k", "fields": {"rpm": 0}}, "rpm"),
        ({"provider": "searxng"}, "providers.searxng.base_url"),
        ({"provider": "tavily", "secret": "k", "changes": {"hedge": "maybe"}}, "hedge"),
    ],
)
def test_a_wrong_key_is_refused_at_its_field_and_nothing_is_saved(start, files, body, field):
    admin = start()
    before = files()
    assert list(admin.refused("keys/add", **body)) == [field]
    assert files() == before


def test_an_unknown_id_gets_a_suggestion(start, sim):
    admin = start(tavily=[entry(sim.tavily.add_key(), id="work")])
    for action in ("update", "clear", "remove", "test", "reset"):
        reply = admin.served.admin.post(f"/admin/keys/{action}", json={"id": "wrok"})
        assert reply.is_client_error
        assert "Did you mean work?" in reply.json()["error"]["message"]
