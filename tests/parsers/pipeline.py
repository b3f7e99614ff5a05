"""Every parser in the order in which a search meets them, with no I/O in between."""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import date
from types import SimpleNamespace

from searchpool.errors import InvalidRequestError
from searchpool.mcp.reply import as_text, within_budget
from searchpool.mcp.tools import DEFAULT_CHARS, read_search
from searchpool.models import SearchResult
from searchpool.pool.routing import option_overrides
from searchpool.providers import BUILT_IN
from searchpool.providers.base import AttemptError, PageQuery, Reader
from searchpool.query.fit import fit
from searchpool.query.pages import PageAddress, page_address
from searchpool.query.request import parse_request, understand
from searchpool.query.results import clean
from searchpool.server.formats import searxng, tavily
from searchpool.server.formats import tavily as tavily_extract
from searchpool.server.formats.native import check_types
from searchpool.server.service import parse_json
from tests.providers.harness import CREDENTIAL, VARIANTS, build

TODAY = date(2026, 9, 16)
EVERY_PROVIDER = {variant: build(variant) for variant in VARIANTS}
NO_OWN_PROVIDERS = SimpleNamespace(known=BUILT_IN)


def _native(fields):
    check_types(fields)
    return parse_request(fields)


def _searxng(fields):
    params = {name: str(value) for name, value in fields.items()}
    searxng.is_first_page(params)
    return parse_request(searxng.read_search(params))


FORMATS = {
    "native": _native,
    "tavily": lambda fields: parse_request(tavily.read_search(fields, TODAY)),
    "searxng": _searxng,
    "mcp": lambda fields: read_search(fields).request,
}


def on_the_wire(value):
    """Raises unless `value` can be sent as strict JSON in UTF-8."""
    return json.dumps(value, ensure_ascii=False, allow_nan=False).encode()


def search(format, fields, providers=EVERY_PROVIDER):
    """From a client's fields to each vendor's request. Returns the refusal, if there is one."""
    try:
        request = FORMATS[format](parse_json(json.dumps(fields).encode()))
        parsed, overrides = understand(request, TODAY), option_overrides(NO_OWN_PROVIDERS, request)
    except InvalidRequestError as refusal:
        return refusal
    for provider in providers.values():
        provider = provider.with_options(overrides.get(provider.name, {}))
        sent = provider.search_request(_fitted(parsed, provider).query, CREDENTIAL)
        on_the_wire([sent.json, sent.params, dict(sent.headers)])
    return None


def extract(fields):
    """The same for Tavily's `/extract`."""
    try:
        body = tavily_extract.ExtractBody.read(parse_json(json.dumps(fields).encode()))
    except InvalidRequestError as refusal:
        return refusal
    for address in map(page_address, body.urls):
        for provider in EVERY_PROVIDER.values():
            if isinstance(provider, Reader) and isinstance(address, PageAddress):
                ask = replace(body.options(), urls=(address.url,))
                on_the_wire(provider.page_request(ask, CREDENTIAL).json)
    return None


def answer(provider, reply, snippet_chars=2000, max_chars=DEFAULT_CHARS):
    """From a vendor's reply to a client's, in each format. Returns the result, if there is one."""
    request = parse_request({"query": "tides", "include_content": True, "time_range": "year"})
    fitted = _fitted(understand(request, TODAY), provider, snippet_chars)
    try:
        found = provider.read_search(reply, fitted.query)
    except AttemptError:
        return None
    cleaned = clean(found, fitted)
    result = SearchResult(
        query="tides",
        provider=provider.name,
        answer=cleaned.answer,
        sources=cleaned.sources,
        notices=cleaned.notices,
        extras=found.extras,
    )
    on_the_wire(result.to_dict())
    on_the_wire(tavily.write_search(result, answer=True, append_snippets=True))
    on_the_wire(searxng.write_search("tides", result))
    on_the_wire(as_text(within_budget(result, max_chars)))
    return result


def read_page(provider, reply):
    with suppress(AttemptError):
        provider.read_pages(reply, PageQuery(("https://a.com/",)))


def _fitted(parsed, provider, snippet_chars=2000):
    policy = provider.settings.policy()
    return fit(
        parsed, policy, provider.capabilities, provider=provider.name, snippet_chars=snippet_chars
    )
