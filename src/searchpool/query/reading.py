"""The checks on a URL before it is read, and on whatever a reader made of it."""

import re
from typing import NamedTuple

from searchpool.messages import Message
from searchpool.pages import Page
from searchpool.query.clean import clean_title
from searchpool.query.dates import iso_date
from searchpool.query.page import PageFault, PageText
from searchpool.query.text import printable
from searchpool.query.urls import locate
from searchpool.query.walls import is_bot_wall

# `example.com:8080/a` has no scheme, and `mailto:a@example.com` has one.
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?![0-9]+(?:[/?#]|$))", re.IGNORECASE)
_AUTHORITY = re.compile(r"//[^/?#]*")
# A single-page site keeps its route in the fragment.
_PLACE_IN_PAGE = re.compile(r"#(?![/!]).*")


class PageAddress(NamedTuple):
    url: str
    host: str

    @property
    def page(self) -> str:
        """Equal for two places in one page."""
        return _PLACE_IN_PAGE.sub("", self.url)

    @property
    def sent(self) -> str:
        """What a site or a vendor is told. A browser, too, keeps the fragment to itself."""
        return self.url.partition("#")[0]

    @property
    def has_route(self) -> bool:
        """Whether the fragment chooses the page, and not just a place in it."""
        return bool(self.page.partition("#")[2].strip("/!"))


def page_address(asked_for: str) -> PageAddress | PageFault:
    url = asked_for if _SCHEME.match(asked_for) else f"https://{asked_for.removeprefix('//')}"
    located = url.isprintable() and locate(url := url.replace(" ", "%20"))
    authority = found[0] if (found := _AUTHORITY.search(url)) else ""
    # Parsers disagree on which host a backslash leaves.
    if not located or "\\" in authority:
        return PageFault(Message("page_no_address"))
    if "@" in authority:
        return PageFault(Message("page_has_password"))
    return PageAddress(url, located[0])


def clean_page(found: PageText | PageFault, url: str, provider: str) -> Page | PageFault:
    if isinstance(found, PageFault):
        return found
    text, title = printable(found.text), clean_title(found.title)
    if not text or text.isspace():
        return PageFault(Message("page_empty"))
    if is_bot_wall(title, text):
        return PageFault(Message("page_bot_wall"))
    return Page(
        url=url,
        title=title,
        content=text,
        published_at=iso_date(found.published),
        provider=provider,
        total_chars=len(text),
        extras=found.extras,
    )
