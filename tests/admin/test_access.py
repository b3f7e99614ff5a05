import pytest

from searchpool.server import dashboard
from searchpool.server.admin import routes
from tests.support.gateway import bearer

CALLS = [(min(route.methods), route.path) for route in routes()]


def sign_in(served):
    code = dashboard.sign_in_url(served.url, served.admin_token).partition("#code=")[2]
    return code, served.http.post("/dashboard/sign-in", json={"code": code})


def test_every_route_needs_its_own_credential(start):
    admin = start()
    served, client = admin.served, admin.post("tokens/create", name="laptop")["token"]
    code, reply = sign_in(served)
    wrong = {"": [client, code, reply.json()["session"]], "/dashboard": [client, code]}
    for prefix, tokens in wrong.items():
        for method, path in CALLS:
            for headers in ({}, *map(bearer, tokens)):
                assert (
                    served.http.request(method, prefix + path, headers=headers).status_code == 401
                )


def test_a_link_signs_in_once(start):
    served = start().served
    code, reply = sign_in(served)
    session = bearer(reply.json()["session"])

    assert served.http.get("/dashboard/admin/status", headers=session).is_success
    for again in (code, reply.json()["session"], 7, None):
        assert served.http.post("/dashboard/sign-in", json={"code": again}).status_code == 401


def test_an_old_link_is_refused(start, monkeypatch):
    monkeypatch.setattr(dashboard, "CODE_SECONDS", -1)
    assert sign_in(start().served)[1].status_code == 401


def test_another_site_cannot_use_a_session(start):
    served = start().served
    headers = bearer(sign_in(served)[1].json()["session"]) | {"Origin": "https://example.com"}
    assert served.http.get("/dashboard/admin/status", headers=headers).status_code == 403


def test_a_token_is_shown_once_counted_and_revoked(start, sim):
    admin = start(exa=[sim.exa.add_key()], server={"require_token": True})
    token = admin.post("tokens/create", name="ci", monthly_budget=9)["token"]
    assert admin.served.search(headers=bearer(token)).is_success

    listed = admin.get("tokens")

    own, ci = listed["tokens"]
    assert own.keys() == {"name", "created_at", "used_this_month", "cost_this_month", "editable"}
    assert (ci["name"], ci["used_this_month"], listed["required"]) == ("ci", 1, True)
    assert ci.keys() == own.keys() | {"monthly_budget"}
    assert (own["editable"], ci["editable"]) == (False, True)
    admin.post("tokens/revoke", name="ci")
    assert admin.served.search(headers=bearer(token)).status_code == 401


@pytest.mark.parametrize(
    "body",
    [
        b"[]",
        b"{",
        b'{"id": 7, "name": [], "provider": {}, "changes": 3}',
        b'{"name": "ci", "monthly_budget": 100000000000}',
        b'{"name": "\\ud800"}',
        b'{"id": "\\ud800"}',
        b'{"changes": {"": 1, "a..b": 2}}',
        b'{"changes": {"server.host": "\\ud800"}}',
        b'{"changes": {"hedge.a": 1, "provider_priority": [null, [{}]]}}',
        b'{"changes": {"cooldown_ms": 1e999}}',
        b'{"provider": "exa", "secret": "k", "fields": {"remark": "\\ud800"}}',
        b'{"provider": "exa", "secret": "k", "fields": {"": null, "rpm": {}}}',
        b'{"changes": ' + b'{"a": ' * 900 + b"1" + b"}" * 901,
    ],
    ids=lambda body: body[:40].decode(),
)
def test_no_body_gives_a_server_error(start, body):
    client = start().served.admin
    for method, path in CALLS:
        if method == "POST":
            assert not client.post(path, content=body).is_server_error, path
