"""Use the installed searchpool as its users do, and keep what it stored, for later releases' tests.

    python -m tests.release.write_home tests/release/homes/NAME

Run it with each release. Needs Redis. This machine's paths are kept as
placeholders, which the tests fill in.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from searchpool.config.home import Home
from searchpool.launcher import ensure_running
from tests.simulators import Simulator, faults
from tests.support.cli import searchpool
from tests.support.redis import RedisServer
from tests.support.sim import entry, write_home

STAND_INS = Path(__file__).parents[1] / "support/bin"
QUERIES = """\
tide tables
青岛潮汐表
{"id": "q3", "query": "moon", "max_results": 1, "include_domains": ["example.org"]}
"""
USERS_FILES = {
    ".claude.json": '{\n  "theme": "dark"\n}\n',
    ".pi/agent/web-search.json": '{"provider": "brave"}\n',
    ".kimi-code/config.toml": 'default_model = "k2"\n',
    ".hermes/config.yaml": "model: any\n",
}
WIKI = {
    "kind": "json",
    "base_url": "http://127.0.0.1:9/find",
    "domains": ["wiki.corp.example"],
    "request": {"q": "{query}"},
    "results": "items",
}
RULES = "--provider", "exa", "--block-domain", "forum.example.org", "--monthly-cost", "USD=5"
PAGE = "https://example.org/tides"
RECORDED = (
    ("search", "stock price today"),
    ("search", "neap", "--include-domain", "example.org", "--include-domain", "example.com"),
    ("fetch", PAGE),
)


def run(*arguments, **options):
    outcome = searchpool(*arguments, **options)
    assert outcome.code == 0, outcome.text
    return outcome.out.strip()


def use(home, token, **variables):
    """Leaves one key refused, one spent, one part way through its allowance, and a token used."""
    env = os.environ | variables
    run("search", "first", env=env)
    run("search", "second", "--provider", "exa", env=env)
    run("status", "--refresh", env=env)
    url = ensure_running(Home(home, home), environ=env).url
    for query in "third", "fourth":
        build_opener(ProxyHandler({})).open(Request(f"{url}/t/{token}/search?q={query}")).close()
    run("stop")


def main(target):
    with tempfile.TemporaryDirectory() as folder, Simulator() as sim, RedisServer() as redis:
        home, user = Path(folder, "home"), Path(folder, "user")
        os.environ.clear()
        os.environ.update(HOME=str(user), SEARCHPOOL_HOME=str(home), PATH=str(STAND_INS))
        revoked, spent, good = (sim.tavily.add_key(f"made-up-{n}", credits=1000) for n in "123")
        revoked.revoke()
        spent.fail(faults.spent())
        spent.fail(faults.server_error(), on="usage")
        keys = [entry(revoked, id="revoked"), entry(spent, id="spent")]
        keys.append(entry(good, id="good", account="team", monthly_allowance=8))
        exa = [entry(sim.exa.add_key("made-up-4"), id="exa", monthly_allowance=100)]
        server = {"port": 18437, "require_token": True}
        settings = {"hedge": False, "server": server, "blocked_domains": ["spam.example.net"]}
        write_home(home, sim, tavily=keys, exa=exa, own={"wiki": WIKI}, **settings)
        run("tokens", "create", "bot", *RULES)
        token = run("tokens", "create", "laptop", "--rpm", "30", "--monthly-budget", "3")
        use(home, token)
        (home / "cache.db").unlink()  # Or it would answer for the vendors.
        use(home, token, SEARCHPOOL_STATE_URL=redis.url)

        for name, text in (USERS_FILES | {"queries.txt": QUERIES}).items():
            (user / name).parent.mkdir(parents=True, exist_ok=True)
            (user / name).write_text(text, "utf-8")
        run("batch", user / "queries.txt", "--provider", "exa", env={"SEARCHPOOL_STATE_URL": ""})
        for request in RECORDED:
            run(*request, "--provider", "exa", "--cache", user / "run.db")
        run("fetch", PAGE, "--provider", "exa")
        run(*RECORDED[1], "--provider", "exa")
        run(*RECORDED[1], "--provider", "exa")
        assert searchpool("search", "refused", "--provider", "brave").code
        for host in "claude-code", "kimi", "hermes":
            run("connect", host, "--fetch")
        run("connect", "pi", "--store-secrets", env={"HTTPS_PROXY": "http://127.0.0.1:9"})

        shutil.copytree(folder, target, ignore=shutil.ignore_patterns("*.lock", "gateway*"))
        scores = redis.client.zrange("searchpool:1:feed", 0, -1, withscores=True)
        stored = redis.contents() | {"searchpool:1:feed": {n: int(s) for n, s in scores}}
    facts = {"written_at": time.time(), "token": token, "users_files": USERS_FILES}
    for name, content in ("redis.json", stored), ("facts.json", facts):
        (target / name).write_text(json.dumps(content, indent=1) + "\n")
    for file in target.rglob("*"):
        if file.suffix in (".json", ".toml", ".js"):
            text = file.read_text("utf-8").replace(folder, "@FOLDER@")
            file.write_text(text.replace(sys.executable, "@PYTHON@"), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
