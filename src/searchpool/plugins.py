"""What a package needs to add a provider. Like `searchpool` itself, this module is public.

The package names a subclass of `Provider` in the entry-point group `searchpool.providers`.
"""

import asyncio
import datetime
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

from searchpool.messages import message_of
from searchpool.models import AttemptCode
from searchpool.providers import base
from searchpool.providers.base import AttemptError, Credential, HttpReply
from searchpool.providers.base import HttpRequest as Request
from searchpool.providers.replies import Refusal, Reply, meaning, unreadable
from searchpool.providers.settings import Settings
from searchpool.query.provider import Capabilities, Hit, ProviderResults
from searchpool.query.provider import ProviderQuery as Query
from searchpool.query.urls import locate

__all__ = ["Capabilities", "Hit", "Provider", "Query", "Request", "check"]

_ERROR_TEXT = "error.message", "error", "message", "detail"
_AWKWARD_QUERY = 'tides "潮汐" & {50%} \\ #1?'
_CHECK_SECONDS = 10


class Provider(base.Provider[Settings]):
    """Builds a request and reads its reply. The pool sends it, and does all the rest."""

    key_variable: ClassVar[str | None] = "API_KEY"
    needs_key: ClassVar[bool] = True
    capabilities = Capabilities()

    @abstractmethod
    def request(self, query: Query, key: str) -> Request:
        """The request for one search. It should go to `self.base_url`."""

    @abstractmethod
    def hits(self, data: Any) -> Iterable[Hit]:
        """The results in the JSON of a reply with status 200."""

    @classmethod
    def takes_key(cls, table: object) -> bool:
        return cls.needs_key

    def search_request(self, query: Query, credential: Credential) -> Request:
        return self.request(query, credential.secret)

    def read_search(self, reply: HttpReply, query: Query) -> ProviderResults:
        if reply.status != 200:
            kind = AttemptCode.BAD_KEY if reply.status == 403 else meaning(reply.status)
            said = Reply(reply).text(*_ERROR_TEXT)
            raise Refusal(kind, text=said, own=self.needs_key).as_error(reply)
        try:
            hits = list(self.hits(reply.json()))
        except (LookupError, TypeError, ValueError, AttributeError):
            raise unreadable(reply) from None
        if not all(isinstance(hit, Hit) for hit in hits):
            raise unreadable(reply)
        return ProviderResults(hits)


def check(provider: type[Provider], base_url: str, *, key: str = "", query: str = "tides") -> None:
    """Try a provider against a fake server, which must have results for `query`.

    Raises `AssertionError`, which lists all that is wrong.
    """
    adapter = provider(Settings(base_url=base_url))
    if problems := asyncio.run(_problems(adapter, key if provider.needs_key else "", query)):
        raise AssertionError("\n".join(problems))


async def _problems(adapter: Provider, key: str, words: str) -> list[str]:
    from searchpool.transport import Transport

    async def search(text: str, secret: str) -> ProviderResults | AttemptError:
        query = Query(text, 3, datetime.date.today())
        request = adapter.request(query, secret)
        # The check must never reach the real service.
        assert request.url.startswith(adapter.base_url), "request() must use self.base_url."
        assert text not in request.url, "Put the query in params or json, and not in the URL."
        try:
            reply = await transport.send(request, proxy=None, timeout=_CHECK_SECONDS)
            return adapter.read_search(reply, query)
        except AttemptError as error:
            return error

    transport, problems = Transport(), []
    try:
        if isinstance(found := await search(words, key), AttemptError):
            problems.append(f"A search failed: {message_of(found)}")
        elif not found.hits:
            problems.append("A search gave no hit. Give a query that the server has results for.")
        elif not all(isinstance(hit.url, str) and locate(hit.url) for hit in found.hits):
            problems.append("A hit's url is no http or https address.")
        if isinstance(found := await search(_AWKWARD_QUERY, key), AttemptError):
            problems.append(f"A query with quotes and Chinese failed: {message_of(found)}")
        if key and getattr(await search(words, "wrong-key"), "code", "") != AttemptCode.BAD_KEY:
            problems.append("A wrong key was not answered with HTTP 401 or 403.")
    finally:
        await transport.close()
    return problems
