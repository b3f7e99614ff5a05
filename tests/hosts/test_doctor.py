import json

import pytest

from tests.hosts.files import save


@pytest.fixture
def findings(command):
    def doctor(code):
        checks = json.loads(command("doctor", "--json", code=code))["checks"]
        return [(c["level"], c["message"]) for c in checks if c["subject"] == "hosts"]

    return doctor


@pytest.fixture(autouse=True)
def pool(set_up, sim):
    set_up(exa=[sim.exa.add_key()])


def test_only_connected_hosts_are_checked(command, findings):
    assert findings(0) == []
    command("connect", "codex")
    assert findings(0) == [("ok", "Codex is connected.")]
    command("disconnect", "codex")
    assert findings(0) == []


def test_a_diagnostic_fails_the_check_and_hides_no_other_host(command, findings, user, monkeypatch):
    for host in "pi", "codex", "cursor":
        command("connect", host)
    save(user / ".pi/agent/settings.json", '{"packages": ["npm:pi-web-access"]}')
    monkeypatch.setenv("TAVILY_BASE_URL", "http://127.0.0.1:9")
    save(user / ".codex/config.toml", "[")
    levels, messages = zip(*findings(1), strict=True)
    assert levels == ("problem", "problem", "ok")
    assert messages[0].startswith("pi: TAVILY_BASE_URL")
    assert messages[1].startswith("codex: Cannot use")


def test_secrets_kept_off_the_disk_are_only_a_warning(command, findings, sim, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", sim.tavily.add_key().secret)
    command("connect", "cursor", "--no-store-secrets")
    [(level, message)] = findings(0)
    assert level == "warning"
    assert message.endswith("searchpool connect cursor --store-secrets")


def test_our_own_broken_settings_are_not_blamed_on_each_host(command, findings, home):
    command("connect", "pi")
    save(home / "config.toml", "[")
    assert findings(2) == []
