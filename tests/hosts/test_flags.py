"""`connect --fetch` and `--mcp-only`, and the token of each connection."""

import json

import pytest

from searchpool.config.home import Home
from searchpool.config.own_tokens import own_tokens
from tests.hosts.files import tree
from tests.support.gateway import bearer
from tests.support.sim import write_home
from tests.support.site import LOOPBACK

WITH_TOKENS = ["dsh", "pi", "claude-code", "kimi", "hermes"]


@pytest.fixture
def token_of(home):
    return lambda host: bearer(own_tokens(Home(home, home)).by_name[host].secret)


@pytest.fixture
def listed(command):
    return lambda: [t["name"] for t in json.loads(command("tokens", "list", "--json"))["tokens"]]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["codex", "--fetch"], "has web_fetch without it"),
        (["pi", "--fetch"], "cannot be replaced"),
        (["dsh", "--mcp-only"], "cannot add an MCP server"),
        (["claude-code", "--fetch", "--mcp-only"], "one flag or the other"),
    ],
)
def test_a_flag_that_cannot_be_honoured_changes_nothing(command, tmp_path, arguments, advice):
    before = tree(tmp_path)
    assert advice in " ".join(command("connect", *arguments, code=2).split())
    assert tree(tmp_path) == before


@pytest.mark.parametrize("require_token", [False, True])
def test_only_a_host_connected_with_fetch_reads_from_the_gateways_machine(
    home, sim, site, gateway, command, token_of, require_token
):
    server = {"require_token": require_token}
    write_home(home, sim, doubao=[sim.doubao.add_key()], direct=LOOPBACK, server=server)
    site.pages["/"] = "Tides."
    http = gateway().http

    def read(name):
        return http.post("/v1/fetch", json={"urls": site.url}, headers=token_of(name)).text

    command("connect", "kimi")
    assert "direct_fetch" in read("kimi")
    assert "direct_fetch" in read("local")
    assert site.asked == []

    command("connect", "kimi", "--fetch")
    assert '"Tides."' in read("kimi")
    assert http.post("/admin/stop", headers=token_of("kimi")).status_code == 401
    command("connect", "kimi")
    assert "direct_fetch" in read("kimi")


@pytest.mark.parametrize("host", WITH_TOKENS)
def test_a_connection_has_a_listed_token_that_ends_with_it(
    sim, set_up, gateway, command, token_of, listed, host
):
    set_up(tavily=[sim.tavily.add_key()])
    served = gateway()
    command("connect", host)
    first = token_of(host)
    assert (served.search(headers=first).status_code, listed()) == (200, ["local", host])
    assert [
        row["name"] for row in served.admin.get("/admin/spending?by=client").json()["rows"]
    ] == [host]
    command("disconnect", host)
    assert (served.search(headers=first).status_code, listed()) == (401, ["local"])
    assert served.admin.get("/admin/requests").json()["requests"][0]["client"] == host
    command("connect", host)
    assert served.search(headers=first).status_code == 401
    assert served.search(headers=token_of(host)).is_success


def test_a_connection_without_the_gateway_has_no_token(set_up, command, listed):
    set_up()
    for arguments in ["codex"], ["opencode"], ["kimi"], ["kimi", "--mcp-only"]:
        command("connect", *arguments)
    assert listed() == ["local"]


def test_doctor_tells_of_a_revoked_token_and_connect_replaces_it(sim, set_up, command, listed):
    set_up(tavily=[sim.tavily.add_key()])
    command("connect", "hermes", "--fetch")
    command("tokens", "revoke", "hermes")
    found = " ".join(command("doctor", code=1).split())
    assert "token of Hermes was revoked. Run: searchpool connect hermes --fetch" in found
    command("connect", "hermes", "--fetch")
    assert listed() == ["local", "hermes"]


def test_deleting_the_admin_tokens_file_replaces_every_hosts_token(home, set_up, command, token_of):
    set_up()
    command("connect", "pi")
    before = token_of("pi"), token_of("local")
    (home / "admin-token.json").unlink()
    assert token_of("pi") not in before
    assert token_of("local") not in before
