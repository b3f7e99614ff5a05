"""Settings in the admin API: reading them, describing them for forms, and saving edits.

The checks here, such as that of `server.host`, are not part of the schema. A file that fails them
still serves every process other than the gateway.
"""

import asyncio
import re
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar

from pydantic import Field
from starlette.requests import Request

from searchpool.config.credentials import split_keys
from searchpool.config.edit import HIDDEN_PART, WHOLE_TABLES, Draft, edit
from searchpool.config.keys import list_keys
from searchpool.config.live import LiveConfig
from searchpool.config.problems import SettingsError, validated
from searchpool.config.resolve import bind, endpoint_variable, key_revision, key_variable
from searchpool.config.schema import (
    ADDRESS_SETTINGS,
    MEMORY,
    Config,
    DirectSettings,
    ServerSettings,
    providers_of,
)
from searchpool.config.snapshot import BrokenKey, Key, Snapshot
from searchpool.errors import ConfigError, printable
from searchpool.messages import Message, message_of
from searchpool.providers import BUILT_IN
from searchpool.providers.base import AnyProvider, Reader
from searchpool.providers.settings import KeyEntry, Settings, Table
from searchpool.server.auth import tokens_required
from searchpool.server.service import Service, parse_json, read_body
from searchpool.state.redis_link import redis_answers

Description = dict[str, Any]

_KEY_SECRETS = frozenset({"api_key", "removed", "stored_only"})
"""The fields of a key's entry that hold a secret or guard one. No reply has them."""

_NOT_SHOWN = ("keys", "kind", "headers", "params", "request", "fields")
"""These are tables, or must match one, and some may have a secret written into them."""

_HOST = re.compile(r"[\w.-]+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*(%\w+)?", re.IGNORECASE)

_MASK = "••••••"

BodyT = TypeVar("BodyT", bound=Table)


class Edit(Table):
    revision: str | None = None
    """If given, nothing is saved unless `config.toml` is still at this revision."""
    changes: dict[str, Any] = Field(default_factory=dict)
    """New values by dotted path. Null returns a setting to its default."""
    secrets: tuple[str, ...] = Field(default=(), repr=False)
    """Secrets that the user entered again, because the changes send them to a new address."""


class _Change(Edit):
    dry_run: bool = False
    """Save nothing. Report every problem or, if there is none, the `consequences`."""


async def read_settings(request: Request) -> Description:
    live = Service.of(request).engine.live
    return await asyncio.to_thread(_describe_files, live, live.current(), live.problem)


async def change_settings(request: Request) -> Description:
    body, service = await read_as(_Change, request), Service.of(request)
    _keep_demo_offline(service, body)
    if not body.dry_run:
        return await save(request, body)
    live = service.engine.live
    old, new = live.current(), await asyncio.to_thread(_rehearse, live, body)
    found = await consequences(old.config, new.config, service.launch.host)
    found |= await asyncio.to_thread(_unusable, live, new.config, request.scope["server"][1])
    if (loss := _loss(new)) and loss != _loss(old):
        found[""] = Message(loss)  # Several settings bring it about together, so it has no path.
    return {"consequences": found}


async def read_catalog(_: Request) -> Description:
    return {
        "providers": [_provider(provider) for provider in BUILT_IN.values()],
        "settings": _fields(Config, "providers", "server"),
        "direct": _fields(DirectSettings),
        "server": _fields(ServerSettings),
        "key": _fields(KeyEntry, *_KEY_SECRETS),
    }


async def read_as(kind: type[BodyT], request: Request) -> BodyT:
    return validated(kind, parse_json(await read_body(request) or b"{}"))


async def save(
    request: Request, body: Edit, also: Callable[[Draft], Description | None] = lambda _: None
) -> Description:
    """Apply `also` and then the edit's changes, all or none. Returns the resulting settings."""
    live = Service.of(request).engine.live
    _keep_demo_offline(Service.of(request), body)

    def in_thread() -> Description:
        with edit(live.home, live.environ, revision=body.revision, remote=True) as draft:
            extra = also(draft)
            _apply(draft, dict(_flat(body.changes)), body.secrets)
        return _describe(draft) | (extra or {})

    return await asyncio.to_thread(in_thread)


async def consequences(old: Config, new: Config, bound_to: str) -> dict[str, str]:
    """What the user may not expect of a change, by the path of the setting that causes it."""
    found: dict[str, str] = {}
    if not (tokens_required(old.server, bound_to) or new.server.require_token):
        if new.server.allowed_hosts:
            found["server.allowed_hosts"] = Message("tokens_needed_now")
        elif new.server.host != old.server.host and tokens_required(new.server, new.server.host):
            found["server.host"] = Message("tokens_needed_at_start")
    for setting, code in (("state_url", "state_down"), ("cache_store", "cache_down")):
        url = getattr(new, setting) or ""
        if "://" in url and url != getattr(old, setting) and not await redis_answers(url):
            found[setting] = Message(code, fix=Message("check_redis"))
    return found


def _unusable(live: LiveConfig, new: Config, own_port: int) -> dict[str, str]:
    """A new port or cache file that this machine would refuse."""
    old, found = live.current().config, dict[str, str]()
    port, store = new.server.port, new.cache_store or MEMORY
    if port not in (old.server.port, own_port) and not _can_listen(new.server.host, port):
        found["server.port"] = Message("port_taken")
    if store not in (old.cache_store, MEMORY) and "://" not in store:
        try:  # This leaves nothing behind, though the cache would create the missing folders.
            file = live.folder / Path(store).expanduser()
            nearest = next(path for path in (file, *file.parents) if path.exists())
            with file.open("ab") if nearest == file else TemporaryFile(dir=nearest):
                pass
        except (OSError, RuntimeError):  # The latter is for ~name, if there is no such user.
            found["cache_store"] = Message("cache_unwritable")
    return found


def _loss(snapshot: Snapshot) -> str | None:
    """The code of the reason why no ordinary search would reach a provider, if none would."""
    if snapshot.config.cache_only:
        return "only_cache_answers"
    for name, setup in snapshot.setups.items():
        tier = setup.provider.anonymous_tier
        searches = any(not key.entry.anonymous or (tier and tier.searches) for key in setup.keys)
        if searches and (snapshot.config.default_provider in (None, name) or setup.provider.relays):
            return None
    return "nothing_searches"


def _keep_demo_offline(service: Service, body: Edit) -> None:
    for path, _ in _flat(body.changes) if service.launch.simulated else ():
        if path in ("state_url", "cache_store", "server.host"):
            raise SettingsError({path: Message("not_in_demo")})


def _apply(draft: Draft, changes: Mapping[str, Any], secrets: Iterable[str]) -> None:
    draft.entered.update(*map(split_keys, secrets))
    for path, value in changes.items():
        if isinstance(value, str):
            draft.entered.update(HIDDEN_PART.findall(value))
            # Restoring the hidden part would let the caller send it to a host of their choice.
            if _MASK[0] in value:
                raise SettingsError({printable(path): Message("address_masked")})
            if path == "server.host" and not _HOST.fullmatch(value.strip()):
                raise SettingsError({path: Message("host_form")})
            if path == "server.host" and not _can_listen(value.strip(), 0):
                raise SettingsError({path: Message("host_not_here")})
        draft.set(path, value)


def _rehearse(live: LiveConfig, body: Edit) -> Snapshot:
    """The settings after the edit. One problem can hide another, so it retries without each."""
    changes, problems = dict(_flat(body.changes)), dict[str, str]()
    while True:
        try:
            with edit(
                live.home, live.environ, revision=body.revision, remote=True, dry_run=True
            ) as draft:
                _apply(draft, changes, body.secrets)
        except SettingsError as error:
            problems = error.problems | problems
            wrong = [p for p in changes if any(f"{at}.".startswith(f"{p}.") for at in problems)]
            changes = {path: value for path, value in changes.items() if path not in wrong}
            if wrong:
                continue
        if problems:
            raise SettingsError(problems)
        return draft.snapshot()


# An open page polls this. The cache is keyed on what changes whenever the files do.
@lru_cache(maxsize=1)
def _describe_files(live: LiveConfig, _snapshot: Snapshot, _problem: str | None) -> Description:
    try:
        return _describe(Draft(live.home, live.environ))
    except ConfigError as error:
        return {"problem": message_of(error), "values": {}, "keys": [], "own_providers": []}


def _describe(draft: Draft) -> Description:
    config = draft.snapshot().config
    tables = config.model_dump(mode="json", exclude_unset=True, exclude={"providers"})
    known, bound = providers_of(config), dict[str, AnyProvider]()
    for name, kind in known.items():
        with suppress(ConfigError):  # A variable of a provider that is not in use may be invalid.
            bound[name] = bind(kind, config, draft.variables)
    in_effect = config.providers | {name: provider.settings for name, provider in bound.items()}
    tables["providers"] = {
        name: settings.model_dump(mode="json", exclude_unset=True, exclude=set(_NOT_SHOWN))
        for name, settings in in_effect.items()
    }
    return {
        "revision": draft.revision,
        "files": {"config": draft.home.config_file, "credentials": draft.home.credentials_file},
        "values": {path: _masked(path, value) for path, value in _flat(tables)},
        "keys": [_describe_key(known[key.provider], key) for key in list_keys(draft)],
        "own_providers": [_provider(provider) for provider in known.own.values()],
        "prices": {name: (p.usual_price.per_credit, p.currency) for name, p in bound.items()},
    }


def _describe_key(provider: type[AnyProvider], key: Key | BrokenKey) -> Description:
    entry = key.entry
    return {
        "id": key.id,
        "key_revision": key_revision(key),
        "provider": key.provider,
        "anonymous": entry.anonymous,
        "has_secret": bool(key.credential.secret),
        "has_endpoint": bool(key.credential.endpoint),
        "origin": key.origin if isinstance(key, Key) else "none",
        "variable": key_variable(provider, entry),
        "endpoint_variable": endpoint_variable(provider, entry),
        "fields": entry.model_dump(mode="json", exclude_unset=True, exclude=set(_KEY_SECRETS)),
    }


def _flat(tables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tables.items():
        if isinstance(value, Mapping) and prefix + name not in WHOLE_TABLES:
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


@cache
def _provider(provider: type[AnyProvider]) -> dict[str, Any]:
    fields = _fields(provider.settings_type, *_NOT_SHOWN)
    usual = {*Settings.model_fields, *provider.options_type.model_fields}
    return {
        "name": provider.name,
        "title": provider.title,
        "takes_key": provider.key_variable is not None,
        "takes_endpoint": provider.endpoint_variable is not None,
        "anonymous_tier": provider.anonymous_tier is not None,
        "anonymous_searches": bool(provider.anonymous_tier and provider.anonymous_tier.searches),
        "private": provider.private,
        "reads": issubclass(provider, Reader),
        "default_base_url": provider.default_base_url,
        "default_rpm": provider.default_rpm,
        "key_url": provider.key_url,
        "key_hint": provider.key_hint,
        "free_credits": provider(provider.settings_type()).free_credits if provider.free else 0,
        "bills_past_free": provider.bills_past_free(),
        "counts_free": provider.counts_free(),
        "free_plan_offer": provider.free_plan_offer,
        "cheapest_options": provider.cheapest_options,
        "home_language": provider.home_language,
        "fields": fields,
        # A choice that no request may override, such as an edition, says what a key is for.
        "essentials": [name for name in fields if name not in usual and "enum" in fields[name]],
    }


@cache
def _fields(table: type[Table], *left_out: str) -> dict[str, Any]:
    schemas = table.model_json_schema()["properties"]
    return {name: schema for name, schema in schemas.items() if name not in left_out}


def _can_listen(host: str, port: int) -> bool:
    try:
        family, *_, target = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        socket.create_server(target, family=family).close()
    except (OSError, UnicodeError):
        return False
    return True


def _masked(path: str, value: object) -> object:
    """A setting's value, fit to be shown."""
    if isinstance(value, str) and path.endswith(ADDRESS_SETTINGS):
        return HIDDEN_PART.sub(_MASK, value)
    return value
