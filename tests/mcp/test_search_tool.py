import datetime
import json

import jsonschema
import pytest

from searchpool.errors import InvalidRequestError
from searchpool.mcp.tools import FETCH, SEARCH, read_search
from searchpool.models import SearchRequest


def test_the_schema_uses_the_requests_own_field_names():
    assert set(SEARCH.schema["properties"]) - set(SearchRequest.model_fields) == {"max_chars"}


def test_the_schemas_are_flat_valid_and_small():
    for tool in SEARCH, FETCH:
        jsonschema.Draft202012Validator.check_schema(tool.schema)
    text = json.dumps([SEARCH.schema, FETCH.schema])
    assert not [word for word in ("anyOf", "$ref", '"format"', '"null"') if word in text]
    # At four characters a token, this is under 1,000 tokens.
    assert len(text + SEARCH.description + FETCH.description) < 3400


@pytest.mark.parametrize(
    ("sent", "field", "meant"),
    [
        ({"max_results": "7"}, "max_results", 7),
        ({"max_results": 100}, "max_results", 20),
        ({"max_results": 0}, "max_results", 5),
        ({"numResults": 3}, "max_results", 3),
        ({"max_results": 2, "count": 9}, "max_results", 2),
        ({"count": 9, "max_results": 2}, "max_results", 2),
        ({"include_domains": '["a.com", "b.org"]'}, "include_domains", ("a.com", "b.org")),
        ({"include_domains": "a.com，-b.org"}, "include_domains", ("a.com", "-b.org")),
        ({"include_domains": "[]"}, "include_domains", ()),
        ({"blocked_domains": ["a.com"]}, "exclude_domains", ("a.com",)),
        ({"include_domains": [], "allowed_domains": ["a.com"]}, "include_domains", ("a.com",)),
        ({"site": "a.com", "domains": []}, "include_domains", ("a.com",)),
        ({"site": "b.org", "include_domains": ["a.com"]}, "include_domains", ("a.com", "b.org")),
        ({"freshness": "pd", "time_range": "any"}, "time_range", "day"),
        ({"time_range": "Week"}, "time_range", "week"),
        ({"time_range": "past_month"}, "time_range", "month"),
        ({"freshness": "pd"}, "time_range", "day"),
        ({"time_range": "7d"}, "time_range", "week"),
        ({"time_range": "past 24 hours"}, "time_range", "day"),
        ({"freshness": "noLimit"}, "time_range", None),
        ({"time_range": "all"}, "time_range", None),
        ({"start_date": "2026-05-10T08:30:00Z"}, "start_date", datetime.date(2026, 5, 10)),
        ({"start_date": "", "end_date": "null", "country": "IT"}, "end_date", None),
        ({"topic": "News"}, "topic", "news"),
        ({"provider": "auto"}, "provider", None),
        ({"provider": "all"}, "provider", "all"),
        ({"include_raw_content": "markdown"}, "include_content", True),
        ({"fresh": "true"}, "fresh", True),
        ({"query": "None"}, "query", "None"),
        ({"query": ["Tide Tables"]}, "query", "Tide Tables"),
        ({"query": 2026}, "query", "2026"),
    ],
)
def test_what_has_one_clear_meaning_is_taken(sent, field, meant):
    call = read_search({"query": "tides", **sent})
    assert getattr(call.request, field) == meant
    assert call.notices == ()


def test_a_count_of_days_that_is_no_range_gives_a_start_date():
    request = read_search({"query": "tides", "time_range": "3d"}).request
    assert (request.time_range, (datetime.date.today() - request.start_date).days) == (None, 3)


def test_a_model_that_must_fill_in_every_argument_can_set_no_filter():
    blanks = {"string": "", "integer": 0, "boolean": False, "array": []}
    properties = SEARCH.schema["properties"]
    sent = {
        name: p["enum"][0] if "enum" in p else blanks[p["type"]] for name, p in properties.items()
    }
    call = read_search(sent | {"query": "tides"})
    assert call.request == SearchRequest(query="tides", include_content=False)


def test_an_unknown_argument_is_ignored_and_named():
    call = read_search({"query": "tides", "base_url": "http://127.0.0.1:9"})
    assert call.request == SearchRequest(query="tides")
    assert call.notices == ("Ignored what web_search does not take: base_url.",)


@pytest.mark.parametrize(
    ("sent", "says"),
    [
        ({}, "query: Field required"),
        ({"queries": ["a", "b"]}, "once per query"),
        ({"query": "a", "time_range": "decade"}, "time_range: Input should be 'day', 'week'"),
        ({"query": "a", "time_range": "3h"}, "time_range: Input should be 'day', 'week'"),
        ({"query": "a", "start_date": "May"}, "start_date: Input should be a date such as"),
        ({"query": "a", "max_chars": "lots"}, "max_chars: "),
    ],
)
def test_a_wrong_argument_is_named_with_what_it_accepts(sent, says):
    with pytest.raises(InvalidRequestError, match=says):
        read_search(sent)


@pytest.mark.parametrize(
    ("given", "used"), [(None, 20_000), ("5000", 5000), (1, 2000), (10**9, 200_000)]
)
def test_the_budget_has_a_default_and_bounds(given, used):
    assert read_search({"query": "tides", "max_chars": given}).max_chars == used
