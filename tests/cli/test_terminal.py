import json
import unicodedata

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from searchpool.cli.terminal import line_spans, print_json, safe, table

REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def lines(text, width):
    return [text[start:end] for start, end in line_spans(text, width)]


def test_no_control_or_reordering_character_is_safe():
    kept = safe("".join(map(chr, range(0x10000))))
    assert {c for c in kept if unicodedata.category(c) in ("Cc", "Cs")} == {"\n"}
    assert not REORDERING.intersection(map(unicodedata.bidirectional, kept))


def test_text_of_any_script_is_kept():
    text = "潮汐 می‌خواهم 👩‍🔬 [bold]"
    assert safe(text) == text


def test_json_escapes_controls_without_losing_them(capsys):
    value = {"text": "潮\x1b\x9b\u202e\ud800\n"}
    print_json(value)
    out = capsys.readouterr().out
    assert out == '{"text": "潮\\u001b\\u009b\\u202e\\ud800\\n"}\n'
    assert json.loads(out) == value


def test_columns_line_up_around_wide_characters(capsys):
    table(["团队", "", "a"], [["x\ny", "", "b"]])
    assert capsys.readouterr().out == "团队  a\nx y   b\n"


def test_a_url_is_never_broken_and_a_comma_never_starts_a_line():
    assert lines("see https://example.org/long now", 9) == [
        "see",
        "https://example.org/long",
        "now",
    ]
    assert lines("一二三，四五", 6) == ["一二", "三，四", "五"]


@given(
    st.lists(st.sampled_from(["tide ", "a ", "潮", "汐，", "\n"])).map("".join), st.integers(4, 30)
)
def test_wrapping_fits_and_loses_only_spaces(text, width):
    wrapped = lines(text, width)
    assert all(cell_len(line.rstrip()) <= width for line in wrapped)
    assert "".join("".join(wrapped).split()) == "".join(text.split())
