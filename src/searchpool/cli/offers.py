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
    bool | None,
    typer.Option(
        "--free-allowance/--no-free-allowance",
        help="Stop at the free monthly credits of a vendor that would bill for more, or go on.",
    ),
]
LanguageFirst = Annotated[
    bool | None,
    typer.Option(
        "--language-first/--no-language-first",
        help="Send queries in the vendor's home language, such as Chinese, to it first.",
    ),
]

_LANGUAGE_NAMES = {"zh": "Chinese"}


def is_new_account(home: Home, kind: type[AnyProvider], count: int, *, capped: bool) -> bool:
    """Whether `count` new keys each have credits of their own, apart from all others."""
    if not (capped or kind.counts_free()):
        return False
    keys = [k for k in list_keys(Draft(home)) if isinstance(k, Key) and k.provider == kind.name]
    if count == 1 and not any(key.credential.secret for key in keys):
        spending = with_engine(lambda engine: engine.spending("key", None), quiet=True)
        used = (r for r in spending["rows"] if not r["name"].endswith("-anonymous"))
        if not any(kind.name in row["credits"] for row in used):
            return False
    subject = "Is this key" if count == 1 else "Is each of these keys"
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
            allowance = "unlimited" if stop is False else None
            update_key(draft, key_id, fields={"monthly_allowance": allowance})
    if stop is False:
        say(f"Past {credits} a month, searches with {', '.join(key_ids)} are billed.", wrap=True)
    else:
        say(
            f"Searches with {', '.join(key_ids)} stop at {credits} a month. To pay for more:",
            wrap=True,
        )
        say(f"searchpool keys edit {key_ids[0]} --monthly-allowance unlimited", indent=2)


def offer_first_place(home: Home, kind: type[AnyProvider], answer: bool | None) -> None:
    provider, language = kind.name, kind.home_language
    if not language or (
        provider in Draft(home).config().language_priority.get(language, ()) and not answer
    ):
        return
    queries = f"queries in {_LANGUAGE_NAMES.get(language, language)}"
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
    if (
        not kind.free_plan_offer
        or is_set
        or (setup and any(k.credential.secret for k in setup.keys))
    ):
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
