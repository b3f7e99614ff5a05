import pytest

from searchpool import ProviderError
from tests.support.world import HANG, World, elapsed, fake_time, key


@fake_time
async def test_all_providers_are_asked_at_once_and_merged(home):
    first, second = key("first"), key("second")
    first.urls = ["https://a.example/1", "https://both.example/page"]
    second.urls = ["https://b.example/1", "https://both.example/page?utm_source=x"]
    async with World(home, tavily=[first], exa=[second]) as world:
        result = await world.search(provider="all")
    assert first.calls == second.calls == [0]
    assert (result.provider, result.key_id) == ("all", None)
    assert [source.providers for source in result.sources] == [
        ("tavily", "exa"),
        ("tavily",),
        ("exa",),
    ]


@pytest.mark.parametrize(
    ("fault", "notice"),
    [({"latency": HANG}, "exa was too slow"), ({"status": 500}, "exa failed")],
)
@fake_time
async def test_a_slow_or_failed_provider_costs_a_notice(home, fault, notice):
    async with World(home, tavily=[key("sound")], exa=[key("unsound", **fault)]) as world:
        result = await world.search(provider="all")
        assert elapsed() <= 5
    assert [source.providers for source in result.sources] == [("tavily",)]
    assert result.notices == (f"Left out: {notice}.",)


@fake_time
async def test_a_provider_with_no_usable_key_is_named_once(home):
    options = {"exa": {"keys": [{"api_key_env": "UNSET_1"}, {"api_key_env": "UNSET_2"}]}}
    async with World(home, tavily=[key("sound")], exa=[key("x")], options=options) as world:
        (notice,) = (await world.search(provider="all")).notices
    assert notice.startswith("Left out: exa: Exa needs UNSET_1")
    assert "UNSET_2" not in notice


@fake_time
async def test_a_slow_provider_is_awaited_when_the_others_have_nothing(home):
    async with World(home, tavily=[key("bad", 401)], exa=[key("slow", latency=12)]) as world:
        assert (await world.search(provider="all")).sources


@fake_time
async def test_when_every_provider_fails_so_does_the_search(home):
    async with World(home, tavily=[key("a", 401)], exa=[key("b", 500)]) as world:
        with pytest.raises(ProviderError, match="tavily refused the key; exa failed"):
            await world.search(provider="all")


@fake_time
async def test_when_every_provider_is_busy_the_error_says_for_how_long(home):
    keys = {"tavily": [key("a", rpm=1, burst=1)], "exa": [key("b", rpm=2, burst=1)]}
    async with World(home, **keys) as world:
        _, error = await world.in_turn(2, provider="all")
    assert (error.reason, round(error.retry_after_ms / 1000)) == ("busy", 30)
