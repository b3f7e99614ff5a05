"""Converting a downloaded body (HTML, PDF or plain text) to text, in the child process."""

from contextlib import suppress

from w3lib.encoding import html_to_unicode, http_content_type_encoding

from searchpool.messages import Message
from searchpool.query.provider import PageFault, PageText
from searchpool.reader.child import DAMAGED, TOO_COMPLEX
from searchpool.reader.html import read_html
from searchpool.reader.media import kind_of

_EMPTY = PageFault(Message("page_empty"))


def to_text(body: bytes, content_type: str, url: str) -> PageText | PageFault:
    try:
        page = _read(body, content_type, url) if body else _EMPTY
    except MemoryError:
        return TOO_COMPLEX
    except Exception:
        return DAMAGED
    return _EMPTY if isinstance(page, PageText) and not page.text.strip() else page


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
            return PageText(body.decode("utf-8-sig"))
    _, text = html_to_unicode(content_type, body, url=url)
    return read_html(text, url) if kind == "html" else PageText(text)
