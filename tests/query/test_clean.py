import json
import unicodedata
from datetime import UTC, date, datetime, timedelta, timezone
from email.utils import format_datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchpool.models import SearchRequest, Source
from searchpool.query.dates import iso_date
from searchpool.query.fit import fit
from searchpool.query.provider import Capabilities, Hit, Policy, ProviderResults
from searchpool.query.request import understand
from searchpool.query.results import clean, fuse

URL = "https://a.com/"
UNABLE, ABLE = Capabilities(), Capabilities(start_date=True, end_date=True)
JUNE = {"start_date": "2026-06-01", "end_date": "2026-06-30"}
BEIJING = timezone(timedelta(hours=8))


def cleaned(found, query="tides", can=UNABLE, **fields):
    parsed = understand(SearchRequest(query=query, **fields), date(2026, 9, 16))
    fitted = fit(parsed, Policy(), can, provider="acme", snippet_chars=100)
    return clean(found if isinstance(found, ProviderResults) else ProviderResults(found), fitted)


def urls(result):
    return [source.url for source in result.sources]


@pytest.mark.parametrize(
    "url",
    [
        *(None, 7, ["x"], "", "a.com", "javascript:alert(1)", "ftp://a.com", "https://"),
        *("https://a b.com", "https://a.com:x/", URL + "\x1b[2J", URL + "\ud800", URL + "x" * 9000),
    ],
    ids=lambda url: ascii(url)[:30],
)
def test_a_bad_url_costs_only_its_own_result(url):
    result = cleaned([Hit(url), Hit(" https://b.com/a b\n")])
    assert urls(result) == ["https://b.com/a%20b"]
    assert result.notices == ("Dropped 1 result without a web address.",)


def test_domains_are_checked_whatever_the_vendor_did():
    hosts = ["www.gov.uk", "notgov.uk", "gov.uk.example.com", "x.old.gov.uk"]
    hits = [Hit(f"https://{host}") for host in hosts]
    assert urls(cleaned(hits, include_domains=["gov.uk", "-old.gov.uk"])) == ["https://www.gov.uk"]


def test_truncated_counts_only_results_that_would_have_been_shown():
    hits = [Hit(URL), Hit("http://www.a.com"), Hit(None)]
    assert not cleaned(hits, max_results=1).truncated
    result = cleaned([*hits, Hit("https://b.com")], max_results=1)
    assert (urls(result), result.truncated) == ([URL], True)


@pytest.mark.parametrize("can", [ABLE, UNABLE])
@pytest.mark.parametrize(
    "published",
    [
        *("2026-05-31", "2026-07-01", "2019-03-04", "2026-07-02T12:00:00Z", "Mar 4, 2019"),
        *("2019-03", "2026-07", "2026/5", "2019年3月", "March 2019", "May 2026", "2019"),
        *("7 years ago", "a year ago", "5 months ago", "2 days ago", "3 hours ago", "yesterday"),
        *("7年前", "3 天前", "5个月前", "昨天", "03/04/2019", "03/04/2026", "20190304"),
    ],
)
def test_a_page_that_cannot_be_in_the_period_goes_whoever_filtered(can, published):
    result = cleaned([Hit(URL, published=published)], can=can, **JUNE)
    assert (urls(result), result.notices) == ([], ("Dropped 1 result outside the time filter.",))


@pytest.mark.parametrize(
    "published",
    [
        *("2026-06-01", "2026-06-30T23:00:00-08:00", "2026-06", "June 2026", "2026年6月", "2026"),
        *("3 months ago", "12 weeks ago", "3个月前", "06/07/2026", "15/06/2026"),
    ],
)
def test_a_page_that_may_be_in_the_period_stays(published):
    hits = [Hit(URL, published=published), Hit(f"{URL}sure", published="2026-06-15")]
    assert urls(cleaned(hits, **JUNE)) == [URL, f"{URL}sure"]


def test_undated_pages_come_if_the_vendor_filtered_or_no_dated_one_is_left():
    undated, old = (
        [Hit(URL), Hit(URL), Hit(f"{URL}2", published="N/A")],
        Hit(f"{URL}old", published="2019"),
    )
    dated = Hit(f"{URL}dated", published="2026-06-15")
    assert urls(cleaned([*undated, dated], can=ABLE, **JUNE)) == [URL, f"{URL}2", dated.url]
    assert urls(cleaned([*undated, old], **JUNE)) == [URL, f"{URL}2"]
    result = cleaned([*undated, dated], **JUNE)
    assert (urls(result), result.notices) == ([dated.url], ("Dropped 3 results with no date.",))


def test_a_long_snippet_is_cut_and_marked_unless_verbatim():
    hits = [Hit(URL, snippet="High water. " * 700_000)]
    result = cleaned(hits)
    assert result.sources[0].snippet == "High water. " * 7 + "High water.…"
    assert result.notices == ("Cut 1 snippet to 100 characters.",)
    assert cleaned(hits, verbatim=True).sources[0].snippet == hits[0].snippet.strip()


def test_a_cut_snippet_and_page_text_keep_their_passages_but_an_answer_its_start():
    page = "See a.com, a site. " + "Boats lie at anchor. " * 10_000 + "Tides\x00 turn at six."
    found = ProviderResults([Hit(URL, snippet=page, content=page)], answer=page)
    result = cleaned(found, "tides site:a.com")
    (source,) = result.sources
    assert source.snippet == "Tides turn at six.…"
    assert source.content.endswith("Tides turn at six.…")
    assert "Tides" not in result.answer
    assert "Cut 1 snippet to 100 characters." in result.notices


@pytest.mark.parametrize(("count", "reached"), [(2, True), (20, False)])
def test_long_snippets_share_a_bounded_scan(count, reached):
    page = "Boats lie at anchor. " * 3000 + "Tides turn at six."
    result = cleaned([Hit(f"{URL}{n}", snippet=page) for n in range(count)], max_results=20)
    assert {"Tides" in source.snippet for source in result.sources} == {reached}


def test_text_is_made_valid_and_otherwise_kept():
    hit = Hit(URL, " Tide\n tables ", "a\r\nb\tc\x00\x9b\ud83d 潮👩‍🔬 <b>", extras={"id": 1})
    (source,) = cleaned([hit]).sources
    assert (source.title, source.snippet) == ("Tide tables", "a\nb\tc 潮👩‍🔬 <b>")
    assert source.extras == {"id": 1}


@pytest.mark.parametrize("score", [float("nan"), float("-inf"), 10**400, True, "0.5"], ids=type)
def test_a_score_that_is_no_finite_number_is_left_out(score):
    assert cleaned([Hit(URL, score=score)]).sources[0].to_dict() == {"url": URL}


def test_a_joined_answer_holds_only_surviving_snippets():
    hits = [Hit(URL, "A", "one"), Hit("https://b.com", "B", "two"), Hit("https://c.com", "C", "3")]
    found = ProviderResults(
        [*hits, Hit("https://d.com")], answer_from_snippets=True, notices=["Mind."]
    )
    result = cleaned(found, exclude_domains="b.com")
    assert result.answer == f"one\nSource: A ({URL})\n\n3\nSource: C (https://c.com)"
    assert result.notices[0] == "Mind."
    assert cleaned(found, include_answer=False).answer is None


any_text = st.text(st.characters(exclude_categories=()), max_size=300)
anything = (
    st.none() | st.integers() | st.floats() | any_text | st.lists(st.integers()) | st.binary()
)
any_url = anything | any_text.map(URL.__add__) | any_text.map("http://".__add__) | st.just(URL)


@given(
    st.lists(st.builds(Hit, any_url, anything, anything, anything, anything, anything)), anything
)
def test_any_reply_comes_out_as_valid_bounded_json(hits, answer):
    result = cleaned(ProviderResults(hits, answer))
    assert len(set(urls(result))) == len(result.sources) <= 5
    for source in result.sources:
        json.dumps(source.to_dict(), ensure_ascii=False, allow_nan=False).encode()
        assert len(source.snippet or "") <= 100
        texts = (source.url, source.title, source.snippet, source.content, result.answer)
        assert "" not in texts
        characters = set("".join(filter(None, texts))) - {"\n", "\t"}
        assert not {unicodedata.category(c) for c in characters} & {"Cc", "Cs"}


@pytest.mark.parametrize(
    ("given_as", "iso"),
    [
        ("Tue, 01 Sep 2026 08:00:00 GMT", "2026-09-01T08:00:00Z"),
        ("2026-03-03T00:00:00.000Z", "2026-03-03T00:00:00Z"),
        ("2026-03-03T09:15:00+08:00", "2026-03-03T09:15:00+08:00"),
        ("2026-03-03 09:15:00 UTC", "2026-03-03T09:15:00Z"),
        *((text, "2026-03-03") for text in ("2026-03-03T09:15:00.0000000", "2026-03-03")),
        *((text, "2026-03-03") for text in ("Mar 3, 2026", "3rd March 2026", "2026年3月3日")),
        *((text, None) for text in ("2 days ago", "3天前", "yesterday", "N/A", "", "2026")),
        *((text, None) for text in ("March 2026", "03/04/2026", "2026-02-30", "Mon 3, 2026")),
        *((text, None) for text in ("1970-01-01T08:00:00+08:00", "0001-01-01T00:00:00", 17)),
    ],
)
def test_dates_become_iso_with_no_invented_precision(given_as, iso):
    assert iso_date(given_as) == iso


def test_a_known_zone_completes_a_time_but_not_a_date():
    assert iso_date("2026-03-03 09:15:00", BEIJING) == "2026-03-03T09:15:00+08:00"
    assert iso_date("2026-03-03", BEIJING) == "2026-03-03"


@given(
    st.datetimes(
        datetime(1971, 1, 1), datetime(2100, 1, 1), timezones=st.sampled_from([UTC, BEIJING])
    )
)
def test_a_moment_survives_either_notation(moment):
    for text in (moment.isoformat(), format_datetime(moment)):
        assert datetime.fromisoformat(iso_date(text)) == moment.replace(microsecond=0)


@given(
    st.lists(st.sampled_from([*"-:T ,+Z9", "2026", "03", "31", "Mar", "2026-03-03T09:15"])).map(
        "".join
    )
)
def test_any_date_given_back_is_iso(text):
    if iso := iso_date(text):
        assert datetime.fromisoformat(iso).year >= 1000


def test_fusion_favours_agreement_and_fills_gaps():
    sources, truncated = fuse(
        {
            "one": [Source(url="https://x.com", score=99), Source(url=URL, snippet="Six.")],
            "two": [Source(url="http://www.a.com", title="A"), Source(url="https://y.com")],
        },
        2,
    )
    assert [source.to_dict() for source in sources] == [
        {
            "url": "http://www.a.com",
            "title": "A",
            "snippet": "Six.",
            "score": 0.9919,
            "providers": ["one", "two"],
        },
        {"url": "https://x.com", "score": 0.5, "providers": ["one"]},
    ]
    assert truncated


def test_fusion_counts_a_provider_once_and_breaks_ties_by_order():
    first, second = Source(url="https://z.com"), Source(url=URL)
    sources, truncated = fuse({"one": [first], "two": [second, second]}, 2)
    assert ([source.url for source in sources], truncated) == ([first.url, URL], False)
    assert fuse({}, 5) == ((), False)


def test_a_path_limits_an_entry_to_the_pages_under_it():
    paths = ["/in", "/IN/ann?x=1", "/%69n/bo", "/inbox", "/jobs/in", "/?/in", ""]
    pages = [f"https://www.a.com{path}" for path in paths]
    hits = [Hit(page) for page in pages]
    assert urls(cleaned(hits, include_domains=["a.com/in"])) == pages[:3]
    assert urls(cleaned(hits, exclude_domains=["a.com/In/"])) == pages[3:]
    assert urls(cleaned(hits, "x (site:a.com/inbox OR site:a.com/jobs)")) == pages[3:5]
