"""MCP over standard input and output, on a pool of its own."""

from contextlib import AsyncExitStack

from mcp.server.stdio import stdio_server

from searchpool.config.live import LiveConfig
from searchpool.mcp.server import build_server
from searchpool.model import SearchRequest, SearchResult
from searchpool.pool.caller import Caller
from searchpool.pool.engine import Engine
from searchpool.pool.operations import search_for


async def serve_stdio(live: LiveConfig) -> None:
    """Serve until standard input closes."""
    engine: Engine | None = None

    async def search(request: SearchRequest) -> SearchResult:
        # Opened here so that a broken config reaches the model: hosts hide a failure to start.
        nonlocal engine
        if engine is None:
            engine = Engine(live)
            cleanup.push_async_exit(engine)
        return await engine.run(search_for(request), Caller("mcp"))

    server = build_server(search)
    async with AsyncExitStack() as cleanup, stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
