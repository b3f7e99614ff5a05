"""What every provider owes the pool, checked over real sockets against the strict simulators."""

from datetime import UTC, date, datetime, timedelta

import pytest

from searchpool.models import AttemptCode
from searchpool.providers.api import KeylessTier
from searchpool.providers.base import AttemptError
from searchpool.providers.replies import ReportsUsage
from searchpool.query.dates import iso_date
from tests.providers.harness import CREDENTIAL, VARIANTS, ask, build
from tests.simulators import Page, faults

START, END = date(2026, 1, 5), date(2026, 2, 20)
UNDATED = {"firecrawl", "jina", "linkup"}
PAGES = [
    Page(
        "https://example.org/a",
        "潮汐 & tides",
        "六点高潮。",
        published=datetime(2026, 3, 3, 9, tzinfo=UTC),
    ),
    Page("https://example.org/b", "Second", "Low water at noon."),
]


def variants(condition):
    return pytest.mark.parametrize("variant", [v for v in VARIANTS if condition(build(v))])


keyed = variants(lambda provider: provider.key_variable)


@pytest.fixture(params=VARIANTS)
def variant(request):
    return request.param


@pytest.fixture
def line(connect, variant):
    return connect(variant)


def domains(count, label):
    return tuple(f"{label}{number}.example.org" for number in range(count))


def hosts(found):
    return {hit.url.split("/")[2] for hit in found.hits}


def at_the_limits(can):
    """The fields of one search for each declared ability, and of one with all that go together."""
    lists = {
        "include_domains": domains(can.include_domains, "in"),
        "exclude_domains": domains(can.exclude_domains, "out"),
    }
    alone = {
        "query": "潮" * (can.query_chars or 500),
        "count": can.results,
        "start_date": can.start_date and START,
        "end_date": can.end_date and END,
        "country": can.country and "IT",
        "language": can.language and "de",
        "answer": can.answer,
        "content": can.content,
    } | lists
    alone = {name: value for name, value in alone.items() if value}
    yield from ({name: value} for name, value in alone.items())
    yield {"count": 1, "snippet_chars": 50}
    yield {"query": " ".join(["w"] * (can.query_words or 30))}
    yield from ({"time_range": span} for span in can.time_ranges)
    yield from ({"topic": topic} for topic in can.topics)
    if can.language:
        yield from ({"language": tag} for tag in ("zh", "zh-Hant", "zh-Hans-CN", "en-GB", "es-419"))
    if not can.both_domain_lists:
        del alone["exclude_domains"]
    yield alone | {"topic": min(can.topics, default=None)}


async def test_text_that_looks_like_html_arrives_as_the_page_has_it(line):
    text = "Q&A: what's new in <b> & &amp; Vec<T>"
    line.vendor.pages = [Page("https://example.org/a", text, text)]
    (hit,) = (await line.search(query="new")).hits
    assert hit.title == text
    assert text in hit.snippet


async def test_a_search_is_one_call_and_gives_the_vendors_pages_in_order(line):
    line.vendor.pages = PAGES
    found = await line.search()
    assert [(hit.url, hit.title) for hit in found.hits] == [(p.url, p.title) for p in PAGES]
    assert all(page.snippet in hit.snippet for page, hit in zip(PAGES, found.hits, strict=True))
    assert len(line.vendor.calls) == 1


@variants(lambda provider: provider.name not in UNDATED)
async def test_a_date_survives_and_none_is_invented(line):
    line.vendor.pages = PAGES
    found = await line.search()
    dated, undated = (iso_date(hit.published, found.zone) for hit in found.hits)
    assert dated.startswith("2026-03-03")
    assert undated is None


@pytest.mark.parametrize(
    "query", ["search", "..", "北京天气", 'a/b?c=d&e#f 100% "C++" %41', "https://example.org/../x"]
)
async def test_the_query_arrives_as_it_was_typed(line, query):
    await line.search(query=query)
    assert line.vendor.calls[0].query == query


async def test_every_declared_ability_is_accepted_at_its_limit(line):
    for fields in at_the_limits(line.provider.capabilities):
        found = await line.search(**fields)
        assert line.vendor.calls[-1].outcome == "ok"
        assert len(found.hits) >= min(fields.get("count", 5), 10), list(fields)


async def test_every_choice_of_every_option_is_accepted(connect, variant):
    provider = build(variant)
    schema = provider.options_type.model_json_schema()["properties"]
    for name, field in schema.items():
        for form in field.get("anyOf", [field]):
            bounds = [form[end] for end in ("minimum", "maximum") if end in form]
            switch = [True, False] if form.get("type") == "boolean" else []
            for value in form.get("enum", []) + bounds + switch:
                if value == "search-prime":  # Only Z.ai has it.
                    continue
                line = connect(variant, **{name: value})
                assert (await line.search()).hits, (name, value)


@variants(lambda provider: provider.capabilities.include_domains)
async def test_an_allow_list_reaches_the_vendor(line):
    assert hosts(await line.search(include_domains=("gov.uk",))) == {"gov.uk"}


@variants(lambda provider: provider.capabilities.exclude_domains)
async def test_a_block_list_reaches_the_vendor(line):
    before = hosts(await line.search())
    after = hosts(await line.search(exclude_domains=(min(before),)))
    assert after
    assert min(before) not in after


@variants(lambda provider: provider.capabilities.time_ranges or provider.capabilities.start_date)
async def test_time_filters_reach_the_vendor(line):
    can, searches = line.provider.capabilities, []
    line.vendor.pages = lambda search: searches.append(search) or PAGES
    if can.time_ranges:
        await line.search(time_range="week")
        assert 6 <= (datetime.now(UTC).date() - searches[-1].since) / timedelta(days=1) <= 8
    if can.start_date:
        await line.search(start_date=START, end_date=END if can.end_date else None)
        assert (searches[-1].since, searches[-1].until) == (START, END if can.end_date else None)


@variants(lambda provider: provider.capabilities.content)
async def test_page_text_comes_only_when_asked_for(line):
    line.vendor.pages = [Page("https://example.org/a", content="The whole page.")]
    assert (await line.search(content=True)).hits[0].content == "The whole page."
    assert not (await line.search()).hits[0].content


async def test_finding_nothing_is_a_success(line):
    line.vendor.pages = []
    assert list((await line.search()).hits) == []


async def test_a_malformed_result_costs_only_itself(line):
    line.vendor.pages = PAGES
    line.vendor.fail(faults.malformed_result())
    urls = [hit.url for hit in (await line.search()).hits if str(hit.url).startswith("https:")]
    assert urls == [page.url for page in PAGES]


@keyed
async def test_a_revoked_key_is_a_bad_key(line):
    line.key.revoke()
    error = await line.refusal()
    assert error.code is AttemptCode.BAD_KEY
    assert line.vendor.calls[0].complaint in error.message


@keyed
async def test_a_spent_key_is_out_of_quota(line):
    line.key.spend()
    error = await line.refusal()
    assert error.code is AttemptCode.QUOTA_EXHAUSTED
    assert line.vendor.calls[0].complaint in error.message


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (faults.bad_request(), AttemptCode.BAD_REQUEST),
        (faults.server_error(), AttemptCode.ERROR),
    ],
    ids=["bad request", "server error"],
)
async def test_a_refusal_is_classed_and_keeps_the_vendors_words(line, fault, code):
    line.vendor.fail(fault)
    error = await line.refusal()
    assert (error.code, error.billed) == (code, False)
    assert line.vendor.calls[0].complaint in error.message


@keyed
async def test_a_rate_limit_keeps_the_vendors_words(line):
    line.vendor.fail(faults.rate_limit())
    error = await line.refusal()
    assert (error.code, error.billed) == (AttemptCode.RATE_LIMIT, False)
    assert line.vendor.calls[0].complaint in error.message


@variants(lambda provider: isinstance(provider, KeylessTier))
@pytest.mark.parametrize(
    "fault",
    [
        faults.rate_limit(1),
        faults.spent(),
        *(faults.status(n, "Sign up for a key") for n in (401, 402, 403, 429)),
    ],
)
async def test_a_keyless_tiers_refusal_is_told_in_our_words_and_blames_no_key(line, fault):
    line.vendor.fail(fault)
    error = await line.refusal()
    assert error.message.code.startswith("tier_")
    assert (error.code is AttemptCode.BAD_KEY, error.billed) == (False, False)


@pytest.mark.parametrize(("header", "wait"), [("7", 7), ("1000000000000", None)])
async def test_a_plain_429_is_a_rate_limit_with_a_believable_wait(line, header, wait):
    line.vendor.fail(faults.status(429, "Slow down", {"Retry-After": header}))
    error = await line.refusal()
    assert (error.code, error.retry_after) == (AttemptCode.RATE_LIMIT, wait)


@pytest.mark.parametrize("status", [200, 401, 402, 403, 520])
async def test_a_firewalls_page_is_an_error_that_blames_no_key(line, status):
    line.vendor.fail(faults.html(status))
    error = await line.refusal()
    assert error.code is AttemptCode.ERROR
    assert f"HTTP {status}" in error.message
    if not isinstance(line.provider, KeylessTier):
        assert "Checking your browser" in error.message


@pytest.mark.parametrize(
    "fault",
    [faults.truncated_json(), *(faults.status(200, body) for body in (b"", {}, [], {"ok": True}))],
    ids=["half", "nothing", "empty object", "list", "another API"],
)
async def test_a_200_in_another_form_is_never_an_empty_result(line, fault):
    line.vendor.fail(fault)
    error = await line.refusal()
    assert (error.code, error.billed) == (AttemptCode.ERROR, True)


@variants(lambda provider: isinstance(provider, ReportsUsage))
@pytest.mark.parametrize("count", [10, 11])
async def test_usage_is_free_and_falls_by_what_a_search_is_said_to_cost(line, count):
    line.key.account.credits = 100
    assert (await line.usage()).tightest.left == 100
    found, price = await line.search(count=count), line.provider.credits(ask(count=count))
    assert (await line.usage()).tightest.left == 100 - price
    assert found.credits in (price, None)
    line.key.revoke()
    with pytest.raises(AttemptError) as caught:
        await line.usage()
    assert caught.value.code is AttemptCode.BAD_KEY


@variants(lambda provider: isinstance(provider, ReportsUsage))
def test_a_usage_call_goes_to_the_users_own_address(variant):
    request = build(variant, base_url="http://127.0.0.1:9/relay").usage_request(CREDENTIAL)
    assert request.url.startswith("http://127.0.0.1:9/relay/")
