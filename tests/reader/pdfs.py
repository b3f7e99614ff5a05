"""Small PDFs, written out object by object."""

import zlib

LATIN = b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"
# Not embedded, and mapped to Unicode only by one of Adobe's standard tables.
CHINESE = (
    b"<</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/GBK-EUC-H/DescendantFonts["
    b"<</Type/Font/Subtype/CIDFontType0/BaseFont/STSong-Light"
    b"/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 2>>>>]>>"
)
PICTURE = b"99 0 0 99 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI"
PASSWORD = b"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<%s>/U<%s>>>" % (
    b"11" * 32,
    b"22" * 32,
)


def line(text: bytes) -> bytes:
    return b"BT /F 12 Tf 20 700 Td <%s> Tj ET" % text.hex().encode()


def pdf(*pages: bytes, font: bytes = LATIN, trailer: bytes = b"", bookmarks=()) -> bytes:
    """`bookmarks` has a title for each of the first pages."""
    return packed_pdf([zlib.compress(page) for page in pages], font, trailer, bookmarks)


def bomb(mebibytes: int) -> bytes:
    """One page that unpacks to so many blanks."""
    packer = zlib.compressobj()
    first, later = (packer.compress(b" " * 2**20) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    return packed_pdf([first + later * (mebibytes - 1)], LATIN, b"")


def packed_pdf(streams: list[bytes], font: bytes, trailer: bytes, bookmarks=()) -> bytes:
    kids = b" ".join(b"%d 0 R" % (4 + 2 * number) for number in range(len(streams)))
    first = 4 + 2 * len(streams)
    outline = b"/Outlines<</First %d 0 R>>" % first if bookmarks else b""
    objects = [
        b"<</Type/Catalog/Pages 2 0 R%s>>" % outline,
        b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(streams), kids),
        b"<</Title(Tide tables)>>",
    ]
    for stream in streams:
        objects += [
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F %s>>>>"
            b"/Contents %d 0 R>>" % (font, len(objects) + 2),
            b"<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (len(stream), stream),
        ]
    for n, title in enumerate(bookmarks):
        objects += [
            b"<</Title(%s)/Dest[%d 0 R/Fit]/Next %d 0 R>>" % (title, 4 + 2 * n, first + n + 1)
        ]
    body, index = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, content in enumerate(objects, 1):
        index += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    end = b"trailer<</Size %d/Root 1 0 R/Info 3 0 R%s>>\n" % (len(objects) + 1, trailer)
    return body + index + end + b"startxref\n%d\n%%%%EOF" % len(body)
