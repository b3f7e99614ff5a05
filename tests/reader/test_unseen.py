"""Hidden text, pictures and buttons: kept where they are the only copy, and else left out."""

import pytest

from searchpool.query.structure import Structure
from searchpool.reader.document import to_text
from searchpool.reader.html import read_html
from tests.reader import pdfs

URL = "https://site.example/page"
PROSE = "".join(
    f"<p>The ferry of route {n} leaves the north pier on the hour, and crosses in {n}0 minutes "
    f"unless wind number {n} holds it back at the mouth of the harbour.</p>"
    for n in range(1, 9)
)
WIKI = (
    '<span class="mwe-math-element"><span style="display: none;"><math alttext="{\\displaystyle '
    'h=a/b}"><mi>h</mi></math></span><img aria-hidden="true" alt="h"></span>'
)
KATEX = (
    '<span class="katex"><span class="katex-mathml"><math><semantics><mi>h</mi><annotation>h=a/b'
    '</annotation></semantics></math></span><span class="katex-html" aria-hidden="true">h=ab</span>'
    "</span>"
)


def read(main, after="", head=""):
    return read_html(f"<head>{head}</head><main><h1>Tides</h1>{main}</main>{after}", URL)


def text(main, after=""):
    return read(main, after).text.removeprefix("# Tides").strip()


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        (WIKI, "$h=a/b$"),
        (KATEX, "$h=a/b$"),
        ('<span class="MathJax_Preview">h</span><script type="math/tex">h=a/b</script>', "$h=a/b$"),
        ('<img class="latex" alt="h=a/b" src="/1.png">', "$h=a/b$"),
        ('<img alt="h=a/b" src="/equation?tex=h">', "$h=a/b$"),
        ("<math><mfrac><mn>5</mn><mn>6</mn></mfrac></math>", r"$\frac{5}{6}$"),
        ("<math><msup><mn>10</mn><mn>3</mn></msup></math>", "$10^{3}$"),
        ("<math><msqrt><msub><mi>g</mi><mn>0</mn></msub></msqrt></math>", r"$\sqrt{g_{0}}$"),
        ("10<sup>3</sup> of H<sub>2</sub>O", "10^3^ of H~2~O"),
        (
            '<span class="sr-only">$9.50</span><span aria-hidden="true">$9<sup>50</sup></span>',
            "$9.50",
        ),
        ('<span aria-hidden="true">$9.50</span>', "$9.50"),
        (
            '<s>$12</s> <span style="text-decoration:line-through">$11</span> $9',
            "~~$12~~ ~~$11~~ $9",
        ),
        ("<button>low water</button>", "low water"),
        ('<a href="#more">below</a>', "below"),
        (f'<a href="{URL}#more">below</a>', "below"),
    ],
)
def test_what_a_sentence_holds_arrives_once(written, wanted):
    assert text(f"<p>It is {written} here.</p>") == f"It is {wanted} here."


@pytest.mark.parametrize(
    "icon",
    [
        '<img src="/y.png" alt="Yes">',
        '<svg aria-label="Yes"></svg>',
        "<svg><title>Yes</title></svg>",
        '<i class="check" aria-hidden="true"></i><span class="sr-only">Yes</span>',
    ],
)
def test_an_icon_in_a_cell_gives_its_name(icon):
    table = f"<table><tr><th>Port<th>Open<tr><td>Dover<td>{icon}</table>"
    assert text(table).endswith("| Dover | Yes |")


@pytest.mark.parametrize(
    "folded",
    [
        '<button aria-expanded="false" aria-controls="a">When</button><p id="a" hidden>At six</p>',
        '<div>When?</div><div style="display:none">At six</div>',
        "<details><summary>When</summary>At six</details>",
        '<div role="tablist"><button role="tab" id="t">When</button></div><p>Pick one</p>'
        '<div role="tabpanel" aria-labelledby="t" hidden>At six</div>',
    ],
)
def test_a_folded_answer_follows_its_question_and_a_toast_stays_hidden(folded):
    toast = "<div><button>Copy</button><span hidden>Copied</span></div><div hidden>Thanks</div>"
    assert text(folded + toast).replace("*", "").replace("?", "").endswith("When\n\nAt six")


def test_a_streamed_part_goes_to_its_place():
    late = '<div hidden id="S:1"><p>Second</p></div><script>$RC("B:1","S:1")</script>'
    page = read('<p>First</p><template id="B:1"></template><p>Third</p>', late)
    assert (page.text, page.unread) == ("# Tides\n\nFirst\n\nSecond\n\nThird", None)


def test_a_price_beside_prose_is_kept():
    page = f"<div><div><h1>Ticket</h1><div>£21.00</div></div><div>{PROSE}</div></div>"
    assert "£21.00" in read_html(page, URL).text


def test_a_footnote_outside_the_article_is_kept():
    notes = '<footer><ol><li id="n1">Not in winter.</li><li id="n2">Uncited.</li></ol></footer>'
    assert (
        text('<p>Daily<sup><a href="#n1">1</a></sup></p>', notes)
        == "Daily^1^\n\n[1] Not in winter."
    )


@pytest.mark.parametrize(
    ("main", "unread"),
    [
        (f"<p>Read on</p><div hidden>{PROSE}</div>", "unread_hidden"),
        ('<p>Timetable</p><iframe src="/table"></iframe>', "unread_scripted"),
        (f'{PROSE}<template id="B:0"></template>', "unread_scripted"),
        (f'{PROSE}<iframe src="/video"></iframe><p hidden>Thanks</p>', None),
    ],
)
def test_a_page_says_if_it_seems_to_hold_more(main, unread):
    assert read(main).unread == unread


@pytest.mark.parametrize(
    ("refresh", "target"),
    [("0; URL='next'", "https://site.example/next"), ("300; url=next", None), ("1", None)],
)
def test_only_a_prompt_refresh_to_another_page_is_a_redirect(refresh, target):
    assert read("", head=f'<meta http-equiv="Refresh" content="{refresh}">').moved_to == target


def test_a_scanned_page_in_a_text_pdf_is_reported():
    page = to_text(pdfs.pdf(pdfs.line(b"High water"), pdfs.PICTURE), "application/pdf", URL)
    assert (page.text, page.unread) == ("High water", "unread_scans")


def test_bookmarks_become_headings_and_pages_anchors():
    body = pdfs.pdf(pdfs.line(b"1 Spring"), pdfs.line(b"Low water"), bookmarks=[b"Spring", b"Neap"])
    page = to_text(body, "application/pdf", URL)
    assert page.text == "# 1 Spring\n\n# Neap\n\nLow water"
    assert page.text[page.marks.anchors["page=2"] :].startswith("# Neap")


def test_a_note_a_table_of_contents_and_a_comment_are_not_in_the_outline():
    contents = '<dl><dt><a href="#spring">Spring</a></dt></dl>'
    page = read(
        f'{contents}<div class="note"><h3>Note</h3><p>Mind</p></div><h2 id="spring">Spring</h2>'
    )
    printed = to_text(pdfs.pdf(pdfs.line(b"# a comment")), "application/pdf", URL)
    structure = Structure(page.text, page.marks)
    assert [*map(structure.title, structure.sections)] == ["Tides", "Spring"]
    assert Structure(printed.text, printed.marks).sections == []


def test_a_table_of_one_column_can_define_terms():
    rows = "".join(f"<tr><td><p>{name}(x)</p><p>What it does</p>" for name in ("a", "b", "c"))
    page = read(f"<table>{rows}</table>")
    structure = Structure(page.text, page.marks)
    [part] = structure.find("b")
    assert page.text[part.start : part.stop] == "b(x)\n\nWhat it does\n\n"
