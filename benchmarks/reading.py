"""Whether converting large pages holds up the searches of the same gateway.

    python benchmarks/reading.py

Needs nginx. One client searches in turn, first alone and then beside four clients that keep
reading a 2 MB page. Exits with 1 if the target is missed.
"""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from statistics import quantiles
from urllib.parse import urlsplit

from contenders import static_vendor
from rig import Row, Server, ask, gateway, print_table

SEARCHES, READERS, PAGE_BYTES = 5000, 4, 2_000_000
_SECTION = """<h2>Harbour {0}</h2><p>High water at <a href="/harbours/{0}">harbour {0}</a> comes
some fifty minutes later each day, and is <em>highest</em> after a new moon.</p>
<table><tr><th>Day</th><th>Height</th></tr><tr><td>Monday</td><td>{0} cm</td></tr></table>
<pre>tides --harbour {0}</pre>"""


def large_page() -> str:
    sections = map(_SECTION.format, range(PAGE_BYTES // len(_SECTION)))
    return f"<!doctype html><html><title>Tides</title><body>{''.join(sections)}</body></html>"


def p99_ms(server: Server, name: str) -> float:
    replies = ask(server, [(f"{name} {n}" for n in range(SEARCHES))])
    if not all(reply.answered for reply in replies):
        sys.exit(1)
    return quantiles((reply.seconds for reply in replies), n=100)[98] * 1000


def keep_reading(server: Server, url: str, done: threading.Event) -> int:
    connection, pages = HTTPConnection(urlsplit(server.url).netloc), 0
    while not done.is_set():
        body = json.dumps({"urls": url, "fresh": True})
        connection.request("POST", "/v1/fetch", body, dict(server.headers))
        if not (reply := json.load(connection.getresponse())).get("pages"):
            sys.exit(f"The page was not read: {reply}")
        pages += 1
    return pages


def measure() -> Row:
    keys = [{"api_key": "made-up-key", "rpm": 6_000_000}]
    direct = {"allowed_networks": ["127.0.0.1/32"]}
    with (
        static_vendor({"page.html": large_page()}) as site,
        gateway(site.url, keys, direct=direct, server={"direct_fetch": True}) as server,
        ThreadPoolExecutor(READERS) as threads,
    ):
        p99_ms(server, "warm")
        alone, done = p99_ms(server, "alone"), threading.Event()
        url = f"{site.url}/page.html"
        readers = [threads.submit(keep_reading, server, url, done) for _ in range(READERS)]
        try:
            beside = p99_ms(server, "beside")
        finally:
            done.set()
        pages = sum(reader.result() for reader in readers)
    cells = (
        "A search's p99 in a gateway that is converting 2 MB pages",
        f"{beside:.1f} ms against {alone:.1f} ms, over {pages} pages",
        "under 100 ms more",
    )
    return Row(cells, beside < alone + 100)


if __name__ == "__main__":
    sys.exit(print_table(("Figure", "Measured", "Target"), [measure]))
