"""A vendor's error may quote the query. Its caller sees that; the state and the log do not."""

import json
from urllib.parse import quote, quote_plus

import pytest

from searchpool import SearchError, SearchPool
from searchpool.messages import without_queries
from tests.simulators import faults
from tests.support.sim import write_home

QUERIES = [
    'a "private" question, asked at length',
    "北京",
    "北京市朝阳区一个很私人的问题和答案",
    "hiv",
]


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize(
    "spell", [str, quote, quote_plus, lambda text: json.dumps(text, ensure_ascii=True)[1:-1]]
)
def test_the_text_ends_where_the_quote_begins(query, spell):
    cut_short = spell(query)[:100]
    assert without_queries(f"HTTP 422: '{cut_short}…", [query]) == "HTTP 422: '[query]…"


def test_a_quote_in_another_case_is_still_a_quote():
    assert without_queries("no index for MARKER Question", ["marker question"]).endswith("[query]…")


def test_a_short_query_inside_a_word_is_no_quote():
    assert without_queries("HTTP 500: archive down", ["hiv", "", " "]) == "HTTP 500: archive down"


@pytest.mark.parametrize("status", [200, 400, 429, 500])
async def test_only_the_caller_sees_the_quote(sim, home, caplog, status):
    caplog.set_level("INFO", "searchpool")
    sim.exa.fail(faults.status(status, "cannot answer 'marker question'"))
    write_home(home, sim, exa={"keys": [sim.exa.add_key()], "retry": False}, allowed_fails=1)
    async with SearchPool() as pool:
        with pytest.raises(SearchError, match="marker question"):
            await pool.search("marker question")
    stored = (home / "state.db").read_bytes().decode("latin-1")
    for text in stored, caplog.text:
        assert "cannot answer" in text
        assert "marker" not in text
