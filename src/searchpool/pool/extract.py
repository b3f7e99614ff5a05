"""Page extraction as an failover, under the same limits, health and quota as searches."""

import math
from collections.abc import Sequence
from typing import cast

from searchpool.errors import CredentialMissingError
from searchpool.pool.groups import KeyGroup
from searchpool.providers import PROVIDERS
from searchpool.providers.base import Credential
from searchpool.providers.extract import Extracted, ExtractQuery, Extracts
from searchpool.wire import HttpReply, HttpRequest

_URLS_PER_CREDIT = 5


class ExtractOperation:
    timed = False
    logged_query: str | None = None

    def __init__(self, query: ExtractQuery) -> None:
        self._query = query

    def cost(self, group: KeyGroup) -> float:
        return math.ceil(len(self._query.urls) / _URLS_PER_CREDIT)

    def queries(self, group: KeyGroup) -> Sequence[str]:
        return [self._query.text or "", *(url.split("://")[-1] for url in self._query.urls)]

    def request(self, group: KeyGroup, credential: Credential) -> HttpRequest:
        return cast("Extracts", group.provider).extract_request(self._query, credential)

    def read(self, group: KeyGroup, reply: HttpReply) -> Extracted:
        return cast("Extracts", group.provider).read_extract(reply, self._query)


def able_to_extract(groups: Sequence[KeyGroup]) -> list[KeyGroup]:
    if able := [group for group in groups if isinstance(group.provider, Extracts)]:
        return able
    names = " or ".join(name for name, kind in PROVIDERS.items() if issubclass(kind, Extracts))
    raise CredentialMissingError(
        f"Extracting pages needs a key of {names}, and none may be used here. "
        "Add one with `searchpool keys add`, or fetch the page yourself."
    )
