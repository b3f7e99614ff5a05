"""The settings that every `[providers.NAME]` table takes.

An error about a name or an address never quotes the value, which may be a misplaced secret.
"""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self, get_args, get_origin
from urllib.parse import SplitResult, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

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
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
_LONG_WORD = re.compile(r"[A-Za-z0-9]{16,}")


def check_variable_name(name: str) -> str:
    """Refuse an invalid variable name, or one that looks like a secret pasted in its place."""
    random_looking = any(
        not (word.isalpha() and word in (word.upper(), word.lower()))
        for word in _LONG_WORD.findall(name)
    )
    if random_looking or not _VARIABLE_NAME.fullmatch(name):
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


def check_address(url: str) -> str:
    if not (parts := _split_url(url)) or parts.scheme not in ("http", "https"):
        raise ValueError(Message("address_form"))
    return url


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


def _choices(annotation: object) -> Iterator[str]:
    """The fixed words that a setting takes."""
    for argument in get_args(annotation):
        if get_origin(annotation) is not Literal:
            yield from _choices(argument)
        elif isinstance(argument, str):
            yield argument


def _takes_number(annotation: object) -> bool:
    return annotation in (int, float) or any(map(_takes_number, get_args(annotation)))


def _inherit_descriptions(schema: dict[str, Any], table: type[BaseModel]) -> None:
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


class Table(BaseModel):
    """A table of `config.toml`."""

    model_config = ConfigDict(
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
    def _refuse_booleans_as_numbers(cls, data: Any) -> Any:
        """pydantic would read `true` as 1. Turned into text, it fails that field's validation."""
        if not isinstance(data, dict):
            return data
        fields = cls.model_fields
        return data | {
            name: str(value)
            for name, value in data.items()
            if isinstance(value, bool) and name in fields and _takes_number(fields[name].annotation)
        }

    @model_validator(mode="before")
    @classmethod
    def _take_choices_in_any_case(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return data | {
            name: choice
            for name, value in data.items()
            if isinstance(value, str) and name in cls.model_fields
            for choice in _choices(cls.model_fields[name].annotation)
            if choice.lower() == value.strip().lower()
        }

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        for name, value in super().__repr_args__():
            holds_password = str(name).endswith("_url") and "@" in str(value)
            if not holds_password:
                yield name, value


class KeyEntry(Table):
    """One entry of a provider's `keys` list."""

    id: Label | None = Field(
        default=None, description="The key's name in results and logs. Default: its variable's."
    )
    api_key_env: VariableName | None = Field(
        default=None, description="The variable that holds the secret, or several of them."
    )
    api_key: SecretStr | None = Field(
        default=None, description="The secret itself. It is safer in credentials.env."
    )
    endpoint_env: VariableName | None = Field(
        default=None, description="The variable that holds the endpoint, where a key has its own."
    )
    anonymous: bool = Field(default=False, description="Use the provider's keyless tier.")
    rpm: float = Field(
        default=60, ge=1, le=10**9, description="Requests a minute, and the weight in the rotation."
    )
    burst: int | None = Field(
        default=None, ge=1, le=10**9, description="Requests that may start at once after a pause."
    )
    qps: float | None = Field(
        default=None, gt=0, le=10**9, description="The most requests that start in any one second."
    )
    account: Label | None = Field(
        default=None, description="Keys with the same label share one limit, quota and allowance."
    )
    monthly_allowance: Annotated[int, Field(ge=0, le=10**12)] | Literal["unlimited"] | None = Field(
        default=None,
        description="Credits that the key may spend in a month. Default: the free ones, if the "
        "vendor would bill for more.",
    )
    price_per_credit: float | None = Field(
        default=None,
        ge=0,
        le=10**6,
        description="What this key pays for a credit; 0 for a free plan.",
    )
    remark: str | None = Field(default=None, max_length=1000, description="A note for yourself.")
    stored_only: bool = Field(
        default=False, description="Read the variables from credentials.env, never the environment."
    )
    removed: tuple[str, ...] = Field(
        default=(), description="Digests of keys that are still in the variable but are not used."
    )

    @model_validator(mode="after")
    def _anonymous_has_no_secret(self) -> Self:
        if self.anonymous and (self.api_key_env or self.api_key or self.endpoint_env):
            raise ValueError("An anonymous entry takes no secret. Give the key an entry of its own")
        return self


class Options(Table):
    """How a provider searches. A request's `provider_options` may override these and no others."""

    topic: Literal["auto", "off", "general", "news", "finance"] = Field(
        default="auto", description="The topic of a request that names none; auto reads the query."
    )
    time_range: Literal["auto", "off", "day", "week", "month", "year"] = Field(
        default="auto", description="The period of a request that names none; auto reads the query."
    )
    include_domains: Switch | tuple[Domain, ...] = Field(
        default="auto",
        description="The only domains for a request that names none; auto reads site:.",
    )
    exclude_domains: tuple[Domain, ...] = Field(
        default=(), description="Domains to leave out of the results."
    )

    @field_validator(
        "include_domains", "exclude_domains", "domains", mode="before", check_fields=False
    )
    @classmethod
    def _one_domain_is_a_list(cls, value: object) -> object:
        return (value,) if isinstance(value, str) and "." in value else value

    def policy(self) -> Policy:
        return Policy(self.topic, self.time_range, self.include_domains, self.exclude_domains)


class Settings(Options):
    """A provider's whole table: its options, and how it is reached."""

    kind: str | None = Field(
        default=None, description="For a name of your own: json, mcp, a built-in or a plugin."
    )
    domains: tuple[Domain, ...] = Field(
        default=(), description="Your own sites. Searches of them go only here, and no others do."
    )
    enabled: bool = Field(default=True, description="Whether the provider may be used at all.")
    base_url: str | None = Field(default=None, description="The address of the provider's API.")
    proxy: Proxy | None = Field(
        default=None, repr=False, description="This provider's own proxy; off goes direct."
    )
    retry: bool = Field(
        default=True, description="With no other key left, try a limited or unreachable one again."
    )
    request_timeout_ms: Milliseconds | None = Field(
        default=None, description="This provider's own limit on one attempt; 0 turns it off."
    )
    price_per_credit: float | None = Field(
        default=None,
        ge=0,
        le=10**6,
        description="What you pay for a credit, if not the list price; 0 if free.",
    )
    keys: tuple[KeyEntry, ...] | None = Field(
        default=None, description="The keys. Without this list, the usual variables are read."
    )

    @field_validator("base_url", "mcp_url", check_fields=False)
    @classmethod
    def _check_url(cls, url: str | None, info: ValidationInfo) -> str | None:
        if url is None:
            return None
        check_address(url)
        if info.field_name != "base_url":
            return url
        if "?" in url:
            raise ValueError(Message("address_has_query"))
        return url.rstrip("/")

    def route(self) -> str:
        """The settings, other than the address and the proxy, that decide where a secret goes."""
        return self.kind or ""

    def written_secrets(self) -> Iterator[tuple[str, str]]:
        """Each setting that seems to have a secret written into it, with that secret."""
        return iter(())
