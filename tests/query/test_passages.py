import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchpool.query.passages import GAP, LINE_GAP, passages
from searchpool.query.text import shorten

FILLER = "Boats lie at anchor. " * 50
PIECES = [
    *"ab .\n|。潮ßİﷺ\0\u0301\ud800",
    "tide",
    ". ",
    "```\n",
    "|-|\n",
    "\n# ",
    "\n\n",
    "--x",
    GAP,
]
texts = st.text() | st.lists(st.sampled_from(PIECES), max_size=200).map("".join)


@given(texts, texts, st.integers(0, 120))
def test_pieces_are_within_the_limit_and_come_from_the_text_in_order(text, query, limit):
    kept = passages(text, query, limit)
    assert len(kept) <= limit
    at = 0
    for piece in re.split(f"{GAP}|{LINE_GAP}", kept):
        at = text.index(piece, at) + len(piece)


@given(texts, texts, st.integers(0, 3))
def test_text_that_fits_is_untouched(text, query, spare):
    assert passages(text, query, len(text) + spare) == text


@pytest.mark.parametrize("query", ["zebu", "潮汐", "", "?!"])
def test_with_no_match_the_start_is_kept(query):
    assert passages(f"First. {FILLER}", query, 100) == shorten(f"First. {FILLER}", 100)


def test_distant_matches_are_joined_in_page_order():
    text = f"{FILLER}Gulls nest here. {FILLER}Spring tides run high. {FILLER}"
    assert passages(text, "spring tides gulls", 50) == "Gulls nest here. … Spring tides run high."


def test_a_match_comes_with_its_paragraph_and_the_rest_of_the_room_stays_empty():
    text = f"{FILLER}\n\nJust before. Tides turn. Just after.\n\n{FILLER}" * 3
    assert passages(text, "tides", 2000) == LINE_GAP.join(
        ["Just before. Tides turn. Just after."] * 3
    )


@pytest.mark.parametrize("term", ["## Updating", "**-u**, **--update**", "Vec.dedup(self)"])
def test_a_passage_comes_with_its_heading_or_term(term):
    text = f"{FILLER}\n\n{term}\n\n{FILLER}\n\nIt skips newer files.\n\n# Other\n\n{FILLER}"
    assert passages(text, "skip files that are newer", 200) == f"{term}\n…\nIt skips newer files."


def test_an_option_in_a_plain_manual_is_a_term():
    text = f"{FILLER}\n\n   -u, --update\n        Skips newer files.\n\n   -v\n        {FILLER}"
    assert passages(text, "newer", 99) == "-u, --update\n        Skips newer files."


def test_the_address_of_a_link_is_not_matched():
    text = f"{FILLER}\n\nSee [this](https://tides.example/).\n\n{FILLER}\n\nTides turn."
    assert passages(text, "tides", 500) == "Tides turn."


@pytest.mark.parametrize(
    ("other", "wanted", "query"),
    [
        ("港口停着渔船。", "青岛的满潮在六点。", "青岛几点满潮"),
        ("港に船がある。", "ガイドは六時に来る。", "ｶﾞｲﾄﾞ"),
        ("배가 항구에 있다. ", "만조는 여섯 시입니다.", "만조가"),
        ("เรือจอดอยู่ที่ท่า ", "น้ำขึ้นสูงสุดตอนหกโมง", "น้ำขึ้นกี่โมง"),
        ("السفن في الميناء. ", "قَرَأْتُ كِتَابًا جديدا.", "الكتاب"),
        ("नावें बंदरगाह में हैं। ", "किताबें मेज़ पर हैं।", "किताबों"),
        ("Лодки стоят в порту. ", "Высота приливов растёт.", "ПРИЛИВЫ"),
        ("Große Füße, süße Grüße. ", "Die Hauptstraße ist zu.", "STRASSE"),
        ("Thuyền đậu ở cảng. ", "Thủy triều lên lúc sáu giờ.", "thuy trieu"),
        ("Τα πλοία είναι εδώ. ", "Η οδός είναι κλειστή.", "ΟΔΟΣ"),
        ("Tekneler limanda. ", "Işık İzmir'de yanar.", "ışık"),
        ("Good goats go2 ago. ", "It is written in Go.", "go"),
        ("We gather asyncio tasks. ", "Call asyncio.gather(a, b) now.", "asyncio.gather"),
        ("Wait for max 5 ms here. ", "Set `max_wait_ms` to 5.", "max_wait_ms"),
        ("Boats lie at anchor. ", "The ＧＰＵ is idle.", "gpu"),
        ("Boats lie at anchor. ", "Dr. J. Li charts\nthe tides.", "tides"),
    ],
)
def test_the_matching_sentence_is_found_whole(other, wanted, query):
    assert wanted in passages(f"{other * 50}{wanted} {other * 50}", query, 45)


def test_a_table_row_brings_its_header():
    rows = "".join(f"| Port {n} | Noon. Or so |\n" for n in range(50))
    text = f"| A | B |\n\n| Port | High |\n|---|---|\n{rows}| Dover | Six. Sharp |\n{rows}"
    assert passages(text, "dover", 60) == "| Port | High |\n|---|---|\n…\n| Dover | Six. Sharp |"


def test_a_code_block_stays_whole():
    block = "```python\n# One. Two.\n\nprint(tides)\n```"
    assert passages(f"{FILLER}\n{block}\n{FILLER}", "tides", 50) == block


@pytest.mark.parametrize(("start", "unit"), [("```\n", "x = 1\n"), ("", "boat "), ("", "船")])
@pytest.mark.parametrize("count", range(500, 535, 2))
def test_a_unit_longer_than_the_limit_gives_the_part_around_the_match(start, unit, count):
    assert f"潮汐{unit}" in passages(f"{start}{unit * count}潮汐{unit * 500}", "潮汐", 100)


def test_a_long_query_is_read_at_both_ends():
    query = f"gulls {' '.join(map(str, range(2000)))} tides"
    text = f"{FILLER}Gulls nest. {FILLER}Tides turn. {FILLER}"
    assert passages(text, query, 30) == "Gulls nest. … Tides turn."


def test_a_second_cut_does_not_double_the_gaps():
    text = f"Gulls nest. … {FILLER}… Tides turn."
    assert passages(text, "gulls tides", 32) == "Gulls nest. … Tides turn."
