"""A web backend for Hermes. `searchpool connect hermes` writes this file.

It runs in Hermes's Python, which does not have searchpool.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import httpx
from agent.web_search_provider import WebSearchProvider  # type: ignore[import-not-found]
from tools.website_policy import check_website_access  # type: ignore[import-not-found]

_MOST_RESULTS = 20
_START_SECONDS = 70
_REPLY_SECONDS = 120
# Hermes's environment holds its own keys, which the pool is not to spend.
_SYSTEM = re.compile(
    r"PATH|PATHEXT|HOME|USER|LANG|LC_\w+|TZ|TE?MP|TMPDIR|XDG_\w+|SSL_CERT_(FILE|DIR)"
    r"|SYSTEMROOT|USERPROFILE|(LOCAL)?APPDATA|(HTTPS?|ALL|NO)_PROXY",
    re.IGNORECASE,
)


class PoolError(Exception):
    """Its text is for the model."""


class Searchpool(WebSearchProvider):  # type: ignore[misc]
    name = display_name = "searchpool"

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings

    def is_available(self) -> bool:
        return True

    def supports_extract(self) -> bool:
        return bool(self._settings["fetch"])

    def search(self, query: str, limit: int = 5) -> dict[str, Any]:
        try:
            reply = self._post("/search", query=query, max_results=min(limit, _MOST_RESULTS))
        except PoolError as error:
            return {"success": False, "error": str(error)}
        web = [
            {"title": hit["title"], "url": hit["url"], "description": hit["content"], "position": n}
            for n, hit in enumerate(reply["results"], 1)
        ]
        return {"success": True, "data": {"web": web}}

    def extract(self, urls: list[str], **_: object) -> list[dict[str, Any]]:
        """One entry for each URL, in order, since Hermes pairs them by position."""
        # Hermes leaves its blocklist to the backend.
        errors = {url: block["message"] for url in urls if (block := check_website_access(url))}
        pages = {}
        if allowed := [url for url in urls if url not in errors]:
            try:
                reply = self._post("/extract", urls=allowed)
            except PoolError as error:
                errors |= dict.fromkeys(allowed, str(error))
            else:
                pages = {page["url"]: page for page in reply["results"]}
                errors |= {page["url"]: page["error"] for page in reply["failed_results"]}
        return [
            {"url": url, "title": pages[url]["title"], "content": pages[url]["raw_content"]}
            if url in pages
            else {"url": url, "title": "", "content": "", "error": errors.get(url, "Not read.")}
            for url in urls
        ]

    def _post(self, path: str, **body: object) -> Any:
        try:
            gateway = self._find_or_start()
            response = httpx.post(
                gateway["url"] + path,
                json=body,
                headers={"Authorization": f"Bearer {gateway['token']}"},
                timeout=_REPLY_SECONDS,
                trust_env=False,  # No proxy can reach this machine's gateway.
            )
            reply = response.json()
        except (OSError, ValueError, subprocess.TimeoutExpired, httpx.HTTPError) as error:
            raise PoolError(f"Cannot reach searchpool ({error}). Run: searchpool doctor") from None
        if not response.is_success:
            raise PoolError(reply["detail"]["error"])
        return reply

    def _find_or_start(self) -> Any:
        system = {name: value for name, value in os.environ.items() if _SYSTEM.fullmatch(name)}
        done = subprocess.run(
            self._settings["command"],
            cwd=Path.home(),
            env=system | self._settings["environment"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_START_SECONDS,
            check=False,
        )
        if done.returncode:
            raise PoolError(done.stderr.decode(errors="replace").strip())
        return json.loads(done.stdout)


def register(context: Any) -> None:
    folder = Path(__file__).parent
    # `disconnect` removes the folder only if nothing else is in it.
    shutil.rmtree(folder / "__pycache__", ignore_errors=True)
    settings = json.loads((folder / "settings.json").read_bytes())
    context.register_web_search_provider(Searchpool(settings))
