import json

import pytest

from searchpool.mcp.reply import CUT_MARK, as_text, within_budget
from searchpool.models import SearchResult, Source
from searchpool.query.results import join_snippets


def result_of(*sources, **fields):
    return SearchResult(**{"query": "tides", "provider": "exa", "sources": sources, **fields})


def sizes(result):
    return len(as_text(result)), len(json.dumps(result.to_dict(), ensure_ascii=False))


def test_the_text_is_compact():
    result = result_of(
        Source(
            url="https://a.com/", title="潮汐", snippet="Six.", published_at="2026-09-01T08:00:00Z"
        ),
        Source(url="https://b.com/", content="Low at noon."),
        answer="At six.",
        notices=("Dropped 1 result.",),
    )
    assert as_text(within_budget(result, 2000)) == (
        "2 results from exa.\n\nAnswer: At six.\n\n"
        "[1] 潮汐 (2026-09-01)\nhttps://a.com/\nSix.\n\n"
        "[2] Untitled\nhttps://b.com/\nPage text: Low at noon.\n\n"
        "Notes: Dropped 1 result."
    )


def test_no_results_come_with_a_next_step():
    assert as_text(result_of()) == "0 results from exa. Try other words, or fewer filters."


@pytest.mark.parametrize("unit", ["High water. ", "潮汐表", "🌊", '"\\\n'])
def test_ten_huge_results_fill_the_budget_with_cuts_marked_and_urls_whole(unit):
    text = unit * (20_000 // len(unit))
    urls = [f"https://example.org/{number}?{'x' * 300}" for number in range(10)]
    result = result_of(*(Source(url=url, snippet=text, content=text) for url in urls), answer=text)

    cut = within_budget(result, 20_000)

    assert 19_000 < max(sizes(cut)) <= 20_000
    assert [source.url for source in cut.sources] == urls
    assert all(f"\n{url}\n" in as_text(cut) for url in urls)
    assert as_text(cut).count(f"{CUT_MARK}\n") == 21
    assert cut.notices[-1].startswith("Cut to fit 20000 characters")


@pytest.mark.parametrize("match", ["Tides turn at six. ", '"Tides"\t"turn".\n'])
def test_cut_texts_keep_their_passages_even_if_those_take_more_room_in_json(match):
    text = "See a.com, a site. " * 500 + "\n\n" + match * 200
    sources = [Source(url=f"https://a.com/{n}", snippet=text, content=text) for n in range(5)]
    cut = within_budget(result_of(*sources, query="tides site:a.com"), 10_000)
    assert 8500 < max(sizes(cut)) <= 10_000
    assert "a site" not in as_text(cut)
    assert [("Tides" in s.snippet, "Tides" in s.content) for s in cut.sources] == [(True, True)] * 5


def test_short_texts_stay_whole_and_leave_their_share_to_the_long():
    short = Source(url="https://a.com/", snippet="Short. " * 100)
    cut = within_budget(
        result_of(short, Source(url="https://b.com/", content="x" * 90_000)), 20_000
    )
    assert cut.sources[0] == short
    assert len(cut.sources[1].content) > 18_000


def test_when_urls_alone_overflow_the_last_results_are_left_out():
    sources = [Source(url=f"https://a.com/{n}/{'x' * 1900}", snippet="y" * 500) for n in range(20)]
    cut = within_budget(result_of(*sources, query="q" * 10_000), 20_000)
    assert max(sizes(cut)) <= 20_000
    assert [s.url for s in cut.sources] == [s.url for s in sources[:9]]
    assert "left out 11 results" in cut.notices[-1]


def test_an_answer_that_only_repeats_the_snippets_is_left_out():
    source = Source(url="https://a.com/", snippet="High water at six.")
    result = result_of(source, answer=join_snippets([source]))
    assert as_text(within_budget(result, 20_000)).count("High water") == 1
