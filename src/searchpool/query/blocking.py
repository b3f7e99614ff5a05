"""Keeping blocked domains out of what a client gets."""

import posixpath
import re
from collections.abc import Set
from typing import Any
from urllib.parse import unquote

from searchpool.messages import Message
from searchpool.models import SearchResult
from searchpool.query.urls import covers, locate, path_of

# Only where a run of such characters begins, so that a long one is scanned once.
_ADDRESS_IN_TEXT = re.compile(r"(?<![\w-])(?<![\w-]\.)(?:[\w-]++\.)++[\w-]++(?::\d++)?[\w/%.~-]*+")
_CHINESE = re.compile(r"[\u3000-\u9fff]+")


def is_within(domains: Set[str], url: object) -> bool:
    """Whether a URL lies in one of the domains, as it is written or as a server would read it."""
    if not (domains and isinstance(url, str) and (located := locate(url := url.strip()))):
        return False
    path = path_of(url)
    resolved = posixpath.normpath("/" + unquote(path).replace("\\", "/").lstrip("/"))
    return covers(domains, located[0] + path) or covers(domains, located[0] + resolved)


def mentions(domains: Set[str], text: str) -> bool:
    # Chinese puts no space around an address, but a name may also be in Chinese itself.
    found = {*_ADDRESS_IN_TEXT.findall(text), *_ADDRESS_IN_TEXT.findall(_CHINESE.sub(" ", text))}
    return any(is_within(domains, f"https://{address.rstrip('.')}") for address in found)


def screened(result: SearchResult, domains: Set[str]) -> SearchResult:
    """The result without the blocked pages, their pictures, and an answer that may rest on them."""
    sources = tuple(
        source.model_copy(update={"extras": _without(domains, source.extras)})
        for source in result.sources
        if not is_within(domains, source.url)
    )
    dropped = len(result.sources) - len(sources)
    withheld = bool(result.answer and (dropped or mentions(domains, result.answer)))
    answer, extras = None if withheld else result.answer, _without(domains, result.extras)
    result = result.model_copy(update={"sources": sources, "answer": answer, "extras": extras})
    return result.with_notices(*blocked_notices(dropped, withheld=withheld))


def blocked_notices(dropped: int, *, withheld: bool) -> list[Message]:
    notices = [Message("dropped", count=dropped, why=Message("blocked"))] if dropped else []
    return notices + [Message("answer_withheld")] * withheld


def _without(domains: Set[str], extras: dict[str, Any] | None) -> dict[str, Any] | None:
    """Each extra is a URL, or a list of URLs or of objects that have one."""

    def is_kept(item: object) -> bool:
        return not is_within(domains, item.get("url") if isinstance(item, dict) else item)

    return extras and {
        name: [*filter(is_kept, value)] if isinstance(value, list) else value
        for name, value in extras.items()
        if is_kept(value)
    }
