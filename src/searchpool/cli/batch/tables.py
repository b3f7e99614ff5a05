"""Telling a table from plain queries, finding its query column, and reading its rows.

`csv.Sniffer` cannot do the first: it finds a separator in almost any text. Lines are a table if:

    Excel's `sep=` line opens them
    a header names the query's column
    most hold a tab
    each starts with an id and a separator
    all hold the same number of separators, with no space after them, unlike prose
"""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TextIO

from searchpool.cli.batch.source import LINE_TOO_LONG, MAX_LINE_CHARS, raw_lines
from searchpool.cli.terminal import warn
from searchpool.errors import InvalidRequestError

WHOLE_LINE = "line"
"""The value of `--column` that treats each whole line as a query, even if it looks like a row."""

_ONE_COLUMN = "\x1f"
"""The separator of a table with a single column: a character that no text holds."""

_QUERY_NAMES = ("query", "question", "problem", "search term", "search query", "问题", "搜索词")
_MOST_SHOWN = 12
_SEPARATORS = "\t,;|"
_EXCELS_HINT = re.compile(r'"?sep=(.)"?[\s,;]*', re.IGNORECASE)
_ID = re.compile(r"[A-Za-z_-]{0,12}\d[\w-]{0,40}", re.ASCII)
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_HEADING = re.compile(r"(\w+_|q)?id|answers?|label|序号|编号|答案", re.IGNORECASE)
_QUERY_HEADING = re.compile(
    r"((web|google|user|search|top|test|input)[ _-]?)*"
    r"(quer(y|ies)|questions?|search(es)?|terms?|key[ _-]?words?|phrases?|prompts?|input|text|q)"
    r"([ _-]?(text|string|list|terms?))?"
    r"|(用户|用戶)?(搜索|搜尋|检索|檢索|查询|查詢)?(关键词|关键字|關鍵詞|關鍵字|问题|問題)(列表)?"
    r"|(搜索|搜尋|检索|檢索|查询|查詢)(词|詞|字|语句|字詞|字词|内容|內容)?|题目|提问"
    r"|検索(語句?|ワード|キーワード|クエリ)|キーワード|검색어|키워드|запросы?",
    re.IGNORECASE,
)
_MOST_TITLE_ROWS = 10


class Table(NamedTuple):
    separator: str
    skipped: int = 0
    """The rows above the header, not counting empty ones."""


def detect_table(sample: Sequence[str], column: str | None, suffix: str) -> Table | None:
    """The table that the sampled lines form, or None if they are plain queries."""
    if hint := _EXCELS_HINT.fullmatch(sample[0]):
        return Table(hint[1], 1)
    splits = {separator: _split(sample, separator) for separator in _SEPARATORS}
    for separator, rows in splits.items():
        if (place := _header_in(rows, column)) is not None:
            return Table(separator, place)
    if column == WHOLE_LINE:
        return None
    if any(query_columns(row, column) for row in _split(sample[:1], _ONE_COLUMN)):
        return Table(_ONE_COLUMN)
    if 2 * sum("\t" in text.strip() for text in sample) >= len(splits["\t"]) > 0:
        return Table("\t")
    without_thousands = [_THOUSANDS.sub("", text) for text in sample]
    for separator in _SEPARATORS:
        if _is_regular(_split(without_thousands, separator)):
            return Table(separator)
    return _table_by_hints(splits, column, suffix)


def read_table(
    file: TextIO, table: Table, column: str | None
) -> Iterator[tuple[int, str | InvalidRequestError, dict[str, str]]]:
    """Yield each row's line number, its query, and its other cells by name or number."""
    rows = _rows(file, table.separator, quoted=_is_quoted(file, table.separator))
    head = [row for _, row in zip(range(table.skipped + 2), rows, strict=False)][table.skipped :]
    if not head:
        return
    first = head[0][1]
    advice = f" If each whole line is a query, give --column {WHOLE_LINE}."
    place = 0 if len(first) == 1 and column is None else choose_column(first, column, advice)
    names = [str(n) for n in range(1, len(first) + 1)]
    by_name = _column_number(column) is None and query_columns(first, column)
    if by_name or _is_header(first, head[-1][1]):
        names = [x if x and first.count(x) == 1 else n for x, n in zip(first, names, strict=True)]
        if len(first) == 1 and not by_name:
            note = f"{first[0]!r} was taken for a header. If it is a query, give --column line."
            warn(note, label="Note")
        del head[0]
    for part in head, rows:
        for number, row in part:
            cells = dict(zip(names, row, strict=False))
            query: str | InvalidRequestError = cells.pop(names[place], "")
            if any(row[len(names) :]):
                query = InvalidRequestError(
                    f"This row has {len(row)} columns, and the first has {len(names)}. "
                    f"Put double quotes around a value that holds {table.separator!r}."
                )
            yield number, query, cells


def query_columns(names: Iterable[str], column: str | None) -> list[str]:
    """The names that match `--column`, or without it the usual names of a query column."""
    wanted = _QUERY_NAMES if column is None else (column.strip().casefold(),)
    found = [name for name in names if name.strip().casefold() in wanted]
    return [column] if column in found and len(set(found)) == len(found) else found


def choose_column(names: Sequence[str], column: str | None, advice: str = "") -> int:
    """The index of the query among a header's names, or among the first row's values."""
    if (number := _column_number(column)) and number <= len(names):
        return number - 1
    if number is None and len(found := query_columns(names, column)) == 1:
        return names.index(found[0])
    shown = ", ".join(f"{n} {name[:30]!r}" for n, name in enumerate(names[:_MOST_SHOWN], 1))
    cause = (
        f"--column {column} does not name one column of the input."
        if column is not None
        else "It is not clear which column holds the queries."
    )
    raise InvalidRequestError(
        f"{cause} The columns are: {shown}{', ...' * (len(names) > _MOST_SHOWN)}. "
        f"Choose one with --column NAME_OR_NUMBER, counting from 1.{advice}"
    )


def _column_number(column: str | None) -> int | None:
    return int(column) if column and column.isdecimal() and len(column) < 10 else None


def _table_by_hints(
    splits: Mapping[str, Sequence[Sequence[str]]], column: str | None, suffix: str
) -> Table | None:
    """Lines that look like prose are still a table if `--column` or the file's name implies one."""
    separator = max(splits, key=lambda each: sum(len(row) > 1 for row in splits[each]))
    if column is not None and _mostly([len(row) > 1 for row in splits[separator]]):
        return Table(separator)
    return Table(_ONE_COLUMN) if column not in (None, "1") or suffix in (".csv", ".tsv") else None


def _split(sample: Sequence[str], separator: str) -> list[list[str]]:
    csv.field_size_limit(MAX_LINE_CHARS)
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(row for row in csv.reader(sample, delimiter=separator) if "".join(row).strip())
    return rows


def _mostly(facts: Sequence[bool]) -> bool:
    return 2 * sum(facts) > len(facts)


def _is_tight(row: Sequence[str]) -> bool:
    """Whether the row has a separator with no space after it, which prose would have."""
    return len(row) > 1 and not row[1].startswith(" ")


def _header_in(rows: Sequence[Sequence[str]], column: str | None) -> int | None:
    """The index of the row that names the query column. Title rows may stand above it."""
    for place, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        if len(row) > 1 and query_columns(row, None if _column_number(column) else column):
            fits = _mostly([len(other) >= len(row) for other in rows[place + 1 :]])
            if fits or (place == 0 and _is_tight(row)):
                return place
        if sum(map(bool, row)) > 1 and len(row) >= len(rows[-1]):
            break  # A title is narrower than its table.
    return None


def _is_regular(rows: Sequence[Sequence[str]]) -> bool:
    """Whether every row starts with an id, or all are tight and have the same length."""
    if not rows or any(len(row) < 2 for row in rows):
        return False
    rows = rows[:-1] if len(rows) > 10 else rows  # The sample may end within a row.
    tight = all(map(_is_tight, rows))
    if (tight or len(rows) > 1) and all(_ID.fullmatch(row[0].strip()) for row in rows[1:] or rows):
        return tight or bool(_ID.fullmatch(rows[0][0].strip())) or _is_header(rows[0], rows[1])
    return tight and len(rows) > 1 and len(set(map(len, rows))) == 1


def _is_header(first: Sequence[str], second: Sequence[str]) -> bool:
    headings = (_HEADING, _QUERY_HEADING)
    usual = query_columns(first, None) or any(
        h.fullmatch(c.strip(" :：")) for h in headings for c in first
    )
    above_an_id = len(first) > 1 and second[0].isdecimal() and not _ID.fullmatch(first[0])
    return bool(usual or above_an_id)


def _is_quoted(file: TextIO, separator: str) -> bool:
    """Whether the file uses CSV quoting. TSV often does not, and then quotes are plain text."""
    if separator not in ("\t", _ONE_COLUMN):
        return True
    try:
        for _ in csv.reader(raw_lines(file), delimiter=separator, strict=True):
            pass
    except csv.Error:
        return False
    return True


def _rows(file: TextIO, separator: str, *, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        map(_checked_line, raw_lines(file)),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    number = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InvalidRequestError(
            f"Line {number} is not a valid row ({error}). Put double quotes around the whole "
            'value, and write a quote inside it as "".'
        ) from None


def _checked_line(text: str) -> str:
    if len(text.removesuffix("\n")) > MAX_LINE_CHARS:
        raise InvalidRequestError(f"{LINE_TOO_LONG} Remove the table's longest column.")
    return text.rstrip(" \n") + "\n"
