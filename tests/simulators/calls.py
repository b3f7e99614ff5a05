"""One exchange with a simulated vendor: the call as it arrived, and the reply or refusal."""

import json
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from tests.simulators.faults import Fault
    from tests.simulators.keys import Key

Kind = Literal["search", "extract", "usage", "other"]
Cause = Literal[
    "bad_key", "bad_request", "bad_page", "not_found", "rate_limit", "spent", "server_error"
]
Json = dict[str, Any]


@dataclass(slots=True, eq=False)
class Call:
    """A request as the vendor saw it, and what became of it."""

    vendor: str
    method: str
    path: str
    # The JSON body (None if it is not JSON); for a GET or a form, the parameters.
    body: Any
    params: Json = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    # Both times are on `time.monotonic()`. A call is in flight until it has `ended`.
    arrived: float
    ended: float | None = None
    kind: Kind = "other"
    key: "Key | None" = None
    # Set once a search has passed the vendor's checks.
    query: str | None = None
    # "ok", the `Cause` of a refusal, or the name of the fault that was played.
    outcome: str = "ok"
    # What the vendor objected to.
    complaint: str = ""
    cost: float = 0
    hung_up: bool = False
    fault: "Fault | None" = field(default=None, repr=False)


Latency = float | Callable[[Call], float]


@dataclass(slots=True)
class Reply:
    """What goes back, and how it travels."""

    body: bytes = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    stall_seconds: float = 0
    seconds_per_byte: float = 0
    reset: bool = False


def json_reply(body: object, status: int = 200) -> Reply:
    return Reply(to_json(body).encode(), status, {"Content-Type": "application/json"})


def to_json(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    # A lone surrogate has no UTF-8 form, but JSON can escape it.
    return text.encode(errors="backslashreplace").decode()


class Problem(NamedTuple):
    """An error in a vendor's own terms."""

    status: int
    code: str | int = ""
    text: str = ""


class RefusalError(Exception):
    """Ends a call with the vendor's usual `Problem` for the cause, or with the one given."""

    def __init__(
        self,
        cause: Cause,
        problem: Problem | str = "",
        *,
        retry_after: float | None = None,
        details: list[Json] | None = None,
    ) -> None:
        self.cause = cause
        self.problem = problem
        self.retry_after = retry_after
        self.details = details


def busiest(calls: Iterable[Call], seconds: float = 1) -> int:
    """The most calls that arrived within any span of that length."""
    times = sorted(call.arrived for call in calls)
    return max((bisect_left(times, at + seconds) - n for n, at in enumerate(times)), default=0)
