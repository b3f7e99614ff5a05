"""`searchpool dashboard` and `searchpool demo`."""

import os
import sys
from typing import Annotated

import typer

from searchpool.cli.terminal import Styled, say

Browser = Annotated[
    bool, typer.Option("--browser/--no-browser", help="Open the page, or only print its address.")
]


def dashboard(browser: Browser = True) -> None:
    """Open the page that manages keys and shows the pool's health."""
    from searchpool.config.home import Home
    from searchpool.launcher import ensure_running

    gateway = ensure_running(Home.find())
    _show(gateway.url, gateway.admin_token, browser)


def demo(
    browser: Browser = True,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="Listen here, not on any free port.")
    ] = 0,
) -> None:
    """Look around a simulated pool, with no key and no network."""
    from searchpool.demo.run import run

    def ready(url: str, admin_token: str) -> None:
        say(Styled("This is a demo: ", "bold"), "its vendors, keys and searches are simulated.")
        _show(url, admin_token, browser)
        say("Press Ctrl+C to end it. Nothing is kept.")

    run(port, ready)


def _show(url: str, admin_token: str, browser: bool) -> None:
    from searchpool.server.dashboard.sessions import CODE_SECONDS, sign_in_url

    opened = browser and _open(sign_in_url(url, admin_token))
    lead = f"Opened {url}. If no page appeared, use" if opened else "Open"
    say(f"{lead} this link, which signs you in once, within {CODE_SECONDS // 60} minutes:")
    say(sign_in_url(url, admin_token), indent=2)


def _open(url: str) -> bool:
    import webbrowser

    # With no display, a text browser would take over the terminal, and could not run the page.
    has_screen = sys.platform in ("darwin", "win32") or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    )
    return has_screen and webbrowser.open(url)
