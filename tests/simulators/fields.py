"""Checking the fields of a call. Each vendor declares its own as a model."""

import re
from datetime import date, datetime
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from tests.simulators.calls import Json, RefusalError
from tests.simulators.pages import past


def _day(text: object) -> date:
    if not isinstance(text, str) or (day := date.fromisoformat(text)).isoformat() != text:
        raise ValueError("expected YYYY-MM-DD")
    return day


Day = Annotated[date, BeforeValidator(_day)]
Text = Annotated[str, StringConstraints(pattern=r"\S")]
Url = Annotated[str, StringConstraints(pattern=r"^https?://\S")]


class Fields(BaseModel):
    """A JSON body: no unknown field, and no value of another type."""

    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)

    @classmethod
    def read(cls, body: object) -> Self:
        try:
            return cls.model_validate(body)
        except ValidationError as error:
            details: list[Json] = [
                {
                    "type": e["type"],
                    "loc": ["body", *e["loc"]],
                    "msg": e["msg"],
                    "input": e["input"],
                }
                for e in error.errors()
            ]
            text = "; ".join(f"{'.'.join(map(str, d['loc']))}: {d['msg']}" for d in details)
            raise RefusalError("bad_request", text, details=details) from None


class Params(Fields):
    """A query string, where every value arrives as text."""

    model_config = ConfigDict(strict=False)


def forbid(condition: object, complaint: str) -> None:
    if condition:
        raise RefusalError("bad_request", complaint)


def day_range(text: str, separator: str = "..") -> tuple[date, date]:
    try:
        since, until = map(_day, text.split(separator))
    except ValueError:
        raise RefusalError("bad_request", f"invalid time range: {text}") from None
    forbid(since > until, f"time range ends before it starts: {text}")
    return since, until


def google_days(tbs: str | None) -> tuple[date | None, date | None]:
    """The first and last day of Google's `tbs`: `qdr:w`, or `cdr:1,cd_min:3/1/2026,cd_max:…`."""
    if not tbs or re.fullmatch("qdr:[hdwmy]", tbs):
        return past(tbs and tbs[-1]), None
    match = re.fullmatch(r"cdr:1(?:,cd_min:([\d/]+))?(?:,cd_max:([\d/]+))?", tbs)
    if not match:
        raise RefusalError("bad_request", f"invalid tbs: {tbs}")
    since, until = (us_day(text) if text else None for text in match.groups())
    return since, until


def us_day(text: object) -> date:
    try:
        return datetime.strptime(str(text), "%m/%d/%Y").date()
    except ValueError:
        raise RefusalError("bad_request", f"expected MM/DD/YYYY: {text}") from None


def one_host(text: str | None) -> list[str]:
    forbid(text and set(text) & set(",| /"), f"expected one host: {text}")
    return [text] if text else []
