"""The real clients, unmodified, against a real `searchpool serve` whose Tavily key is spent."""

import json
import subprocess
from pathlib import Path

import pytest

from searchpool.config.home import Home
from searchpool.config.tokens import Tokens
from tests.support.programs import NOBODY_LISTENS, missing, require
from tests.support.sim import DEFAULT_ACCESS, write_home

TOOLS = Path(__file__).parents[2] / ".tools"
NODE_MODULES = TOOLS / "clients" / "node_modules"
PYTHON = TOOLS / "python-clients" / "bin" / "python"


@pytest.fixture
def write_keys(sim, home):
    """Doubao searches and Exa extracts."""

    def write():
        spent = sim.tavily.add_key()
        spent.spend()
        write_home(
            home,
            sim,
            tavily=[spent],
            doubao=[sim.doubao.add_key()],
            exa=[sim.exa.add_key()],
            provider_priority=["tavily", "doubao", "exa"],
            hedge=False,
            # Only a client that leaves ends a call that stalls.
            request_timeout_ms=0,
            deadline_ms=600_000,
            server=DEFAULT_ACCESS,
        )

    return write


@pytest.fixture
def served(write_keys, home, serve):
    """`slow_token` allows one request a minute."""
    write_keys()
    gateway = serve()
    tokens = Tokens(Home(home, home))
    gateway.token, gateway.slow_token = tokens.create("ana"), tokens.create("bo", rpm=1)
    return gateway


@pytest.fixture
def node(monkeypatch):
    """The path of Node, which will find @tavily/core."""
    if not NODE_MODULES.exists():
        missing("@tavily/core is not installed: run scripts/install-clients")
    monkeypatch.setenv("NODE_PATH", str(NODE_MODULES))
    return require("node")


@pytest.fixture
def run_client(served, tmp_path):
    """Runs a script of `scripts/` with the gateway's address and token, and gives its JSON."""
    if not PYTHON.exists():
        missing("The Python clients are not installed: run scripts/install-clients")

    def run(script):
        environment = {
            "HOME": str(tmp_path),
            "HTTP_PROXY": NOBODY_LISTENS,
            "HTTPS_PROXY": NOBODY_LISTENS,
            "NO_PROXY": "127.0.0.1",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        }
        command = [PYTHON, Path(__file__).parent / "scripts" / script, served.url, served.token]
        return json.loads(subprocess.check_output(command, env=environment, cwd=tmp_path))

    return run
