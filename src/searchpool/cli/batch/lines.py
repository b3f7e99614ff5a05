"""The input of a batch as checked requests, from JSON, a table, or lines of text."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from searchpool.cli.batch import tables
from searchpool.cli.batch.source import LINE_TOO_LONG, MAX_LINE_CHARS, opened, raw_lines, sample_of
from searchpool.cli.terminal import warn
from searchpool.errors import InvalidRequestError
from searchpool.models import SearchRequest
from searchpool.pool.batch import read_request

MAX_DOCUMENT_CHARS = 50_000_000

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_LIKE_AN_OBJECT = re.compile(r"""\{\s*(["'“}]|\w+\s*:|$)""")
_LIKE_A_DOCUMENT = re.compile(r"""\{$|\[\s*($|[{"\]])""")
_LIKE_RECORDS = re.compile(r"""\[\s*($|\{)""")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_REQUEST_FIELDS = frozenset({"id", *SearchRequest.model_fields})
_OPTION_FIELDS = frozenset(SearchRequest.model_fields) - {"query"}
_FILTERS = ("include_domains", "exclude_domains", "time_range", "start_date", "end_date")
"""These columns apply in any row. Unlike `topic` or `language`, no dataset uses them as labels."""
_DOMAIN = re.compile(r"""[^\s,;，；、\[\]"']+""")
_SAMPLE_ROWS = 200


class Line(NamedTuple):
    number: int
    id: str | int | None
    input: dict[str, Any] | None
    request: dict[str, Any]
    """Only the fields that differ from their defaults, so that a new field changes no hash."""
    request_hash: str
    """Equal for lines that make the same request, whatever their spelling or position."""
    problem: str | None


class _Row(NamedTuple):
    number: int
    request: object
    """A query, a request's fields, or the error that says why the row is neither."""
    input: dict[str, Any]
    """The other fields, which no vendor sees."""


def read_lines(
    path: Path, options: Mapping[str, Any], column: str | None = None, encoding: str | None = None
) -> Iterator[Line]:
    """Every line but the blank ones. Raises only if the input as a whole cannot be used."""
    unapplied: set[str] = set()
    for row in _read_rows(path, column, encoding):
        if isinstance(row.request, dict):
            unapplied |= _OPTION_FIELDS.intersection(row.input) - row.request.keys()
        yield _line(row, options)
    if unapplied:
        warn(
            f'These columns come back under "input" and are not applied: '
            f"{', '.join(sorted(unapplied))}. To apply them, give JSON objects that hold only "
            "`query`, `id` and other fields of a request, and no --column.",
            label="Note",
        )


def _line(row: _Row, options: Mapping[str, Any]) -> Line:
    given = row.request if isinstance(row.request, dict) else {}
    line_id = given.get("id", row.input.get("id"))
    is_id = isinstance(line_id, str | int | None)
    request, problem = {}, None
    try:
        if isinstance(row.request, InvalidRequestError):
            raise row.request
        if not is_id and "id" in given:
            raise InvalidRequestError("id: Input should be a string or a whole number.")
        request = read_request(row.request, options).model_dump(mode="json", exclude_defaults=True)
    except InvalidRequestError as error:
        problem = error.message
        if given.keys() - {"id", "query"}:
            problem += " If the other fields are only data, give --column query."
    request_hash = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:24]
    # Python writes a missing number as NaN, which is not JSON.
    others = json.loads(json.dumps(row.input), parse_constant=lambda _: None) if row.input else None
    return Line(row.number, line_id if is_id else None, others, request, request_hash, problem)


def _read_rows(path: Path, column: str | None, encoding: str | None) -> Iterator[_Row]:
    """Detect the input's format, and yield every row but the blank ones."""
    with opened(path, encoding) as file:
        if not (sample := sample_of(file)):
            return
        # The content decides the format. The suffix only says if quotes belong to the query.
        suffix = path.suffix.lower()
        texts = [text.strip() for text in sample if text.strip()]
        objects = sum(bool(_LIKE_AN_OBJECT.match(text)) for text in texts)
        is_json = _LIKE_AN_OBJECT.match(texts[0]) or 2 * objects >= len(texts)
        # Detect an array under a code fence or a comment too, or its answers would be searched for.
        is_document = _LIKE_A_DOCUMENT.match(texts[0]) or (
            texts[0].startswith(("```", "//", "#")) and any(map(_LIKE_RECORDS.match, texts[1:3]))
        )
        if is_document and column != tables.WHOLE_LINE:
            yield from _records(enumerate(_document(file), 1), column)
        elif not is_json and (table := tables.detect_table(sample, column, suffix)):
            for number, query, cells in tables.read_table(file, table, column):
                if isinstance(query, str) and isinstance(query := _checked(query), str):
                    yield _mixed_row(number, query, cells, column)
                else:
                    yield _Row(number, query, cells)
        else:
            only_json = suffix in _JSON_SUFFIXES and bool(objects or texts[0].startswith('"'))
            lines = ((number, text.strip()) for number, text in enumerate(raw_lines(file), 1))
            values = ((n, _decode(text, only_json=only_json)) for n, text in lines if text)
            yield from _records(values, column)


def _document(file: TextIO) -> list[object]:
    file.seek(0)
    if len(text := file.read(MAX_DOCUMENT_CHARS + 1)) > MAX_DOCUMENT_CHARS:
        raise InvalidRequestError(
            f"A JSON document may hold at most {MAX_DOCUMENT_CHARS:,} characters. Put each "
            "request on a line of its own, as `jq -c '.[]'` does."
        )
    advice = "Give one array, or one object on each line."
    if isinstance(found := _json(text.lstrip("\ufeff"), advice), InvalidRequestError):
        raise found
    return found if isinstance(found, list) else [found]


def _checked(text: str) -> str | InvalidRequestError:
    if len(text) > MAX_LINE_CHARS:
        return InvalidRequestError(LINE_TOO_LONG)
    if _NOT_TEXT.search(text):
        return InvalidRequestError("This line is in another encoding. Save the file as UTF-8.")
    return text


def _decode(text: str, *, only_json: bool) -> object:
    if isinstance(checked := _checked(text), str) and (only_json or _LIKE_AN_OBJECT.match(text)):
        return _json(text, 'Write it as {"query": "..."}.')
    return checked


def _json(text: str, advice: str) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        cause = f"{error.msg.removesuffix(' at')} at {line}column {error.colno}"
    except (ValueError, RecursionError):
        cause = "a number is too long or the nesting too deep"
    return InvalidRequestError(f"This is not JSON ({cause}). {advice}")


def _records(values: Iterable[tuple[int, object]], column: str | None) -> Iterator[_Row]:
    """Turn decoded JSON values and text lines into rows. The first few decide the query field."""
    values = iter(values)
    head = list(islice(values, _SAMPLE_ROWS))
    objects = [value for _, value in head if isinstance(value, dict)]
    has_text = any(isinstance(value, str) for _, value in head)
    if has_text and column in (tables.WHOLE_LINE, "1"):
        column = None
    elif objects and not any(
        _is_request(x, column) or len(tables.query_columns(x, column)) == 1 for x in objects
    ):
        if column is not None or not has_text:
            names = list(objects[0])
            nested = any(isinstance(value, list) for value in objects[0].values())
            advice = " If the rows are in a nested list, give that list alone." * nested
            column = names[tables.choose_column(names, column, advice)]
    elif column is not None and has_text and not objects:
        tables.choose_column(["query"], column)
    for number, value in chain(head, values):
        yield _row(number, value, column) if isinstance(value, dict) else _Row(number, value, {})


def _row(number: int, fields: dict[str, Any], column: str | None) -> _Row:
    if _is_request(fields, column):
        return _Row(number, fields, {k: v for k, v in fields.items() if k not in _REQUEST_FIELDS})
    if len(found := tables.query_columns(fields, column)) == 1:
        return _mixed_row(number, fields.pop(found[0]), fields, column)
    cause = f"{column or 'query'}: Field required."
    if found:
        cause = f"Both {found[0]} and {found[1]} may be the query. Choose one with --column."
    return _Row(number, InvalidRequestError(cause), fields)


def _mixed_row(number: int, query: object, others: dict[str, Any], column: str | None) -> _Row:
    """A query with other fields, of which only the filters apply. With `--column`, none does."""
    request = {"query": query}
    for name, value in others.items() if column is None else ():
        if field := _as_filter(name):
            is_list = field.endswith("_domains") and isinstance(value, str)
            request[field] = _DOMAIN.findall(value) if is_list else value
    return _Row(number, request, others)


@lru_cache(maxsize=1024)
def _as_filter(name: str) -> str | None:
    """The filter that a column names. A misspelling is kept, so that validation reports it."""
    field = "_".join(name.lower().split())
    return field if get_close_matches(field, _FILTERS, 1, 0.95) else None


def _is_request(fields: dict[str, Any], column: str | None) -> bool:
    """Whether every field is a request's. If any other is there, even `topic` is only data."""
    return (
        column is None
        and "query" in fields
        and all(
            _is_request_field(name)
            or value is None
            or (isinstance(value, str) and not value.strip())
            for name, value in fields.items()
        )
    )


@lru_cache(maxsize=1024)
def _is_request_field(name: str) -> bool:
    """A misspelt field counts too, so that it is reported instead of dropped."""
    return name in _REQUEST_FIELDS or bool(
        get_close_matches(name, _REQUEST_FIELDS - {"id", "query"}, 1, 0.8)
    )
