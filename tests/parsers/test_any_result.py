"""Whatever a vendor's text holds, what is found in it can be written in every format."""

import json
import re

from hypothesis import HealthCheck, example, given, settings

from searchpool.query.dates import iso_date
from tests.parsers import pieces
from tests.parsers.pieces import made_of
from tests.parsers.pipeline import EVERY_PROVIDER, answer
from tests.providers.harness import reply

TAVILY, KEYLESS_EXA = EVERY_PROVIDER["tavily"], EVERY_PROVIDER["exa-anonymous"]
ISO_8601 = re.compile(r"[1-9]\d{3}-\d\d-\d\d(T\d\d:\d\d:\d\d(Z|[+-]\d\d:\d\d))?")

thoroughly = settings(max_examples=300, suppress_health_check=[HealthCheck.too_slow])


def found_with(**fields):
    return answer(TAVILY, reply({"results": [{"url": "https://a.com/", **fields}]})).sources


@thoroughly
@given(made_of(pieces.DATE, 5) | made_of(pieces.DATE, 3).map("2026-03-03T09:15:00".__add__))
@example("2026-03-03T09:15:00+00:00:30")
def test_any_date(text):
    found_with(published_date=text)  # It may be outside the period.
    assert not (published := iso_date(text)) or ISO_8601.fullmatch(published)


@thoroughly
@given(made_of(pieces.URL).map("https://".__add__))
def test_any_url(url):
    for source in found_with(url=url):
        assert source.url == url.strip().replace(" ", "%20")


def test_urls_with_too_many_parameters_to_sort_are_compared_as_they_stand():
    urls = [f"https://a.com/?{'é&' * 2000}{last}" for last in "aab"]
    result = answer(TAVILY, reply({"results": [{"url": url} for url in urls]}))
    assert [source.url for source in result.sources] == urls[1:]


@thoroughly
@given(made_of([*pieces.TEXT, "\ud800"]))
def test_any_text(text):
    texts = dict.fromkeys(("title", "content", "raw_content", "favicon"), text)
    (source,) = found_with(**texts, images=[text, {"url": text, "description": text}])
    assert "\0" not in f"{source.title}{source.snippet}{source.content}"


@thoroughly
@given(made_of(pieces.EXA_TEXT, 20))
def test_any_text_from_exas_keyless_tier(text):
    result = answer(KEYLESS_EXA, reply({"result": {"content": [{"text": text}]}}))
    for source in result.sources if result else ():
        assert source.url.replace("%20", " ") in text.replace("\ud800", "?")


@thoroughly
@given(made_of(pieces.EVENTS))
def test_the_answer_is_found_after_any_other_events(noise):
    message = {"result": {"content": [{"text": "Title: A\nURL: https://a.com/\nText: Six."}]}}
    result = answer(KEYLESS_EXA, reply(f"{noise}\n\ndata: {json.dumps(message)}\n\n"))
    # Only an earlier event that is itself an answer may take its place.
    assert result.sources[0].snippet == "Six." if result else '{"' in noise
