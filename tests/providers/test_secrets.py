"""Masking keeps secrets out of replies and errors, and leaves results whole."""

import pytest

from searchpool import ProviderError, SearchPool
from searchpool.messages import redact, spellings_to_mask
from searchpool.providers.base import Credential
from tests.simulators import Page, Simulator, faults

TOKEN = "qTzKwLmNpRsVbXcD"


@pytest.fixture
def vendor():
    with Simulator() as sim:
        yield sim.cloudsway


def add_key(vendor, monkeypatch, token):
    key = vendor.add_key()
    key.token = token
    key.endpoint = vendor.endpoint(key)
    monkeypatch.setenv("CLOUDS_WAY_SEARCH_KEY", key.secret)
    monkeypatch.setenv("CLOUDS_WAY_SEARCH_ENDPOINT", key.endpoint)
    return key


async def search(**options):
    async with SearchPool() as pool:
        return await pool.search("tides", provider="cloudsway", **options)


@pytest.mark.parametrize("route", ["v1/search", "api/web-search", "v1beta1/websearch"])
def test_a_routes_name_is_no_secret(route):
    secrets = Credential("the-secret", f"https://relay.test/{route}").secrets()
    text = "A web-search at research.google, or a websearch"
    assert redact(text, secrets) == text


@pytest.mark.parametrize(
    "path", [f"search/{TOKEN}/smart", f"{TOKEN}/search/smart", f"v1/{TOKEN}", f"{TOKEN}/v1/search"]
)
def test_a_token_is_masked_wherever_it_is_in_the_path(path):
    assert TOKEN in spellings_to_mask(Credential("key", f"https://relay.test/{path}").secrets())


@pytest.mark.parametrize("secret", ["a" * 16, "1" * 16, "a1b2c3d4", "sk-test-123", "KwLmNpRs"])
def test_what_no_page_holds_by_chance_is_masked_in_replies(secret):
    assert secret in spellings_to_mask([secret])


@pytest.mark.parametrize("word", ["research", "Python3", "open-source", "202603"])
async def test_a_word_as_the_token_is_masked_in_errors_but_not_in_results(
    vendor, monkeypatch, word
):
    key = add_key(vendor, monkeypatch, word)
    vendor.pages = [Page(f"https://{word}.example/", f"On {word}", f"{key.secret} {key.endpoint}")]
    (source,) = (await search()).sources
    assert (source.url, source.title) == (f"https://{word}.example/", f"On {word}")
    assert source.snippet == "[redacted] [redacted]"

    key.fail(faults.echo_secret())
    with pytest.raises(ProviderError, match=r"/search/\[redacted\]/smart") as caught:
        await search(fresh=True)
    assert word not in str(caught.value.to_dict())
