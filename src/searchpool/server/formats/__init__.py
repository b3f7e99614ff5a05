"""The formats that the gateway speaks, a file each."""

from searchpool.server.formats import (
    exa,
    firecrawl,
    jina,
    mcp,
    moonshot,
    native,
    searxng,
    serper,
    tavily,
)

NATIVE = native.FORMAT
FORMATS = [
    module.FORMAT
    for module in (searxng, tavily, native, mcp, exa, firecrawl, serper, jina, moonshot)
]
"""On a path that several share, the first to accept a request gets it."""
