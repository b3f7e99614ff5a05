"""`searchpool keys`: the commands that add, edit, list, remove, test and reset keys."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import typer

from searchpool.cli import offers
from searchpool.cli.offers import FreeAllowance, LanguageFirst
from searchpool.cli.pooled import with_engine
from searchpool.cli.terminal import AsJson, Part, Styled, can_ask, print_json, say, table, warn
from searchpool.cli.views import KEYLESS, rate, show_attempts, why_not_ready
from searchpool.config.edit import Draft, edit
from searchpool.config.files import MAX_FILE_BYTES, decode
from searchpool.config.home import Home
from searchpool.config.key_paste import content_lines, pasted_keys
from searchpool.config.keys import (
    add_key,
    find_key,
    label_apart,
    list_keys,
    provider_to_add,
    remove_key,
    update_key,
)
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

# Numbers are taken as text, so that an empty one can stand for the default.
Id = Annotated[
    str | None, typer.Option("--id", metavar="NAME", help="The key's name in results and logs.")
]
Rpm = Annotated[
    str | None, typer.Option(metavar="N", help="Requests a minute that the vendor allows.")
]
Qps = Annotated[str | None, typer.Option(metavar="N", help="The most requests in any one second.")]
Burst = Annotated[str | None, typer.Option(metavar="N", help="Requests that may start at once.")]
Account = Annotated[
    str | None, typer.Option(metavar="LABEL", help="Keys with one label share their limits.")
]
Allowance = Annotated[
    str | None,
    typer.Option(metavar="N", help="Credits that the key may spend in a month, or unlimited."),
]
Remark = Annotated[str | None, typer.Option(metavar="TEXT", help="A note for yourself.")]
Env = Annotated[
    str | None,
    typer.Option(metavar="VARIABLE", help="Store no secret, but read this variable each time."),
]
EndpointEnv = Annotated[
    str | None, typer.Option(metavar="VARIABLE", help="The same for a key's own endpoint.")
]
BaseUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="The provider's address, for all its keys.")
]
OneOrAll = Annotated[str | None, typer.Argument(metavar="ID", help="Every key, if left out.")]

_FIELDS = {"key_id": "id", "env": "api_key_env"} | {
    name: name
    for name in ("rpm", "qps", "burst", "account", "monthly_allowance", "remark", "endpoint_env")
}
"""The field of a key's entry that each parameter sets."""
_NUMBERS = ("rpm", "qps", "burst", "monthly_allowance")
_FLAGS = {"api_key_env": "--env", "secret": "", "endpoint": "", "provider": ""}
"""The flag for each field whose flag is not simply its name. An empty one has no flag."""

_ORIGINS = {"credentials": "credentials.env", "config": "config.toml", "none": "none needed"}

# Typer's own complaint about an extra argument would repeat a pasted secret.
_TAKES_EXTRA_ARGUMENTS = {"allow_extra_args": True}

keys = typer.Typer(help="Add, edit, list, remove, test and reset keys.")


@keys.command(context_settings=_TAKES_EXTRA_ARGUMENTS)
def add(
    context: typer.Context,
    provider: Annotated[
        str | None, typer.Argument(metavar="PROVIDER", help="Asked for if left out.")
    ] = None,
    key_id: Id = None,
    rpm: Rpm = None,
    qps: Qps = None,
    burst: Burst = None,
    account: Account = None,
    monthly_allowance: Allowance = None,
    remark: Remark = None,
    env: Env = None,
    endpoint_env: EndpointEnv = None,
    base_url: BaseUrl = None,
    anonymous: Annotated[
        bool, typer.Option("--anonymous", help="Add the provider's keyless tier.")
    ] = False,
    free_allowance: FreeAllowance = None,
    language_first: LanguageFirst = None,
) -> None:
    """Add a key to the pool.

    The secret is read from a hidden prompt, or from stdin with one key on each line. Where a key
    has an endpoint of its own, that goes on the last line.
    """
    fields = {n: value for n, value in _entry_fields(context).items() if value is not None}
    if anonymous:
        fields["anonymous"] = True
    home = Home.find()
    # Report wrong settings and flags before the user goes to fetch a secret.
    saved = Draft(home)
    before = saved.snapshot()
    kind = _chosen_provider(saved, provider)
    skipped: list[str] = []
    with _naming_flags():
        validated(KeyEntry, fields)
        secret = endpoint = ""
        known = before.config.providers.get(kind.name)
        has_address = kind.default_base_url or base_url or getattr(known, "base_url", None)
        if not (has_address or kind.endpoint_variable) and can_ask():
            base_url = typer.prompt(f"The address of {kind.title}", err=True)
        if kind.key_variable and not (anonymous or env):
            pair = bool(kind.endpoint_variable) and not endpoint_env
            secret, endpoint = _take_secret(kind, pair=pair)
        count, capped = len(pasted_keys(secret, kind)) or 1, "monthly_allowance" in fields
        is_apart = not (anonymous or account) and offers.is_new_account(
            home, kind, count, capped=capped
        )
        with edit(home) as draft:
            added = add_key(
                draft,
                kind.name,
                secret=secret,
                endpoint=endpoint,
                base_url=base_url,
                fields=fields,
                on_skip=skipped.append,
            )
            if is_apart:
                label_apart(draft, added)

    where = "" if added == [kind.name] else f" to {kind.name}"
    say(f"Added {', '.join(added)}{where}.", wrap=True)
    for note in skipped:
        say(note, wrap=True)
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
    name: Annotated[str, typer.Argument(metavar="ID", help="As `keys list` shows it.")],
    key_id: Id = None,
    rpm: Rpm = None,
    qps: Qps = None,
    burst: Burst = None,
    account: Account = None,
    monthly_allowance: Allowance = None,
    remark: Remark = None,
    env: Env = None,
    endpoint_env: EndpointEnv = None,
    base_url: BaseUrl = None,
    anonymous: Annotated[
        bool, typer.Option("--anonymous", help="Only for a keyless entry, which stays one.")
    ] = False,
    free_allowance: FreeAllowance = None,
    language_first: LanguageFirst = None,
) -> None:
    """Change a key's settings, or with no flag, its secret.

    An empty value, as in --monthly-allowance=, returns a setting to its default. A new secret is
    read from a hidden prompt or from stdin.
    """
    fields, home = _entry_fields(context), Home.find()
    key = find_key(before := Draft(home), name)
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
    with _naming_flags(), edit(home) as draft:
        find_key(draft, name, key_revision(key))
        name = update_key(draft, name, secret=secret, endpoint=endpoint, fields=fields)
        if base_url is not None:
            draft.set(f"providers.{kind.name}.base_url", base_url or None)
    say(f"Saved {name}.")
    if isinstance(saved := find_key(draft, name), BrokenKey):
        warn(saved.message)
    if free_allowance is not None and monthly_allowance is None:
        offers.settle_allowance(
            home, bind(kind, draft.config(), draft.variables), [name], free_allowance
        )
    if free_allowance:
        with_engine(lambda engine: engine.end_grace(kind.name))
    if language_first:
        offers.offer_first_place(home, kind, answer=True)


@keys.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the keys, and where each secret comes from."""
    draft = Draft(Home.find())
    snapshot = draft.snapshot()
    listed = [_describe(key, snapshot) for key in list_keys(draft)]
    if as_json:
        print_json({"keys": listed})
    elif listed:
        heads = [Styled(head, "dim") for head in ("ID", "PROVIDER", "SECRET", "RATE", "NOTES")]
        table([heads, *map(_row, listed)])
        for key in listed:
            if "problem" in key:
                warn(f"{key['id']}: {key['problem']}")
    else:
        say(
            KEYLESS if snapshot.keyless else "No key is set up. Run: searchpool keys add", wrap=True
        )


@keys.command()
def remove(
    key_id: Annotated[str, typer.Argument(metavar="ID", help="As `keys list` shows it.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Stop using a key, and delete its stored secret."""
    home = Home.find()
    seen = key_revision(find_key(Draft(home), key_id))
    question = f"Remove {key_id}, and delete any secret stored for it?"
    if can_ask() and not yes and not typer.confirm(question, err=True):
        raise typer.Exit(1)
    with edit(home) as draft:
        find_key(draft, key_id, seen)
        removed = remove_key(draft, key_id)
    say(f"Removed {removed.id} from {removed.provider}.")
    if isinstance(removed, Key) and removed.origin == "environment":
        say("Its secret is still in your environment, but is no longer used.", wrap=True)
    if draft.snapshot().keyless:
        say(KEYLESS, wrap=True)


@keys.command("test")
def try_out(
    key_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A key, or a provider. Default: all.")
    ] = None,
    query: Annotated[str, typer.Option(metavar="TEXT", help="What to search for.")] = "",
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
def reset(key_id: OneOrAll = None) -> None:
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


def _chosen_provider(draft: Draft, name: str | None) -> type[AnyProvider]:
    if name is None:
        choices = ", ".join(known := providers_of(draft.config()))
        if not can_ask():
            raise ConfigError(f"Name the provider, as in: searchpool keys add PROVIDER ({choices})")
        say(f"Providers: {choices}", wrap=True, err=True)
        name = typer.prompt("Provider", default=next(iter(known)), err=True)
    with _naming_flags():
        return provider_to_add(draft, name)


def _entry_fields(context: typer.Context) -> dict[str, Any]:
    """The fields that the flags set. An empty flag gives None, which is the default."""
    if context.args:
        raise ConfigError(
            "A key is never taken as an argument, which your shell's history and other users can "
            "see. Leave it out, and paste the key at the prompt or send it on stdin."
        )
    return {
        field: None if not text else _number(text) if field in _NUMBERS else text
        for name, field in _FIELDS.items()
        if (text := context.params[name]) is not None
    }


def _number(text: str) -> float | str:
    """Text that is not a number is passed on, so that `KeyEntry` refuses it in its usual words."""
    with suppress(ValueError):
        return int(number) if (number := float(text)).is_integer() else number
    return text


@contextmanager
def _naming_flags() -> Iterator[None]:
    """Reword a `SettingsError` so that it names flags rather than fields."""
    try:
        yield
    except SettingsError as error:
        problems = {_flag(field): message for field, message in error.problems.items()}
        raise SettingsError(problems) from None


def _flag(field: str) -> str:
    if field.endswith(".base_url"):
        return "--base-url"
    return field if "." in field or not field else _FLAGS.get(field, f"--{field.replace('_', '-')}")


def _take_secret(kind: type[AnyProvider], *, pair: bool) -> tuple[str, str]:
    """The pasted keys and, for a `pair`, their endpoint: from a hidden prompt, or else stdin."""
    return _ask_secret(kind, pair) if can_ask() else _read_secret(kind, pair)


def _ask_secret(kind: type[AnyProvider], pair: bool) -> tuple[str, str]:
    for line in _where_to_get_a_key(kind):
        say(line, wrap=True, err=True)
    secret = typer.prompt(f"{kind.title} key (not shown)", hide_input=True, err=True)
    endpoint = typer.prompt("Endpoint (not shown)", hide_input=True, err=True) if pair else ""
    return secret, endpoint


def _read_secret(kind: type[AnyProvider], pair: bool) -> tuple[str, str]:
    data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1) if sys.stdin else b""
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"stdin holds more than {MAX_FILE_BYTES >> 20} MiB. Send only keys.")
    text = decode("stdin", data)
    lines = content_lines(text)
    if len(lines) < 1 + pair:
        wanted = "the key and, on the next line, its endpoint" if pair else "the key"
        advice = f"Send {wanted} on stdin, or run this in a terminal to be asked."
        raise ConfigError(" ".join([advice, *_where_to_get_a_key(kind)]))
    if not pair:
        return text, ""
    number, endpoint = lines[-1]
    return "\n".join(text.splitlines()[: number - 1]), endpoint


def _where_to_get_a_key(kind: type[AnyProvider]) -> list[str]:
    return list(filter(None, (kind.key_hint, kind.key_url and f"Get a key at {kind.key_url}")))


def _say_what_follows(kind: type[AnyProvider], added: list[str], after: Snapshot) -> None:
    name, config = kind.name, after.config
    if name not in after.setups:
        warn(f"{name} is not used: see allowed_providers and providers.{name}.enabled.")
        return
    for key in after.setups[name].broken_keys:
        if key.id in added:
            warn(key.message)
    in_use = [n for n, s in after.setups.items() if n not in after.chain or len(s.keys) > 1]
    unnamed = kind.private and name not in config.provider_priority and len(in_use) > 1
    tier = kind.anonymous_tier
    entries = [key.entry for key in after.setups[name].keys if key.id in added]
    if keyed := [entry for entry in entries if not entry.anonymous]:
        _say_price(after.setups[name].provider, keyed[0])
    if tier and not tier.searches and any(entry.anonymous for entry in entries):
        say(f"It only reads pages: {kind.title} searches only with a key.", wrap=True)
    elif domains := after.setups[name].provider.settings.domains:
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
