"""The scripts in `scripts/` call each client, in the environment that holds it."""

import pytest

from tests.simulators import Page, WebPage
from tests.support.sim import write_home

URL = "https://example.org/tides"
PAGES = [Page(URL, "潮汐", "At six."), Page("https://example.com/", "Spam", "Buy.")]
FOUND = [[URL, "潮汐", "At six."]]


@pytest.fixture(autouse=True)
def web(sim):
    sim.tavily.pages = sim.doubao.pages = sim.exa.pages = PAGES
    sim.web[URL] = WebPage("High water is at six.", "Tides")
    sim.web["https://example.org/gone"] = WebPage(status=404)


@pytest.fixture
def second_key(sim, home, served):
    """A Tavily key behind a spent one."""
    spent, key = sim.tavily.add_key(), sim.tavily.add_key()
    spent.spend()
    write_home(home, sim, tavily=[spent, key], server={"require_token": True})
    return key


def test_exa_py(run_client):
    report = run_client("with_exa.py")
    assert (report["found"], report["highlights"]) == (FOUND, ["At six."])
    assert "Dropped 1 result outside the domain filter." in report["notices"]
    assert (report["read"], report["statuses"]) == (["High water is at six."], ["success", "error"])
    assert "cannot apply includeText" in report["refused"]
    assert "tavily is out of quota" in report["spent"]
    assert "End the base URL with /exa" in report["no_prefix"]


def test_firecrawl_py(run_client):
    report = run_client("with_firecrawl.py")
    assert (report["found"], report["news"]) == (FOUND, "At six.")
    assert report["scraped"] == [[URL, "At six."]]
    assert report["page"] == [
        "Tides",
        "High water is at six.",
        "Only markdown is given, not rawHtml.",
    ]
    assert "Status code 422. exa" in report["dead"]
    assert report["refused"].startswith("BadRequestError")
    assert report["unknown"].startswith("UnauthorizedError")
    assert "tokens show" in report["unknown"]


def test_langchains_searx_wrapper_shows_the_results(run_client, second_key):
    report = run_client("with_searx_wrapper.py")
    assert report == {"text": "At six.\n\nBuy.", "links": [page.url for page in PAGES]}


def test_litellm_in_each_format_and_at_tavilys_own_price(run_client, second_key):
    report = run_client("with_litellm.py")
    assert report == dict.fromkeys(("tavily", "exa_ai", "firecrawl", "serper"), FOUND)
    assert second_key.searches[0].cost == 1
