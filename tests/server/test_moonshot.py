import datetime

import pytest

from tests.simulators import Page, WebPage
from tests.support.sim import write_home

URL = "https://example.org/tides"


@pytest.fixture
def http(sim, home, gateway):
    write_home(home, sim, tavily=[sim.tavily.add_key()])
    return gateway().http


def test_a_result_has_every_field_and_no_null(http, sim):
    day = datetime.datetime(2026, 9, 1, 8, tzinfo=datetime.UTC)
    sim.tavily.pages = [Page(URL, "Tides", "At six.", published=day), Page(f"{URL}/2", "", "")]
    reply = http.post("/moonshot/search", json={"text_query": "tides", "limit": 2})
    shared = {"site_name": "example.org", "content": ""}
    assert reply.json()["search_results"] == [
        {"url": URL, "title": "Tides", "snippet": "At six.", "date": "2026-09-01", **shared},
        {"url": f"{URL}/2", "title": "", "snippet": "", "date": "", **shared},
    ]
    assert sim.tavily.searches[0].body["max_results"] == 2


def test_a_page_is_plain_markdown_and_a_dead_one_is_an_error(http, sim):
    sim.web[URL], sim.web[f"{URL}/gone"] = WebPage("潮汐 at six."), WebPage(status=404)
    page = http.post("/moonshot/fetch", json={"url": URL})
    assert page.text == "潮汐 at six."
    assert page.headers["content-type"] == "text/markdown; charset=utf-8"
    dead = http.post("/moonshot/fetch", json={"url": f"{URL}/gone"})
    assert dead.status_code == 422
    assert dead.json()["error"]["message"].startswith("tavily")
