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

    print_json(ensure_running(Home.find()).access())
