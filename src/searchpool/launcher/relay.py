"""One MCP tool call, passed to the gateway for a host's plugin."""

import json

from searchpool.config.home import Home
from searchpool.launcher.find import Gateway, GatewayError, challenge, connect, find_running

_ANY_PORT = 0


def call_tool(home: Home, params: object, token: str) -> object:
    """The call's result. Raises `GatewayError`."""
    gateway = find_running(home) or _start(home)
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    try:
        reply = json.loads(_post(gateway, token, json.dumps(request)))
    except (OSError, ValueError):
        raise GatewayError(f"The gateway at {gateway.url} did not answer. Try again.") from None
    if "error" in reply:
        raise GatewayError(reply["error"]["message"])
    return reply["result"]


def _start(home: Home) -> Gateway:
    from searchpool.launcher.lifecycle import start

    try:
        return start(home, None, find_running)
    except GatewayError:
        # The port may be taken, and any other will do. A fault of another kind is raised again.
        return start(home, _ANY_PORT, lambda home, _: find_running(home))


def _post(gateway: Gateway, token: str, body: str) -> bytes:
    with connect(gateway.address) as connection:
        # The port may have changed hands since the gateway was found. A connection cannot.
        if not challenge(connection, gateway.address, lambda: gateway.admin_token):
            raise ConnectionError
        lines = (
            "POST /mcp HTTP/1.1",
            "Host: localhost",
            f"Authorization: Bearer {token}",
            "Accept: application/json, text/event-stream",
            "Content-Type: application/json",
            f"Content-Length: {len(body)}",
            "Connection: close",
        )
        connection.settimeout(None)  # The pool keeps the deadline.
        connection.sendall("\r\n".join((*lines, "", body)).encode())
        with connection.makefile("rb") as reply:
            return reply.read().partition(b"\r\n\r\n")[2]
