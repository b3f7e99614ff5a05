"""A result as a model reads it: compact text and the result's JSON, each within a budget."""

import bisect
import datetime
import json
import time
from collections.abc import Callable, Iterator

from searchpool.mcp.tools import FETCH, FetchCall
from searchpool.messages import Message, counted, duration
from searchpool.models import FetchResult, Page, SearchResult, Source
from searchpool.query.excerpt import outline_text
from searchpool.query.passages import passages
from searchpool.query.results import join_snippets
from searchpool.query.text import shorten
from searchpool.query.urls import without_sites

CUT_MARK = " […]"

# Drop sources rather than cut every text to fewer characters than this.
_SHORTEST_CUT = 120

_STEPS = ("read_a_section", "more_to_read")

_Keep = Callable[[str, int], str]


def as_text(result: SearchResult) -> str:
    advice = "" if result.sources else " Try other words, or fewer filters."
    blocks = (
        f"{counted(len(result.sources), 'result')} from {result.provider}.{advice}",
        f"Answer: {result.answer}" if result.answer else "",
        *(_source_text(number, source) for number, source in enumerate(result.sources, 1)),
        f"Notes: {' '.join(result.notices)}" if result.notices else "",
    )
    return "\n\n".join(filter(None, blocks))


def pages_for_a_model(result: FetchResult, call: FetchCall) -> FetchResult:
    """Add notices that the page is untrusted and how to read on, and drop attempts and cost."""
    untrusted = [Message("untrusted_page")] if result.pages else []
    steps = [step for page in result.pages for step in _next_steps(page, call)]
    oldest = min((page.fetched_at for page in result.pages if page.fetched_at), default=None)
    notes = (*untrusted, *age_notices(FETCH.name, oldest), *call.notices, *result.notices, *steps)
    return result.model_copy(update={"notices": notes, "attempts": (), "cost": None})


def pages_as_text(result: FetchResult) -> str:
    """Notices come first, where no page can forge one. Only the calls to make next come last."""
    steps = [notice for notice in result.notices if getattr(notice, "code", "") in _STEPS]
    notices = " ".join(notice for notice in result.notices if notice not in steps)
    failed = [f"Could not read {page.url}\n{page.message}" for page in result.failed]
    return "\n\n".join(
        filter(None, [notices, *failed, *map(_page_text, result.pages), "\n".join(steps)])
    )


def _next_steps(page: Page, call: FetchCall) -> Iterator[Message]:
    def arguments(**more: object) -> str:
        return json.dumps({"url": page.url} | more, ensure_ascii=False)

    if page.outline:
        yield Message("read_a_section", arguments=arguments(section="<its title>"))
    if page.next_offset:
        within = {"section": section} if (section := call.fields.get("section")) else {}
        yield Message("more_to_read", arguments=arguments(**within, offset=page.next_offset))


def age_notices(tool: str, fetched_at: str | None) -> tuple[Message, ...]:
    """For an answer from the cache: how old it is, and how to get a new one."""
    if fetched_at is None:
        return ()
    seconds = time.time() - datetime.datetime.fromisoformat(fetched_at).timestamp()
    return (Message("from_cache", age=duration(max(0, seconds)), tool=tool),)


def within_budget(result: SearchResult, max_chars: int) -> SearchResult:
    """Fit a result into `max_chars`: cut the longest texts to one length, then drop sources.

    Snippets and page texts keep their passages for the query. A URL is never cut, so one that is
    longer than the budget overruns it.
    """
    if result.answer and result.answer == join_snippets(result.sources):
        result = result.model_copy(update={"answer": None})
    if _size(result) <= max_chars:
        return result

    def too_long(count: int, length: int) -> bool:
        return _size(_cut(result, count, length, max_chars)) > max_chars

    count = len(result.sources)
    while count > 1 and too_long(count, _SHORTEST_CUT):
        count -= 1
    lengths = range(_SHORTEST_CUT, max_chars)
    fitting = bisect.bisect_left(lengths, True, key=lambda length: too_long(count, length))
    return _with_passages(result, count, lengths[max(fitting - 1, 0)], max_chars)


def _with_passages(result: SearchResult, count: int, length: int, max_chars: int) -> SearchResult:
    """Cut each text to its best passages for the query, instead of to its beginning.

    `length` was measured on the beginnings, and passages can take more room in JSON. So the chosen
    passages are narrowed until they fit, and the beginnings are the last resort.
    """
    query = without_sites(result.query)
    chosen: dict[str, str] = {}

    def keep(text: str, limit: int) -> str:
        chosen[text] = passages(chosen.get(text, text), query, limit)
        return chosen[text]

    while True:
        cut = _cut(result, count, length, max_chars, keep)
        if (size := _size(cut)) <= max_chars:
            return cut
        if length == _SHORTEST_CUT:
            return _cut(result, count, length, max_chars)
        length = max(int(length * min(max_chars / size, 0.98)), _SHORTEST_CUT)


def _heading(found: Source | Page) -> str:
    date = f" ({found.published_at[:10]})" if found.published_at else ""
    return f"{found.title or 'Untitled'}{date}\n{found.url}"


def _source_text(number: int, source: Source) -> str:
    content = source.content and f"Page text: {source.content}"
    return "\n".join(filter(None, (f"[{number}] {_heading(source)}", source.snippet, content)))


def _page_text(page: Page) -> str:
    size = f"{len(page.content)} of {page.total_chars} characters"
    outline = f"Outline, with lengths:\n{outline_text(page.outline)}" if page.outline else ""
    return "\n\n".join(filter(None, (f"{_heading(page)}\n{size}:", page.content, outline)))


def _size(result: SearchResult) -> int:
    """The size of the larger form, since a host may show its model either the text or the JSON."""
    return max(len(as_text(result)), len(json.dumps(result.to_dict(), ensure_ascii=False)))


def _cut(
    result: SearchResult, count: int, length: int, max_chars: int, keep: _Keep = shorten
) -> SearchResult:
    """The first `count` sources, with no text longer than `length`, and a notice that says so."""

    def cut(text: str | None, keep: _Keep = shorten) -> str | None:
        if text is None or len(text) <= length:
            return text
        return keep(text, length - len(CUT_MARK)) + CUT_MARK

    sources = tuple(
        source.model_copy(
            update={"snippet": cut(source.snippet, keep), "content": cut(source.content, keep)}
        )
        for source in result.sources[:count]
    )
    left_out = len(result.sources) - count
    code = "cut_and_left_out" if left_out else "cut_to_fit"
    notice = Message(code, limit=max_chars, mark=CUT_MARK, count=left_out)
    return result.model_copy(
        update={
            "query": cut(result.query),
            "answer": cut(result.answer),
            "sources": sources,
            "notices": (*map(cut, result.notices), notice),
            "attempts": (),
        }
    )
