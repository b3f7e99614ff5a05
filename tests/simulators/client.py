"""A plain client for the simulators, with one good search for each of them."""

import json
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

MCP_ACCEPT = {"Accept": "application/json, text/event-stream"}


class Answer(NamedTuple):
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text.removeprefix("event: message\ndata: "))


def begin(method, url, fields=None, headers=None):
    """Send a request and return its connection, with the reply still unread."""
    parts, body, headers = urlsplit(url), None, dict(headers or {})
    query = parts.query
    if method == "POST":
        body = json.dumps(fields)
        headers.setdefault("Content-Type", "application/json")
    elif fields:
        query = urlencode(fields, doseq=True)
    connection = HTTPConnection(parts.netloc, timeout=60)
    connection.request(method, f"{parts.path}?{query}", body, headers)
    return connection


def finish(connection):
    with closing(connection), connection.getresponse() as response:
        return Answer(response.status, dict(response.headers), response.read().decode("utf-8"))


def send(method, url, fields=None, headers=None):
    return finish(begin(method, url, fields, headers))


def bearer(key):
    return {"Authorization": f"Bearer {key.secret}"}


@dataclass
class Form:
    method: str
    path: str
    fields: dict
    results: Callable
    key_header: str | None = None


FORMS = {
    "tavily": Form("POST", "/search", {"query": "tides"}, lambda a: a["results"]),
    "exa": Form("POST", "/search", {"query": "tides"}, lambda a: a["results"], "x-api-key"),
    "doubao": Form(
        "POST",
        "/search_api/web_search",
        {"Query": "tides", "SearchType": "web"},
        lambda a: a["Result"]["WebResults"],
    ),
    "cloudsway": Form(
        "GET", "/search/TOKEN/smart", {"q": "tides"}, lambda a: a["webPages"]["value"]
    ),
    "brave": Form(
        "GET",
        "/res/v1/web/search",
        {"q": "tides"},
        lambda a: a["web"]["results"],
        "X-Subscription-Token",
    ),
    "serper": Form("POST", "/search", {"q": "tides"}, lambda a: a["organic"], "X-API-KEY"),
    "zhipu": Form(
        "POST",
        "/api/paas/v4/web_search",
        {"search_query": "tides", "search_engine": "search_std", "search_intent": False},
        lambda a: a["search_result"],
    ),
    "bocha": Form(
        "POST", "/v1/web-search", {"query": "tides"}, lambda a: a["data"]["webPages"]["value"]
    ),
    "perplexity": Form("POST", "/search", {"query": "tides"}, lambda a: a["results"]),
    "parallel": Form(
        "POST", "/v1/search", {"search_queries": ["tides"]}, lambda a: a["results"], "x-api-key"
    ),
    "firecrawl": Form("POST", "/v2/search", {"query": "tides"}, lambda a: a["data"]["web"]),
    "jina": Form("GET", "/tides", {}, lambda a: a["data"]),
    "linkup": Form(
        "POST",
        "/v1/search",
        {"q": "tides", "depth": "standard", "outputType": "searchResults"},
        lambda a: a["results"],
    ),
    "keenable": Form("POST", "/v1/search", {"query": "tides"}, lambda a: a["results"], "X-API-Key"),
}


def begin_search(vendor, key, **fields):
    form = FORMS[vendor.name]
    headers = {form.key_header: key.secret} if form.key_header else bearer(key)
    url = vendor.origin + form.path.replace("TOKEN", key.token)
    return begin(form.method, url, form.fields | fields, headers | {"Accept": "application/json"})


def search(vendor, key, **fields):
    return finish(begin_search(vendor, key, **fields))


def results(vendor, key, **fields):
    return FORMS[vendor.name].results(search(vendor, key, **fields).json)


def call_tool(sim, tool, arguments, *, query="", headers=MCP_ACCEPT):
    params = {"name": tool, "arguments": arguments}
    body = {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params}
    return send("POST", f"{sim.exa_mcp.base_url}?{query}", body, headers)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
