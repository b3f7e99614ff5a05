import sys

import pytest
from mcp import Client, StdioServerParameters

from searchpool.hosts import find_host
from searchpool.hosts.syntax import Document
from tests.hosts.files import save, text, tree

PLACES = {
    "claude-code": (".claude.json", "mcpServers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "opencode": (".config/opencode/opencode.json", "mcp"),
    "kimi": (".kimi-code/mcp.json", "mcpServers"),
    "hermes": (".hermes/config.yaml", "mcp_servers"),
}


def servers(user, host):
    file, table = PLACES[host]
    return Document.read(user / file, find_host(host).syntax).get(table)


async def search_as_a_host_would(entry, project, **shell):
    """From a project that has a module of our name, and with no more than the entry's variables."""
    save(project / "searchpool.py", "raise SystemExit('the project stood in for the package')")
    command = entry["command"]
    program, *arguments = command if isinstance(command, list) else [command, *entry["args"]]
    environment = shell | (entry.get("env") or entry["environment"])
    server = StdioServerParameters(command=program, args=arguments, env=environment, cwd=project)
    async with Client(server) as client:
        return await client.call_tool("web_search", {"query": "tides"})


@pytest.mark.parametrize("host", PLACES)
async def test_the_entry_starts_a_server_with_the_shells_key(
    host, command, set_up, sim, user, tmp_path, monkeypatch
):
    set_up()
    key = sim.tavily.add_key()
    monkeypatch.setenv("TAVILY_API_KEY", key.secret)
    command("connect", host, "--mcp-only", "--store-secrets")
    result = await search_as_a_host_would(servers(user, host)["searchpool"], tmp_path / "project")
    assert "tides: an introduction" in result.content[0].text
    assert [call.key for call in sim.searches] == [key]
    command("disconnect", host)
    assert tree(user) == {}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps settings and state apart")
async def test_the_platforms_own_folders_are_recorded_too(
    command, set_up, sim, user, tmp_path, monkeypatch
):
    monkeypatch.delenv("SEARCHPOOL_HOME")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    set_up(tmp_path / "settings/searchpool", tavily=[sim.tavily.add_key()])
    command("connect", "cursor")
    entry = servers(user, "cursor")["searchpool"]
    assert entry["env"]["XDG_CONFIG_HOME"] == str(tmp_path / "settings")
    await search_as_a_host_would(entry, tmp_path / "project")
    assert len(sim.tavily.searches) == 1
    assert (tmp_path / "state/searchpool/state.db").exists()


async def test_a_secret_kept_off_the_disk_must_come_from_the_host(
    command, set_up, sim, user, tmp_path, monkeypatch
):
    set_up()
    secret = sim.tavily.add_key().secret
    monkeypatch.setenv("TAVILY_API_KEY", secret)
    command("connect", "codex", "--no-store-secrets")
    entry = servers(user, "codex")["searchpool"]
    assert "TAVILY_API_KEY" in entry["env_vars"]
    without = await search_as_a_host_would(entry, tmp_path / "project")
    assert without.is_error
    assert "TAVILY_API_KEY" in without.content[0].text
    assert sim.calls == []
    assert not (
        await search_as_a_host_would(entry, tmp_path / "project", TAVILY_API_KEY=secret)
    ).is_error


@pytest.mark.parametrize(
    ("host", "variable", "file"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/opencode.json"),
    ],
)
def test_a_hosts_own_variable_moves_its_file(command, user, monkeypatch, host, variable, file):
    monkeypatch.setenv(variable, str(user / "moved"))
    command("connect", host, "--mcp-only")
    assert "searchpool" in text(user / "moved" / file)
    monkeypatch.delenv(variable)
    command("disconnect", host)
    assert tree(user) == {}


def test_the_shells_authorities_are_passed_on(command, user, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(user / "company.pem"))
    command("connect", "codex")
    assert servers(user, "codex")["searchpool"]["env"]["SSL_CERT_FILE"] == str(user / "company.pem")


def test_opencodes_commented_file_and_second_layout_are_used_where_found(command, user):
    file = save(user / ".config/opencode/opencode.jsonc", '// mine\n{"mcp": {"servers": {},},}')
    command("connect", "opencode", "--mcp-only")
    document = Document.read(file, find_host("opencode").syntax)
    assert document.get("mcp", "servers", "searchpool", "type") == "local"
    assert text(file).startswith("// mine\n")


def test_what_the_user_adds_to_our_entry_survives_another_connect(command, user):
    command("connect", "codex")
    file = user / ".codex/config.toml"
    save(file, text(file).replace("_sec = 30", "_sec = 99  # slow disk\nenabled = false"))
    edited = text(file)
    printed = command("connect", "codex")
    assert "already connected" in printed
    assert "switched off" in printed
    assert text(file) == edited


def test_an_http_entry_of_the_same_name_is_replaced_whole_and_comes_back(command, user):
    original = '{"mcpServers": {"searchpool": {"url": "http://127.0.0.1:9/mcp"}}}'
    file = save(user / ".claude.json", original)
    command("connect", "claude-code")
    assert "url" not in servers(user, "claude-code")["searchpool"]
    save(file, text(file).replace("{", '{"numStartups": 2, ', 1))
    command("disconnect", "claude-code")
    assert servers(user, "claude-code") == {"searchpool": {"url": "http://127.0.0.1:9/mcp"}}


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["connect", "claude"], "Did you mean claude-code?"),
        (["connect", "codex", "--provider", "exa"], "default_provider"),
        (["connect", "pi", "--provider", "cloudway"], "Did you mean cloudsway?"),
    ],
)
def test_a_wrong_call_changes_nothing(command, tmp_path, arguments, advice):
    before = tree(tmp_path)
    assert advice in command(*arguments, code=2)
    assert tree(tmp_path) == before


def test_disconnecting_can_be_previewed_and_repeated(command, user):
    command("connect", "cursor")
    assert "Would delete" in command("disconnect", "cursor", "--dry-run")
    assert "Deleted" in command("disconnect", "cursor")
    assert "not connected" in command("disconnect", "cursor")
