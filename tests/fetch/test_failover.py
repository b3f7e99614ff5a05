"""Which reader gets which URL, against simulated vendors and a site on loopback."""

import asyncio

import pytest

from searchpool import CredentialMissingError, InvalidRequestError, SearchPool
from tests.simulators import WebPage, faults
from tests.support.sim import entry, write_home
from tests.support.site import LOOPBACK

URL = "http://example.org/tides"
WALL = "<html><title>Just a moment...</title><p>Enable JavaScript and cookies to continue</html>"
SHELL = '<html><body><div id="root"></div><script src="/app.js"></script></body></html>'


def fast(vendor):
    return [entry(vendor.add_key(), rpm=60_000)]


async def fetch(urls=URL, **options):
    async with SearchPool() as pool:
        return await pool.fetch(urls, **options)


def readers(result):
    return [page.provider for page in result.pages]


async def test_each_url_fails_over_by_itself_and_no_key_is_blamed(home, sim, site):
    tables = {"tavily": fast(sim.tavily), "exa": fast(sim.exa), "direct": {"proxy": site.url}}
    write_home(home, sim, **tables, allowed_fails=1)
    names = "plain", "barred", "wall", "shell", "gone", "hard", "hopeless"
    urls = {name: f"{URL}/{name}" for name in names}
    site.pages = dict(zip(urls.values(), ("Tides.", 403, WALL, SHELL, 410, 503, 503), strict=True))
    sim.tavily.web[urls["hard"]] = sim.web[urls["hopeless"]] = WebPage(slow=True)
    async with SearchPool() as pool:
        result = await pool.fetch(list(urls.values()))
        keys = [key for provider in (await pool.status()).providers for key in provider.keys]

    assert readers(result) == ["direct", "tavily", "tavily", "tavily", "exa"]
    gone, hopeless = result.failed
    assert (gone.url, gone.message) == (urls["gone"], "direct: the site answered HTTP 410.")
    assert all(f"{name}: " in hopeless.message for name in tables)
    sent = {url for call in sim.tavily.reads for url in call.body["urls"]}
    assert sent == set(urls.values()) - {urls["plain"], urls["gone"]}
    assert {key.state for key in keys} == {"ready"}


async def test_a_vendors_refusal_goes_to_the_next_key_and_then_the_next_vendor(home, sim):
    spent, revoked = sim.tavily.add_key(credits=0), sim.tavily.add_key()
    revoked.revoke()
    write_home(home, sim, tavily=[spent, revoked], exa=fast(sim.exa))
    result = await fetch()
    assert (readers(result), [a.code for a in result.attempts][-1]) == (["exa"], "OK")


async def test_a_vendor_that_is_down_fails_the_page_and_raises_nothing(home, sim):
    write_home(home, sim, tavily=fast(sim.tavily))
    sim.tavily.fail(faults.server_error(), on="extract")
    (failed,) = (await fetch()).failed
    assert "HTTP 500" in failed.message


async def test_urls_share_a_call_as_far_as_the_vendor_allows(home, sim):
    write_home(home, sim, tavily=fast(sim.tavily), jina=fast(sim.jina))
    urls = [f"{URL}/{n}" for n in range(4)]
    for name in "tavily", "jina":
        assert [page.url for page in (await fetch(urls, provider=name)).pages] == urls
    assert (len(sim.tavily.reads), len(sim.jina.reads)) == (1, 4)


@pytest.mark.parametrize(
    ("first", "reader"), [(["direct"], "direct"), (["exa"], "exa"), ([], "tavily")]
)
async def test_fetch_priority_names_the_first_readers(home, sim, site, first, reader):
    tables = {"tavily": fast(sim.tavily), "exa": fast(sim.exa), "direct": {"proxy": site.url}}
    write_home(home, sim, **tables, fetch_priority=first)
    site.pages[URL] = "Tides."
    assert readers(await fetch()) == [reader]


@pytest.mark.parametrize("first", ["direct", "tavily"])
@pytest.mark.parametrize("host", ["127.0.0.1", "wiki.example.org"])
async def test_a_private_address_is_never_sent_to_a_vendor(home, sim, site, first, host):
    write_home(home, sim, tavily=fast(sim.tavily), direct=LOOPBACK, fetch_priority=[first])
    site.names, site.pages = {host: "127.0.0.1"}, {"/open": "Tides.", "/barred": 403}
    result = await fetch([f"http://{host}:{site.server_port}{path}" for path in site.pages])
    assert (readers(result), len(result.failed), sim.tavily.reads) == (["direct"], 1, [])


async def test_a_host_that_direct_found_private_stays_so_when_the_resolver_fails(home, sim, site):
    class Once(dict):
        def get(self, name):
            return self.pop(name, None)

    write_home(home, sim, tavily=fast(sim.tavily), direct=LOOPBACK)
    site.names, site.pages = Once({"wiki.example.org": "127.0.0.1"}), {"/": 500}
    result = await fetch(f"http://wiki.example.org:{site.server_port}/")
    assert (len(result.failed), site.asked, sim.tavily.reads) == (1, ["/"], [])


async def test_a_private_address_is_refused_where_nothing_allows_it(home, sim, site):
    for direct, advice in ({"proxy": "off"}, "allowed_networks"), ({"enabled": False}, "never"):
        write_home(home, sim, tavily=fast(sim.tavily), direct=direct)
        assert advice in (await fetch(site.url)).failed[0].message
    assert site.asked == sim.tavily.reads == []


async def test_a_user_with_only_a_doubao_key_reads_and_no_keyless_tier_is_used(home, sim, site):
    write_home(home, sim, doubao=[sim.doubao.add_key()], direct={"proxy": site.url})
    site.pages = {URL: "潮汐表", f"{URL}/barred": 403}
    result = await fetch(list(site.pages))
    assert (result.pages[0].content, sim.calls) == ("潮汐表", [])
    assert "keys add jina --anonymous" in result.failed[0].message


@pytest.mark.parametrize("added", [None, "exa", "jina"])
async def test_a_keyless_tier_reads_where_it_was_added_or_nothing_is(home, sim, added):
    write_home(home, sim, **({added: [{"anonymous": True}]} if added else {}))
    assert readers(await fetch()) == [added or "exa"]


async def test_allowed_providers_covers_direct(home, sim, site):
    tables = {"doubao": [sim.doubao.add_key()], "direct": LOOPBACK}
    write_home(home, sim, **tables, allowed_providers=["doubao"])
    with pytest.raises(CredentialMissingError, match="turned off by allowed_providers"):
        await fetch(site.url)
    assert not site.asked


@pytest.mark.parametrize(
    ("urls", "options", "message"),
    [
        ([], {}, "urls"),
        ([URL] * 21, {}, "at most 20"),
        (URL, {"offset": -1}, "offset"),
        (URL, {"max_chars": 0}, "max_chars"),
        (URL, {"provider": "doubao"}, "provider"),
        (URL, {"provider": "dirct"}, "direct"),
    ],
)
async def test_a_wrong_request_raises(home, sim, urls, options, message):
    write_home(home, sim, tavily=fast(sim.tavily))
    with pytest.raises(InvalidRequestError, match=message):
        await fetch(urls, **options)


async def test_what_is_no_web_address_fails_alone(home, sim):
    write_home(home, sim, tavily=fast(sim.tavily))
    wrong = ["file:///etc/hosts", "https://ana:secret@example.org/", "two words"]
    result = await fetch([*wrong, "example.org/tides"])
    assert [page.url for page in result.failed] == wrong
    assert [page.url for page in result.pages] == ["example.org/tides"]
    assert [call.body["urls"] for call in sim.tavily.reads] == [["https://example.org/tides"]]


async def test_parts_add_up_to_the_page_which_is_downloaded_once(home, sim, site):
    write_home(home, sim, direct=LOOPBACK)
    site.pages["/"] = text = "潮汐 🌊  \n\n\tindented\n" * 500
    parts, offset = [], 0
    async with SearchPool() as pool:
        while offset is not None:
            (page,) = (await pool.fetch(site.url, max_chars=777, offset=offset)).pages
            parts, offset = [*parts, page], page.next_offset
        beyond = await pool.fetch(site.url, offset=10**6)
        assert len(site.asked) == 1
        assert not (await pool.fetch(site.url, fresh=True)).pages[0].cached
    assert "".join(page.content for page in parts) == text
    assert {page.total_chars for page in parts} == {len(text)}
    assert [page.cached for page in parts[:2]] == [False, True]
    assert "past the end" in beyond.notices[0]
    assert len(site.asked) == 2


async def test_a_query_keeps_its_passages_and_is_not_sent_to_the_vendor(home, sim):
    write_home(home, sim, tavily=fast(sim.tavily))
    sim.web[URL] = WebPage(WebPage.long(150_000).text + "\n\nThe spring tide comes on Tuesday.")
    result = await fetch(query="spring tide", max_chars=200)
    (page,) = result.pages
    assert page.content.endswith("The spring tide comes on Tuesday.")
    assert (len(page.content) <= 200, page.next_offset) == (True, None)
    assert result.notices[0].startswith("Only the passages")
    assert "query" not in sim.tavily.reads[0].body


async def test_fetches_at_once_share_each_page_and_a_failure_is_not_kept(home, sim):
    write_home(home, sim, tavily=fast(sim.tavily))
    sim.tavily.latency, sim.tavily.dead_urls = 0.05, {dead := f"{URL}/dead"}
    async with SearchPool() as pool:
        await asyncio.gather(pool.fetch([URL, dead]), pool.fetch(f"{URL}#high"))
        sim.tavily.dead_urls = set()
        again = await pool.fetch([URL, dead])
    assert [page.cached for page in again.pages] == [True, False]
    assert sorted(url for call in sim.tavily.reads for url in call.body["urls"]) == [
        URL,
        dead,
        dead,
    ]


async def test_what_is_stored_names_no_site(home, sim, site):
    write_home(home, sim, direct={"proxy": "off"}, doubao=[sim.doubao.add_key()])
    assert "unheard-of" in (await fetch("https://unheard-of.example.org/")).failed[0].message
    stored = b"".join(file.read_bytes() for file in home.glob("state.db*"))
    assert (b"[site]" in stored, b"unheard-of" in stored) == (True, False)


async def test_a_page_that_seems_to_hold_more_goes_on_or_is_marked(home, sim, site):
    write_home(home, sim, tavily=fast(sim.tavily), direct={"proxy": site.url})
    site.pages[URL] = '<main><h1>Tides</h1><iframe src="/table"></iframe></main>'
    assert [(p.provider, p.partial) for p in (await fetch()).pages] == [("tavily", False)]
    sim.tavily.fail(faults.server_error(), on="extract")
    for fresh in True, False:
        result = await fetch(fresh=fresh)
        assert [(p.provider, p.partial) for p in result.pages] == [("direct", True)]
        assert "loaded by a script or in a frame" in result.notices[0]


async def test_a_partial_page_is_not_paid_for_again_once_a_reader_gets_no_more(home, sim, site):
    write_home(home, sim, tavily=fast(sim.tavily), exa=fast(sim.exa), direct={"proxy": site.url})
    site.pages[URL] = '<main><h1>Tides</h1><iframe src="/table"></iframe></main>'
    sim.web[URL] = WebPage("Tides")
    assert [(p.provider, p.partial) for p in (await fetch()).pages] == [("direct", True)]
    assert (len(sim.tavily.reads), len(sim.exa.reads)) == (1, 0)


async def test_a_meta_refresh_is_a_redirect_like_any_other(home, sim, site):
    write_home(home, sim, direct={"proxy": site.url})
    targets = {
        "moved": URL,
        "loop": f"{URL}/pool",
        "pool": f"{URL}/loop",
        "in": "http://wiki.internal/",
    }
    for name, target in targets.items():
        site.pages[f"{URL}/{name}"] = f'<meta http-equiv="refresh" content="0;url={target}">Wait'
    site.pages[URL] = "High water."
    result = await fetch([f"{URL}/{name}" for name in ("moved", "loop", "in")], provider="direct")
    assert [page.content for page in result.pages] == ["High water."]
    loop, private = (failed.message for failed in result.failed)
    assert ("more than 5 times" in loop, "not a public address" in private) == (True, True)


async def test_githubs_page_around_a_file_gives_the_file(home, sim):
    write_home(home, sim, tavily=fast(sim.tavily))
    raw = "https://raw.githubusercontent.com/sea/tides/main/"
    sim.web[f"{raw}a.py"], sim.web[f"{raw}b.py"] = WebPage(text="x = 1"), WebPage(slow=True)
    urls = [f"https://github.com/sea/tides/blob/main/{name}" for name in ("a.py#L1", "b.py")]
    file, around = (await fetch(urls)).pages
    assert (file.url, file.content, around.url) == (urls[0], "x = 1", urls[1])
