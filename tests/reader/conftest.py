"""A web on loopback, behind a resolver and a `connect` that cannot lead anywhere else."""

import socket
from contextlib import AsyncExitStack
from ipaddress import ip_address, ip_network

import pytest

from searchpool.reader.download import DirectReader, Route, Visit
from tests.support.proxies import listening


class Web:
    """One server on 127.0.0.1, which is allowed. 127.0.0.2 stands for a private neighbour."""

    def __init__(self):
        self.names = {"site.test": ["127.0.0.1"], "inner.test": ["127.0.0.2"]}
        self.pages = {}
        """By path: the reply's bytes, or `serve(reader, writer)`."""
        self.requests = []
        self.strays = []
        self.reader = DirectReader()

    def url(self, path="/", host="site.test"):
        return f"http://{host}:{self.port}{path}"

    async def get(self, url, proxy=None):
        route = Route([ip_network("127.0.0.1/32")], lambda _: proxy)
        return await self.reader.download(Visit(url), route, 60)

    async def handle(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        self.requests.append(head)
        target = head.split()[1]
        page = self.pages[target if target.startswith("/") else "/" + target.split("/", 3)[3]]
        if callable(page):
            await page(reader, writer)
        else:
            writer.write(page)

    def getaddrinfo(self, host, port, *_, **__):
        answers = [host] if host == "127.0.0.1" else self.names.get(host)
        if not (answers := answers() if callable(answers) else answers):
            raise socket.gaierror(socket.EAI_NONAME, "not found")
        families = {4: socket.AF_INET, 6: socket.AF_INET6}
        return [
            (families[ip_address(each).version], socket.SOCK_STREAM, 6, "", (each, port or 0))
            for each in answers
        ]


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture(autouse=True)
async def web(stack, monkeypatch):
    web, connect = Web(), socket.socket.connect

    def only_to_the_allowed(self, address):
        if address[0] != "127.0.0.1":
            web.strays.append(address)
            raise ConnectionRefusedError
        connect(self, address)

    monkeypatch.setattr(socket, "getaddrinfo", web.getaddrinfo)
    monkeypatch.setattr(socket.socket, "connect", only_to_the_allowed)
    web.port = await stack.enter_async_context(listening(web.handle))
    yield web
    assert web.strays == [], "the guard let a connection through"
