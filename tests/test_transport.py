"""The transport against servers that break HTTP, and through real proxies."""

import asyncio
import gzip
import json
import os
import socket
import sys
import tracemalloc
import zlib
from contextlib import AsyncExitStack, nullcontext
from urllib.parse import quote, urlsplit

import pytest
import trustme

from searchpool import SearchError, SearchPool
from searchpool.models import AttemptCode
from searchpool.providers.base import AttemptError, HttpRequest
from searchpool.transport import MAX_REPLY_BYTES, Transport
from tests.simulators import faults
from tests.support.programs import free_port
from tests.support.proxies import PASSWORD, Proxy, behind_tls, listening
from tests.support.sim import write_home

OK = b"HTTP/1.1 200 OK\r\n"


def whole(body, *headers):
    return OK + b"\r\n".join([*headers, b"Content-Length: %d" % len(body), b"", body])


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def transport(stack):
    transport = Transport()
    stack.push_async_callback(transport.close)
    return transport


@pytest.fixture
def fetch(stack, transport):
    """Ask a server that answers with these very bytes, and then repeats `forever` if given."""

    async def fetch(reply, forever=b"", timeout=60):
        async def handle(reader, writer):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(reply)
            while forever:
                writer.write(forever)
                await writer.drain()
                await asyncio.sleep(0.001)

        port = await stack.enter_async_context(listening(handle))
        request = HttpRequest("GET", f"http://127.0.0.1:{port}/marker-path?key=marker-key")
        return await transport.send(request, proxy=None, timeout=timeout)

    return fetch


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (b"", "closed without a reply"),
        (b"SSH-2.0-OpenSSH\r\n\r\n", "not HTTP"),
        (OK + b"X: " + b"x" * 100_000 + b"\r\n\r\n", "not HTTP"),
        (OK + b"Content-Length: -1\r\n\r\n", "not HTTP"),
        (OK + b"Content-Length: 99\r\n\r\n{", "cut short"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n5\r\n{", "cut short"),
        (whole(b"plain", b"Content-Encoding: gzip"), "badly compressed"),
        (b"HTTP/1.1 302 Found\r\nLocation: /there\r\nContent-Length: 0\r\n\r\n", "a redirect"),
        (whole(b" " * (MAX_REPLY_BYTES + 1)), "larger than 8 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_broken_reply_is_one_classed_failure(fetch, reply, said):
    with pytest.raises(AttemptError, match=said) as caught:
        await fetch(reply)
    assert caught.value.code is AttemptCode.ERROR
    assert "marker" not in caught.value.message


@pytest.mark.parametrize(
    ("reply", "billed"),
    [
        (b"", True),
        (OK + b"Content-Length: 99\r\n\r\n{", True),
        (b"HTTP/1.1 503 Busy\r\nContent-Length: 99\r\n\r\n{", False),
        (b"HTTP/1.1 302 Found\r\nLocation: /there\r\nContent-Length: 0\r\n\r\n", False),
    ],
)
async def test_a_call_counts_as_billed_unless_it_was_refused(fetch, reply, billed):
    with pytest.raises(AttemptError) as caught:
        await fetch(reply)
    assert caught.value.billed == billed


async def test_a_call_that_never_connected_was_not_billed(transport):
    with pytest.raises(AttemptError) as caught:
        await transport.send(
            HttpRequest("GET", f"http://127.0.0.1:{free_port()}"), proxy=None, timeout=60
        )
    assert (caught.value.unreachable, caught.value.billed) == (True, False)


@pytest.mark.skipif(sys.platform == "win32", reason="truststore would ask Windows, not OpenSSL")
@pytest.mark.parametrize("trusted", [True, False])
async def test_on_macos_truststore_checks_certificates(
    stack, sim, transport, tmp_path, monkeypatch, trusted
):
    """Elsewhere it asks OpenSSL, so this shows only that the library is used rightly."""
    authority = trustme.CA()
    (authority if trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setattr("searchpool.transport.platform", "darwin")
    secure = behind_tls(port_of(sim.tavily), authority.issue_cert("127.0.0.1"))
    request = HttpRequest("GET", f"https://127.0.0.1:{await stack.enter_async_context(secure)}/")
    with nullcontext() if trusted else pytest.raises(AttemptError, match="is not trusted"):
        await transport.send(request, proxy=None, timeout=60)


async def test_a_compressed_reply_at_the_limit_is_read(fetch):
    body = b" " * MAX_REPLY_BYTES
    assert (await fetch(whole(gzip.compress(body), b"Content-Encoding: gzip"))).body == body


async def test_a_reply_without_end_is_cut_off(fetch):
    with pytest.raises(AttemptError, match="larger than 8 MiB"):
        await fetch(OK + b"\r\n", forever=b" " * 65536)


@pytest.mark.parametrize("start", [OK + b"X: ", OK + b"\r\n"], ids=["headers", "body"])
async def test_the_timeout_covers_a_reply_that_keeps_coming(fetch, start):
    with pytest.raises(AttemptError) as caught:
        await fetch(start, forever=b"x", timeout=0.2)
    assert caught.value.code is AttemptCode.TIMEOUT


async def test_a_gzip_bomb_is_never_unpacked_whole(fetch):
    packer = zlib.compressobj(wbits=31)
    bomb = b"".join([*(packer.compress(bytes(1 << 20)) for _ in range(100)), packer.flush()])
    tracemalloc.start()
    try:
        with pytest.raises(AttemptError, match="larger than 8 MiB"):
            await fetch(whole(bomb, b"Content-Encoding: gzip"))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 3 * MAX_REPLY_BYTES


async def test_a_key_cannot_add_a_header(sim, transport):
    request = HttpRequest("GET", sim.exa.origin, {"x-api-key": "marker\r\nX-Other: 1"})
    with pytest.raises(AttemptError, match="cannot be sent"):
        await transport.send(request, proxy=None, timeout=60)
    assert sim.calls == []


def port_of(vendor):
    return urlsplit(vendor.origin).port


def address(scheme, port, password=PASSWORD):
    return f"{scheme}://user:{quote(password)}@127.0.0.1:{port}"


@pytest.fixture
async def proxy(stack, sim, tmp_path):
    """It alone knows `tavily.test`, which speaks TLS under the authority in `ca_file`."""
    authority = trustme.CA()
    secure = behind_tls(port_of(sim.tavily), authority.issue_cert("tavily.test"))
    proxy = Proxy({"tavily.test": await stack.enter_async_context(secure)})
    proxy.port = await stack.enter_async_context(listening(proxy.handle))
    proxy.ca_file = tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(proxy.ca_file)
    return proxy


@pytest.mark.parametrize("scheme", ["http", "socks5h", "socks", "socks4"])
async def test_https_proxy_tunnels_a_search(sim, home, proxy, scheme):
    key = sim.tavily.add_key()
    write_home(home, sim, tavily={"keys": [key], "base_url": "https://tavily.test"})
    variables = {"HTTPS_PROXY": address(scheme, proxy.port), "SSL_CERT_FILE": str(proxy.ca_file)}
    command = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "searchpool", "search", "tides", "--json"),
        env=os.environ | variables,
        stdout=asyncio.subprocess.PIPE,
    )
    assert json.loads((await command.communicate())[0])["sources"]
    assert [call.outcome for call in key.searches] == ["ok"]
    assert set(proxy.asked_for) == {"tavily.test"}


@pytest.mark.parametrize(
    ("scheme", "trouble", "said"),
    [
        ("http", "password", "HTTP 407"),
        ("socks5", "password", "password authentication fail"),
        ("http", "port", "refused"),
        ("socks5", "port", "refused"),
        ("http", "certificate", "certificate is not trusted"),
        ("socks5", "certificate", "certificate is not trusted"),
    ],
)
async def test_trouble_with_a_proxy_is_named(sim, transport, proxy, scheme, trouble, said):
    port = free_port() if trouble == "port" else proxy.port
    through = address(scheme, port, "marker-wrong" if trouble == "password" else PASSWORD)
    request = HttpRequest("GET", "https://tavily.test/marker-path")
    with pytest.raises(AttemptError, match=said) as caught:
        await transport.send(request, proxy=through, timeout=60)
    assert "proxy" in caught.value.message
    assert "marker" not in caught.value.message
    assert sim.calls == []


@pytest.mark.parametrize("by", ["own proxy", "off", "NO_PROXY"])
async def test_one_provider_takes_the_proxy_while_another_goes_direct(
    sim, home, proxy, monkeypatch, by
):
    resolve, through = socket.getaddrinfo, address("http", proxy.port)
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *rest, **options: resolve(
            "127.0.0.1" if host == "doubao.test" else host, *rest, **options
        ),
    )
    proxy.ports = {"tavily.test": port_of(sim.tavily)}
    tavily = {"keys": [sim.tavily.add_key()], "base_url": "http://tavily.test"}
    direct = sim.doubao.settings["base_url"].replace("127.0.0.1", "doubao.test")
    doubao = {"keys": [sim.doubao.add_key()], "base_url": direct}
    if by == "own proxy":
        tavily["proxy"] = through
    else:
        monkeypatch.setenv("HTTP_PROXY", through)
    if by == "off":
        doubao["proxy"] = "off"
    if by == "NO_PROXY":
        monkeypatch.setenv("NO_PROXY", "example.org,.doubao.test")
    write_home(home, sim, tavily=tavily, doubao=doubao)
    async with SearchPool() as pool:
        for provider in ("tavily", "doubao"):
            assert (await pool.search("tides", provider=provider)).sources
    assert set(proxy.asked_for) == {"tavily.test"}


@pytest.mark.parametrize("trouble", [401, 500, "refused"])
async def test_no_secret_shows_anywhere_after_a_failure(sim, home, proxy, caplog, trouble):
    caplog.set_level("DEBUG")
    key = sim.cloudsway.add_key("marker-key-0123456789")
    key.endpoint = key.endpoint.replace(sim.cloudsway.origin, "http://cloudsway.test")
    proxy.ports = {"cloudsway.test": port_of(sim.cloudsway)}
    port = free_port() if trouble == "refused" else proxy.port
    if trouble != "refused":
        key.fail(faults.echo_secret(trouble))
    write_home(home, sim, cloudsway=[key], proxy=address("http", port))
    async with SearchPool() as pool:
        with pytest.raises(SearchError) as caught:
            await pool.search("tides")
        status = await pool.status()
    assert [call.outcome for call in sim.calls] == ([] if trouble == "refused" else ["echo_secret"])
    stored = b"".join(file.read_bytes() for file in home.glob("state.db*")).decode("latin-1")
    shown = [repr(caught.value), repr(vars(caught.value)), repr(status), caplog.text, stored]
    for secret in ("marker", key.token):
        assert secret not in "".join(shown)
