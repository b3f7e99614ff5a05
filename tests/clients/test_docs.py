"""The examples in docs/clients.md and formats.md, run as they stand but for the gateway's port."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

from tests.simulators import Page
from tests.support.cli import searchpool
from tests.support.gateway import PATIENCE
from tests.support.programs import require

DOCS = Path(__file__).parents[2] / "docs"
TEXT = "".join((DOCS / name).read_text("utf-8") for name in ("clients.md", "formats.md"))
EXAMPLES = re.findall(r"^```(\w+)\n(.*?)^```", TEXT, re.MULTILINE | re.DOTALL)
USUAL_ADDRESS = "http://127.0.0.1:8437"
URL = "https://example.org/tides"


def test_each_example_prints_what_was_found(sim, write_keys, serve, monkeypatch):
    write_keys()
    monkeypatch.setenv("TOKEN", searchpool("tokens", "show").out.strip())
    sim.doubao.pages = sim.exa.pages = [Page(URL, "Tides", "At six.")]
    served = serve()
    require("curl")
    runners = {"python": [sys.executable, "-c"], "sh": [require("sh"), "-c"]}
    assert {language for language, _ in EXAMPLES} == {*runners, "json", "toml"}
    for language, code in EXAMPLES:
        if language in runners:
            assert USUAL_ADDRESS in code
            command = [*runners[language], code.replace(USUAL_ADDRESS, served.url)]
            assert URL.encode() in subprocess.check_output(command, timeout=PATIENCE), code


async def test_the_hosts_entry_starts_the_tool(write_keys):
    write_keys()
    (entry,) = (
        json.loads(code)["mcpServers"]["searchpool"] for kind, code in EXAMPLES if kind == "json"
    )
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    async with Client(StdioServerParameters(**entry, env=os.environ | {"PATH": path})) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == [
            "web_search",
            "web_fetch",
        ]
