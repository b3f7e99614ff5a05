import json
import subprocess
from pathlib import Path

import pytest

from tests.simulators import Page
from tests.support.gateway import PATIENCE

SCRIPT = Path(__file__).with_name("tavily_core.cjs")
URL = "https://example.org/tides"


@pytest.fixture
def call(served):
    def describe(method, *args, token=served.token, path=""):
        client = {"apiKey": token, "apiBaseURL": served.url + path}
        return {"client": client, "method": method, "args": args}

    return describe


@pytest.fixture
def run(node):
    return lambda *calls: json.loads(
        subprocess.check_output([node, SCRIPT, json.dumps(calls)], timeout=PATIENCE)
    )


def test_it_searches_and_extracts_behind_a_spent_tavily_key(run, call, sim):
    sim.doubao.pages = [Page(URL, "潮汐", "At six.")]
    found, answer, from_exa, extracted = run(
        call("search", "青岛潮汐"),
        call("searchQNA", "tides"),
        call("search", "tides", {"maxResults": 2, "includeImages": True}, path="/p/exa"),
        call("extract", [URL]),
    )
    assert [(r["url"], r["title"], r["content"]) for r in found["results"]] == [
        (URL, "潮汐", "At six.")
    ]
    assert found["requestId"]
    assert answer == f"At six.\nSource: 潮汐 ({URL})"
    assert (len(from_exa["results"]), from_exa["images"]) == (2, [])
    assert [(r["url"], bool(r["rawContent"])) for r in extracted["results"]] == [(URL, True)]
    assert extracted["failedResults"] == []


def test_each_failure_throws_our_message(run, call):
    wrong, unknown, spent, refused = run(
        call("search", "tides", {"searchDepth": "deep"}),
        call("search", "tides", token="tvly-wrong"),
        call("search", "tides", path="/p/tavily"),
        call("map", URL),
    )
    assert wrong.startswith("search_depth: Input should be")
    assert "does not know that token" in unknown
    assert spent.startswith("tavily is out of quota")
    assert "does not serve /map" in refused
