"""The manual's examples, run as they stand against simulated vendors.

A `console` block is typed into a terminal, and must print what it shows. Numbers may differ, and
a line with only `…` stands for any lines.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from searchpool.config.home import Home
from tests.manual.tables import DOCS
from tests.manual.test_pages import blocks
from tests.simulators import Page
from tests.support.cli import in_terminal, searchpool
from tests.support.gateway import PATIENCE
from tests.support.programs import require
from tests.support.sim import DEFAULT_ACCESS, entry, write_home

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the examples show Linux's paths")

PROMPT = re.compile(r"(?m)^(.*(?:\(not shown\)|\[[yY]/[nN]\])): ?(\w*)$")
USUAL_ADDRESS = "http://127.0.0.1:8437"


@pytest.fixture
def home(home, tmp_path, monkeypatch):
    """The folder that a user has by default."""
    for name in "SEARCHPOOL_HOME", *(name for name in os.environ if name.startswith("XDG_")):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    folder = Home.find().config_file.parent
    folder.mkdir(parents=True)
    return folder


def words(text):
    return re.sub(r"[0-9a-f]{8,}|\d[\d,.]*", "0", " ".join(text.split()))


def follow(page, secret=""):
    """Type each command of a page, and answer its questions as the page does."""
    session = "".join(blocks(DOCS / page, "console"))
    steps = re.findall(r"(?ms)^\$ searchpool (.*?)\n(.*?)(?=^\$ |\Z)", session)
    assert len(steps) == len(re.findall(r"(?m)^\$ ", session)) > 0
    for command, shown in steps:
        answers = [(question, answer or secret) for question, answer in PROMPT.findall(shown)]
        # The tests' own proxy would be recorded by `connect`, and shown.
        env = {"HTTPS_PROXY": ""} if command.startswith("connect") else {}
        done = in_terminal(*shlex.split(command), answers=answers, columns=200, env=env)
        # A progress bar is drawn between hiding the cursor and showing it again.
        printed = re.sub(r"(?s)\x1b\[\?25l.*\x1b\[2K", "", done.out).replace(str(Path.home()), "~")
        parts = [re.escape(words(part)) for part in re.split(r"(?m)^…$", shown)]
        assert re.fullmatch(".*".join(parts), words(printed)), f"{command}\n{printed}"
        assert done.code == 0


def run(language, code):
    program = sys.executable if language == "python" else require("sh")
    return subprocess.check_output([program, "-c", code], timeout=PATIENCE).decode()


def with_tavily(home, sim):
    """The home of a user who has followed "Getting started"."""
    key = entry(sim.tavily.add_key(credits=1000), api_key_env="TAVILY_API_KEY")
    return write_home(home, sim, tavily=[key], keyless="auto", server=DEFAULT_ACCESS)


def test_the_readme(home, sim):
    write_home(home, sim)
    follow("../README.md")
    [program] = blocks(DOCS.parent / "README.md", "python")
    assert "https://" in run("python", program)


def test_getting_started(home, sim):
    write_home(home, sim)
    (Path.home() / ".claude").mkdir()
    follow("getting-started.md", sim.tavily.add_key().secret)


def test_living_on_free_tiers(home, sim):
    with_tavily(home, sim)
    follow("free-tiers.md", sim.doubao.add_key().secret)


def test_connecting_an_agent(home, sim):
    with_tavily(home, sim)
    (Path.home() / ".codex").mkdir()
    follow("connect.md")


async def test_the_entry_for_mcp_hosts_starts_the_tools(home, sim):
    with_tavily(home, sim)
    examples = map(json.loads, blocks(DOCS / "connect.md", "json"))
    [server] = (each["mcpServers"]["searchpool"] for each in examples if "mcpServers" in each)
    async with Client(StdioServerParameters(**server, env=dict(os.environ))) as client:
        tools = (await client.list_tools()).tools
    assert [tool.name for tool in tools] == ["web_search", "web_fetch"]


def test_running_a_gateway(home, sim):
    with_tavily(home, sim)
    searchpool("tokens", "show")
    follow("gateway.md")


def test_adding_a_search_api(home, sim, service):
    table = blocks(DOCS / "own-providers.md", "toml")[0]
    with with_tavily(home, sim).open("a") as config:
        config.write("\n" + table.replace("https://search.corp.example.com", service.url))
    follow("own-providers.md", service.secret)


def test_running_and_replaying_an_evaluation(home, sim):
    with_tavily(home, sim)
    [questions], [replay] = (blocks(DOCS / "evaluation.md", kind) for kind in ("csv", "python"))
    Path("questions.csv").write_text(questions, "utf-8")
    follow("evaluation.md")
    assert run("python", replay).strip() in Path("questions.results.jsonl").read_text("utf-8")
    assert len(sim.searches) == 3


def test_each_example_of_the_api_prints_what_was_found(home, sim, serve, monkeypatch):
    require("curl")
    monkeypatch.setenv("SEARCHPOOL_HOME", str(home))
    with_tavily(home, sim)
    sim.tavily.pages = [Page(url := "https://example.org/tides", "Tides", "At six.")]
    monkeypatch.setenv("TOKEN", searchpool("tokens", "show").out.strip())
    served = serve()
    lines = "".join(blocks(DOCS / "api.md", "sh")).splitlines()
    examples = [("sh", line) for line in lines if line.startswith("curl")]
    examples += [("python", program) for program in blocks(DOCS / "api.md", "python")]
    assert len(examples) > 5
    for language, code in examples:
        assert url in run(language, code.replace(USUAL_ADDRESS, served.url)), code
