"""How often a cut page still holds the answer, and what choosing its passages costs.

DATA_FOLDER holds questions.json.gz: by language, pages (`text`) with their `questions` (`query`,
`answer`), made of XQuAD's articles. Those questions were written from the paragraph, and their
answers lie evenly over the page, which flatters word matching against keeping the start.
"""

import argparse
import datetime
import gzip
import json
import statistics
import sys
import time
import timeit
from functools import partial
from pathlib import Path
from typing import Any

from rig import Row, print_table

from searchpool.models import SearchRequest
from searchpool.query.fit import fit
from searchpool.query.provider import Capabilities, Hit, Policy, ProviderResults
from searchpool.query.request import understand
from searchpool.query.results import clean
from searchpool.query.text import passages, shorten

TARGET_SHARES = {2000: 0.96, 600: 0.90}
TARGET_MS = 2
TARGET_GROWTH = 12
TIMED_CHARS = 20_000

Pages = list[dict[str, Any]]


def snippet(text: str, query: str, limit: int) -> str:
    """What a search returns when the vendor sends the whole page."""
    parsed = understand(SearchRequest(query=query), datetime.date.today())
    fitted = fit(parsed, Policy(), Capabilities(), provider="any", snippet_chars=limit)
    found = ProviderResults([Hit("https://example.org/", snippet=text)])
    return clean(found, fitted).sources[0].snippet or ""


def answers(language: str, pages: Pages, limit: int) -> Row:
    asked = [(page["text"], q["query"], q["answer"]) for page in pages for q in page["questions"]]
    share = statistics.mean(answer in snippet(text, query, limit) for text, query, answer in asked)
    start = statistics.mean(answer in shorten(text, limit) for text, _, answer in asked)
    name = f"Answer within {limit:,} characters ({language}, {len(asked)} questions)"
    target = TARGET_SHARES[limit]
    return Row((name, f"{share:.1%}", f"{start:.1%}", f"{target:.0%}"), share >= target)


def cpu_ms(pages: Pages, times: int) -> float:
    """The mean over every tenth question about the text, of the best of five runs."""
    text = "\n\n".join(page["text"] for page in pages)[:TIMED_CHARS] * times
    queries = [question["query"] for page in pages[:2] for question in page["questions"]][::10]
    calls = (partial(passages, text, query, 2000) for query in queries)
    return 1000 * statistics.mean(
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER")
    packed = (parser.parse_args().data / "questions.json.gz").read_bytes()
    languages = json.loads(gzip.decompress(packed)).items()
    rows = [partial(answers, *each, limit) for limit in TARGET_SHARES for each in languages]
    rows += [partial(measure, *each) for measure in (speed, growth) for each in languages]
    return print_table(("Measure", "Passages", "Cut at the start", "Target"), rows)


if __name__ == "__main__":
    sys.exit(main())
