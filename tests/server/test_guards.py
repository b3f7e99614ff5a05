from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.simulators import faults
from tests.support.gateway import bearer, eventually, signed_in
from tests.support.sim import write_home


@pytest.fixture
def start(sim, home, gateway):
    def with_settings(bound_to="127.0.0.1", **server):
        write_home(home, sim, tavily=[sim.tavily.add_key()], server=server)
        return gateway(bound_to)

    return with_settings


def test_our_own_page_and_the_address_bar_are_served(start):
    served = start()
    own_page = {"Origin": served.url, "Sec-Fetch-Site": "same-origin"}
    assert served.search(headers=own_page).status_code == 200
    assert served.search(headers={"Sec-Fetch-Site": "none"}).status_code == 200


def test_a_preflight_is_granted_nothing(start):
    asking = {"Origin": "https://other.example", "Access-Control-Request-Method": "POST"}
    reply = start().http.options("/v1/search", headers=asking)
    assert reply.status_code == 403
    assert not [name for name in reply.headers if name.startswith("access-control-")]


@pytest.mark.parametrize(
    ("bound_to", "allowed", "served_names", "refused_names"),
    [
        (
            "127.0.0.1",
            [],
            ["localhost", "LOCALHOST.:80", "127.0.0.2:1", "[::1]:8437"],
            ["127.0.0.1.example", "localhost.example", "0.0.0.0", "[::ffff:127.0.0.1]", "[", "."],
        ),
        (
            "127.0.0.1",
            ["Search.Example.", "https://搜索.example:8443/"],
            ["search.example", "SEARCH.example.:443", "xn--u2uy07c.example"],
            ["a.search.example", "192.0.2.7"],
        ),
        ("0.0.0.0", [], ["192.0.2.7:8437", "[2001:db8::1]", "localhost"], ["search.example"]),
        ("box.example", [], ["box.example:8437"], ["other.example"]),
    ],
)
def test_the_host_header_must_be_one_of_our_names(
    start, bound_to, allowed, served_names, refused_names
):
    http = start(bound_to, allowed_hosts=allowed).http
    names = served_names + refused_names
    served = [name for name in names if http.get("/healthz", headers={"Host": name}).is_success]
    assert served == served_names


def test_a_refusal_comes_in_the_form_of_its_route(start):
    http = start(require_token=True).http
    assert "tokens show" in http.post("/v1/search", json={}).json()["error"]["message"]
    assert "tokens show" in http.post("/p/exa/search", json={}).json()["detail"]["error"]
    assert "tokens show" in http.get("/usage").json()["detail"]["error"]
    assert "tokens show" in http.get("/search?q=tides").json()["error"]
    assert http.post("/mcp", json={}).json()["jsonrpc"] == "2.0"
    too_large = http.post("/search", content=b" " * (2**20 + 1))
    assert "1 MiB" in too_large.json()["detail"]["error"]


@pytest.mark.parametrize(
    "path", ["/admin/stop", "//admin/stop", "/p/exa/admin/stop", "/%61dmin/stop", "/admin/none"]
)
def test_every_spelling_of_an_admin_path_needs_the_admin_token(start, path):
    served = start()
    assert served.http.post(served.url + path).status_code == 401
    assert served.http.post(served.url + path, headers=bearer("sp-admin-0")).status_code == 401
    assert served.admin.post(served.url + path).status_code in (200, 404)


def test_overload_is_refused_at_once_while_health_and_admin_still_answer(sim, start):
    served = start(max_in_flight=2)
    session = signed_in(served)
    sim.tavily.fail(faults.stall())
    with ThreadPoolExecutor() as threads:
        waiting = [threads.submit(served.search, query) for query in ("a", "b")]
        eventually(lambda: len(sim.tavily.searches) == 2)
        refused = served.search("c")
        others = (
            served.http.get("/healthz"),
            served.admin.get("/admin/status"),
            served.http.get("/dashboard/admin/status", headers=session),
        )
        sim.tavily.heal()
        sim.tavily.release()
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert "max_in_flight" in refused.text
    assert all(reply.is_success for reply in (*others, *(each.result() for each in waiting)))
    assert served.search("c").is_success


@pytest.mark.parametrize("require_token", [False, True])
def test_odd_paths_and_headers_never_give_a_500(start, require_token):
    served = start(require_token=require_token)
    odd = ["%00", "%ff%fe", "%E4%B8%AD", "a" * 5000, "%0a", "%2f", "%ed%a0%80"]
    for text in odd:
        for path in f"/p/{text}/v1/search", f"/t/{text}/v1/search", f"/{text}", f"/admin/{text}":
            assert served.http.post(path, json={"query": "a"}).status_code < 500, path
        assert served.http.get(f"/healthz?challenge={text}").status_code == 200
    for name in "Host", "Origin", "Authorization", "X-Api-Key", "Content-Type":
        for value in b"", b"Bearer \xff\xfe", b"a" * 5000, b"[::1", b"a..b:x":
            assert served.search(headers={name: value}).status_code < 500, (name, value)
    for key in 1, ["a"], {"a": 1}, "中", None:
        assert served.search(api_key=key).status_code < 500
