"""Extracting the text of a PDF, page by page, with its bookmarks as headings."""

from collections import defaultdict
from contextlib import closing

import pypdfium2
from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY, FPDF_PAGEOBJ_IMAGE

from searchpool.messages import Message
from searchpool.query.provider import Marks, PageFault, PageText
from searchpool.query.text import letters, printable
from searchpool.reader.document import DAMAGED, MAX_CHARS

# PDFium ends lines with CR LF, and marks where it joined a hyphenated word.
_MARKS = str.maketrans("", "", "\r\x00\x02\ufffe")
_STAMP_CHARS = 30


def read_pdf(body: bytes) -> PageText | PageFault:
    try:
        document = pypdfium2.PdfDocument(body)
    except pypdfium2.PdfiumError as error:
        locked = error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY)
        return PageFault(Message("pdf_locked")) if locked else DAMAGED
    with closing(document):
        bookmarks = _bookmarks(document)
        texts, anchors, length, has_scans = list[str](), dict[str, int](), 0, False
        for index, page in enumerate(document):
            with closing(page):
                text = printable(page.get_textpage().get_text_range().translate(_MARKS)).strip()
                has_scans = has_scans or _is_scan(page, text)
            anchors[f"page={index + 1}"] = length
            if text:
                texts.append(_with_headings(text, bookmarks[index]))
                length += len(texts[-1]) + 2
            if length > MAX_CHARS:
                break
        if has_scans and not texts:
            return PageFault(Message("pdf_scanned"))
        title = document.get_metadata_value("Title").strip() or None
    unread = "unread_scans" if has_scans else None
    return PageText("\n\n".join(texts), title, marks=Marks(anchors), unread=unread)


def _is_scan(page: pypdfium2.PdfPage, text: str) -> bool:
    """A picture of the page, with no more text than a stamp or a page number."""
    if len(text) > _STAMP_CHARS:
        return False
    boxes = [picture.get_bounds() for picture in page.get_objects([FPDF_PAGEOBJ_IMAGE])]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(boxes) and (not text or covered > page.get_width() * page.get_height() / 2)


def _bookmarks(document: pypdfium2.PdfDocument) -> defaultdict[int | None, list[tuple[int, str]]]:
    """By page, the level and the title of each bookmark."""
    by_page: defaultdict[int | None, list[tuple[int, str]]] = defaultdict(list)
    for bookmark in document.get_toc():
        title = " ".join(printable(bookmark.get_title()).split())
        if title and (place := bookmark.get_dest()):
            by_page[place.get_index()].append((min(bookmark.level + 1, 6), title))
    return by_page


def _with_headings(text: str, bookmarks: list[tuple[int, str]]) -> str:
    """Make a heading of the line with each bookmark's title. Without such a line, add one."""
    # A space keeps a line of the page's own, such as a comment in code, from being a heading.
    lines, at = text.replace("\n#", "\n #").split("\n"), 0
    lines[0] = " " * text.startswith("#") + lines[0]
    for level, title in bookmarks:
        wanted = _unnumbered(title)
        found = next((n for n in range(at, len(lines)) if _unnumbered(lines[n]) == wanted), None)
        if found is None:
            lines.insert(found := at, title)
        lines[found], at = f"\n{'#' * level} {lines[found].strip()}\n", found + 1
    return "\n".join(lines).strip("\n")


def _unnumbered(title: str) -> str:
    return letters(title).casefold().lstrip("0123456789") or title
