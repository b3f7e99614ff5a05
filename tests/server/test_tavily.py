import pytest

from tests.simulators import Page, faults
from tests.support.gateway import bearer, eventually, raw_request
from tests.support.impatient import asking
from tests.support.sim import entry, write_home

URL = "https://example.org/tides"


@pytest.fixture
def pool(sim, home, gateway):
    """A gateway over one key of each named provider, which are tried in that order."""

    def start(*providers, **settings):
        keys = {name: [sim[name].add_key()] for name in providers}
        write_home(
            home, sim, **{"provider_priority": providers, "hedge": False, **keys, **settings}
        )
        return gateway()

    return start


def search(served, path="/search", **body):
    return served.http.post(path, json={"query": "tides", **body})


def error_of(reply):
    assert list(reply.json()) == ["detail"]
    return reply.status_code, reply.json()["detail"]["error"]


def spent_key(vendor):
    key = vendor.add_key()
    key.spend()
    return key


def test_a_reply_has_tavilys_shape_whoever_answers(pool, sim):
    sim.exa.pages = [Page(URL, "潮汐", "High water at six.")]
    reply = search(pool("exa"), api_key="tvly-ignored", from_the_future=True)
    body = reply.json()
    assert body.pop("response_time") >= 0
    assert body == {
        "query": "tides",
        "follow_up_questions": None,
        "answer": None,
        "images": [],
        "results": [
            {"url": URL, "title": "潮汐", "content": "High water at six."}
            | {"score": 1.0, "raw_content": None}
        ],
        "provider": "exa",
        "request_id": reply.headers["x-request-id"],
    }
    assert "潮汐" in reply.text
    assert "tvly-ignored" not in repr([(call.body, call.headers) for call in sim.calls])


def test_tavilys_own_options_reach_tavily(pool, sim):
    options = {
        "search_depth": "fast",
        "max_results": 3,
        "topic": "news",
        "chunks_per_source": 2,
        "include_answer": "advanced",
        "include_raw_content": "text",
        "include_domains": ["example.org"],
        "include_domains_mode": "prefer",
        "exclude_domains": ["example.com"],
        "include_images": True,
        "include_image_descriptions": True,
        "include_favicon": True,
        "exact_match": True,
        "auto_parameters": True,
        "max_age_hours": 24,
        "language": "en",
        "filter_by_language": True,
    }
    assert search(pool("tavily"), **options).status_code == 200
    assert sim.tavily.searches[0].body.items() >= options.items()


def test_tavilys_pictures_come_back(pool, sim):
    found = {"url": URL, "title": "Tides", "content": "Six.", "favicon": f"{URL}.ico"}
    image = {"url": f"{URL}.png", "description": "A chart"}
    sim.tavily.fail(faults.status(200, {"results": [found], "images": [image]}))
    body = search(pool("tavily"), include_images=True, include_favicon=True).json()
    assert body["images"] == [image]
    assert body["results"][0]["favicon"] == found["favicon"]


def test_options_with_an_equivalent_are_translated_for_another_provider(pool, sim):
    reply = search(
        pool("exa"),
        search_depth="ultra-fast",
        time_range="y",
        country="united states",
        include_domains=["example.org", "-spam.example.org"],
        include_raw_content="markdown",
        exact_match=True,
    )
    sent = sim.exa.searches[0].body
    assert (sent["type"], sent["userLocation"]) == ("instant", "US")
    assert sent["includeDomains"] == ["example.org"]
    assert "startPublishedDate" in sent
    assert reply.json()["results"][0]["raw_content"]


def test_a_date_wins_over_a_range_and_blanks_mean_unset(pool, sim):
    body = {"time_range": "week", "start_date": "2026-05-10", "end_date": "", "country": "IT"}
    assert search(pool("tavily"), **body).status_code == 200
    sent = sim.tavily.searches[0].body
    assert (sent["start_date"], sent["country"]) == ("2026-05-10", "italy")
    assert not {"time_range", "end_date"} & set(sent)


def test_a_missing_answer_is_made_of_the_snippets(pool, sim):
    sim.doubao.pages = [Page(URL, "Tides", "At six.")]
    answer = search(pool("doubao"), include_answer="basic").json()["answer"]
    assert answer == f"At six.\nSource: Tides ({URL})"


def test_append_snippets_adds_them_to_the_vendors_answer(pool, sim):
    sim.tavily.pages = [Page(URL, "Tides", "At six.")]
    served = pool("tavily", server={"append_snippets": True})
    answer = search(served, include_answer=True).json()["answer"]
    assert answer == f"At six.\n\nAt six.\nSource: Tides ({URL})"


def test_a_search_reports_its_cost_which_from_the_cache_is_nothing(pool):
    served = pool("tavily")
    replies = [search(served, search_depth="advanced", include_usage=True) for _ in range(2)]
    assert ['"usage":{"credits":2}' in replies[0].text, replies[1].json()["usage"]] == [
        True,
        {"credits": 0},
    ]


@pytest.mark.parametrize(
    ("body", "begins"),
    [
        ({"query": None}, "query: Field required"),
        ({"query": " "}, "query: "),
        ({"max_results": "many"}, "max_results: "),
        ({"search_depth": "deep"}, "search_depth: Input should be 'basic', 'advanced'"),
        ({"time_range": ["d"]}, "time_range: Input should be 'day'"),
        ({"include_answer": "yes please"}, "include_answer: Input should be true, false, basic or"),
        ({"include_raw_content": {}}, "include_raw_content: Input should be true, false, markdown"),
        ({"country": "Atlantis"}, "country: Input should be a code such as IT"),
        ({"topic": "news", "days": 1e30}, "days: Input should be a number"),
        ({"include_domains_mode": "only"}, "include_domains_mode: "),
        ({"include_domains_mode": "prefer", "include_domains": ["?"]}, "include_domains.0: "),
        ({"include_domains_mode": "prefer", "include_domains": ["?"] * 999}, "include_domains: "),
    ],
)
def test_a_wrong_field_is_a_400_that_names_it_as_the_client_wrote_it(pool, sim, body, begins):
    status, message = error_of(search(pool("tavily"), **body))
    assert (status, message[: len(begins)]) == (400, begins)
    assert not sim.tavily.searches


def test_spent_quota_is_432_at_first_and_once_the_key_is_parked(pool, sim):
    served = pool(tavily=[spent_key(sim.tavily)])
    for _ in range(2):
        status, message = error_of(search(served))
        assert (status, message[:22]) == (432, "tavily is out of quota")


def test_a_cooling_pool_is_429_with_the_time_to_wait(pool, sim):
    sim.tavily.fail(faults.rate_limit(retry_after=120))
    reply = search(pool("tavily", deadline_ms=60_000))
    assert error_of(reply)[0] == 429
    assert 60 < int(reply.headers["retry-after"]) <= 120


def test_a_missing_key_is_told_apart_from_a_busy_one(pool):
    status, message = error_of(search(pool("tavily"), "/p/doubao/search"))
    assert (status, message[:21]) == (503, "doubao is not set up.")


def test_no_error_holds_the_word_that_makes_pi_drop_a_batch(pool, sim):
    sim.tavily.fail(faults.status(500, {"detail": {"error": "Upstream ABORTED the call"}}))
    served = pool("tavily")
    replies = search(served), search(served, include_domains=["abort"])
    assert [reply.status_code for reply in replies] == [502, 400]
    assert "Upstream" in replies[0].text
    assert not [reply for reply in replies if "abort" in reply.text.lower()]


@pytest.mark.parametrize("route", ["search", "extract"])
def test_the_path_pins_a_provider(pool, sim, route):
    reply = search(pool("tavily", "exa"), f"/p/exa/{route}", urls=URL)
    assert reply.json()["provider"] == "exa"
    assert not sim.tavily.calls


def test_json_that_curl_calls_a_form_is_still_json_and_a_form_is_still_a_form(pool):
    served, form = pool("exa"), {"content-type": "application/x-www-form-urlencoded"}
    bodies = "\ufeff\r\n" + " " * 20 + '{"query": "a&q=b"}', "q={a}"
    replies = [served.http.post("/search", content=body, headers=form) for body in bodies]
    assert [reply.json()["query"] for reply in replies] == ["a&q=b", "{a}"]


@pytest.mark.parametrize("route", ["/search", "/extract"])
def test_a_client_that_hangs_up_ends_the_vendors_call(pool, sim, route):
    sim.tavily.fail(faults.stall(), on=route[1:])
    served = pool("tavily", request_timeout_ms=0, deadline_ms=600_000)
    with asking(served, route, {"query": "tides", "urls": URL}):
        call = eventually(lambda: next((c for c in sim.calls if c.kind == route[1:]), None))
    eventually(lambda: call.hung_up)


def test_a_client_that_hangs_up_wastes_no_usage_call(pool, sim):
    sim.tavily.fail(faults.stall(0.5), on="usage")
    served = pool("tavily")
    with raw_request(served, ["GET /usage HTTP/1.1", "Host: 127.0.0.1"]):
        call = eventually(lambda: next(iter(sim.calls), None))
    eventually(lambda: not served.service.in_flight)
    assert served.http.get("/usage").status_code == 200
    assert (list(sim.calls), call.hung_up) == ([call], False)


def test_extract_hands_on_its_options_and_lists_the_failures(pool, sim):
    sim.tavily.dead_urls = {dead := "https://example.org/gone"}
    options = {"extract_depth": "advanced", "format": "text", "query": "x", "chunks_per_source": 5}
    body = {"urls": [URL, dead], **options}
    reply = pool("tavily").http.post("/extract", json=body | {"include_usage": True}).json()
    assert next(c for c in sim.calls if c.kind == "extract").body.items() >= body.items()
    assert [(page["url"], bool(page["raw_content"])) for page in reply["results"]] == [(URL, True)]
    assert reply["failed_results"] == [{"url": dead, "error": "Failed to fetch url"}]
    assert reply["usage"] == {"credits": 0}


def test_the_gateway_fetches_no_page_itself_unless_told_to(pool, sim):
    reply = pool("doubao").http.post("/extract", json={"urls": sim.exa.settings["base_url"]})
    status, message = error_of(reply)
    assert (status, "needs a key of one of tavily, exa" in message) == (503, True)
    assert not sim.calls


def test_usage_adds_up_the_pool_and_counts_an_account_once(pool, sim):
    own = sim.tavily.add_key(credits=100)
    team = sim.tavily.add_key(credits=1000, account="team")
    twin = sim.tavily.add_key(account="team")
    own.spend()
    served = pool(tavily=[own, entry(team, account="team"), entry(twin, account="team")])
    replies = [served.http.get("/usage").json() for _ in range(2)]
    assert replies[0] == replies[1]
    assert replies[0]["key"] == {"usage": 100, "limit": 1100}
    assert replies[0]["account"].items() >= {"plan_usage": 100, "plan_limit": 1100}.items()
    assert len(sim.tavily.calls) == 3


def test_usage_has_no_limit_while_one_provider_has_none(pool, sim):
    served = pool("cloudsway", tavily=[sim.tavily.add_key(credits=100)])
    search(served, provider="cloudsway")
    assert served.http.get("/usage").json()["key"] == {"usage": 1, "limit": None}
    assert served.http.get("/p/tavily/usage").json()["key"] == {"usage": 0, "limit": 100}
    assert error_of(served.http.get("/p/tavly/usage"))[0] == 400


def test_a_token_is_taken_from_the_body_and_sees_its_own_budget(pool):
    served = pool("tavily", server={"require_token": True})
    token = served.service.tokens.create("ana", monthly_budget=2)
    for refused in (
        search(served, query=None),
        search(served, "/extract"),
        served.http.get("/usage"),
    ):
        assert error_of(refused)[0] == 401
    assert search(served, api_key=token).status_code == 200
    assert search(served, "/extract", urls=URL, api_key=token).status_code == 200
    assert error_of(search(served, api_key=token))[0] == 432
    assert served.http.get("/usage", headers=bearer(token)).json()["key"] == {
        "usage": 2,
        "limit": 2,
    }


@pytest.mark.parametrize(
    ("method", "path"),
    [("POST", "/crawl"), ("POST", "/map"), ("POST", "/research"), ("GET", "/research/1")],
)
def test_tavilys_other_products_are_refused_clearly(pool, method, path):
    status, message = error_of(pool("tavily").http.request(method, f"/p/tavily{path}"))
    assert status == 400
    assert f"does not serve {path.removesuffix('/1')}. Use /search and /extract" in message
