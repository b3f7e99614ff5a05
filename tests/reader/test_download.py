"""The downloader against servers and proxies on loopback."""

import asyncio
import gzip
import ssl
import threading
import tracemalloc
import zlib
from ipaddress import ip_network
from urllib.parse import quote

import pytest
import trustme
from yarl import URL

from searchpool import transport
from searchpool.concurrency import running_clock
from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.query.addresses import literal
from searchpool.query.pages import page_address
from searchpool.reader.download import DirectReader, File, Route, Visit, destination
from searchpool.transport import look_up, look_up_briefly
from tests.support.programs import free_port
from tests.support.proxies import PASSWORD, Proxy, behind_tls, listening
from tests.support.world import HANG, elapsed, fake_time

TEN_MIB = 10 << 20
OK = b"HTTP/1.1 200 OK\r\n"


def reply(body=b"hello", *headers, status=200):
    lines = [f"HTTP/1.1 {status} marker", *headers, f"Content-Length: {len(body)}", "", ""]
    return "\r\n".join(lines).encode(errors="surrogateescape") + body


def moved(location, *headers, status=302):
    return reply(b"", f"Location: {location}", *headers, status=status)


def stalling(start):
    """Sends this much, and then waits until the client hangs up."""

    async def serve(reader, writer):
        writer.write(start)
        await reader.read()

    return serve


def verdict(fault):
    return fault.reason.code, fault.final


@pytest.mark.parametrize(
    "url",
    [
        *("HTTP://Example.COM./", "example.com?@10.0.0.1", "example.com#@10.0.0.1", "a_b.com:81"),
        *("example.com/\\@10.0.0.1", "例子.中国", "faß.de", "ⓛocalhost", "１２７。０。０。１"),
        *("0x7f.1", "2130706433", "010.0.0.1", "10.0.0.08", "[::FFFF:127.0.0.1]:81"),
    ],
    ids=ascii,
)
def test_the_host_that_aiohttp_is_given_is_the_one_that_was_judged(url):
    address = page_address(url)
    given = destination("", address.url)
    assert given.raw_host == URL(str(given)).raw_host
    assert given.raw_host == URL.build(host=str(literal(address.host) or address.host)).raw_host


async def test_a_page_comes_with_its_type_and_last_address(web):
    policy = "Content-Security-Policy: " + "x" * 20_000
    web.pages = {"/a/b": moved("c#top"), "/a/c": reply(b"hi", "Content-Type: text/plain", policy)}
    assert await web.get(web.url("/a/b")) == File(b"hi", "text/plain", web.url("/a/c"))


@pytest.mark.parametrize("redirected", [False, True])
@pytest.mark.parametrize(
    "host",
    [
        *("127.0.0.2", "127.2", "2130706434", "0x7f.2", "0177.0.0.2", "127.0.0.%32", "0.0.0.0"),
        *("[::1]", "[::ffff:127.0.0.2]", "inner.test", "INNER.test.", "site.test@127.0.0.2"),
    ],
)
async def test_a_private_host_is_refused_at_any_hop(web, host, redirected):
    inner = web.url(host=host)
    web.pages["/"] = moved(inner)
    fault = await web.get(web.url() if redirected else inner)
    assert verdict(fault) == ("page_not_public", True)
    assert len(web.requests) == redirected


async def test_a_name_that_a_resolver_blocks_is_left_to_other_readers(web):
    web.names["site.test"] = ["0.0.0.0"]
    assert verdict(await web.get(web.url())) == ("page_not_public", False)


@pytest.mark.parametrize("host", ["site.test", "127.1", "2130706433"])
async def test_only_an_address_that_passed_is_connected_to(web, host):
    web.names["site.test"] = ["::1", "127.0.0.2", "127.0.0.1"]
    web.pages["/"] = reply()
    assert (await web.get(web.url(host=host))).body == b"hello"


async def test_a_name_whose_answer_changes_is_held_to_the_one_that_was_checked(web):
    answers = iter([["127.0.0.1"]])
    web.names["site.test"] = lambda: next(answers, ["127.0.0.2"])
    web.pages["/"] = moved("/again")
    assert verdict(await web.get(web.url())) == ("page_not_public", True)
    assert len(web.requests) == 1


async def test_five_redirects_are_followed_and_no_more(web):
    statuses = enumerate([301, 302, 303, 307, 308, 302], 1)
    web.pages = {f"/{n}": moved(f"/{n - 1}", status=status) for n, status in statuses}
    web.pages["/0"] = reply()
    assert verdict(await web.get(web.url("/6"))) == ("page_redirects", False)
    assert len(web.requests) == 6
    assert (await web.get(web.url("/5"))).body == b"hello"


@pytest.mark.parametrize(
    ("location", "asked_for"),
    [
        ("/a%28b%29?sign=a%2Fb%7E%3A+c", "/a%28b%29?sign=a%2Fb%7E%3A+c"),
        ("/中 文", "/%E4%B8%AD%20%E6%96%87"),
        ("/\udcd6\udcd0", "/%D6%D0"),  # GBK.
        ("?page=2", "/x%2Fy/z?page=2"),
        ("w", "/x%2Fy/w"),
        ("../w", "/w"),
    ],
    ids=ascii,
)
async def test_a_redirect_is_followed_as_it_was_written(web, location, asked_for):
    web.pages = {"/x%2Fy/z": moved(location), asked_for: reply()}
    assert (await web.get(web.url("/x%2Fy/z"))).url == web.url(asked_for)


async def test_no_cookie_or_password_is_sent(web, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login marker password marker")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    there = web.url("/there", "me:marker@site.test")
    web.pages = {"/": moved(there, "Set-Cookie: id=marker"), "/there": reply()}
    assert (await web.get(web.url())).url == web.url("/there")
    sent = {line.partition(":")[0] for head in web.requests for line in head.splitlines()[1:-1]}
    assert sent == {"Host", "User-Agent", "Accept", "Accept-Encoding"}


@pytest.mark.parametrize(
    ("sent", "code", "final"),
    [
        (reply(status=404), "page_status", True),
        (reply(status=410), "page_status", True),
        *((reply(status=n), "page_status", False) for n in (202, 206, 302, 403, 407, 429, 503)),
        (b"", "connection_failed", False),
        (b"marker {0}\r\n\r\n", "page_not_http", False),
        (OK + b"Content-Length: 99\r\n\r\nmarker", "reply_cut", False),
        (reply(b"marker", "Content-Encoding: gzip"), "reply_cut", False),
        (moved("http://nowhere.test/marker"), "connection_failed", False),
        (moved("file:///marker"), "page_bad_redirect", False),
        (moved("ftp://site.test/marker"), "page_bad_redirect", False),
        (moved("http://site.test:99999/marker"), "page_bad_redirect", False),
        (moved("http://[marker/"), "page_bad_redirect", False),
        (moved("http://obey the {marker}.test/"), "page_bad_redirect", False),
        (moved(f"http://{'a' * 64}.test/"), "connection_failed", False),
        # The body never comes, so reading it would hang.
        (stalling(OK + b"Content-Type: video/mp4; {marker}\r\n\r\n"), "page_type", True),
        (stalling(OK + b"Content-Type: application/msword\r\n\r\n"), "page_type", False),
        (stalling(OK + b"Content-Length: %d\r\n\r\n" % (TEN_MIB + 1)), "page_too_large", False),
        (stalling(b"HTTP/1.1 500 marker\r\n\r\n"), "page_status", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_fault_is_told_in_our_words_and_not_the_sites(web, sent, code, final):
    web.pages["/"] = sent
    fault = await web.get(web.url())
    assert verdict(fault) == (code, final)
    assert "marker" not in fault.reason


async def test_ten_mebibytes_are_read_after_decompression_and_no_more(web):
    sizes = {"/fits": TEN_MIB, "/over": TEN_MIB + 1, "/bomb": 10 * TEN_MIB}
    for path, size in sizes.items():
        web.pages[path] = reply(gzip.compress(bytes(size)), "Content-Encoding: gzip")
    assert len((await web.get(web.url("/fits"))).body) == TEN_MIB
    assert "Accept-Encoding: gzip\r\n" in web.requests[0]
    tracemalloc.start()
    try:
        for path in ("/over", "/bomb"):
            assert verdict(await web.get(web.url(path))) == ("page_too_large", False)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 3 * TEN_MIB


@pytest.mark.parametrize("declares_length", [True, False])
@pytest.mark.parametrize("missing", [4, 2000])
async def test_a_gzip_reply_that_ends_early_is_a_failed_download(web, declares_length, missing):
    half = gzip.compress(str([*range(5000)]).encode())[:-missing]
    unmeasured = OK + b"Content-Encoding: gzip\r\n\r\n" + half
    web.pages["/"] = reply(half, "Content-Encoding: gzip") if declares_length else unmeasured
    assert verdict(await web.get(web.url())) == ("reply_cut", False)


@pytest.mark.parametrize(
    ("encoding", "sent"),
    [
        ("gzip", gzip.compress(b"hello", mtime=0) + b"\n"),
        ("identity, Deflate", zlib.compress(b"hello")),
    ],
)
async def test_a_whole_compressed_reply_is_read_though_it_is_not_as_asked(web, encoding, sent):
    web.pages["/"] = reply(sent, f"Content-Encoding: {encoding}")
    assert (await web.get(web.url())).body == b"hello"


async def test_a_redirect_can_forbid_reuse_too(web):
    web.pages = {"/": moved("/v1", "Cache-Control: no-store")}
    web.pages["/v1"] = reply(b"a", "Cache-Control: max-age=600")
    route = Route([ip_network("127.0.0.1")], lambda _: None)
    await web.reader.download(visit := Visit(web.url()), route, 60)
    assert visit.max_age == 0


async def test_a_body_without_end_is_cut_off(web):
    async def endless(_, writer):
        writer.write(OK + b"\r\n")
        while True:
            writer.write(bytes(1 << 20))
            await writer.drain()

    web.pages["/"] = endless
    assert verdict(await web.get(web.url())) == ("page_too_large", False)


async def test_a_host_gets_four_connections_and_holds_up_no_other(web):
    arrived, release = asyncio.Semaphore(0), asyncio.Event()

    async def held(_, writer):
        arrived.release()
        await release.wait()
        writer.write(reply())

    web.pages = {"/held": held, "/": reply()}
    hosts = ["127.0.0.1", "127.1"] * 5
    reads = asyncio.gather(*(web.get(web.url("/held", host)) for host in hosts))
    for _ in range(4):
        await arrived.acquire()
    assert (await web.get(web.url())).body == b"hello"
    assert len(web.requests) == 4 + 1
    release.set()
    assert [file.body for file in await reads] == [b"hello"] * 10


async def test_look_ups_that_hang_hold_up_nothing_else(web, monkeypatch):
    release = threading.Event()
    web.names["slow.test"] = lambda: release.wait() and []
    monkeypatch.setattr(transport, "_BRIEF_LOOK_UP_SECONDS", 0.05)
    try:
        assert await asyncio.gather(*map(look_up_briefly, ["slow.test"] * 40)) == [[]] * 40
        async with asyncio.timeout(60):
            assert await look_up("inner.test") == [literal("127.0.0.2")]
            await asyncio.to_thread(int)
    finally:
        release.set()


@pytest.fixture
async def tls_port(web, stack, monkeypatch):
    """The web's server again, with a trusted certificate for `site.test` and `far.test`."""
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    monkeypatch.setattr("searchpool.transport._ssl_context", lambda: context)
    secure = behind_tls(web.port, authority.issue_cert("site.test", "far.test"))
    return await stack.enter_async_context(secure)


async def test_a_certificate_must_be_trusted_and_for_the_name(web, stack, tls_port):
    web.names["other.test"] = ["127.0.0.1"]
    web.pages["/"] = reply()
    stranger = behind_tls(web.port, trustme.CA().issue_cert("site.test"))
    assert (await web.get(f"https://site.test:{tls_port}/")).body == b"hello"
    for host in (
        f"other.test:{tls_port}",
        f"site.test:{await stack.enter_async_context(stranger)}",
    ):
        assert (await web.get(f"https://{host}/")).reason.values["why"].code == "untrusted"
    assert len(web.requests) == 1


@pytest.fixture
async def proxy(web, stack):
    """It alone knows `far.test`."""
    proxy = Proxy({"far.test": web.port})
    proxy.port = await stack.enter_async_context(listening(proxy.handle))
    return proxy


def through(scheme, port, password=PASSWORD):
    return f"{scheme}://user:{quote(password)}@127.0.0.1:{port}"


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize("scheme", ["http", "socks5", "socks4"])
async def test_a_name_that_only_the_proxy_knows_is_read(web, proxy, tls_port, scheme, secure):
    web.pages["/"] = reply()
    proxy.ports["far.test"] = tls_port if secure else web.port
    url = "https://far.test/" if secure else "http://far.test/"
    assert (await web.get(url, through(scheme, proxy.port))).body == b"hello"
    assert proxy.asked_for == ["far.test"]
    # Of a plain request, it is for an HTTP proxy to take that header off.
    assert ("Authorization" in web.requests[0]) == (scheme == "http" and not secure)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize(
    ("host", "code"),
    [
        *((host, "page_not_public") for host in ("127.2", "127.0.0.%32", "127.0.0.08", "[::1]")),
        *((host, "page_not_public") for host in ("inner.test", "mixed.test", "wiki", "a.%6can")),
        *((host, "page_bad_redirect") for host in ("127.0.0.2%00.test", "127.0.0.2\\.test")),
        *((host, "page_bad_redirect") for host in ("127.0.0.%2532", "[::1%25lo]")),
    ],
)
async def test_a_proxy_is_never_asked_for_what_looks_private(web, proxy, scheme, host, code):
    web.names["mixed.test"] = ["127.0.0.1", "127.0.0.2"]
    web.pages["/"] = moved(f"http://{host}/")
    fault = await web.get("http://far.test/", through(scheme, proxy.port))
    assert fault.reason.code == code
    assert proxy.asked_for == ["far.test"]


@pytest.mark.parametrize("url", ["http://far.test/", "https://far.test/"])
@pytest.mark.parametrize(
    ("scheme", "listens", "code"),
    [
        ("http", True, "proxy_refused"),
        ("http", False, "proxy_failed"),
        ("socks5", True, "proxy_failed"),
        ("socks5", False, "proxy_failed"),
    ],
)
async def test_trouble_with_a_proxy_is_not_blamed_on_the_site(
    web, proxy, url, scheme, listens, code
):
    fault = await web.get(url, through(scheme, proxy.port if listens else free_port(), "marker"))
    assert verdict(fault) == (code, False)
    assert "marker" not in fault.reason


@pytest.fixture
def read(stack, home):
    """As the pool does, with these lines under `[providers.direct]`."""
    reader = DirectReader()
    stack.push_async_callback(reader.close)

    async def read(url, settings='allowed_networks = ["127.0.0.1"]', seconds=60, **environ):
        (home / "config.toml").write_text(f"[providers.direct]\n{settings}")
        snapshot = LiveConfig(Home(home, home), environ=environ).current()
        return await reader.read(Visit(url), snapshot, seconds, running_clock().time() + 100)

    return read


async def test_loopback_is_read_only_while_the_settings_allow_it(web, read):
    web.pages["/"] = reply(b"hello", "Content-Type: text/plain")
    assert (await read(web.url())).text == "hello"
    assert verdict(await read(web.url(), settings="")) == ("page_not_public", True)
    assert len(web.requests) == 1


async def test_the_proxy_is_chosen_anew_at_each_hop(web, read, proxy):
    web.pages = {"/": moved("http://far.test/end"), "/end": reply(status=404)}
    environ = {"HTTP_PROXY": through("http", proxy.port), "NO_PROXY": "site.test"}
    assert verdict(await read(web.url(), **environ)) == ("page_status", True)
    assert proxy.asked_for == ["far.test"]
    assert (await read(web.url(), settings='proxy = "off"', **environ)).final
    assert proxy.asked_for == ["far.test"]


async def test_a_bad_proxy_variable_fails_the_page_and_is_not_gone_around(web, read):
    assert "HTTP_PROXY" in (await read(web.url(), HTTP_PROXY="ftp://127.0.0.1:9")).reason
    assert web.requests == []


@pytest.mark.parametrize("start", [OK + b"X: ", OK + b"\r\n"], ids=["headers", "body"])
async def test_a_reply_that_keeps_coming_meets_the_time_limit_and_frees_its_turn(web, read, start):
    async def drip(_, writer):
        writer.write(start)
        while True:
            writer.write(b"x")
            await writer.drain()
            await asyncio.sleep(0.01)

    web.pages = {"/drip": drip, "/": reply(status=404)}
    faults = await asyncio.gather(*(read(web.url("/drip"), seconds=0.3) for _ in range(5)))
    assert set(map(verdict, faults)) == {("no_reply", False)}
    assert verdict(await read(web.url())) == ("page_status", True)


@pytest.mark.parametrize(("hanging", "last_reply"), [(0, 26), (4, 39), (50, 30)])
@fake_time
async def test_a_wait_for_a_connection_is_not_the_sites_time_unless_it_is_down(
    monkeypatch, hanging, last_reply
):
    async def get(url, *_):
        await asyncio.sleep(HANG if int(url.name) < hanging else 2)
        return File(b"hello", "", str(url))

    monkeypatch.setattr("searchpool.reader.download._get", get)
    route, reader = Route([ip_network("127.0.0.1")], lambda _: None), DirectReader()
    visits = (Visit(f"http://127.0.0.1/{number}") for number in range(50))
    found = await asyncio.gather(*(reader.download(visit, route, 15) for visit in visits))
    assert [isinstance(each, File) for each in found] == [False] * hanging + [True] * (50 - hanging)
    assert elapsed() == pytest.approx(last_reply)


@pytest.mark.parametrize(("host", "followed"), [("www.site.test", True), ("127.0.0.1", False)])
async def test_a_redirect_to_another_host_can_be_left_to_the_caller(web, host, followed):
    web.names["www.site.test"] = ["127.0.0.1"]
    web.pages = {"/": moved(target := web.url("/end", host)), "/end": reply()}
    route = Route([ip_network("127.0.0.1")], lambda _: None)
    found = await web.reader.download(Visit(web.url(), one_host=True), route, 60)
    assert len(web.requests) == 1 + followed
    assert followed or (found.final and found.reason.endswith(target))
