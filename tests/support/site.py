"""A web site on loopback. As the proxy of `direct`, it stands in for sites with public names."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

LOOPBACK = {"allowed_networks": ["127.0.0.1/32"], "proxy": "off"}


class Site(ThreadingHTTPServer):
    """`pages` has a status or a text for each path, or for each URL that it is asked as a proxy.

    Every reply also has the `headers`.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages = {}
        self.headers = {}
        self.asked = []
        self.names = {}
        """What the resolver knows. Any other name is not found."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        page = self.server.pages.get(self.path, 404)
        status, text = (page, "An error page.") if isinstance(page, int) else (200, page)
        self.send_response(status)
        kind = "html" if text.startswith("<") else "plain"
        self.send_header("Content-Type", f"text/{kind}; charset=utf-8")
        for header in self.server.headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    def resolve(host, *args, **kwargs):
        address = "127.0.0.1" if host == "127.0.0.1" else site.names.get(host)
        if address is None:
            raise socket.gaierror(socket.EAI_NONAME, "not found")
        return guarded(address, *args, **kwargs)

    guarded = socket.getaddrinfo
    with Site() as site:
        monkeypatch.setattr(socket, "getaddrinfo", resolve)
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()
