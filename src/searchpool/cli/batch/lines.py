"""The input of a batch: a query or a JSON request on each line."""

import hashlib
import json
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from searchpool.errors import InvalidRequestError
from searchpool.model import SearchRequest
from searchpool.pool.batch import read_request

STANDARD_STREAM = Path("-")
MAX_LINE_CHARS = 1_000_000

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xls", ".xlsx")
_LIKE_AN_OBJECT = re.compile(r"""\{\s*(["'“}]|\w+\s*:|$)""")
_LIKE_A_DOCUMENT = re.compile(r"""\{$|\[\s*($|[{"])""")
# Split at its newline bytes, UTF-16 can leave pieces that pass for queries.
_UTF_16_MARKS = ("\udcff\udcfe", "\udcfe\udcff")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class Line(NamedTuple):
    number: int
    id: str | int | None
    request: dict[str, Any]
    """The fields that differ from their defaults, which no later release can add to."""
    problem: str | None = None

    @property
    def request_hash(self) -> str:
        """Equal for lines that ask the same, however they are written and wherever they stand."""
        return hashlib.sha256(json.dumps(self.request, sort_keys=True).encode()).hexdigest()[:24]


def read_lines(path: Path, options: Mapping[str, Any]) -> Iterator[Line]:
    """Every line but the blank ones. Raises only if the file as a whole is of the wrong kind."""
    if path.suffix.lower() in _TABLE_SUFFIXES:
        raise InvalidRequestError(
            f"{path} is a table. Save the queries alone, one on each line, as a .txt file."
        )
    only_json = path.suffix.lower() in _JSON_SUFFIXES
    source = sys.stdin.fileno() if path == STANDARD_STREAM else path
    undecodable = beyond_ascii = 0
    with open(source, encoding="utf-8-sig", errors="surrogateescape") as file:  # noqa: PTH123
        texts = ((number, text) for number, text in enumerate(_texts(file), 1) if text)
        for count, (number, text) in enumerate(texts):
            if count == 0 and text.startswith(_UTF_16_MARKS):
                raise InvalidRequestError("The input is UTF-16. Save it again as UTF-8.")
            if count == 0 and _LIKE_A_DOCUMENT.match(text):
                raise InvalidRequestError(
                    "The input is one JSON document. Put each request on a line of its own, "
                    "as `jq -c '.[]'` does for a list."
                )
            undecodable += bool(_NOT_TEXT.search(text))
            beyond_ascii += not text.isascii()
            yield _line(number, text, options, only_json=only_json)
    # In GBK, a short line can pass for UTF-8, and would be searched as nonsense.
    if undecodable > beyond_ascii - undecodable > 0:
        raise InvalidRequestError("The input is in another encoding. Save it again as UTF-8.")


def _texts(file: TextIO) -> Iterator[str]:
    """Each line, trimmed. Of one that is too long, only enough to show that it is."""
    while text := file.readline(MAX_LINE_CHARS + 1):
        if len(text) <= MAX_LINE_CHARS or text.endswith("\n"):
            yield text.strip().lstrip("\ufeff")  # Joining files leaves such marks in the middle.
            continue
        yield text
        while text and not text.endswith("\n"):
            text = file.readline(MAX_LINE_CHARS)


def _line(number: int, text: str, options: Mapping[str, Any], *, only_json: bool) -> Line:
    line_id = None
    try:
        given = _decode(text, only_json=only_json)
        line_id = _id_of(given)
        request = read_request(given, options)
    except InvalidRequestError as error:
        return Line(number, line_id, {}, error.message)
    return Line(number, line_id, _stated_fields(request))


def _decode(text: str, *, only_json: bool) -> object:
    if len(text) > MAX_LINE_CHARS:
        raise InvalidRequestError(f"A line may hold at most {MAX_LINE_CHARS:,} characters.")
    if _NOT_TEXT.search(text):
        raise InvalidRequestError("This is not UTF-8 text. Save the file again as UTF-8.")
    if not only_json and not _LIKE_AN_OBJECT.match(text):
        return text
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    except (ValueError, RecursionError):
        cause = "a number is too long or the nesting too deep"
    raise InvalidRequestError(f'This is not JSON ({cause}). Write it as {{"query": "..."}}.')


def _id_of(given: object) -> str | int | None:
    line_id = given.get("id") if isinstance(given, dict) else None
    if line_id is None or isinstance(line_id, str | int):
        return line_id
    raise InvalidRequestError("id: Input should be a string or a whole number.")


def _stated_fields(request: SearchRequest) -> dict[str, Any]:
    return request.model_dump(mode="json", exclude_defaults=True)
