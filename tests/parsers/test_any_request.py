"""Whatever a client sends becomes a request that every vendor can be sent, or a clear refusal."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from searchpool.errors import InvalidRequestError
from searchpool.models import SearchRequest
from searchpool.providers import BUILT_IN
from searchpool.providers.tavily import Tavily
from searchpool.server.formats.tavily import ExtractBody
from searchpool.server.service import parse_json
from tests.parsers import pieces
from tests.parsers.pieces import made_of
from tests.parsers.pipeline import EVERY_PROVIDER, FORMATS, extract, on_the_wire, search

ODDITIES = [
    *(None, True, False, 0, -1, 1, 2.5, 1e308, 10**400, -(10**400)),
    *(
        "",
        " ",
        "\0",
        "\x1b[2J",
        "x" * 20_000,
        "9" * 5000,
        "inf",
        "nan",
        "²",
        "-",
        "all",
        "auto",
        "off",
    ),
    *("0001-01-01", "9999-12-31", "2026-05-10T08:00:00Z", "d", "news", "prefer", "zh-Hant", "CN"),
    *([], [None], [""], ["-"], [[1]], ["a.com", "-a.com"], [".gov"], {}, {"a": {}}, {"exa": 1}),
]
WORDS = made_of(pieces.TEXT) | made_of(pieces.SITES) | made_of(pieces.INTENT) | st.text(max_size=20)
VALUES = (
    st.sampled_from(ODDITIES)
    | WORDS
    | st.dates().map(str)
    | st.lists(made_of(pieces.DOMAIN, 5), max_size=3)
)
FIELDS = {
    "native": [*SearchRequest.model_fields],
    "tavily": [
        *SearchRequest.model_fields,
        *Tavily.options_type.model_fields,
        *("days", "include_domains_mode"),
    ],
    "searxng": ["q", "format", "pageno", "time_range", "language", "categories"],
    "mcp": [*SearchRequest.model_fields, "max_chars", "queries", "numResults", "site", "\x1b"],
}
# With these, the fields that matter only beside another are read too.
BASES = {
    "native": {"query": "tides"},
    "tavily": {"query": "tides", "topic": "news", "include_domains_mode": "prefer"},
    "searxng": {"q": "tides"},
    "mcp": {"query": "tides"},
}

each_format = pytest.mark.parametrize("format", FORMATS)
patiently = settings(suppress_health_check=[HealthCheck.too_slow])


def check(refusal):
    if refusal:
        assert refusal.message.isprintable()
        assert len(refusal.message) < 2000
        on_the_wire(refusal.to_dict())


@each_format
def test_any_one_field_spoiled(format):
    assert search(format, BASES[format]) is None
    for name in FIELDS[format]:
        for value in ODDITIES:
            check(search(format, BASES[format] | {name: value}))


@pytest.mark.parametrize("provider", BUILT_IN)
def test_any_one_option_of_a_provider_spoiled(provider):
    its_variants = {name: each for name, each in EVERY_PROVIDER.items() if each.name == provider}
    for name in [*BUILT_IN[provider].options_type.model_fields, "\x1b[2J"]:
        for value in ODDITIES:
            options = {provider: {name: value}}
            check(search("mcp", {"query": "tides", "provider_options": options}, its_variants))


@each_format
@patiently
@given(st.data())
def test_any_fields_together(format, data):
    names = st.sampled_from(FIELDS[format]) | made_of(pieces.TEXT, 3)
    check(search(format, BASES[format] | data.draw(st.dictionaries(names, VALUES, max_size=3))))


@settings(patiently, max_examples=300)
@given(st.lists(WORDS, min_size=1, max_size=3).map(" ".join))
def test_any_query(query):
    check(search("native", {"query": query}))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"include_domains": ["例子.cn"] * 201}, "include_domains: At most 200 entries"),
        ({"exclude_domains": ["例." * 32 + "cn"]}, "exclude_domains: '例.例."),
        (
            {"provider_options": {p: {"exclude_domains": ["a.com"] * 99} for p in BUILT_IN}},
            "provider_options: Give at most 500 values",
        ),
        ({"\x1b[2J\n": 1}, "Unknown field \\x1b[2J\\n. Use one of"),
    ],
    ids=["many in Unicode", "long in Unicode", "many options", "controls"],
)
def test_what_is_costly_to_read_or_to_print_is_refused_plainly(fields, message):
    assert search("native", {"query": "tides", **fields}).message.startswith(message)


def test_a_list_is_read_no_further_than_its_first_wrong_entry():
    wrong = [None] * 100_000
    for refusal in (
        search("tavily", {"query": "a", "include_domains": wrong}),
        extract({"urls": wrong}),
    ):
        assert refusal.message.count("Input should be") == 1


def test_any_one_field_of_an_extraction_spoiled():
    base = {"urls": "https://a.com/", "query": "tides"}
    assert extract(base) is None
    for name in ExtractBody.model_fields:
        for value in ODDITIES:
            check(extract(base | {name: value}))


@patiently
@given(st.binary() | made_of([*'{}[]":,1e-', '"a"', "\\ud800", "NaN", "\ufeff"]).map(str.encode))
def test_any_body(body):
    try:
        assert isinstance(parse_json(body), dict)
    except InvalidRequestError as refusal:
        check(refusal)
