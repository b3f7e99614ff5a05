"""Exa's, Firecrawl's, Serper's and Jina Reader's formats. `tests/clients` runs their clients."""

import datetime

import pytest

from searchpool.config.home import Home
from searchpool.config.tokens import Tokens
from tests.simulators import Page, WebPage
from tests.support.sim import entry, write_home

URL = "https://example.org/tides"
EXA, FIRECRAWL, SERPER = "/exa/search", "/v2/search", "/serper/search"
QUERY = {"query": "tides", "q": "tides", "text_query": "tides", "url": URL, "urls": [URL]}
FILLER = "Nothing of note is said in this sentence. " * 200
REPORT_THE_STATUS = "jina", "firecrawl", "parallel", "exa"
MESSAGES = {
    EXA: lambda body: body["error"],
    "/exa/contents": lambda body: body["error"],
    FIRECRAWL: lambda body: body["success"] is False and body["error"],
    "/v2/scrape": lambda body: body["success"] is False and body["error"],
    SERPER: lambda body: body["message"],
    f"/jina/{URL}": lambda body: body["readableMessage"],
    "/moonshot/search": lambda body: body["error"]["message"],
    "/moonshot/fetch": lambda body: body["error"]["message"],
}


@pytest.fixture
def http(sim, home, gateway):
    keys = {name: [entry(sim[name].add_key(), rpm=60_000)] for name in ("tavily", "exa")}
    write_home(home, sim, **keys, hedge=False)
    return gateway().http


def ask(http, path, **fields):
    return http.get(path) if "/jina/http" in path else http.post(path, json=QUERY | fields)


def days_ago(count):
    return str(datetime.date.today() - datetime.timedelta(count))


def test_each_filter_reaches_the_vendor(http, sim):
    may = {"start_date": "2026-05-01", "end_date": "2026-05-31"}
    cases = [
        (EXA, {"includeDomains": ["a.com"]}, {"include_domains": ["a.com"]}),
        (EXA, {"excludeDomains": ["https://a.com/"]}, {"exclude_domains": ["a.com"]}),
        (
            EXA,
            {"startPublishedDate": "2026-05-01T08:00:00.000Z", "endPublishedDate": "2026-05-31"},
            may,
        ),
        (EXA, {"category": "news", "numResults": 3}, {"topic": "news", "max_results": 3}),
        (EXA, {"userLocation": "IT"}, {"country": "italy"}),
        (EXA, {"includeDomains": ["a.com/blog"]}, {"include_domains": ["a.com/blog"]}),
        (FIRECRAWL, {"excludeDomains": ["a.com/blog"]}, {"exclude_domains": ["a.com/blog"]}),
        (FIRECRAWL, {"includeDomains": ["b.com"]}, {"include_domains": ["b.com"]}),
        (FIRECRAWL, {"excludeDomains": ["b.com"]}, {"exclude_domains": ["b.com"]}),
        (FIRECRAWL, {"tbs": "qdr:w", "limit": 2}, {"time_range": "week", "max_results": 2}),
        (
            FIRECRAWL,
            {"sources": [{"type": "news", "tbs": "qdr:d"}]},
            {"topic": "news", "time_range": "day"},
        ),
        (FIRECRAWL, {"location": "Germany"}, {"country": "germany"}),
        (SERPER, {"tbs": "cdr:1,cd_min:5/1/2026,cd_max:05/31/2026"}, may),
        (SERPER, {"tbs": "qdr:d3"}, {"start_date": days_ago(3)}),
        (SERPER, {"gl": "cn", "hl": "zh-cn"}, {"country": "china", "language": "zh"}),
        (SERPER, {"gl": "us", "location": "Kyoto, Japan"}, {"country": "japan"}),
    ]
    for count, (path, fields, sent) in enumerate(cases, 1):
        assert ask(http, path, **fields).status_code == 200, fields
        assert len(sim.tavily.searches) == count
        assert sent.items() <= sim.tavily.searches[-1].body.items(), fields


def test_what_cannot_be_honoured_is_refused_by_name_and_costs_nothing(http, sim):
    cases = [
        (EXA, "includeText", ["tide"]),
        (EXA, "startCrawlDate", "2026-05-01"),
        (EXA, "startPublishedDate", "May"),
        (EXA, "category", "people"),
        (EXA, "excludeDomains", ["not a domain"]),
        (EXA, "contents", {"summary": {"schema": {"type": "object"}}}),
        (EXA, "userLocation", "Atlantis"),
        ("/exa/contents", "subpages", 3),
        (FIRECRAWL, "categories", [{"type": "pdf"}]),
        (FIRECRAWL, "sources", ["web", "images"]),
        (FIRECRAWL, "sources", ["alexandria"]),
        (FIRECRAWL, "tbs", "sbd:1,qdr:w"),
        ("/v2/scrape", "formats", ["screenshot"]),
        ("/v2/scrape", "includeTags", ["main"]),
        ("/v2/scrape", "actions", [{"type": "click"}]),
        (SERPER, "tbs", "qdr:h"),
        (SERPER, "tbs", "cdr:1,cd_min:31/31/2026"),
        (SERPER, "location", "Los Angeles, CA"),
        (SERPER, "gl", "Atlantis"),
        (SERPER, "type", "images"),
    ]
    for path, name, value in cases:
        reply = ask(http, path, **{name: value})
        assert reply.status_code == 400, (name, value)
        assert name in MESSAGES[path](reply.json()), reply.text
    for header in {"X-Target-Selector": "main"}, {"X-Return-Format": "html"}, {"X-Robots-Txt": "*"}:
        assert http.get(f"/jina/{URL}", headers=header).status_code == 400
    assert not sim.tavily.searches + sim.tavily.reads


def test_a_value_of_any_type_is_never_our_fault(http):
    names = "contents text numResults startPublishedDate userLocation urls sources formats tbs"
    for path in MESSAGES:
        for name in [*names.split(), "includeDomains", "scrapeOptions", "num", "limit", "maxAge"]:
            for value in 10**400, "[", [[]], ["//["], {"country": 1}:
                assert ask(http, path, **{name: value}).status_code < 500, (path, name, value)


def test_prefixes_pin_and_carry_a_token_and_each_error_has_its_formats_form(sim, home, gateway):
    spent = sim.tavily.add_key()
    spent.spend()
    keys = {"tavily": [spent], "jina": [sim.jina.add_key()]}
    write_home(home, sim, **keys, server={"require_token": True}, cache_ttl_ms=0)
    http, token = gateway().http, Tokens(Home(home, home)).create("ana")
    for path, message in MESSAGES.items():
        unknown, failed = ask(http, path), ask(http, f"/t/{token}/p/tavily{path}")
        assert (unknown.status_code, "tokens show" in message(unknown.json())) == (401, True)
        assert "out of quota" in message(failed.json()), path
        assert (failed.status_code == 402) == path.startswith(("/exa", "/v2"))
        assert ask(http, f"/t/{token}/p/jina{path}").status_code == 200, path


def test_exas_text_keeps_the_passage_and_its_dates_keep_their_time_of_day(http, sim):
    def at(hour):
        return datetime.datetime(2026, 5, 1, hour, tzinfo=datetime.UTC)

    text = f"{FILLER}The tides turn at six. {FILLER}"
    sim.tavily.pages = [
        Page(f"{URL}/early", "Early", "At five.", published=at(7)),
        Page(URL, "Tides", "At six.", published=at(9), content=text),
    ]
    contents = {"text": {"maxCharacters": 200}, "highlights": True}
    reply = ask(http, EXA, contents=contents, startPublishedDate="2026-05-01T08:00:00Z")
    (result,) = reply.json()["results"]
    assert (result["url"], result["highlights"]) == (URL, ["At six."])
    assert "The tides turn at six." in result["text"]
    assert len(result["text"]) <= 200


@pytest.mark.parametrize(
    ("sources", "served", "left_out"),
    [
        (["web", "alexandria"], ["web"], "alexandria"),
        ([{"type": "alexandria"}, {"type": "news"}], ["news"], "alexandria"),
        (["web", "news", "exchange"], ["web", "news"], "exchange"),
    ],
)
def test_firecrawls_own_catalogues_are_left_out_with_a_warning(
    http, sim, sources, served, left_out
):
    reply = ask(http, f"/p/tavily{FIRECRAWL}", sources=sources, domainTools=True).json()
    assert (list(reply["data"]), len(sim.tavily.searches)) == (served, len(served))
    assert reply["warning"] == f"Only web and news are searched, not {left_out}."


def test_without_a_count_each_format_gives_as_many_results_as_its_vendor(http, sim):
    sim.tavily.pages = [Page(f"{URL}/{n}", "Tides", "At six.") for n in range(20)]
    assert len(ask(http, f"/p/tavily{FIRECRAWL}").json()["data"]["web"]) == 10
    assert len(ask(http, f"/p/tavily{EXA}").json()["results"]) == 10
    assert len(ask(http, f"/p/tavily{SERPER}").json()["organic"]) == 10
    assert len(ask(http, "/p/tavily/search").json()["results"]) == 5


def test_exas_type_reaches_exa(http, sim):
    ask(http, f"/p/exa{EXA}", type="fast")
    ask(http, f"/p/exa{EXA}", type="neural")
    assert [call.body["type"] for call in sim.exa.searches] == ["fast", "auto"]


def crawl_errors(http, urls, path="/exa/contents"):
    errors = (each["error"] for each in ask(http, path, urls=list(urls)).json()["statuses"])
    return [(error["tag"], error["httpStatusCode"]) for error in errors]


def test_exas_statuses_say_what_the_site_answered_whoever_read_it(sim, home, gateway, site):
    readers = {name: [entry(sim[name].add_key(), rpm=60_000)] for name in REPORT_THE_STATUS}
    write_home(home, sim, **readers, direct={"proxy": site.url}, server={"direct_fetch": True})
    tags = {404: "NOT_FOUND", 410: "NOT_FOUND", 403: "HTTP_403", 503: "HTTP_503"}
    site.pages = {f"http://example.org/{status}": status for status in tags}
    sim.web.update({url: WebPage(status=status) for url, status in site.pages.items()})
    http, expected = gateway().http, [(f"CRAWL_{tag}", status) for status, tag in tags.items()]
    for reader in "direct", *readers:
        assert crawl_errors(http, site.pages, f"/p/{reader}/exa/contents") == expected, reader


@pytest.mark.parametrize("reader", ["linkup", "keenable"])
def test_exas_statuses_know_a_readers_own_code_for_a_dead_page(sim, home, gateway, reader):
    write_home(home, sim, **{reader: [sim[reader].add_key()]})
    sim.web[URL] = WebPage(status=404)
    assert crawl_errors(gateway().http, [URL]) == [("CRAWL_NOT_FOUND", 404)]


def test_a_later_readers_vague_reason_does_not_hide_the_sites_status(sim, home, gateway, site):
    site.pages = {"http://example.org/": 403}
    sim.web["http://example.org/"] = WebPage(slow=True)
    direct = {"direct": {"proxy": site.url}, "server": {"direct_fetch": True}}
    write_home(home, sim, tavily=[sim.tavily.add_key()], **direct)
    assert crawl_errors(gateway().http, site.pages) == [("CRAWL_HTTP_403", 403)]
    assert len(sim.tavily.reads) == 1


def test_exas_statuses_tag_the_failures_that_have_no_status(http, sim):
    sim.web[URL] = WebPage(slow=True)
    assert crawl_errors(http, ["ftp://example.org/"]) == [("UNSUPPORTED_URL", None)]
    assert crawl_errors(http, [URL], "/p/exa/exa/contents") == [("CRAWL_TIMEOUT", None)]
    assert crawl_errors(http, [URL], "/p/tavily/exa/contents") == [("CRAWL_UNKNOWN_ERROR", None)]


def test_a_client_that_wants_a_new_copy_gets_one(http, sim):
    ask(http, "/v2/scrape")
    ask(http, "/v2/scrape", maxAge=10**9)
    assert len(sim.tavily.reads) == 1
    ask(http, "/v2/scrape", maxAge=0)
    ask(http, "/exa/contents", livecrawl="always")
    http.get(f"/jina/{URL}", headers={"X-No-Cache": "true"})
    assert len(sim.tavily.reads) == 4
    for seconds in "1", "999999999":
        http.get(f"/jina/{URL}", headers={"X-Cache-Tolerance": seconds})
        assert len(sim.tavily.reads) == 5


def test_exas_cost_is_what_the_vendor_billed(http, sim):
    for path in EXA, "/exa/contents":
        paid, cached = (ask(http, f"/p/exa{path}").json() for _ in range(2))
        billed = (sim.exa.reads or sim.exa.searches)[-1].cost
        assert paid["costDollars"] == {"total": pytest.approx(billed)}
        assert "costDollars" not in cached


def test_searxng_and_moonshot_say_what_was_left_out(sim, home, gateway):
    write_home(home, sim, doubao=[sim.doubao.add_key()])
    http = gateway().http
    asked = "/search?q=tides&categories=news&safesearch=1&engines=bing"
    notices = " ".join(http.get(asked).json()["notices"])
    assert all(word in notices for word in ("topic news", "safesearch", "engines"))
    assert "categories" in http.get("/search?q=tides&categories=images").json()["notices"][0]
    assert "notices" not in http.get("/search?q=tides&categories=general&safesearch=0").json()
    reply = ask(http, "/moonshot/search", text_query="tides site:a.com")
    assert "site:" in reply.json()["notices"][0]


def test_serpers_pages_follow_one_another_and_end_at_no_cost(http, sim):
    sim.tavily.pages = [Page(f"{URL}/{n}", "Tides", "At six.") for n in range(20)]
    assert ask(http, SERPER, num=2, page=2).json()["organic"] == [
        {"title": "Tides", "link": f"{URL}/{n}", "snippet": "At six.", "position": n - 1}
        for n in (2, 3)
    ]
    beyond = ask(http, SERPER, page=3).json()
    assert (beyond["organic"], "first 20" in beyond["notices"][0]) == ([], True)
    assert len(sim.tavily.searches) == 1


def test_jina_takes_the_url_as_it_was_written(http, sim):
    url = "https://example.org/p/a%2Fb//jina/?q=%E6%BD%AE&b=1"
    for page in url, f"{URL}/":
        sim.web[page] = WebPage("At six.", "Tides")
    for path, page in {
        f"/p/exa/jina/{url}": url,
        f"/p/exa/jina/{URL}/": f"{URL}/",
        "/p/exa/jina/https:/example.org/tides/": f"{URL}/",
        "/p/exa/jina/https%3A%2F%2Fexample.org%2Ftides%2F": f"{URL}/",
    }.items():
        text = http.get(path).text
        assert text.startswith(f"Title: Tides\n\nURL Source: {page}\n\n")
        assert text.endswith("Markdown Content:\nAt six.")
    as_json = http.get(f"/jina/{url}", headers={"Accept": "application/json"})
    assert as_json.json()["data"]["content"] == "At six."
