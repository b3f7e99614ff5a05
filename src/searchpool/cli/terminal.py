"""Terminal output. All text is stripped of control characters, since vendors and pages write it.

Lines wrap between words and also between Chinese characters. `textwrap` and Rich would both treat a
Chinese sentence as one long word.
"""

import codecs
import io
import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TextIO

import typer

# Control characters other than newline, surrogates, and invisible marks that reorder or break text.
_UNSAFE = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
_WIDEST_TEXT = 100
_NARROWEST_TEXT = 20
_NARROWEST_COLUMN = 12
_COLUMN_GAP = _ROW_HANG = 2

_WIDE = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uff60"
_CLOSING = "，。、；：？！）》」』】”’"
# A unit that wrapping never splits, with its trailing spaces. A closing mark never starts a line.
# It is compiled on first use, since that takes milliseconds and `--json` never needs it.
_WORD = f"(?:[{_WIDE}]|[^ {_WIDE}]+)[{_CLOSING}]* *| +"


class Styled(NamedTuple):
    """Text in a style: `bold`, `dim`, a colour, or several, as in `bold red`."""

    text: str
    style: str


Part = str | Styled
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for errors too.")]


def option(metavar: str, meaning: str, *flags: str, **checks: Any) -> Any:
    """An option that takes a value. Without `flags`, it is named after its parameter."""
    return typer.Option(*flags, metavar=metavar, help=meaning, **checks)


def flag(name: str, meaning: str) -> Any:
    return typer.Option(name, help=meaning)


def prepare_streams() -> None:
    """Pipes and files get UTF-8. A terminal shows `?` for what its encoding lacks."""
    # A stream that was closed before we started is None.
    sys.stdout, sys.stderr = sys.stdout or _nowhere(), sys.stderr or _nowhere()
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")


def safe(text: str) -> str:
    """Remove everything that a terminal would interpret as a command."""
    return _UNSAFE.sub("", text.replace("\t", " "))


def say(
    *parts: Part, label: Part = "", indent: int = 0, wrap: bool = False, err: bool = False
) -> None:
    """Print the parts as one paragraph, with a hanging indent under `label`.

    Only a terminal gets styles, and line wrapping if `wrap` is set.
    """
    stream = sys.stderr if err else sys.stdout
    margin = indent + len(_styled(label).text)
    start = " " * indent + _lines([label], stream, None)[0]
    width = max(_NARROWEST_TEXT, min(_WIDEST_TEXT, shutil.get_terminal_size().columns))
    for line in _lines(parts, stream, width - margin if wrap else None):
        typer.echo(f"{start}{line}".rstrip(), stream)
        start = " " * margin


def warn(message: str, *, label: str = "Warning") -> None:
    colour = "bold red" if label == "Error" else "yellow"
    say(Styled(f"{label}: ", colour), message, wrap=True, err=True)


def table(heads: Sequence[str], rows: Iterable[Sequence[Part]]) -> None:
    """If the terminal is too narrow for the rows, the longest cells wrap within their columns."""
    cells = _cells([[Styled(head, "dim") for head in heads], *rows])
    widths, room = _widths(cells), shutil.get_terminal_size().columns + _COLUMN_GAP
    limits = range(max(widths), _NARROWEST_COLUMN, -1) if sys.stdout.isatty() else ()
    limit = next((n for n in limits if sum(min(w, n) + _COLUMN_GAP for w in widths) <= room), None)

    def wrapped(cell: Styled) -> list[Part]:
        joined = re.sub(r"(?<=\d) ", "_", cell.text)  # A number stays with its unit.
        return [Styled(cell.text[a:b], cell.style) for a, b in line_spans(joined, limit)]

    lines = [line for row in cells for line in zip_longest(*map(wrapped, row), fillvalue="")]
    for line in aligned(lines):
        say_row(line)


def say_row(row: Sequence[Part], *, indent: int = 0, err: bool = False) -> None:
    """Print one of `aligned`'s rows. On a narrow terminal, the rest wraps with an indent."""
    stream = sys.stderr if err else sys.stdout
    margin = indent
    for line in _lines(row, stream, shutil.get_terminal_size().columns - indent, _ROW_HANG):
        typer.echo(f"{' ' * margin}{line}".rstrip(), stream)
        margin = indent + _ROW_HANG


def aligned(rows: Sequence[Sequence[Part]]) -> list[list[Part]]:
    """Pad each row's cells for `say_row` so that the columns line up. Drop empty columns."""
    from rich.cells import cell_len

    cells = _cells(rows)
    widths = _widths(cells)
    return [
        [
            part
            for cell, width in zip(row, widths, strict=True)
            if width
            for part in (cell, " " * (width - cell_len(cell.text) + _COLUMN_GAP))
        ]
        for row in cells
    ]


def print_json(value: object) -> None:
    """Print JSON on one line for a program, or indented for a person."""
    indent = 2 if sys.stdout.isatty() else None
    print(json_text(value, ascii_only=not is_unicode(), indent=indent), flush=True)


def json_text(value: object, *, ascii_only: bool = False, indent: int | None = None) -> str:
    """JSON in which every character that a terminal would interpret is escaped."""
    text = json.dumps(value, ensure_ascii=ascii_only, indent=indent)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def can_ask() -> bool:
    """Whether a person is there to answer a prompt."""
    return sys.stdin is not None and sys.stdin.isatty()


def is_unicode() -> bool:
    """Whether stdout can show every character."""
    return codecs.lookup(sys.stdout.encoding).name == "utf-8"


def line_spans(text: str, width: int | None, hang: int = 0) -> Iterator[tuple[int, int]]:
    """The start and end of each wrapped line. A continuation line is `hang` cells shorter.

    A word wider than `width`, such as a URL, stays whole.
    """
    from rich.cells import cell_len

    start = 0
    for paragraph in text.split("\n"):
        end, used = start + len(paragraph), 0
        for word in re.compile(_WORD).finditer(text, start, end):
            if width and used and used + cell_len(word[0].rstrip()) > width:
                yield start, start + len(text[start : word.start()].rstrip())
                start, used = word.start(), hang
            used += cell_len(word[0])
        yield start, end
        start = end + 1


def _nowhere() -> TextIO:
    return Path(os.devnull).open("w")


def _styled(part: Part, newline: str = "\n") -> Styled:
    text, style = (part, "") if isinstance(part, str) else part
    return Styled(safe(text).replace("\n", newline), style)


def _cells(rows: Sequence[Sequence[Part]]) -> list[list[Styled]]:
    return [[_styled(cell, newline=" ") for cell in row] for row in rows]


def _widths(rows: list[list[Styled]]) -> list[int]:
    from rich.cells import cell_len

    return [max(cell_len(cell.text) for cell in column) for column in zip(*rows, strict=True)]


def _lines(parts: Sequence[Part], stream: TextIO, width: int | None, hang: int = 0) -> list[str]:
    pieces = [_styled(part) for part in parts]
    whole = "".join(piece.text for piece in pieces)
    if not stream.isatty():
        return whole.split("\n")

    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    lines = []
    for start, end in line_spans(whole, width, hang):
        line, offset = "", 0
        for text, style in pieces:
            shown = text[max(0, start - offset) : max(0, end - offset)]
            line += _paint(shown, style) if colour and shown and style else shown
            offset += len(text)
        lines.append(line)
    return lines


def _paint(text: str, style: str) -> str:
    words = set(style.split())
    colour = next(iter(words - {"bold", "dim"}), None)
    return typer.style(text, fg=colour, bold="bold" in words or None, dim="dim" in words or None)
