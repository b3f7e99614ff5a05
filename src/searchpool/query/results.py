"""Turning vendors' unchecked hits into one list of valid, wanted and distinct sources."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import NamedTuple

from searchpool.messages import Message
from searchpool.models import Source
from searchpool.query.dates import iso_date, possible_days
from searchpool.query.fit import Fitted
from searchpool.query.passages import passages
from searchpool.query.provider import Hit, ProviderResults
from searchpool.query.text import plain, printable, shorten
from searchpool.query.urls import canonical_url, locate, path_of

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

_Cuts = list[tuple[str, int]]
_Copies = dict[str, tuple[int, Source]]


class Cleaned(NamedTuple):
    sources: tuple[Source, ...]
    answer: str | None
    truncated: bool
    notices: tuple[Message, ...]
    """The vendor's notices and those of cleaning. `Fitted` has those of fitting."""


def clean(found: ProviderResults, fitted: Fitted) -> Cleaned:
    """Keep the first `max_results` hits that pass every check."""
    request, snippet_chars = fitted.parsed.request, fitted.query.snippet_chars
    sources: dict[str, Source] = {}  # By canonical URL.
    dropped: list[str] = []
    cut: _Cuts = []

    def text(value: object, limit: int | None, part: str) -> str | None:
        if not isinstance(value, str):
            return None
        if not limit or len(value) <= limit or request.verbatim:
            return printable(value).strip() or None
        return _shortened(value, limit, part, found, fitted, cut) or None

    has_domains, truncated = fitted.allowed or fitted.blocked, found.truncated
    wants_content = request.include_content is not False
    for hit in _in_period(found, fitted, sources, dropped) if fitted.period else found.hits:
        url = hit.url.strip().replace(" ", "%20") if isinstance(hit.url, str) else ""
        if not (url.isprintable() and (located := locate(url))):
            dropped.append("no_address")
        elif has_domains and not fitted.allows(located[0] + path_of(url)):
            dropped.append("outside_domains")
        elif (page := located[1]) in sources:
            dropped.append("repeated")
        elif len(sources) == request.max_results:
            truncated = True
            break
        else:
            content = hit.content if wants_content else None
            sources[page] = Source(
                url=url,
                title=clean_title(hit.title),
                snippet=text(hit.snippet, snippet_chars, "snippet"),
                published_at=iso_date(hit.published, found.zone) if hit.published else None,
                score=_score(hit.score),
                content=text(content, MAX_CONTENT_CHARS, "page text") if content else None,
                extras=hit.extras,
            )

    wants_answer = request.include_answer is not False
    answer = text(found.answer, MAX_ANSWER_CHARS, "answer") if wants_answer else None
    joined = join_snippets(sources.values()) if wants_answer and found.answer_from_snippets else ""
    notices = found.notices + _notices(dropped, cut) if dropped or cut else found.notices
    return Cleaned(tuple(sources.values()), joined or answer, truncated, tuple(notices))


def join_snippets(sources: Iterable[Source]) -> str:
    """An answer made of each snippet and where it came from."""
    return "\n\n".join(
        f"{source.snippet}\nSource: {source.title or source.url} ({source.url})"
        for source in sources
        if source.snippet
    )


def cut_notice(count: int, part: str, limit: int) -> Message:
    return Message("cut" if count == 1 else "cut_several", count=count, part=part, limit=limit)


def _notices(dropped: list[str], cut: _Cuts) -> list[Message]:
    notices = [Message("dropped", count=n, why=Message(why)) for why, n in Counter(dropped).items()]
    return notices + [cut_notice(n, part, limit) for (part, limit), n in Counter(cut).items()]


def _in_period(
    found: ProviderResults, fitted: Fitted, kept: Sized, dropped: list[str]
) -> Iterator[Hit]:
    """The hits that may lie in the period. `kept` holds those that the caller has kept so far.

    If the provider did not apply the period, undated hits come only where no dated one is kept.
    """
    undated = []
    for hit in found.hits:
        days = possible_days(hit.published, found.zone, fitted.parsed.today)
        if days and fitted.period and not fitted.period.overlaps(*days):
            dropped.append("outside_period")
        elif days or fitted.period_applied:
            yield hit
        else:
            undated.append(hit)
    if kept:
        dropped += ["undated"] * len(undated)
    else:
        yield from undated


def _shortened(
    value: str, limit: int, part: str, found: ProviderResults, fitted: Fitted, cut: _Cuts
) -> str:
    """A long text's passages that bear on the query, or an answer's start. `cut` tallies it."""
    start, was_cut = _bounded(value, limit)
    if was_cut:
        cut.append((part, limit))
    if not was_cut or part == "answer":
        return start
    parsed = fitted.parsed
    texts = (hit.snippet if part == "snippet" else hit.content for hit in found.hits)
    long = sum(isinstance(text, str) and len(text) > limit for text in texts)
    text = plain(value[: _SCANNED_CHARS // min(long, parsed.request.max_results)])
    query = parsed.sites.rest if parsed.sites else parsed.query
    return f"{passages(text, query, limit - 1)}…" if len(text) > limit else start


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
