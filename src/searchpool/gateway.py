"""The command that hosts run to start the gateway if need be, and to learn how to reach it.

`connect` writes `python -m searchpool.gateway` into hosts' settings, so this name must stay. Hosts
run it before every query, so it imports only the standard library while a gateway runs.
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
    ensure_listening,
    ensure_running,
    ensure_running_on_any_port,
    verified_connection,
)


def main() -> None:
    parser = parser_with_home("searchpool.gateway")
    parser.add_argument("--token", action="store_true", help="print only the token for searching")
    parser.add_argument("--host", help="print this host's own token, and no admin token")
    parser.add_argument(
        "--call", action="store_true", help="with --host: answer the MCP tool call on stdin"
    )
    # Ignored, but `connect --fetch` once wrote this flag into hosts' settings.
    parser.add_argument("--fetch", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    home = home_from(arguments)
    try:
        print(_call_tool(home, arguments.host) if arguments.call else _access(home, arguments))
    except GatewayError as error:
        sys.exit(str(error))
    gc.freeze()  # The host waits for the exit, so skip the final garbage collection.


def _access(home: Home, arguments: argparse.Namespace) -> str:
    """What a host needs to reach the gateway.

    Two hosts pass no `--host`: Pi, which asks for `--token`, and DeepSeek Harness, which does not.
    """
    host = arguments.host
    if arguments.token:
        ensure_listening(home, arguments.port)
        return _token(home, host or "pi", or_owners=not host)
    gateway = ensure_running(home, port=arguments.port)
    access = {"url": gateway.url, "token": _token(home, host or "dsh", or_owners=not host)}
    return json.dumps(access if host else access | {"admin_token": gateway.admin_token})


def _token(home: Home, host: str, *, or_owners: bool = False) -> str:
    """The host's token, even if it is revoked, so that the gateway refuses it and says why."""
    tokens = (read_own_tokens(home) or own_tokens(home)).by_name
    if host not in tokens and not or_owners:
        raise GatewayError(f"{host} is not connected. Run: searchpool connect {host}")
    return tokens.get(host, tokens[OWNER]).secret


def _call_tool(home: Home, host: str) -> str:
    """Send the MCP tool call on stdin to the gateway, and return its result as JSON."""
    params, token = json.load(sys.stdin.buffer), _token(home, host)
    gateway = ensure_running_on_any_port(home)
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    try:
        reply = json.loads(_post(gateway, token, json.dumps(request)))
    except (OSError, ValueError):
        raise GatewayError(f"The gateway at {gateway.url} did not answer. Try again.") from None
    if "error" in reply:
        raise GatewayError(reply["error"]["message"])
    return json.dumps(reply["result"])


def _post(gateway: Gateway, token: str, body: str) -> bytes:
    lines = (
        "POST /mcp HTTP/1.1",
        "Host: localhost",
        f"Authorization: Bearer {token}",
        "Accept: application/json, text/event-stream",
        "Content-Type: application/json",
        f"Content-Length: {len(body)}",
        "Connection: close",
    )
    with verified_connection(gateway) as connection:
        connection.settimeout(None)  # The pool enforces the request's deadline.
        connection.sendall("\r\n".join((*lines, "", body)).encode())
        with connection.makefile("rb") as reply:
            return reply.read().partition(b"\r\n\r\n")[2]


if __name__ == "__main__":
    main()
