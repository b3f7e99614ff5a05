"""YAML, changed through ruamel.yaml. In a list, a key names the last item that has it as `id`."""

import io
import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any, ClassVar

from ruamel.yaml import YAML
from ruamel.yaml.comments import TaggedScalar
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.representer import RoundTripRepresenter
from ruamel.yaml.util import load_yaml_guess_indent

from searchpool.hosts.syntax import ABSENT, Keys, Syntax, nested, not_a_table

_DATA_LINE = re.compile(r"^([ \t]*[^\s#].*\n)", re.MULTILINE)


class Yaml(Syntax):
    name = "YAML"
    top_level: ClassVar[type] = dict

    def parse(self, text: str) -> Any:
        try:
            data = _yaml().load(text)
        except (YAMLError, ValueError, TypeError) as error:
            mark = getattr(error, "problem_mark", None)
            raise ValueError(
                f"there is a mistake{f' at line {mark.line + 1}' if mark else ''}, perhaps a tab, "
                "a wrong indentation, an open quote or a name that stands twice"
            ) from None
        return self.top_level() if data is None else data

    def identifies(self, item: Any, key: str) -> bool:
        return isinstance(item, Mapping) and item.get("id") == key

    def child(self, parent: Any, key: str) -> Any:
        if isinstance(parent, list):
            return next((item for item in reversed(parent) if self.identifies(item, key)), ABSENT)
        return super().child(parent, key)

    def put(self, text: str, keys: Keys, value: object) -> str:
        data = self.parse(text)
        guessed = load_yaml_guess_indent(text)
        before = _dump(data, text, *guessed)
        self.change(data, keys, value)
        after = _dump(data, text, *guessed)
        mended = _with_comments_of(before, after)
        # What looks like a comment or a blank line may be part of a long value.
        return mended if mended == after or self.parse(mended) == data else after

    def change(self, data: Any, keys: Keys, value: object) -> None:
        parent, depth = data, 0
        while depth < len(keys) - 1 and self.child(parent, keys[depth]) not in (ABSENT, None):
            parent, depth = self.child(parent, keys[depth]), depth + 1
        key, rest = keys[depth], keys[depth + 1 :]
        value = value if value is ABSENT else nested(rest, value)
        if isinstance(parent, list):
            item = {"id": key, **value} if rest and isinstance(value, dict) else value
            self._put_item(parent, key, item)
        elif not isinstance(parent, dict):
            raise not_a_table(keys[:depth])
        elif value is ABSENT:
            parent.pop(key, None)
        else:
            parent[key] = value

    def _put_item(self, items: list[Any], key: str, value: object) -> None:
        places = [place for place, item in enumerate(items) if self.identifies(item, key)]
        if value is ABSENT:
            for place in reversed(places):
                del items[place]
        elif places:
            items[places[-1]] = value
        else:
            items.append(value)


class _Tagged(TaggedScalar):
    """A value such as `!!js text`, compared by value. ruamel.yaml's class compares by identity."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Tagged) and self.value == other.value and self.tag == other.tag


class _Constructor(RoundTripConstructor):
    def construct_tagged(self, node: Any) -> Iterator[object]:
        for value in self.construct_unknown(node):
            if isinstance(value, TaggedScalar):
                value.__class__ = _Tagged
            yield value


_Constructor.add_constructor(None, _Constructor.construct_tagged)
RoundTripRepresenter.add_representer(_Tagged, RoundTripRepresenter.represent_tagged_scalar)


def _yaml() -> YAML:
    yaml = YAML()
    yaml.Constructor = _Constructor
    yaml.preserve_quotes = True
    yaml.width = 1 << 16
    return yaml


def _with_comments_of(old: str, new: str) -> str:
    """`new`, which differs from `old` in one place, with each comment above the line it headed.

    ruamel.yaml takes a comment for the end of the value before it. So it adds below the comment,
    and deletes the comment along with that value.
    """
    parts = _DATA_LINE.split(old)  # Comments and lines of data take turns.
    was, now = parts[1::2], _DATA_LINE.findall(new)
    above = _shared_start(was, now)
    below = _shared_start(was[above:][::-1], now[above:][::-1])
    start, end = 2 * above, 2 * (len(was) - below)
    comments, changed = parts[start:end:2], now[above : len(now) - below]
    return "".join(parts[:start] + comments + changed + parts[end:])


def _shared_start(first: list[str], second: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, first, second)))


def _dump(data: Any, original: str, loaded: Any, indent: int | None, offset: int | None) -> str:
    """Write `data` with the original's indentation. A file of only comments keeps them."""
    yaml, written = _yaml(), io.StringIO()
    if indent and not isinstance(data, list):
        yaml.indent(mapping=indent - (offset or 0), sequence=indent, offset=offset or 0)
    if not loaded and hasattr(data, "fa"):
        data.fa.set_block_style()
    yaml.dump(data, written)
    comments = original.rstrip() + "\n" if loaded is None and original.strip() else ""
    return comments + written.getvalue()
