"""How much of a page survives its conversion to Markdown, and how much else comes with it.

    python benchmarks/conversion.py DATA_FOLDER [DOCS_FOLDER] [--all]

DATA_FOLDER holds `articles.json.gz`: a list of pages (`url`, `html`) with the `text` of their
article, from scrapinghub/article-extraction-benchmark. They are scored on four-word shingles,
without link targets. F1 is taken of the mean precision and the mean recall.

DOCS_FOLDER is Python's manual as HTML, by default that of Debian's `python3.11-doc`. Of its pages
that have code, sorted by path, 30 are taken at even steps. A `<pre>` block is whole if all its
lines arrive, in order, inside one fenced block. Exits with 1 if a target is missed.
"""

import argparse
import asyncio
import gzip
import json
import re
import sys
from collections import Counter
from pathlib import Path
from statistics import mean

import lxml.html
from rig import Row, print_table

from searchpool.query.provider import PageText
from searchpool.reader.converter import Converter

TARGET_F1 = 0.95
TARGET_WHOLE = 0.99
MANUAL = "/usr/share/doc/python3.11/html"
MANUAL_PAGES = 30
HTML = "text/html; charset=utf-8"

LINK_TARGET = re.compile(r"\]\((<[^>]*>|[^)\s]*)\)")
FENCED = re.compile(r"(`{3,})[^`\n]*\n(.*?)\n[ >]*\1$", re.DOTALL | re.MULTILINE)


def convert(pages: list[tuple[str, bytes]]) -> list[str]:
    """The text of each, which is empty if the page failed."""

    async def everything() -> list[str]:
        converter = Converter()
        try:
            results = await asyncio.gather(
                *(converter.convert(body, HTML, url, 60) for url, body in pages)
            )
        finally:
            await converter.close()
        return [result.text if isinstance(result, PageText) else "" for result in results]

    return asyncio.run(everything())


def shingles(text: str) -> Counter[tuple[str, ...]]:
    words = re.findall(r"\w+", LINK_TARGET.sub("]", text))
    return Counter(tuple(words[at : at + 4]) for at in range(len(words) - 3))


def articles(folder: Path) -> Row:
    pages = json.loads(gzip.decompress((folder / "articles.json.gz").read_bytes()))
    texts = convert([(page["url"], page["html"].encode()) for page in pages])
    pairs = [(shingles(t), shingles(page["text"])) for t, page in zip(texts, pages, strict=True)]
    precision = mean((got & wanted).total() / max(got.total(), 1) for got, wanted in pairs)
    recall = mean((got & wanted).total() / wanted.total() for got, wanted in pairs)
    f1 = 2 * precision * recall / (precision + recall)
    measured = f"{f1:.3f} (precision {precision:.3f}, recall {recall:.3f})"
    return Row((f"F1 on {len(pages)} articles", f"at least {TARGET_F1}", measured), f1 >= TARGET_F1)


def is_whole(code: str, fenced: list[str]) -> bool:
    wanted = [line.strip() for line in code.splitlines() if line.strip()]
    for block in fenced:
        lines = iter(block.splitlines())
        # The lines of a block in a list or a quotation have a prefix.
        if all(any(line.rstrip().endswith(want) for line in lines) for want in wanted):
            return True
    return False


def manual(folder: Path, *, every_page: bool) -> Row:
    files = [file for file in sorted(folder.rglob("*.html")) if b"<pre" in file.read_bytes()]
    if not files:
        return Row(("Code blocks whole", f"at least {TARGET_WHOLE:.0%}", "no manual found"), None)
    if not every_page:
        files = sorted({files[n * len(files) // MANUAL_PAGES] for n in range(MANUAL_PAGES)})
    pages = [(f"https://docs.example/{file.name}", file.read_bytes()) for file in files]
    whole = []
    for (_, body), text in zip(pages, convert(pages), strict=True):
        fenced = [match[2] for match in FENCED.finditer(text)]
        blocks = lxml.html.fromstring(body.decode()).iter("pre")
        whole += [is_whole(block.text_content(), fenced) for block in blocks]
    name = f"Code blocks whole, on {len(pages)} pages of the manual"
    measured = f"{mean(whole):.1%} ({sum(whole)} of {len(whole)})"
    return Row((name, f"at least {TARGET_WHOLE:.0%}", measured), mean(whole) >= TARGET_WHOLE)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER")
    parser.add_argument(
        "docs",
        type=Path,
        nargs="?",
        default=MANUAL,
        metavar="DOCS_FOLDER",
    )
    parser.add_argument("--all", action="store_true", help="every page of the manual that has code")
    given = parser.parse_args()
    rows = [lambda: articles(given.data), lambda: manual(given.docs, every_page=given.all)]
    return print_table(("Measure", "Target", "Measured"), rows)


if __name__ == "__main__":
    sys.exit(main())
