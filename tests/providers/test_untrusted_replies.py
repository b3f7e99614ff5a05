"""Whatever a vendor sends, a provider gives results or an `AttemptError`, and nothing else."""

import json
import math
from dataclasses import astuple

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from searchpool.providers.base import AttemptError, HttpReply, PageQuery, Reader, parse_json
from searchpool.providers.replies import ReportsUsage
from tests.providers.harness import NOW, READERS, VARIANTS, ask, build, reply
from tests.simulators import WebPage, faults

ODDITIES = [
    None,
    True,
    -1,
    10**400,
    math.nan,
    math.inf,
    "",
    "\ud800\x1b[2J",
    "x" * 2000,
    [],
    [None],
    [[1]],
    {},
    {"a": {}},
]
PAGES = PageQuery(("https://example.org/a", "https://example.org/gone"))
EVERY_VARIANT = [build(variant) for variant in VARIANTS | READERS]
NAMES = (
    "results error code message detail data result content text Result ResponseMetadata Error "
    "webPages value web organic search_result type url account markdown reader_result"
)
JSON = st.recursive(
    st.sampled_from(ODDITIES) | st.integers() | st.text(max_size=20),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=4)
    ),
    max_leaves=10,
)
REPLIES = st.builds(
    HttpReply,
    st.just(200) | st.sampled_from([400, 401, 402, 403, 422, 429, 432]) | st.integers(100, 599),
    st.dictionaries(
        st.sampled_from(["retry-after", "x-ratelimit-reset", "x-usage-tokens"]),
        st.text(max_size=30)
        | st.floats().map(str)
        | st.datetimes().map("{:%a, %d %b %Y %H:%M:%S GMT}".format),
    ),
    st.binary(max_size=50) | JSON.map(lambda value: json.dumps(value).encode()),
    st.just(NOW),
)


def check(provider, answer):
    readers = [lambda: provider.read_search(answer, ask(content=True))]
    if isinstance(provider, Reader):
        readers.append(lambda: provider.read_pages(answer, PAGES))
    if isinstance(provider, ReportsUsage):
        readers.append(lambda: provider.read_usage(answer))
    for reader in readers:
        try:
            outcome = reader()
        except AttemptError as error:
            check_error(error)
        else:
            check_figures(outcome)


def check_error(error):
    assert error.message.isprintable()
    assert len(error.message) < 1000
    assert error.retry_after is None or 0 <= error.retry_after < 40 * 86_400


def check_figures(outcome):
    """No later step checks these values, so they must already be safe to store and to serve."""
    unchecked = [getattr(outcome, name, None) for name in ("credits", "cost", "extras")]
    unchecked += [hit.extras for hit in getattr(outcome, "hits", ())]
    if hasattr(outcome, "pages"):
        assert tuple(outcome.pages) == PAGES.urls
        for page in outcome.pages.values():
            unchecked.append(astuple(page))
            if hasattr(page, "reason"):
                assert page.reason.isprintable()
                assert 0 < len(page.reason) < 1000
    if hasattr(outcome, "tightest"):
        unchecked += [outcome.tightest.used, outcome.tightest.left, outcome.plan]
    json.dumps(unchecked, allow_nan=False, ensure_ascii=False).encode()


def spoiled(value):
    """`value` with each of its parts in turn replaced by each oddity."""
    yield from ODDITIES
    if isinstance(value, dict):
        for name, part in value.items():
            yield from (value | {name: other} for other in spoiled(part))
    elif isinstance(value, list) and value:
        yield from ([other, *value[1:]] for other in spoiled(value[0]))
    elif isinstance(value, str) and value.startswith("{"):
        yield from map(json.dumps, spoiled(json.loads(value)))


@settings(max_examples=300, suppress_health_check=[HealthCheck.too_slow])
@given(REPLIES)
def test_any_reply_at_all(answer):
    for provider in EVERY_VARIANT:
        check(provider, answer)


@pytest.mark.parametrize("variant", VARIANTS)
async def test_true_replies_with_any_one_part_spoiled(connect, variant):
    line = connect(variant)
    provider, credential = line.provider, line.credential
    search = provider.search_request(ask(count=2), credential)
    requests = [search]
    if isinstance(provider, ReportsUsage):
        requests.append(provider.usage_request(credential))
    answers = [await line.send(request) for request in requests]
    for fault in (faults.bad_key, faults.spent, faults.rate_limit, faults.bad_request):
        line.vendor.fail(fault(), times=1)
        answers.append(await line.send(search))
    check_spoiled(provider, answers)


@pytest.mark.parametrize("variant", READERS)
async def test_true_pages_with_any_one_part_spoiled(connect, variant):
    line, answers = connect(variant), []
    for site in WebPage(pdf_pages=2), WebPage(status=403), WebPage(status=404), WebPage(slow=True):
        line.vendor.web[PAGES.urls[0]] = site
        answers.append(await line.send(line.provider.page_request(PAGES, line.credential)))
    check_spoiled(line.provider, answers)


def check_spoiled(provider, answers):
    for answer in answers:
        for body in spoiled(parse_json(answer.text.removeprefix("event: message\ndata: "))):
            check(provider, reply(json.dumps(body), answer.status))
