import datetime

import pytest

from tests.simulators import Page, faults
from tests.support.sim import write_home


@pytest.fixture
def http(sim, home, gateway):
    write_home(home, sim, tavily=[sim.tavily.add_key()], exa=[sim.exa.add_key()], hedge=False)
    return gateway().http


def test_a_query_in_another_encoding_is_refused_before_it_is_paid_for(http, sim):
    form = {"content-type": "application/x-www-form-urlencoded"}
    for reply in (
        http.get("/search?q=%C7%E0%B5%BA"),
        http.post("/search", content="q=青岛".encode("gbk"), headers=form),
    ):
        assert (reply.status_code, "UTF-8" in reply.json()["error"]) == (400, True)
    assert sim.tavily.searches == []


def test_results_keep_their_order_when_a_client_sorts_by_score(http, sim):
    day = datetime.datetime(2026, 9, 1, 8, tzinfo=datetime.UTC)
    sim.tavily.pages = [
        Page("https://a.com/", "潮汐", "At six.", published=day, score=0.1),
        Page("https://b.com/", "", "", score=0.9),
    ]
    reply = http.get("/search?q=潮汐&format=json", headers={"accept": "text/html"})
    assert reply.headers["content-type"] == "application/json"
    shared = {"engine": "tavily", "engines": ["tavily"], "category": "general"}
    assert reply.json() == {
        "query": "潮汐",
        "number_of_results": 2,
        "results": [
            {"url": "https://a.com/", "title": "潮汐", "content": "At six.", **shared}
            | {"positions": [1], "score": 1.0, "publishedDate": "2026-09-01T08:00:00Z"},
            {"url": "https://b.com/", "title": "", "content": "", **shared}
            | {"positions": [2], "score": 0.98},
        ],
        "answers": [],
        "corrections": [],
        "infoboxes": [],
        "suggestions": [],
        "unresponsive_engines": [],
    }


@pytest.mark.parametrize(
    ("params", "sent"),
    [
        ("pageno=1&safesearch=1&language=all&time_range=&categories=&theme=simple", {}),
        ("language=auto&engines=google,bing&categories=general,news&time_range=all", {}),
        ("time_range=year&language=zh-CN", {"time_range": "year", "language": "zh"}),
        ("categories=news", {"topic": "news"}),
    ],
)
def test_only_parameters_with_a_meaning_become_filters(http, sim, params, sent):
    assert http.get(f"/search?q=tides&{params}").status_code == 200
    body = sim.tavily.searches[0].body
    assert {n: body[n] for n in ("time_range", "language", "topic") if n in body} == sent


def test_site_operators_filter_the_results(http, sim):
    sim.tavily.pages = [Page(f"https://{host}/") for host in ("a.com", "x.a.com", "b.com")]
    reply = http.get("/search", params={"q": "tides site:a.com -site:x.a.com"})
    assert [result["url"] for result in reply.json()["results"]] == ["https://a.com/"]


def test_a_form_and_a_bare_address_search_too(http):
    replies = [
        http.get("/p/exa/search?q=潮汐"),
        http.post("/p/exa/search?format=json", data={"q": "潮汐"}),
        http.get("/p/exa?q=潮汐&format=json"),
    ]
    assert replies[0].json()["results"][0]["engine"] == "exa"
    assert replies[0].json() == replies[1].json() == replies[2].json()


def test_json_that_a_shell_has_mangled_is_not_taken_for_a_form(http):
    form = {"content-type": "application/x-www-form-urlencoded"}
    reply = http.post("/search", content="'{query:tides}'", headers=form)
    assert "not valid JSON" in reply.json()["detail"]["error"]


def test_a_later_page_is_empty_and_free(http, sim):
    assert http.get("/search?q=tides&pageno=2").json()["results"] == []
    assert not sim.calls


@pytest.mark.parametrize(
    ("url", "field"),
    [
        ("/search", "q"),
        ("/?q=", "q"),
        ("/search?q=a&format=rss", "format"),
        ("/search?q=a&pageno=x", "pageno"),
        ("/search?q=a&time_range=hour", "time_range"),
    ],
)
def test_a_wrong_parameter_is_named(http, url, field):
    reply = http.get(url)
    assert (reply.status_code, reply.json()["error"].partition(":")[0]) == (400, field)


def test_a_failure_is_an_error_and_never_an_empty_page(http, sim):
    sim.exa.fail(faults.bad_key())
    reply = http.post("/p/exa/search", data={"q": "tides"})
    assert reply.status_code == 502
    assert reply.json()["error"].startswith("exa refused the key")


def test_config_offers_an_enabled_engine_for_the_general_web(http):
    (engine,) = http.get("/p/exa/config").json()["engines"]
    assert engine["enabled"]
    assert {"general", "web"} <= set(engine["categories"])


@pytest.mark.parametrize("route", ["/search?q=tides", "/search?q=a&pageno=2", "/config", "/?q=a"])
def test_a_client_that_sends_no_header_has_its_token_in_the_path(sim, home, gateway, route):
    write_home(home, sim, exa=[sim.exa.add_key()], server={"require_token": True})
    served = gateway()
    token = served.service.tokens.create("webui")
    refused = served.http.get(route)
    assert (refused.status_code, "needs a token" in refused.json()["error"]) == (401, True)
    assert served.http.get(f"/t/{token}{route}").status_code == 200
