"""Offers made for a new key: to cap it at its free credits, or to try it first for a language."""

from collections.abc import Sequence
from typing import Annotated

import typer

from searchpool.cli.terminal import can_ask, say
from searchpool.config.edit import Draft, edit
from searchpool.config.home import Home
from searchpool.config.keys import list_keys, update_key
from searchpool.providers import PROVIDERS

FreeAllowance = Annotated[
    bool | None,
    typer.Option(
        "--free-allowance/--no-free-allowance",
        help="Stop at the vendor's free monthly credits, where more would be billed.",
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


def make_offers(
    home: Home,
    key_ids: Sequence[str],
    *,
    free_allowance: bool | None = None,
    language_first: bool | None = None,
) -> None:
    """Offer what suits these keys, which are saved already, and save what is accepted.

    For an answer of None, the user is asked. Without a terminal, nothing changes and the setting
    is named instead. Call this outside `edit`, so that other editors do not wait for the user.
    """

    draft = Draft(home)
    new = [key for key in list_keys(draft) if key.id in key_ids]
    for name in dict.fromkeys(key.provider for key in new):
        provider = PROVIDERS[name]
        uncapped = [k.id for k in new if k.provider == name and k.entry.monthly_allowance is None]
        if provider.free_monthly_credits and uncapped:
            credits = provider.free_monthly_credits
            _offer_allowance(home, provider.title, credits, uncapped, free_allowance)
        if provider.home_language:
            _offer_first_place(home, name, provider.home_language, language_first)


def _offer_allowance(
    home: Home, title: str, credits: int, key_ids: Sequence[str], answer: bool | None
) -> None:

    fact = f"{title} bills what goes past {credits} free searches a month."
    setting = f"To stop there, give the key monthly_allowance = {credits} in {home.config_file}"
    if _accepted(answer, f"{fact} Stop there?", f"{fact} {setting}"):
        with edit(home) as draft:
            for key_id in key_ids:
                update_key(draft, key_id, fields={"monthly_allowance": credits})
        say(f"Searches with {', '.join(key_ids)} stop at {credits} a month.", wrap=True)


def _offer_first_place(home: Home, provider: str, language: str, answer: bool | None) -> None:

    if provider in Draft(home).config().language_priority.get(language, ()) and not answer:
        return
    queries = f"queries in {_LANGUAGE_NAMES.get(language, language)}"
    setting = f"language_priority.{language}"
    line = f'{setting} = ["{provider}"]'
    advice = f"To send {queries} to it first, put {line} at the top of {home.config_file}"
    if _accepted(answer, f"Send {queries} to {provider} first?", advice):
        with edit(home) as draft:
            others = draft.config().language_priority.get(language, ())
            draft.set(setting, list(dict.fromkeys([provider, *others])))
        say(f"From now on, {queries} go to {provider} first.")


def _accepted(answer: bool | None, question: str, advice: str) -> bool:
    if answer is not None:
        return answer
    if can_ask():
        return typer.confirm(question, default=True, err=True)
    say(advice)
    return False
