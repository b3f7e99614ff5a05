"""The keys in pasted text: a list, lines of a `.env` file, or the rows of a spreadsheet.

Whatever is taken for a key is sent to the vendor. Text that might be something else, such as a
password or another vendor's key, is therefore refused, by its line number.
"""

import csv
import re

from searchpool.config.credentials import split_keys, trim
from searchpool.config.problems import SettingsError
from searchpool.messages import Message
from searchpool.providers.base import AnyProvider

_NO_CONTENT = re.compile(r"#.*|//.*|(```|~~~)[\w-]{0,12}|sep=.|[-=|:,;\s\[\]{}]*")
_DECORATION = re.compile(r"^([-*•]|\d{1,4}[.)])\s+|^\d{1,4}、|\s#.*|\bBearer\s")
# A key in Base64 may end in =, but has nothing after it.
_NAMED = re.compile(
    r"""[{\s]*(?:export\s+|set\s+"?|\$env:)?["']?([^\W\d][\w -]{0,60}?)["']?"""
    r"\s*(?:=(?=\s*[^=\s,;\"'\]])|=(?=\s*[\"']\w)|:(?=[\s\"'\[])|：)(.+)"
)
_KEY_WORD = r"(api[ _-]?)?(keys?|tokens?|secrets?|密钥|秘钥)([ _]?\d+)?"
_HEADING = re.compile(rf"([a-z]+[ _])*{_KEY_WORD}|.*(密钥|秘钥)", re.IGNORECASE)
_PLAIN_NAME = re.compile(rf"(my[ _]|x-)?{_KEY_WORD}|authorization", re.IGNORECASE)
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(\.[a-z\d]+(-[a-z\d]+)*)+(:|-{2,})?", re.I)
_KEY = re.compile(r"(?!.*(://|\*\*\*|[\[\]{}<>\"]))[!-~]+")
_LABEL = re.compile(r"e-?mail|name|(api[_-]?)?keys?|\d{1,9}", re.IGNORECASE)
_DELIMITERS = "\t,;|，"
_WRAPPING = "[]{}()<>`|:： "
_FULL_KEY_CHARS, _LABEL_CHARS = 24, 16


def content_lines(text: str) -> list[tuple[int, str]]:
    """The numbered lines that are not blank, a comment, a code fence or a horizontal rule."""
    lines = enumerate(text.splitlines(), 1)
    return [(number, line) for number, line in lines if not _NO_CONTENT.fullmatch(trim(line))]


def pasted_keys(text: str, provider: type[AnyProvider]) -> list[str]:
    """The different keys in `text`, in order. Raises `SettingsError`."""
    found: dict[str, int] = {}
    for number, line in _under_heading(content_lines(text)):
        for key in _keys_in(line, number, provider):
            found.setdefault(key, number)
    if len(found) > 1:  # A single key gets a more exact message from `check_credential`.
        has_full_key = max(map(len, found)) >= _FULL_KEY_CHARS
        for key, number in found.items():
            is_label = _LABEL.fullmatch(key) or (has_full_key and len(key) < _LABEL_CHARS)
            if is_label or not _KEY.fullmatch(key):
                raise _unclear(number)
    if trim(text) and not found:
        raise _unclear(1)
    return list(found)


def pasted_endpoint(text: str, provider: type[AnyProvider]) -> str:
    named = _NAMED.fullmatch(trim(text))
    is_ours = named and named[1].startswith(provider.endpoint_variable or "=")
    return trim(named[2] if named and is_ours else text)


def _under_heading(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """If the lines are a table whose first row names a column of keys, only that column."""
    if len(lines) < 2 or _NAMED.fullmatch(trim(lines[0][1])):
        return lines
    (first, heading), rows = lines[0], lines[1:]
    delimiter = max(_DELIMITERS, key=heading.count)
    names = _cells(heading, delimiter, first)
    columns = [index for index, name in enumerate(names) if _HEADING.fullmatch(_bare(name))]
    if not columns:
        return lines
    if len(names) == 1:
        return rows
    if len(columns) > 1:
        raise _unclear(first)
    column = []
    for number, row in rows:
        if len(cells := _cells(row, delimiter, number)) != len(names):
            raise _unclear(number)
        column.append((number, cells[columns[0]]))
    return column


def _cells(row: str, delimiter: str, number: int) -> list[str]:
    try:
        return next(csv.reader([row], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        raise _unclear(number) from None


def _keys_in(line: str, number: int, provider: type[AnyProvider]) -> list[str]:
    line = _DECORATION.sub("", line.strip().lstrip("\ufeff")).strip("` ")
    if named := _NAMED.fullmatch(line):
        name, line = named.groups()
        ours = name.upper().startswith(provider.key_variable or "=")
        if not (
            ours or provider.name in re.split("[ _-]", name.lower()) or _PLAIN_NAME.fullmatch(name)
        ):
            raise SettingsError({"secret": Message("line_foreign", line=number)})
    line, addresses = _EMAIL.subn(",", line)
    keys = list(filter(None, map(_bare, split_keys(re.sub(r"[\t|]", ",", line)))))
    if addresses and len(keys) > addresses:
        raise _unclear(number)
    return keys


def _bare(cell: str) -> str:
    return trim(trim(cell).strip(_WRAPPING))


def _unclear(number: int) -> SettingsError:
    return SettingsError({"secret": Message("line_unclear", line=number)})
