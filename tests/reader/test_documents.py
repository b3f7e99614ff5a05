"""Bodies of each kind and charset, as text or as the reason why they have none."""

import json

import pytest

from searchpool.query.provider import PageText
from searchpool.reader.converter import decode, encode
from searchpool.reader.document import MAX_CHARS, to_text, unreadable_type
from tests.reader.pdfs import CHINESE, PASSWORD, PICTURE, line, pdf

URL = "https://site.example/page"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4
SAMPLES = [
    ("gb2312", "gbk", "朱镕基"),  # Pages that say GB2312 use characters that only GBK has.
    ("GBK", "gbk", "模式"),  # These bytes are valid UTF-8 too.
    ("gb18030", "gb18030", "𠮷野家"),
    ("big5", "big5", "臺灣潮汐"),
    ("Shift_JIS", "cp932", "①満潮です"),
    ("euc-kr", "euc-kr", "밀물"),
    ("koi8-r", "koi8-r", "прилив"),
    ("iso-8859-1", "cp1252", "“marée”"),
]


@pytest.mark.parametrize(("label", "codec", "text"), SAMPLES)
@pytest.mark.parametrize(
    ("header", "start"),
    [
        ("text/html; charset={}", "<meta charset=utf-8><p>"),
        ("text/html", "<meta charset='{}'><p>"),
        ("text/html", "<meta http-equiv=Content-Type content='text/html; charset={}'><p>"),
        ("application/xhtml+xml", '<?xml version="1.0" encoding="{}"?><p>'),
        ('text/plain; charset="{}"', ""),
    ],
)
def test_a_declared_charset_is_used(label, codec, text, header, start):
    body = (start.format(label) + text).encode(codec)
    assert to_text(body, header.format(label), URL).text == text


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_outranks_the_header(codec):
    body = "\ufeff<p>潮汐 rise and fall twice in each lunar day".encode(codec)
    page = to_text(body, "text/html; charset=gbk", URL)
    assert page.text == "潮汐 rise and fall twice in each lunar day"


@pytest.mark.parametrize("codec", ["utf-8", "gbk"])
@pytest.mark.parametrize("media", ["text/html", "text/plain"])
def test_an_undeclared_charset_is_guessed(codec, media):
    text = "潮汐是海水在月球和太阳引力作用下产生的周期性涨落现象。"
    assert to_text(text.encode(codec), media, URL).text == text


@pytest.mark.parametrize(
    ("media", "text"),
    [
        ("text/plain", "<b>one</b>\n\n\n    *two*\n"),
        ("text/markdown", '# 编码\n\nWrite `<meta charset="gbk">`.\n'),
        ("application/json", json.dumps({"页": "<meta charset=gbk>"}, ensure_ascii=False)),
        ("application/ld+json", '{"a":   1}'),
        ("application/octet-stream", "# Notes\n"),
    ],
)
def test_text_arrives_as_it_is(media, text):
    assert to_text(text.encode(), media, URL).text == text


@pytest.mark.parametrize("media", ["application/pdf", "application/octet-stream", "text/html", ""])
def test_a_pdf_gives_its_pages_and_title(media):
    body = pdf(line(b"High water"), b"", line(b"Low water"))
    assert to_text(body, media, URL) == PageText("High water\n\nLow water", "Tide tables")


def test_a_chinese_pdf_needs_no_embedded_font():
    body = pdf(line("潮汐表".encode("gbk")), font=CHINESE)
    assert to_text(body, "application/pdf", URL).text == "潮汐表"


@pytest.mark.parametrize(
    ("body", "media", "code"),
    [
        (pdf(PICTURE), "application/pdf", "pdf_scanned"),
        (pdf(line(b"Secret"), trailer=PASSWORD), "application/pdf", "pdf_locked"),
        (pdf(line(b"Cut short"))[:90], "application/pdf", "page_damaged"),
        (b"<html><title>Just a moment...</title>", "application/pdf", "page_bot_wall"),
        (PNG, "image/png", "page_type"),
        (PNG, "text/html", "page_type"),
        (PNG, "text/plain", "page_type"),
        (PNG[:12] + b"\0", "", "page_type"),
        (b"", "text/html", "page_empty"),
        (b" \n", "text/plain", "page_empty"),
        (b"<p>Seen</p>" + b"<div>" * 3000 + b"Lost", "text/html", "page_too_complex"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_body_without_text_says_why(body, media, code):
    assert to_text(body, media, URL).reason.code == code


def test_the_header_alone_refuses_a_type_and_leaves_office_files_to_other_readers():
    video = unreadable_type("Video/MP4; codecs=avc1")
    assert "video/mp4" in video.reason
    assert video.final
    assert not unreadable_type("application/msword").final


def test_a_text_is_cut_so_that_it_fits_a_frame():
    page = PageText("a" * (MAX_CHARS + 1))
    assert decode(encode(page)) == PageText("a" * MAX_CHARS, unread="unread_length")
