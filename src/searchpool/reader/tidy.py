"""Tidying an HTML tree before it is converted: links, code listings and tables."""

import re
from collections.abc import Iterable
from itertools import islice, takewhile
from urllib.parse import unquote, urljoin

from lxml.etree import SubElement
from lxml.html import HtmlElement

from searchpool.query.text import letters

HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")

# Links
PLACE = "data-place"
"""The attribute in which a link within the page keeps the anchor that it led to."""
_PERMALINK_MARKS = "¶§#🔗⚓\ufe0f\u200b\xa0 \t\r\n"
_SCHEMES = ("http:", "https:", "ftp:", "mailto:")
_MAX_URL_CHARS = 4000

# Code listings
_NUMBERING = re.compile(
    r"line-?(nos?|numbers?)(div|-rows|-wrapper)?|lnt?|gutter|rouge-gutter|pre-numbering"
    r"|hljs-ln-numbers|code-snippet__line-index|react-syntax-highlighter-line-number",
    re.IGNORECASE,
)
_LINE_CLASSES = {"line", "code-line", "token-line"}
_LINE_TAGS = ("div", "p", "li", "tr")
_LANGUAGE = re.compile(
    r"(?:^|\s)(?:lang(?:uage)?-|highlight-(?:source-|text-)?|brush:\s*|sourceCode |hljs (?!lang)"
    r"|(?=rust\b))([\w+#-]{1,30})"
)
_LANGUAGE_LABELS = ".//span[@class='lang'][following-sibling::pre]"
_WITHOUT_PRE = (
    ".//code[br][not(ancestor::pre or ancestor::table or ancestor::p)]"
    " | .//div[@class='fragment'][div[@class='line']]"  # Doxygen
)
_NO_LANGUAGE = ("default", "none", "nohighlight", "undefined")
_WRAPPERS = 5
"""How many ancestors of a code block are searched for its language."""

# Tables
_PLAUSIBLE_SPAN = re.compile(r"[1-9][0-9]?")
_TERM_SIZE = 200
_MAX_PADDING = 20
"""Markdown pads every row to the widest. A table may grow to this many cells for each real one."""


def size(element: HtmlElement) -> int:
    """The amount of text, in bytes of letters, so that a Chinese character counts as three."""
    return len(letters(element.text_content()).encode())


def classes(element: HtmlElement) -> list[str]:
    return element.get("class", "").split()


def holds(element: HtmlElement, *tags: str) -> bool:
    return next(element.iterdescendants(*tags), None) is not None


def drop(elements: Iterable[HtmlElement]) -> None:
    """Remove each element with its content, but not the text that follows it."""
    for element in list(elements):
        if element.getparent() is not None:
            element.drop_tree()


def replace(element: HtmlElement, tag: str, text: str) -> None:
    """Keep only the element's place and its anchor."""
    anchor = element.get("id")
    element.clear(keep_tail=True)
    element.tag, element.text = tag, text
    if anchor:
        element.set("id", anchor)


def resolve_links(body: HtmlElement, base: str, url: str) -> None:
    """Make links absolute. One that leads within the page loses its address, and keeps its text."""
    for link in list(body.iter("a")):
        href, text = link.get("href", "").strip(), link.text_content().strip()
        anchor = link.get("id") or link.get("name")
        link.attrib.clear()
        if anchor:
            link.set("id", anchor)
        target = absolute(href, base) if href and text else None
        page, _, place = (target or "").partition("#")
        if "#" in href and not text.strip(_PERMALINK_MARKS):
            replace(link, "span", "")
        elif not target:
            link.tag = "span"
        elif (page == url or href[0] == "#") and place[:1] not in ("/", "!"):
            link.tag = "span"
            link.set(PLACE, unquote(place))
        elif holds(link, "pre", "table", *HEADINGS):
            _link_heading(link, target)
        else:
            link.set("href", target)


def absolute(href: str, base: str) -> str | None:
    """The absolute URL, or None for `data:`, `javascript:` and others that cannot be followed."""
    try:
        url = urljoin(base, href)
    except ValueError:
        return None
    return url if url.lower().startswith(_SCHEMES) and len(url) <= _MAX_URL_CHARS else None


def _link_heading(card: HtmlElement, target: str) -> None:
    """A link in Markdown cannot hold blocks, so it moves into the heading among them."""
    card.tag = "div"
    if (heading := next(card.iter(*HEADINGS), None)) is not None:
        link = card.makeelement("a", {"href": target})
        link.text, heading.text = heading.text, None
        link.extend(list(heading))
        heading.append(link)


def simplify_listings(body: HtmlElement) -> None:
    drop(filter(_is_numbering, body.xpath(".//*[@class]")))
    drop(body.xpath(_LANGUAGE_LABELS))
    for block in body.xpath(_WITHOUT_PRE):
        block.tag = "pre"
    # Node's manual puts two versions of an example in one block, and shows one at a time.
    for block in body.xpath(".//pre[input][count(code) > 1]"):
        block.tag = "div"
        for version in block.iterchildren("code"):
            version.tag = "pre"
    for block in body.xpath(".//pre[not(ancestor::pre)]"):
        language, text = _language(block), _text(block)
        replace(block, "pre" if text.strip() else "div", "")
        SubElement(block, "code", {"class": f"language-{language}"} if language else {}).text = text


def _is_numbering(element: HtmlElement) -> bool:
    # Prism puts "line-numbers" on the code itself, so the class is not enough.
    return (
        any(map(_NUMBERING.fullmatch, classes(element)))
        and not element.text_content().strip("0123456789 \t\r\n\xa0")
        and element.tag not in ("pre", "code")
    )


def _language(block: HtmlElement) -> str | None:
    for element in *block.findall("code")[:1], block, *islice(block.iterancestors(), _WRAPPERS):
        if element.tag in ("body", "main", "article", "section") or element.xpath("p"):
            break
        name = element.get("data-language") or element.get("data-lang")
        if match := _LANGUAGE.search(f"lang-{name}" if name else element.get("class", "")):
            return None if match[1] in _NO_LANGUAGE else match[1].lower()
    return None


def _text(block: HtmlElement) -> str:
    drop(block.xpath(".//div[@class='ttc']"))  # Doxygen's tooltips
    for line_break in block.iter("br"):
        line_break.text = "\n"
    # Some highlighters give each line an element, and leave the line breaks to the style sheet.
    for line in filter(_is_line, block.iterdescendants()):
        ended = line.text_content().endswith("\n") or "\n" in (line.tail or "")
        if not ended and not holds(line, *_LINE_TAGS):
            line.tail = "\n" + (line.tail or "")
    return block.text_content().replace("\xa0", " ").strip("\r\n").rstrip()


def _is_line(element: HtmlElement) -> bool:
    following = element.getnext()
    if following is not None and following.tag == "br":
        return False
    if element.tag == "code":  # WeChat
        return following is not None and following.tag == "code" and not element.tail
    return element.tag in _LINE_TAGS or bool(_LINE_CLASSES.intersection(classes(element)))


def simplify_tables(body: HtmlElement) -> None:
    for table in list(body.iter("table")):
        rows = {row: list(row.iterchildren("td", "th")) for row in table.xpath("tr | */tr")}
        cells = [cell for row in rows.values() for cell in row]
        for cell in cells:
            for name in "colspan", "rowspan":
                if not _PLAUSIBLE_SPAN.fullmatch(cell.get(name, "1")):
                    del cell.attrib[name]
        if _holds_data(table, list(rows.values())):
            # Without a header, the converter mistakes a table with links for a menu.
            for cell in next(iter(rows.values())):
                cell.tag = "th"
        else:
            for cell in cells if len(cells) == len(rows) > 2 else ():
                _mark_term(cell)
            for part in table, *table.iterchildren("thead", "tbody", "tfoot"), *rows, *cells:
                part.tag = "div"


def _mark_term(cell: HtmlElement) -> None:
    """In a table of one column, a cell's first paragraphs may name what the others describe."""
    parts = list(cell)
    if cell.tag == "td" and len(parts) > 1 and parts[0].tag == "p" and size(parts[0]) < _TERM_SIZE:
        look, entry = parts[0].get("class"), SubElement(cell, "dl")
        names = [*takewhile(lambda part: look and part.get("class") == look, parts[:-1])]
        for name in names or parts[:1]:
            name.tag = "dt"
            entry.append(name)
        described = parts[len(entry) :]
        SubElement(entry, "dd").extend(described)


def _holds_data(table: HtmlElement, rows: list[list[HtmlElement]]) -> bool:
    cells = sum(map(len, rows))
    widest = max((sum(int(cell.get("colspan", 1)) for cell in row) for row in rows), default=0)
    return (
        1 < len(rows) < cells
        and widest * len(rows) <= _MAX_PADDING * cells
        and table.get("role") != "presentation"
        # A cell in Markdown is one line, so it cannot hold these.
        and not holds(table, "pre", "table", *HEADINGS[:3])
    )
