"""For hosts: make sure that our gateway listens, and print what is needed to reach it.

`connect` writes `python -m searchpool.gateway` into hosts' settings, so this name must stay.
"""

import argparse
import gc
import json
import sys

from searchpool.config.home import Home
from searchpool.launcher import GatewayError, ensure_listening, ensure_running
from searchpool.launcher.arguments import home_from, parser_with_home
from searchpool.launcher.own_tokens import OWNER, own_tokens, read_own_tokens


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
    from searchpool.launcher.relay import call_tool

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
