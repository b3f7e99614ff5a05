"""One tool call to Exa's hosted MCP server, made with no key and no handshake."""

import re
from itertools import islice
from typing import Any

from searchpool.models import AttemptCode
from searchpool.providers.base import AttemptError, HttpReply, HttpRequest, parse_json
from searchpool.providers.replies import Record, Refusal, as_wait, meaning, retry_after

_HEADERS = {"Accept": "application/json, text/event-stream"}

_LIMITED = "You've hit Exa's free MCP rate limit"
_ADD_A_KEY = "This is Exa's keyless tier; `searchpool keys add` lifts its limits."
# Only the length of the wait tells the daily cap from the cap on bursts.
_LONGEST_BURST_WAIT = 120
# The tier has no balance to top up, so a demand for payment is treated as temporary.
_PAYMENT_WAIT = 300
_BAD_PARAMS = -32602
_MOST_EVENTS = 100

_EVENT_DATA = re.compile(r"(?:^data:.*\n?)+", re.MULTILINE)
_UPSTREAM_STATUS = re.compile(r"\w{1,40} error \((\d{3})\)", re.ASCII)


def tool_request(
    url: str, tool: str, arguments: dict[str, Any], params: dict[str, str] | None = None
) -> HttpRequest:
    call = {"name": tool, "arguments": arguments}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    return HttpRequest("POST", url, _HEADERS, params, body)


def tool_text(reply: HttpReply, expected: re.Pattern[str] | None = None) -> str:
    """The tool's text. A failure raises `AttemptError`, unless its text matches `expected`."""
    message = _rpc_message(reply)
    text = "\n".join(
        filter(None, (part.text("text") for part in message.records("result.content")))
    )
    said = message.text("error.message") or text
    if Record(message.at("result._meta")).get("ai.exa/rateLimited") or said.startswith(_LIMITED):
        raise _error(reply, 429, said)
    failed = message.at("result.isError") and not (expected and expected.match(text))
    if reply.status != 200 or message.get("error") or failed:
        raise _error(reply, _true_status(reply, message, said), said)
    return text


def _rpc_message(reply: HttpReply) -> Record:
    """The answer to the call, from a JSON body or from among a stream's events."""
    if (body := reply.json()) is not None:
        return Record(body)
    stream = reply.text.replace("\r\n", "\n").replace("\r", "\n")
    for event in islice(_EVENT_DATA.finditer(stream), _MOST_EVENTS):
        message = Record(parse_json(event[0].removeprefix("data:").replace("\ndata:", "\n")))
        if message.get("result") or message.get("error"):
            return message
    return Record(None)


def _true_status(reply: HttpReply, message: Record, said: str) -> int:
    """The status that a failure stands for, since most arrive inside HTTP 200."""
    if upstream := _UPSTREAM_STATUS.match(said):
        return int(upstream[1])
    if message.at("error.code") == _BAD_PARAMS or said.startswith(f"MCP error {_BAD_PARAMS}"):
        return 400
    return reply.status


def _error(reply: HttpReply, status: int, said: str) -> AttemptError:
    # There is no key to blame for a 401.
    kind = AttemptCode.ERROR if status == 401 else meaning(status)
    wait = retry_after(reply)
    if kind is AttemptCode.QUOTA_EXHAUSTED:
        wait = wait or _PAYMENT_WAIT
    elif kind is AttemptCode.RATE_LIMIT:
        wait = _until_reset(reply) if wait is None else wait
        if wait is not None and wait > _LONGEST_BURST_WAIT:
            kind = AttemptCode.QUOTA_EXHAUSTED
    advice = _ADD_A_KEY if status in (401, 402, 403, 429) else None
    return Refusal(kind, text=said, own=bool(said), advice=advice, wait=wait).as_error(reply)


def _until_reset(reply: HttpReply) -> float | None:
    try:
        epoch_ms = float(reply.headers.get("x-ratelimit-reset", ""))
    except ValueError:
        return None
    return as_wait(epoch_ms / 1000 - reply.received_at)
