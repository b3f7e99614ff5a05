"""Each guard on each route of a real `searchpool serve`. A new route is covered by being added."""

import re

import pytest

from searchpool.config.home import Home
from searchpool.config.tokens import Tokens
from searchpool.server.app import routes
from tests.support.gateway import AS_JSON, bearer, raw_request, signed_in
from tests.support.sim import write_home

ROUTES = [
    *(
        (method, re.sub("{.*}", "icon.svg", route.path))
        for route in routes()
        for method in sorted(route.methods - {"HEAD"})
    ),
    ("GET", "/?q=tides"),
    ("GET", "/p/tavily/jina/https://example.org/"),
    ("GET", "/p/tavily/search?q=tides"),
]
ADMIN = [(method, path) for method, path in ROUTES if "/admin/" in path]

# These neither spend nor tell: the page's own files, and the refusals of Tavily's other products.
OPEN = re.compile(r"/(healthz|dashboard/(icon.svg|files)|crawl|map|research.*)?")

ANOTHER_SITES_PAGE = [
    {"Host": "rebound.example:8437"},
    {"Host": "rebound.example", "Origin": "http://rebound.example"},
    {"Origin": "https://other.example"},
    {"Origin": "http://127.0.0.1:3000"},
    {"Origin": "null"},
    {"Origin": "https://allowed.example.other.example"},
    {"Origin": "http://allowed.example"},
]
NO_ORIGIN = [{"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}]
ALLOWED = "https://allowed.example"
# All that a page or a desktop app may reach. A new route is closed to them, or is listed here.
FOR_PAGES = re.compile(
    r"(/p/tavily)?/(\?q=.*|search.*|extract|config|mcp|openapi.json"
    r"|(v1|v2|exa|serper|jina|moonshot)/.*)"
)
MALFORMED = [b"{", b"\xff", b"[" * 50_000, b'{"a":' * 50_000 + b"1" + b"}" * 50_000, b"[]", b"7"]


@pytest.fixture
def start(sim, home, serve):
    def with_settings(**server):
        write_home(home, sim, tavily=[sim.tavily.add_key()], server=server)
        return serve()

    return with_settings


def as_owner(served):
    """The headers that open a path."""
    session, admin = signed_in(served), bearer(served.admin_token)
    return lambda path: AS_JSON | (session if path.startswith("/dashboard") else admin)


def test_another_sites_page_reaches_no_route_even_with_a_token(sim, start):
    served = start(allowed_origins=[ALLOWED])
    owner = as_owner(served)
    for method, path in ROUTES:
        for page in ANOTHER_SITES_PAGE:
            reply = served.http.request(method, path, json={}, headers=owner(path) | page)
            assert reply.status_code == 403, (path, page)
            assert "access-control-allow-origin" not in reply.headers
    assert not sim.calls


def test_a_link_or_image_on_another_site_reaches_no_route(sim, start):
    served = start(allowed_origins=[ALLOWED])
    for method, path in ROUTES:
        for page in NO_ORIGIN:
            for key in {}, bearer("sp-unknown"):
                reply = served.http.request(method, path, json={"query": "a"}, headers=page | key)
                assert reply.status_code == 403, (path, page)
    assert not sim.calls


def test_an_allowed_origin_or_a_desktop_app_only_searches_and_reads(start):
    served = start(allowed_origins=[ALLOWED])
    owner = as_owner(served)
    for method, path in ROUTES:
        is_open = bool(FOR_PAGES.fullmatch(path))
        for caller in NO_ORIGIN[0], {"Origin": ALLOWED}:
            reply = served.http.request(method, path, json={}, headers=owner(path) | caller)
            assert (reply.status_code != 403) == is_open, (method, path, caller)
            granted = reply.headers.get("access-control-allow-origin")
            assert granted == (caller.get("Origin") if is_open else None), (method, path)
        preflight = served.http.options(path, headers={"Origin": ALLOWED})
        assert preflight.status_code == (204 if is_open else 403), path


def test_tokens_guard_what_spends_or_tells_and_only_the_owners_administers(sim, home, start):
    served = start(require_token=True)
    client = bearer(Tokens(Home(home, home)).create("laptop"))
    for method, path in ROUTES:
        for headers in {}, bearer("sp-unknown"):
            reply = served.http.request(method, path, json={"query": "a"}, headers=headers)
            assert (reply.status_code == 401) != bool(OPEN.fullmatch(path)), (method, path)
    write_home(home, sim)
    for method, path in ADMIN:
        for headers in {}, client:
            assert served.http.request(method, path, headers=headers).status_code == 401, path
    assert not sim.calls


def test_bodies_are_bounded_and_well_formed_on_every_route(sim, start):
    served = start()
    owner = as_owner(served)
    for method, path in ROUTES:
        with raw_request(served, [f"{method} {path} HTTP/1.1", "Content-Length: 1048577"]) as sent:
            assert sent.recv(12) == b"HTTP/1.1 413", path
    for path in [path for method, path in ROUTES if method == "POST"]:
        headers = owner(path)
        if "/admin/" in path:
            plain = headers | {"Content-Type": "text/plain"}
            assert served.http.post(path, content="{}", headers=plain).status_code == 415, path
        # These read no body.
        if OPEN.fullmatch(path) or path.endswith(("/stop", "/usage/refresh")):
            continue
        unannounced = iter([b" " * (2**20 + 1)])
        assert served.http.post(path, content=unannounced, headers=headers).status_code == 413, path
        for body in MALFORMED:
            reply = served.http.post(path, content=body, headers=headers)
            assert reply.status_code == 400, (path, body[:20])
    assert not sim.calls
    assert " ERROR " not in served.log()
