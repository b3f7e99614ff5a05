"""Which URLs are kept from vendors."""

import threading

import pytest

from searchpool import SearchPool, transport
from tests.support.sim import write_home

SIGNED = "http://example.org/report?X-Amz-Signature=marker"


@pytest.fixture(autouse=True)
def no_proxy(home, monkeypatch):
    monkeypatch.delenv("HTTPS_PROXY")


@pytest.fixture
def names(monkeypatch):
    """What the resolver knows. With `direct` off, nothing connects to these addresses."""

    def resolve(host, port, *args, **options):
        if port is not None:
            return connect(host, port, *args, **options)
        answer = known.get(host, [])
        if not (answer := answer() if callable(answer) else answer):
            raise OSError("not found")
        return [(0, 0, 0, "", (address, 0)) for address in answer]

    known, connect = {"example.org": ["93.184.216.34"]}, transport.socket.getaddrinfo
    monkeypatch.setattr("socket.getaddrinfo", resolve)
    return known


async def fetch(urls, **options):
    async with SearchPool() as pool:
        return await pool.fetch(urls, **options)


def sent(sim):
    return [url for call in sim.tavily.reads for url in call.body["urls"]]


@pytest.mark.parametrize("first", ["direct", "tavily"])
@pytest.mark.parametrize("url", [SIGNED, "http://example.org/report#access_token=marker"])
async def test_a_secret_goes_only_to_a_vendor_that_is_named(home, sim, site, url, first):
    tables = {"tavily": [sim.tavily.add_key()], "direct": {"proxy": site.url}}
    write_home(home, sim, **tables, fetch_priority=[first], default_provider="tavily")
    site.pages[url.partition("#")[0]] = 403
    (failed,) = (await fetch(url)).failed
    for words in "HTTP 403", "may hold a secret", "--provider tavily":
        assert words in failed.message
    assert sent(sim) == []
    assert (await fetch(url, provider="tavily")).pages
    assert sent(sim) == [url.partition("#")[0]]


async def test_an_ordinary_url_goes_without_its_fragment(home, sim, names):
    write_home(home, sim, tavily=[sim.tavily.add_key()])
    urls = ["http://example.org/a?id=7&page=2#part", "http://example.org/app#/tides"]
    result = await fetch(urls)
    assert [page.url for page in result.pages] == urls
    assert sorted(sent(sim)) == ["http://example.org/a?id=7&page=2", "http://example.org/app"]
    (notice,) = result.notices
    assert "this is http://example.org/app and may not be" in notice


@pytest.mark.parametrize(
    ("host", "answers", "proxy", "outcome"),
    [
        ("wiki.example.com", ["93.184.216.34"], None, "sent"),
        ("wiki.example.com", ["198.18.0.7"], None, "sent"),
        ("wiki.example.com", [], "http://127.0.0.1:9", "sent"),
        ("wiki.example.com", [], None, "not known to be a public name"),
        ("api.prod.svc", [], None, "not known to be a public name"),
        ("api.prod.svc", ["198.18.0.7"], None, "not known to be a public name"),
        ("api.prod.svc", [], "http://127.0.0.1:9", "not known to be a public name"),
        ("wiki.example.com", ["10.0.0.5"], None, "never sent"),
        ("wiki.example.com", ["10.0.0.5"], "http://127.0.0.1:9", "never sent"),
    ],
)
async def test_only_a_name_known_to_be_public_goes(home, sim, names, host, answers, proxy, outcome):
    write_home(home, sim, tavily=[sim.tavily.add_key()], **({"proxy": proxy} if proxy else {}))
    names[host], url = answers, f"https://{host}/"
    result = await fetch(url)
    assert sent(sim) == [url] * (outcome == "sent")
    assert outcome == "sent" or outcome in result.failed[0].message
    assert bool((await fetch(url, provider="tavily")).pages) == (outcome != "never sent")


async def test_a_name_that_resolves_slowly_stays_here(home, sim, names, monkeypatch):
    write_home(home, sim, tavily=[sim.tavily.add_key()])
    monkeypatch.setattr(transport, "_BRIEF_LOOK_UP_SECONDS", 0.01)
    names["wiki.example.com"] = (late := threading.Event()).wait
    try:
        assert "--provider tavily" in (await fetch("wiki.example.com")).failed[0].message
    finally:
        late.set()
    assert sent(sim) == []


def test_the_gateway_looks_a_name_up_though_it_reads_no_page_itself(home, sim, names, gateway):
    write_home(home, sim, tavily=[sim.tavily.add_key()], direct={})
    names["wiki.example.com"] = ["10.0.0.5"]
    reply = gateway().http.post("/v1/fetch", json={"urls": "https://wiki.example.com/"})
    assert ("never sent" in reply.text, sent(sim)) == (True, [])
