"""The interface of a format. A dialect only translates: `endpoint.py` does the rest, for all."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

from starlette.types import Scope

from searchpool.errors import SearchError
from searchpool.server.body import parse_json
from searchpool.server.service import Call


class Endpoint(NamedTuple):
    path: str
    methods: tuple[str, ...]
    answer: Callable[[Call], Awaitable[object]]
    """Parses the call's fields, runs an operation, and renders it as JSON or a `Response`."""
    public: bool = False
    """It neither spends nor tells, so no body is read and no token is asked for."""
    report: bool = False
    """It runs to its end if the client hangs up, since others wait for the same figures."""


class Dialect(ABC):
    @abstractmethod
    def endpoints(self) -> Iterable[Endpoint]: ...

    @abstractmethod
    def render_error(self, error: SearchError) -> tuple[int, object]:
        """The status and the JSON that this format's clients read."""

    def claims(self, scope: Scope, body: bytes | None) -> bool:
        """On a path that others share, whether a request is ours. `body` may be unread."""
        return True

    def parse(self, scope: Scope, body: bytes) -> dict[str, Any]:
        """The request's fields."""
        return parse_json(body) if scope["method"] == "POST" else {}

    def credentials(self, fields: dict[str, Any]) -> object:
        """A token among the fields. The headers and the path are looked at anyway."""
        return fields.pop("api_key", None)
