"""The errors of reading and editing settings. They name the setting, and never quote its value."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from searchpool import errors
from searchpool.errors import ConfigError, Location
from searchpool.messages import Message

M = TypeVar("M", bound=BaseModel)
Hint = Callable[[type[BaseModel], Location], str]
"""Says what to write in place of the unknown name at a location in a table."""

_WORDS_FOR_TOML = {
    "missing": Message("setting_required"),
    "dict_type": "Input should be a table.",
    "model_type": "Input should be a table of the form { name = value }.",
}
_NOT_AN_ENTRY = (
    'An entry is a table, such as { api_key_env = "MY_SEARCH_KEY" }, and its secret goes in '
    "credentials.env. `searchpool keys add` writes both."
)


class SettingsError(ConfigError):
    """Settings are wrong. `problems` holds a message for each, by dotted path."""

    def __init__(self, problems: Mapping[str, str], file: Path | None = None) -> None:
        self.problems = dict(problems)
        lines = [_at(path, message) for path, message in problems.items()]
        if (hidden := len(lines) - errors.PROBLEMS_SHOWN) > 0:
            lines[-hidden:] = [Message("more_problems", count=hidden)]
        super().__init__(_at(file, Message("sentences", items=tuple(lines))))
        self._file = file

    def __reduce__(self) -> tuple[object, ...]:
        """`multiprocessing.Pool` hangs on a worker's error that it cannot unpickle."""
        return SettingsError, (self.problems, self._file)


class StaleRevisionError(ConfigError):
    """The settings were changed elsewhere since the caller read them."""


class UnknownKeyError(ConfigError):
    """No key has the id that was given."""


def nearest_name(table: type[BaseModel], location: Location) -> str:
    return errors.did_you_mean(str(location[-1]), table.model_fields)


def validated(
    table: type[M], data: object, *, at: Sequence[str] = (), hint: Hint = nearest_name
) -> M:
    """`data`, which is found `at` a path, as a table. Raises `SettingsError`."""
    try:
        return table.model_validate(data)
    except ValidationError as error:
        raise SettingsError(settings_problems(error, table, at, hint)) from None


def settings_problems(
    error: ValidationError, table: type[BaseModel], at: Sequence[str], hint: Hint
) -> dict[str, str]:
    """A message for each wrong setting, by dotted path."""

    def reword(kind: str, location: Location) -> str | None:
        if kind == "extra_forbidden":
            return Message("unknown_setting", hint=hint(table, location))
        if kind == "model_type" and location[:1] == ("keys",):
            return _NOT_AN_ENTRY
        return _WORDS_FOR_TOML.get(kind)

    problems = errors.problems_in(error.errors(include_url=False), reword)
    return {".".join(map(errors.printable, (*at, *place))): why for place, why in problems.items()}


def _at(place: object, why: str) -> str:
    return Message("at", place=str(place), why=why) if place else why
