"""Work grows in step with the input, even for input made of one awkward piece over and over.

Each case is compared with itself at a sixteenth of the size, by a count of the machine code that
it executes, so neither the machine's speed nor its load decides the outcome.
"""

import contextlib
import itertools
import random
import re
from functools import partial

import pytest

from searchpool.models import MAX_QUERY_CHARS
from searchpool.providers.base import Reader
from searchpool.query.dates import iso_date
from searchpool.query.intent import read_intent
from searchpool.query.passages import passages
from searchpool.query.urls import MAX_URL_CHARS, ascii_host, locate, normalize_domain, read_sites
from tests.parsers import pieces
from tests.parsers.pipeline import (
    EVERY_PROVIDER,
    FORMATS,
    TODAY,
    answer,
    extract,
    read_page,
    search,
)
from tests.providers.harness import reply
from tests.support.blocks import BlockCounter

SCALE = 16
# Linear work grows 16 times and quadratic work 256 times. The rest is room for a step of fixed
# cost that only the large input happens to take.
MOST_GROWTH = 24
SHAPES = 60
ROOM_FOR_ENDS = 100

PASSAGES = [*"a .\n|`潮。", "tide ", "A. ", "```\n", "~~~! ", "|-", " … ", "\u0301\u0316"]

TAVILY, KEYLESS_EXA = EVERY_PROVIDER["tavily"], EVERY_PROVIDER["exa-anonymous"]


@pytest.fixture(scope="module")
def counter():
    with contextlib.closing(BlockCounter()) as counter:
        yield counter


def too_steep(counter, cases, size):
    """Of the named cases, each `(work, make)`, those that grow too much, and by how many times.

    Warming up the large inputs would double the time, so only a case that is steep without gets it.
    """
    steep = steep_cases(counter, cases, size, warm_up_step=2)
    return steep_cases(counter, {name: cases[name] for name in steep}, size, warm_up_step=1)


def steep_cases(counter, cases, size, warm_up_step):
    calls = [(work, make(n)) for work, make in cases.values() for n in (size // SCALE, size)]
    counts = counter.count(calls, warm_up=calls[::warm_up_step])
    return {
        name: round(large / small)
        for name, small, large in zip(cases, counts[::2], counts[1::2], strict=True)
        if large >= MOST_GROWTH * small
    }


def repeating(start, unit, end):
    return lambda size: start + unit * (size // len(unit)) + end


def shapes(grammar):
    """Each piece by itself, then a seeded choice of short runs between other pieces."""
    draw = random.Random(0)
    yield from (("", piece, "") for piece in grammar)
    for _ in range(SHAPES):
        yield tuple("".join(draw.choices(grammar, k=draw.randint(1, 3))) for _ in range(3))


def domain(entry):
    with contextlib.suppress(ValueError):
        normalize_domain(entry)


def asked(format, **fields):
    return search(format, {"query": "tides"} | fields, {"tavily": TAVILY})


def vendors_text(text):
    result = dict.fromkeys(("title", "content", "raw_content"), text) | {"url": "https://a.com/"}
    # Short enough that both sizes are cut, or only the larger would pay for passages.
    answer(TAVILY, reply({"answer": text, "results": [result]}), snippet_chars=100, max_chars=1000)
    answer(TAVILY, reply({"detail": {"error": text}}, 400))


TEXT_PARSERS = {
    "query": (lambda text: asked("native", query=text), pieces.TEXT, MAX_QUERY_CHARS),
    "sites": (read_sites, pieces.SITES, MAX_QUERY_CHARS),
    "intent": (lambda text: read_intent(text, TODAY), pieces.INTENT, MAX_QUERY_CHARS),
    "domain": (domain, pieces.DOMAIN, MAX_URL_CHARS),
    "domain's path": (lambda text: domain(f"a.com/{text}"), pieces.DOMAIN, MAX_URL_CHARS),
    "host": (ascii_host, [*"a.ü・漢\u200d"], 350),
    "url": (lambda text: locate(f"https://{text}"), pieces.URL, MAX_URL_CHARS),
    "url's path": (lambda text: locate(f"https://a.com/{text}"), pieces.URL, MAX_URL_CHARS),
    "date": (iso_date, pieces.DATE, 32_000),
    "model's date": (lambda text: asked("mcp", start_date=text), pieces.DATE, 32_000),
    "model's domains": (lambda text: asked("mcp", site=text), pieces.DOMAIN, 8_000),
    "vendor's text": (vendors_text, pieces.TEXT, 16_000),
    "passages": (lambda text: passages(text, "a tide 潮汐", 100), PASSAGES, 16_000),
    "passages' query": (lambda text: passages(text, text, 100), PASSAGES, MAX_QUERY_CHARS),
    "exa's events": (lambda text: answer(KEYLESS_EXA, reply(text)), pieces.EVENTS, 32_000),
    "exa's text": (
        lambda text: answer(KEYLESS_EXA, reply({"result": {"content": [{"text": text}]}})),
        pieces.EXA_TEXT,
        32_000,
    ),
}


def parse_text(name, text):
    """By name, because a lambda cannot be sent to the process that counts."""
    TEXT_PARSERS[name][0](text)


def test_the_measure_tells_a_square_from_a_line(counter):
    spaces, pattern = repeating("", " ", "a"), re.compile(" +$")
    cases = {"line": (pattern.match, spaces), "square": (pattern.search, spaces)}
    assert too_steep(counter, cases, 4000).keys() == {"square"}


@pytest.mark.parametrize("name", TEXT_PARSERS)
def test_text_of_any_shape(counter, name):
    _, grammar, limit = TEXT_PARSERS[name]
    cases = {shape: (partial(parse_text, name), repeating(*shape)) for shape in shapes(grammar)}
    assert not too_steep(counter, cases, limit - ROOM_FOR_ENDS)


def hosts(count, label="a"):
    return [f"{label}{number}.example.com" for number in range(count)]


def search_with(format, fields):
    asked(format, **fields)


def extract_with(fields):
    extract({"urls": [None] * len(fields), **fields})


@pytest.mark.parametrize(
    "make",
    [
        lambda n: {"include_domains": hosts(n), "exclude_domains": hosts(n, "x.a")},
        lambda n: {"include_domains": hosts(n), "exclude_domains": hosts(n)},
        lambda n: {"exclude_domains": hosts(n), "query": "-site:a.com " * (n // 4)},
        lambda n: {"include_domains": hosts(n), "include_domains_mode": "prefer"},
        lambda n: {"include_domains": [None] * n},
        lambda n: dict.fromkeys(hosts(n), 1),
    ],
    ids=["overlapping", "cancelling", "operators", "preferred", "wrong", "unknown fields"],
)
def test_long_lists_in_a_request(counter, make):
    cases = {to: (partial(search_with, to), make) for to in FORMATS if to != "searxng"}
    assert not too_steep(counter, cases | {"extract": (extract_with, make)}, 2000)


def read_reply(variant, status, body):
    answer(provider := EVERY_PROVIDER[variant], reply(body, status))
    if isinstance(provider, Reader):
        read_page(provider, reply(body, status))


@pytest.mark.parametrize("variant", EVERY_PROVIDER)
def test_long_or_deep_replies(counter, variant):
    units = "[", '{"a":', "[],", '{"url":"https://a.com/"},', "9", "<p>", "\\"
    starts = "", '{"results":['
    cases = {
        (start, unit, status): (
            partial(read_reply, variant, status),
            repeating(start, unit, "{}]}"),
        )
        for start, unit, status in itertools.product(starts, units, (200, 400))
    }
    assert not too_steep(counter, cases, 64_000)
