"""The providers, one file each. This interface is private."""

from searchpool.providers.base import AnyProvider, Reader
from searchpool.providers.bocha import Bocha
from searchpool.providers.brave import Brave
from searchpool.providers.cloudsway import CloudsWay
from searchpool.providers.doubao import Doubao
from searchpool.providers.exa import Exa
from searchpool.providers.firecrawl import Firecrawl
from searchpool.providers.gateway import Gateway
from searchpool.providers.jina import Jina
from searchpool.providers.linkup import Linkup
from searchpool.providers.parallel import Parallel
from searchpool.providers.perplexity import Perplexity
from searchpool.providers.searxng import Searxng
from searchpool.providers.serper import Serper
from searchpool.providers.tavily import Tavily
from searchpool.providers.zhipu import Zhipu

_IN_ORDER: tuple[type[AnyProvider], ...] = (
    Tavily,
    Exa,
    Doubao,
    Brave,
    Serper,
    Zhipu,
    Bocha,
    Perplexity,
    Parallel,
    Firecrawl,
    Jina,
    Linkup,
    Searxng,
    CloudsWay,
    Gateway,
)

PROVIDERS = {provider.name: provider for provider in _IN_ORDER}
"""Every provider by name, in the order used for those that `provider_priority` leaves out."""

READERS = {name: kind for name, kind in PROVIDERS.items() if issubclass(kind, Reader)}

KEYLESS_DEFAULT = "exa"
"""The provider whose anonymous tier serves when nothing at all is set up."""


def canonical_name(name: str) -> str | None:
    """The name of the provider that `name` or its alias means, in any case."""
    wanted = name.strip().lower()
    for provider in PROVIDERS.values():
        if wanted == provider.name or wanted in provider.aliases:
            return provider.name
    return None
