"""The settings that every `[providers.NAME]` table takes.

An error about a name or an address never quotes the value, which may be a misplaced secret.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import SplitResult, urlsplit

import pydantic
from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from searchpool.messages import Message
from searchpool.query.provider import Policy, Switch
from searchpool.query.urls import normalize_domain

DIRECT = "off"
"""The value of `proxy` that means a direct connection, whatever the environment says."""

_PROXY_SCHEMES = {
    "http": "http",
    "https": "https",
    "socks": "socks5",
    "socks5": "socks5",
    "socks5h": "socks5",
    "socks4": "socks4",
    "socks4a": "socks4",
}
_SOCKS_PORT = 1080


def check_variable_name(name: str) -> str:
    """Refuse an invalid variable name, or one that looks like a secret pasted in its place."""
    random_looking = any(
        not (word.isalpha() and word in (word.upper(), word.lower()))
        for word in re.findall("[A-Za-z0-9]{16,}", name)
    )
    if random_looking or not re.fullmatch("[A-Za-z_][A-Za-z0-9_]{0,127}", name):
        raise ValueError(Message("variable_form"))
    return name


def normalize_proxy(address: str) -> str:
    """A proxy's address in the form that the HTTP client takes, or `DIRECT`."""
    if address.lower() == DIRECT:
        return DIRECT
    parts = _split_url(address if "://" in address else f"http://{address}")
    # A bare word, such as "none", is more likely a mistake for "off" than a host.
    if not parts or parts.scheme not in _PROXY_SCHEMES or ":" not in address or parts.path[1:]:
        raise ValueError(Message("proxy_form"))
    scheme = _PROXY_SCHEMES[parts.scheme]
    if scheme.startswith("socks") and parts.port is None:
        return f"{scheme}://{parts.netloc.rstrip(':')}:{_SOCKS_PORT}"
    return f"{scheme}://{parts.netloc}"


def is_address(url: str) -> bool:
    return (parts := _split_url(url)) is not None and parts.scheme in ("http", "https")


def _split_url(url: str) -> SplitResult | None:
    """The parts of `url`, if it has a host, a valid port and no stray characters."""
    try:
        parts = urlsplit(url)
        whole = parts.hostname and parts.port != 0 and not parts.fragment
    except ValueError:
        return None
    return parts if whole and url.isprintable() and " " not in url else None


def _check_label(text: str) -> str:
    if not text.isprintable():
        raise ValueError(Message("label_form"))
    return text


def _respelled(value: object, annotation: object) -> object:
    """Take a fixed choice in any case, and never a boolean for a number."""
    takes = _alternatives(annotation)
    if isinstance(value, bool) and (int in takes or float in takes):
        return str(value)  # pydantic would read `true` as 1. As text, it fails validation.
    choices = {choice.lower(): choice for choice in takes if isinstance(choice, str)}
    return choices.get(value.strip().lower(), value) if isinstance(value, str) else value


def _alternatives(annotation: object) -> list[object]:
    """The types and the fixed words that a setting takes."""
    return [each for part in get_args(annotation) for each in _alternatives(part)] or [annotation]


def setting(default: object, description: str, **limits: Any) -> Any:
    """A field of a table. The manual and the dashboard show its description."""
    return Field(default, description=description, **limits)


def option(default: object, description: str, **limits: Any) -> Any:
    """A provider's own setting that a request's `provider_options` may override too."""
    return setting(default, description, frozen=False, **limits)


def _inherit_descriptions(schema: dict[str, Any], table: type["Table"]) -> None:
    """Let a provider give a setting another default without describing it again."""
    for parent in table.__mro__:
        for name, field in getattr(parent, "model_fields", {}).items():
            if field.description and name in schema["properties"]:
                schema["properties"][name].setdefault("description", field.description)


VariableName = Annotated[str, AfterValidator(check_variable_name)]
Domain = Annotated[str, AfterValidator(normalize_domain)]
Proxy = Annotated[str, AfterValidator(normalize_proxy)]
Label = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_check_label)]
# The limit is about thirty years, which every timer and date can still hold.
Milliseconds = Annotated[int, Field(ge=0, le=10**12)]


class Table(pydantic.BaseModel):
    """A table of `config.toml`."""

    model_config = pydantic.ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        hide_input_in_errors=True,
        str_strip_whitespace=True,
        allow_inf_nan=False,
        json_schema_extra=_inherit_descriptions,
    )

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return data | {
            name: _respelled(data[name], field.annotation)
            for name, field in cls.model_fields.items()
            if name in data
        }

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        for name, value in super().__repr_args__():
            holds_password = str(name).endswith("_url") and "@" in str(value)
            if not holds_password:
                yield name, value


class KeyEntry(Table):
    """One entry of a provider's `keys` list."""

    id: Label | None = setting(None, "The key's name in results and logs. Default: its variable's.")
    api_key_env: VariableName | None = setting(
        None, "The variable that holds the secret, or several of them."
    )
    api_key: SecretStr | None = setting(None, "The secret itself. It is safer in credentials.env.")
    endpoint_env: VariableName | None = setting(
        None, "The variable that holds the endpoint, where a key has its own."
    )
    anonymous: bool = setting(False, "Use the provider's keyless tier.")
    rpm: float = setting(60, "Requests a minute, and the weight in the rotation.", ge=1, le=10**9)
    burst: int | None = setting(
        None, "Requests that may start at once after a pause.", ge=1, le=10**9
    )
    qps: float | None = setting(
        None, "The most requests that start in any one second.", gt=0, le=10**9
    )
    account: Label | None = setting(
        None, "Keys with the same label share one limit, quota and allowance."
    )
    monthly_allowance: Annotated[int, Field(ge=0, le=10**12)] | Literal["unlimited"] | None = (
        setting(
            None,
            "Credits that the key may spend in a month. Default: the free ones, if the "
            "vendor would bill for more.",
        )
    )
    price_per_credit: float | None = setting(
        None, "What this key pays for a credit; 0 for a free plan.", ge=0, le=10**6
    )
    remark: str | None = setting(None, "A note for yourself.", max_length=1000)
    stored_only: bool = setting(
        False, "Read the variables from credentials.env, never the environment."
    )
    removed: tuple[str, ...] = setting(
        (), "Digests of keys that are still in the variable but are not used."
    )

    @model_validator(mode="after")
    def _anonymous_has_no_secret(self) -> Self:
        if self.anonymous and (self.api_key_env or self.api_key or self.endpoint_env):
            raise ValueError("An anonymous entry takes no secret. Give the key an entry of its own")
        return self


class Options(Table):
    """How any provider searches. A request's `provider_options` may override these."""

    topic: Literal["auto", "off", "general", "news", "finance"] = setting(
        "auto", "The topic of a request that names none; auto reads the query."
    )
    time_range: Literal["auto", "off", "day", "week", "month", "year"] = setting(
        "auto", "The period of a request that names none; auto reads the query."
    )
    include_domains: Switch | tuple[Domain, ...] = setting(
        "auto", "The only domains for a request that names none; auto reads site:."
    )
    exclude_domains: tuple[Domain, ...] = setting((), "Domains to leave out of the results.")

    @field_validator(
        "include_domains", "exclude_domains", "domains", mode="before", check_fields=False
    )
    @classmethod
    def _one_domain_is_a_list(cls, value: object) -> object:
        return (value,) if isinstance(value, str) and "." in value else value


class Settings(Options):
    """A provider's whole table: its options, and how it is reached."""

    kind: str | None = setting(None, "For a name of your own: json, mcp, a built-in or a plugin.")
    domains: tuple[Domain, ...] = setting(
        (), "Your own sites. Searches of them go only here, and no others do."
    )
    enabled: bool = setting(True, "Whether the provider may be used at all.")
    base_url: str | None = setting(None, "The address of the provider's API.")
    proxy: Proxy | None = setting(None, "This provider's own proxy; off goes direct.", repr=False)
    retry: bool = setting(True, "With no other key left, try a limited or unreachable one again.")
    request_timeout_ms: Milliseconds | None = setting(
        None, "This provider's own limit on one attempt; 0 turns it off."
    )
    price_per_credit: float | None = setting(
        None, "What you pay for a credit, if not the list price; 0 if free.", ge=0, le=10**6
    )
    keys: tuple[KeyEntry, ...] | None = setting(
        None, "The keys. Without this list, the usual variables are read."
    )

    @field_validator("base_url", "mcp_url", check_fields=False)
    @classmethod
    def _check_url(cls, url: str | None, info: pydantic.ValidationInfo) -> str | None:
        if url is not None and not is_address(url):
            raise ValueError(Message("address_form"))
        if url is None or info.field_name != "base_url":
            return url
        if "?" in url:
            raise ValueError(Message("address_has_query"))
        return url.rstrip("/")

    @classmethod
    @cache
    def options_type(cls) -> type[Options]:
        """What a request may override: the common options, and each `option` of this table."""
        own: dict[str, Any] = {
            name: (field.annotation, field)
            for name, field in cls.model_fields.items()
            if field.frozen is False
        }
        title = cls.__name__.replace("Settings", "Options")
        return pydantic.create_model(title, __base__=Options, **own) if own else Options

    def policy(self) -> Policy:
        return Policy(
            self.topic, self.time_range, self.include_domains, self.exclude_domains, self.domains
        )

    def route(self) -> str:
        """The settings, other than the address and the proxy, that decide where a secret goes."""
        return self.kind or ""

    def written_secrets(self) -> Iterator[tuple[str, str]]:
        """Each setting that seems to have a secret written into it, with that secret."""
        return iter(())
