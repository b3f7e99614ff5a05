import pytest

from searchpool.models import AttemptCode
from searchpool.providers import BUILT_IN
from searchpool.providers.base import AttemptError, Credential
from tests.providers.harness import ask, build, read, refusal, sent

CLOUDSWAY = build("cloudsway")


async def search_at(line, endpoint, **fields):
    request = line.provider.search_request(ask(**fields), Credential(line.key.secret, endpoint))
    return line.provider.read_search(await line.send(request), ask(**fields))


def test_felo_is_its_other_name():
    assert BUILT_IN.canonical("Felo") == "cloudsway"


def test_it_waits_30_seconds_and_does_not_retry():
    assert (CLOUDSWAY.settings.request_timeout_ms, CLOUDSWAY.settings.retry) == (30_000, False)


@pytest.mark.parametrize(
    ("text", "milliseconds"),
    [
        ("5000", 5000),
        (" 1500.5 ", 1501),
        ("0", 0),
        *((t, 30_000) for t in ("", "soon", "-1", "nan", "inf")),
    ],
)
def test_a_timeout_that_is_no_number_or_negative_means_the_default(text, milliseconds):
    assert CLOUDSWAY.read_variable("request_timeout_ms", text) == milliseconds


@pytest.mark.parametrize(("count", "asked_for"), [(1, "10"), (10, "10"), (11, "20")])
def test_the_count_is_rounded_up_to_ten(count, asked_for):
    assert sent(CLOUDSWAY, count=count)["count"] == asked_for


@pytest.mark.parametrize("product", ["smart", "serp"])
async def test_a_whole_url_is_used_as_it_is(connect, product):
    line = connect("cloudsway", base_url="http://127.0.0.1:9")
    found = await search_at(line, line.vendor.endpoint(line.key, product), time_range="week")
    assert found.hits
    assert line.vendor.calls[0].path.endswith(product)


async def test_a_404_names_the_missing_prefix(connect):
    line = connect("cloudsway")
    with pytest.raises(AttemptError, match="lack the /search/ prefix"):
        await search_at(line, line.key.endpoint.replace("/search/", "/"))


@pytest.mark.parametrize(
    "endpoint",
    [
        "searchapi.cloudsway.net/search/hush/smart",
        "ftp://host/hush",
        "https://[hush/",
        "https://host:hush/",
        "hush hush",
        "",
    ],
)
def test_an_endpoint_that_cannot_be_right_is_refused_without_being_quoted(endpoint):
    with pytest.raises(ValueError, match="should be a URL") as caught:
        CLOUDSWAY.check(Credential("key", endpoint))
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize("pages", [{}, {"webPages": None}, {"webPages": {"value": None}}])
def test_any_form_of_an_empty_result_is_a_success(pages):
    assert read(CLOUDSWAY, {"queryContext": {}, **pages}).hits == []


def test_the_answer_is_made_of_snippets_unless_it_is_declined():
    assert read(CLOUDSWAY, {"webPages": None}).answer_from_snippets
    assert not read(CLOUDSWAY, {"webPages": None}, answer=False).answer_from_snippets


def test_an_error_inside_http_200_is_still_an_error():
    assert (
        refusal(CLOUDSWAY, {"error": {"code": "401", "message": "No"}}).code is AttemptCode.BAD_KEY
    )
