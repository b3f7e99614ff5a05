"""The servers that `speed.py` compares, and the vendor behind them all."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from secrets import token_hex
from urllib.parse import urlsplit

from rig import Server, environment, free_port, gateway, scratch, serving

HERE = Path(__file__).resolve().parent
LITELLM = HERE.parent / ".tools/litellm/bin/litellm"

_NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 1024; }}
http {{
    access_log off;
    default_type application/json;
    types {{ text/html html; }}
    keepalive_requests 100000000;
    open_file_cache max=4;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port};
        root .;
        error_page 405 =200 $uri;  # Lets a file answer a POST.
        location = /counts {{ stub_status; }}
    }}
}}
"""
_USAGE = {"key": {"usage": 0, "limit": None}, "account": {"plan_usage": 0, "plan_limit": 10**9}}
_SENTENCE = "High water comes some fifty minutes later each day, and is highest after a new moon. "


def program(name: str) -> str:
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return found or sys.exit(f"This benchmark needs {name}. On Debian: apt install {name}")


@contextmanager
def static_vendor(pages: Mapping[str, str] = {}) -> Iterator[Server]:
    """nginx, which gives every search the same 6 kB reply in Tavily's format, and has `pages`."""
    port = free_port()
    with scratch() as folder:
        (folder / "search").write_text(json.dumps(_tavily_reply()))
        for name, text in pages.items():
            (folder / name).write_text(text)
        (folder / "usage").write_text(json.dumps(_USAGE))
        (folder / "nginx.conf").write_text(_NGINX.format(port=port))
        command = [program("nginx"), "-p", f"{folder}/", "-c", "nginx.conf", "-e", "stderr"]
        with serving(command, port, "", environment()) as server:
            yield server


def calls_served(vendor: Server) -> int:
    connection = HTTPConnection(urlsplit(vendor.url).netloc)
    try:
        connection.request("GET", "/counts")
        return int(connection.getresponse().read().splitlines()[2].split()[2])
    finally:
        connection.close()


def searchpool(vendor: Server, keys: int = 10) -> AbstractContextManager[Server]:
    """The keys are paced like any others, at a rate that no run reaches."""
    entries = [{"api_key": f"tvly-benchmark-{n:018}", "rpm": 600_000} for n in range(keys)]
    return gateway(vendor.url, entries)


def forwarder(vendor: Server) -> AbstractContextManager[Server]:
    port = free_port()
    command = [sys.executable, str(HERE / "forwarder.py"), str(port), vendor.url]
    return serving(command, port, "/search", environment())


@contextmanager
def litellm(vendor: Server) -> Iterator[Server]:
    """It does not start without a master key, so its searches carry one."""
    port, master_key = free_port(), f"sk-{token_hex(32)}"
    tavily = {"search_provider": "tavily", "api_base": vendor.url, "api_key": "tvly-benchmark"}
    config = {"search_tools": [{"search_tool_name": "web", "litellm_params": tavily}]}
    environ = environment(
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_MASTER_KEY=master_key,
        LITELLM_MODE="PRODUCTION",  # Or it reads whatever .env file it finds.
        # Whatever else it would fetch is refused at once, by nginx.
        HTTPS_PROXY=vendor.url,
        NO_PROXY="127.0.0.1",
    )
    with scratch() as folder:
        (file := folder / "config.yaml").write_text(json.dumps(config))
        command = [str(LITELLM), "--config", str(file), "--host", "127.0.0.1", "--port", str(port)]
        with serving(command, port, "/v1/search/web", environ) as server:
            yield replace(server, headers={"Authorization": f"Bearer {master_key}"})


def _tavily_reply() -> dict[str, object]:
    results = [
        {
            "url": f"https://harbour{rank}.example.com/tides/tables",
            "title": f"Tide tables for harbour {rank}, with times and heights",
            "content": f"Harbour {rank}. {_SENTENCE * 11}".strip(),
            "score": 0.9 - rank / 16,
            "raw_content": None,
        }
        for rank in range(5)
    ]
    return {
        "query": "tide tables",
        "follow_up_questions": None,
        "answer": (_SENTENCE * 3).strip(),
        "images": [],
        "results": results,
        "response_time": 0.42,
        "usage": {"credits": 1},
        "request_id": "123e4567-e89b-12d3-a456-426614174000",
    }
