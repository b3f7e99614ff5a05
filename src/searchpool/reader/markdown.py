"""Writing a tidied HTML tree as Markdown, and finding its anchors and terms in the result.

The converter does not say where an element's text lands. So a numbered marker is put into that
text beforehand, and is taken out of the Markdown again. Markers are made of Unicode's
noncharacters, which are kept for such uses and which `html` removes from every page.
"""

import re
from collections.abc import Iterator

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
from lxml.etree import iterwalk, strip_tags
from lxml.html import HtmlElement, tostring

from searchpool.query.provider import Marks
from searchpool.query.text import printable
from searchpool.reader.tidy import HEADINGS, PLACE, classes, drop, size

MAX_DEPTH = 900

_OPTIONS = ConversionOptions(
    extract_metadata=False,
    compact_tables=True,
    autolinks=False,
    bullets="-",
    sup_symbol="^",
    sub_symbol="~",
    max_depth=MAX_DEPTH + 10,
    preprocessing=PreprocessingOptions(enabled=False),
)
_KEPT_ATTRIBUTES = {"href", "colspan", "rowspan", "start"}
_NOTE_BOXES = {"note", "tip", "warning", "caution", "important", "admonition", "callout", "alert"}
_MARKER = re.compile("\ufdd0([0-9]+)\ufdd1")
_MOST_ANCHORS = 50_000
_LONGEST_ANCHOR = 200


def to_markdown(content: HtmlElement) -> tuple[str, Marks]:
    for signature in content.iter("dt"):
        strip_tags(signature, "em", "i")  # Markdown's asterisks would mix with those of `*args`.
    # The title of a note or a warning would otherwise head all that follows the box.
    for title in content.iter(*HEADINGS[1:]):
        if (box := title.getparent()) is not None and _NOTE_BOXES.intersection(classes(box)):
            title.tag = "p"
    markers = _Markers(content)
    drop(e for e in content.iter("li", "a", *HEADINGS) if not e.text_content().strip())
    for element in content.iter():
        # Given other attributes, the converter would hide or decorate elements by its own rules.
        if element.tag != "code":
            for name in set(element.attrib) - _KEPT_ATTRIBUTES:
                del element.attrib[name]
    html = tostring(content, encoding="unicode", with_tail=False)
    # The text is made printable here, since any later change would move the marks.
    return markers.take_out(printable(convert(html, _OPTIONS).content or "").strip())


class _Markers:
    """Marks the first text of each element that has an id, and of each term and what follows it."""

    def __init__(self, content: HtmlElement) -> None:
        self._terms = list(_terms(content))
        self._ids: dict[str, HtmlElement] = {}
        for element in content.xpath("descendant-or-self::*[@id]")[:_MOST_ANCHORS]:
            head = next(element.iterancestors("dt", *HEADINGS), element)
            # GitHub puts this before the ids in a README, and its links leave it out.
            name = element.get("id").removeprefix("user-content-")[:_LONGEST_ANCHOR]
            self._ids.setdefault(name, head)
        wanted = {("start", element) for element in self._ids.values()}
        for first, last, definition in self._terms:
            wanted |= {("start", first), ("end", last), ("end", definition)}

        self._numbers: dict[tuple[str, HtmlElement], int] = {}
        number, is_due = 0, False
        for event, element in iterwalk(content, events=("start", "end")):
            if (event, element) in wanted:
                self._numbers[event, element], is_due = number, True
            field = "text" if event == "start" else "tail"
            if is_due and (text := getattr(element, field) or "").strip():
                at = len(text) - len(text.lstrip())
                setattr(element, field, f"{text[:at]}\ufdd0{number}\ufdd1{text[at:]}")
                number, is_due = number + 1, False

    def take_out(self, marked: str) -> tuple[str, Marks]:
        parts = _MARKER.split(marked)
        starts, length, line_start = dict[int, int](), 0, 0
        for before, number in zip(parts[::2], parts[1::2], strict=False):
            line_start = length + before.rfind("\n") + 1 if "\n" in before else line_start
            length += len(before)
            starts.setdefault(int(number), line_start)
        text = "".join(parts[::2])

        def line(event: str, element: HtmlElement) -> int:
            """Where the line starts that has the next text after this point."""
            start = starts.get(self._numbers[event, element], len(text))
            # A code block starts with its fence, one line before its text.
            above = text.rfind("\n", 0, max(start - 1, 0)) + 1
            opens = start > above and text[above : above + 40].lstrip().startswith("```")
            return above if opens else start

        anchors = {name: line("start", element) for name, element in self._ids.items()}
        terms = [(line("start", a), line("end", b), line("end", c)) for a, b, c in self._terms]
        return text, Marks(anchors, sorted(term for term in terms if term[0] < term[1]))


def _terms(content: HtmlElement) -> Iterator[tuple[HtmlElement, HtmlElement, HtmlElement]]:
    """Each term's first and last name, and the last element of its definition."""
    for entries in content.xpath(".//dl[not(ancestor::table)] | .//dl/div[not(ancestor::table)]"):
        names: list[HtmlElement] = []
        last = None
        for child in entries.iterchildren("dt", "dd"):
            if child.tag == "dt" and last is not None:
                yield names[0], names[-1], last
                names, last = [], None
            if child.text_content().strip():
                if child.tag == "dd":
                    last = child if names else None
                elif not _is_in_contents(child):
                    names.append(child)
        if names:
            yield names[0], names[-1], names[-1] if last is None else last


def _is_in_contents(name: HtmlElement) -> bool:
    """An entry in a table of contents is only a link within the page, and has no anchor itself."""
    links = name.xpath(f".//*[@{PLACE}]")
    return sum(map(size, links)) == size(name) > 0 and not name.xpath("descendant-or-self::*/@id")
