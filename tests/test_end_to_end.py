"""The main jobs of the installed command, from outside the checkout, for each way to install it.

`scripts/test-on` also runs this file under Wine and on the lowest dependencies, so keep it short.
"""

import ast
import json
import os
import sqlite3
import subprocess
import sys
import sysconfig
import venv
from contextlib import closing
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.simulators import faults
from tests.support.cli import searchpool
from tests.support.gateway import AS_JSON, MCP_CALL, PATIENCE
from tests.support.programs import ONLINE, free_port, missing, require, wait_for_port
from tests.support.sim import entry, write_home
from tests.support.site import LOOPBACK

ROOT = Path(__file__).parent.parent
UVX = sys.executable, "-m", "uv", "tool", "run"
QUERY = "潮汐 tides"

# Debian's searx has no defaults to fall back on, so this is all that it insists on.
SEARX_SETTINGS = """
general: {debug: false, instance_name: docstrings}
search: {safe_search: 0, autocomplete: "", default_lang: en}
server:
  bind_address: 127.0.0.1
  secret_key: only-for-tests
  base_url: false
  image_proxy: false
  method: GET
ui:
  default_theme: simple
  static_path: /usr/share/python3-searx/static
  templates_path: /usr/share/python3-searx/templates
outgoing: {request_timeout: 30}
locales: {en: English}
doi_resolvers: {doi.org: "https://doi.org/"}
default_doi_resolver: doi.org
"""

pytestmark = pytest.mark.timeout(900)


def run(*command, **environ):
    done = subprocess.run(command, env=ONLINE | environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def index_docstrings(database):
    """A full-text index of the standard library's modules."""
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("CREATE VIRTUAL TABLE pages USING fts5(url, title, content)")
        for file in Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"):
            if text := ast.get_docstring(ast.parse(file.read_bytes())):
                url = f"https://docs.python.org/3/library/{file.stem}.html"
                db.execute("INSERT INTO pages VALUES (?, ?, ?)", (url, file.stem, text))


@pytest.fixture(scope="module")
def searx(tmp_path_factory):
    """The address of a searx whose only engine is offline."""
    program, port, folder = require("searx-run"), free_port(), tmp_path_factory.mktemp("searx")
    index_docstrings(folder / "pages.db")
    engine = {
        "name": "docstrings",
        "engine": "sqlite",
        "shortcut": "doc",
        "categories": "general",
        "timeout": 30,
        "database": str(folder / "pages.db"),
        "query_str": "SELECT url, title, content FROM pages WHERE pages MATCH :query ORDER BY rank",
    }
    settings = YAML().load(SEARX_SETTINGS)
    settings["server"]["port"], settings["engines"] = port, [engine]
    YAML().dump(settings, folder / "settings.yml")
    environ = {"PATH": os.defpath, "SEARX_SETTINGS_PATH": str(folder / "settings.yml")}
    with subprocess.Popen([program], env=environ, cwd=folder) as process:
        try:
            wait_for_port(port, process)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def this_python(_):
    return [Path(sysconfig.get_path("scripts")) / "searchpool"]


def wheel(folder):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT)
    venv.create(folder / "venv")
    pip = sys.executable, "-m", "pip", "--python", folder / "venv"
    run(*pip, "install", "--no-compile", *folder.glob("*.whl"))
    return [folder / "venv" / ("Scripts" if os.name == "nt" else "bin") / "searchpool"]


def uvx(folder):
    options = "--quiet", "--python", sys.executable, "--cache-dir", folder, "--from", git_url()
    run(*UVX, *options, "searchpool", "--version")
    return [*UVX, "--offline", *options, "searchpool"]


def pipx(folder):
    places = {f"PIPX_{name}": str(folder / name) for name in ("HOME", "BIN_DIR", "MAN_DIR")}
    options = "--backend=pip", "--pip-args=--no-compile"
    run(sys.executable, "-m", "pipx", "install", *options, git_url(), **places)
    return [folder / "BIN_DIR" / "searchpool"]


def git_url():
    """This installs the last commit, without the changes made since."""
    require("git")
    if not (ROOT / ".git").exists():
        missing("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


NEW_INSTALLS = [pytest.param(way, marks=pytest.mark.installs) for way in (wheel, uvx, pipx)]


@pytest.fixture(scope="module", params=[*NEW_INSTALLS, this_python])
def installed(request, tmp_path_factory):
    """The command line that starts searchpool."""
    return request.param(tmp_path_factory.mktemp("install"))


@pytest.fixture
def command(installed, tmp_path, monkeypatch):
    """Runs a command that must succeed, in a folder outside the checkout."""

    def succeed(*arguments, **options):
        outcome = searchpool(*arguments, command=installed, **options)
        assert outcome.code == 0, outcome.text
        return outcome

    monkeypatch.chdir(tmp_path)
    return succeed


@pytest.fixture
def key(sim, home):
    write_home(home, sim, tavily=[key := sim.tavily.add_key()], direct=LOOPBACK)
    return key


def test_search(command, key):
    result = command("search", QUERY, "--json").json
    assert result["sources"][0]["title"].startswith(QUERY)
    assert len(key.searches) == 1


def test_fetch(command, key, site):
    site.pages["/tides"] = f"<html><body><h1>{QUERY}</h1><p>High water is at <b>noon</b>.</p>"
    page = command("fetch", f"{site.url}/tides", "--provider", "direct").out
    assert f"# {QUERY}\n\nHigh water is at **noon**." in page


@pytest.mark.parametrize("source", ["queries.txt", "-"])
def test_batch(command, key, source):
    queries = f"{QUERY}\r\nharbours\r\n"
    Path("queries.txt").write_bytes(queries.encode())
    command("batch", source, "--output", "found.jsonl", stdin=queries)
    records = map(json.loads, Path("found.jsonl").read_bytes().splitlines())
    assert {record["query"] for record in records} == {QUERY, "harbours"}
    assert len(key.searches) == 2


def test_mcp(installed, key, tmp_path):
    assert search_over_stdio([*installed, "mcp"], tmp_path)["query"] == QUERY


def test_connect_writes_a_command_that_searches(command, key, tmp_path):
    command("connect", "cursor", env=dict.fromkeys(("HOME", "USERPROFILE"), str(tmp_path)))
    server = json.loads(Path(".cursor/mcp.json").read_bytes())["mcpServers"]["searchpool"]
    assert search_over_stdio([server["command"], *server["args"]], tmp_path)["query"] == QUERY


def search_over_stdio(command_line, folder):
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    search = {"name": "web_search", "arguments": {"query": QUERY}}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command_line, cwd=folder, **pipes) as server:
        for method, params in ("initialize", hello), ("tools/call", search):
            request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            server.stdin.write(json.dumps(request, ensure_ascii=False).encode() + b"\n")
            server.stdin.flush()
            reply = json.loads(server.stdout.readline())
    assert server.returncode == 0
    return reply["result"]["structuredContent"]


@pytest.mark.parametrize("workers", ["1", "2"])
def test_serve_and_stop(installed, command, key, serve, workers):
    served = serve("--workers", workers, command=installed)
    assert served.search(QUERY).json()["query"] == QUERY
    tool = served.http.post("/mcp", json=MCP_CALL, headers=AS_JSON).json()["result"]
    assert tool["structuredContent"]["sources"]
    assert 'route="/v1/search",status="200"' in served.http.get("/metrics").text
    assert served.url in command("stop").out
    assert served.process.wait(PATIENCE) == 0  # The supervisor waits for its workers.
    assert all(" INFO " in line for line in served.log().splitlines()), served.log()


@pytest.mark.parametrize("installed", NEW_INSTALLS, indirect=True)
def test_a_real_server_answers_behind_a_spent_key_and_a_failing_one(command, searx, sim, home):
    spent, failing = sim.tavily.add_key(), sim.exa.add_key()
    spent.spend()
    failing.fail(faults.server_error())
    write_home(home, sim, tavily=[entry(spent, id="spent")], exa=[entry(failing, id="failing")])
    command("keys", "add", "searxng", "--base-url", searx)

    result = command("search", "heap", "queue", "--json").json
    assert [(attempt["provider"], attempt["code"]) for attempt in result["attempts"]] == [
        ("tavily", "QUOTA_EXHAUSTED"),
        ("exa", "ERROR"),
        ("searxng", "OK"),
    ]
    assert result["sources"][0]["url"] == "https://docs.python.org/3/library/heapq.html"
    assert "priority queue" in result["sources"][0]["snippet"]

    page = command("search", "temporary", "files").out
    assert "https://docs.python.org/3/library/tempfile.html" in page
    assert "Skipped tavily, which is out of quota." in page
    assert len(spent.searches) == 1
    assert "Out of quota" in command("status").out
    assert "doctor" in command("--help").out
