"""The routes, put together behind the guard."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from searchpool.pool.engine import Engine
from searchpool.server import admin, endpoint
from searchpool.server.dashboard import routes as dashboard
from searchpool.server.guard import Guard
from searchpool.server.replies import json_reply
from searchpool.server.service import Launch, Service


class _Application(Starlette):
    def build_middleware_stack(self) -> ASGIApp:
        # The guard answers every error, so Starlette's two layers for that would only cost time.
        return Guard(self.router, self.state.service)


def routes() -> list[Route]:
    # Tried in order, so the search routes come first.
    stop = Route("/admin/stop", _stop, methods=["POST"])
    return [*endpoint.routes(), stop, *admin.routes(), *dashboard.routes()]


async def _stop(request: Request) -> Response:
    Service.of(request).launch.stop()
    return json_reply({"status": "stopping"})


def create_app(engine: Engine, launch: Launch) -> Starlette:
    """The application closes `engine` when it shuts down."""
    service = Service(engine, launch)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with engine:
            service.access.admin_token()
            idling = [asyncio.create_task(service.stop_when_idle())] if launch.on_demand else []
            yield
            for task in idling:
                task.cancel()

    app = _Application(routes=routes(), lifespan=lifespan)
    app.router.redirect_slashes = False
    app.state.service = service
    return app
