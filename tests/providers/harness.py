"""Ways to put a provider before a simulated vendor, or before a reply written out in a test."""

import json
from dataclasses import dataclass
from datetime import date

import pytest

from searchpool.providers import BUILT_IN, KEYLESS_CHAIN
from searchpool.providers.base import (
    AnyProvider,
    AttemptError,
    Credential,
    HttpReply,
    PageQuery,
    Reader,
)
from searchpool.query.provider import ProviderQuery
from searchpool.transport import Transport
from tests.simulators import Key, Vendor

TODAY = date(2026, 3, 10)
NOW = 1_773_100_800.0
CREDENTIAL = Credential("the-secret", "thetoken")
URL = "https://example.org/a"

# Each provider, and each edition or tier whose requests or replies differ.
VARIANTS = {name: (name, {}) for name in BUILT_IN} | {
    **{f"{name}-anonymous": (name, {}) for name in KEYLESS_CHAIN if name != "jina"},
    "exa-anonymous-advanced": ("exa", {"summary": True}),
    "doubao-global": ("doubao", {"edition": "global"}),
    "cloudsway-serp": ("cloudsway", {"product": "serp"}),
    "zhipu-sogou": ("zhipu", {"search_engine": "search_pro_sogou"}),
    "zhipu-quark": ("zhipu", {"search_engine": "search_pro_quark"}),
}
READERS = {name: (name, {}) for name, kind in BUILT_IN.items() if issubclass(kind, Reader)} | {
    f"{name}-anonymous": (name, {}) for name in KEYLESS_CHAIN
}


def build(variant, **settings):
    name, own = (VARIANTS | READERS)[variant]
    kind = BUILT_IN[name].anonymous_tier if "anonymous" in variant else BUILT_IN[name]
    return kind(kind.settings_type(**own | settings))


def ask(query="tide tables", count=5, **fields):
    return ProviderQuery(query, count, TODAY, **fields)


def reply(body, status=200, headers=None):
    text = body if isinstance(body, str) else json.dumps(body)
    return HttpReply(status, headers or {}, text.encode(), NOW)


def sent(provider, **fields):
    """The JSON body or the parameters of a search."""
    request = provider.search_request(ask(**fields), CREDENTIAL)
    return request.json or request.params


def read(provider, body, status=200, headers=None, **fields):
    return provider.read_search(reply(body, status, headers), ask(**fields))


def refusal(provider, body, status=200, headers=None):
    with pytest.raises(AttemptError) as caught:
        read(provider, body, status, headers)
    return caught.value


@dataclass
class Line:
    """A provider with a key of a simulated vendor."""

    provider: AnyProvider
    vendor: Vendor
    key: Key
    transport: Transport

    @property
    def credential(self):
        return Credential(self.key.secret, self.key.token)

    async def send(self, request):
        return await self.transport.send(request, proxy=None, timeout=60)

    async def search(self, **fields):
        asked = ask(**fields)
        answer = await self.send(self.provider.search_request(asked, self.credential))
        return self.provider.read_search(answer, asked)

    async def refusal(self):
        with pytest.raises(AttemptError) as caught:
            await self.search()
        return caught.value

    async def usage(self):
        return self.provider.read_usage(
            await self.send(self.provider.usage_request(self.credential))
        )

    async def read(self, *urls, **fields):
        asked = PageQuery(urls, **fields)
        answer = await self.send(self.provider.page_request(asked, self.credential))
        return self.provider.read_pages(answer, asked)

    async def page(self, url=URL, **fields):
        return (await self.read(url, **fields)).pages[url]
