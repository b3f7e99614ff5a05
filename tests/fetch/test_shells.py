"""Reading pages by the command, the gateway and MCP's tool, with real pages served by nginx."""

import subprocess
from pathlib import Path

import pytest

from searchpool import InvalidRequestError, SyncSearchPool
from searchpool.mcp.tools import read_fetch
from tests.support.cli import searchpool
from tests.support.gateway import bearer, end
from tests.support.programs import free_port, missing, require, wait_for_port
from tests.support.sim import write_home
from tests.support.site import LOOPBACK

MANUAL = Path("/usr/share/doc/python3.11/html")
URL = "https://example.org/tides"


@pytest.fixture
def manual(tmp_path):
    """The address at which nginx serves Python's manual, compressed."""
    if not MANUAL.exists():
        missing("python3.11-doc is not installed")
    kinds, port = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"), free_port()
    folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders}"
        "gzip on; types { text/html html; image/png png; }"
        f"server {{ listen 127.0.0.1:{port}; root {MANUAL}; }} }}"
    )
    process = subprocess.Popen([require("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "log"])
    wait_for_port(port, process)
    yield f"http://127.0.0.1:{port}"
    end(process)


def test_with_no_key_the_command_reads_real_pages(home, sim, manual):
    write_home(home, sim, direct=LOOPBACK)
    page = f"{manual}/library/json.html"
    whole = searchpool("fetch", page)
    assert (whole.code, whole.out.startswith("# ")) == (0, True)
    assert "\n>>> import json\n>>> json.dumps(" in whole.out
    assert f"]({manual}/library/pickle.html" in whole.out
    assert "(read by direct)" in whole.err

    asked = searchpool("fetch", page, "--query", "sort_keys dictionaries", "--max-chars", 600)
    assert ("sorted by key" in asked.out, len(asked.out) <= 601) == (True, True)

    paths = "tutorial", "nothing.html", "_images/turtle-star.png"
    mixed = searchpool("fetch", *(f"{manual}/{path}" for path in paths), "--json")
    assert (mixed.code, mixed.json["pages"][0]["url"]) == (1, f"{manual}/tutorial")
    gone, image = (failed["message"] for failed in mixed.json["failed"])
    assert ("HTTP 404" in gone, "image/png" in image, sim.calls) == (True, True, [])


def test_the_command_says_how_to_go_on_and_passes_no_control_code(home, sim, site):
    write_home(home, sim, direct=LOOPBACK)
    site.pages["/"] = "\x1b[2Jone\ttwo three"
    outcome = searchpool("fetch", site.url, "--max-chars", 10)
    assert ("one\t" in outcome.out, "\x1b" in outcome.text) == (True, False)
    assert "--offset 10" in outcome.err


def test_the_blocking_pool_reads(home, sim, site):
    write_home(home, sim, direct=LOOPBACK)
    site.pages["/"] = "Tides."
    with SyncSearchPool() as pool:
        assert pool.fetch(site.url).to_dict()["pages"] == [
            {
                "url": site.url,
                "content": "Tides.",
                "provider": "direct",
                "total_chars": 6,
                "partial": False,
                "cached": False,
            }
        ]


@pytest.mark.parametrize("path", ["/v1/fetch", "/extract"])
def test_the_gateway_reads_from_its_machine_only_with_direct_fetch(home, sim, site, gateway, path):
    tables = {"doubao": [sim.doubao.add_key()], "direct": LOOPBACK}
    write_home(home, sim, **tables)
    site.pages["/"] = "Tides."
    refused = gateway().http.post(path, json={"urls": site.url})
    assert (refused.status_code, "direct_fetch" in refused.text, site.asked) == (503, True, [])

    write_home(home, sim, **tables, server={"direct_fetch": True})
    assert '"Tides."' in gateway().http.post(path, json={"urls": site.url}).text


def test_a_fetch_counts_once_against_a_token_and_keeps_to_the_paths_provider(home, sim, gateway):
    keys = {"tavily": [sim.tavily.add_key()], "exa": [sim.exa.add_key()]}
    write_home(home, sim, **keys, server={"require_token": True})
    served = gateway()
    token = bearer(served.service.tokens.create("ana", monthly_budget=1))
    body = {"urls": [URL, f"{URL}/2"]}
    first, second = (served.http.post("/p/exa/v1/fetch", json=body, headers=token) for _ in "12")
    assert [page["provider"] for page in first.json()["pages"]] == ["exa", "exa"]
    assert second.status_code == 429


@pytest.mark.parametrize(
    ("arguments", "fields"),
    [
        ({"url": f"<{URL}>", "query": "null", "offset": None}, {}),
        ({"link": URL, "prompt": "tides", "maxLength": "50"}, {"query": "tides", "max_chars": 50}),
        ({"url": URL, "max_chars": 10**9, "start_index": 5}, {"max_chars": 200_000, "offset": 5}),
        ({"url": URL, "max_chars": -1, "query": 2026}, {"query": "2026", "max_chars": 4000}),
        ({"url": f"{URL}, {URL}/a b.pdf"}, {"urls": [URL, f"{URL}/a b.pdf"], "max_chars": 10_000}),
        ({"urls": f'["{URL}", "{URL}/2"]'}, {"urls": [URL, f"{URL}/2"], "max_chars": 10_000}),
    ],
)
def test_the_tool_takes_what_has_one_clear_meaning(arguments, fields):
    assert read_fetch(arguments) == ({"urls": [URL], "max_chars": 20_000} | fields, ())


def test_the_tool_names_what_it_ignores_or_cannot_read():
    assert "format" in read_fetch({"url": URL, "format": "html"}).notices[0]
    with pytest.raises(InvalidRequestError, match="max_chars"):
        read_fetch({"url": URL, "max_chars": "many"})
