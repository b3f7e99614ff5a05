"""The settings of `config.toml`, and the one place where their defaults are defined."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from searchpool.config.problems import SettingsError, nearest_name, settings_problems, validated
from searchpool.errors import ConfigError, Location, did_you_mean, printable
from searchpool.messages import Message, message_of
from searchpool.models import ALL_PROVIDERS
from searchpool.providers import BUILT_IN, KEYLESS_CHAIN, OWN_NAME, Registry, kinds, own_adapter
from searchpool.providers.base import AnyProvider
from searchpool.providers.settings import (
    Domain,
    KeyEntry,
    Label,
    Milliseconds,
    Proxy,
    Settings,
    Table,
)
from searchpool.query.urls import as_filter

T = TypeVar("T")

DIRECT_READER = "direct"
"""The reader that downloads pages itself. It has a provider's table, but no keys and no search."""

MEMORY = "memory"
"""The `cache_store` that no other process shares."""
ADDRESS_SETTINGS = ("proxy", "_url", "cache_store")
"""A setting whose name ends in one of these may hold a password."""

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([\w.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?/?")
_USUAL_PORTS = {"http": ":80", "https": ":443"}
_CURRENCY = re.compile("[A-Za-z]{3}")

_being_checked: ContextVar[Registry] = ContextVar("registry", default=BUILT_IN)
"""The providers of the settings that are being checked, since their lists may name any of them."""


def known_provider(name: str, registry: Registry) -> str:
    """The canonical form of a provider's name. Raises `ValueError` if there is no such provider."""
    if canonical := registry.canonical(name):
        return canonical
    raise ValueError(Message("unknown_provider", hint=did_you_mean(name, registry)))


def known_reader(name: str, registry: Registry) -> str:
    """The canonical name of a provider that reads pages. Raises `ValueError` for any other."""
    canonical = registry.canonical(name) or name.strip().lower()
    if canonical != DIRECT_READER and not registry.reads(canonical):
        hint = did_you_mean(name, (DIRECT_READER, *filter(registry.reads, registry)))
        raise ValueError(Message("unknown_reader", hint=hint))
    return canonical


def provider_or_direct(name: str, registry: Registry) -> str:
    is_direct = name.strip().lower() == DIRECT_READER
    return DIRECT_READER if is_direct else known_provider(name, registry)


def _one_of(check: Callable[[str, Registry], str]) -> AfterValidator:
    return AfterValidator(lambda name: check(name, _being_checked.get()))


def check_state_url(url: str) -> str:
    if not re.fullmatch(r"(rediss?|unix)://\S+", url):
        raise ValueError(Message("state_url_form"))
    return url


def _check_cache_store(store: str) -> str:
    if "://" in store or re.search(r":[^/\\]*@", store):  # A password must not name a file.
        return check_state_url(store)
    if not store.isprintable():
        raise ValueError(Message("label_form"))
    if store.lower() in ("off", "none", "false", "redis"):  # Nobody means a file of that name.
        raise ValueError(Message("cache_store_form"))
    return MEMORY if store.lower().strip(":") == MEMORY else store


def _check_language(code: str) -> str:
    if not re.fullmatch("[a-z]{2,3}", code.lower()):
        raise ValueError("Use a language's short code, such as zh or en")
    return code.lower()


def _as_money(value: object) -> object:
    if value in (0, "0") and not isinstance(value, bool):
        return {}
    if not isinstance(value, Mapping) or not all(map(_CURRENCY.fullmatch, map(str, value))):
        raise ValueError(Message("money_form"))
    return {currency.upper(): str(n) if isinstance(n, bool) else n for currency, n in value.items()}


def _as_list(value: object) -> object:
    return (value,) if isinstance(value, str) else value


def _as_names(value: object) -> object:
    if isinstance(value, str) and re.search("[,，、]", value):
        raise ValueError('Write a list, with each name in its own quotes: ["tavily", "exa"]')
    return _as_list(value)


def _check_network(text: str) -> str:
    try:
        return str(ip_network(text, strict=False))
    except ValueError:
        raise ValueError(Message("network_form")) from None


def _check_host_name(name: str) -> str:
    if "*" in name:
        raise ValueError(Message("wildcard"))
    return name


def _check_origin(text: str) -> str:
    """Returns the origin as a browser writes it in the `Origin` header."""
    if match := _ORIGIN.fullmatch(text.lower()):
        scheme, host, port = match.groups("")
        with suppress(UnicodeError):
            host = host if host.isascii() else host.encode("idna").decode()
            return f"{scheme}://{host}{'' if port == _USUAL_PORTS.get(scheme) else port}"
    raise ValueError(Message("origin_form"))


Several = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
"""A list, or one item by itself."""
Origin = Annotated[Label, AfterValidator(_check_origin)]
HostName = Annotated[Label, AfterValidator(_check_host_name)]
ProviderName = Annotated[str, _one_of(known_provider)]
Names = Annotated[
    tuple[T, ...],
    BeforeValidator(_as_names),
    AfterValidator(lambda names: tuple(dict.fromkeys(names))),
]
ProviderNames = Names[ProviderName]
Domains = Several[Domain]
Network = Annotated[str, AfterValidator(_check_network)]
CacheStore = Annotated[str, Field(min_length=1), AfterValidator(_check_cache_store)]
Language = Annotated[str, AfterValidator(_check_language)]
Money = Annotated[
    dict[str, Annotated[float, Field(ge=0, le=10**12, allow_inf_nan=False)]],
    BeforeValidator(_as_money),
]
"""An amount for each currency. 0 stands for nothing in any."""
_CHECKED_APART = pydantic.GetPydanticSchema(lambda _, handler: handler(Any))
"""Keeps a type out of `Config`'s validator, which is built each time a command starts."""


class DirectSettings(Table):
    """`[providers.direct]`."""

    keys: ClassVar[None] = None

    enabled: bool = Field(default=True, description="Whether pages may be read from this machine.")
    proxy: Proxy | None = Field(
        default=None, repr=False, description="The proxy for reading pages; off uses none."
    )
    allowed_networks: Several[Network] = Field(
        default=(), description="Private networks whose pages may be read, such as 10.1.0.0/16."
    )


class ServerSettings(Table):
    """How `searchpool serve` listens."""

    host: Label = Field(default="127.0.0.1", description="The address to listen on.")
    port: int = Field(default=8437, ge=0, le=65535, description="The port to listen on.")
    require_token: bool = Field(
        default=True, description="Ask for a token even from programs on this machine."
    )
    allowed_hosts: Several[HostName] = Field(
        default=(), description="Further host names by which clients may reach the gateway."
    )
    allowed_origins: Several[Origin] = Field(
        default=(), description="Web pages and browser extensions that may search and read pages."
    )
    direct_fetch: bool = Field(
        default=False, description="Let the gateway read pages itself, for its callers."
    )
    append_snippets: bool = Field(
        default=False, description="In Tavily's format, add the snippets to a vendor's answer."
    )
    idle_exit_ms: Milliseconds = Field(
        default=1_800_000, description="A gateway started on demand exits when idle this long."
    )
    max_in_flight: int = Field(
        default=4096, ge=1, description="Requests served at once; more are refused."
    )
    log_format: Literal["text", "json"] = Field(default="text", description="The log's format.")


_DEFAULT_DIRECT = DirectSettings.model_construct()


class Config(Table):
    """Everything that `config.toml` can say. Secrets are found by name at each search.

    Tables may be given as plain dicts. A wrong setting raises `ConfigError`.
    """

    strategy: Literal["weighted-round-robin", "least-used"] = Field(
        default="weighted-round-robin", description="How one of a provider's keys is chosen."
    )
    provider_priority: ProviderNames = Field(
        default=("tavily", "exa"), description="The providers to try first, in order."
    )
    language_priority: dict[Language, ProviderNames] = Field(
        default_factory=dict, description="The providers to try first for a query in a language."
    )
    fetch_priority: Names[Annotated[str, _one_of(known_reader)]] = Field(
        default=(DIRECT_READER,), description="The readers to try first for a page, in order."
    )
    default_provider: ProviderName | None = Field(
        default=None, description="Pins every search that names no provider to this one."
    )
    allowed_providers: Names[Annotated[str, _one_of(provider_or_direct)]] | None = Field(
        default=None, description="No provider outside this list receives anything."
    )
    blocked_domains: Domains = Field(
        default=(), description="No client gets a result or a page from these domains."
    )
    keyless: Literal["auto", "fallback", "off"] | None = Field(
        default=None,
        description="When keyless tiers serve: with no key (auto), also if no key can (fallback), "
        "or never.",
    )
    max_monthly_cost: Money | None = Field(
        default=None, description="The most to pay in a month, by currency; 0 never pays."
    )
    proxy: Proxy | None = Field(
        default=None,
        repr=False,
        description="The proxy for all providers; off goes direct. Default: the environment's.",
    )
    allowed_fails: int = Field(
        default=3, ge=1, description="Failures in a row after which a key or a provider rests."
    )
    cooldown_ms: Milliseconds = Field(
        default=30_000,
        description="The first rest after a rate limit, a refused key or repeated failures.",
    )
    retry_after_fallback_ms: Milliseconds = Field(
        default=1000,
        description="The first wait after a rate limit for which the vendor names none.",
    )
    request_timeout_ms: Milliseconds = Field(
        default=20_000, description="The limit on one whole attempt; 0 turns it off."
    )
    deadline_ms: int = Field(
        default=45_000, ge=1, le=10**12, description="The limit on one whole search."
    )
    max_wait_ms: Milliseconds = Field(
        default=10_000, description="How long a search may wait for a key to become free."
    )
    usage_cache_ms: Milliseconds = Field(
        default=300_000, description="The age at which a key's quota figure is fetched again."
    )
    quota_reserve_credits: float = Field(
        default=2, ge=0, description="A key with fewer credits left is parked."
    )
    quota_exhausted_cooldown_ms: Milliseconds = Field(
        default=2_592_000_000, description="The longest that a spent key stays parked."
    )
    max_snippet_chars: int = Field(
        default=2000, ge=1, description="A longer snippet keeps the passages that match the query."
    )
    pay_for_content: bool = Field(
        default=False,
        description="For include_content, spend credits on reading pages that a search left out.",
    )
    cache_ttl_ms: Milliseconds = Field(
        default=300_000, description="How long a result is reused; 0 turns the cache off."
    )
    cache_store: CacheStore | None = Field(
        default=None,
        repr=False,
        description="A file, memory, or a redis:// address. Default: cache.db in the state folder.",
    )
    cache_max_mb: int = Field(
        default=512, ge=1, le=10**9, description="Past this size, the oldest entries go."
    )
    cache_only: bool = Field(
        default=False,
        description="Answer from the cache, whatever an entry's age, and call no one.",
    )
    hedge: bool = Field(
        default=True, description="Start a second attempt when the first is unusually slow."
    )
    log_queries: bool = Field(default=False, description="Write the text of queries to the log.")
    state_url: Annotated[str, AfterValidator(check_state_url)] | None = Field(
        default=None, repr=False, description="A Redis or Valkey server to share state through."
    )
    providers: dict[str, Annotated[Settings | DirectSettings, _CHECKED_APART]] = Field(
        default_factory=dict, description="Each provider's own table."
    )
    server: ServerSettings = Field(
        default_factory=lambda: ServerSettings.model_construct(), description="The gateway."
    )

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _report_every_problem(cls, data: Any, handler: Callable[[Any], Self]) -> Self:
        if not isinstance(data, Mapping):
            return handler(data)
        data, problems, registry = dict(data), dict[str, str](), BUILT_IN
        if isinstance(data.get("providers"), Mapping):
            data["providers"], registry = _provider_tables(data["providers"], problems)
        outer = _being_checked.set(registry)
        try:
            config = handler(data)
        except ValidationError as error:
            problems |= settings_problems(error, cls, (), _hint)
        else:
            problems |= dict(config._contradictions())
        finally:
            _being_checked.reset(outer)
        if problems:
            raise SettingsError(problems)
        return config

    @property
    def direct(self) -> DirectSettings:
        table = self.providers.get(DIRECT_READER)
        return table if isinstance(table, DirectSettings) else _DEFAULT_DIRECT

    def allows(self, provider: str) -> bool:
        """Whether neither `allowed_providers` nor the provider's `enabled` rules it out."""
        settings = self.providers.get(provider)
        listed = self.allowed_providers is None or provider in self.allowed_providers
        return listed and (settings is None or settings.enabled)

    def _contradictions(self) -> Iterator[tuple[str, str]]:
        if self.allowed_providers == ():
            yield "allowed_providers", Message("none_allowed")
        elif (pinned := self.default_provider) and not self.allows(pinned):
            yield "default_provider", Message("pin_ruled_out", provider=pinned)
        ids, known = set[str](), providers_of(self)
        for name, settings in self.providers.items():
            for position, entry in enumerate(settings.keys or ()):
                path = f"providers.{name}.keys.{position}"
                for setting in unusable_settings(entry, provider := known[name]):
                    yield f"{path}.{setting}", f"{provider.title} has no use for it. Remove it."
                if entry.id in ids:
                    yield f"{path}.id", Message("id_taken")
                elif entry.id:
                    ids.add(entry.id)


def keyless_mode(config: Config) -> str:
    """Switching off the first tier is enough to keep queries from all of them."""
    return config.keyless or ("auto" if config.allows(KEYLESS_CHAIN[0]) else "off")


def own_order(config: Config) -> tuple[str, ...]:
    """`provider_priority`, if the user has set it."""
    return config.provider_priority if "provider_priority" in config.model_fields_set else ()


def providers_of(config: Config) -> Registry:
    """The built-in providers, and those that these settings add."""
    names = (name for name in config.providers if name not in (*BUILT_IN, DIRECT_READER))
    own = ((name, _own_adapter(name, vars(config.providers[name]))) for name in names)
    return Registry({name: adapter for name, adapter in own if adapter})


def private_domains(config: Config) -> dict[str, frozenset[str]]:
    """By provider, even if it is switched off: its searches must not go to another then."""
    tables = config.providers.items()
    return {n: as_filter(t.domains) for n, t in tables if isinstance(t, Settings) and t.domains}


def _provider_tables(
    tables: Mapping[Any, Any], problems: dict[str, str]
) -> tuple[dict[str, Table], Registry]:
    """Check each table against its provider's own type, so that no other validator is built."""
    checked: dict[str, Table] = {}
    registry = Registry(own := {})
    for written, table in tables.items():
        path, name = f"providers.{printable(written)}", str(written).strip().lower()
        data = table.model_dump(exclude_unset=True) if isinstance(table, Table) else table
        try:
            if adapter := _own_adapter(name, data):
                own[name] = adapter
            name = provider_or_direct(str(written), registry)
        except ValueError as error:
            problems[path] = message_of(error)
            continue
        if name in checked:
            problems[path] = f"This is a second table for {name}. Merge the two."
        settings_type = DirectSettings if name == DIRECT_READER else registry[name].settings_type
        try:
            checked[name] = validated(settings_type, data, at=("providers", name), hint=_hint)
        except SettingsError as error:
            problems |= error.problems
    return checked, registry


def _own_adapter(name: str, table: object) -> type[AnyProvider] | None:
    """None for a built-in provider's table. One with no `kind` may have a plugin's name."""
    kind = str(table.get("kind") or "").strip().lower() if isinstance(table, Mapping) else ""
    if name in (DIRECT_READER, ALL_PROVIDERS) or BUILT_IN.canonical(name):
        if kind and (BUILT_IN.canonical(kind) or "") != BUILT_IN.canonical(name):
            raise ValueError(Message("name_taken"))
        return None
    if kind and not OWN_NAME.fullmatch(name):
        raise ValueError(Message("own_name_form"))
    if adapter := own_adapter(name, kind or name, table):
        return adapter
    if kind:
        raise ValueError(Message("unknown_kind", hint=did_you_mean(kind, kinds())))
    raise ValueError(Message("unknown_table", hint=did_you_mean(name, BUILT_IN)))


def unusable_settings(entry: KeyEntry, provider: type[AnyProvider]) -> list[str]:
    """The fields that an entry sets, but that its provider has no use for."""
    needs = {
        "anonymous": provider.anonymous_tier,
        "api_key": provider.key_variable,
        "api_key_env": provider.key_variable,
        "endpoint_env": provider.endpoint_variable,
    }
    return [setting for setting, need in needs.items() if getattr(entry, setting) and not need]


def _hint(table: type[BaseModel], location: Location) -> str:
    """Where an unknown name belongs, since a line added at a file's end joins its last table."""
    name = str(location[-1])
    if name == "provider":
        return "Write [providers.NAME], or pin one with default_provider."
    if name in BUILT_IN:
        return f"Write [providers.{name}]."
    if any(name in (kind.key_variable, kind.endpoint_variable) for kind in BUILT_IN.values()):
        return Message("belongs_in_credentials")
    places: dict[type[Table], str] = {
        Config: Message("belongs_at_top"),
        ServerSettings: Message("belongs_under", table="server"),
        KeyEntry: Message("belongs_in_entry", example="{ ... }"),
        Settings: Message("belongs_under", table="providers.NAME"),
        DirectSettings: Message("belongs_under", table="providers.direct"),
    }
    if len(location) > 1:
        table = ServerSettings if location[0] == "server" else KeyEntry
    hints = (hint for place, hint in places.items() if name in place.model_fields)
    return next(hints, None) or nearest_name(table, location)


def parse_config(text: str, file: Path) -> Config:
    try:
        return Config.model_validate(parse_toml(text, file))
    except SettingsError as error:
        raise SettingsError(error.problems, file) from None


def parse_toml(text: str, file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(Message("not_toml", file=str(file), why=str(error))) from None
