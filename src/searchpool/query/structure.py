"""The structure of a page's text: its blocks, and the sections that headings and terms open.

A term is what a manual defines: an option, a function, an entry of a glossary. Most structure is
read from the Markdown, so it is the same whoever read the page. What Markdown cannot say, such as
where an anchor is, comes beside the text as `Marks`.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Container
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from searchpool.models import OutlineEntry
from searchpool.query.provider import Marks
from searchpool.query.text import letters, shorten

Kind = Literal["head", "code", "row", "text"]

_TITLE_CHARS = 120
_TERM_RANK = 7
"""Headings rank from 1 to 6, and a term ranks below them all."""
_LABEL_CHARS = 80
"""A block this short between an anchor and a heading is a label, such as a link to the source."""
_ENTRY_CHARS = 15
"""What an outline's entry takes beside its title."""

# `re` compiles these on first use, which most searches never reach.
_BLOCK = r"""(?mx) ^ (?:
      (?P<code> [ \t]*+ (?: (?:[-*]|[0-9]++\.) \ )? (?P<fence> `{3,}+|~{3,}+) [^`~\n]*+ $
        (?: \n (?![ \t]*+(?P=fence)) .*+ )*+ \n? .*+ )
    | (?P<heading> \#{1,6}+ \ .++ | \w .{0,119}+ \n (?: ={3,}+ | -{3,}+ ) $ )
    | (?P<row> [ \t]*+ \| .*+ (?: \n [ \t]*+ \| [-:| ]++ $ )? )
    | (?P<option> (?P<indent> [ \t]*+) [*`]{0,3}+ --?[^\W_] .{0,200}+ (?<![.。])
        (?= \n\n | \n (?P=indent) [ \t] ) )
    | (?P<signature> [*`_]{0,3}+ (?: \w++ [*_]?+ \ )?+ [\w.:*`]++ \( (?!['"0-9]) .{0,600}+
        (?<![.。:]) (?= \n\n ) )
    | (?P<text> [ \t]*+ \S .*+
        (?: \n [ \t]*+ (?! [|]|```|~~~|\#{1,6}\ |(?:[-*]|[0-9]++\.)\ ) \S .*+ )*+ )
)"""
_LINES = r"(?m)^(?P<text>[ \t]*+\S.*+(?:\n[ \t]*+\S.*+)*+)"
LINK_TARGET = r"\]\((?:[^()\n\0]++|\([^()\n\0]*+\))*+\)"
_LINK = rf"\[((?:[^\[\]]|\[[^\[\]]*+\])*+){LINK_TARGET}"
_EMPHASIS = r"(\*{1,2}+|`)(?=\S)([^*`]++)(?<=\S)\1"
_DECORATION = r"^#+ |\n[-=]+$|\{#\S+\}$|[¶\u200b]"


@dataclass(slots=True, eq=False)
class Section:
    """A heading or a term, with all that stands under it."""

    parent: "Section | None"
    rank: int
    head: int
    """The index of its first block."""
    start: int
    end: int
    is_guess: bool = False
    """A term that was told from its look, so that nothing says where its definition ends."""

    @property
    def path(self) -> list["Section"]:
        """The sections that hold it, from the outermost, and then itself."""
        return [*(self.parent.path if self.parent else ()), self]


class Block(NamedTuple):
    """A heading or a term, a code block, a table's row, or a paragraph or list item."""

    start: int
    end: int
    kind: Kind
    section: Section | None


class Structure:
    def __init__(self, text: str, marks: Marks | None = None) -> None:
        self.text = text
        self.blocks: list[Block] = []
        self.sections: list[Section] = []
        self._marks = marks or Marks()
        self._open: Section | None = None
        self._read_blocks()

    def title(self, section: Section) -> str:
        head = self.blocks[section.head]
        title = self.text[head.start : head.end][: 10 * _TITLE_CHARS].strip()
        title = re.sub(_DECORATION, "", re.sub(_EMPHASIS, r"\2", re.sub(_LINK, r"\1", title)))
        return shorten(" ".join(title.replace("\n\n", ", ").split()), _TITLE_CHARS)

    def find(self, name: str) -> list[range]:
        """The parts with this heading, anchor or term. Only the closest kind of match counts."""
        titles = [(self.title(each), range(each.start, each.end)) for each in self.sections]

        def titled(fits: Callable[[str], object]) -> list[range]:
            return [part for title, part in titles if fits(title)]

        bare, word = letters(name).casefold(), rf"(?<![\w-]){re.escape(name)}(?![\w-])"
        return (
            titled(lambda title: title == name)
            or self.anchored(name.removeprefix("#"))
            or titled(lambda title: name.endswith("()") and name[:-1] in title)
            or titled(lambda title: name[0] != "-" and bare and letters(title).casefold() == bare)
            or titled(lambda title: re.search(word, re.sub(r"\([^()]*\)?", " ", title)))
            or titled(lambda title: len(bare) > 1 and name.casefold() in title.casefold())
        )

    def anchored(self, name: str) -> list[range]:
        """The part that starts at this anchor and ends with its section, if there is one."""
        offset = self._marks.anchors.get(name)
        if self._marks.is_source and (line := re.match(r"L([1-9][0-9]{0,8})\b", name)):
            starts = (found.start() for found in re.finditer("(?m)^", self.text))
            offset = next(islice(starts, int(line[1]) - 1, None), None)
            return [] if offset is None else [range(offset, len(self.text))]
        if offset is None or not self.blocks:
            return []
        index = max(bisect_right(self.blocks, offset, key=lambda block: block.start) - 1, 0)
        block, *after = self.blocks[index : index + 2]
        shown = re.sub(LINK_TARGET, "", self.text[block.start : block.end])
        is_label = block.kind != "head" and len(shown) < _LABEL_CHARS
        owner = after[0] if is_label and after and after[0].kind == "head" else block
        return [range(block.start, owner.section.end if owner.section else len(self.text))]

    def outline(self, part: Container[int], limit: int | None) -> tuple[list[OutlineEntry], bool]:
        """The sections that start in `part`, and whether lower levels were left out to fit."""
        entries = [
            OutlineEntry(title=title, level=len(s.path), offset=s.start, chars=s.end - s.start)
            for s in self.sections
            if s.start in part and (title := self.title(s))
        ]
        kept: list[OutlineEntry] = []
        for entry in sorted(entries, key=lambda entry: entry.level):
            if limit is not None and (limit := limit - len(entry.title) - _ENTRY_CHARS) < 0:
                # Half a level would mislead, unless there is hardly anything above it.
                whole_levels = [above for above in kept if above.level < entry.level]
                kept = whole_levels if len(whole_levels) > 3 else kept
                break
            kept.append(entry)
        return sorted(kept, key=lambda entry: entry.offset), len(kept) < len(entries)

    def _read_blocks(self) -> None:
        marks, length = self._marks, len(self.text)
        terms = iter(marks.terms)
        term, head_until = next(terms, None), 0
        for found in re.finditer(_LINES if marks.is_source else _BLOCK, self.text):
            (start, end), kind = found.span(), found.lastgroup
            while self._open and self._open.end <= start:
                self._open = self._open.parent
            if start < head_until or self._is_second_name(kind):
                self.blocks[-1] = self.blocks[-1]._replace(end=end)
            elif term and term[0] < end:
                _, head_until, term_end = term
                self._open_section(_TERM_RANK, start, end, max(term_end, end))
            elif kind == "heading":
                hashes = len(found[0]) - len(found[0].lstrip("#"))
                self._open_section(hashes or 1 + found[0].endswith("-"), start, end, length)
            elif kind == "option" or (kind == "signature" and not marks.anchors):
                self._open_section(_TERM_RANK, start, end, length, is_guess=True)
            else:
                plain: Kind = "code" if kind == "code" else "row" if kind == "row" else "text"
                self.blocks.append(Block(start, end, plain, self._open))
            while term and term[0] < end:
                term = next(terms, None)

    def _is_second_name(self, kind: str | None) -> bool:
        """As `--all` is, right under `-a`."""
        under_guess = self._open is not None and self._open.is_guess
        return kind == "option" and under_guess and self.blocks[-1].kind == "head"

    def _open_section(
        self, rank: int, start: int, head_end: int, end: int, *, is_guess: bool = False
    ) -> None:
        is_heading = rank < _TERM_RANK
        while (last := self._open) and (
            last.rank >= rank if is_heading else is_guess and last.is_guess
        ):
            last.end, self._open = start, last.parent
        end = min(end, last.end) if last else end
        self._open = Section(last, rank, len(self.blocks), start, end, is_guess)
        self.sections.append(self._open)
        self.blocks.append(Block(start, head_end, "head", self._open))
