"""What every reply is made of."""

from collections.abc import Mapping
from contextvars import ContextVar

import pydantic_core
from starlette.responses import Response

request_id: ContextVar[str] = ContextVar("request_id", default="")
"""Of the request being served. It is in the `X-Request-Id` header and in each line of the log."""


def json_reply(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """A model within `content` leaves out its fields that are None. A dict keeps them."""
    body = pydantic_core.to_json(content, exclude_none=True, inf_nan_mode="null")
    return Response(body, status, headers, "application/json")
