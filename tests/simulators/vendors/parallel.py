"""Parallel's Search and Extract APIs, and its keyless MCP server.

A credit here is a search at half a cent, or five pages.
"""

from secrets import token_hex
from typing import Annotated, ClassVar, Literal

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
from tests.simulators.fields import Day, Fields, Text, Url, forbid
from tests.simulators.keys import Account, Key, Limiter
from tests.simulators.pages import Page, Search
from tests.simulators.vendor import Problems, Routes, Vendor


class _SourcePolicy(Fields):
    include_domains: list[str] = Field(default=[])
    exclude_domains: list[str] = Field(default=[])
    after_date: Day | None = None


class _Advanced(Fields):
    max_results: int = Field(default=10, ge=1)
    location: str | None = None
    source_policy: _SourcePolicy = Field(default_factory=_SourcePolicy)


class _Search(Fields):
    search_queries: list[Annotated[Text, Field(max_length=200)]] = Field(min_length=1)
    objective: str | None = Field(default=None, max_length=5000)
    mode: Literal["turbo", "fast", "basic", "advanced"] = "advanced"
    max_chars_total: int | None = None
    session_id: str | None = None
    advanced_settings: _Advanced = Field(default_factory=_Advanced)


class _FetchPolicy(Fields):
    max_age_seconds: int | None = Field(default=None, ge=600)
    timeout_seconds: float | None = Field(default=None, gt=0)
    disable_cache_fallback: bool = False


class _ExtractSettings(Fields):
    full_content: bool = False
    fetch_policy: _FetchPolicy | None = None


class _Extract(Fields):
    urls: list[Url] = Field(min_length=1, max_length=20)
    objective: str | None = None
    advanced_settings: _ExtractSettings = Field(default_factory=_ExtractSettings)


class _SearchTool(Fields):
    objective: Text = Field(max_length=5000)
    search_queries: list[Annotated[Text, Field(max_length=200)]] = Field(min_length=1)
    session_id: Text = Field(max_length=100)


class _FetchTool(Fields):
    urls: list[Url] = Field(min_length=1, max_length=20)
    full_content: bool = False
    allow_live_fetch: bool = True
    session_id: Text = Field(max_length=100)


class Parallel(Vendor):
    name = "parallel"
    key_header = "x-api-key"
    routes: ClassVar[Routes] = {"POST /v1/search": "search", "POST /v1/extract": "extract"}
    problems: ClassVar[Problems] = {
        "bad_key": Problem(401, 16, "Invalid API key (C.1)"),
        "bad_request": Problem(422, text="Request validation error."),
    }

    def __init__(self) -> None:
        super().__init__()
        self.anonymous = Key("", Account(limiter=Limiter({150: 25})))
        # The keyless limit comes with either status.
        self.limit_status: Literal[200, 429] = 200

    @property
    def settings(self) -> dict[str, str]:
        return {**super().settings, "mcp_url": f"{self.origin}/mcp"}

    def route(self, call: Call) -> Kind:
        if (call.method, call.path) != ("POST", "/mcp"):
            return super().route(call)
        accept = call.headers.get("Accept", "")
        forbid("application/json" not in accept or "text/event-stream" not in accept, "Accept")
        match call.body:
            case {"jsonrpc": "2.0", "method": "tools/call", "id": _, "params": {"name": tool}}:
                forbid(tool not in ("web_search", "web_fetch"), f"Unknown tool: {tool}")
                return "search" if tool == "web_search" else "extract"
        raise RefusalError("bad_request", "Not a tool call")

    def identify(self, call: Call) -> Key | None:
        return self.anonymous if call.path == "/mcp" else super().identify(call)

    def wrap(self, call: Call, answer: Json) -> Reply:
        if call.path != "/mcp":
            return json_reply(answer)
        result = {"content": [{"type": "text", "text": to_json(answer)}]}
        if call.kind == "search":  # A client must take the result in either form.
            result["structuredContent"] = answer
        return json_reply({"jsonrpc": "2.0", "id": call.body["id"], "result": result})

    def search(self, call: Call, key: Key) -> Json:
        if key is self.anonymous:
            tool = _SearchTool.read(call.body["params"].get("arguments"))
            self.charge(call, key)
            return {"results": self.find(call, Search(tool.search_queries[0]), _result)}
        ask = _Search.read(call.body)
        count, policy = ask.advanced_settings.max_results, ask.advanced_settings.source_policy
        include, exclude = policy.include_domains, policy.exclude_domains
        forbid(len(include + exclude) > 200, "At most 200 domains in all.")
        forbid(include and exclude, "exclude_domains has no effect beside include_domains.")
        self.charge(call, key)
        search = Search(ask.search_queries[0], count, include, exclude, policy.after_date)
        return {
            "search_id": f"search_{token_hex(8)}",
            "session_id": ask.session_id or f"session_{token_hex(8)}",
            "results": self.find(call, search, _result),
            "warnings": None,
            "usage": None,
        }

    def extract(self, call: Call, key: Key) -> Json:
        if key is self.anonymous:
            ask = settings = _FetchTool.read(call.body["params"].get("arguments"))
        else:
            settings = (ask := _Extract.read(call.body)).advanced_settings
        whole, results, errors = settings.full_content, [], []
        for url in ask.urls:
            site = self.visit(url)
            page = site.at(url)
            if site.readable:
                text = {"excerpts": [page.text[:500]], "full_content": page.text if whole else None}
                results.append(_result(page, 0) | text)
            else:
                kind, status = ("timeout", None) if site.slow else ("http_error", site.status)
                errors.append({"url": url, "error_type": kind, "http_status_code": status})
        self.charge(call, key, len(results) / 5)
        return {
            "extract_id": f"extract_{token_hex(8)}",
            "results": results,
            "errors": errors,
            "usage": [{"name": "sku_extract_excerpts", "count": len(results)}],
        }

    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply:
        if call.path == "/mcp":
            limited = "You've hit the free-tier rate limit for Parallel MCP. Sign up for a key."
            code, text, status = {
                "rate_limit": (-32000, limited, self.limit_status),
                "spent": (-32000, limited, self.limit_status),
                "bad_request": (-32602, problem.text, 200),
            }.get(refusal.cause, (-32603, problem.text, problem.status))
            error = {"code": code, "message": text}
            return json_reply({"jsonrpc": "2.0", "id": None, "error": error}, status)
        if problem.code:
            return json_reply({"code": problem.code, "message": problem.text}, problem.status)
        error: Json = {"ref_id": token_hex(8), "message": problem.text}
        if refusal.details:
            error |= {"message": "Request validation error.", "detail": {"errors": refusal.details}}
        return json_reply({"type": "error", "error": error}, problem.status)


def _result(page: Page, rank: int) -> Json:
    return {
        "url": page.url,
        "title": page.title or None,
        "publish_date": page.date("%Y-%m-%d"),
        "excerpts": [page.snippet],
    }
