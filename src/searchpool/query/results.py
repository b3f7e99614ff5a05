"""Turning vendors' unchecked hits into one list of valid, wanted and distinct sources."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from searchpool.messages import Message
from searchpool.models import Source
from searchpool.query.dates import iso_date, possible_days
from searchpool.query.fit import Fitted
from searchpool.query.passages import passages
from searchpool.query.provider import Hit, ProviderResults
from searchpool.query.text import plain, shorten
from searchpool.query.urls import canonical_url, covers, locate, path_of

MAX_TITLE_CHARS = 300
MAX_ANSWER_CHARS = 20_000
MAX_CONTENT_CHARS = 200_000
# Choosing passages blocks the event loop, so a reply's long snippets share this many characters
# to look through. So do its long page texts.
_SCANNED_CHARS = 1_000_000
_LARGEST_FLOAT = sys.float_info.max

# The usual constant of reciprocal rank fusion.
# It makes agreement between providers count for more than one's first place.
_RANK_OFFSET = 60
_FILLED_FIELDS = ("title", "snippet", "published_at", "content", "extras")

_Copies = dict[str, tuple[int, Source]]


@dataclass(slots=True)
class Cleaned:
    """What one provider's reply comes to."""

    sources: tuple[Source, ...]
    answer: str | None
    truncated: bool
    notices: tuple[Message, ...]
    """The vendor's notices and those of cleaning. `Fitted` has those of fitting."""


def clean(found: ProviderResults, fitted: Fitted) -> Cleaned:
    """Keep the first `max_results` hits that pass every check."""
    request = fitted.parsed.request
    cleaning = _Cleaning(fitted, found)
    sources: list[Source] = []
    truncated = found.truncated
    for hit, url, published in cleaning.admitted():
        if len(sources) == request.max_results:
            truncated = True
            break
        sources.append(cleaning.source(hit, url, published))

    if request.include_answer is False:
        answer = None
    elif found.answer_from_snippets:
        answer = join_snippets(sources) or None
    else:
        answer = cleaning.text(found.answer, MAX_ANSWER_CHARS, "answer")
    return Cleaned(tuple(sources), answer, truncated, (*found.notices, *cleaning.notices()))


def join_snippets(sources: Iterable[Source]) -> str:
    """An answer made of each snippet and where it came from."""
    return "\n\n".join(
        f"{source.snippet}\nSource: {source.title or source.url} ({source.url})"
        for source in sources
        if source.snippet
    )


def cut_notice(count: int, part: str, limit: int) -> Message:
    return Message("cut" if count == 1 else "cut_several", count=count, part=part, limit=limit)


class _Cleaning:
    """The checks on one reply, and a tally of what they dropped and cut."""

    def __init__(self, fitted: Fitted, found: ProviderResults) -> None:
        self._fitted = fitted
        self._hits = found.hits
        self._zone = found.zone
        self._seen: set[str] = set()
        self._dropped: list[str] = []
        self._cut: list[tuple[str, int]] = []

    def admitted(self) -> Iterator[tuple[Hit, str, str | None]]:
        """The hits that may be shown, each with its URL and date.

        If the provider did not apply the period, undated ones come only where no dated one does.
        """
        fitted, undated = self._fitted, []
        for hit in self._hits:
            if not (located := self._located(hit)):
                continue
            url, page = located
            published = iso_date(hit.published, self._zone) if hit.published else None
            days = fitted.period and possible_days(hit.published, published, fitted.parsed.today)
            if fitted.period and days and not fitted.period.overlaps(*days):
                self._dropped.append("outside_period")
            elif not (days or fitted.period_applied):
                undated.append((hit, url, page))
            elif self._is_new(page):
                yield hit, url, published
        if self._seen:
            self._dropped += ["undated"] * len(undated)
        else:
            yield from ((hit, url, None) for hit, url, page in undated if self._is_new(page))

    def source(self, hit: Hit, url: str, published: str | None) -> Source:
        content = None
        if hit.content and self._fitted.parsed.request.include_content is not False:
            content = self.text(hit.content, MAX_CONTENT_CHARS, "page text")
        return Source(
            url=url,
            title=clean_title(hit.title),
            snippet=self.text(hit.snippet, self._fitted.query.snippet_chars, "snippet"),
            published_at=published,
            score=_score(hit.score),
            content=content,
            extras=hit.extras,
        )

    def text(self, value: object, limit: int | None, noun: str) -> str | None:
        if not isinstance(value, str):
            return None
        if not limit or len(value) <= limit or self._fitted.parsed.request.verbatim:
            return plain(value) or None
        text, was_cut = _bounded(value, limit)
        if was_cut:
            self._cut.append((noun, limit))
            if noun != "answer":
                text = self._passages(value, limit, noun) or text
        return text or None

    def _passages(self, value: str, limit: int, noun: str) -> str | None:
        """None if this text's share of the scanning leaves nothing to choose from."""
        parsed = self._fitted.parsed
        texts = (hit.snippet if noun == "snippet" else hit.content for hit in self._hits)
        long = sum(isinstance(text, str) and len(text) > limit for text in texts)
        text = plain(value[: _SCANNED_CHARS // min(long, parsed.request.max_results)])
        if len(text) <= limit:
            return None
        query = parsed.sites.rest if parsed.sites else parsed.query
        return f"{passages(text, query, limit - 1)}…"

    def notices(self) -> list[Message]:
        if not (self._dropped or self._cut):
            return []
        dropped, cut = Counter(self._dropped).items(), Counter(self._cut).items()
        return [Message("dropped", count=n, why=Message(reason)) for reason, n in dropped] + [
            cut_notice(n, noun, limit) for (noun, limit), n in cut
        ]

    def _located(self, hit: Hit) -> tuple[str, str] | None:
        """The URL and its canonical form, if it is a web address that the filters allow."""
        fitted = self._fitted
        url = hit.url.strip() if isinstance(hit.url, str) else ""
        if not (url.isprintable() and (located := locate(url := url.replace(" ", "%20")))):
            self._dropped.append("no_address")
            return None
        host, page = located
        if fitted.allowed or fitted.blocked:
            place = host + path_of(url)
            if (fitted.allowed and not covers(fitted.allowed, place)) or (
                fitted.blocked and covers(fitted.blocked, place)
            ):
                self._dropped.append("outside_domains")
                return None
        return url, page

    def _is_new(self, page: str) -> bool:
        if page in self._seen:
            self._dropped.append("repeated")
            return False
        self._seen.add(page)
        return True


def _bounded(value: str, limit: int) -> tuple[str, bool]:
    """Plain text within the limit, and whether it was cut. Only the start is ever scanned."""
    value = value.strip()
    text = plain(value[: 2 * limit])
    if len(text) <= limit and len(value) <= 2 * limit:
        return text, False
    return (f"{shorten(text, limit - 1)}…", True) if text else ("", False)


def clean_title(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    if len(value) > MAX_TITLE_CHARS or not value.isprintable():
        value, _ = _bounded(value, MAX_TITLE_CHARS)
    return " ".join(value.split()) or None


def _score(value: object) -> float | None:
    # False for NaN and the infinities, and for integers that no float can hold.
    if (type(value) is float or type(value) is int) and abs(value) <= _LARGEST_FLOAT:
        return value
    return None


def fuse(rankings: Mapping[str, Sequence[Source]], limit: int) -> tuple[tuple[Source, ...], bool]:
    """The best `limit` pages, and whether there were more. Ties go to the earlier provider.

    Vendors' scores are on different scales, so each page is scored anew: 1 means that every
    provider ranked it first.
    """
    pages: dict[str, _Copies] = {}
    for provider, sources in rankings.items():
        for rank, source in enumerate(sources, 1):
            pages.setdefault(canonical_url(source.url), {}).setdefault(provider, (rank, source))
    best = sorted(pages.values(), key=_weight, reverse=True)[:limit]
    return tuple(_merged(copies, len(rankings)) for copies in best), len(pages) > limit


def _weight(copies: _Copies) -> float:
    ranks = sorted(rank for rank, _ in copies.values())
    return sum((_RANK_OFFSET + 1) / (_RANK_OFFSET + rank) for rank in ranks)


def _merged(copies: _Copies, provider_count: int) -> Source:
    """The best-ranked copy, with its gaps filled from the others."""
    ranked = [source for _, source in sorted(copies.values(), key=lambda copy: copy[0])]
    fields = {
        name: next(filter(None, (getattr(source, name) for source in ranked)), None)
        for name in _FILLED_FIELDS
    }
    score = round(_weight(copies) / provider_count, 4)
    return Source(url=ranked[0].url, score=score, providers=tuple(copies), **fields)
