"""The input of a batch, as checked requests."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from searchpool.cli.batch.formats import Row, read_rows
from searchpool.cli.terminal import warn
from searchpool.errors import InvalidRequestError
from searchpool.model import SearchRequest
from searchpool.pool.batch import read_request

_FILTERS = frozenset(SearchRequest.model_fields) - {"query"}


class Line(NamedTuple):
    number: int
    id: str | int | None
    input: dict[str, Any] | None
    request: dict[str, Any]
    """The fields that differ from their defaults, which no later release can add to."""
    request_hash: str
    """Equal for lines that ask the same, however they are written and wherever they stand."""
    problem: str | None


def read_lines(
    path: Path, options: Mapping[str, Any], column: str | None = None, encoding: str | None = None
) -> Iterator[Line]:
    """Every line but the blank ones. Raises only if the input as a whole cannot be used."""
    unapplied: set[str] = set()
    for row in read_rows(path, column, encoding):
        if isinstance(row.request, dict):
            unapplied |= _FILTERS.intersection(row.input) - row.request.keys()
        yield _line(row, options)
    if unapplied:
        warn(
            f'These columns come back under "input" and are not applied: '
            f"{', '.join(sorted(unapplied))}. To apply them, give JSON objects that hold only "
            "`query`, `id` and other fields of a request, and no --column.",
            label="Note",
        )


def _line(row: Row, options: Mapping[str, Any]) -> Line:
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
