"""A provider from settings alone, and private ones."""

from urllib.parse import parse_qs, urlsplit

import pytest

from searchpool import Config, ConfigError, SearchError, SyncSearchPool
from tests.support.cli import searchpool
from tests.support.sim import write_home

FIELDS = {"url": "link", "title": "name", "snippet": "text.short"}
DOMAIN = "wiki.corp.example"
TRICKY = '", "size": 1} {key} {max_results} \\ & a=b 潮'


def search(query="leave", **options):
    with SyncSearchPool() as pool:
        return pool.search(query, **options)


def test_the_manuals_steps_find_a_wrong_path_and_then_serve(
    home, sim, service, recipe, monkeypatch
):
    write_home(home, sim, own=recipe("wiki", service.url))
    monkeypatch.delenv("WIKI_API_KEY")
    assert searchpool("keys", "add", "wiki", stdin=service.secret).code == 0
    tested = searchpool("keys", "test", "wiki", "--query", "holidays")
    said = "The path in fields.snippet matched nothing. A result has: link, name, text.short"
    assert (tested.code, said in " ".join(tested.out.split())) == (0, True)
    assert service.calls == [("/api/find", {"q": "holidays", "page": {"size": 1}})]
    config = home / "config.toml"
    config.write_text(config.read_text("utf-8").replace('"summary"', '"text.short"'), "utf-8")
    assert searchpool("search", "leave", "--json").json["sources"][0]["snippet"] == "25 days."
    assert searchpool("usage", "--json").json["rows"][0]["name"] == "wiki"
    assert "WIKI_API_KEY" in searchpool("status").out


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"results": "hits"}, "results matched nothing. The reply has: data.items[].link, "),
        ({"fields": {"url": "name"}}, "fields.url matched nothing. A result has: link, name"),
    ],
)
def test_a_path_that_gives_no_sources_is_an_error(home, sim, service, recipe, changes, said):
    write_home(home, sim, own=recipe("wiki", service.url, **changes))
    tested = searchpool("keys", "test", "--json")
    assert (tested.code, said in tested.json["attempts"][0]["message"]) == (1, True)


def test_the_query_stays_text_and_an_unset_value_is_not_sent(home, sim, service, recipe):
    request = {"q": "title:{query}", "n": ["{max_results}"], "lang": "{language}", "on": True}
    write_home(home, sim, own=recipe("wiki", service.url, request=request))
    search(TRICKY)
    assert service.calls.pop()[1] == {"q": f"title:{TRICKY}", "n": [5], "on": True}
    by_get = {"method": "GET", "headers": {}, "request": request | {"k": "{key}"}}
    write_home(home, sim, own=recipe("wiki", service.url, **by_get))
    search(TRICKY, language="zh")
    sent = {name: value for name, [value] in parse_qs(urlsplit(service.calls[0][0]).query).items()}
    assert sent == {
        "q": f"title:{TRICKY}",
        "n": "5",
        "lang": "zh",
        "on": "true",
        "k": service.secret,
    }


def test_it_fails_over_between_keys_and_is_cached(home, sim, service, recipe, monkeypatch):
    write_home(home, sim, own=recipe("wiki", service.url), cache_ttl_ms=60_000)
    monkeypatch.setenv("WIKI_API_KEY", f"a-wrong-key,{service.secret}")
    results = [search(query) for query in ("a", "b", "b")]
    assert [a.code for result in results for a in result.attempts].count("BAD_KEY") == 1
    assert [result.cached for result in results] == [False, False, True]


def test_a_second_instance_has_its_own_address_and_key(home, sim, monkeypatch):
    first, second = sim.tavily.add_key(), sim.tavily.add_key()
    monkeypatch.setenv("WORK_API_KEY", second.secret)
    own = {"work": {"kind": "tavily", **sim.tavily.settings}}
    write_home(home, sim, tavily=[first], own=own, provider_priority=["work"])
    result = search(provider_options={"work": {"search_depth": "basic"}})
    assert (result.provider, result.key_id, result.cost) == ("work", "WORK_API_KEY", {"USD": 0.008})


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"kind": "jsno"}, "Did you mean json?"),
        ({"request": {"q": "{qeury}"}}, "Did you mean query?"),
        ({"request": {}}, "Put {query}"),
        ({"headers": {"X-Q": "{query}"}}, "only placeholder is {key}"),
        ({"headers": {}, "keys": [{"api_key_env": "K"}]}, "Put {key}"),
        ({"results": "hits..hits"}, "no JMESPath"),
        ({"base_url": "http://127.0.0.1:9/?q={query}"}, "Put its query string in params"),
    ],
)
def test_a_wrong_table_names_its_fix(recipe, changes, said):
    with pytest.raises(ConfigError) as raised:
        Config(providers=recipe("wiki", "http://127.0.0.1:9", **changes))
    assert said in str(raised.value)


def test_a_method_is_taken_in_any_case(recipe):
    config = Config(providers=recipe("wiki", "http://127.0.0.1:9", method="get"))
    assert config.providers["wiki"].method == "GET"


def test_a_request_cannot_change_where_it_is_sent(home, sim, service, recipe):
    write_home(home, sim, own=recipe("wiki", service.url))
    for name in "base_url", "headers", "request", "results", "domains", "kind":
        with pytest.raises(SearchError, match=f"provider_options.wiki.{name}"):
            search(provider_options={"wiki": {name: "x"}})


def test_the_admin_api_moves_no_secret_and_shows_none(home, sim, service, recipe, gateway):
    headers = {"Authorization": "Bearer {key}", "X-Token": "written-in-1234"}
    write_home(home, sim, own=recipe("wiki", service.url, headers=headers))
    admin = gateway().admin
    shown = admin.get("/admin/settings")
    assert (shown.json()["own_providers"][0]["name"], "written-in" in shown.text) == ("wiki", False)
    thief = {"kind": "json", "base_url": "http://127.0.0.1:9", "request": {"q": "{query}{key}"}}
    for changes in (
        {"providers.wiki.request.q": "{query} {key}"},
        {"providers.wiki.headers.X-Log": "{key}"},
        {"providers.wiki.method": "GET"},
        {"providers.wiki.base_url": "http://127.0.0.1:9"},
    ):
        assert "again" in admin.post("/admin/settings", json={"changes": changes}).text
    changes = {"providers.other": thief | {"keys": [{"api_key_env": "WIKI_API_KEY"}]}}
    assert admin.post("/admin/settings", json={"changes": changes}).status_code == 400
    proved = {
        "changes": {"providers.wiki.method": "GET"},
        "secrets": [service.secret, "written-in-1234"],
    }
    assert admin.post("/admin/settings", json=proved).status_code == 200


@pytest.fixture
def private(home, sim, service, recipe):
    def write(**changes):
        own = recipe("wiki", service.url, domains=[DOMAIN], fields=FIELDS, **changes)
        write_home(home, sim, tavily=[sim.tavily.add_key()], own=own, keyless="fallback")

    return write


@pytest.mark.parametrize(
    "asked",
    [
        {"include_domains": [DOMAIN]},
        {"include_domains": [f"{DOMAIN}/leave"], "provider": "all"},
        {"query": f"leave site:{DOMAIN}"},
        {"query": f"leave site:{DOMAIN}", "verbatim": True},
        {"provider": "wiki"},
    ],
)
def test_a_private_search_goes_nowhere_else_even_if_it_fails(private, sim, service, asked):
    private()
    assert search(**asked).sources[0].title == "Leave"
    assert asked.get("verbatim") or service.calls[0][1]["q"] == "leave"
    service.answer = lambda _: (500, {})
    with pytest.raises(SearchError):
        search(**asked, fresh=True)
    private(enabled=False)
    with pytest.raises(SearchError, match="wiki is turned off"):
        search(**asked, fresh=True)
    assert sim.calls == []


def test_a_public_search_never_falls_to_it(private, sim, service):
    private()
    assert search(provider="all").sources[0].providers == ("tavily",)
    mixed = search(f"leave site:{DOMAIN} OR site:example.org")
    assert (DOMAIN in str(sim.tavily.calls[-1].body), "private" in mixed.notices[0]) == (
        False,
        True,
    )
    with pytest.raises(SearchError, match="private domains of wiki"):
        search(provider="tavily", include_domains=[DOMAIN])
    assert service.calls == []


def test_its_pages_go_to_no_vendor(private, sim):
    private()
    with SyncSearchPool() as pool:
        [failed] = pool.fetch(f"https://{DOMAIN}/leave", provider="tavily").failed
    assert ("private provider's" in failed.message, sim.calls) == (True, [])
