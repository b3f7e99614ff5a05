"""Which of a row's fields holds the query."""

from collections.abc import Iterable, Sequence

from searchpool.errors import InvalidRequestError

WHOLE_LINE = "line"
"""As `--column`, for plain text that looks like a table."""

_OBVIOUS = ("query", "question", "problem", "search term", "search query", "问题", "搜索词")
_MOST_SHOWN = 12


def named(names: Iterable[str], column: str | None) -> list[str]:
    """Those that `--column` names, or without it the obvious ones."""
    wanted = _OBVIOUS if column is None else (column.strip().casefold(),)
    found = [name for name in names if name.strip().casefold() in wanted]
    return [column] if column in found and len(set(found)) == len(found) else found


def number_of(column: str | None) -> int | None:
    return int(column) if column and column.isdecimal() and len(column) < 10 else None


def choose(names: Sequence[str], column: str | None, advice: str = "") -> int:
    """The place of the query among a header's names, or among the first row's values."""
    if (number := number_of(column)) and number <= len(names):
        return number - 1
    if number is None and len(found := named(names, column)) == 1:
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
