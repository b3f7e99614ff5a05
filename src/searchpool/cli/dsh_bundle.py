"""`searchpool dsh`: what installing the plugin with `dsh plugin add` needs of the command line."""

import typer

from searchpool.cli.terminal import print_json, say

commands = typer.Typer(help="For DeepSeek Harness's own plugin manager.", hidden=True)


@commands.command()
def bundle() -> None:
    """Print the plugin's folder."""
    from searchpool.hosts.dsh import BUNDLE

    say(str(BUNDLE))


@commands.command()
def gateway() -> None:
    """Start the gateway if need be, and print its address and tokens. The plugin runs this."""
    from searchpool.config.home import Home
    from searchpool.launcher import ensure_running
    from searchpool.launcher.own_tokens import grant, new_secret, own_tokens

    gateway = ensure_running(home := Home.find())
    if not own_tokens(home).valid("dsh"):  # No `connect` has given this installation a token.
        grant(home, "dsh", new_secret("dsh"))
    token = own_tokens(home).by_name["dsh"].secret
    print_json({"url": gateway.url, "token": token, "admin_token": gateway.admin_token})
