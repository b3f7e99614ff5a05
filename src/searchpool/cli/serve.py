"""The commands that start or stop a server: `serve`, `stop`, `dashboard`, `demo`, `mcp` and `dsh`.

Each imports its own server, since those are slow to load and `stop` and `dsh gateway` need none.
"""

import os
import signal
import sys
from typing import Annotated

import typer

from searchpool import launcher
from searchpool.cli.pooled import CacheFile, CacheOnly, show_warnings
from searchpool.cli.terminal import Styled, flag, option, print_json, say
from searchpool.config.home import Home
from searchpool.config.own_tokens import grant, new_secret, own_tokens

Browser = Annotated[
    bool, flag("--browser/--no-browser", "Open the page, or only print its address.")
]


def serve(
    host: Annotated[
        str | None,
        option("ADDRESS", "Listen here, not on host. Beyond loopback, callers need a token."),
    ] = None,
    port: Annotated[int | None, option("N", "Listen here, not on port.", min=0, max=65535)] = None,
    workers: Annotated[int, option("N", "How many processes serve.", min=1, max=256)] = 1,
    cache: CacheFile = None,
    cache_only: CacheOnly = False,
) -> None:
    from searchpool.server.serve import serve

    serve(Home.find(), host=host, port=port, workers=workers, cache=cache, cache_only=cache_only)


def stop() -> None:
    gateways = launcher.find_all(Home.find())
    for gateway in gateways:
        launcher.stop(gateway)
        say(f"Stopped the gateway at {gateway.url}.")
    if not gateways:
        say("No gateway is running.")


def dashboard(browser: Browser = True) -> None:
    gateway = launcher.ensure_running(Home.find())
    _show(gateway.url, gateway.admin_token, browser)


def demo(
    browser: Browser = True,
    port: Annotated[int, option("N", "Listen here, not on any free port.", min=0, max=65535)] = 0,
) -> None:
    from searchpool.demo import run

    def ready(url: str, admin_token: str) -> None:
        say(Styled("This is a demo: ", "bold"), "its vendors, keys and searches are simulated.")
        _show(url, admin_token, browser)
        say("Press Ctrl+C to end it. Nothing is kept.")

    run(port, ready)


def _show(url: str, admin_token: str, browser: bool) -> None:
    import webbrowser

    from searchpool.server.dashboard import CODE_SECONDS, sign_in_url

    # With no display, a text browser would take over the terminal, and could not run the page.
    has_screen = sys.platform in ("darwin", "win32") or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    )
    opened = browser and has_screen and webbrowser.open(sign_in_url(url, admin_token))
    lead = f"Opened {url}. If no page appeared, use" if opened else "Open"
    say(f"{lead} this link, which signs you in once, within {CODE_SECONDS // 60} minutes:")
    say(sign_in_url(url, admin_token), indent=2)


def mcp() -> None:
    import asyncio

    from searchpool.config.live import LiveConfig
    from searchpool.mcp.server import serve_stdio

    # The SDK reads its input on a thread that cannot be cancelled, so Ctrl-C would wait for a line.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    show_warnings()
    asyncio.run(serve_stdio(LiveConfig(Home.find())))


dsh_commands = typer.Typer(help="For DeepSeek Harness's own plugin manager.", hidden=True)


@dsh_commands.command()
def bundle() -> None:
    """Print the plugin's folder."""
    from searchpool.hosts.dsh import BUNDLE

    say(str(BUNDLE))


@dsh_commands.command()
def gateway() -> None:
    """Start the gateway if need be, and print its address and tokens. The plugin runs this."""
    gateway = launcher.ensure_running(home := Home.find())
    if not own_tokens(home).valid("dsh"):  # The plugin was installed without `connect`.
        grant(home, "dsh", new_secret("dsh"))
    token = own_tokens(home).by_name["dsh"].secret
    print_json({"url": gateway.url, "token": token, "admin_token": gateway.admin_token})
