"""What each release stored opens whole. `write_home.py` made the files."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import httpx
import pytest

from searchpool.cli.app import run
from searchpool.config.home import Home
from searchpool.hosts import Context, find_host
from searchpool.hosts.checks import check_host
from searchpool.providers.base import HttpReply
from searchpool.transport import Transport
from tests.release.write_home import PAGE, RECORDED
from tests.support.gateway import PATIENCE, bearer
from tests.support.programs import free_port
from tests.support.sim import write_home

HOMES = Path(__file__).parent / "homes"
FIRST, SECOND, THIRD = "0.1.0", "a9af7aa", "0.2.0"
LATER = SECOND, THIRD


def only(*releases):
    return pytest.mark.parametrize("release", releases, indirect=True)


@pytest.fixture(params=[FIRST, *LATER])
def release(request):
    return request.param


@pytest.fixture
def facts(release):
    return json.loads((HOMES / release / "facts.json").read_text())


@pytest.fixture(autouse=True)
def user(release, tmp_path, monkeypatch):
    """The user's own folder, beside the home."""
    shutil.copytree(HOMES / release, tmp_path, dirs_exist_ok=True)
    here = {"@FOLDER@": str(tmp_path), "@PYTHON@": sys.executable, "18437": str(free_port())}
    for file in tmp_path.glob("*/**/*"):
        if file.suffix in (".json", ".toml", ".js"):
            file.write_text(re.sub("|".join(here), lambda found: here[found[0]], file.read_text()))
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    folders = "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "KIMI_CODE_HOME", "HERMES_HOME"
    for name in *folders, "SSL_CERT_FILE", "SSL_CERT_DIR":
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "user"


class Vendor(Transport):
    """Stands in for the transport, since the addresses in the settings lead nowhere now."""

    async def send(self, request, **_):
        refusals = {"Bearer made-up-1": 401, "Bearer made-up-2": 432}
        if status := refusals.get(request.headers.get("Authorization")):
            return HttpReply(status, {}, b'{"detail": {"error": "As before."}}')
        return HttpReply(200, {}, b'{"results": [{"url": "https://example.org/"}]}')


def load_redis(client, release, facts):
    """Redis keeps its own time, so every time in the data is moved on by whole hours."""
    hours = int(time.time() - facts["written_at"]) // 3600
    text = (HOMES / release / "redis.json").read_text()
    for start, per_hour in (
        (r"(?<=[ \"])1798\d{12}\b", 3600 * 10**6),
        (r"(?<=[ \":])1798\d{6}\b", 3600),
        (r"(?<=\")2997\d{4}\b", 60),
        (r"(?<=:)499\d{3}\b", 1),
    ):
        text = re.sub(start, lambda old, step=per_hour: str(int(old[0]) + hours * step), text)
    year, month, *_ = time.gmtime()
    text = re.sub("(spent|spending):2026-12", rf"\1:{year}-{month:02}", text)
    for name, value in json.loads(text.replace("tokens:2026-12", f"tokens:{year}-{month}")).items():
        if name.endswith(":feed"):
            client.zadd(name, value)
        elif isinstance(value, list):
            client.rpush(name, *value)
        elif isinstance(value, dict):
            client.hset(name, mapping=value)
        else:
            client.set(name, value)


@pytest.fixture
def served(home, gateway, facts):
    """A gateway at the moment when the home was written."""
    return lambda: gateway(transport=Vendor(), clock=lambda: facts["written_at"])


@pytest.mark.parametrize(
    ("release", "store", "exa_calls", "usual_ms"),
    [
        (FIRST, "sqlite", 4, 10),
        (FIRST, "redis", 1, 2),
        (SECOND, "sqlite", 9, 10),
        (SECOND, "redis", 1, 2),
        (THIRD, "sqlite", 9, 20),
        (THIRD, "redis", 1, 6),
    ],
    indirect=["release"],
)
def test_the_state_and_the_tokens(
    release, facts, home, served, request, monkeypatch, caplog, store, exa_calls, usual_ms
):
    if store == "redis":
        redis = request.getfixturevalue("redis_server")
        load_redis(redis.client, release, facts)
        monkeypatch.setenv("SEARCHPOOL_STATE_URL", redis.url)
    admin_token = json.loads((home / "admin-token.json").read_text())["token"]
    served = served()
    assert served.admin_token == admin_token

    def admin(path):
        return served.admin.get(f"/admin/{path}").json()

    status = admin("status")
    tavily, exa, *_ = status["providers"]
    revoked, spent, good = tavily["keys"]
    # Whether the free searches last depends on the day of the month.
    warnings = [each for each in status["warnings"] if not each.startswith("Free searches")]
    assert (status["store"], warnings) == (store, [])
    assert (revoked["reason"], revoked["message"][:22]) == ("bad_key", "HTTP 401: Unauthorized")
    assert (spent["reason"], spent["usage_problem"][:28]) == (
        "quota",
        "USAGE_QUERY_FAILED: HTTP 500",
    )
    assert (good["credits_this_month"], good["quota"]["left"]) == (6, 2)
    searches, pages = min(exa_calls, 7), max(exa_calls - 7, 0)
    credits, dollars = round(searches + pages / 7, 6), round(0.007 * searches + 0.001 * pages, 3)
    assert round(exa["keys"][0]["dollars_this_month"], 3) == dollars
    assert exa["quota"]["left"] == pytest.approx(100 - credits)
    assert tavily["usual_ms"] == usual_ms
    assert sum(admin("history")["searches"]["answered"]) == 3 + searches
    *own, token = (each for each in admin("tokens")["tokens"] if each["name"] != "bot")
    connected = ["pi"] if release == FIRST else ["pi", "claude-code", "kimi", "hermes"]
    assert {each["name"] for each in own} == {"local", *connected}
    assert token.items() >= {"rpm": 30, "monthly_budget": 3, "used_this_month": 2}.items()

    last, refused = (served.search(query, headers=bearer(facts["token"])) for query in "ab")
    assert last.json()["key_id"] == "good"
    assert "3 requests a month" in refused.text
    assert admin("status")["providers"][0]["keys"][2]["reason"] == "allowance"
    assert not caplog.records

    def spending(by):
        rows = admin(f"spending?by={by}")["rows"]
        return {row["name"]: (row["requests"], row["credits"], row["cost"]) for row in rows}

    if release == FIRST:
        assert spending("key")["good"] == (1, {"tavily": 8}, {"USD": 0.064})
        assert spending("provider")["exa"] == (0, {"exa": exa_calls}, {"USD": dollars})
        assert spending("client")[token["name"]] == (3, {"tavily": 2}, {"USD": 0.016})
        assert spending("client")["(unattributed)"][1] == {"tavily": 6, "exa": exa_calls}
    else:
        assert spending("key")["good"] == (4, {"tavily": 8}, {"USD": 0.064})
        assert spending("provider")["exa"] == (exa_calls, {"exa": credits}, {"USD": dollars})
        assert spending("client")[token["name"]] == (3, {"tavily": 6}, {"USD": 0.048})
        assert spending("client")["cli"][1] == {"tavily": 2, "exa": credits}
        assert "(unattributed)" not in spending("client")


@only(THIRD)
def test_the_rules_the_own_provider_and_the_days_use(served, facts):
    admin = served().admin
    [bot] = (each for each in admin.get("/admin/tokens").json()["tokens"] if each["name"] == "bot")
    rules = bot["providers"], bot["blocked_domains"], bot["monthly_cost"]
    assert rules == (["exa"], ["forum.example.org"], {"USD": 5})
    assert admin.get("/admin/status").json()["providers"][-1]["name"] == "wiki"
    rows = admin.get("/admin/spending?by=key&day=today").json()["rows"]
    assert {row["name"]: row["credits"] for row in rows}["good"] == {"tavily": 6}


@only(*LATER)
def test_the_activity(served):
    rows = served().admin.get("/admin/requests").json()["requests"]
    refused, reused, *_, recovered = rows
    assert len(rows) == 14
    assert (refused["outcome"], refused["message"][:19]) == ("failed", "brave is not set up")
    assert (reused["outcome"], reused["client"]) == ("cached", "cli")
    assert [each["code"] for each in recovered["attempts"]] == ["BAD_KEY", "QUOTA_EXHAUSTED", "OK"]
    assert [row["client"] for row in rows].count("laptop") == 2


@only(*LATER)
def test_the_cache(served, facts):
    served, headers = served(), bearer(facts["token"])
    domains = ["example.org", "example.com"]
    found = served.search("neap", provider="exa", include_domains=domains, headers=headers).json()
    assert (found["cached"], found["sources"][0]["title"]) == (True, "neap: an introduction")


@only(*LATER)
@pytest.mark.parametrize("flags", [["--cache-only"], []])
def test_a_recording_replays_and_is_not_paid_for_again(user, capsys, flags):
    before = (user / "run.db").read_bytes()
    results = []
    for request in RECORDED:
        cache = "--cache", str(user / "run.db"), *flags
        assert run([*request, "--provider", "exa", "--json", *cache]) == 0
        results.append(json.loads(capsys.readouterr().out))
    dated, filtered, [page] = *results[:2], results[2]["pages"]
    assert dated["sources"][0]["title"] == "stock price today: an introduction"
    assert filtered["sources"][0]["title"] == "neap: an introduction"
    assert f"This is the text of {PAGE}" in page["content"]
    assert (dated["cached"], filtered["cached"], page["cached"]) == (True, True, True)
    assert not flags or (user / "run.db").read_bytes() == before


def test_a_batch_resumes_and_pays_for_nothing_again(home, user, sim):
    write_home(home, sim, exa=[sim.exa.add_key()])
    results = user / "queries.results.jsonl"
    before = results.read_bytes()
    assert run(["batch", str(user / "queries.txt"), "--provider", "exa"]) == 0
    assert (results.read_bytes(), sim.calls) == (before, [])


@only(FIRST)
@pytest.mark.parametrize("flags", [None, [], ["--fetch"], ["--mcp-only"]])
def test_what_connect_wrote_stands_and_is_undone_to_the_byte(home, user, facts, capsys, flags):
    assert run(["connect", "pi", "--dry-run"]) == 0
    assert "is already connected" in capsys.readouterr().out
    found = list(check_host(find_host("claude-code"), Context(Home(home, home))))
    assert not any(diagnostic.certain for diagnostic in found)
    if flags is not None:
        assert run(["connect", "claude-code", *flags]) == 0
        assert "alwaysLoad" in (user / ".claude.json").read_text()
    for host in "claude-code", "pi":
        assert run(["disconnect", host]) == 0
    assert not (user / ".claude").exists()
    assert_as_before(user, facts)
    assert "PROXY" not in (home / "credentials.env").read_text()


@only(*LATER)
@pytest.mark.parametrize("again", [False, True])
def test_every_connection_is_undone_to_the_byte(user, facts, again):
    for host in "claude-code", "kimi", "hermes", "pi":
        assert not again or run(["connect", host]) == 0
        assert run(["disconnect", host]) == 0
    assert not (user / ".claude").exists()
    assert not (user / ".hermes/plugins").exists()
    assert_as_before(user, facts)


def assert_as_before(user, facts):
    originals = facts["users_files"]
    assert {name: (user / name).read_text() for name in originals} == originals


def test_the_command_in_pis_settings_starts_a_gateway_that_knows_its_token(
    home, user, stop_gateways
):
    settings = json.loads((user / ".pi/agent/web-search.json").read_text())
    command = shlex.split(settings["tavilyApiKey"].removeprefix("!"))
    headers = bearer(subprocess.check_output(command, text=True).strip())
    url = f"{settings['tavilyBaseUrl']}/config"
    assert httpx.get(url, headers=headers, trust_env=False, timeout=PATIENCE).is_success
    assert run(["disconnect", "pi"]) == 0
    assert "token pi was revoked" in httpx.get(url, headers=headers, trust_env=False).text


@only(*LATER)
@pytest.mark.parametrize("command", [["disconnect", "kimi"], ["tokens", "revoke", "kimi"]])
def test_the_token_in_kimis_settings_works_until_it_is_ended(user, served, command):
    services = tomllib.loads((user / ".kimi-code/config.toml").read_text())["services"]
    served, headers = served(), bearer(services["moonshot_fetch"]["api_key"])
    assert served.service.tokens.find(services["moonshot_fetch"]["api_key"]).fetch
    assert served.search(headers=headers).is_success
    assert run(command) == 0
    assert served.search(headers=headers).status_code == 401
    assert run(["connect", "kimi", "--fetch"]) == 0
    assert served.search(headers=headers).status_code == 401


@only(*LATER)
def test_the_command_of_hermes_plugin_gives_its_own_token(user, served, stop_gateways):
    settings = json.loads((user / ".hermes/plugins/searchpool/settings.json").read_text())
    token = json.loads(subprocess.check_output(settings["command"]))["token"]
    found = served().service.tokens.find(token)
    assert (found.token.name, found.fetch, found.revoked) == ("hermes", True, False)
