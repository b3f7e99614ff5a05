"""JSON, with or without comments and trailing commas. A change is spliced into the text."""

import json
import re
from typing import Any, NamedTuple

from searchpool.hosts.syntax import ABSENT, Keys, Syntax, nested, not_a_table

_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_UNCLOSED_COMMENT = r"/\*(?:(?!\*/).)*+\Z"
# The first group matches the text to keep in long runs, since a host's file can be megabytes.
_COMMENTS = re.compile(
    rf'((?:{_STRING}|[^"/]++)++|{_UNCLOSED_COMMENT})|//[^\r\n]*|/\*.*?\*/', re.DOTALL
)
_TRAILING_COMMAS = re.compile(rf'((?:{_STRING}|[^",]++|,(?!\s*+[\]}}]))++)|,')
_BETWEEN = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"[ \t]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    key: str
    start: int
    value_start: int
    end: int


class Json(Syntax):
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
                return (
                    text if value is ABSENT else source.replace(found, nested(keys[depth:], value))
                )
            opening = found.value_start
            if source.bare[opening] != "{":
                raise not_a_table(keys[:depth])
        raise not_a_table(keys)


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
        return position + len(_matched(_BETWEEN, self.bare, position))

    def _indent(self, position: int) -> str:
        return _matched(_INDENT, self.text, self.text.rfind("\n", 0, position) + 1)

    def _write(self, value: object, indent: str) -> str:
        return json.dumps(value, indent=self._step, ensure_ascii=False).replace("\n", f"\n{indent}")


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """Replace each match with spaces, unless the pattern's first group matched."""
    return pattern.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)


def _matched(pattern: re.Pattern[str], text: str, position: int) -> str:
    match = pattern.match(text, position)
    return match[0] if match else ""
