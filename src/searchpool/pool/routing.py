"""Which providers may see a request, and in what order."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from pydantic import ValidationError

from searchpool.config.schema import DIRECT_READER, known_reader
from searchpool.errors import (
    CredentialMissingError,
    InvalidRequestError,
    RefusalError,
    did_you_mean,
    explain,
)
from searchpool.messages import Message
from searchpool.models import ALL_PROVIDERS, SearchRequest
from searchpool.pool.keys import KeyGroup, KeySet
from searchpool.pool.request import Caller, Request
from searchpool.providers import OWN_NAME
from searchpool.providers.base import PageQuery, Reader
from searchpool.query.request import ParsedRequest
from searchpool.query.urls import Sites, covers, not_this, only_these, read_sites

_MOST_OPTIONS = 500


class Order(NamedTuple):
    """The groups that may serve a call, and what the balancer may change in their order."""

    tiers: Sequence[Sequence[KeyGroup]]
    """A later tier serves only when an earlier one cannot within the time allowed."""
    chosen: Container[str] = ()
    """The providers that keep their place even if they must be paid."""
    kept: Container[str] = ()
    """The providers whose included credits are kept for another language while others last."""


def in_order(
    tiers: Sequence[Sequence[KeyGroup]], first: Iterable[str], kept: Container[str] = ()
) -> Order:
    """`first` has the providers whose place the user has set for this call."""
    groups = [group for tier in tiers for group in tier]
    if any(group.in_chain for group in groups):
        tiers = [
            [g for g in tier if g.in_chain is last] for last in (False, True) for tier in tiers
        ]
    return Order(tiers, {*first, *(group.name for group in groups if group.provider.relays)}, kept)


def pinned_provider(keys: KeySet, asked_for: str | None) -> str | None:
    """The one provider to use, or `all`, or None for the usual order."""
    if asked_for is None:
        return keys.config.default_provider
    if (name := asked_for.lower()) == ALL_PROVIDERS:
        return ALL_PROVIDERS
    # A team's gateway may have providers of its own, whose names only it knows.
    has_relay = any(group.provider.relays for group in keys.groups)
    if has_relay and OWN_NAME.fullmatch(name) and not keys.known.canonical(name):
        return _allowed(keys, name)
    usable = {group.name for group in keys.search_groups} | {ALL_PROVIDERS}
    return _allowed(keys, _known(keys, asked_for, "provider", usable))


def eligible_groups(
    keys: KeySet, pinned: str | None, language: str | None = None
) -> list[KeyGroup]:
    """The groups that may serve a search of the public web, best first. Raises if there is none."""
    if pinned == ALL_PROVIDERS:
        groups = [group for group in _public(keys) if not group.provider.private]
        groups = [group for group in groups if keys.snapshot.keyless or not group.in_chain]
    elif pinned:
        groups = _named(keys, keys.search_groups, pinned)
    else:
        groups = _in_usual_order(keys, keys.config.language_priority.get(language or "", ()))
    if not groups:
        raise CredentialMissingError(_nobody_can_serve(keys, pinned))
    return groups


def usual_groups(keys: KeySet) -> list[KeyGroup]:
    """Those of a search that sets nothing. A pool with only private providers works too."""
    pinned = keys.config.default_provider
    only_private = not (pinned or _public(keys))
    return (only_private and keys.search_groups) or eligible_groups(keys, pinned)


def groups_for(request: Request, parsed: ParsedRequest, pinned: str | None) -> list[KeyGroup]:
    """The groups that may serve this search for its caller, best first. Raises if there is none."""
    keys, caller = request.keys, request.caller
    named = pinned if parsed.request.provider and pinned != ALL_PROVIDERS else None
    if owners := _owners(keys, parsed):
        if named and named not in owners:
            raise RefusalError(403, Message("private_search", provider=owners[0]))
        groups = [g for g in keys.search_groups if g.name in ([named] if named else owners)]
        if not groups:
            raise CredentialMissingError(_nobody_can_serve(keys, named or owners[0]))
    else:
        groups = eligible_groups(keys, pinned, parsed.language)
    if caller.providers is None:
        return groups
    if named:
        check_allowed(caller, named)
    if not (permitted := [group for group in groups if caller.may_use(group.name)]):
        check_allowed(caller, groups[0].name)
    return permitted


def check_allowed(caller: Caller, *providers: str) -> None:
    """Raises `RefusalError` unless the caller's token may use them all."""
    for provider in providers:
        if not caller.may_use(provider):
            names = tuple(sorted(caller.providers or ()))
            why = Message("token_providers", name=caller.name, provider=provider, names=names)
            raise RefusalError(403, why)


def without_private_domains(keys: KeySet, parsed: ParsedRequest) -> ParsedRequest:
    """For a search of both public and private sites: vendors are asked only for the public ones."""
    private = frozenset().union(*keys.private_domains.values())
    sites = read_sites(parsed.query) or Sites(parsed.query)
    if not any(covers(private, each) for each in (*parsed.include_domains, *sites.include)):
        return parsed
    typed = tuple(each for each in sites.include if not covers(private, each))
    terms = [only_these(typed)] if typed else []
    query = " ".join([sites.rest, *terms, *map(not_this, sites.exclude)])
    return replace(
        parsed,
        query=query,
        sites=parsed.sites and read_sites(query),
        include_domains=tuple(d for d in parsed.include_domains if not covers(private, d)),
        notices=(*parsed.notices, Message("private_left_out")),
    )


def _owners(keys: KeySet, parsed: ParsedRequest) -> list[str]:
    """The private providers to whose domains the search is limited, by a list or by `site:`."""
    if not (private := keys.private_domains):
        return []
    sites = read_sites(parsed.query)  # Even a search that is taken verbatim must not leak.
    for limit in parsed.include_domains, sites.include if sites else ():
        owners = [[name for name in private if covers(private[name], each)] for each in limit]
        if limit and all(owners):
            return list(dict.fromkeys(name for names in owners for name in names))
    return []


def _public(keys: KeySet) -> list[KeyGroup]:
    return [group for group in keys.search_groups if group.name not in keys.private_domains]


def eligible_readers(
    request: Request, asked_for: str | None, query: PageQuery
) -> list[KeyGroup | None]:
    """The readers that may serve, best first, with None for `direct`. Raises if there is none."""
    keys, direct = request.keys, request.caller.direct
    config, pinned = keys.config, _pinned_reader(keys, asked_for, direct)
    groups = [group for group in keys.groups if isinstance(group.provider, Reader)]
    if pinned:
        groups = _named(keys, groups, pinned)
    elif config.keyless != "fallback" and not all(group.in_chain for group in groups):
        groups = [group for group in groups if not group.in_chain]
    if not pinned and keys.known.reads(config.default_provider):
        groups = [g for g in groups if g.name in (config.default_provider, *config.fetch_priority)]
    readers: list[KeyGroup | None] = [*groups]
    if direct and config.allows(DIRECT_READER) and pinned in (None, DIRECT_READER):
        readers.append(None)
    if not readers:
        raise CredentialMissingError(_nobody_can_read(keys, pinned))
    names = [reader.name if reader else DIRECT_READER for reader in readers]
    if pinned or not any(map(request.caller.may_use, names)):
        check_allowed(request.caller, pinned or names[0], names[0])
    readers = [r for r, name in zip(readers, names, strict=True) if request.caller.may_use(name)]

    def rank(reader: KeyGroup | None) -> tuple[bool, int, bool]:
        honours = reader is not None and cast("Reader", reader.provider).takes_extract_options
        place = _place(reader.name if reader else DIRECT_READER, config.fetch_priority)
        return query.has_extract_options and not honours, place, bool(reader and reader.in_chain)

    readers.sort(key=rank)
    # Where hosts are restricted `direct` goes first, since a vendor may follow a redirect unseen.
    return sorted(readers, key=bool) if request.caller.one_host or request.blocked else readers


def option_overrides(keys: KeySet, request: SearchRequest) -> dict[str, dict[str, object]]:
    """The request's `provider_options` by canonical name, checked whoever ends up serving."""
    overrides = {}
    entries = 0
    for asked_for, options in request.provider_options.items():
        name = _known(keys, asked_for, "provider_options")
        entries += sum(len(v) if isinstance(v, list | tuple) else 1 for v in options.values())
        if entries > _MOST_OPTIONS:
            why = f"Give at most {_MOST_OPTIONS} values in all, counting each entry of a list"
            raise InvalidRequestError(Message("about", field="provider_options", why=why))
        options_type = keys.known[name].options_type
        try:
            options_type.model_validate(options)
        except ValidationError as error:
            problem = explain(error, options_type.model_fields, prefix=f"provider_options.{name}.")
            raise InvalidRequestError(problem) from None
        overrides[name] = options
    return overrides


def _named(keys: KeySet, groups: Sequence[KeyGroup], name: str) -> list[KeyGroup]:
    """The named provider's groups. If it is not set up here, a team's gateway may have it."""
    is_set_up = any(group.name == name and not group.in_chain for group in keys.groups)
    elsewhere = (
        name != DIRECT_READER
        and name not in keys.private_domains
        and not is_set_up
        and keys.config.allows(name)
    )
    return [g for g in groups if g.name == name or (elsewhere and g.provider.relays)]


def _in_usual_order(keys: KeySet, first: Sequence[str]) -> list[KeyGroup]:
    groups = _public(keys)
    if len({group.name for group in groups if not group.in_chain}) != 1:
        listed = (*first, *keys.config.provider_priority)
        groups = [group for group in groups if not group.provider.private or group.name in listed]
    return sorted(groups, key=lambda group: _place(group.name, first)) if first else groups


def _place(name: str, order: Sequence[str]) -> int:
    return order.index(name) if name in order else len(order)


def _pinned_reader(keys: KeySet, asked_for: str | None, direct: bool) -> str | None:
    if asked_for is None or asked_for.lower() == ALL_PROVIDERS:
        return None
    try:
        name = known_reader(asked_for, keys.known)
    except ValueError:
        usable = {group.name for group in keys.groups if isinstance(group.provider, Reader)}
        usable |= {DIRECT_READER} if direct and keys.config.allows(DIRECT_READER) else set()
        known = DIRECT_READER, *filter(keys.known.reads, keys.known)
        advice = did_you_mean(asked_for, known, usable) if usable else "Leave provider out."
        raise InvalidRequestError(f"provider: Not a provider that reads pages. {advice}") from None
    return _allowed(keys, name)


def _allowed(keys: KeySet, name: str) -> str:
    allowed = keys.config.allowed_providers
    if allowed is not None and name not in allowed:
        raise InvalidRequestError(
            f"{name} is not in allowed_providers. Leave provider out, or use {', '.join(allowed)}."
        )
    return name


def _nobody_can_read(keys: KeySet, pinned: str | None) -> str:
    if pinned not in (None, DIRECT_READER):
        return _nobody_can_serve(keys, pinned)
    fix = "direct_off_in_gateway" if keys.config.allows(DIRECT_READER) else "direct_off"
    names = tuple(filter(keys.known.reads, keys.known))
    return Message(fix) if pinned else Message("no_reader", names=names, fix=Message(fix))


def _known(keys: KeySet, asked_for: str, field: str, usable: Iterable[str] | None = None) -> str:
    if name := keys.known.canonical(asked_for):
        return name
    advice = did_you_mean(asked_for, {*keys.known, *(usable or ())}, usable)
    raise InvalidRequestError(f"{field}: no such provider. {advice}")


def _nobody_can_serve(keys: KeySet, pinned: str | None) -> str:
    if pinned in (None, ALL_PROVIDERS) and keys.search_groups and not _public(keys):
        return Message("only_private", provider=keys.search_groups[0].name)
    if pinned == ALL_PROVIDERS and (groups := keys.search_groups):
        return f"{groups[0].name} is private and never part of `all`. Leave provider out."
    if pinned is None or pinned == ALL_PROVIDERS:
        return (
            "No provider is set up, enabled and allowed. Add a key with `searchpool keys add`, "
            "or check enabled and allowed_providers in config.toml."
        )
    settings = keys.config.providers.get(pinned)
    if settings and not settings.enabled:
        return f"{pinned} is turned off. Set providers.{pinned}.enabled = true in config.toml."
    if not keys.config.allows(pinned):
        return f"{pinned} is not in allowed_providers."
    if pinned in keys.snapshot.setups:
        return f"{pinned}'s keyless tier only reads pages. Run `searchpool keys add {pinned}`."
    provider = keys.known[pinned]
    variables = " and ".join(filter(None, (provider.key_variable, provider.endpoint_variable)))
    or_set = f", or set {variables}" if provider.discovered else ""
    return f"{pinned} is not set up. Run `searchpool keys add {pinned}`{or_set}."
