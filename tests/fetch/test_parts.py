"""Outline, section, fragment and passages of one page, which is downloaded once."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchpool import SyncSearchPool
from searchpool.mcp.reply import pages_as_text, pages_for_a_model
from searchpool.mcp.tools import read_fetch
from searchpool.query.structure import Structure
from tests.support.sim import write_home
from tests.support.site import LOOPBACK

FILLER = "<p>Boats lie at anchor, and the gulls sit on the wall.</p>" * 40
HTML = f"""<main><h1>Harbour</h1>{FILLER}
<h2 id="charts">2. Charts</h2><dl><dt id="sea.Chart">class sea.Chart(scale)</dt><dd><p>A map.</p>
<dl><dt id="sea.Chart.depth">depth(point)</dt><dd><p>Water below the keel.</p><pre>d = 4</pre></dd>
</dl><p>Charts can be folded.</p></dd></dl><p>Buy them at the office.</p>
<h3>Examples</h3><p>Low spring water.</p>{FILLER}
<h2>Options</h2><dl><dt>-u</dt><dt>--update</dt><dd>Skips newer charts. Spring low water.</dd>
<dt>-U</dt><dd>Undoes it.</dd></dl><h3>Examples</h3><p id="last">The end.</p>{FILLER}</main>"""


@pytest.fixture
def fetch(home, sim, site):
    write_home(home, sim, direct=LOOPBACK)
    site.pages["/"] = HTML
    with SyncSearchPool() as pool:

        def fetch(fragment="", **fields):
            result = pool.fetch(f"{site.url}/{fragment}", **fields)
            fetch.result, fetch.codes = result, [each.code for each in result.messages]
            return result.pages[0]

        yield fetch
    assert site.asked == ["/"]


def test_the_outline_has_headings_and_terms_with_their_extents(fetch):
    whole, page = fetch().content, fetch(outline=True)
    assert page.content == ""
    assert [(entry.level, entry.title) for entry in page.outline] == [
        *((1, "Harbour"), (2, "2. Charts"), (3, "class sea.Chart(scale)"), (4, "depth(point)")),
        *((3, "Examples"), (2, "Options"), (3, "-u, --update"), (3, "-U"), (3, "Examples")),
    ]
    chart = page.outline[2]
    assert whole[chart.offset :][: chart.chars].rstrip().endswith("can be folded.")
    assert fetch().outline is None


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [
        ("charts", "## 2. Charts", "on the wall."),
        ("Charts", "## 2. Charts", "on the wall."),
        ("sea.Chart", "class sea.Chart", "can be folded."),
        ("sea.Chart.depth", "depth(point)", "d = 4\n```"),
        ("depth()", "depth(point)", "d = 4\n```"),
        ("--update", "-u", "Spring low water."),
        ("-U", "-U", "Undoes it."),
    ],
)
def test_a_section_is_found_by_heading_term_or_anchor(fetch, name, start, end):
    page = fetch(section=name)
    assert (page.content[: len(start)], page.content.rstrip()[-len(end) :]) == (start, end)
    assert (page.next_offset, fetch.codes) == (None, [])


def test_a_long_section_comes_in_parts_and_can_be_searched(fetch):
    first = fetch(section="Options", max_chars=1500)
    rest = fetch(section="Options", offset=first.next_offset)
    assert first.content + rest.content == fetch(section="Options").content
    found = fetch(section="Options", query="spring", max_chars=500).content
    assert ("Spring low" in found, "Low spring" in found) == (True, False)


def test_a_second_section_of_one_name_is_reached_by_its_offset(fetch):
    assert "Low spring" in fetch(section="Examples").content
    [offset] = map(int, fetch.result.messages[0].values["offsets"])
    assert fetch(section="Examples", offset=offset).content.startswith("### Examples\n\nThe end.")


def test_a_fragment_says_where_a_cut_page_starts(fetch):
    assert fetch("#sea.Chart.depth").content.startswith("# Harbour")
    page = fetch("#sea.Chart.depth", max_chars=300)
    assert page.content.startswith("depth(point)")
    following = fetch("#sea.Chart.depth", max_chars=300, offset=page.next_offset)
    assert page.content + following.content in fetch().content
    both = fetch("#last", query="keel", max_chars=600).content
    assert (both.startswith("The end."), "depth(point)\n\nWater below" in both) == (True, True)
    assert fetch("#nowhere", max_chars=300).content.startswith("# Harbour")
    assert fetch.codes == ["no_anchor"]


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"query": "how to bake the bread"}, "no_match"),
        ({"query": "如何读取海图"}, "no_match"),
        ({"query": '"water spring low" charts'}, "no_match"),
        ({"section": "Bread"}, "no_section"),
    ],
)
def test_a_miss_is_said_with_a_short_start_and_the_upper_levels(fetch, fields, code):
    page = fetch(max_chars=3000, **fields)
    assert (fetch.codes, page.content[:9], len(page.content) <= 600) == ([code], "# Harbour", True)
    assert "Options" in [entry.title for entry in page.outline]


def test_quoted_words_match_exactly(fetch):
    found = fetch(query='"spring low water"', max_chars=3000).content
    assert found == "## Options\n\n-u\n\n--update\n\nSkips newer charts. Spring low water."


def test_a_cut_reply_to_a_model_ends_with_the_outline_and_the_next_call(fetch, site):
    page = fetch(max_chars=1000)
    text = pages_as_text(pages_for_a_model(fetch.result, read_fetch({"url": page.url})))
    assert "\n  - 2. Charts (" in text
    arguments = re.search(r"To read on, call web_fetch with (.*)\.$", text)[1]
    assert json.loads(arguments) == {"url": page.url, "offset": 1000}


PIECES = ["# a\n", "## b\n", "\n", "```\n", "| c |\n", "--d\n", "  e\n", "f(g)\n", "===\n", "h "]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_blocks_cover_the_text_and_sections_nest(text):
    structure = Structure(text)
    assert "".join(text[b.start : b.end] for b in structure.blocks).translate(
        {32: None, 10: None}
    ) == "".join(text.split())
    for section in structure.sections:
        assert all(up.start <= section.start < section.end <= up.end for up in section.path)
