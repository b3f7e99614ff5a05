"""The gateway's own routes."""

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from searchpool.launcher.admin_token import proof
from searchpool.model import SearchResult
from searchpool.server.body import read_json
from searchpool.server.json_types import check_types
from searchpool.server.replies import json_reply
from searchpool.server.service import Service


async def search(request: Request) -> Response:
    service, fields = Service.of(request), await read_json(request)
    body_key = fields.pop("api_key", None)

    async def work() -> SearchResult:
        check_types(fields)
        return await service.pinned_search(request, fields)

    return json_reply(await service.run(request, work, body_key))


async def openapi(request: Request) -> Response:
    from searchpool.server.openapi import document

    service = Service.of(request)
    service.access.authenticate(request)
    providers = service.engine.live.current().setups
    return json_reply(document(providers, tokens_required=service.access.tokens_required()))


async def health(request: Request) -> Response:
    """Open to all, so it says nothing of the pool. With a challenge, it proves whose it is."""
    challenge = request.query_params.get("challenge")
    if challenge is None:
        return json_reply({"status": "ok"})
    service = Service.of(request)
    answer = proof(service.access.admin_token(), challenge, *request.scope["server"])
    return json_reply({"status": "ok", "proof": answer, "on_demand": service.launch.on_demand})


async def metrics(request: Request) -> Response:
    service = Service.of(request)
    service.access.authenticate(request)
    text = service.metrics.scrape(await service.engine.status())
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def stop(request: Request) -> Response:
    Service.of(request).launch.stop()
    return json_reply({"status": "stopping"})


def routes() -> list[Route]:
    return [
        Route("/v1/search", search, methods=["POST"]),
        Route("/healthz", health),
        Route("/openapi.json", openapi),
        Route("/metrics", metrics),
        Route("/admin/stop", stop, methods=["POST"]),
    ]
