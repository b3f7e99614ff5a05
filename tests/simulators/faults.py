"""Ways for a call to go wrong, to pass to `key.fail` or `vendor.fail`.

A fault plays on a call that has passed the key check and the rate limit.
"""

import gzip
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tests.simulators.calls import Call, Cause, Json, Kind, RefusalError, Reply, json_reply

Answer = Callable[[], Reply]


@dataclass(frozen=True)
class Fault:
    """`play` gives the reply, with or without the true answer; `edit` alters that one's results."""

    name: str
    play: Callable[[Call, Answer], Reply] = lambda call, answer: answer()
    edit: Callable[[list[Json]], list[Json]] = lambda results: results


@dataclass
class _Cue:
    fault: Fault
    times: float
    on: Kind | None


class Scripted:
    """Something that can be told to fail."""

    def __init__(self) -> None:
        self._cues: list[_Cue] = []

    def fail(self, fault: Fault, *, times: int | None = None, on: Kind | None = None) -> None:
        """Play the fault `times` times, or always. It hits searches and extracts, or calls `on`."""
        self._cues.append(_Cue(fault, math.inf if times is None else times, on))

    def heal(self) -> None:
        """Forget every scripted fault."""
        self._cues = []

    def next_fault(self, kind: Kind) -> Fault | None:
        for cue in self._cues:
            if cue.times > 0 and (cue.on == kind if cue.on else kind in ("search", "extract")):
                cue.times -= 1
                return cue.fault
        return None


def _refusal(cause: Cause, retry_after: float | None = None) -> Fault:
    def play(call: Call, answer: Answer) -> Reply:
        raise RefusalError(cause, retry_after=retry_after)

    return Fault(cause, play)


def rate_limit(retry_after: float | None = None) -> Fault:
    """The vendor's own rate-limit reply, with a `Retry-After` of that many seconds if given."""
    return _refusal("rate_limit", retry_after)


def absurd_retry_after() -> Fault:
    return rate_limit(10**12)


def spent() -> Fault:
    return _refusal("spent")


def bad_key() -> Fault:
    return _refusal("bad_key")


def bad_request() -> Fault:
    return _refusal("bad_request")


def server_error() -> Fault:
    return _refusal("server_error")


def status(code: int, body: Any = b"", headers: Mapping[str, str] | None = None) -> Fault:
    """Exactly this reply. A body that is neither text nor bytes is sent as JSON."""
    if isinstance(body, str):
        body = body.encode()
    reply = Reply(body, code) if isinstance(body, bytes) else json_reply(body, code)
    reply.headers.update(headers or {})
    return Fault("status", lambda call, answer: reply)


def html(code: int = 200) -> Fault:
    """The page of a captive portal or a firewall."""
    page = "<!DOCTYPE html><html><title>One moment</title><h1>Checking your browser</h1></html>"
    return replace(status(code, page, {"Content-Type": "text/html"}), name="html")


def redirect(location: str = "/redirected", code: int = 307) -> Fault:
    """By default leads back to the same vendor, whose log then shows whether it was followed."""
    return replace(status(code, headers={"Location": location}), name="redirect")


def gzip_bomb(mebibytes: int = 64) -> Fault:
    """Valid JSON that is about a thousand times larger than it looks."""
    body = gzip.compress(b" " * (mebibytes << 20) + b"{}")
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    return replace(status(200, body, headers), name="gzip_bomb")


def echo_secret(code: int = 500) -> Fault:
    """An error that quotes the key, and the path, where CloudsWay keeps its endpoint token."""

    def play(call: Call, answer: Answer) -> Reply:
        secret = call.key.secret if call.key else ""
        return Reply(f"key {secret} failed at {call.path}".encode(), code)

    return Fault("echo_secret", play)


def stall(seconds: float = math.inf) -> Fault:
    """The true answer, after that long or on `vendor.release()`."""
    return Fault("stall", lambda call, answer: replace(answer(), stall_seconds=seconds))


def drip(seconds_per_byte: float = 1) -> Fault:
    return Fault("drip", lambda call, answer: replace(answer(), seconds_per_byte=seconds_per_byte))


def reset() -> Fault:
    return Fault("reset", lambda call, answer: Reply(reset=True))


def truncated_json() -> Fault:
    """A complete HTTP reply that holds the first half of the true answer."""

    def play(call: Call, answer: Answer) -> Reply:
        reply = answer()
        return replace(reply, body=reply.body[: len(reply.body) // 2])

    return Fault("truncated_json", play)


def empty() -> Fault:
    return Fault("empty", edit=lambda results: [])


def malformed_result() -> Fault:
    """The true results, and in second place one more whose every field has the wrong type."""

    def edit(results: list[Json]) -> list[Json]:
        first = results[:1]
        return first + [dict.fromkeys(result, 17) for result in first] + results[1:]

    return Fault("malformed_result", edit=edit)
