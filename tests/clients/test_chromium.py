"""Pages on two other origins, of which one is in `allowed_origins`."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.simulators import Page, WebPage
from tests.support.browser import browser, page  # noqa: F401

URL = "https://example.org/tides"
CALL = """async ([url, token, body]) => {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${token}` };
  try {
    const post = body && { method: "POST", body: JSON.stringify(body) };
    const reply = await fetch(url, { headers, ...post });
    return `${reply.status} ${await reply.text()}`;
  } catch {
    return "blocked";
  }
}"""
# What a page can send with no preflight, though it cannot read the replies.
UNASKED = """async (gateway) => {
  await fetch(`${gateway}/search?q=tides`, { mode: "no-cors" }).catch(() => {});
  const post = { mode: "no-cors", method: "POST", body: '{"query": "tides"}' };
  await fetch(`${gateway}/search`, post).catch(() => {});
}"""


class Blank(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def port(served):
    """`localhost` on this port is allowed, and `127.0.0.1` is not."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        origins = [f"http://localhost:{site.server_port}"]
        changes = {"server.allowed_origins": origins, "server.require_token": False}
        served.admin.post("/admin/settings", json={"changes": changes}).raise_for_status()
        yield site.server_port
        site.shutdown()


def test_an_allowed_origin_searches_reads_and_sees_errors_but_cannot_administer(
    page,  # noqa: F811
    port,
    served,
    sim,
):
    sim.doubao.pages, sim.web[URL] = [Page(URL, "Tides", "At six.")], WebPage("High water.")
    page.goto(f"http://localhost:{port}/")

    def call(path, body=None, token=served.token):
        return page.evaluate(CALL, [served.url + path, token, body])

    assert "At six." in call("/search", {"query": "tides"})
    assert "High water." in call(f"/jina/{URL}")
    assert call("/v1/search", {"query": ""}).startswith("400 ")
    for path in "/admin/status", "/dashboard/files", "/metrics":
        assert call(path, token=served.admin_token) == "blocked"


def test_a_foreign_origin_spends_nothing(page, port, served, sim):  # noqa: F811
    for origin in f"http://127.0.0.1:{port}", f"http://localhost:{served.port}":
        page.goto(f"{origin}/healthz")
        assert (
            page.evaluate(CALL, [f"{served.url}/search", served.token, {"query": "a"}]) == "blocked"
        )
        page.evaluate(UNASKED, served.url)
    assert served.log().count("with 403") >= 6
    assert not sim.tavily.searches + sim.doubao.searches
