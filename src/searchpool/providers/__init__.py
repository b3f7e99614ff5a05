"""The registry of providers. Each has an adapter in a file of its own. This interface is private.

An adapter is imported when it is first looked up, since importing all of them would slow every
command. To keep it so, iterate over the names in `PROVIDERS` rather than over its values.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module

from searchpool.providers.base import AnyProvider, Reader

KEYLESS_CHAIN = ("exa", "tavily", "firecrawl", "parallel", "keenable", "jina")
"""The vendors that officially answer without a key, in the order in which they are asked."""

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


@cache
def _load(name: str) -> type[AnyProvider]:
    module, class_name = _ADAPTERS[name].split(".")
    adapter: type[AnyProvider] = getattr(import_module(f"{__name__}.{module}"), class_name)
    return adapter


class _Providers(Mapping[str, type[AnyProvider]]):
    def __getitem__(self, name: str) -> type[AnyProvider]:
        return _load(name)

    def __iter__(self) -> Iterator[str]:
        return iter(_ADAPTERS)

    def __len__(self) -> int:
        return len(_ADAPTERS)


class _Readers(Mapping[str, type[Reader]]):
    def __getitem__(self, name: str) -> type[Reader]:
        if not issubclass(adapter := _load(name), Reader):
            raise KeyError(name)
        return adapter

    def __iter__(self) -> Iterator[str]:
        return (name for name in _ADAPTERS if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


PROVIDERS = _Providers()
"""Every provider by name, in the order used for those that `provider_priority` leaves out."""
READERS = _Readers()
"""The providers that can read pages."""


def canonical_name(name: str) -> str | None:
    """The name of the provider that `name` or its alias means, in any case."""
    if (wanted := name.strip().lower()) in _ADAPTERS:
        return wanted
    return next((each.name for each in PROVIDERS.values() if wanted in each.aliases), None)
