import datetime

import pytest

from searchpool.errors import InvalidRequestError
from searchpool.models import SearchResult, Source
from searchpool.server.formats.tavily import ExtractBody, read_search, write_search

TODAY = datetime.date(2026, 5, 10)
SIX = Source(url="https://a.com/", title="Tides", snippet="At six.")
JOINED = "At six.\nSource: Tides (https://a.com/)"


def fields_of(**body):
    return read_search({"query": "tides", **body}, TODAY)


def reply_to(*sources, vendor_answer=None, answer=False, append_snippets=False):
    result = SearchResult(query="tides", provider="exa", sources=sources, answer=vendor_answer)
    return write_search(result, answer=answer, append_snippets=append_snippets)


def test_unknown_null_and_empty_fields_and_the_clients_key_are_left_behind():
    body = {"api_key": "tvly-x", "from_the_future": {"a": 1}, "search_depth": None, "end_date": ""}
    assert fields_of(**body) == {"query": "tides", "include_answer": False}


def test_the_pools_own_fields_cannot_be_slipped_in():
    assert fields_of(provider_options={"exa": {"type": "deep"}}, base_url="x") == fields_of()


@pytest.mark.parametrize(
    ("sent", "on", "style"),
    [(True, True, None), ("true", True, None), (False, False, None), ("text", True, "text")],
)
def test_a_switch_says_whether_and_may_name_a_style(sent, on, style):
    fields = fields_of(include_raw_content=sent)
    assert fields["include_content"] is on
    assert fields.get("provider_options") == (style and {"tavily": {"include_raw_content": style}})


@pytest.mark.parametrize(
    ("body", "start"),
    [
        ({"topic": "news", "days": 3}, datetime.date(2026, 5, 7)),
        ({"topic": "general", "days": 7}, None),
        ({"days": 7}, None),
        ({"topic": "news", "days": 3, "time_range": "month"}, None),
        ({"topic": "news", "days": 3, "start_date": "2026-01-01"}, "2026-01-01"),
    ],
)
def test_days_filters_only_news_that_has_no_other_period(body, start):
    assert fields_of(**body).get("start_date") == start


def test_preferred_domains_are_no_filter():
    fields = fields_of(include_domains=["a.com"], include_domains_mode="prefer")
    assert "include_domains" not in fields
    assert fields["provider_options"] == {"tavily": {"preferred_domains": ["a.com"]}}


@pytest.mark.parametrize(
    ("vendor_answer", "append", "expected"),
    [
        (None, False, JOINED),
        (None, True, JOINED),
        ("Six.", False, "Six."),
        ("Six.", True, f"Six.\n\n{JOINED}"),
        (JOINED, True, JOINED),
    ],
)
def test_an_answer_asked_for_is_the_vendors_or_the_snippets(vendor_answer, append, expected):
    reply = reply_to(SIX, vendor_answer=vendor_answer, answer=True, append_snippets=append)
    assert reply["answer"] == expected


def test_an_answer_not_asked_for_is_null():
    assert reply_to(SIX, vendor_answer="Six.", append_snippets=True)["answer"] is None


def test_a_bare_url_still_has_every_field_that_clients_require():
    assert reply_to(Source(url="https://a.com/"))["results"] == [
        {"url": "https://a.com/", "title": "", "content": "", "score": 1.0, "raw_content": None}
    ]


@pytest.mark.parametrize(
    ("given", "sent"), [((0.8, 0.3), [0.8, 0.3]), ((0.2, None), [1, 0.98]), ((7, 9), [1, 0.98])]
)
def test_scores_are_the_vendors_only_if_all_are_on_tavilys_scale(given, sent):
    reply = reply_to(*(Source(url="https://a.com/", score=score) for score in given))
    assert [result["score"] for result in reply["results"]] == sent


@pytest.mark.parametrize(
    ("iso", "tavilys"),
    [
        ("2026-09-01T08:00:00Z", "Tue, 01 Sep 2026 08:00:00 GMT"),
        ("2026-09-01T06:00:00+08:00", "Mon, 31 Aug 2026 22:00:00 GMT"),
        ("2026-09-01", "Tue, 01 Sep 2026 00:00:00 GMT"),
    ],
)
def test_dates_are_in_tavilys_form(iso, tavilys):
    reply = reply_to(Source(url="https://a.com/", published_at=iso))
    assert reply["results"][0]["published_date"] == tavilys


def test_extract_takes_one_url_and_fits_the_clients_timeout():
    ask = ExtractBody.read({"urls": "https://a.com/", "timeout": 120, "format": "", "new": 1})
    assert (ask.urls, ask.options().timeout_seconds, ask.options().format) == (
        ("https://a.com/",),
        60,
        None,
    )


@pytest.mark.parametrize("urls", [None, [], [1], ["https://a.com/"] * 21])
def test_extract_names_wrong_urls(urls):
    with pytest.raises(InvalidRequestError, match=r"^urls"):
        ExtractBody.read({"urls": urls})
