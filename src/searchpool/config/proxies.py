"""Which proxy, if any, a request goes through."""

import ipaddress
import re
from collections.abc import Iterator, Mapping
from urllib.parse import SplitResult, urlsplit

from searchpool.config.credentials import trim
from searchpool.config.snapshot import Snapshot
from searchpool.errors import ConfigError
from searchpool.providers.settings import DIRECT, normalize_proxy

_KINDS = ("https", "http", "all", "no")
PROXY_VARIABLES = tuple(n for kind in _KINDS for n in (f"{kind.upper()}_PROXY", f"{kind}_proxy"))

_DEFAULT_PORTS = {"http": 80, "https": 443}


def proxy_for(url: str, provider_proxy: str | None, snapshot: Snapshot) -> str | None:
    """The provider's proxy, else the config's, else the environment's. None goes direct.

    The scheme is http, https, socks4 or socks5. Raises `ConfigError` for a bad variable.
    """
    chosen = provider_proxy or snapshot.config.proxy
    variables = snapshot.proxy_variables
    if not chosen and not variables:
        return None
    target = urlsplit(url)
    if is_loopback(target.hostname):
        return None
    if not chosen:
        kind = target.scheme if target.scheme in variables else "all"
        if kind not in variables or _is_exempt(target, variables.get("no", "")):
            return None
        chosen = _read_variable(kind, variables[kind])
    return None if chosen == DIRECT else chosen


def proxy_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment's proxy settings by kind. As in curl, the lower-case name wins."""
    values = {
        kind: environ.get(f"{kind}_proxy") or environ.get(f"{kind.upper()}_PROXY") or ""
        for kind in _KINDS
    }
    return {kind: trim(value) for kind, value in values.items() if trim(value)}


def proxy_warnings(variables: Mapping[str, str]) -> Iterator[str]:
    for kind, address in variables.items():
        try:
            if kind != "no":
                _read_variable(kind, address)
        except ConfigError as error:
            yield error.message


def is_loopback(host: str | None) -> bool:
    name = (host or "").rstrip(".")
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback or address.is_unspecified


def _read_variable(kind: str, address: str) -> str:
    try:
        return normalize_proxy(address)
    except ValueError as error:
        raise ConfigError(f"{kind.upper()}_PROXY is not a proxy's address. {error}") from None


def _is_exempt(target: SplitResult, no_proxy: str) -> bool:
    """Whether NO_PROXY names the host: as `*`, a domain above it or a network, with any port."""
    host = (target.hostname or "").rstrip(".")
    port = target.port or _DEFAULT_PORTS.get(target.scheme)
    for entry in re.findall(r"[^\s,;]+", no_proxy.lower()):
        name = entry.removesuffix(f":{port}").lstrip("*.").strip("[]")
        if entry == "*" or f".{host}".endswith(f".{name}") or _in_network(host, name):
            return True
    return False


def _in_network(host: str, network: str) -> bool:
    try:
        return "/" in network and ipaddress.ip_address(host) in ipaddress.ip_network(network, False)
    except ValueError:
        return False
