from datetime import date

import pytest

from searchpool.models import AttemptCode
from searchpool.providers.api import date_span, language_and_region
from searchpool.providers.base import AttemptError, HttpReply
from searchpool.providers.replies import Refusal, Reply, retry_after
from tests.providers.harness import ask, reply


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("12", 12),
        (" 0.5 ", 0.5),
        ("0", 0),
        ("Tue, 10 Mar 2026 00:01:30 GMT", 90),
        ("Tue Mar 10 00:01:30 2026", 90),
        ("Mon, 09 Mar 2026 00:00:00 GMT", 0),
        *((text, None) for text in ("", "soon", "-1", "nan", "inf", "1e400", "1773100800", "9:99")),
        ("Fri, 31 Dec 9999 23:59:59 GMT", None),
    ],
)
def test_retry_after_is_seconds_or_a_date_and_never_absurd(header, seconds):
    assert retry_after(reply("", 429, {"retry-after": header})) == seconds


@pytest.mark.parametrize(
    ("status", "said", "message"),
    [
        (400, {"code": "1103", "text": "No q"}, "HTTP 400, code 1103: No q"),
        (401, {"code": "401", "text": "No", "advice": "Fix it."}, "HTTP 401: No. Fix it."),
        (200, {"code": "10400", "text": "Empty"}, "code 10400: Empty"),
        (502, {}, "HTTP 502: <b> Bad [2J gateway"),
    ],
)
def test_a_message_has_the_vendors_code_and_text_or_else_its_body(status, said, message):
    answer = reply("<b>\n Bad\x1b[2J gateway", status)
    assert Refusal(AttemptCode.ERROR, **said).as_error(answer).message == message


def test_a_long_body_is_cut_to_300_characters():
    error = Refusal(AttemptCode.ERROR).as_error(reply("错" * 999, 500))
    assert error.message == f"HTTP 500: {'错' * 300}…"


@pytest.mark.parametrize("before", range(270, 300))
def test_the_cut_never_leaves_part_of_a_key_for_redaction_to_miss(before):
    key = "tvly-dev-Ab3_dEf+Gh1/jKl=mN0pQrStUv"
    error = Refusal(AttemptCode.ERROR).as_error(reply(f"{'错' * before}{key} is wrong", 500))
    assert error.message.endswith("错…")


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (b'\xef\xbb\xbf{"a": "tide"}', "tide"),
        (b'{"a": "tide\\ud83d"}', "tide"),
        (b'{"a": "tide\xe6\xbd"}', "tide\ufffd"),
    ],
    ids=["byte order mark", "half a pair", "half a character"],
)
def test_a_flaw_in_the_encoding_does_not_cost_the_reply(body, text):
    assert Reply(HttpReply(200, {}, body)).text("a") == text


def test_a_list_with_no_record_in_it_is_unreadable_rather_than_empty():
    with pytest.raises(AttemptError, match="not this API's reply"):
        Reply(reply({"results": ["a", 1, None]})).required_list("results")


@pytest.mark.parametrize(
    ("start", "end", "span"),
    [
        (date(2026, 1, 5), None, "2026-01-05..2026-03-11"),
        (date(2027, 1, 5), None, "2027-01-05..2027-01-05"),
        (None, date(2026, 1, 5), "1970-01-01..2026-01-05"),
        (None, date(1950, 1, 5), "1950-01-05..1950-01-05"),
    ],
)
def test_an_open_date_range_is_closed_and_never_runs_backwards(start, end, span):
    assert date_span(ask(start_date=start, end_date=end), "..") == span


@pytest.mark.parametrize(
    ("tag", "sent"),
    [("zh", "zh"), ("zh-Hant", "zh-TW"), ("zh-Hant-HK", "zh-HK"), ("es-419", "es"), (None, None)],
)
def test_a_script_becomes_a_region_for_vendors_that_know_only_those(tag, sent):
    assert language_and_region(ask(language=tag)) == sent
