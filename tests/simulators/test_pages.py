from datetime import UTC, date, datetime, timedelta

import pytest

from tests.simulators import Page, Search, faults
from tests.simulators.client import FORMS, results, search
from tests.simulators.pages import generate, past


def hosts(search):
    return {page.host for page in generate(search, "any")}


def test_the_same_query_finds_the_same_pages_and_another_finds_others():
    tides = generate(Search("tides", 20), "any")
    assert tides == generate(Search("tides", 20), "any")
    assert len({page.url for page in tides + generate(Search("waves", 20), "any")}) == 40


def test_two_vendors_share_half_of_their_pages(sim):
    tavily, exa = ({r["url"] for r in results(v, v.add_key())} for v in (sim.tavily, sim.exa))
    assert (len(tavily), len(exa), len(tavily & exa)) == (10, 10, 5)


def test_a_chinese_query_finds_chinese_pages():
    assert generate(Search("潮汐表", 1), "any")[0].title == "潮汐表入门指南"


def test_domain_filters_are_obeyed_as_fields_and_as_operators():
    assert hosts(Search("tides", include=["*.a.example/docs"])) == {"a.example"}
    assert hosts(Search("tides (site:a.example OR site:b.example)")) == {"a.example", "b.example"}
    assert hosts(Search("tides -site:example.org", exclude=["example.com"])) == {
        "blog.example.net",
        "www.example.net",
    }
    assert hosts(Search("tides", include=["a.example"], exclude=["a.example"])) == set()


def test_dates_lie_within_the_filter():
    since, until = date(2020, 5, 1), date(2020, 5, 2)
    pages = generate(Search("tides", 50, since=since, until=until), "any")
    assert {page.published.date() for page in pages} == {since, until}
    [recent] = generate(Search("tides", 1, since=past("day")), "any")
    assert timedelta(0) <= datetime.now(UTC) - recent.published < timedelta(days=1)


@pytest.mark.parametrize(
    ("name", "fields", "written"),
    [
        ("tavily", {"topic": "news"}, "Tue, 03 Mar 2026 09:15:00 GMT"),
        ("exa", {}, "2026-03-03T09:15:00.000Z"),
        ("doubao", {}, "2026-03-03T17:15:00+08:00"),
        ("cloudsway", {}, "2026-03-03T09:15:00.0000000"),
        ("serper", {}, "Mar 03, 2026"),
    ],
)
def test_a_date_is_in_the_vendors_own_form(sim, name, fields, written):
    assert written in results(sim[name], sim[name].add_key(), **fields)[0].values()


@pytest.mark.parametrize("name", FORMS)
def test_set_pages_are_served_as_they_are(sim, name):
    sim[name].pages = [Page("javascript:void(0)", "<b>\ud800</b>")]
    [result] = results(sim[name], sim[name].add_key())
    title = "&lt;b&gt;\ud800&lt;/b&gt;" if name == "brave" else "<b>\ud800</b>"
    assert {"javascript:void(0)", title} <= set(map(str, result.values()))


def test_pages_can_depend_on_the_search(sim):
    sim.tavily.pages = lambda search: [] if search.since else [Page("https://a.example/")]
    key = sim.tavily.add_key()
    assert results(sim.tavily, key, time_range="day") == []
    assert len(results(sim.tavily, key)) == 1


@pytest.mark.parametrize(
    ("name", "status", "mark"),
    [
        ("tavily", 200, '"results":[]'),
        ("doubao", 200, '"WebResults":null'),
        ("cloudsway", 200, '{"queryContext":{"originalQuery":"tides"}}'),
        ("brave", 200, '{"type":"search"}'),
        ("linkup", 400, "SEARCH_QUERY_NO_RESULT"),
        ("jina", 422, "42206"),
    ],
)
def test_an_empty_answer_is_in_the_vendors_own_form(sim, name, status, mark):
    sim[name].fail(faults.empty())
    answer = search(sim[name], sim[name].add_key())
    assert answer.status == status
    assert mark in answer.text
