"""The formats that the gateway speaks, a file each."""

from searchpool.server.formats.base import Format
from searchpool.server.formats.exa import Exa
from searchpool.server.formats.firecrawl import Firecrawl
from searchpool.server.formats.jina import Jina
from searchpool.server.formats.mcp import Mcp
from searchpool.server.formats.moonshot import Moonshot
from searchpool.server.formats.native import Native
from searchpool.server.formats.searxng import Searxng
from searchpool.server.formats.serper import Serper
from searchpool.server.formats.tavily import Tavily

NATIVE = Native()
FORMATS: list[Format] = [
    Searxng(),
    Tavily(),
    NATIVE,
    Mcp(),
    Exa(),
    Firecrawl(),
    Serper(),
    Jina(),
    Moonshot(),
]
"""On a path that several share, the first to accept a request gets it."""
