"""The manual's recipes, with a real MediaWiki, the official MCP SDK's servers and a package."""

import json
import os
import subprocess
import sys
import sysconfig
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import uvicorn
from mcp.server import MCPServer

from searchpool import SyncSearchPool, plugins
from tests.support.gateway import end, eventually
from tests.support.programs import free_port, missing, require, wait_for_port
from tests.support.sim import write_home

MEDIAWIKI = Path("/usr/share/mediawiki")


def search(query="leave", **options):
    with SyncSearchPool() as pool:
        return pool.search(query, **options)


def test_elasticsearch(home, sim, service, recipe):
    """The service only imitates Elasticsearch's documented request and reply."""
    source = {"url": "https://docs.corp.example/leave", "title": "Leave"}
    hit = {"_score": 1.5, "_source": source, "highlight": {"body": ["<em>Leave</em> is", "paid"]}}
    service.answer = lambda _: (200, {"took": 1, "hits": {"total": {"value": 1}, "hits": [hit]}})
    write_home(home, sim, own=recipe("docs", service.url))
    assert search().sources[0].to_dict() == source | {"snippet": "Leave is … paid", "score": 1.5}
    match = {"multi_match": {"query": "leave", "fields": ["title", "body"]}}
    body = {"size": 5, "query": match, "highlight": {"fields": {"body": {}}}}
    assert service.calls == [("/pages/_search", body)]


def test_mediawiki(home, sim, recipe, tmp_path):
    if not MEDIAWIKI.exists():
        missing("mediawiki is not installed")
    php, port, settings = require("php"), free_port(), tmp_path / "LocalSettings.php"
    url, env = f"http://127.0.0.1:{port}", os.environ | {"MW_CONFIG_FILE": str(settings)}

    def run(script, *arguments, **options):
        command = php, MEDIAWIKI / "maintenance" / script, *arguments
        subprocess.run(command, check=True, capture_output=True, env=env, **options)

    places = f"--dbpath={tmp_path}", f"--confpath={tmp_path}", f"--server={url}", "--scriptpath="
    run("install.php", "--dbtype=sqlite", *places, "--pass=made-up-password", "Wiki", "Admin")
    run("edit.php", "Holidays", input=b'Staff get "25 days" of leave & more.')
    server = subprocess.Popen(
        [php, "-S", f"127.0.0.1:{port}", "-t", MEDIAWIKI], env=env, stderr=subprocess.DEVNULL
    )
    try:
        wait_for_port(port, server)
        write_home(home, sim, own=recipe("mediawiki", url))
        [source] = search().sources
        assert search("zebu").sources == ()
    finally:
        end(server)
    assert (source.title, source.snippet) == ("Holidays", 'Staff get "25 days" of leave & more.')
    assert (source.url, bool(source.published_at)) == (f"{url}/index.php?curid=2", True)


@contextmanager
def serving(server, port, **options):
    config = uvicorn.Config(server.streamable_http_app(**options), port=port, log_level="critical")
    running = uvicorn.Server(config)
    (thread := threading.Thread(target=running.run, daemon=True)).start()
    eventually(lambda: running.started)
    try:
        yield
    finally:
        running.should_exit = True
        thread.join()


def handbook():
    server = MCPServer("handbook", log_level="CRITICAL")

    @server.tool(name="search")
    def find(query: str, limit: int) -> list[dict[str, str]]:
        return [{"url": f"https://handbook.example/{n}", "title": query} for n in range(limit)]

    @server.tool(structured_output=False)
    def web_search_prime(search_query: str) -> str:
        return json.dumps(json.dumps([{"link": "https://example.org/", "content": search_query}]))

    return server


@pytest.mark.parametrize("options", [{}, {"stateless_http": True, "json_response": True}])
def test_an_mcp_server_also_after_its_restart(home, sim, recipe, options):
    port, queries = free_port(), [f"leave {n}" for n in range(6)]
    write_home(home, sim, own=recipe("handbook", f"http://127.0.0.1:{port}"))
    with SyncSearchPool() as pool:
        for _ in "first", "restarted":
            with serving(handbook(), port, **options):
                outcomes = list(pool.search_many(queries, max_results=2, fresh=True))
            assert sorted(o.result.sources[1].title for o in outcomes) == queries


def test_zhipus_plan(home, sim, recipe):
    port = free_port()
    write_home(home, sim, own=recipe("zhipu-plan", f"http://127.0.0.1:{port}"))
    with serving(handbook(), port, streamable_http_path="/api/mcp/web_search_prime/mcp"):
        assert search("潮汐").sources[0].snippet == "潮汐"


def test_a_second_searxng(home, sim, recipe):
    write_home(home, sim, searxng={}, own=recipe("searx2", sim.searxng.settings["base_url"]))
    assert search(provider="all").sources[0].providers == ("searxng", "searx2")


def test_the_checker_passes_the_manuals_plugin_and_finds_faults(service, examples):
    exec(examples("python")[0], module := {})
    plugins.check(module["Acme"], service.url, key=service.secret)

    class Careless(module["Acme"]):
        def hits(self, data):
            return [plugins.Hit(item["name"]) for item in data["data"]["items"]]

    with pytest.raises(AssertionError, match="url is no http"):
        plugins.check(Careless, service.url, key=service.secret)


def test_an_installed_plugin_loads_only_if_named_and_a_broken_one_harms_no_other(
    home, sim, service, examples, tmp_path
):
    (package := tmp_path / "package").mkdir()
    [entry_point] = [block for block in examples("toml") if "entry-points" in block]
    (package / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
        '[tool.hatch.build]\ninclude = ["*.py"]\n[project]\nname = "acme-search"\nversion = "1"\n'
        f'{entry_point}faulty = "faulty:Faulty"\n'
    )
    (package / "acme_search.py").write_text(examples("python")[0])
    (package / "faulty.py").write_text(
        "print('loaded', file=__import__('sys').stderr); import gone"
    )
    # A new environment, which sees searchpool and its libraries through a path file.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    python = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"
    libraries = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "env"}))
    (libraries / "outer.pth").write_text(
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    )
    install = "-m", "pip", "install", "-q", "--no-index", "--no-build-isolation", package
    subprocess.run([python, *install], check=True)

    def run(*arguments, **options):
        command = python, "-m", "searchpool", *arguments
        return subprocess.run(command, capture_output=True, text=True, **options)

    write_home(home, sim)
    added = run("keys", "add", "acme", "--base-url", service.url, input=service.secret)
    assert (added.returncode, "loaded" in added.stderr) == (0, False)
    assert "loaded" not in run("search", "leave", "--provider", "faulty").stderr
    with (home / "config.toml").open("a") as config:
        config.write("\n[providers.faulty]\nits_own_setting = 1\n")
    assert json.loads(run("search", "leave", "--json").stdout)["provider"] == "acme"
    assert "The plugin faulty cannot be loaded (ModuleNotFoundError" in " ".join(
        run("status").stdout.split()
    )
