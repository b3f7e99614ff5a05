"""Reading a host's file, and changing one setting in it while the rest stays as it was written.

YAML is in a module of its own, since its library is slow to import and few hosts need it.
"""

import json
import re
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Final, NamedTuple

from tomlkit.exceptions import TOMLKitError

from searchpool.config.edit import TomlEditor
from searchpool.config.problems import SettingsError
from searchpool.errors import ConfigError

Keys = tuple[str, ...]
"""The path of a setting, from the top of the file."""

ABSENT: Final = object()
"""The value of a setting that is not there."""

# The limit is this high because Claude Code keeps its history in its settings file.
MAX_BYTES = 64 * 1024 * 1024
_BOM = "\ufeff"
_UNSAFE = "it is laid out in a way that only you can edit safely"

_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_UNCLOSED_COMMENT = r"/\*(?:(?!\*/).)*+\Z"
# The first group matches the text to keep in long runs, since a host's file can be megabytes.
_COMMENTS = re.compile(
    rf'((?:{_STRING}|[^"/]++)++|{_UNCLOSED_COMMENT})|//[^\r\n]*|/\*.*?\*/', re.DOTALL
)
_TRAILING_COMMAS = re.compile(rf'((?:{_STRING}|[^",]++|,(?!\s*+[\]}}]))++)|,')
_TOKEN_START = re.compile(r"[^\s,:]")
_DECODER = json.JSONDecoder()


class Syntax(ABC):
    """Reads and edits one file format, on text that has no BOM.

    Each method raises `ValueError` for invalid text. The message quotes no value, which may be
    secret.
    """

    name: ClassVar[str]

    @abstractmethod
    def parse(self, text: str) -> Any:
        """The file's data. Blank text is an empty file."""

    @abstractmethod
    def put(self, text: str, keys: Keys, value: object) -> str:
        """The text with a setting set, or removed if `value` is `ABSENT`."""

    def child(self, parent: Any, key: str) -> Any:
        return parent.get(key, ABSENT) if isinstance(parent, Mapping) else ABSENT

    def find(self, data: Any, keys: Keys) -> Any:
        for key in keys:
            data = self.child(data, key)
        return data


class Document:
    """One version of a file. Raises `ConfigError` if it is not valid."""

    def __init__(self, path: Path, syntax: Syntax, text: str | None) -> None:
        self.path = path
        self.syntax = syntax
        self.text = text or ""
        self._crlf = 0 < self.text.count("\r\n") == self.text.count("\n")
        body = self.text.removeprefix(_BOM)
        self._body = body.replace("\r\n", "\n") if self._crlf else body

    @classmethod
    def read(cls, path: Path, syntax: Syntax) -> "Document":
        """The file as it is now. A missing one is empty."""
        return cls(path, syntax, read_exactly(path))

    @cached_property
    def data(self) -> Any:
        with self._explained():
            return self.syntax.parse(self._body)

    def get(self, *keys: str) -> Any:
        return self.syntax.find(self.data, keys)

    def get_list(self, *keys: str) -> list[Any]:
        """A setting that should be a list. Anything else counts as an empty one."""
        return value if isinstance(value := self.get(*keys), list) else []

    def with_setting(self, keys: Keys, value: object) -> "Document":
        """A copy with one setting changed. If it has that value already, the text is left alone."""
        if self.get(*keys) == value:
            return self
        with self._explained():
            body = self.syntax.put(self._body, keys, value)
            if self.syntax.find(self.syntax.parse(body), keys) != value:
                raise ValueError(_UNSAFE)
        bom = _BOM if self.text.startswith(_BOM) else ""
        text = bom + (body.replace("\n", "\r\n") if self._crlf else body)
        return Document(self.path, self.syntax, text)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, RecursionError) as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise ConfigError(
                f"Cannot use {self.path} as {self.syntax.name}: {cause}. "
                "The file was left as it is. Correct it and try again."
            ) from None


def read_exactly(path: Path, *, limited: bool = True) -> str | None:
    """A file's text with its BOM and line endings, or None if there is no such file.

    A connection's record is read without the size limit, since it holds a host's file twice and
    `disconnect` depends on it.
    """
    try:
        if limited and path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path} is larger than {MAX_BYTES >> 20} MiB. Shorten it.")
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def nested(keys: Keys, value: object) -> object:
    """`value` inside one table for each key."""
    for key in reversed(keys):
        value = {key: value}
    return value


def not_a_table(keys: Keys) -> ValueError:
    return ValueError(f"{'.'.join(keys) or 'its top level'} should hold named settings")


class Toml(Syntax):
    name = "TOML"

    def parse(self, text: str) -> Any:
        return tomllib.loads(text)

    def put(self, text: str, keys: Keys, value: object) -> str:
        try:
            toml = TomlEditor(text)
            self.change(toml, keys, value)
        except SettingsError as error:
            raise not_a_table(tuple(error.problems)) from None
        except TOMLKitError:
            raise ValueError(_UNSAFE) from None
        return toml.text

    def change(self, toml: TomlEditor, keys: Keys, value: object) -> None:
        if value is ABSENT:
            toml.remove(keys)
        else:
            toml.set(keys, value)


class Json(Syntax):
    """With or without comments and trailing commas. A change is spliced into the text."""

    name = "JSON"

    def parse(self, text: str) -> Any:
        bare = _blank(_TRAILING_COMMAS, _blank(_COMMENTS, text))
        try:
            data = json.loads(bare) if bare.strip() else {}
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno}: {error.msg.removesuffix(' at')}") from None
        if not isinstance(data, dict):
            raise not_a_table(())
        return data

    def put(self, text: str, keys: Keys, value: object) -> str:
        if not _blank(_COMMENTS, text).strip():
            text += "\n{}\n" if text.strip() else "{}\n"
        source = _Source(text)
        opening = source.bare.index("{")
        for depth, key in enumerate(keys, 1):
            members, closing = source.members(opening)
            found = {member.key: member for member in members}.get(key)
            if value is ABSENT and found is None:
                return text
            if found is None:
                return source.append(members, opening, closing, key, nested(keys[depth:], value))
            if depth == len(keys) and value is ABSENT:
                # A name may appear twice, so remove again, or the earlier value would take effect.
                return self.put(source.remove(members, found), keys, ABSENT)
            if depth == len(keys) or source.bare.startswith("null", found.value_start):
                inner = nested(keys[depth:], value)
                return text if value is ABSENT else source.replace(found, inner)
            opening = found.value_start
            if source.bare[opening] != "{":
                raise not_a_table(keys[:depth])
        raise not_a_table(keys)


class _Member(NamedTuple):
    key: str
    start: int
    value_start: int
    end: int


class _Source:
    """Valid JSON text, with a copy in which comments are blanked out at the same positions."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.bare = _blank(_COMMENTS, text)
        self._strict = _blank(_TRAILING_COMMAS, self.bare)
        indented = re.search(r'^[ \t]+(?=")', self.bare, re.MULTILINE)
        self._step = indented[0] if indented else "  "

    def members(self, opening: int) -> tuple[list[_Member], int]:
        """The members of the object that opens at a position, and where it closes."""
        members = []
        position = self._next(opening + 1)
        while self.bare[position] != "}":
            key, key_end = _DECODER.raw_decode(self._strict, position)
            value_start = self._next(key_end)
            _, end = _DECODER.raw_decode(self._strict, value_start)
            members.append(_Member(key, position, value_start, end))
            position = self._next(end)
        return members, position

    def replace(self, member: _Member, value: object) -> str:
        written = self._write(value, self._indent(member.start))
        return self.text[: member.value_start] + written + self.text[member.end :]

    def append(
        self, members: list[_Member], opening: int, closing: int, key: str, value: object
    ) -> str:
        outer = self._indent(opening)
        on_own_line = members and "\n" in self.text[opening : members[-1].start]
        indent = self._indent(members[-1].start) if on_own_line else outer + self._step
        end = len(self.text[:closing].rstrip())
        head, tail = self.text[:end], self.text[end:]
        line = f"\n{indent}{json.dumps(key)}: {self._write(value, indent)}"
        if members and self._comma_after(members[-1]) is not None:
            line += ","
        elif members:
            head = f"{head[: members[-1].end]},{head[members[-1].end :]}"
        if "\n" not in self.text[end:closing]:
            tail = f"\n{outer}{self.text[closing:]}"
        return head + line + tail

    def remove(self, members: list[_Member], member: _Member) -> str:
        comma = self._comma_after(member)
        if comma is None and len(members) > 1:
            comma = self._comma_after(members[-2])
        start = len(self.text[: member.start].rstrip())
        alone = re.compile(r",?[ \t]*[\r\n]").match(self.text, member.end)
        cuts = [(start if alone else member.start, member.end)]
        if comma is not None:
            cuts.append((comma, comma + 1))
        text = self.text
        for first, last in sorted(cuts, reverse=True):
            text = text[:first] + text[last:]
        return text

    def _comma_after(self, member: _Member) -> int | None:
        position = self.bare.find(",", member.end, self._next(member.end))
        return position if position >= 0 else None

    def _next(self, position: int) -> int:
        return next(_TOKEN_START.finditer(self.bare, position)).start()

    def _indent(self, position: int) -> str:
        line = self.text[self.text.rfind("\n", 0, position) + 1 : position]
        return line.removesuffix(line.lstrip(" \t"))

    def _write(self, value: object, indent: str) -> str:
        return json.dumps(value, indent=self._step, ensure_ascii=False).replace("\n", f"\n{indent}")


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """Replace each match with spaces, unless the pattern's first group matched."""
    return pattern.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)
