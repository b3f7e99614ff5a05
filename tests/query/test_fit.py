from dataclasses import replace
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchpool.errors import InvalidRequestError
from searchpool.models import SearchRequest
from searchpool.query.dates import Period
from searchpool.query.fit import fit
from searchpool.query.provider import EVERY_RANGE, Capabilities, Policy
from searchpool.query.request import understand

TODAY = date(2026, 9, 16)
AUTO = Policy()
BARE = Capabilities()
DATES = Capabilities(start_date=True, end_date=True)
RANGES = Capabilities(time_ranges=frozenset({"week", "month"}))
OPERATORS = Capabilities(query_chars=400, query_words=50, site_operator=True)
FULL = replace(
    DATES,
    query_chars=400,
    include_domains=300,
    exclude_domains=150,
    time_ranges=EVERY_RANGE,
    topics=frozenset({"news", "finance"}),
    country=True,
    language=True,
)


def parsed(query="tides", **fields):
    return understand(SearchRequest(query=query, **fields), TODAY)


def fitted(query="tides", can=FULL, policy=AUTO, relaxed=False, **fields):
    return fit(
        parsed(query, **fields), policy, can, provider="acme", snippet_chars=99, relaxed=relaxed
    )


def time_sent(result):
    return result.query.time_range, result.query.start_date, result.query.end_date


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"include_domains": ["a.com", "nope"]}, "include_domains: 'nope' is not a domain"),
        ({"exclude_domains": ["--a.com"]}, "exclude_domains: .* such as example.com"),
        ({"country": "Atlantis"}, "country: .* such as IT"),
        ({"language": "Klingon"}, "language: .* such as en"),
        ({"query": "\x00\u200b"}, "query: "),
    ],
)
def test_a_bad_field_is_named_with_what_it_accepts(fields, message):
    with pytest.raises(InvalidRequestError, match=message):
        parsed(**fields)


@pytest.mark.parametrize(
    ("query", "tag", "language"),
    [
        ("北京天气", None, "zh"),
        ("東京の天気", None, "ja"),
        ("서울 날씨", None, "ko"),
        ("what does 道 mean", None, None),
        ("青岛潮汐表", "EN_us", "zh"),
        ("東京天気", "ja", "ja"),
        ("tides", "de-AT", "de"),
        ("tides", "English", "en"),
        ("tides", "Traditional Chinese", "zh"),
    ],
)
def test_the_language_is_the_scripts_or_the_requests(query, tag, language):
    assert parsed(query, language=tag).language == language


def test_only_what_was_asked_for_is_an_explicit_filter():
    assert not parsed("news today", topic="general", include_domains=[""]).has_explicit_filter
    assert parsed("x -site:a.com").has_explicit_filter
    assert parsed(end_date=TODAY).has_explicit_filter
    assert parsed(topic="news").has_explicit_filter


def test_a_plain_search_goes_as_it_came():
    result = fitted()
    assert (result.query.text, result.query.count, result.query.snippet_chars) == ("tides", 5, 99)
    assert (result.notices, result.honours_request, result.guessed) == ((), True, False)


def test_guesses_are_sent_with_a_notice():
    result = fitted("AI news this week")
    assert (result.query.time_range, result.query.topic, result.guessed) == ("week", "news", True)
    assert 'Inferred from "this week": pages from the past week.' in result.notices


@pytest.mark.parametrize(
    "how",
    [
        {"relaxed": True},
        {"verbatim": True},
        {"policy": Policy(topic="off", time="off")},
        {"can": BARE},
    ],
)
def test_guesses_can_be_left_out(how):
    result = fitted("AI news of the last 3 days", **how)
    assert (time_sent(result), result.query.topic) == ((None, None, None), None)
    assert (result.guessed, result.notices, result.period) == (False, (), None)


def test_relaxing_keeps_explicit_filters():
    sent = fitted("news site:a.com", relaxed=True, time_range="day").query
    assert (sent.time_range, sent.include_domains, sent.topic) == ("day", ("a.com",), None)


def test_the_request_beats_a_setting_which_beats_a_guess():
    policy = Policy(topic="finance", time="year", include_domains=("b.com",))
    sent = fitted("news today site:a.com", policy=policy).query
    assert (sent.topic, sent.time_range, sent.include_domains) == ("finance", "year", ("b.com",))
    sent = fitted(policy=policy, topic="general", time_range="day", include_domains="c.com").query
    assert (sent.topic, sent.time_range, sent.include_domains) == (None, "day", ("c.com",))


def test_a_country_beats_a_guessed_topic():
    sent = fitted("news", country="italy", language="IT").query
    assert (sent.country, sent.language, sent.topic) == ("IT", "it", None)


def test_what_a_provider_lacks_is_left_out_with_a_notice():
    result = fitted(can=BARE, topic="news", country="IT", include_content=True)
    assert (result.query.topic, result.query.country, result.query.content) == (None, None, None)
    assert len(result.notices) == 2
    assert not result.honours_request


def test_dates_beat_a_time_range():
    result = fitted(time_range="week", start_date="2026-05-10")
    assert time_sent(result) == (None, date(2026, 5, 10), None)
    assert "time_range" in result.notices[0]


@pytest.mark.parametrize(
    ("can", "fields", "sent", "exact"),
    [
        (DATES, {"time_range": "week"}, (None, date(2026, 9, 9), None), True),
        (RANGES, {"start_date": "2026-09-09", "end_date": TODAY}, ("week", None, None), True),
        (RANGES, {"start_date": "2026-09-01"}, ("month", None, None), False),
        (RANGES, {"time_range": "day"}, ("week", None, None), False),
        (RANGES, {"time_range": "year"}, (None, None, None), False),
        (Capabilities(start_date=True), {"end_date": "2026-01-01"}, (None, None, None), False),
    ],
)
def test_a_period_is_translated_and_the_rest_is_checked_locally(can, fields, sent, exact):
    result = fitted(can=can, **fields)
    assert (time_sent(result), result.honours_request) == (sent, exact)
    assert (result.period_applied, result.query.count) == (exact, 5 if exact else 15)
    assert result.period == result.parsed.period


def test_a_fixed_start_date_is_applied_without_counting_as_the_requests():
    result = fitted(can=BARE, policy=Policy(time=date(2026, 1, 1)))
    assert (result.period, result.honours_request) == (Period(date(2026, 1, 1)), True)


@pytest.mark.parametrize(
    ("query", "ending"), [("tidal " * 150, "tidal"), ("潮汐很高。" * 180, "。"), ("x" * 900, "x")]
)
def test_a_long_query_is_shortened_at_a_boundary(query, ending):
    result = fitted(query)
    assert 320 <= len(result.query.text) <= 400
    assert result.query.text.endswith(ending)
    assert "Shortened" in result.notices[0]


def test_operators_move_to_lists():
    sent = fitted("tides site:a.com -site:b.a.com", exclude_domains=["c.com"]).query
    assert (sent.text, sent.include_domains) == ("tides", ("a.com",))
    assert sent.exclude_domains == ("c.com", "b.a.com")


def test_lists_move_to_operators():
    result = fitted(can=OPERATORS, include_domains=["a.com", ".gov", "- c.com"])
    assert result.query.text == "tides (site:a.com OR site:gov) -site:c.com"
    assert result.honours_request


@pytest.mark.parametrize(
    "how",
    [
        {"can": OPERATORS},
        {"can": BARE},
        {"verbatim": True},
        {"policy": Policy(include_domains="off")},
    ],
)
def test_operators_with_nowhere_to_go_stay_as_typed(how):
    sent = fitted("site:a.com/docs tides", **how).query
    assert (sent.text, sent.include_domains) == ("site:a.com/docs tides", ())


def test_long_lists_are_applied_locally():
    many = [f"d{n}.com" for n in range(150)]
    blocking = fitted(exclude_domains=many)
    assert (len(blocking.query.exclude_domains), len(blocking.blocked)) == (50, 150)
    allowing = fitted(can=Capabilities(include_domains=20), include_domains=many)
    assert (allowing.query.include_domains, len(allowing.allowed)) == ((), 150)
    assert (allowing.query.count, allowing.honours_request) == (15, False)


def test_lists_that_clash_are_not_sent_together():
    one_list = replace(FULL, both_domain_lists=False)
    assert fitted(can=one_list, include_domains=["a.com", "-b.a.com"]).query.exclude_domains == ()
    assert fitted(include_domains=["a.com", "b.com", "-a.com"]).query.include_domains == ("b.com",)
    assert "nothing can be found" in fitted(include_domains=["a.com", "-a.com"]).notices[0]


def test_an_unneeded_block_list_does_not_count_against_a_provider():
    one_list = replace(FULL, both_domain_lists=False)
    assert fitted(can=one_list, include_domains=["a.com", "-b.com"]).honours_request


capabilities = st.builds(
    Capabilities,
    query_chars=st.none() | st.integers(20, 400),
    query_words=st.none() | st.integers(4, 50),
    results=st.integers(1, 50),
    include_domains=st.integers(0, 3),
    exclude_domains=st.integers(0, 3),
    both_domain_lists=st.booleans(),
    site_operator=st.booleans(),
    time_ranges=st.frozensets(st.sampled_from(sorted(EVERY_RANGE))),
    start_date=st.booleans(),
    end_date=st.booleans(),
)
words = st.sampled_from(["tide.", "潮汐", "last year", "this week", "site:a.com", "-site:b.com"])


@given(
    capabilities,
    st.lists(words, min_size=1, max_size=90).map(" ".join),
    st.lists(st.sampled_from(["a.com", "c.org", ".gov", "-d.net", "-x.a.com"])),
    st.none() | st.dates(),
)
def test_an_ask_never_holds_more_than_the_provider_takes(can, query, domains, start):
    sent = fitted(query, can, include_domains=domains, start_date=start).query
    assert 0 < len(sent.text) <= (can.query_chars or 10_000)
    assert len(sent.text.split()) <= (can.query_words or 10_000)
    assert 1 <= sent.count <= can.results
    assert len(sent.include_domains) <= can.include_domains
    assert len(sent.exclude_domains) <= can.exclude_domains
    assert can.both_domain_lists or not (sent.include_domains and sent.exclude_domains)
    assert sent.time_range in {None, *can.time_ranges}
    assert not (sent.time_range and (sent.start_date or sent.end_date))
    assert can.start_date or not sent.start_date
    assert can.end_date or not sent.end_date


@pytest.mark.parametrize(
    ("can", "sent", "count"),
    [
        (replace(FULL, domain_paths=True), ("x", ("a.com/in",), ("a.com/in/Bo",)), 5),
        (replace(FULL, site_operator=True), ("x site:a.com/in -site:a.com/in/Bo", (), ()), 5),
        (FULL, ("x", ("a.com",), ()), 15),
    ],
)
def test_a_path_goes_only_where_the_vendor_takes_it(can, sent, count):
    result = fitted("x", can, include_domains=["a.com/in"], exclude_domains=["a.com/in/Bo"])
    query = result.query
    assert (query.text, query.include_domains, query.exclude_domains) == sent
    assert (query.count, result.honours_request) == (count, count == 5)


@pytest.mark.parametrize("can", [FULL, Capabilities(fits_itself=True)])
def test_a_url_stands_for_its_host_and_says_so_if_it_had_a_path(can):
    result = fitted(
        can=can, include_domains=["https://a.com/in"], exclude_domains=["http://b.com/"]
    )
    assert result.query.include_domains == ("a.com",)
    [notice] = result.notices
    assert notice.startswith("A URL in include_domains stands for its whole site.")


def test_a_path_after_site_is_no_search_term_and_no_topic():
    query = "cotton spread (site:a.example/articles OR site:a.example/news)"
    sent = fitted(query, replace(FULL, domain_paths=True)).query
    assert (sent.text, sent.topic) == ("cotton spread", None)
    assert sent.include_domains == ("a.example/articles", "a.example/news")


@pytest.mark.parametrize("day", ["2026/05/10", "2026.5.10", "2026年5月10日"])
def test_a_date_with_the_year_first_takes_any_separator(day):
    assert parsed(start_date=day, end_date=day).period == Period(*[date(2026, 5, 10)] * 2)


def test_colour_codes_leave_a_query_whole():
    assert parsed("\x1b[1;32mtide\x1b(B\x1b[m a[32m]").query == "tide a[32m]"
