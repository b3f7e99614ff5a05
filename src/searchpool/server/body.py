"""Reading a request's body, within bounds."""

from typing import Any

import pydantic_core
from starlette.requests import ClientDisconnect, Request

from searchpool.errors import InvalidRequestError, RefusalError

MAX_BODY_BYTES = 1024 * 1024
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def too_large() -> RefusalError:
    return RefusalError(413, f"The body may hold at most {MAX_BODY_BYTES >> 20} MiB. Send less.")


async def read_body(request: Request) -> bytes:
    """A body that stalls ends as a hang-up, because `protocol` closes its connection."""
    body = bytearray()
    while (message := await request.receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            raise too_large()
        if not message.get("more_body"):
            return bytes(body)
    raise ClientDisconnect


async def read_json(request: Request) -> dict[str, Any]:
    return parse_json(await read_body(request))


def parse_json(body: bytes) -> dict[str, Any]:
    """A JSON object. The parser refuses deep nesting and text that is not valid Unicode."""
    try:
        fields = pydantic_core.from_json(body.removeprefix(_BYTE_ORDER_MARK), allow_inf_nan=False)
    except ValueError as error:
        raise InvalidRequestError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise InvalidRequestError('The body must be a JSON object, such as {"query": "tides"}.')
    return fields
