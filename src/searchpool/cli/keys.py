"""`searchpool keys`: the commands that add, edit, list, remove, test and reset keys."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer import Argument, Option

from searchpool.cli import offers
from searchpool.cli.offers import FreeAllowance, LanguageFirst
from searchpool.cli.pooled import with_engine
from searchpool.cli.terminal import AsJson, Part, Styled, can_ask, print_json, say, table, warn
from searchpool.cli.views import KEYLESS, rate, show_attempts, why_not_ready
from searchpool.config import keys as pool_keys
from searchpool.config.edit import Draft, edit
from searchpool.config.files import MAX_FILE_BYTES, decode
from searchpool.config.home import Home
from searchpool.config.key_paste import content_lines, pasted_keys
from searchpool.config.problems import SettingsError, validated
from searchpool.config.resolve import bind, key_revision
from searchpool.config.schema import providers_of
from searchpool.config.snapshot import BrokenKey, Key, Snapshot
from searchpool.errors import ConfigError
from searchpool.models import AttemptCode, Tally, format_spend, priced
from searchpool.pool.engine import Engine
from searchpool.pool.request import Caller
from searchpool.providers.base import AnyProvider
from searchpool.providers.settings import KeyEntry

Text = str | None
"""Even a number is taken as text, so that an empty one can stand for the default."""
Id = Annotated[Text, Option(metavar="NAME", help="The key's name in results and logs.")]
Rpm = Annotated[Text, Option(metavar="N", help="Requests a minute that the vendor allows.")]
Qps = Annotated[Text, Option(metavar="N", help="The most requests in any one second.")]
Burst = Annotated[Text, Option(metavar="N", help="Requests that may start at once.")]
Account = Annotated[Text, Option(metavar="LABEL", help="Keys with one label share their limits.")]
Allowance = Annotated[Text, Option(metavar="N", help="Credits to spend in a month, or unlimited.")]
Remark = Annotated[Text, Option(metavar="TEXT", help="A note for yourself.")]
Env = Annotated[
    Text, Option("--env", metavar="VARIABLE", help="Store no secret, but read this each time.")
]
EndpointEnv = Annotated[Text, Option(metavar="VARIABLE", help="The same for a key's own endpoint.")]
BaseUrl = Annotated[Text, Option(metavar="URL", help="The provider's address, for all its keys.")]
Anonymous = Annotated[bool, Option("--anonymous", help="The entry is the provider's keyless tier.")]
Listed = Annotated[str, Argument(metavar="ID", help="As `keys list` shows it.")]

_ORIGINS = {"credentials": "credentials.env", "config": "config.toml", "none": "none needed"}

# Typer's own complaint about an extra argument would repeat a pasted secret.
_TAKES_EXTRA_ARGUMENTS = {"allow_extra_args": True}

keys = typer.Typer()


@keys.command(context_settings=_TAKES_EXTRA_ARGUMENTS)
def add(
    context: typer.Context,
    provider: Annotated[Text, Argument(metavar="PROVIDER", help="Asked for if left out.")] = None,
    id: Id = None,
    rpm: Rpm = None,
    qps: Qps = None,
    burst: Burst = None,
    account: Account = None,
    monthly_allowance: Allowance = None,
    remark: Remark = None,
    api_key_env: Env = None,
    endpoint_env: EndpointEnv = None,
    base_url: BaseUrl = None,
    anonymous: Anonymous = False,
    free_allowance: FreeAllowance = None,
    language_first: LanguageFirst = None,
) -> None:
    """Add a key to the pool.

    The secret is read from a hidden prompt, or from stdin with one key on each line. Where a key
    has an endpoint of its own, that goes on the last line.
    """
    fields = {name: text for name, text in _entry_fields(context).items() if text}
    if anonymous:
        fields["anonymous"] = True
    home = Home.find()
    # Report wrong settings and flags before the user goes to fetch a secret.
    saved = Draft(home)
    before = saved.snapshot()
    skipped: list[str] = []
    with naming_flags(context):
        kind = pool_keys.provider_to_add(saved, provider or _ask_provider(saved))
        validated(KeyEntry, fields)
        secret = endpoint = ""
        known = before.config.providers.get(kind.name)
        has_address = kind.default_base_url or base_url or getattr(known, "base_url", None)
        if not (has_address or kind.endpoint_variable) and can_ask():
            base_url = typer.prompt(f"The address of {kind.title}", err=True)
        if kind.key_variable and not (anonymous or api_key_env):
            pair = bool(kind.endpoint_variable) and not endpoint_env
            secret, endpoint = _take_secret(kind, pair=pair)
        is_counted = not (anonymous or account) and (monthly_allowance or kind.counts_free())
        is_apart = is_counted and offers.is_new_account(home, kind, pasted_keys(secret, kind))
        with edit(home) as draft:
            added = pool_keys.add_key(
                draft,
                kind.name,
                secret=secret,
                endpoint=endpoint,
                base_url=base_url,
                fields=fields,
                on_skip=skipped.append,
            )
            if is_apart:
                pool_keys.label_apart(draft, added)

    where = "" if added == [kind.name] else f" to {kind.name}"
    say("\n".join([f"Added {', '.join(added)}{where}.", *skipped]), wrap=True)
    if secret:
        say(f"The secret is in {home.credentials_file}")
    offers.make_offers(home, added, free_allowance=free_allowance, language_first=language_first)
    if not anonymous:
        offers.offer_cheapest_options(home, kind, before)
    offers.offer_fallback(home, before)
    _say_what_follows(kind, added, Draft(home).snapshot())


@keys.command("edit", context_settings=_TAKES_EXTRA_ARGUMENTS)
def edit_key(
    context: typer.Context,
    name: Listed,
    id: Id = None,
    rpm: Rpm = None,
    qps: Qps = None,
    burst: Burst = None,
    account: Account = None,
    monthly_allowance: Allowance = None,
    remark: Remark = None,
    api_key_env: Env = None,
    endpoint_env: EndpointEnv = None,
    base_url: BaseUrl = None,
    anonymous: Anonymous = False,
    free_allowance: FreeAllowance = None,
    language_first: LanguageFirst = None,
) -> None:
    """Change a key's settings, or with no flag, its secret.

    An empty value, as in --monthly-allowance=, returns a setting to its default. A new secret is
    read from a hidden prompt or from stdin.
    """
    fields, home = _entry_fields(context), Home.find()
    key = pool_keys.find_key(before := Draft(home), name)
    kind = providers_of(before.config())[key.provider]
    if anonymous and not key.entry.anonymous:
        raise ConfigError(
            f"That would lose the secret. Run: searchpool keys add {kind.name} --anonymous"
        )
    secret = endpoint = ""
    # With a flag, do not read stdin: in a shell's loop it holds the next ids, not a secret.
    if not fields and (base_url, free_allowance, language_first) == (None, None, None):
        if key.entry.anonymous or not kind.key_variable:
            raise ConfigError(f"{key.id} has no secret. Give a flag, such as --remark.")
        secret, endpoint = _take_secret(kind, pair=bool(kind.endpoint_variable))
    with naming_flags(context), edit(home) as draft:
        pool_keys.find_key(draft, name, key_revision(key))
        name = pool_keys.update_key(draft, name, secret=secret, endpoint=endpoint, fields=fields)
        if base_url is not None:
            draft.set(f"providers.{kind.name}.base_url", base_url or None)
    say(f"Saved {name}.")
    if isinstance(saved := pool_keys.find_key(draft, name), BrokenKey):
        warn(saved.message)
    if free_allowance is not None and monthly_allowance is None:
        provider = bind(kind, draft.config(), draft.variables)
        offers.settle_allowance(home, provider, [name], free_allowance)
    if free_allowance:
        with_engine(lambda engine: engine.end_grace(kind.name))
    if language_first:
        offers.offer_first_place(home, kind, answer=True)


@keys.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the keys, and where each secret comes from."""
    draft = Draft(Home.find())
    snapshot = draft.snapshot()
    listed = [_describe(key, snapshot) for key in pool_keys.list_keys(draft)]
    if as_json:
        print_json({"keys": listed})
    elif listed:
        table(("ID", "PROVIDER", "SECRET", "RATE", "NOTES"), map(_row, listed))
        for key in listed:
            if "problem" in key:
                warn(f"{key['id']}: {key['problem']}")
    else:
        advice = "No key is set up. Run: searchpool keys add"
        say(KEYLESS if snapshot.keyless else advice, wrap=True)


@keys.command()
def remove(
    key_id: Listed,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Stop using a key, and delete its stored secret."""
    home = Home.find()
    seen = key_revision(pool_keys.find_key(Draft(home), key_id))
    question = f"Remove {key_id}, and delete any secret stored for it?"
    if can_ask() and not yes and not typer.confirm(question, err=True):
        raise typer.Exit(1)
    with edit(home) as draft:
        pool_keys.find_key(draft, key_id, seen)
        removed = pool_keys.remove_key(draft, key_id)
    say(f"Removed {removed.id} from {removed.provider}.")
    if isinstance(removed, Key) and removed.origin == "environment":
        say("Its secret is still in your environment, but is no longer used.", wrap=True)
    if draft.snapshot().keyless:
        say(KEYLESS, wrap=True)


@keys.command("test")
def try_out(
    key_id: Annotated[
        Text, Argument(metavar="[ID]", help="A key or provider. Default: all.")
    ] = None,
    query: Annotated[str, Option(metavar="TEXT", help="What to search for.")] = "",
    as_json: AsJson = False,
) -> None:
    """Try keys with one small search each, which the vendor counts."""
    attempts = with_engine(lambda engine: engine.test_keys(key_id, Caller("cli"), query))
    if as_json:
        print_json({"attempts": [attempt.to_dict() for attempt in attempts]})
    else:
        show_attempts(attempts)
    if any(attempt.code is not AttemptCode.OK for attempt in attempts):
        raise typer.Exit(1)


@keys.command()
def reset(
    key_id: Annotated[Text, Argument(metavar="ID", help="Default: every key.")] = None,
) -> None:
    """Put cooling or parked keys back in service."""

    async def work(engine: Engine) -> None:
        ids = await engine.reset_keys(key_id)
        states = {key.id: key for p in (await engine.status()).providers for key in p.keys}
        for key in map(states.__getitem__, ids):
            why = why_not_ready(key)
            say(f"{key.id}: {why}" if why else f"{key.id} is in service.", wrap=True)
        if not ids:
            say("There is no usable key to reset.")

    with_engine(work)


@contextmanager
def naming_flags(context: typer.Context) -> Iterator[None]:
    """Reword a `SettingsError` to name the flag whose parameter has the setting's name."""
    flags = {each.name: each.opts[0] for each in context.command.params if each.opts[0][0] == "-"}

    def flag_for(path: str) -> str:
        first, *rest = path.split(".")
        return flags.get(first) or (flags.get(rest[-1], path) if rest else "")

    try:
        yield
    except SettingsError as error:
        raise SettingsError({flag_for(path): why for path, why in error.problems.items()}) from None


def _ask_provider(draft: Draft) -> str:
    choices = ", ".join(known := providers_of(draft.config()))
    if not can_ask():
        raise ConfigError(f"Name the provider, as in: searchpool keys add PROVIDER ({choices})")
    say(f"Providers: {choices}", wrap=True, err=True)
    return str(typer.prompt("Provider", default=next(iter(known)), err=True))


def _entry_fields(context: typer.Context) -> dict[str, Any]:
    """The fields that the flags set. An empty flag gives None, which is the default."""
    if context.args:
        raise ConfigError(
            "A key is never taken as an argument, which your shell's history and other users can "
            "see. Leave it out, and paste the key at the prompt or send it on stdin."
        )
    given = ((name, context.params.get(name)) for name in KeyEntry.model_fields)
    return {name: text or None for name, text in given if isinstance(text, str)}


def _take_secret(kind: type[AnyProvider], *, pair: bool) -> tuple[str, str]:
    """The pasted keys and, for a `pair`, their endpoint: from a hidden prompt, or else stdin."""
    hints = list(filter(None, (kind.key_hint, kind.key_url and f"Get a key at {kind.key_url}")))
    if can_ask():
        for hint in hints:
            say(hint, wrap=True, err=True)
        secret = typer.prompt(f"{kind.title} key (not shown)", hide_input=True, err=True)
        endpoint = typer.prompt("Endpoint (not shown)", hide_input=True, err=True) if pair else ""
        return secret, endpoint
    data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1) if sys.stdin else b""
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"stdin holds more than {MAX_FILE_BYTES >> 20} MiB. Send only keys.")
    text = decode("stdin", data)
    lines = content_lines(text)
    if len(lines) < 1 + pair:
        wanted = "the key and, on the next line, its endpoint" if pair else "the key"
        advice = f"Send {wanted} on stdin, or run this in a terminal to be asked."
        raise ConfigError(" ".join([advice, *hints]))
    if not pair:
        return text, ""
    number, endpoint = lines[-1]
    return "\n".join(text.splitlines()[: number - 1]), endpoint


def _say_what_follows(kind: type[AnyProvider], added: list[str], after: Snapshot) -> None:
    name, config = kind.name, after.config
    if not (setup := after.setups.get(name)):
        warn(f"{name} is not used: see allowed_providers and providers.{name}.enabled.")
        return
    for key in setup.broken_keys:
        if key.id in added:
            warn(key.message)
    in_use = [n for n, s in after.setups.items() if n not in after.chain or len(s.keys) > 1]
    unnamed = kind.private and name not in config.provider_priority and len(in_use) > 1
    tier = kind.anonymous_tier
    entries = [key.entry for key in setup.keys if key.id in added]
    if keyed := [entry for entry in entries if not entry.anonymous]:
        _say_price(setup.provider, keyed[0])
    if tier and not tier.searches and any(entry.anonymous for entry in entries):
        say(f"It only reads pages: {kind.title} searches only with a key.", wrap=True)
    elif domains := setup.provider.settings.domains:
        say(f"It serves searches that name it, or are limited to {', '.join(domains)}.", wrap=True)
    elif config.default_provider != name and (config.default_provider or unnamed):
        say(f"It serves only searches that name it, as with --provider {name}.", wrap=True)
    elif kind.relays and len(in_use) > 1:
        say(f"Searches try {', '.join(in_use)}. To change that, set provider_priority.", wrap=True)
    say("To try it, run: searchpool keys test", f" {added[0]}" if len(added) == 1 else "")


def _say_price(provider: AnyProvider, entry: KeyEntry) -> None:
    own, (credits, listed, _) = provider.own_price(entry), provider.usual_price
    if cost := priced(credits, listed if own is None else own, provider.currency):
        spend = format_spend(Tally(credits=credits, cost=cost))
        when = "Past the included credits" if provider.free else "With these settings"
        say(f"{when}, a search costs {spend}.", wrap=True)


def _describe(key: Key | BrokenKey, snapshot: Snapshot) -> dict[str, Any]:
    shown = {"rpm", "burst", "qps", "account", "monthly_allowance", "remark", "anonymous"}
    fields = key.entry.model_dump(include=shown, exclude_none=True)
    tier = providers_of(snapshot.config)[key.provider].anonymous_tier
    if key.entry.anonymous and tier and tier.vendor_qps:
        fields["rpm"] = min(key.entry.rpm, tier.default_rpm or tier.vendor_qps * 60)
    setup = snapshot.setups.get(key.provider)
    if setup and not key.entry.anonymous and setup.provider.bills_past_free():
        fields.setdefault("monthly_allowance", setup.provider.free_credits)
    return {
        "id": key.id,
        "provider": key.provider,
        "enabled": snapshot.config.allows(key.provider),
        **({"origin": key.origin} if isinstance(key, Key) else {"problem": key.message}),
        **({"variable": key.entry.api_key_env} if key.entry.api_key_env else {}),
        **fields,
    }


def _row(key: dict[str, Any]) -> list[Part]:
    notes = [
        None if key["enabled"] else "provider is off",
        f"account {key['account']}" if "account" in key else None,
        f"{key['monthly_allowance']} a month" if "monthly_allowance" in key else None,
        key.get("remark"),
    ]
    origin = key.get("origin")
    return [
        key["id"],
        key["provider"],
        _ORIGINS.get(origin, origin) if origin else Styled("missing", "red"),
        rate(key["rpm"], key.get("qps")),
        "; ".join(filter(None, notes)),
    ]
