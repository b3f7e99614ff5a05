"""A company's own search service on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

SECRET = "made-up-secret-7Qx91"
ITEM = {"link": "https://wiki.corp.example/leave", "name": "Leave", "text": {"short": "25 days."}}


class Service(ThreadingHTTPServer):
    """`answer` turns a request's JSON into the status and the JSON of the reply."""

    secret = SECRET

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = []
        self.answer = lambda _: (200, {"data": {"items": [ITEM]}})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        self.server.calls.append((self.path, body))
        is_known = SECRET in self.headers.get("authorization", "") + self.path
        status, reply = self.server.answer(body) if is_known else (401, {"error": "Who are you?"})
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with Service() as service:
        threading.Thread(target=service.serve_forever, args=(0.01,), daemon=True).start()
        yield service
        service.shutdown()
