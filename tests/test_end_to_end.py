"""The installed command, from outside the checkout, against a real searx server."""

import ast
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
from tests.support.programs import free_port, missing, require, wait_for_port
from tests.support.sim import entry, write_home

ROOT = Path(__file__).parent.parent
# Taken before each test is cut off from the network, since pip needs the way to its index.
INSTALLING = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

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


def run(*command):
    done = subprocess.run(command, env=INSTALLING, capture_output=True, text=True)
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


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """The programs of a new virtual environment. Both installs share it, to fetch less."""
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder)
    return folder / ("Scripts" if os.name == "nt" else "bin")


def built_wheel(folder):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(_):
    require("git")
    if not (ROOT / ".git").exists():
        missing("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.fixture(params=[built_wheel, git_url])
def installed(request, searx, scripts, tmp_path):
    pip = sys.executable, "-m", "pip", "--python", scripts.parent, "--quiet"
    run(*pip, "install", "--no-compile", request.param(tmp_path))
    yield [scripts / "searchpool"]
    run(*pip, "uninstall", "--yes", "searchpool")


def test_a_real_server_answers_behind_a_spent_key_and_a_failing_one(
    installed, searx, sim, home, tmp_path
):
    def command(*arguments):
        outcome = searchpool(*arguments, command=installed, cwd=tmp_path, env={"PYTHONPATH": ""})
        assert outcome.code == 0, outcome.text
        return outcome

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
