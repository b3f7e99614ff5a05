"""What every page reader owes the pool, checked over real sockets against the strict simulators."""

import pytest

from searchpool.providers.base import AttemptError, PageQuery
from searchpool.query.provider import PageFault, PageText
from tests.providers.harness import CREDENTIAL, READERS, URL, build
from tests.simulators import WebPage, faults

KEYED = [variant for variant in READERS if "anonymous" not in variant]
BATCHING = [variant for variant in READERS if build(variant).urls_per_call > 1]
# These do not say what the site answered.
BLIND_TO_404 = {"tavily", "zhipu", "serper", "searchpool"}


@pytest.fixture(params=READERS)
def variant(request):
    return request.param


@pytest.fixture
def line(connect, variant):
    return connect(variant)


async def refusal(line):
    with pytest.raises(AttemptError) as caught:
        await line.read(URL)
    return caught.value


async def test_a_page_is_one_call_and_arrives_as_it_is(line, variant):
    text = "# 潮汐\nURL: https://example.org/b\n\nError fetching URL(s): <b> &amp; Vec<T>"
    line.vendor.web[URL] = WebPage(text, "潮汐 & tides")
    page = await line.page()
    assert (page.text, page.title) == (text, None if variant == "linkup" else "潮汐 & tides")
    assert len(line.vendor.calls) == len(line.vendor.reads) == 1


async def test_no_title_is_invented(line):
    line.vendor.web[URL] = WebPage(title="")
    assert (await line.page()).title is None


async def test_a_long_page_is_whole(line):
    line.vendor.web[URL] = WebPage.long(300_000)
    assert len((await line.page()).text) == 300_000


async def test_the_url_arrives_as_it_was_typed(line):
    url = "https://example.org/a/../潮?b=c%20d&q=e#/f"
    assert url in (await line.page(url)).text


async def test_a_page_that_redirects_is_under_the_url_that_was_asked_for(line):
    line.vendor.web[URL] = WebPage("Moved.", redirects_to="https://example.net/new")
    assert (await line.page()).text == "Moved."


@pytest.mark.parametrize("status", [401, 403, 404, 410, 429, 500, 503])
async def test_a_sites_error_is_the_pages_fault_and_only_a_dead_page_is_final(
    line, variant, status
):
    line.vendor.web[URL] = WebPage(status=status)
    fault = await line.page()
    assert isinstance(fault, PageFault)
    assert fault.reason
    assert fault.final == (
        status in (404, 410) and variant.removesuffix("-anonymous") not in BLIND_TO_404
    )


@pytest.mark.parametrize("site", [WebPage(slow=True), WebPage(" ")], ids=["slow", "empty"])
async def test_a_slow_or_empty_page_is_left_to_another_reader(line, site):
    line.vendor.web[URL] = site
    assert (await line.page()).final is False


@pytest.mark.parametrize("variant", BATCHING)
async def test_a_full_batch_gives_each_url_its_own_outcome(line):
    urls = [f"{URL}{number}" for number in range(line.provider.urls_per_call)]
    moved = WebPage(redirects_to="https://example.net/new")
    line.vendor.web.update(
        {urls[0]: WebPage(status=404), urls[1]: WebPage(slow=True), urls[2]: moved}
    )
    pages = (await line.read(*urls)).pages
    assert list(pages) == urls
    assert all(isinstance(pages[url], PageFault) for url in urls[:2])
    assert all(pages[url].text.endswith(f"{url}.") for url in urls[2:])


@pytest.mark.parametrize("seconds", [1, 2.5, 60])
async def test_every_option_is_accepted(line, seconds):
    options = {"depth": "advanced", "format": "text", "text": "tides", "chunks_per_source": 5}
    pictures = {"include_images": True, "include_favicon": True}
    page = await line.page(fresh=True, timeout_seconds=seconds, **options, **pictures)
    assert isinstance(page, PageText)


def test_a_reader_leaves_time_for_another(variant):
    assert 20 <= build(variant).page_seconds(PageQuery((URL,))) <= 30


@pytest.mark.parametrize("variant", KEYED)
@pytest.mark.parametrize(
    "site",
    [
        WebPage(),
        WebPage.long(900_000),
        WebPage(pdf_pages=900),
        WebPage(status=404),
        WebPage(slow=True),
    ],
    ids=["plain", "long", "pdf", "dead", "slow"],
)
async def test_the_credits_are_those_billed_and_no_more_than_were_reserved(line, variant, site):
    for url in URL, f"{URL}.pdf":
        line.vendor.web[url] = site
        reserved, read = line.provider.page_credits(PageQuery((url,))), await line.read(url)
        billed = line.vendor.calls[-1].cost / (0.007 if variant == "exa" else 1)
        assert (reserved if read.credits is None else read.credits) == pytest.approx(billed)
        assert billed <= reserved + 1e-9


async def test_a_linkup_page_is_counted_in_the_unit_of_the_balance(connect):
    line = connect("linkup", depth="deep")
    line.key.account.credits = 100
    for _ in range(10):
        await line.read(URL)
    assert (await line.usage()).tightest.left == 10 - 10 * line.provider.page_credits(
        PageQuery((URL,))
    )


@pytest.mark.parametrize("variant", KEYED)
async def test_a_keys_own_refusals_stay_errors(line):
    line.key.spend()
    assert (await refusal(line)).code == "QUOTA_EXHAUSTED"
    line.key.revoke()
    assert (await refusal(line)).code == "BAD_KEY"


@pytest.mark.parametrize("variant", ["firecrawl", "tavily", "zhipu"])
async def test_a_banned_account_is_not_taken_for_a_barred_page(line):
    line.key.account.banned = True
    assert (await refusal(line)).code == "BAD_KEY"


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (faults.rate_limit(), "RATE_LIMIT"),
        (faults.server_error(), "ERROR"),
        *((faults.html(status), "ERROR") for status in (200, 401, 403, 451, 500)),
        *((faults.status(200, body), "ERROR") for body in (b"", {}, [], {"ok": True})),
        (faults.truncated_json(), "ERROR"),
    ],
)
async def test_the_vendors_own_trouble_is_no_fault_of_the_page(line, variant, fault, code):
    line.vendor.fail(fault)
    if (variant, code) == ("parallel-anonymous", "RATE_LIMIT"):
        code = "QUOTA_EXHAUSTED"  # Its one limit lasts for minutes.
    assert (await refusal(line)).code == code


def test_a_page_call_goes_to_the_users_own_address(variant):
    setting = "mcp_url" if variant in ("exa-anonymous", "parallel-anonymous") else "base_url"
    provider = build(variant, **{setting: "http://127.0.0.1:9/relay"})
    request = provider.page_request(PageQuery((URL,)), CREDENTIAL)
    assert request.url.startswith("http://127.0.0.1:9/relay")


def test_a_reader_says_whether_it_has_a_host_of_its_own(variant):
    provider = build(variant)
    url = provider.page_request(PageQuery((URL,)), CREDENTIAL).url
    assert provider.reads_on_another_host != url.startswith(provider.base_url or provider.address)
    spelt_out = build(variant, base_url=provider.base_url or None)
    assert spelt_out.page_request(PageQuery((URL,)), CREDENTIAL).url == url
