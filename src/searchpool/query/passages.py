"""Choosing the passages of a long text that match a query.

The text is split into units: sentences, table rows, code blocks, and headings or terms. A unit's
score is the sum of the BM25 scores of the unit, its paragraph, its section and its heading. The
best units that fit are returned in the text's order, each under its headings.

Words are matched by their parts, so no language needs a stemmer or a dictionary.
"""

import math
import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

from searchpool.query.structure import LINK_TARGET, Block, Structure
from searchpool.query.text import shorten

T = TypeVar("T")

GAP = " … "
LINE_GAP = "\n…\n"

# BM25's constants: how soon repeats of a term stop counting, and how much length counts.
_K1, _B = 1.2, 0.6
_HEAD_WEIGHT = 2
"""A heading's score counts so many times for the text right under it, and less further down."""
_CONTEXT_WEIGHT = 0.1
"""A unit gains this share of the scores of the units beside it in its paragraph."""
_LEAD_WEIGHT = 0.25
"""A page sums itself up at its start, which gains this share."""
_REACH = 500
"""Over so many characters, what a heading or the page's start adds falls to half."""
_HEADS_SHOWN = 2
"""A passage comes with so many of the headings above it, since the nearest may be "Examples"."""
_PARAGRAPH_CHARS = 1000
"""A longer paragraph is scored in parts, since some pages have no line break at all."""
_WEAKEST = 0.2
"""A unit with less than this share of the best score is left out, even if there is room."""
_MOST_TERMS, _MOST_PHRASES = 96, 8
"""Each costs one pass over the text."""

_COMMON = """a an the of to in on at by for from with and or is are was were be been do does did
    it its this that these those i you we my what which who whom when where why how can as s
    的 了 是 吗 呢 和 在 什么 怎么 如何"""
_STOP_WORDS = frozenset(_COMMON.split())
_PUNCTUATION = bytes.maketrans(b"\t\n\r!\"$%&'()*,-./:;<=>?@[\\]^_`{|}~", b" " * 33)

# `re` compiles these on first use, which most searches never reach.
_SENTENCE = r"""(?x)
    \s*+ .{0,4}+  # "1." is no sentence
    (?: [^\n.!?…。．！？؟۔।։።။។]++
      | [.!?…] (?! ["'”’»)]?\s )  # asyncio.gather
      | \. (?: (?<=\b[^\W\d]\.) | (?<=\b[A-Z][a-z]\.) ) (?=\ )  # e.g. Dr. No
      | \n (?= [ \t]*+ [a-z`*(\[] ) | (?<=[a-z,]) \n  # a wrapped line
    )*+ .? ["'”’»)」』）]? (?:\ …)? \s*+
"""
# Accents, Hebrew and Arabic vowel signs, and the like: what writers may leave out.
_OPTIONAL_MARKS = "[\xad\u0300-\u036f\u0591-\u05bd\u0640\u064b-\u065f\u093c\u200b-\u200d]"
_HAN_OR_KANA = "([\u3040-\u30ff\u3400-\u9fff]+)"
_QUOTED = r'["“]([^"“”]*+)["”]'
_WORD_EDGE = "(?:(?<![a-z0-9])|(?![a-z0-9]))"


class _Unit(NamedTuple):
    start: int
    end: int
    block_index: int


def passages(text: str, query: str, limit: int) -> str:
    """At most `limit` characters: what matches the query, or else the start."""
    if len(text) <= limit:
        return text
    # A search engine has applied the quotes already, and may have found the phrase elsewhere.
    words = re.sub('["“”]', " ", query)
    best = best_passages(Structure(text), words, limit, range(len(text)))
    return best or shorten(text, max(limit, 0))


def best_passages(structure: Structure, query: str, limit: int, *parts: range) -> str:
    """At most `limit` characters from these parts of the text. Empty if nothing matches."""
    units = [unit for part in parts for unit in _units(structure, part, limit)]
    if not units:
        return ""
    scores = _scores(structure, units, query)
    if phrases := [*filter(str.strip, re.findall(_QUOTED, query))]:
        scores = _only_near(phrases[:_MOST_PHRASES], structure, units, scores)
    return _joined(structure, _choose(structure, units, scores, limit))


def _units(structure: Structure, part: range, limit: int) -> Iterator[_Unit]:
    """A unit that is too long to return is split at lines, or else at words."""
    text, size = structure.text, max(min(limit // 3, 300), 1)
    sentence = re.compile(_SENTENCE)
    for index, (first, last, kind, _) in enumerate(structure.blocks):
        if last <= part.start or first >= part.stop:
            continue
        first = max(first, part.start)
        sentences = map(re.Match.span, sentence.finditer(text, first, last))
        for start, end in sentences if kind == "text" else [(first, last)]:
            if end - start > limit:
                while (stop := start + size) < end:
                    cut = text.rfind("\n", start, stop) + 1 or text.rfind(" ", start, stop) + 1
                    yield _Unit(start, start := cut or stop, index)
            if start < end:
                yield _Unit(start, end, index)


def _fold(text: str) -> str:
    """Without case, accents, full-width forms or ASCII punctuation. The length may change."""
    # In slices, because normalising a run of combining marks takes quadratic time.
    slices = (unicodedata.normalize("NFKD", text[at : at + 200]) for at in range(0, len(text), 200))
    text = re.sub(_OPTIONAL_MARKS, "", "".join(slices).casefold().replace("ı", "i"))
    return text.encode(errors="replace").translate(_PUNCTUATION).decode()


def _words(query: str) -> list[str]:
    spaced = "".join(" " if c != "#" and unicodedata.category(c)[0] == "P" else c for c in query)
    return re.sub(_HAN_OR_KANA, r" \1 ", _fold(spaced)).split()


def _telling(words: list[str]) -> set[str]:
    return set(words) - _STOP_WORDS or set(words)


def _terms(words: list[str]) -> dict[str, float]:
    """What to look for in folded text, each with its weight."""
    terms: dict[str, float] = {}
    telling = _telling(words)
    for word, following in pairwise([*words, ""]):
        if re.match(_HAN_OR_KANA, word):
            # Single characters are common and so slow to count, but a short query needs them.
            parts = [*_slices(word, 2), *(word if len(word) <= 12 else "")]
            terms |= {part: 0.5 for part in parts if part not in _STOP_WORDS or part == word}
            continue
        if word in telling:
            if len(word) > 3:
                terms |= dict.fromkeys(parts := _slices(word, 4), len(parts) ** -0.7)
            # The word's start survives inflection.
            terms[f" {word[:4]}" if len(word) > 2 else f" {word} "] = 0.5
            if len(word) == 3:
                terms[f" {word} "] = 1
        if following and (word in telling or following in telling):
            terms[f"{word} {following}"] = 0.3  # A phrase, or a name like max_wait.
    return dict(_both_ends(list(terms.items())))


def _both_ends(items: list[T]) -> list[T]:
    """A long query has its question at one end or the other."""
    return items[: _MOST_TERMS // 2] + items[-_MOST_TERMS // 2 :]


def _slices(word: str, size: int) -> list[str]:
    return [word[at : at + size] for at in range(len(word) - size + 1)] or [word]


def _has_word(text: str, word: str) -> bool:
    """Whether the folded text has the word in some form. A few shared letters are chance."""
    if re.match(_HAN_OR_KANA, word):
        return any(pair in text for pair in _slices(word, 2) if pair not in _STOP_WORDS)
    if not word.isascii():  # Other scripts attach prefixes, or put no space between words.
        return any(part in text for part in _slices(word, 4))
    if len(word) > 3:
        return word[: max(4, len(word) * 2 // 3)] in text
    return bool(re.search(f"(?<![a-z0-9]){re.escape(word)}(s|ed|ing)?(?![a-z0-9])", text))


def _group_scores(
    groups: Sequence[object], lengths: list[int], matches: list[tuple[list[int], float]]
) -> list[float]:
    """For each unit, the BM25 score of its group, such as its paragraph.

    A match is the units that hold a term, and the term's weight. It counts once in each unit.
    """
    sizes: Counter[object] = Counter()
    for group, length in zip(groups, lengths, strict=True):
        sizes[group] += length
    mean, scores = sum(lengths) / len(sizes), dict.fromkeys(sizes, 0.0)
    for holders, weight in matches:
        counts = Counter(map(groups.__getitem__, holders))
        gain = weight * _rarity(len(counts), len(sizes)) * (_K1 + 1)
        for group, count in counts.items():
            scores[group] += gain * count / (count + _K1 * (1 - _B + _B * sizes[group] / mean))
    return [scores[group] for group in groups]


def _rarity(holders: int, among: int) -> float:
    """BM25's inverse document frequency."""
    return math.log((among + 1) / (holders + 0.5))


def _scores(structure: Structure, units: list[_Unit], query: str) -> list[float]:
    joined = "\0".join([structure.text[start:end].replace("\0", " ") for start, end, _ in units])
    folded = _fold(re.sub(LINK_TARGET, "", joined)).split("\0")
    text, words, own = f" {' '.join(folded)} ", _words(query), [0.0] * len(units)
    if not any(_has_word(text, word) for word in _telling(_both_ends(words))):
        return own

    lengths = [len(unit) + 1 for unit in folded]
    ends = list(accumulate(lengths, initial=1))[1:]
    matches = [(list(_holders(term, text, ends)), weight) for term, weight in _terms(words).items()]
    for holders, weight in matches:
        gain = weight * _rarity(len(holders), len(units))
        for index in holders:
            own[index] += gain
    blocks = [structure.blocks[unit.block_index] for unit in units]
    paragraph_starts = [
        unit.start - (unit.start - block.start) % _PARAGRAPH_CHARS
        for unit, block in zip(units, blocks, strict=True)
    ]
    paragraphs = _group_scores(paragraph_starts, lengths, matches)
    sections = _group_scores([block.section for block in blocks], lengths, matches)

    scores, head, head_score = [], None, 0.0
    for index, (unit, block) in enumerate(zip(units, blocks, strict=True)):
        score = own[index] + paragraphs[index]
        if block.kind == "head":
            head, head_score = block.section, own[index]
        elif head and block.section is head:
            score += _HEAD_WEIGHT * head_score / (1 + ((unit.start - head.start) / _REACH) ** 2)
        # An example belongs to the sentence before it.
        if index and (blocks[index - 1] is block or block.kind == "code"):
            score += _CONTEXT_WEIGHT * own[index - 1]
        if index + 1 < len(units) and blocks[index + 1] is block:
            score += _CONTEXT_WEIGHT * own[index + 1]
        # A section lifts the units that match by themselves, and not all of its text.
        score += min(score, sections[index])
        scores.append(score * (1 + _LEAD_WEIGHT / (1 + unit.start / _REACH)))
    return scores


def _holders(term: str, text: str, ends: list[int]) -> Iterator[int]:
    """The units that hold the term. `ends` has where each ends in the folded `text`."""
    middle, at = len(term) // 2, text.find(term)
    while at >= 0 and (index := bisect_right(ends, at + middle)) < len(ends):
        yield index
        at = text.find(term, ends[index] - middle)


def _only_near(
    phrases: list[str], structure: Structure, units: list[_Unit], scores: list[float]
) -> list[float]:
    """Keep the scores of the blocks that hold a phrase, or stand under a heading that does."""
    holders: set[int] = set()
    for phrase in phrases:
        # Case does not count, nor do line breaks and Markdown's marks between the words.
        words = r"[\s*`]++".join(map(re.escape, phrase.split()))
        pattern = re.compile(f"{_WORD_EDGE}{words}{_WORD_EDGE}", re.IGNORECASE)
        found = pattern.finditer(structure.text, units[0].start, units[-1].end)
        if not (places := [match.start() for match in found]):
            return []
        holders.update(bisect_right(units, at, key=lambda unit: unit.start) - 1 for at in places)
    blocks, best = {units[index].block_index for index in holders}, max(scores) or 1

    def is_near(unit: _Unit) -> bool:
        section = structure.blocks[unit.block_index].section
        return unit.block_index in blocks or (section is not None and section.head in blocks)

    return [(scores[n] + best * (n in holders)) * is_near(unit) for n, unit in enumerate(units)]


def _choose(
    structure: Structure, units: list[_Unit], scores: list[float], limit: int
) -> list[tuple[int, int]]:
    """The spans of the best units that fit, and of the headings and table headers above them."""
    kept: set[tuple[int, int]] = set()
    edges: set[int] = set()
    headers = _table_headers(structure.blocks)
    room, weakest = limit + len(GAP), _WEAKEST * max(scores, default=0)

    def cost(spans: list[tuple[int, int]]) -> int:
        return sum(b - a + len(GAP) * (1 - (a in edges) - (b in edges)) for a, b in spans)

    strong = (index for index, score in enumerate(scores) if score > weakest)
    for index in sorted(strong, key=scores.__getitem__, reverse=True):
        start, end, number = units[index]
        if end - start > room + len(GAP):
            continue
        section = structure.blocks[number].section
        path = section.path[-_HEADS_SHOWN:] if section else []
        above = [each.head for each in path if each.start or each.rank > 1]  # Not the title.
        above += [headers[number]] if number in headers else []
        spans = [structure.blocks[each][:2] for each in above if each != number]
        # Headings that would leave no room for the text go, the outer one first.
        while spans and sum(b - a + len(GAP) for a, b in spans) > limit - (end - start):
            del spans[0]
        spans = [span for span in (*spans, (start, end)) if span not in kept]
        if (needed := cost(spans)) <= room:
            room -= needed
            kept.update(spans)
            edges.update(*spans)
    return sorted(kept)


def _table_headers(blocks: list[Block]) -> dict[int, int]:
    """For each table row, the first row of its table."""
    headers: dict[int, int] = {}
    for index, block in enumerate(blocks):
        if block.kind == "row":
            continues = index - 1 in headers and block.start == blocks[index - 1].end + 1
            headers[index] = headers[index - 1] if continues else index
    return headers


def _joined(structure: Structure, spans: list[tuple[int, int]]) -> str:
    text, runs = structure.text, list[list[int]]()
    for start, end in spans:
        if runs and start - runs[-1][1] <= len(GAP) and not text[runs[-1][1] : start].strip():
            runs[-1][1] = max(end, runs[-1][1])
        else:
            runs.append([start, end])
    pieces: list[str] = []
    for (_, before), (start, end) in pairwise([(0, 0), *runs]):
        # A text that is cut for the second time has gaps already.
        if piece := text[start:end].strip().removesuffix("…").rstrip():
            pieces += [LINE_GAP if "\n" in text[before:start] else GAP, piece]
    return "".join(pieces[1:])
