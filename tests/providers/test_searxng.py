import pytest

from searchpool.models import AttemptCode
from tests.providers.harness import build, read, sent

SEARXNG = build("searxng", base_url="http://127.0.0.1:9")


async def test_no_results_from_failed_engines_is_a_failure(connect):
    line = connect("searxng")
    line.vendor.engines_down = True
    error = await line.refusal()
    assert error.code is AttemptCode.ERROR
    assert "example: timeout" in error.message


def test_results_are_kept_though_some_engines_failed():
    body = {"results": [{"url": "https://example.org"}], "unresponsive_engines": [["a", "timeout"]]}
    assert len(read(SEARXNG, body).hits) == 1


async def test_a_server_with_json_off_is_told_how_to_turn_it_on(connect):
    line = connect("searxng")
    line.vendor.json_enabled = False
    assert "search.formats" in (await line.refusal()).message


@pytest.mark.parametrize("path", ["", "/", "/search", "/search/"])
def test_the_address_may_end_in_search(path):
    provider = build("searxng", base_url=f"http://127.0.0.1:9/searx{path}")
    assert provider.address == "http://127.0.0.1:9/searx"


@pytest.mark.parametrize("answer", ["42", {"answer": "42"}])
def test_answers_of_searx_and_of_searxng_are_read(answer):
    assert read(SEARXNG, {"results": [], "answers": [answer]}).answer == "42"


def test_news_is_a_category_unless_the_user_chose_where_to_search():
    assert sent(SEARXNG, topic="news")["categories"] == "news"
    chosen = SEARXNG.with_options({"engines": ["a", "b"]})
    assert sent(chosen)["engines"] == "a,b"
    assert not chosen.capabilities.topics
