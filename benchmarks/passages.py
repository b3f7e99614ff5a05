"""How often a cut page still holds the answer, and what choosing its passages costs.

DATA_FOLDER holds real-questions.json.gz: `manuals` and `prose`, each a list of pages (`html`) with
`questions` (`query`, `answers`) that were not written from the answer's sentence. It also holds
questions.json.gz, of XQuAD's articles, whose questions were, and so flatter word matching.
Every page is served on loopback and read with `fetch`.
"""

import argparse
import gzip
import json
import os
import re
import sys
import threading
import time
import timeit
from collections.abc import Callable
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import lxml.html
from rig import Row, print_table

from searchpool import Config, SyncSearchPool
from searchpool.query.passages import passages
from searchpool.query.text import letters

TARGETS = {"manuals": (0.80, 0.62), "prose": (0.55, 0.30), "XQuAD": (0.95, 0.85)}
LIMITS = 2000, 600
TARGET_MS = 4
TARGET_GROWTH = 12
TIMED_CHARS = 20_000
MANUAL = Path("/usr/share/doc/python3.11/html/library")
MANUAL_PAGES = 30
SETTINGS = {
    "allowed_providers": ["direct"],
    "cache_store": "memory",
    "providers": {"direct": {"allowed_networks": ["127.0.0.1/32"], "proxy": "off"}},
}

Pages = list[dict[str, Any]]
Read = Callable[..., str]
"""Takes a page's text, and the arguments of `fetch`."""

HOLDS: dict[str, Callable[[str, str], object]] = {
    "manuals": lambda answer, text: re.search(rf"(?<![\w-]){re.escape(answer)}(?![\w-])", text),
    "prose": lambda answer, text: letters(answer).lower() in letters(text).lower(),
    "XQuAD": lambda answer, text: answer in text,
}


class Files(SimpleHTTPRequestHandler):
    def guess_type(self, path: Any) -> str:
        return f"text/{'html' if path.endswith('.html') else 'plain'}; charset=utf-8"

    def log_message(self, *_: Any) -> None:
        pass


def answers(read: Read, kind: str, name: str, pages: Pages, limit: int, key: str) -> Row:
    asked = [(page.get("html") or page["text"], q) for page in pages for q in page[key]]

    def holds(page: str, question: dict[str, Any], query: str | None) -> bool:
        text = read(page, query=query, max_chars=limit)
        wanted = question.get("answers") or [question["answer"]]
        return any(HOLDS[kind](answer, text) for answer in wanted)

    share = mean(holds(page, q, q["query"]) for page, q in asked)
    start = mean(holds(page, q, None) for page, q in asked)
    target = TARGETS[kind][LIMITS.index(limit)] if key == "questions" else None
    name = f"Answer within {limit:,} characters ({name}, {len(asked)} questions)"
    cells = name, f"{share:.1%}", f"{start:.1%}", f"{target:.0%}" if target else ""
    return Row(cells, target and share >= target)


def anchors(read: Read) -> Row:
    """A definition is reached if its signature and the start of its description are there."""
    files = [f for f in sorted(MANUAL.glob("*.html")) if b"py function" in f.read_bytes()]
    reached = []
    for file in (files[n * len(files) // MANUAL_PAGES] for n in range(MANUAL_PAGES)):
        page = file.read_text("utf-8")
        path = "//dl[@class='py function' or @class='py method']/dt[@id]"
        for term in lxml.html.fromstring(page).xpath(path):
            text = read(page, f"#{term.get('id')}", max_chars=2000)
            text = letters(re.sub(r"\]\(http[^)]*\)", "", text))
            described = letters(term.xpath("string(following-sibling::dd[1]/p[1])"))[:40]
            reached.append(letters(term.text_content())[:60] in text and described in text)
    name = f"Anchors that lead to their definition, in {MANUAL_PAGES} pages"
    return Row((name, f"{sum(reached)} of {len(reached)}", "", "all"), all(reached))


def cpu_ms(pages: Pages, times: int) -> float:
    """The mean over every tenth question about the text, of the best of five runs."""
    text = "\n\n".join(page["text"] for page in pages)[:TIMED_CHARS] * times
    queries = [question["query"] for page in pages[:2] for question in page["questions"]][::10]
    calls = (partial(passages, text, query, 2000) for query in queries)
    return 1000 * mean(
        min(timeit.repeat(call, timer=time.process_time, number=1, repeat=5)) for call in calls
    )


def speed(language: str, pages: Pages) -> Row:
    ms = cpu_ms(pages, 1)
    name = f"CPU time for {TIMED_CHARS:,} characters ({language})"
    return Row((name, f"{ms:.2f} ms", "", f"under {TARGET_MS} ms"), ms < TARGET_MS)


def growth(language: str, pages: Pages) -> Row:
    ratio = cpu_ms(pages, 10) / cpu_ms(pages, 1)
    name = f"Ten times that text ({language})"
    return Row((name, f"{ratio:.1f} times", "", f"at most {TARGET_GROWTH}"), ratio <= TARGET_GROWTH)


def measure(data: Path, read: Read) -> int:
    real, xquad = (
        json.loads(gzip.decompress((data / f"{name}.json.gz").read_bytes()))
        for name in ("real-questions", "questions")
    )
    sets = [(kind, kind, pages, "questions") for kind, pages in real.items()]
    sets += [("manuals", "manuals, asked in Chinese", real["manuals"], "chinese")]
    sets += [("XQuAD", f"XQuAD {name}", pages, "questions") for name, pages in xquad.items()]
    rows = [partial(answers, read, *each, limit, key) for *each, key in sets for limit in LIMITS]
    rows += [partial(anchors, read)]
    rows += [partial(timed, *each) for timed in (speed, growth) for each in xquad.items()]
    return print_table(("Measure", "Passages", "Cut at the start", "Target"), rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER")
    data = parser.parse_args().data
    with (
        TemporaryDirectory() as folder,
        ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=folder)) as site,
        patch.dict(os.environ, SEARCHPOOL_HOME=folder),
        SyncSearchPool(Config.model_validate(SETTINGS)) as pool,
    ):
        threading.Thread(target=site.serve_forever, daemon=True).start()

        def read(page: str, fragment: str = "", **fields: Any) -> str:
            file = Path(folder, f"{abs(hash(page))}.{'html' if '</' in page else 'txt'}")
            if not file.exists():
                file.write_text(page, "utf-8")
            url = f"http://127.0.0.1:{site.server_port}/{file.name}{fragment}"
            return pool.fetch(url, **fields).pages[0].content

        return measure(data, read)


if __name__ == "__main__":
    sys.exit(main())
