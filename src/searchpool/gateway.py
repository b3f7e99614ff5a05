"""For hosts: make sure that our gateway listens, and print what is needed to reach it.

`connect` writes `python -m searchpool.gateway` into hosts' settings, so this name must stay.
"""

import argparse
import gc
import json
import sys

from searchpool.config.home import Home, home_from, parser_with_home
from searchpool.config.own_tokens import OWNER, own_tokens, read_own_tokens
from searchpool.launcher import (
    Gateway,
    GatewayError,
    challenge,
    connect,
    ensure_listening,
    ensure_running,
    find_running,
)


def main() -> None:
    parser = parser_with_home("searchpool.gateway")
    parser.add_argument("--token", action="store_true", help="print only the token for searching")
    parser.add_argument("--host", help="print this host's own token, and no admin token")
    parser.add_argument(
        "--call", action="store_true", help="with --host: answer the MCP tool call on stdin"
    )
    # Hosts' settings may still hold this flag. The token itself now says who may read pages.
    parser.add_argument("--fetch", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    try:
        print(_call(arguments) if arguments.call else _access(arguments))
    except GatewayError as error:
        sys.exit(str(error))
    gc.freeze()  # The host waits for the exit, which would first look through all that is loaded.


def _access(arguments: argparse.Namespace) -> str:
    """Pi and DeepSeek Harness give no `--host`. Pi asks for the token alone."""
    home, host = home_from(arguments), arguments.host
    if arguments.token:
        ensure_listening(home, arguments.port)
        return _token(home, host or "pi", or_owners=not host)
    gateway = ensure_running(home, port=arguments.port)
    access = {"url": gateway.url, "token": _token(home, host or "dsh", or_owners=not host)}
    return json.dumps(access if host else access | {"admin_token": gateway.admin_token})


def _call(arguments: argparse.Namespace) -> str:

    home, params = home_from(arguments), json.load(sys.stdin.buffer)
    return json.dumps(call_tool(home, params, _token(home, arguments.host)))


def _token(home: Home, host: str, *, or_owners: bool = False) -> str:
    """Even a revoked one, so that the gateway refuses it and says why."""
    tokens = (read_own_tokens(home) or own_tokens(home)).by_name
    if host not in tokens and not or_owners:
        raise GatewayError(f"{host} is not connected. Run: searchpool connect {host}")
    return tokens.get(host, tokens[OWNER]).secret


if __name__ == "__main__":
    main()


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
    from searchpool.launcher import start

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
