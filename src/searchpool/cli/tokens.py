"""`searchpool tokens`. Scripts run `tokens show`, so the other subcommands import lazily."""

from typing import Annotated, Any

import typer

from searchpool.cli.pooled import with_engine
from searchpool.cli.terminal import Part, Styled, print_json, say, table, warn
from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.config.own_tokens import OWNER, own_tokens
from searchpool.config.tokens import Tokens
from searchpool.pool.engine import Engine
from searchpool.server.auth import tokens_required

app = typer.Typer(help="Show your own token, and create, list and revoke those of clients.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="Who or what holds the token.")]


@app.command()
def show() -> None:
    """Print your own token, which is named local."""
    say(own_tokens(Home.find()).by_name[OWNER].secret)


@app.command()
def create(
    name: Name,
    rpm: Annotated[
        int | None,
        typer.Option(min=1, max=10**9, metavar="N", help="At most so many requests a minute."),
    ] = None,
    monthly_budget: Annotated[
        int | None,
        typer.Option(min=1, max=10**9, metavar="N", help="At most so many requests a month."),
    ] = None,
) -> None:
    """Print a new token, once. It has no cap unless you give one."""

    home = Home.find()
    settings = LiveConfig(home).current().config.server
    say(Tokens(home).create(name, rpm=rpm, monthly_budget=monthly_budget))
    say("Give this to the client as its API key. It cannot be shown again.", err=True)
    if not tokens_required(settings, settings.host):
        warn(
            "A program on this machine can still search with no token. To change that, remove "
            f"require_token = false from {home.config_file}."
        )


@app.command("list")
def list_tokens(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show each token's caps, and its use this month."""
    tokens = with_engine(_described)
    if as_json:
        print_json({"tokens": tokens})
    elif tokens:
        heads = "NAME", "CREATED", "A MINUTE", "THIS MONTH"
        table([[Styled(head, "dim") for head in heads], *map(_row, tokens)])
    else:
        say("There are no tokens yet. Run `searchpool tokens show` or `tokens create NAME`.")


@app.command()
def revoke(name: Name) -> None:
    """Refuse a token from now on. Your own is replaced."""

    Tokens(Home.find()).revoke(name)
    say(f"Revoked {name}." + " `searchpool tokens show` prints a new one." * (name == OWNER))


async def _described(engine: Engine) -> list[dict[str, Any]]:
    tokens = Tokens(engine.live.home).all()
    return [token.described(await engine.used_this_month(token.id)) for token in tokens]


def _row(token: dict[str, Any]) -> list[Part]:
    budget = f" of {token['monthly_budget']:,}" if "monthly_budget" in token else ""
    rate = f"{token['rpm']:,}" if "rpm" in token else "no cap"
    return [token["name"], token["created_at"][:10], rate, f"{token['used_this_month']:,}{budget}"]
