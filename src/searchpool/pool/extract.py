"""Page extraction as an errand, under the same limits, health and quota as searches."""

import math
from collections.abc import Sequence
from typing import cast

from searchpool.errors import CredentialMissingError
from searchpool.pool.lane import Lane
from searchpool.providers import PROVIDERS
from searchpool.providers.base import Credential
from searchpool.providers.extract import Extracted, ExtractQuery, Extracts
from searchpool.wire import HttpReply, HttpRequest

_URLS_PER_CREDIT = 5


class ExtractJob:
    timed = False
    logged_query: str | None = None

    def __init__(self, query: ExtractQuery) -> None:
        self._query = query

    def cost(self, lane: Lane) -> float:
        return math.ceil(len(self._query.urls) / _URLS_PER_CREDIT)

    def queries(self, lane: Lane) -> Sequence[str]:
        return [self._query.text or "", *(url.split("://")[-1] for url in self._query.urls)]

    def request(self, lane: Lane, credential: Credential) -> HttpRequest:
        return cast("Extracts", lane.provider).extract_request(self._query, credential)

    def read(self, lane: Lane, reply: HttpReply) -> Extracted:
        return cast("Extracts", lane.provider).read_extract(reply, self._query)


def able_to_extract(lanes: Sequence[Lane]) -> list[Lane]:
    if able := [lane for lane in lanes if isinstance(lane.provider, Extracts)]:
        return able
    names = " or ".join(name for name, kind in PROVIDERS.items() if issubclass(kind, Extracts))
    raise CredentialMissingError(
        f"Extracting pages needs a key of {names}, and none may be used here. "
        "Add one with `searchpool keys add`, or fetch the page yourself."
    )
