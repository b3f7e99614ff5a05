"""What `connect claude-code` writes, and what `doctor` finds."""

import json

import pytest

from searchpool.config.home import Home
from searchpool.hosts import Context, find_host
from searchpool.hosts.checks import check_host
from tests.hosts.files import save, text, tree

ALLOWED = {"permissions": {"allow": ["WebSearch", "WebFetch", "mcp__searchpool"]}}
GUARD = {"cc-plugin-sec-default@builtin": {"options": {"allowManagedModsOnly": True}}}


@pytest.fixture
def findings(home, user, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(user / ".claude/settings.json", json.dumps(ALLOWED))
    return lambda: list(check_host(find_host("claude-code"), Context(Home(home, home))))


def test_other_flags_replace_the_connection_and_doctor_knows_them(command, user, findings):
    save(user / ".claude.json", '{\r\n\t"numStartups": 3\r\n}')
    original, mod = tree(user), user / ".claude/skills/searchpool"
    for flags in ["--fetch"], [], ["--mcp-only"], ["--fetch"]:
        command("connect", "claude-code", *flags)
        assert findings() == []
        assert mod.exists() == (flags != ["--mcp-only"])
        if mod.exists():
            assert ('"fetch": true' in text(mod / "hooks/connection.js")) == bool(flags)
    (mod / "hooks/register.js").unlink()
    assert [found.fix for found in findings()] == ["Run: searchpool connect claude-code --fetch"]
    command("disconnect", "claude-code")
    assert tree(user) == original


@pytest.mark.parametrize(("version", "old"), [("2.1.286", True), ("2.1.1000", False)])
def test_a_version_without_mods(command, findings, monkeypatch, version, old):
    monkeypatch.setenv("STAND_IN_VERSION", version)
    assert ("loads no mods" in command("connect", "claude-code")) == old
    assert [found.certain for found in findings()] == [True] * old
    command("connect", "claude-code", "--mcp-only")
    assert findings() == []


@pytest.mark.parametrize(
    ("file", "settings", "words", "certain"),
    [
        (".claude/settings.json", {"disableAllHooks": True}, "disableAllHooks", True),
        (
            ".claude/settings.local.json",
            {"enabledPlugins": {"searchpool@skills-dir": False}},
            "enabledPlugins",
            True,
        ),
        ("managed/managed-settings.json", {"allowManagedHooksOnly": True}, "HooksOnly", True),
        ("managed/managed-settings.d/a.json", {"pluginConfigs": GUARD}, "ModsOnly", True),
        (".claude/settings.json", {"permissions": {"deny": ["WebSearch"]}}, "denies", False),
        (
            ".claude/settings.json",
            {"hooks": {"PreToolUse": [{"matcher": "Bash|WebSearch"}]}},
            "PreToolUse",
            False,
        ),
        (".claude/settings.json", {"hooks": {"PostToolUse": [{"matcher": "*"}]}}, "leaves", False),
        (".claude/settings.json", {"hooks": {"PermissionRequest": [{}]}}, "unless a rule", False),
        (".claude/settings.json", ["no object"], "Cannot use", False),
    ],
)
def test_a_setting_in_the_way(command, findings, tmp_path, file, settings, words, certain):
    save(tmp_path / file, json.dumps(settings))
    command("connect", "claude-code")
    [found] = findings()
    assert words in found.problem
    assert str(tmp_path / file) in found.problem
    assert found.certain == certain


def test_the_rule_that_is_missing_is_named(command, findings, user):
    save(user / ".claude/settings.json", '{"permissions": {"allow": ["WebSearch"]}}')
    command("connect", "claude-code", "--fetch")
    [found] = findings()
    assert 'add "WebFetch", "mcp__searchpool" to permissions.allow' in found.fix
    assert not found.certain
