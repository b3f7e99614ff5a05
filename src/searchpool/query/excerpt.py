"""The part of a whole page that a fetch asks for: a stretch, a section, passages or the outline."""

from collections.abc import Sequence
from functools import cached_property

from searchpool.messages import Message
from searchpool.models import PASSAGE_CHARS, FetchRequest, OutlineEntry, Page
from searchpool.query.passages import LINE_GAP, best_passages
from searchpool.query.provider import Marks
from searchpool.query.structure import Structure
from searchpool.query.text import plain, shorten

_START_CHARS = 600
"""If nothing matches, this much of the start shows the page's subject and its language."""
_OUTLINE_CHARS = 1500
"""The outline that comes unasked takes no more, and at most half of what the text may take."""
_OTHERS_NAMED = 10
_NAME_CHARS = 100


class Excerpt:
    def __init__(self, whole: Page, asked: FetchRequest, fragment: str = "") -> None:
        self._whole, self._asked = whole, asked
        self._limit = asked.max_chars or (PASSAGE_CHARS if asked.query else whole.total_chars)
        self._namesakes: tuple[OutlineEntry, ...] = ()
        self.notices: list[Message] = []
        if whole.unread:
            self.notices.append(Message(whole.unread, url=whole.url))
        if asked.offset >= whole.total_chars:
            self.notices.append(
                Message("past_the_end", offset=asked.offset, count=whole.total_chars)
            )
        self.page = whole.model_copy(update=self._fields(fragment))

    @cached_property
    def _structure(self) -> Structure:
        return Structure(self._whole.content, self._whole.marks and Marks(*self._whole.marks))

    def _fields(self, fragment: str) -> dict[str, object]:
        asked, text, limit = self._asked, self._whole.content, self._limit
        part = range(asked.offset, len(text))
        if asked.section:
            if (section := self._section(asked.section)) is None:
                self.notices.append(Message("no_section", name=_shown(asked.section)))
                return {"content": self._start(part), "outline": self._short_outline(part)}
            part = range(max(section.start, asked.offset), section.stop)
        if asked.outline:
            return {"content": "", "outline": self._whole_outline(part)}
        if len(part) <= limit:
            return {"content": text[part.start : part.stop], "outline": self._namesakes or None}
        place = self._place(fragment) if fragment and not (asked.offset or asked.section) else None
        if asked.query:
            passages = self._passages(asked.query, part, place)
            self.notices.append(Message("passages_kept" if passages else "no_match"))
            return {"content": passages or self._start(part), "outline": self._short_outline(part)}
        end = (start := (place or part).start) + limit
        return {
            "content": text[start:end],
            "next_offset": end if end < part.stop else None,
            "outline": self._short_outline(part),
        }

    def _section(self, name: str) -> range | None:
        # An offset chooses among the sections of one name, and goes on within a long one.
        found = [part for part in self._structure.find(name) if part.stop > self._asked.offset]
        if others := [part.start for part in found[1 : _OTHERS_NAMED + 1]]:
            entries, _ = self._structure.outline(others, None)
            self._namesakes, offsets = tuple(entries), tuple(map(str, others))
            self.notices.append(Message("other_sections", name=_shown(name), offsets=offsets))
        return found[0] if found else None

    def _passages(self, query: str, part: range, place: range | None) -> str:
        """The place that the URL names comes first, and may take half of the room."""
        if not place:
            return best_passages(self._structure, query, self._limit, part)
        first = shorten(self._whole.content[place.start : place.stop].rstrip(), self._limit // 2)
        rest = range(place.start), range(place.start + len(first), part.stop)
        room = self._limit - len(first) - len(LINE_GAP)
        return LINE_GAP.join(
            filter(None, [first, best_passages(self._structure, query, room, *rest)])
        )

    def _place(self, fragment: str) -> range | None:
        if found := self._structure.anchored(fragment) or self._structure.find(fragment):
            return found[0]
        self.notices.append(Message("no_anchor", name=_shown(fragment)))
        return None

    def _start(self, part: range) -> str:
        return shorten(self._whole.content[part.start : part.stop], min(self._limit, _START_CHARS))

    def _whole_outline(self, part: range) -> tuple[OutlineEntry, ...]:
        entries, is_shortened = self._structure.outline(part, self._asked.max_chars)
        if is_shortened or not entries:
            self.notices.append(Message("outline_shortened" if is_shortened else "no_outline"))
        return tuple(entries)

    def _short_outline(self, part: range) -> tuple[OutlineEntry, ...]:
        """That of the section, if one was asked for, and else that of the page."""
        part = part if self._asked.section else range(self._whole.total_chars)
        return tuple(self._structure.outline(part, min(_OUTLINE_CHARS, self._limit // 2))[0])


def outline_text(entries: Sequence[OutlineEntry]) -> str:
    """An indented list, with each section's length in characters."""
    top = min((entry.level for entry in entries), default=0)
    return "\n".join(f"{'  ' * (e.level - top)}- {e.title} ({e.chars})" for e in entries)


def _shown(name: str) -> str:
    return shorten(" ".join(plain(name).split()), _NAME_CHARS)
