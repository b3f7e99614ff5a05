"""Converting a downloaded body (HTML, PDF or plain text) to text, in the child process."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from w3lib.encoding import html_to_unicode, http_content_type_encoding

from searchpool.messages import Message
from searchpool.query.provider import Marks, PageFault, PageText
from searchpool.reader.child import DAMAGED, TOO_COMPLEX
from searchpool.reader.html import read_html
from searchpool.reader.media import kind_of

_EMPTY = PageFault(Message("page_empty"))
_PROSE_FILE = re.compile(r"(\.(mdx?|markdown|txt|rst)|/[^./]*)$", re.IGNORECASE)
_TITLE = re.compile(r"---\r?\n(?:.+\n){0,30}?title: *(.+)|\s*# (.+)")


def to_text(body: bytes, content_type: str, url: str) -> PageText | PageFault:
    try:
        page = _read(body, content_type, url) if body else _EMPTY
    except MemoryError:
        return TOO_COMPLEX
    except Exception:
        return DAMAGED
    is_empty = isinstance(page, PageText) and not (page.text.strip() or page.moved_to)
    return _EMPTY if is_empty else page


def _read(body: bytes, content_type: str, url: str) -> PageText | PageFault:
    kind = kind_of(body, content_type)
    if isinstance(kind, PageFault):
        return kind
    if kind == "pdf":
        from searchpool.reader.pdf import read_pdf

        return read_pdf(body)
    if kind == "text" and not http_content_type_encoding(content_type):
        # Try UTF-8 first, since a <meta charset> in plain text is only a quotation.
        with suppress(UnicodeDecodeError):
            return _plain_text(body.decode("utf-8-sig"), content_type, url)
    _, text = html_to_unicode(content_type, body, url=url)
    return read_html(text, url) if kind == "html" else _plain_text(text, content_type, url)


def _plain_text(text: str, content_type: str, url: str) -> PageText:
    if "markdown" in content_type or _PROSE_FILE.search(urlsplit(url).path):
        title = _TITLE.match(text)
        return PageText(text, title and (title[1] or title[2]).strip("\"' \r"))
    return PageText(text, marks=Marks(is_source=True))
