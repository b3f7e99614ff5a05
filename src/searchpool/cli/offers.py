"""The questions that `keys add` asks. A script gets the safe answer to each.

Call these outside `edit`, so that other editors do not wait for the user.
"""

from collections.abc import Sequence
from typing import Annotated

import typer

from searchpool.cli.pooled import with_engine
from searchpool.cli.terminal import can_ask, say
from searchpool.config.edit import Draft, edit
from searchpool.config.home import Home
from searchpool.config.keys import list_keys, update_key
from searchpool.config.schema import keyless_mode
from searchpool.config.snapshot import Key, Snapshot
from searchpool.providers.base import AnyProvider

FreeAllowance = Annotated[
    bool | None, typer.Option(help="Stop at a vendor's free monthly credits, or go on and pay.")
]
LanguageFirst = Annotated[
    bool | None, typer.Option(help="Send queries in the vendor's home language to it first.")
]


def is_new_account(home: Home, kind: type[AnyProvider], new: Sequence[str]) -> bool:
    """Whether the `new` keys each have credits of their own, apart from all others."""
    keys = [k for k in list_keys(Draft(home)) if isinstance(k, Key) and k.provider == kind.name]
    if len(new) < 2 and not any(key.credential.secret for key in keys):
        spending = with_engine(lambda engine: engine.spending("key", None), quiet=True)
        used = (r for r in spending["rows"] if not r["name"].endswith("-anonymous"))
        if not any(kind.name in row["credits"] for row in used):
            return False
    subject = "Is this key" if len(new) < 2 else "Is each of these keys"
    question = f"{subject} of another {kind.title} account than the others that you have used?"
    advice = "Keys with no label count as one account. For a key of another, give --account LABEL."
    return _accepted(None, question, advice, default=False)


def make_offers(
    home: Home,
    key_ids: Sequence[str],
    *,
    free_allowance: bool | None = None,
    language_first: bool | None = None,
) -> None:
    """Offer what suits these keys, which are saved already. For an answer of None, ask."""
    for setup in Draft(home).snapshot().setups.values():
        provider = setup.provider
        if keys := [key for key in setup.keys if key.id in key_ids and not key.entry.anonymous]:
            if unset := [key.id for key in keys if key.entry.monthly_allowance is None]:
                settle_allowance(home, provider, unset, free_allowance)
            offer_first_place(home, type(provider), language_first)


def settle_allowance(
    home: Home, provider: AnyProvider, key_ids: Sequence[str], stop: bool | None
) -> None:
    if not provider.bills_past_free():
        return
    credits = f"{provider.free_credits:,}"
    fact = f"{provider.title} bills what goes past {credits} free searches a month."
    if stop is None and can_ask():
        stop = typer.confirm(f"{fact} Stop there?", default=True, err=True)
    with edit(home) as draft:
        for key_id in key_ids:
            fields = {"monthly_allowance": "unlimited" if stop is False else None}
            update_key(draft, key_id, fields=fields)
    names = ", ".join(key_ids)
    if stop is False:
        say(f"Past {credits} a month, searches with {names} are billed.", wrap=True)
    else:
        say(f"Searches with {names} stop at {credits} a month. To pay for more:", wrap=True)
        say(f"searchpool keys edit {key_ids[0]} --monthly-allowance unlimited", indent=2)


def offer_first_place(home: Home, kind: type[AnyProvider], answer: bool | None) -> None:
    provider, language = kind.name, kind.home_language
    is_listed = provider in Draft(home).config().language_priority.get(language or "", ())
    if not language or (is_listed and not answer):
        return
    queries = f"queries in {'Chinese' if language == 'zh' else language}"
    setting = f"language_priority.{language}"
    line = f'{setting} = ["{provider}"]'
    advice = f"To send {queries} to it first, put {line} at the top of {home.config_file}"
    if _accepted(answer, f"Send {queries} to {provider} first?", advice, default=True):
        with edit(home) as draft:
            others = draft.config().language_priority.get(language, ())
            draft.set(setting, list(dict.fromkeys([provider, *others])))
        say(f"From now on, {queries} go to {provider} first.")


def offer_cheapest_options(home: Home, kind: type[AnyProvider], before: Snapshot) -> None:
    """Only with a provider's first key."""
    setup, table = before.setups.get(kind.name), before.config.providers.get(kind.name)
    is_set = table and table.model_fields_set & kind.cheapest_options.keys()
    had_key = setup and any(key.credential.secret for key in setup.keys)
    if not kind.free_plan_offer or is_set or had_key:
        return
    lines = ", ".join(f'{name} = "{value}"' for name, value in kind.cheapest_options.items())
    advice = f"{kind.free_plan_offer}: put {lines} under [providers.{kind.name}]."
    if _accepted(None, f"{kind.free_plan_offer}?", advice, default=False):
        with edit(home) as draft:
            draft.set(f"providers.{kind.name}", kind.cheapest_options)


def offer_fallback(home: Home, before: Snapshot) -> None:
    """The answer is saved, so that it is asked only once."""
    after = Draft(home).snapshot()
    if after.config.keyless or keyless_mode(after.config) == "off" or after.keyless:
        return
    if can_ask():
        question = "When no key can serve, send the query to other vendors' keyless tiers?"
        answer = typer.confirm(question, default=False, err=True)
        with edit(home) as draft:
            draft.set("keyless", "fallback" if answer else "auto")
    elif before.keyless:
        say(
            "The keyless tiers are no longer used. To use them when no key can serve, put "
            f'keyless = "fallback" at the top of {home.config_file}',
            wrap=True,
        )


def _accepted(answer: bool | None, question: str, advice: str, *, default: bool) -> bool:
    if answer is not None:
        return answer
    if can_ask():
        return typer.confirm(question, default=default, err=True)
    say(advice)
    return False
