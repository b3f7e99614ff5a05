"""The made-up web that the simulators search: the same query always finds the same pages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from zlib import crc32

CHINA = timezone(timedelta(hours=8))

_SPAN_DAYS = {"hour": 1 / 24, "day": 1, "week": 7, "month": 30, "year": 365}
_NEWEST = datetime(2026, 3, 3, 9, 15, tzinfo=UTC)
_HOSTS = (
    "docs.example.org",
    "news.example.com",
    "blog.example.net",
    "wiki.example.org",
    "forum.example.com",
    "www.example.net",
)
_SITE = re.compile(r"(?<![^\s(])(-?)site:([^\s)]+)")
_OPERATORS = re.compile(r"\(?-?site:\S+(?:\s+OR\b)?")
_HAN = re.compile("[\u4e00-\u9fff]")
_ENGLISH = (
    ("{}: an introduction", "A short guide to {}, with the main ideas and worked examples."),
    ("What is new in {}", "Recent changes to {}, and what they mean in practice."),
    ("{} in practice", "One team's year with {}: what worked, what did not, and what it cost."),
    ("{}: reference", "Terms, limits and defaults for {}, kept up to date by its maintainers."),
    ("Common questions on {}", "Answers to what newcomers ask most often about {}."),
    ("{} compared", "How {} measures up against the usual alternatives, with figures."),
)
_CHINESE = (
    ("{}入门指南", "本文介绍{}的基本概念，并给出完整示例。"),
    ("{}最新进展", "梳理{}的近期变化及其实际影响。"),
    ("{}实践总结", "一个团队使用{}一年的经验、教训与成本。"),
    ("{}参考手册", "汇总{}的术语、限制和默认值，持续更新。"),
    ("{}常见问题", "解答初学者关于{}最常提出的问题。"),
    ("{}对比评测", "用数据比较{}与常见替代方案。"),
)


@dataclass(frozen=True, slots=True)
class Page:
    """A search result, before a vendor puts it in its own form."""

    url: str
    title: str = "A page"
    snippet: str = "Some text."
    # The whole page; the snippet stands in if it is empty.
    content: str = ""
    published: datetime | None = None
    score: float = 0.5
    # On Doubao's scale, from 1 (best) to 4.
    authority: int = 2

    @property
    def text(self) -> str:
        return self.content or self.snippet

    @property
    def host(self) -> str:
        return _host(self.url)

    def date(self, form: str, zone: timezone = UTC) -> str | None:
        return self.published.astimezone(zone).strftime(form) if self.published else None


@dataclass(frozen=True, slots=True)
class Search:
    """What a call asks for, in no vendor's terms."""

    query: str
    count: int = 10
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    since: date | None = None
    until: date | None = None


def past(span: str | None) -> date | None:
    """The first day of the past hour, day, week, month or year, given by name or initial."""
    for name, days in _SPAN_DAYS.items():
        if span and span.lower() in (name, name[0]):
            return (datetime.now(UTC) - timedelta(days=days)).date()
    return None


def generate(search: Search, vendor: str) -> list[Page]:
    """Pages that fit the search. Those at even ranks are the same for every vendor."""
    hosts = _hosts(search)
    topic = " ".join(_OPERATORS.sub("", search.query).split())[:80]
    wordings = _CHINESE if _HAN.search(topic) else _ENGLISH
    seed = crc32(topic.encode())
    pages = []
    for rank in range(search.count if hosts else 0):
        title, snippet = (text.format(topic) for text in wordings[rank % len(wordings)])
        more = wordings[(rank + 1) % len(wordings)][1].format(topic)
        article = crc32(f"{rank}{vendor if rank % 2 else ''}".encode(), seed)
        pages.append(
            Page(
                url=f"https://{hosts[(seed + rank) % len(hosts)]}/articles/{article:08x}",
                title=title,
                snippet=snippet,
                content=f"{title}\n\n{snippet}\n\n{more}",
                published=_published(search, rank),
                score=round(0.95**rank * 0.92, 4),
                authority=rank % 4 + 1,
            )
        )
    return pages


def page_at(url: str) -> Page:
    """The page that an extract finds at a URL."""
    text = f"This is the text of {url}."
    return Page(url, f"A page on {_host(url)}", text, published=_NEWEST)


def _hosts(search: Search) -> list[str]:
    include, exclude = list(search.include), list(search.exclude)
    for minus, site in _SITE.findall(search.query):
        (exclude if minus else include).append(site)
    barred = tuple(f".{_host(site)}" for site in exclude if not _path(site))
    sites = [site for site in include or _HOSTS if not f".{_host(site)}".endswith(barred)]
    return [_host(site) + _path(site) for site in sites]


def _path(site: str) -> str:
    return "".join(site.rpartition("://")[2].partition("/")[1:]).rstrip("/*")


def _host(site: str) -> str:
    return site.rpartition("://")[2].partition("/")[0].removeprefix("*.")


def _published(search: Search, rank: int) -> datetime:
    if not (search.since or search.until):
        return _NEWEST - timedelta(days=3 * rank)
    now = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    newest = min(now, datetime.combine(search.until or date.max, time(12), UTC))
    oldest = datetime.combine(search.since or date.min, time(), UTC)
    return max(oldest, newest - timedelta(hours=rank))
