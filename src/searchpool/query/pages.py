"""The checks on a URL before it is read, and on the page that a reader made of it.

A wall is short, and it either bears a wall's title or tells the visitor what to do.
"""

import re
from typing import NamedTuple
from urllib.parse import unquote

from searchpool.messages import Message
from searchpool.models import Page
from searchpool.query.dates import iso_date
from searchpool.query.provider import PageFault, PageText
from searchpool.query.results import clean_title
from searchpool.query.text import printable
from searchpool.query.urls import locate

# `example.com:8080/a` has no scheme, and `mailto:a@example.com` has one.
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?![0-9]+(?:[/?#]|$))", re.IGNORECASE)
# A single-page site keeps its route in the fragment.
_PLACE_IN_PAGE = re.compile(r"#(?![/!]).*")
_GITHUB_FILE = re.compile(r"https?://(?:www\.)?github\.com/([^/?]+/[^/?]+)/blob/([^?]+)", re.I)
_GITHUB_RAW = "raw.githubusercontent.com"

_MAX_LETTERS = 900
_MAX_LETTERS_WITHOUT_TITLE = 500
_MAX_CHARS = 10_000
_CHINESE_WEIGHT = 3
"""A Chinese character says about as much as three letters."""

_LINK_TARGET = re.compile(r"\]\([^()\s]*\)")
_CHINESE = re.compile(r"[\u4e00-\u9fff]")
# Someone who writes about a wall quotes its words.
_QUOTED = re.compile(r'```.*?```|`[^`\n]*`|"[^"\n]*"|“[^“”\n]*”|「[^「」\n]*」', re.DOTALL)
_TITLE_PARTS = re.compile(r" [-–—·] |[|_]|(?<=[\u4e00-\u9fff])-")
_TITLE = re.compile(
    r"just a moment|one moment, please|attention required|access denied|ddos-guard"
    r"|access to this page has been denied|pardon our interruption|client challenge"
    r"|(are you|making sure you['’]re not) a (ro)?bot|checking your browser"
    r"|(robot|bot|human|security) (check|checkpoint|verification)|vercel security checkpoint"
    r"|请稍候|請稍候|(百度)?安全验证|安全驗證|(人机|访问|滑动)验证|环境异常|验证码(拦截|中间页)"
)
_DEMAND = re.compile(
    r"(verify(ing)?|confirm|prove|make sure) (that )?you( are|['’]re) ((a )?human|not a (ro)?bot)"
    r"|checking (your browser before|if the site connection is secure)"
    r"|enable javascript and cookies to continue|please enable js and disable any ad ?blocker"
    r"|(complete|solve) the (security check|captcha|challenge)( below)? to (access|continue)"
    r"|unusual traffic from your|made us think you were a bot|sorry, you have been blocked"
    r"|incapsula incident id|you['’]ve been blocked by network security"
    r"|(完成|通过)验证后(即可|方可)?继续访问|请(您)?完成(下方|下列|以下)?的?(安全|人机)?验证"
    r"|请(按住|拖动|向右[拖滑]动)(下方)?滑块|您(当前)?的?(网络环境|访问|请求)(存在异常|过于频繁)"
    r"|(验证|确认)您是(否是)?真人"
)


class PageAddress(NamedTuple):
    url: str
    host: str

    @property
    def page(self) -> str:
        """The URL without a fragment that only marks a place in the page."""
        return _PLACE_IN_PAGE.sub("", self.url)

    @property
    def sent(self) -> str:
        """What a site or a vendor is told. A browser, too, keeps the fragment to itself."""
        return self.url.partition("#")[0]

    @property
    def has_route(self) -> bool:
        """Whether the fragment chooses the page, and not just a place in it."""
        return bool(self.page.partition("#")[2].strip("/!"))

    @property
    def place(self) -> str:
        """The fragment, if it marks a place in the page. Text to highlight marks none."""
        return unquote(self.url[len(self.page) + 1 :].partition(":~:")[0])

    @property
    def file(self) -> "PageAddress | None":
        """For GitHub's page around a file, the address of the file itself."""
        found = _GITHUB_FILE.match(self.sent)
        return found and PageAddress(f"https://{_GITHUB_RAW}/{found[1]}/{found[2]}", _GITHUB_RAW)


def page_address(asked_for: str) -> PageAddress | PageFault:
    url = asked_for.replace(" ", "%20")
    url = url if _SCHEME.match(url) else f"https://{url.removeprefix('//')}"
    located = url.isprintable() and locate(url)
    authority = re.split("[/?#]", url.partition("//")[2])[0]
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
        partial=bool(found.unread),
        marks=found.marks,
        unread=found.unread,
        visited=found.visited,
        extras=found.extras,
    )


def is_bot_wall(title: str | None, text: str) -> bool:
    """`text` is plain, or Markdown."""
    if len(text) > _MAX_CHARS:
        return False
    text = _LINK_TARGET.sub("]", text).lower()
    size = sum(map(str.isalnum, text)) + (_CHINESE_WEIGHT - 1) * len(_CHINESE.findall(text))
    if size > _MAX_LETTERS:
        return False
    name = _TITLE_PARTS.split((title or text.strip().partition("\n")[0]).lower())[0]
    if _TITLE.fullmatch(name.strip("#*.…!?！ ")):
        return True
    unquoted = " ".join(_QUOTED.sub(" ", text).split())
    return size <= _MAX_LETTERS_WITHOUT_TITLE and bool(_DEMAND.search(unquoted))
