"""The registry of providers. Each has an adapter in a file of its own. This interface is private.

An adapter is imported when it is first looked up, since importing all of them would slow every
command. To keep it so, iterate over a registry's names rather than over its values.
"""

import logging
import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any, NoReturn

from pydantic import ConfigDict

from searchpool.messages import Message
from searchpool.providers.base import AnyProvider, Provider, Reader
from searchpool.providers.settings import Settings
from searchpool.query.provider import Capabilities

KEYLESS_CHAIN = ("exa", "tavily", "firecrawl", "parallel", "keenable", "jina")
"""The vendors that officially answer without a key, in the order in which they are asked."""
OWN_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")

_ADAPTERS = {
    "tavily": "tavily.Tavily",
    "exa": "exa.Exa",
    "doubao": "doubao.Doubao",
    "brave": "brave.Brave",
    "serper": "serper.Serper",
    "zhipu": "zhipu.Zhipu",
    "bocha": "bocha.Bocha",
    "perplexity": "perplexity.Perplexity",
    "parallel": "parallel.Parallel",
    "firecrawl": "firecrawl.Firecrawl",
    "jina": "jina.Jina",
    "linkup": "linkup.Linkup",
    "keenable": "keenable.Keenable",
    "searxng": "searxng.Searxng",
    "cloudsway": "cloudsway.CloudsWay",
    "searchpool": "gateway.Gateway",
}
_GENERIC = {"json": "own.JsonProvider", "mcp": "own.McpProvider"}
_ENTRY_POINTS = "searchpool.providers"


class Registry(Mapping[str, type[AnyProvider]]):
    """Providers by name: the built-in ones in their usual order, and then the user's own."""

    def __init__(self, own: Mapping[str, type[AnyProvider]] = {}) -> None:
        self.own = own

    def __getitem__(self, name: str) -> type[AnyProvider]:
        return self.own.get(name) or _load(_ADAPTERS[name])

    def __iter__(self) -> Iterator[str]:
        return iter((*_ADAPTERS, *self.own))

    def __len__(self) -> int:
        return len(_ADAPTERS) + len(self.own)

    def reads(self, name: str | None) -> bool:
        return name is not None and name in self and issubclass(self[name], Reader)

    def canonical(self, name: str) -> str | None:
        """The name of the provider that `name` or its alias means, in any case."""
        if (wanted := name.strip().lower()) in _ADAPTERS or wanted in self.own:
            return wanted
        return next((each.name for each in self.values() if wanted in each.aliases), None)


BUILT_IN = Registry()


def kinds() -> list[str]:
    """What a table's `kind` may be. This loads no plugin."""
    return [*_GENERIC, *_ADAPTERS, *plugin_names()]


@cache
def plugin_names() -> list[str]:
    from importlib.metadata import entry_points  # Slow to import, and seldom needed.

    return sorted(entry_points(group=_ENTRY_POINTS).names)


def own_adapter(name: str, kind: str, table: object) -> type[AnyProvider] | None:
    """The adapter for a table of the user's own. None if there is no such kind."""
    if path := _GENERIC.get(kind) or _ADAPTERS.get(BUILT_IN.canonical(kind) or ""):
        base = _load(path)
    elif kind in plugin_names():
        base = _load_plugin(kind)
    else:
        return None
    return _renamed(base, name, takes_key=base.takes_key(table))


@cache
def _load(path: str) -> type[AnyProvider]:
    module, class_name = path.split(".")
    adapter: type[AnyProvider] = getattr(import_module(f"{__name__}.{module}"), class_name)
    return adapter


@cache
def _renamed(base: type[AnyProvider], name: str, *, takes_key: bool) -> type[AnyProvider]:
    """Under another name, a provider has variables of its own, and so never another's keys."""
    prefix = name.upper().replace("-", "_")
    facts: dict[str, object] = {
        "name": name,
        "title": name,
        "aliases": (),
        "key_variable": f"{prefix}_API_KEY" if takes_key else None,
        "endpoint_variable": base.endpoint_variable and f"{prefix}_ENDPOINT",
        "setting_variables": {},
        "discovered": False,
        "anonymous_tier": None,  # A second name must not get round a keyless tier's limit.
    }
    return type(base.__name__, (base,), facts)


@cache
def _load_plugin(kind: str) -> type[AnyProvider]:
    """A plugin that fails gives an adapter that only says so, and so stops no other provider."""
    from importlib.metadata import entry_points

    try:
        plugin: Any = entry_points(group=_ENTRY_POINTS)[kind].load()
        if not (isinstance(plugin, type) and issubclass(plugin, Provider)):
            raise TypeError("its entry point is no subclass of searchpool.plugins.Provider")
        trial = plugin(plugin.settings_type.model_construct())
        if not isinstance(trial.capabilities, Capabilities):
            raise TypeError("its capabilities are no searchpool.plugins.Capabilities")
    except (Exception, SystemExit) as error:
        logging.getLogger(__name__).debug("The plugin %s failed.", kind, exc_info=True)
        why = Message("plugin_broken", kind=kind, why=f"{type(error).__name__}: {error}"[:300])
        return type("Broken", (_Broken,), {"problem": why})
    return plugin


class _AnySettings(Settings):
    model_config = ConfigDict(extra="ignore")


class _Broken(Provider[_AnySettings]):
    key_variable = "API_KEY"
    capabilities = Capabilities()

    def search_request(self, *_: object) -> NoReturn:
        raise NotImplementedError

    def read_search(self, *_: object) -> NoReturn:
        raise NotImplementedError
