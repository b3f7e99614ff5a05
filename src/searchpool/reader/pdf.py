"""Extracting the text of a PDF, page by page."""

from contextlib import closing

import pypdfium2
from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY, FPDF_PAGEOBJ_IMAGE

from searchpool.messages import Message
from searchpool.query.provider import PageFault, PageText
from searchpool.reader.child import DAMAGED, MAX_CHARS

# PDFium ends lines with CR LF, and marks where it joined a hyphenated word.
_MARKS = str.maketrans("", "", "\r\x00\x02\ufffe")


def read_pdf(body: bytes) -> PageText | PageFault:
    try:
        document = pypdfium2.PdfDocument(body)
    except pypdfium2.PdfiumError as error:
        locked = error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY)
        return PageFault(Message("pdf_locked")) if locked else DAMAGED
    texts, room, pictures = [], MAX_CHARS, False
    with closing(document):
        for page in document:
            with closing(page):
                if text := page.get_textpage().get_text_range().translate(_MARKS).strip():
                    texts.append(text)
                else:
                    pictures = pictures or any(page.get_objects([FPDF_PAGEOBJ_IMAGE]))
            if (room := room - len(text)) < 0:
                break
        if pictures and not texts:
            return PageFault(Message("pdf_scanned"))
        return PageText("\n\n".join(texts), document.get_metadata_value("Title").strip() or None)
