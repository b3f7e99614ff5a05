"""Variables from `credentials.env` or the environment, and the keys that they hold.

`credentials.env` is in dotenv form, except that `$` has no special meaning.
"""

import hashlib
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from searchpool.config.snapshot import Origin
from searchpool.errors import ConfigError

if TYPE_CHECKING:
    from dotenv.parser import Binding

TOKEN_PREFIX = "sp-"
"""The start of searchpool's own client tokens, which people put in vendors' key variables."""

_SEPARATORS = re.compile(r"[,;，；、\r\n\u2028]")
# What clings to a pasted value: spaces of all widths, a BOM, and quotes that no shell removed.
_EDGES = " \t\r\n\u00a0\u200b\u200c\u200d\u200e\u200f\u2060\u3000\ufeff\"'“”‘’"

_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z0-9_.,:/@+=-]*")
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'"})


@dataclass(frozen=True, slots=True)
class Variables:
    stored: Mapping[str, str] = field(repr=False)
    environ: Mapping[str, str] = field(repr=False)

    def candidates(
        self, name: str | None, *, literal: str = "", stored_only: bool = False
    ) -> list[tuple[str, Origin]]:
        """Each value that a variable has and its origin, in order of precedence."""
        offers: list[tuple[str, Origin]] = [
            (self.stored.get(name, "") if name else "", "credentials"),
            (literal, "config"),
            (self.environ.get(name, "") if name and not stored_only else "", "environment"),
        ]
        return [(trim(text), origin) for text, origin in offers if trim(text)]

    def value(self, name: str | None, *, stored_only: bool = False) -> str:
        return next((text for text, _ in self.candidates(name, stored_only=stored_only)), "")

    def names_starting(self, prefix: str) -> list[str]:
        """The names with this prefix, in natural order: KEY_2 comes before KEY_10."""
        names = {name for name in (*self.stored, *self.environ) if name.startswith(prefix)}
        return sorted(names, key=lambda name: (len(name), name))


def parse_credentials(text: str, file: Path) -> dict[str, str]:
    """The variables in `text`. An error names the line, but never shows it."""
    variables: dict[str, str] = {}
    for binding in _bindings(text):
        name, value = binding.key, binding.value
        if name is None and not binding.error:
            continue
        line = binding.original.line + _blank_lead(binding).count("\n")
        if name is None or value is None or not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
            advice = "Write NAME=value, close any quote, and put commas between several keys."
            raise ConfigError(f"{file}, line {line}: {advice}")
        if value and variables.get(name) not in (None, "", value):
            raise ConfigError(
                f"{file}, line {line}: An earlier line gives this variable another "
                "value. Keep one line, with commas between several keys."
            )
        variables[name] = value or variables.get(name, "")
    return variables


def render_credentials(text: str, variables: Mapping[str, str]) -> str:
    """`text` changed to hold exactly `variables`. Comments and unchanged lines stay as they are."""
    newline = "\r\n" if "\r\n" in text else "\n"
    unwritten = dict(variables)
    pieces = []
    for binding in _bindings(text):
        name, original = binding.key, binding.original.string
        if name is None or variables.get(name) == binding.value:
            pieces.append(original)
        else:
            pieces.append(_blank_lead(binding))
            if name in unwritten:
                export = "export " if re.match(r"\s*export\s", original) else ""
                line = f"{export}{name}={_quote(variables[name])}{_comment(binding)}"
                pieces.append(line + newline)
        unwritten.pop(name or "", None)
    kept = "".join(pieces)
    if unwritten and kept and not kept.endswith(("\n", "\r")):
        kept += newline
    return kept + "".join(f"{name}={_quote(value)}{newline}" for name, value in unwritten.items())


def trim(text: str) -> str:
    return text.strip(_EDGES)


def split_keys(text: str) -> list[str]:
    """The different keys in one value, in order."""
    return list(dict.fromkeys(filter(None, map(trim, _SEPARATORS.split(text)))))


def digest(*parts: str) -> str:
    """A hash that identifies a secret without revealing it."""
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:24]


def _bindings(text: str) -> Iterator["Binding"]:
    if text:
        from dotenv.parser import parse_stream

        yield from parse_stream(io.StringIO(text, newline=""))


def _quote(value: str) -> str:
    return value if _NEEDS_NO_QUOTES.fullmatch(value) else f"'{value.translate(_ESCAPES)}'"


def _blank_lead(binding: "Binding") -> str:
    """The empty lines above a variable, which the parser counts as part of it."""
    original = binding.original.string
    return original[: len(original) - len(original.lstrip())]


def _comment(binding: "Binding") -> str:
    """The comment after a variable. A `#` starts one if cutting there leaves the value as it is."""
    line = binding.original.string.strip()
    for start in re.finditer(r"(?<![ \t])[ \t]+#", line):
        if next(_bindings(line[: start.start()])).value == binding.value:
            return line[start.start() :]
    return ""
