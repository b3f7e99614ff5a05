"""MCP over streamable HTTP. Every message needs a known caller; only tool calls meet caps."""

import asyncio
from importlib import import_module
from typing import Any

from starlette.responses import Response
from starlette.types import Scope

from searchpool.errors import SearchError
from searchpool.pool.request import Caller
from searchpool.server.formats.base import Format
from searchpool.server.service import Call

_JSON_RPC_SERVER_ERROR = -32000


class _Mcp(Format):
    def parse(self, scope: Scope, body: bytes) -> dict[str, Any]:
        return {}  # The SDK reads the body.


def _error(error: SearchError) -> object:
    details = {"code": _JSON_RPC_SERVER_ERROR, "message": error.message}
    return {"jsonrpc": "2.0", "id": None, "error": details}


FORMAT = _Mcp(_error)


@FORMAT.route("/mcp", "POST")
async def _answer(call: Call) -> Response:
    # The SDK takes a second to import, during which the other routes must go on.
    await asyncio.to_thread(import_module, "searchpool.mcp.server")
    from searchpool.mcp.server import Pool, answer

    call = call._replace(default_caller=Caller("mcp"))
    return await answer(call.scope, call.body, Pool(call.search, call.fetch))
