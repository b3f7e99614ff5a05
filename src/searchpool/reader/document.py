"""Telling whether a body is HTML, a PDF or plain text, and converting it to text.

Only the converter's child process calls `to_text`, so the libraries for that are imported late.
"""

import re
from contextlib import suppress
from typing import Literal
from urllib.parse import urlsplit

from searchpool.messages import Message
from searchpool.query.provider import Marks, PageFault, PageText

MAX_CHARS = 4_000_000
MEMORY_MEBIBYTES = 1024

TOO_COMPLEX = PageFault(Message("page_too_complex", mebibytes=MEMORY_MEBIBYTES))
DAMAGED = PageFault(Message("page_damaged"))
_EMPTY = PageFault(Message("page_empty"))

_HTML = ("text/html", "application/xhtml+xml")
_TEXT = re.compile(
    r"text/.*|application/(.*\+|x-)?(json[l5]?|ndjson|xml|yaml|toml|csv|markdown|sql|graphql"
    r"|(java|ecma|type)script|sh|shellscript|python|perl|ruby|(httpd-)?php|(la)?tex)"
)
# Servers send these types when they do not know, or want the browser to save the file.
_UNKNOWN = re.compile(r"|.*/(x-)?(octet-stream|(force-|ms)?download|unknown|binary)")
# Some vendors can read these types, so refusing one here is not final.
_OFFICE = re.compile(r"application/(msword|rtf|epub|vnd\.(ms-[ewp]|openxml|oasis)).*")
_STARTS_AS_HTML = re.compile(
    rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|!--|(html|head|body|meta|title|script"
    rb"|div|h1|p)[\s>])",
    re.IGNORECASE,
)
_MAX_STRAY_CONTROLS = 32
_BINARY = "application/octet-stream"
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_PROSE_FILE = re.compile(r"(\.(mdx?|markdown|txt|rst)|/[^./]*)$", re.IGNORECASE)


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
    from w3lib.encoding import html_to_unicode, http_content_type_encoding

    from searchpool.reader.html import read_html

    kind = _kind_of(body, content_type)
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
        title = re.match(r"---\r?\n(?:.+\n){0,30}?title: *(.+)|\s*# (.+)", text)
        return PageText(text, title and (title[1] or title[2]).strip("\"' \r"))
    return PageText(text, marks=Marks(is_source=True))


def unreadable_type(content_type: str) -> PageFault | None:
    """The fault, if the header alone shows that the body is not worth downloading."""
    media = _media_type(content_type)
    readable = media in _HTML or media.endswith("pdf") or _TEXT.fullmatch(media)
    return None if readable or _UNKNOWN.fullmatch(media) else _fault(media)


def _kind_of(body: bytes, content_type: str) -> Literal["html", "pdf", "text"] | PageFault:
    if fault := unreadable_type(content_type):
        return fault
    media, start = _media_type(content_type), body[:1024]
    if start.lstrip().startswith(b"%PDF-"):
        return "pdf"
    wide = start.startswith(_UTF16_MARKS) or "utf-16" in content_type.lower()
    controls = 0 if wide else len(re.findall(rb"[\x00-\x07\x0e-\x19\x1c-\x1f]", start))
    if controls > _MAX_STRAY_CONTROLS and not (media.endswith("pdf") or b"%PDF-" in start):
        return _fault(_BINARY)  # The body is binary, whatever the header says.
    if media in _HTML:
        return "html"
    if _TEXT.fullmatch(media):
        return "text"
    # This applies even if the header says PDF, since a login page or a bot wall often replaces one.
    if _STARTS_AS_HTML.match(start):
        return "html"
    if media.endswith("pdf") or b"%PDF-" in start:
        return "pdf"
    return _fault(_BINARY) if controls else "text"


def _media_type(content_type: str) -> str:
    match = re.match(r"\s*([a-z0-9.+-]{1,40}/[a-z0-9.+_-]{1,100})", content_type.lower())
    return match[1] if match else ""


def _fault(media: str) -> PageFault:
    return PageFault(Message("page_type", type=media), final=not _OFFICE.fullmatch(media))
