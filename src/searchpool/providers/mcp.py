"""Calling one tool of a remote MCP server, over streamable HTTP."""

import re
from dataclasses import replace
from itertools import count, islice
from typing import Any

from searchpool.providers.base import HttpReply, HttpRequest, Send, Session, parse_json
from searchpool.providers.replies import Record, Refusal, meaning

_HEADERS = {"Accept": "application/json, text/event-stream"}
_PROTOCOL = "2025-06-18"
_SESSION_ID = "mcp-session-id"
_ids = count(1)
_BAD_PARAMS = -32602
_MOST_EVENTS = 100
_EVENT_DATA = re.compile(r"(?:^data:.*\n?)+", re.MULTILINE)


def tool_request(
    url: str, tool: str, arguments: dict[str, Any], params: dict[str, str] | None = None
) -> HttpRequest:
    call = {"name": tool, "arguments": arguments}
    body = {"jsonrpc": "2.0", "id": next(_ids), "method": "tools/call", "params": call}
    return HttpRequest("POST", url, _HEADERS, params, body)


async def in_session(send: Send, call: HttpRequest, session: Session) -> HttpReply:
    """Make the call in the key's session. That is opened first, and again if it has ended."""
    for is_last in False, True:
        async with session.opening:
            if is_new := session.headers is None:
                opened = await _open_session(send, call)
                if isinstance(opened, HttpReply):
                    return opened
                session.headers = opened
            headers = session.headers or {}
        reply = await send(replace(call, headers={**call.headers, **headers}))
        if is_new or is_last or not (_SESSION_ID in headers and reply.status in (400, 404)):
            break
        if session.headers is headers:
            session.headers = None
    return reply


async def _open_session(send: Send, call: HttpRequest) -> dict[str, str] | HttpReply:
    """The headers of the new session, or else the server's refusal."""
    client = {"name": "searchpool", "version": "1"}
    hello = {"protocolVersion": _PROTOCOL, "capabilities": {}, "clientInfo": client}
    message = {"jsonrpc": "2.0", "id": next(_ids), "method": "initialize", "params": hello}
    reply = await send(replace(call, json=message, on_sent=None))
    if (answer := ToolReply(reply)).failed:
        return reply
    headers = {"mcp-protocol-version": answer.text("result.protocolVersion") or _PROTOCOL}
    headers |= {_SESSION_ID: reply.headers[_SESSION_ID]} if _SESSION_ID in reply.headers else {}
    ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    await send(replace(call, json=ready, headers={**call.headers, **headers}, on_sent=None))
    return headers


class ToolReply(Record):
    """The JSON-RPC message that answers a tool call."""

    def __init__(self, http: HttpReply) -> None:
        super().__init__(_rpc_message(http))
        self.http = http
        self.texts = list(filter(None, (p.text("text") for p in self.records("result.content"))))
        self.said = self.text("error.message") or "\n".join(self.texts)
        """The tool's text, or the error's."""
        self.failed = bool(http.status != 200 or self.get("error") or self.at("result.isError"))

    @property
    def data(self) -> Any:
        """The structured result, or else the JSON in the first text."""
        structured = self.at("result.structuredContent")
        return parse_json(self.texts[0]) if structured is None and self.texts else structured

    def refusal(self, status: int | None = None) -> Refusal:
        """`status` is the one that the failure stands for, since most arrive inside HTTP 200."""
        invalid = self.at("error.code") == _BAD_PARAMS or f"error {_BAD_PARAMS}" in self.said[:20]
        status = status or (400 if invalid else self.http.status)
        return Refusal(meaning(status), text=self.said, own=bool(self.said))


def _rpc_message(reply: HttpReply) -> object:
    """From a JSON body, or from among a stream's events."""
    if (body := reply.json()) is not None:
        return body
    stream = reply.text.replace("\r\n", "\n").replace("\r", "\n")
    for event in islice(_EVENT_DATA.finditer(stream), _MOST_EVENTS):
        message = Record(parse_json(event[0].removeprefix("data:").replace("\ndata:", "\n")))
        if message.get("result") or message.get("error"):
            return message
    return None
