"""What `searchpool tokens` does, over HTTP."""

import asyncio
from typing import Any

from starlette.requests import Request

from searchpool.providers.settings import Table
from searchpool.server.admin.bodies import read_as
from searchpool.server.service import Service
from searchpool.server.tokens import Cap, described


class _Named(Table):
    name: str


class _NewToken(_Named):
    rpm: Cap | None = None
    monthly_budget: Cap | None = None


async def read(request: Request) -> dict[str, Any]:
    service = Service.of(request)
    tokens = await described(service.engine, await asyncio.to_thread(service.tokens.all))
    return {"tokens": tokens, "required": service.access.tokens_required(request.scope)}


async def create(request: Request) -> dict[str, str]:
    """The only reply that holds the token."""
    body, tokens = await read_as(_NewToken, request), Service.of(request).tokens
    return {"token": await asyncio.to_thread(tokens.create, **dict(body))}


async def revoke(request: Request) -> dict[str, str]:
    body = await read_as(_Named, request)
    await asyncio.to_thread(Service.of(request).tokens.revoke, body.name)
    return {"revoked": body.name}
