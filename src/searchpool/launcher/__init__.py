"""The gateway as its owner's programs see it: found if it runs, and started if it does not.

Hosts ask before every query, so finding a gateway imports only the standard library.
"""

import sys
from collections.abc import Mapping

from searchpool.config.home import Home
from searchpool.launcher.arguments import home_arguments
from searchpool.launcher.find import Gateway, GatewayError, find_running, takes_requests

__all__ = [
    "Gateway",
    "GatewayError",
    "command",
    "ensure_listening",
    "ensure_running",
    "find_running",
]


def ensure_running(
    home: Home, *, port: int | None = None, environ: Mapping[str, str] | None = None
) -> Gateway:
    """This home's gateway, started in the background (with `environ`) if there is none.

    A caller that has written the URL down gives its `port`, and no gateway elsewhere will do.
    Raises `GatewayError`.
    """
    if gateway := find_running(home, port):
        return gateway
    from searchpool.launcher.lifecycle import start

    return start(home, port, find_running, environ)


def ensure_listening(home: Home, port: int | None) -> None:
    """The same for a host that waits only seconds. It returns before the gateway has loaded."""
    if not takes_requests(home, port):
        from searchpool.launcher.lifecycle import start

        start(home, port, takes_requests)


def command(home: Home) -> list[str]:
    """The command that does the same for another program, in any folder and environment."""
    return [sys.executable, "-P", "-m", "searchpool.gateway", *home_arguments(home)]
