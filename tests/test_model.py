import pytest
from pydantic import ValidationError

from searchpool.errors import explain
from searchpool.models import MAX_DOMAINS, MAX_QUERY_CHARS, SearchRequest, SearchResult, Source


@pytest.mark.parametrize(
    ("asked", "kept"), [(0, 1), (-3, 1), (99, 20), (7.9, 7), ("8", 8), (None, 5)]
)
def test_max_results_is_clamped(asked, kept):
    assert SearchRequest(query="tides", max_results=asked).max_results == kept


def test_blanks_and_nulls_leave_a_field_unset():
    request = SearchRequest(query=" tides ", start_date="", country=" ", include_domains=None)
    assert request == SearchRequest(query="tides")


def test_one_domain_needs_no_list():
    assert SearchRequest(query="tides", exclude_domains="a.com").exclude_domains == ("a.com",)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"query": "  "}, "query: Input should not be empty"),
        ({"query": "\ud800"}, "query: Input is not valid Unicode; send it in UTF-8"),
        ({"query": "x" * (MAX_QUERY_CHARS + 1)}, "at most 10000"),
        ({"include_domains": ["a.com"] * (MAX_DOMAINS + 1)}, "at most 2000"),
        ({"max_results": float("nan")}, "max_results: "),
        ({"time_range": "decade"}, "'day', 'week', 'month' or 'year'"),
        ({"start_date": "soon"}, "start_date: Input should be a date such as"),
        ({"start_date": "2026-02-01", "end_date": "2026-01-01"}, "swap them"),
        ({"max_result": 3}, "Did you mean max_results?"),
    ],
)
def test_a_wrong_request_is_explained(fields, message):
    with pytest.raises(ValidationError) as caught:
        SearchRequest(**{"query": "tides", **fields})
    assert message in explain(caught.value, SearchRequest.model_fields)


def test_json_leaves_out_the_unknown_and_the_private():
    source = Source(url="https://a.com", extras={"id": 1})
    body = SearchResult(query="tides", provider="exa", sources=[source], extras={"id": 2}).to_dict()
    assert body["sources"] == [{"url": "https://a.com"}]
    assert not {"answer", "key_id", "extras"} & body.keys()
