"""Telling whether a body is HTML, a PDF or plain text, from its header and its first bytes."""

import re
from typing import Literal

from searchpool.messages import Message
from searchpool.query.provider import PageFault

Kind = Literal["html", "pdf", "text"]

_MEDIA_TYPE = re.compile(r"\s*([a-z0-9.+-]{1,40}/[a-z0-9.+_-]{1,100})")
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
_CONTROL_BYTE = re.compile(rb"[\x00-\x07\x0e-\x19\x1c-\x1f]")
_MAX_STRAY_CONTROLS = 32
_BINARY = "application/octet-stream"
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")


def unreadable_type(content_type: str) -> PageFault | None:
    """The fault, if the header alone shows that the body is not worth downloading."""
    media = _media_type(content_type)
    if media in _HTML or media.endswith("pdf") or _TEXT.fullmatch(media):
        return None
    return None if _UNKNOWN.fullmatch(media) else _fault(media)


def kind_of(body: bytes, content_type: str) -> Kind | PageFault:
    if fault := unreadable_type(content_type):
        return fault
    media, start = _media_type(content_type), body[:1024]
    if start.lstrip().startswith(b"%PDF-"):
        return "pdf"
    wide = start.startswith(_UTF16_MARKS) or "utf-16" in content_type.lower()
    controls = 0 if wide else len(_CONTROL_BYTE.findall(start))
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
    match = _MEDIA_TYPE.match(content_type.lower())
    return match[1] if match else ""


def _fault(media: str) -> PageFault:
    return PageFault(Message("page_type", type=media), final=not _OFFICE.fullmatch(media))
