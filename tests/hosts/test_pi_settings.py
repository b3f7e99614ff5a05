import json
import re
import socket
import subprocess
import sys

import pytest

from searchpool.config.home import Home
from searchpool.hosts import Context
from searchpool.hosts.checks import check_host
from searchpool.hosts.pi import Pi
from tests.hosts.files import save, text

USUAL, OLDER, XDG = ".pi/agent/web-search.json", ".pi/web-search.json", "xdg/pi/web-search.json"
PROXY = "http://127.0.0.1:9"


@pytest.fixture
def installed(user):
    def install(version="0.48.0", source="npm:pi-web-access"):
        save(user / ".pi/agent/settings.json", json.dumps({"packages": [source]}))
        if version:
            manifest = user / ".pi/agent/npm/node_modules/pi-web-access/package.json"
            save(manifest, json.dumps({"version": version}))

    return install


@pytest.fixture
def diagnostics(home):
    return lambda: " ".join(
        f"{t.problem} {t.fix}" for t in check_host(Pi(), Context(Home(home, home)))
    )


@pytest.mark.parametrize(
    ("variables", "existing", "used"),
    [
        ({}, [], USUAL),
        ({}, [OLDER], OLDER),
        ({}, [OLDER, USUAL], USUAL),
        ({"XDG_CONFIG_HOME": "xdg"}, [USUAL], XDG),
        ({"XDG_CONFIG_HOME": "xdg"}, [OLDER], OLDER),
        ({"PI_CODING_AGENT_DIR": "own", "XDG_CONFIG_HOME": "xdg"}, [OLDER], "own/web-search.json"),
    ],
)
def test_the_file_is_the_one_that_pi_reads(command, user, monkeypatch, variables, existing, used):
    for name, folder in variables.items():
        monkeypatch.setenv(name, str(user / folder))
    for file in existing:
        save(user / file, "{}")
    command("connect", "pi")
    assert [file for file in user.rglob("*.json") if "tavily" in text(file)] == [user / used]


def test_a_pin_is_a_path_prefix_that_a_plain_connect_takes_off(command, set_up, user):
    url = f"http://127.0.0.1:{set_up()}"
    assert "keys add cloudsway" in command("connect", "pi", "--provider", "CloudsWay")
    assert json.loads(text(user / USUAL))["tavilyBaseUrl"] == f"{url}/p/cloudsway"
    command("connect", "pi")
    assert json.loads(text(user / USUAL))["tavilyBaseUrl"] == url


@pytest.mark.parametrize(
    ("host", "url", "plain"),
    [("0.0.0.0", "127.0.0.1", None), ("::", "[::1]", None), ("192.0.2.1", "192.0.2.1", True)],
)
def test_the_address_follows_the_config(command, home, user, host, url, plain):
    save(home / "config.toml", f'[server]\nhost = "{host}"\n')
    command("connect", "pi")
    settings = json.loads(text(user / USUAL))
    assert settings["tavilyBaseUrl"] == f"http://{url}:8437"
    assert settings.get("allowHttpBaseUrls") == plain


def test_a_port_left_to_chance_is_refused(command, home):
    save(home / "config.toml", "[server]\nport = 0\n")
    assert "server.port" in command("connect", "pi", code=2)


def test_a_sound_connection_has_no_diagnostics(command, installed, diagnostics, set_up, sim):
    set_up(exa=[sim.exa.add_key()])
    installed()
    assert "Warning" not in command("connect", "pi", "--provider", "exa")
    assert diagnostics() == ""


@pytest.mark.parametrize(
    ("variable", "words"),
    [
        ("TAVILY_BASE_URL", "instead of to the pool"),
        ("TAVILY_API_KEY_1", "never starts the gateway"),
        ("TAVILY_API_KEY_20", "never starts the gateway"),
        ("EXA_API_KEY", "Only this shell has EXA_API_KEY"),
    ],
)
def test_a_variable_set_since_is_a_diagnostic(
    command, installed, diagnostics, monkeypatch, variable, words
):
    installed()
    command("connect", "pi")
    monkeypatch.setenv(variable, "SECRET")
    assert variable in diagnostics()
    assert words in diagnostics()
    assert "SECRET" not in diagnostics()


@pytest.mark.parametrize(
    ("version", "source", "words"),
    [
        ("0.30.9", "npm:pi-web-access", "0.31.0 or later"),
        (None, {"source": "npm:pi-web-access@0.21.0"}, "0.31.0 or later"),
        ("0.48.0", "npm:other", "pi install npm:pi-web-access"),
    ],
)
def test_a_package_that_is_missing_or_too_old_is_a_diagnostic(
    command, installed, version, source, words
):
    installed(version, source)
    assert words in command("connect", "pi")


@pytest.mark.parametrize(
    ("source", "folder"),
    [
        ("git:example.test/li/pi-web-access@felo", "git/example.test/li/pi-web-access"),
        ("https://example.test/li/pi-web-access", "git/example.test/li/pi-web-access"),
        ("npm:@li/pi-web-access@latest", "npm/node_modules/@li/pi-web-access"),
        ("../../forks/pi-web-access", "../../forks/pi-web-access"),
        ("~/forks/pi-web-access", "../../forks/pi-web-access"),
    ],
)
def test_an_old_fork_is_a_diagnostic_wherever_it_came_from(
    command, installed, user, source, folder
):
    installed("0.48.0", source)  # Left over from npm, and not the one in use.
    save(user / ".pi/agent" / folder / "package.json", '{"version": "0.21.0"}')
    assert "pi-web-access 0.21.0 cannot" in command("connect", "pi")


@pytest.mark.parametrize(
    ("variables", "own_proxy", "fix"),
    [
        ({"HTTP_PROXY": PROXY}, None, "NO_PROXY"),
        ({}, PROXY, "NO_PROXY"),
        ({"http_proxy": PROXY, "no_proxy": "localhost,127.0.0.0/8"}, None, "no_proxy"),
        ({"HTTP_PROXY": PROXY, "NO_PROXY": "localhost, 127.0.0.1"}, None, None),
        ({"NO_PROXY": "*"}, PROXY, None),
        ({"HTTPS_PROXY": PROXY}, None, None),
    ],
)
def test_a_proxy_between_pi_and_the_gateway_is_a_diagnostic(
    command, user, monkeypatch, variables, own_proxy, fix
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    save(user / ".pi/agent/settings.json", json.dumps({"httpProxy": own_proxy}))
    advice = re.findall(r"Add 127\.0\.0\.1 to (\w+)", command("connect", "pi"))
    assert advice == ([fix] if fix else [])


def test_the_port_is_a_diagnostic_only_in_a_strangers_hands(command, set_up, diagnostics, serve):
    port = set_up()
    with socket.create_server(("127.0.0.1", port)):
        assert f"Another program has port {port}" in command("connect", "pi")
    serve(port=port)
    assert "Another program" not in diagnostics()


@pytest.mark.parametrize(
    ("settings", "off"),
    [
        ({"webSearch": {"enabled": False}}, True),
        ({"tools": {"webSearch": {"enabled": False}}}, True),
        ({"tools": {"webSearch": {"enabled": True}}, "webSearch": {"enabled": False}}, False),
    ],
)
def test_a_tool_that_is_switched_off_is_a_diagnostic(command, user, settings, off):
    save(user / USUAL, json.dumps(settings))
    assert ("switched off" in command("connect", "pi")) == off


def test_a_port_changed_since_is_a_diagnostic_whose_fix_keeps_the_pin(
    command, set_up, diagnostics, home
):
    set_up()
    command("connect", "pi", "--provider", "exa")
    save(home / "config.toml", "[server]\nport = 9\n")
    assert "searchpool connect pi --provider exa" in diagnostics()


def test_comments_are_kept_though_pi_cannot_read_them(command, user):
    save(user / USUAL, "{} // mine")
    assert "only plain JSON" in command("connect", "pi")
    assert text(user / USUAL).endswith("// mine")


def test_connect_compiles_the_gateway_so_that_the_first_search_need_not(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(cache := tmp_path / "bytecode"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    subprocess.run([sys.executable, "-m", "searchpool", "connect", "pi"], check=True)
    compiled = {file.parent.name for file in cache.rglob("*.pyc")}
    assert {"uvicorn", "aiohttp", "starlette"} <= compiled
