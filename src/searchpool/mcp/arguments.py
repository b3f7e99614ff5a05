"""Lenient reading of a model's arguments, shared by both tools."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from searchpool.errors import InvalidRequestError
from searchpool.messages import Message
from searchpool.query.text import plain

UNSET = frozenset({"", "null", "none", "undefined", "any", "auto", "default"})

_INTEGER = TypeAdapter(int)
_IGNORED_CHARS_SHOWN = 200


def by_field(
    tool: str, arguments: Mapping[str, Any], other_names: Mapping[str, Sequence[str]]
) -> tuple[list[tuple[str, Any]], tuple[str, ...]]:
    """Pair each argument with the field that it names, and add a notice about unknown ones.

    If a field is given under two names, the argument that should win comes last.
    """
    fields = {
        spelling.replace("_", ""): field
        for field, others in other_names.items()
        for spelling in (field, *others)
    }
    known, ignored = [], []
    for name in sorted(arguments, key=lambda name: name not in other_names)[::-1]:
        if field := fields.get(name.lower().replace("_", "")):
            known.append((field, arguments[name]))
        else:
            ignored.append(name)
    names = plain(", ".join(reversed(ignored))[:_IGNORED_CHARS_SHOWN])
    return known, (Message("arguments_ignored", tool=tool, names=names),) if ignored else ()


def as_integer(field: str, value: object) -> int:
    try:
        return _INTEGER.validate_python(value)
    except ValidationError:
        raise InvalidRequestError(f"{field}: Input should be a valid integer.") from None
