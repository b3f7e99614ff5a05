"""Reading a host's file, and changing one setting in it while the rest stays as it was written."""

import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Final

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
        """The value under `key` in parsed data, or `ABSENT`."""
        return parent.get(key, ABSENT) if isinstance(parent, Mapping) else ABSENT

    def find(self, data: Any, keys: Keys) -> Any:
        """A setting in parsed data, or `ABSENT`."""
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
        """A setting, or `ABSENT`."""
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


def nested(keys: Keys, value: object) -> object:
    """`value` inside one table for each key."""
    for key in reversed(keys):
        value = {key: value}
    return value


def not_a_table(keys: Keys) -> ValueError:
    return ValueError(f"{'.'.join(keys) or 'its top level'} should hold named settings")
