"""One real search of each vendor whose key is set. It runs only with --live, and spends credit."""

import os

import pytest

from searchpool.providers import BUILT_IN
from searchpool.providers.base import Credential
from tests.providers.harness import ask, build

pytestmark = pytest.mark.live


def variable(name):
    return os.environ.get(name) or pytest.skip(f"{name} is not set")


@pytest.mark.parametrize("variant", [*BUILT_IN, "doubao-global", "exa-anonymous"])
async def test_the_real_vendor_gives_results(transport, variant):
    settings = {"base_url": variable("SEARXNG_BASE_URL")} if variant == "searxng" else {}
    if variant == "exa-anonymous":
        variable("EXA_API_KEY")  # Not sent; it shows that calling Exa is wanted.
    provider = build(variant, **settings)
    names = filter(None, (provider.key_variable, provider.endpoint_variable))
    asked = ask("Python programming language")
    request = provider.search_request(asked, Credential(*map(variable, names)))
    reply = await transport.send(request, proxy=os.environ.get("HTTPS_PROXY"), timeout=60)
    hits = provider.read_search(reply, asked).hits
    assert any(str(hit.url).startswith("http") and hit.snippet for hit in hits)
