"""`searchpool tokens`: the commands that show, create, edit, list and revoke tokens."""

import re
from typing import Annotated, Any

import typer
from typer import Argument, Option

from searchpool.cli.keys import Text, naming_flags
from searchpool.cli.pooled import with_engine
from searchpool.cli.terminal import Part, print_json, say, table, warn
from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.config.own_tokens import OWNER, own_tokens
from searchpool.config.tokens import Limits, Tokens
from searchpool.models import format_cost
from searchpool.pool.engine import Engine
from searchpool.server.auth import tokens_required

app = typer.Typer()

Texts = list[str] | None
Name = Annotated[str, Argument(metavar="NAME", help="Who or what holds the token.")]
Rpm = Annotated[Text, Option(metavar="N", help="At most so many requests a minute.")]
Budget = Annotated[Text, Option(metavar="N", help="At most so many requests a month.")]
MonthlyCost = Annotated[
    Texts, Option(metavar="USD=N", help="At most this much a month, at the pool's prices. Repeats.")
]
Providers = Annotated[
    Texts, Option("--provider", metavar="NAME", help="It may use only these providers. Repeats.")
]
Blocked = Annotated[
    Texts, Option("--block-domain", metavar="DOMAIN", help="It never sees this domain. Repeats.")
]


@app.command()
def show() -> None:
    """Print your own token, which is named local."""
    say(own_tokens(Home.find()).by_name[OWNER].secret)


@app.command()
def create(
    context: typer.Context,
    name: Name,
    rpm: Rpm = None,
    monthly_budget: Budget = None,
    monthly_cost: MonthlyCost = None,
    providers: Providers = None,
    blocked_domains: Blocked = None,
) -> None:
    """Print a new token, once. It has no limit unless you give one."""
    home = Home.find()
    settings = LiveConfig(home).current().config.server
    with naming_flags(context):
        say(Tokens(home).create(name, **_limits(context)))
    say("Give this to the client as its API key. It cannot be shown again.", err=True)
    if not tokens_required(settings, settings.host):
        warn(
            "A program on this machine can still search with no token. To change that, remove "
            f"require_token = false from {home.config_file}."
        )


@app.command()
def edit(
    context: typer.Context,
    name: Name,
    rpm: Rpm = None,
    monthly_budget: Budget = None,
    monthly_cost: MonthlyCost = None,
    providers: Providers = None,
    blocked_domains: Blocked = None,
) -> None:
    """Change a token's limits. Each flag replaces one, and an empty one, as in --rpm=, lifts it."""
    if not (limits := _limits(context)):
        raise typer.BadParameter("Give a flag, such as --rpm.")
    with naming_flags(context):
        Tokens(Home.find()).edit(name, **limits)
    say(f"Saved {name}. It applies from the next request on.")


@app.command("list")
def list_tokens(as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """Show each token's limits, and its use this month."""
    tokens = with_engine(_described)
    if as_json:
        print_json({"tokens": tokens})
    elif tokens:
        table(("NAME", "CREATED", "A MINUTE", "THIS MONTH", "COST", "RULES"), map(_row, tokens))
    else:
        say("There are no tokens yet. Run `searchpool tokens show` or `tokens create NAME`.")


@app.command()
def revoke(name: Name) -> None:
    """Refuse a token from now on. Your own is replaced."""
    Tokens(Home.find()).revoke(name)
    say(f"Revoked {name}.", " `searchpool tokens show` prints a new one." if name == OWNER else "")


def _limits(context: typer.Context) -> dict[str, object]:
    """The limits that the flags set. An empty flag gives None, which is no limit."""
    limits: dict[str, Any] = {}
    for name in Limits.model_fields:
        if isinstance(given := context.params[name], str):
            limits[name] = given.strip() or None
        elif given:
            limits[name] = re.findall(r"[^,，、\s]+", " ".join(given)) or None
    if (amounts := limits.get("monthly_cost")) == ["0"]:
        limits["monthly_cost"] = 0
    elif amounts:
        if not all(re.fullmatch("[A-Za-z]{3}=.+", amount) for amount in amounts):
            raise typer.BadParameter("Write it as USD=5, or as 0.", param_hint="--monthly-cost")
        limits["monthly_cost"] = dict(amount.split("=", 1) for amount in amounts)
    return limits


async def _described(engine: Engine) -> list[dict[str, Any]]:
    tokens = Tokens(engine.live.home).all()
    return [token.described(*await engine.used_this_month(token.id)) for token in tokens]


def _row(token: dict[str, Any]) -> list[Part]:
    budget = f" of {token['monthly_budget']:,}" if "monthly_budget" in token else ""
    cap = f" of {format_cost(token['monthly_cost'])}" if "monthly_cost" in token else ""
    rules = [f"only {', '.join(token['providers'])}"] if "providers" in token else []
    rules += [f"not {', '.join(token['blocked_domains'])}"] if token.get("blocked_domains") else []
    return [
        token["name"],
        token["created_at"][:10],
        f"{token['rpm']:,}" if "rpm" in token else "no cap",
        f"{token['used_this_month']:,}{budget}",
        format_cost(token["cost_this_month"]) + cap,
        "; ".join(rules),
    ]
