import datetime
import json
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from searchpool.cli.app import run
from searchpool.config.files import write_atomically
from searchpool.config.home import Home
from searchpool.config.tokens import Tokens
from tests.config.file_clock import FileClock
from tests.simulators import faults
from tests.support.gateway import bearer, eventually, raw_request
from tests.support.sim import DEFAULT_ACCESS, entry, write_home


@pytest.fixture
def tokens(home):
    return Tokens(Home(home, home))


@pytest.fixture
def configure(sim, home):
    keys = [entry(sim.tavily.add_key(), rpm=10**6)]

    def write(**server):
        write_home(home, sim, tavily=keys, server=server)

    write(**DEFAULT_ACCESS)
    return write


@pytest.fixture
def file_clock(monkeypatch):
    return FileClock(monkeypatch)


class Clock:
    def __init__(self, moment):
        self.now = datetime.datetime.fromisoformat(moment).timestamp()

    def __call__(self):
        return self.now


def test_the_owners_token_is_shown_named_local_and_replaced_when_revoked(
    configure, gateway, capsys
):
    def show():
        assert run(["tokens", "show"]) == 0
        return capsys.readouterr().out.splitlines()[-1]

    first, served = show(), gateway()
    assert show() == first
    assert "`searchpool tokens show`" in served.search().json()["error"]["message"]
    assert served.search(headers=bearer(first)).is_success
    assert served.admin.get("/admin/requests").json()["requests"][0]["client"] == "local"
    assert served.http.post("/admin/stop", headers=bearer(first)).status_code == 401
    assert run(["tokens", "revoke", "local"]) == 0
    assert served.search(headers=bearer(first)).status_code == 401
    assert served.search(headers=bearer(show())).is_success


@pytest.mark.parametrize(
    "header", ["Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP"]
)
def test_a_request_through_a_proxy_always_needs_a_token(configure, gateway, header):
    configure(require_token=False)
    served = gateway()
    assert served.search().is_success
    assert served.search(headers={header: "192.0.2.7"}).status_code == 401


def test_our_own_tokens_are_checked_even_where_none_is_required(configure, gateway, tokens):
    configure(require_token=False)
    served, headers = gateway(), bearer(tokens.create("ci", monthly_budget=3))
    statuses = [served.search(headers=headers).status_code for _ in range(5)]
    assert statuses == [200, 200, 200, 429, 429]
    assert served.search(headers=bearer("sp-mistyped")).status_code == 401
    tokens.revoke("ci")
    refused = served.search(headers=headers)
    assert (refused.status_code, "token ci was revoked" in refused.text) == (401, True)
    newest = served.admin.get("/admin/requests").json()["requests"][0]
    assert (newest["client"], newest["status"]) == ("ci", 401)


def test_where_no_token_is_required_other_text_is_ignored_and_not_passed_on(
    sim, configure, gateway, caplog
):
    configure(require_token=False)
    caplog.set_level("INFO", "searchpool")
    assert gateway().search(headers=bearer("tvly-callers"), api_key="tvly-callers").is_success
    [call] = sim.tavily.searches
    assert "tvly-callers" not in f"{dict(call.headers)} {call.body} {caplog.text}"


@pytest.mark.parametrize(
    ("bound_to", "server"),
    [
        ("127.0.0.1", DEFAULT_ACCESS),
        ("127.0.0.1", {"allowed_hosts": ["search.example"]}),
        ("0.0.0.0", {}),
        ("::", {}),
        ("192.0.2.7", {}),
    ],
)
def test_whatever_spends_or_tells_needs_a_token(sim, configure, gateway, bound_to, server):
    configure(**server)
    http = gateway(bound_to).http
    for path in "/v1/search", "/search", "/extract", "/mcp":
        assert http.post(path, json={"query": "a"}).status_code == 401, path
    for path in "/search?q=a", "/?q=a", "/config", "/usage", "/metrics", "/openapi.json":
        assert http.get(path).status_code == 401, path
        assert http.get(path, headers=bearer("unknown")).status_code == 401, path
    assert http.get("/healthz").json() == {"status": "ok"}
    assert not sim.calls


def test_a_token_is_taken_from_either_header_the_body_or_the_path(configure, gateway, tokens):
    served, token = gateway(), tokens.create("laptop")
    assert served.search(headers={"Authorization": f"bearer  {token}"}).is_success
    assert served.search(headers={"X-API-Key": token}).is_success
    assert served.search(api_key=f"{token}\n", headers=bearer("placeholder")).is_success
    for prefix in f"/t/{token}", f"/t/{token}/p/tavily", f"/p/tavily/t/{token}":
        assert served.http.get(f"{prefix}/search?q=tides").is_success


def test_only_the_admin_token_administers(configure, gateway, tokens):
    served = gateway()
    headers = bearer(tokens.create("laptop"))
    assert served.search(headers=headers).is_success
    assert served.http.post("/admin/stop", headers=headers).status_code == 401
    assert served.search(headers=bearer(served.admin_token)).is_success


def test_revoking_and_settings_take_effect_at_the_next_request(configure, gateway, tokens):
    served, headers = gateway(), bearer(tokens.create("laptop"))
    assert served.search(headers=headers).is_success
    tokens.revoke("laptop")
    assert served.search(headers=headers).status_code == 401
    configure()
    assert served.search().is_success
    configure(allowed_hosts=["search.example"])
    assert served.search(headers={"Host": "search.example"}).status_code == 401


def test_deleting_the_admin_tokens_file_replaces_it(home, configure, gateway):
    served = gateway()
    (home / "admin-token.json").unlink()
    assert served.admin.post("/admin/stop").status_code == 401
    new = json.loads((home / "admin-token.json").read_text())
    assert served.http.post("/admin/stop", headers=bearer(new["token"])).is_success


def test_the_files_are_private_versioned_and_hold_no_client_token(home, configure, gateway, tokens):
    token = tokens.create("laptop")
    assert gateway().search(headers=bearer(token)).is_success
    for file in home / "tokens.json", home / "admin-token.json":
        assert json.loads(file.read_text())["version"] == 1
        assert sys.platform == "win32" or stat.S_IMODE(file.stat().st_mode) == 0o600
    assert not [file for file in home.glob("*.*") if token.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"{]}", "Mend the file"),
        (b'{"version": 2, "tokens": []}', "newer"),
        (b"caf\xe9 ", "not text in UTF-8"),
    ],
)
def test_an_unreadable_file_admits_only_the_owner_and_is_not_overwritten(
    configure, gateway, tokens, capsys, caplog, content, cause
):
    served, headers = gateway(), bearer(tokens.create("laptop"))
    assert served.search(headers=headers).is_success
    good = tokens.file.read_bytes()
    write_atomically(tokens.file, [content])
    assert served.search(headers=headers).status_code == 401
    assert served.search(headers=bearer(served.admin_token)).is_success
    assert caplog.text.count(cause) == 1
    assert run(["tokens", "create", "other"]) == 2
    assert cause in capsys.readouterr().err
    assert tokens.file.read_bytes() == content
    write_atomically(tokens.file, [good])
    assert served.search(headers=headers).is_success


def test_copying_a_file_over_itself_lets_nobody_in_or_out(
    home, configure, gateway, tokens, file_clock
):
    headers = bearer(tokens.create("laptop"))
    served = gateway()
    for file in home / "tokens.json", home / "config.toml", home / "credentials.env":
        whole = file.read_bytes()
        for part in b"", whole[: whole.find(b"\n") + 1], whole[:-9], whole:
            file.write_bytes(part)
            assert served.search().status_code == 401
            assert served.search(headers=headers, fresh=True).json()["provider"] == "tavily"


def test_a_token_file_counts_only_whole_or_settled(tokens, file_clock):
    secret = tokens.create("小王")
    assert tokens.find(secret)
    whole = tokens.file.read_bytes()
    for length in range(len(whole)):
        tokens.file.write_bytes(whole[:length])
        assert tokens.find(secret), length
    tokens.file.unlink()
    assert tokens.find(secret)
    file_clock.advance(3)
    assert not tokens.find(secret)


def test_a_token_has_no_cap_unless_one_is_set(configure, gateway, tokens):
    served, headers = gateway(), bearer(tokens.create("laptop"))
    assert all(served.search(headers=headers).is_success for _ in range(150))


def test_call_101_under_a_rate_of_100_names_the_cap_its_setting_and_the_reset(
    configure, gateway, tokens
):
    clock = Clock("2026-05-10T12:00:00Z")
    served, headers = gateway(clock=clock), bearer(tokens.create("laptop", rpm=100))
    for _ in range(100):
        assert served.search(headers=headers).is_success
        clock.now += 0.25
    refused = served.search(headers=headers)
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "35")
    for part in "laptop", "100 requests a minute", "tokens edit laptop --rpm", "in 35 s":
        assert part in refused.text
    assert served.search(headers=bearer(tokens.create("other", rpm=1))).is_success
    clock.now += 35
    assert served.search(headers=headers).is_success


def test_a_budget_counts_only_answers_and_resets_with_the_month(sim, configure, gateway, tokens):
    clock = Clock("2026-12-31T23:00:00Z")
    served, headers = gateway(clock=clock), bearer(tokens.create("laptop", monthly_budget=2))
    sim.tavily.fail(faults.bad_request(), times=1)
    statuses = [served.search(query, headers=headers).status_code for query in "abcd"]
    assert statuses == [400, 200, 200, 429]
    refused = served.http.post("/search", json={"query": "e"}, headers=headers)
    assert (refused.status_code, refused.headers["retry-after"]) == (432, "3600")
    for part in "2 requests a month", "tokens edit laptop --monthly-budget", "2027-01-01":
        assert part in refused.text
    clock.now += 3600
    assert served.search(headers=headers).is_success


def test_hanging_up_is_no_way_round_a_budget(sim, configure, gateway, tokens):
    served, token = gateway(), tokens.create("laptop", monthly_budget=1)
    sim.tavily.fail(faults.stall(), times=1)
    with raw_request(served, [f"GET /t/{token}/search?q=tides HTTP/1.1"]):
        [call] = eventually(lambda: sim.tavily.searches)
    eventually(lambda: call.hung_up and not served.service.in_flight)
    assert served.search(headers=bearer(token)).status_code == 429


def test_a_refusal_is_logged_with_its_caller_and_without_the_token(configure, gateway, caplog):
    caplog.set_level("INFO", "searchpool")
    gateway().http.get("/t/sp-mistyped/search?q=tides")
    [line] = [record.message for record in caplog.records if record.name.startswith("searchpool")]
    assert line.startswith("Refused 127.0.0.1 with 401.")
    assert "mistyped" not in line


@pytest.mark.parametrize("cap", ["rpm", "monthly_budget"])
def test_a_cap_out_of_range_is_a_400_over_the_admin_api(configure, gateway, cap):
    admin = gateway().admin
    for value in 0, 10**9 + 1:
        assert admin.post("/admin/tokens/create", json={"name": "a", cap: value}).status_code == 400


@pytest.mark.parametrize("cap", ["rpm", "monthly_budget"])
def test_two_gateways_share_a_cap(configure, gateway, tokens, cap):
    clock = Clock("2026-05-10T12:00:00Z")
    pair = gateway(clock=clock), gateway(clock=clock)
    headers = bearer(tokens.create("team", **{cap: 10}))
    with ThreadPoolExecutor(8) as threads:
        replies = threads.map(lambda n: pair[n % 2].search(f"q{n}", headers=headers), range(30))
    assert sorted(reply.status_code for reply in replies) == [200] * 10 + [429] * 20


def test_the_commands_create_list_and_revoke(configure, gateway, capsys):
    def listed():
        assert run(["tokens", "list", "--json"]) == 0
        every = json.loads(capsys.readouterr().out)["tokens"]
        return [token for token in every if token["name"] != "local"]

    assert run(["tokens", "create", "小王", "--monthly-budget", "1000"]) == 0
    token = capsys.readouterr().out.strip()
    assert gateway().search(headers=bearer(token)).is_success
    assert set(listed()[0]) == {
        "name",
        "created_at",
        "monthly_budget",
        "used_this_month",
        "cost_this_month",
    }
    eventually(lambda: listed()[0]["used_this_month"] == 1)
    assert run(["tokens", "list"]) == 0
    assert "1 of 1,000" in capsys.readouterr().out
    assert run(["tokens", "revoke", "小王"]) == 0
    assert capsys.readouterr().out == "Revoked 小王.\n"
    assert listed() == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["create", "laptop"], "exists"),
        (["create", "local"], "tokens show"),
        (["create", "two words"], "letters"),
        (["create", "other", "--rpm", "0"], "--rpm"),
        (["create", "other", "--rpm", "9" * 400], "rpm"),
        (["revoke", "lapto"], "Did you mean laptop?"),
    ],
)
def test_a_wrong_call_changes_nothing(configure, tokens, capsys, arguments, cause):
    tokens.create("laptop")
    before = tokens.all()
    assert run(["tokens", *arguments]) == 2
    assert cause in capsys.readouterr().err
    assert tokens.all() == before


def test_creating_a_token_where_none_is_required_says_so(configure, capsys):
    configure()
    assert run(["tokens", "create", "laptop"]) == 0
    assert "require_token" in capsys.readouterr().err
