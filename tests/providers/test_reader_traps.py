"""Each vendor's own way to report a page, and to bill it."""

import pytest

from searchpool import SearchPool
from searchpool.providers.base import NO_TEXT, AttemptError, PageQuery
from searchpool.query.provider import PageFault, PageText
from tests.providers.harness import CREDENTIAL, URL, build, reply
from tests.simulators import WebPage, faults
from tests.support.sim import entry, write_home

ONE = PageQuery((URL,))


def mcp(text, **flags):
    return {"result": {"content": [{"type": "text", "text": text}], **flags}}


def jina(status, text):
    return {"data": None, "code": status, "name": "SomeError", "message": text}


def firecrawl(text, code=None):
    return {"success": False, "error": text, "code": code}


@pytest.mark.parametrize(
    ("variant", "status", "body", "reason"),
    [
        ("tavily", 400, {"detail": {"failed_results": [{"url": URL, "error": "Bad"}]}}, "Bad"),
        ("exa", 403, {"tag": "ROBOTS_FILTER_FAILED"}, "ROBOTS_FILTER_FAILED"),
        ("exa", 422, {"tag": "FETCH_DOCUMENT_ERROR"}, "FETCH_DOCUMENT_ERROR"),
        ("exa", 400, {"tag": "NO_CONTENT_FOUND"}, "NO_CONTENT_FOUND"),
        ("exa-anonymous", 200, mcp("No content found for the URL."), "No text came back."),
        ("exa-anonymous", 200, mcp("web_fetch_exa error (422): Bad", isError=True), "Bad"),
        ("exa-anonymous", 200, mcp("web_fetch_exa error (403): robots", isError=True), "robots"),
        *(("jina", status, jina(status, "Bad"), "Bad") for status in (400, 409, 413, 422, 451)),
        ("jina", 200, jina(422, "Bad\n\x1b"), "Bad"),
        ("firecrawl", 408, firecrawl("Slow", "SCRAPE_TIMEOUT"), "Slow"),
        ("firecrawl", 500, firecrawl("No TLS", "SCRAPE_SSL_ERROR"), "No TLS"),
        ("firecrawl", 200, firecrawl("No host", "SCRAPE_DNS_RESOLUTION_ERROR"), "No host"),
        ("firecrawl", 403, firecrawl("We do not support this site"), "We do not support this site"),
        ("firecrawl", 403, firecrawl("Off", "THIRD_PARTY_DATA_NOT_ENABLED"), "Off"),
        ("firecrawl", 403, firecrawl("No", "UNSUPPORTED_SITE"), "No"),
        ("linkup", 400, {"error": {"code": "FETCH_URL_IS_FILE"}}, "FETCH_URL_IS_FILE"),
        *(
            ("zhipu", s, {"error": {"code": "1234", "message": "错"}}, "错")
            for s in (200, 400, 500)
        ),
        ("serper", 500, {"message": "Scraping failed.", "statusCode": 500}, "Scraping failed."),
        ("serper", 404, {"message": "Not found", "statusCode": 404}, "Not found"),
    ],
)
def test_a_refusal_over_the_page_is_no_error(variant, status, body, reason):
    read = build(variant).read_pages(reply(body, status), ONE)
    assert read.pages == {URL: PageFault(reason)}
    assert read.credits == (None if variant == "exa-anonymous" else 0)


@pytest.mark.parametrize("variant", ["jina", "jina-anonymous", "firecrawl", "parallel"])
async def test_a_sites_error_page_is_named_by_its_status(connect, variant):
    line = connect(variant)
    line.vendor.web[URL] = WebPage(status=403)
    assert await line.page() == PageFault("the site answered HTTP 403")


def test_tavily_may_name_a_404():
    body = {"results": [], "failed_results": [{"url": URL, "error": "404 page not found"}]}
    assert build("tavily").read_pages(reply(body), ONE).pages[URL].final


@pytest.mark.parametrize(
    ("variant", "fresh", "seconds"),
    [
        ("exa", "'maxAgeHours': 0", "'livecrawlTimeout': 25000"),
        ("firecrawl", "'maxAge': 0", "'timeout': 25000"),
        ("parallel", "'max_age_seconds': 600", "'timeout_seconds': 25"),
        ("zhipu", "'no_cache': True", "'timeout': 25"),
    ],
)
def test_freshness_and_the_time_limit_reach_the_vendor(variant, fresh, seconds):
    def sent(**fields):
        request = build(variant).page_request(PageQuery((URL,), **fields), CREDENTIAL)
        return repr((request.headers, request.json))

    assert fresh not in sent()
    assert fresh in sent(fresh=True)
    assert seconds in sent(fresh=True)


@pytest.mark.parametrize("variant", ["jina", "jina-anonymous"])
@pytest.mark.parametrize("seconds", [None, 5, 60])
async def test_jina_is_told_of_freshness_but_of_no_time_limit(connect, variant, seconds):
    line = connect(variant)
    for fresh in False, True:
        await line.page(timeout_seconds=seconds, fresh=fresh)
    assert line.vendor.loads == ["shortcut", "shortcut"]
    assert [call.headers.get("X-No-Cache") for call in line.vendor.calls] == [None, "true"]


async def test_firecrawl_never_passes_part_of_a_pdf_off_as_the_whole(connect):
    line, named = connect("firecrawl"), f"{URL}.PDF"
    line.vendor.web[named] = WebPage("Text.", "Tides", pdf_pages=50)
    assert await line.page(named) == PageText("Text.", "Tides")
    line.vendor.web[named] = line.vendor.web[URL] = WebPage("Text.", "Tides", pdf_pages=51)
    assert await line.page(named) == PageText("Text.", "Tides", unread="unread_length")
    assert await line.page() == PageText("Text.", "Tides", unread="unread_part")


async def test_a_pdf_that_firecrawl_cut_reaches_the_caller_as_partial(home, sim):
    write_home(home, sim, firecrawl=[entry(sim.firecrawl.add_key(), rpm=60_000)])
    sim.firecrawl.web[f"{URL}.pdf"] = WebPage("Text.", pdf_pages=51)
    async with SearchPool() as pool:
        result = await pool.fetch(f"{URL}.pdf", provider="firecrawl")
    assert [(page.content, page.partial) for page in result.pages] == [("Text.", True)]
    assert f"{URL}.pdf is too long, and its end was not read." in result.notices


@pytest.mark.parametrize("variant", ["firecrawl", "firecrawl-anonymous"])
async def test_terms_that_firecrawl_wants_accepted_bar_only_that_page(connect, variant):
    line, resold = connect(variant), "https://www.linkedin.com/in/someone"
    line.vendor.terms_accepted = False
    read = await line.read(resold)
    assert read.pages[resold].reason.startswith("An admin must accept")
    assert (read.pages[resold].final, read.credits) == (False, 0)
    assert isinstance(await line.page(), PageText)


async def test_a_call_that_timed_out_in_firecrawls_queue_is_a_free_rate_limit(connect):
    line = connect("firecrawl")
    line.vendor.queue_is_full = True
    for call in line.page, line.search:
        with pytest.raises(AttemptError, match="HTTP 408") as caught:
            await call()
        assert (caught.value.code, caught.value.billed) == ("RATE_LIMIT", False)


async def test_jinas_keyless_tier_sends_no_key_and_has_no_token_budget(connect):
    line = connect("jina-anonymous")
    line.vendor.web[URL] = WebPage.long(900_000)
    assert len((await line.page()).text) == 900_000
    assert "Authorization" not in line.vendor.calls[0].headers


async def test_jinas_keyless_tier_has_no_key_to_blame(connect):
    line = connect("jina-anonymous")
    line.vendor.fail(faults.bad_key())
    with pytest.raises(AttemptError) as caught:
        await line.page()
    assert caught.value.code == "ERROR"


async def test_jinas_keyless_tier_never_sends_a_search(connect):
    line = connect("jina-anonymous")
    assert (await line.refusal()).local
    assert line.vendor.calls == []


@pytest.mark.parametrize(
    ("asked", "given", "expected"),
    [
        ("a b c", "b a", ["a", "b", None]),
        ("a b", "a z", ["a", "z"]),
        ("a b", "y z", [None, None]),
        ("a b", "z", [None, None]),
        ("a", "y z", [None]),
        ("http://a b#top", "b https://www.a/", ["https://www.a/", "b"]),
        ("a a/", "a/", [None, "a/"]),
        ("a#1 a#2", "a", [None, None]),
    ],
)
def test_a_page_under_another_address_is_paired_only_beyond_doubt(asked, given, expected):
    pages = PageQuery(tuple(asked.split())).paired([(url, PageText(url)) for url in given.split()])
    assert list(pages.values()) == [PageText(text) if text else NO_TEXT for text in expected]


def test_a_stated_reason_beats_an_empty_page():
    assert ONE.paired([(URL, NO_TEXT), (URL, PageFault("Gone"))]) == {URL: PageFault("Gone")}
