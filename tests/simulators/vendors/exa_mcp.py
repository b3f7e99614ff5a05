"""Exa's hosted MCP server: JSON-RPC in, one server-sent event out, with or without a key."""

import time
from secrets import token_hex
from typing import ClassVar, Literal

from pydantic import Field

from tests.simulators.calls import (
    Call,
    Json,
    Kind,
    Problem,
    RefusalError,
    Reply,
    json_reply,
    to_json,
)
from tests.simulators.fields import Fields, Text, forbid
from tests.simulators.keys import Account, Key, Limiter
from tests.simulators.pages import Page, Search
from tests.simulators.vendor import Routes, Vendor, bearer
from tests.simulators.vendors.exa_fields import PROBLEMS, Filtered, crawl_error, result

_TOOLS: dict[str, Kind] = {
    "web_search_exa": "search",
    "web_search_advanced_exa": "search",
    "web_fetch_exa": "extract",
}
_DEFAULT_TOOLS = "web_search_exa,web_fetch_exa"
_KEYED_TOOLS = ("deep_search_exa", "deep_researcher_", "agent_run")
_LIMITED = "You've hit Exa's free MCP rate limit. Create your own API key to continue."
_NOTHING = "No search results found. Please try a different query."


class _Basic(Fields):
    query: Text
    objective: Text
    count: int = Field(default=10, ge=1, le=100, alias="numResults")


class _Advanced(Filtered):
    highlights: bool = Field(default=False, alias="enableHighlights")
    highlights_most: int | None = Field(default=None, ge=1, alias="highlightsMaxCharacters")
    text_most: int | None = Field(default=None, ge=1, alias="textMaxCharacters")
    summary: bool = Field(default=False, alias="enableSummary")
    max_age: int | None = Field(default=None, ge=-1, le=720, alias="maxAgeHours")

    def result(self, page: Page, rank: int) -> Json:
        return result(
            page,
            text=page.text[: self.text_most],
            highlights=[page.snippet[: self.highlights_most]] if self.highlights else None,
            summary=f"In short: {page.snippet}" if self.summary else None,
        )


class _Fetch(Fields):
    urls: list[str] = Field(min_length=1)
    most: int = Field(default=3000, ge=1, alias="maxCharacters")


class ExaMcp(Vendor):
    name = "exa_mcp"
    root = "/mcp"
    problems = PROBLEMS
    sends_retry_after = True
    routes: ClassVar[Routes] = {"POST /mcp": "other"}

    def __init__(self) -> None:
        super().__init__()
        self.anonymous = Key("", Account(limiter=Limiter({1: 2, 86_400: 50})))
        # How the anonymous limit shows. All but the last are inside HTTP 200.
        self.limit_form: Literal["meta", "is_error", "http_429"] = "meta"

    @property
    def settings(self) -> dict[str, str]:
        return {"mcp_url": self.base_url}

    def route(self, call: Call) -> Kind:
        super().route(call)
        accept = call.headers.get("Accept", "")
        if "application/json" not in accept or "text/event-stream" not in accept:
            text = "Not Acceptable: Client must accept both application/json and text/event-stream"
            raise RefusalError("bad_request", Problem(406, -32000, text))
        match call.body:
            case {"jsonrpc": "2.0", "method": "tools/call", "id": _, "params": {"name": str(tool)}}:
                offered = tool in _TOOLS and tool in _offered(call)
                forbid(not offered, f"MCP error -32602: Tool {tool} not found")
                return _TOOLS[tool]
            case {"jsonrpc": "2.0", "method": "initialize" | "notifications/initialized"}:
                return "other"
        raise RefusalError("bad_request", Problem(400, -32700, "Parse error"))

    def identify(self, call: Call) -> Key | None:
        if secret := call.headers.get("x-api-key") or bearer(call) or call.params.get("exaApiKey"):
            return self.keys.get(str(secret))
        if any(tool.startswith(_KEYED_TOOLS) for tool in _offered(call)):
            raise RefusalError("bad_key", Problem(401, -32000, "Authentication required."))
        return self.anonymous

    def admit(self, call: Call, key: Key) -> float:
        return 0 if call.kind == "other" else key.account.limiter.admit(call.arrived, "/search")

    def other(self, call: Call, key: Key) -> Json:
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "exa-search-server", "version": "0"},
        }

    def search(self, call: Call, key: Key) -> Json:
        tool, arguments = call.body["params"]["name"], call.body["params"].get("arguments")
        if tool == "web_search_exa":
            basic = _Basic.read(arguments)
            self.charge(call, key, 0.007)
            results = self.find(call, Search(basic.query, basic.count), _labels)
            text = "\n\n---\n\n".join(map(_block, results))
        else:
            ask = _Advanced.read(arguments)
            search = ask.search()
            self.charge(call, key, ask.price(ask.summary))
            results = self.find(call, search, ask.result)
            text = to_json({"requestId": token_hex(16), "results": results, "searchTime": 412.4})
        return _said(text if results else _NOTHING)

    def extract(self, call: Call, key: Key) -> Json:
        ask = _Fetch.read(call.body["params"].get("arguments"))
        sites = {url: self.visit(url) for url in ask.urls}
        pages = [site.at(url) for url, site in sites.items() if site.readable]
        failures = [f"{u}: {crawl_error(s)['tag']}" for u, s in sites.items() if not s.readable]
        if not pages:
            return _said(f"Error fetching URL(s): {'; '.join(failures)}", isError=True)
        self.charge(call, key, 0.001 * len(pages))
        texts = [f"{_heading(page)}\n\n{page.text[: ask.most]}" for page in pages]
        return _said("\n\n".join(texts + [f"Error fetching {failure}" for failure in failures]))

    def wrap(self, call: Call, answer: Json) -> Reply:
        if "id" not in call.body:
            return Reply(status=202)
        data = to_json({"result": answer, "jsonrpc": "2.0", "id": call.body["id"]})
        headers = {"Content-Type": "text/event-stream"}
        if call.kind == "other":
            headers["Mcp-Session-Id"] = token_hex(16)
        return Reply(f"event: message\ndata: {data}\n\n".encode(), headers=headers)

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        if call.key is self.anonymous and refusal.cause in ("rate_limit", "spent"):
            return self._limited(call, refusal.retry_after or 0)
        if refusal.cause in ("server_error", "not_found"):
            return _rpc_error(problem._replace(code=-32603))
        if isinstance(problem.code, int):
            return _rpc_error(problem)
        tool = call.body.get("params", {}).get("name")
        text = f"{tool} error ({problem.status}): {problem.text}"
        return self.wrap(call, _said(text, isError=True))

    def _limited(self, call: Call, wait: float) -> Reply:
        if self.limit_form == "meta":
            return self.wrap(call, _said(_LIMITED, _meta={"ai.exa/rateLimited": True}))
        if self.limit_form == "is_error":
            return self.wrap(call, _said(_LIMITED, isError=True))
        reply = _rpc_error(Problem(429, -32000, _LIMITED))
        reply.headers["X-RateLimit-Limit"] = reply.headers["X-RateLimit-Remaining"] = "0"
        reply.headers["X-RateLimit-Reset"] = str(int((time.time() + wait) * 1000))
        return reply


def _offered(call: Call) -> list[str]:
    return str(call.params.get("tools", _DEFAULT_TOOLS)).split(",")


def _said(text: str, **flags: object) -> Json:
    return {"content": [{"type": "text", "text": text}], **flags}


def _rpc_error(problem: Problem) -> Reply:
    error = {"code": problem.code, "message": problem.text}
    return json_reply({"jsonrpc": "2.0", "error": error, "id": None}, problem.status)


def _heading(page: Page) -> str:
    published = f"\nPublished: {page.date('%Y-%m-%d')}" if page.published else ""
    return f"# {page.title or '(no title)'}\nURL: {page.url}{published}"


def _labels(page: Page, rank: int) -> Json:
    published = result(page).get("publishedDate", "N/A")
    return {"title": page.title or "N/A", "url": page.url, "date": published, "text": page.snippet}


def _block(labels: Json) -> str:
    form = "Title: {title}\nURL: {url}\nPublished: {date}\nAuthor: N/A\nHighlights:\n{text}"
    return form.format_map(labels)
