"""Making text valid, and cutting it down: to its start, or to the passages that match a query.

To find passages, the text is split into units: sentences, table rows and code blocks. A unit scores
for each term of the query that it holds, and the rarer the term is in this text, the more. Terms
include parts of words, so no language needs a stemmer, a dictionary or a list of stop words.
"""

import heapq
import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise

_LINE_BREAK = re.compile("\r\n?|[\v\f\x85\u2028\u2029]")
# A terminal's codes for colour and the cursor, then controls, lone surrogates, byte order marks
# and the marks that make text read in reverse.
_NOT_TEXT = re.compile(
    r"\x1b(?:\[[0-9;:?]{0,64}[A-Za-z]|\(B)"
    "|[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\ud800-\udfff\ufeff\ufffe\uffff]"
)
_ASCII_CONTROLS = bytes([*range(0x09), *range(0x0B, 0x20), 0x7F])
_BOUNDARIES = (("\n", ". ", "? ", "! ", "。", "？", "！"), (" ", "\t", "，", "；", "、"))


def plain(text: str) -> str:
    """`printable`, and trimmed."""
    return printable(text).strip()


def printable(text: str) -> str:
    """Valid Unicode with no control character but newline and tab."""
    # These checks are several times faster than the patterns, which few texts need.
    if text.isascii():
        is_plain = len(text.encode().translate(None, _ASCII_CONTROLS)) == len(text)
    else:
        is_plain = text.replace("\n", "").isprintable()
    return text if is_plain else _NOT_TEXT.sub("", _LINE_BREAK.sub("\n", text))


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters, ending with a sentence or a word if that loses little."""
    if len(text) <= limit:
        return text
    for marks in _BOUNDARIES:
        end = max(text.rfind(mark, limit * 4 // 5, limit + mark.endswith(" ")) for mark in marks)
        if end > 0:
            return text[: end + 1].rstrip()
    return text[:limit].rstrip()


GAP = " … "

# Each term costs one pass over the text.
_MOST_TERMS = 96
# The share of a unit's score that the units beside it gain.
_CONTEXT = 0.3
_PUNCTUATION = bytes.maketrans(b"\t\n\r!\"$%&'()*,-./:;<=>?@[\\]^_`{|}~", b" " * 33)

# `re` compiles these on first use, which most searches never reach.
_UNIT = r"""(?x)
    (?: (`{3,}+|~{3,}+) [^`~\n]*+ (?!.) (?: \n (?![ \t]*+\1) .*+ )*+ \n? .*+  # a code block
      | \| .*+ (?: \n \| [-:| ]++ (?!.) )?  # a table row, with any rule below it
      | .{0,4}+  # a sentence, which "1." is not
        (?: [^\n.!?…。．！？؟۔।։።။។]++
          | [.!?…] (?! ["'”’»)]?\s )  # asyncio.gather
          | \. (?: (?<=\b[^\W\d]\.) | (?<=\b[A-Z][a-z]\.) ) (?=\ )  # e.g. Dr. No
          | \n (?<=[a-z,]\n) (?=[a-z])  # a wrapped line
        )*+ .? ["'”’»)」』）]?
    ) (?:\ …)? \s*+
"""
# Accents, Hebrew and Arabic vowel signs, and the like: what writers may leave out.
_OPTIONAL_MARKS = "[\xad\u0300-\u036f\u0591-\u05bd\u0640\u064b-\u065f\u093c\u200b-\u200d]"
_HAN_OR_KANA = "([\u3040-\u30ff\u3400-\u9fff]+)"


def passages(text: str, query: str, limit: int) -> str:
    """At most `limit` characters: what bears on the query, in order, or else the start."""
    if len(text) <= limit or limit <= len(GAP):
        return shorten(text, max(limit, 0))
    units = list(_units(text, limit))
    kept = _choose(units, _scores(units, _terms(query)), limit)
    runs: list[list[str]] = []
    for index in sorted(kept):
        if index - 1 not in kept:
            runs.append([])
        runs[-1].append(units[index])
    # A text that is cut for the second time has gaps already.
    pieces = ("".join(run).strip().removesuffix(GAP.rstrip()) for run in runs)
    return GAP.join(filter(None, pieces)) or shorten(text, limit)


def _units(text: str, limit: int) -> Iterator[str]:
    """All of the text, in parts that fit. A unit that does not is split at lines, or words."""
    size = min(limit // 3, 300)
    for match in re.finditer(_UNIT, text):
        start, end = match.span()
        if end - start > limit:
            while (stop := start + size) < end:
                cut = text.rfind("\n", start, stop) + 1 or text.rfind(" ", start, stop) + 1 or stop
                yield text[start:cut]
                start = cut
        if start < end:
            yield text[start:end]


def _fold(text: str) -> str:
    """Without case, accents, full-width forms or ASCII punctuation. The length may change."""
    # In slices, because normalising a run of combining marks takes quadratic time.
    slices = (unicodedata.normalize("NFKD", text[at : at + 200]) for at in range(0, len(text), 200))
    text = re.sub(_OPTIONAL_MARKS, "", "".join(slices).casefold().replace("ı", "i"))
    return text.encode(errors="replace").translate(_PUNCTUATION).decode()


def _terms(query: str) -> dict[str, float]:
    """What to look for in folded text, each with its weight."""
    letters = "".join(" " if c != "#" and unicodedata.category(c)[0] == "P" else c for c in query)
    words = re.sub(_HAN_OR_KANA, r" \1 ", _fold(letters)).split()
    terms: dict[str, float] = {}
    for word, following in pairwise([*words, ""]):
        if re.match(_HAN_OR_KANA, word):
            # Single characters are common and so slow to count, but a short query needs them.
            terms |= dict.fromkeys([*_slices(word, 2), *(word if len(word) <= 8 else "")], 0.5)
            continue
        parts = _slices(word, 4)
        terms |= dict.fromkeys(parts, len(parts) ** -0.7)
        # The word's start survives inflection. A pair is a phrase, or a name like max_wait.
        terms[f" {word[:4]}" if len(word) > 3 else f" {word} "] = 0.5
        if following:
            terms[f"{word} {following}"] = 0.3
    # A long query has its question at one end or the other.
    found = list(terms.items())
    return dict(found[: _MOST_TERMS // 2] + found[-_MOST_TERMS // 2 :])


def _slices(word: str, size: int) -> list[str]:
    return [word[at : at + size] for at in range(len(word) - size + 1)] or [word]


def _scores(units: list[str], terms: dict[str, float]) -> list[float]:
    folded = _fold("\0".join([unit.replace("\0", " ") for unit in units])).split("\0")
    folded[0] = f" {folded[0]}"
    text, ends = f"{''.join(folded)} ", list(accumulate(map(len, folded)))
    ends[-1] += 1
    scores = [0.0] * len(units)
    for term, weight in terms.items():
        holders = []
        middle = len(term) // 2
        at = text.find(term)
        while at >= 0:
            holders.append(index := bisect_right(ends, at + middle))
            at = text.find(term, ends[index] - middle)
        gain = weight * math.log((len(units) + 1) / (len(holders) + 0.5))
        for index in holders:
            scores[index] += gain
    return scores


def _choose(units: list[str], scores: list[float], limit: int) -> set[int]:
    """The best units that fit. Each one kept makes its neighbours better candidates."""
    headers = _table_headers(units)
    queue = [(-score, index) for index, score in enumerate(scores) if score]
    heapq.heapify(queue)
    kept: set[int] = set()
    room = limit + len(GAP)
    while queue:
        rank, index = heapq.heappop(queue)
        cost = len(units[index]) + len(GAP) * (1 - (index - 1 in kept) - (index + 1 in kept))
        if index in kept or cost > room:
            continue
        kept.add(index)
        room -= cost
        if index in headers:
            heapq.heappush(queue, (rank, headers[index]))
        for beside in (index - 1, index + 1):
            if 0 <= beside < len(units):
                heapq.heappush(queue, (rank * _CONTEXT - scores[beside], beside))
    return kept


def _table_headers(units: list[str]) -> dict[int, int]:
    """For each table row, the first row of its table."""
    headers: dict[int, int] = {}
    for index, unit in enumerate(units):
        if unit[0] == "|":
            continues = index - 1 in headers and "\n\n" not in units[index - 1]
            headers[index] = headers[index - 1] if continues else index
    return headers
