"""Time in a search: the period that is asked for, and the dates that vendors give their results."""

import calendar
import datetime
import math
import re
from dataclasses import dataclass
from typing import Self

from searchpool.messages import Message
from searchpool.models import TimeRange
from searchpool.query.provider import Capabilities

RANGE_DAYS: dict[TimeRange, int] = {"day": 1, "week": 7, "month": 30, "year": 365}
_UNIT_HOURS = {"h": 1} | {name[0]: 24 * days for name, days in RANGE_DAYS.items()}
_MOST_DAYS = 36_500


def past(count: int, unit: str, today: datetime.date) -> dict[str, object] | None:
    """A request's field for the past `count` of h, d, w, m or y. None unless it is whole days."""
    days, hours = divmod(count * _UNIT_HOURS[unit], 24)
    if hours or not 1 <= days <= _MOST_DAYS:
        return None
    period = Period.last(days, today)
    return {"time_range": period.time_range} if period.time_range else {"start_date": period.start}


@dataclass(frozen=True, slots=True)
class Period:
    """The days from `start` to `end`, both included. Either end may be open."""

    start: datetime.date | None = None
    end: datetime.date | None = None
    time_range: TimeRange | None = None
    """Set when the period is that rolling range, in which case `start` is its first day."""

    @classmethod
    def rolling(cls, time_range: TimeRange, today: datetime.date) -> Self:
        return cls(today - datetime.timedelta(RANGE_DAYS[time_range]), None, time_range)

    @classmethod
    def last(cls, days: int, today: datetime.date) -> Self:
        """So many days back from today, as a rolling range if one has that length."""
        named = (name for name, length in RANGE_DAYS.items() if length == days)
        return cls(today - datetime.timedelta(days), None, next(named, None))

    def overlaps(self, first: datetime.date, last: datetime.date) -> bool:
        return (self.start or last) <= last and first <= (self.end or first)

    @property
    def described(self) -> Message:
        if self.time_range:
            return Message("past", time_range=self.time_range)
        if self.start and self.end:
            return Message("between", start=str(self.start), end=str(self.end))
        if self.start:
            return Message("since", start=str(self.start))
        return Message("until", end=str(self.end))

    def as_taken_by(self, capabilities: Capabilities, today: datetime.date) -> "Period | None":
        """The narrowest period around this one that the provider can filter by."""
        if self.time_range in capabilities.time_ranges:
            return self
        start = self.start if capabilities.start_date else None
        end = self.end if capabilities.end_date else None
        if end and end == start and not capabilities.single_day:
            end = end + datetime.timedelta(1) if end < datetime.date.max else None
        if start or end:
            return Period(start, end)
        ranges = (Period.rolling(n, today) for n in RANGE_DAYS if n in capabilities.time_ranges)
        return next((r for r in ranges if r.start and self.start and r.start <= self.start), None)

    def has_same_days(self, other: "Period | None", today: datetime.date) -> bool:
        """An end that is today or later leaves out nothing, so it counts as open."""
        return (
            other is not None
            and self.start == other.start
            and min(self.end or today, today) == min(other.end or today, today)
        )


_MAX_CHARS = 64
_YEAR_FIRST = re.compile(r"([0-9]{4})[-/.年] ?([0-9]{1,2})[-/.月] ?([0-9]{1,2})(?![0-9])")
_COMPACT = re.compile(r"((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})")
_ISO_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}")
_MAIL_TIME = re.compile(r"(?:[A-Za-z]{3}, )?[0-9]{1,2} [A-Za-z]{3} [0-9]{4} [0-9]{2}:[0-9]{2}")
# Day, month name and year must all be there. 03/04/2026 could be March or April, and is left out.
_PROSE = re.compile(
    r"(?:[a-z]{3,9}\.? [0-9]{1,2}(?:st|nd|rd|th)?|[0-9]{1,2}(?:st|nd|rd|th)? [a-z]{3,9}\.?)"
    r",? [0-9]{4}\b",
    re.IGNORECASE,
)
# What "unknown" looks like once it has been through a timestamp, in any zone.
_PLACEHOLDERS = ("1970-01-01", "1969-12-31", "0", "9999")
_AGE = re.compile(r"(?:about |over )?([0-9]{1,4}|an?|one) ?(\D+?) ?(?:ago|前)")
_UNIT_DAYS = {
    1 / 1440: ("s", "mi", "秒", "分"),
    1 / 24: ("h", "小时"),
    1: ("day", "天", "日"),
    7: ("w", "周", "星"),
    30.44: ("mo", "月"),
    365.25: ("y", "年"),
}
_RECENT_DAYS = {
    "today": 0,
    "just now": 0,
    "今天": 0,
    "刚刚": 0,
    "yesterday": 1,
    "昨天": 1,
    "前天": 2,
}
_MONTH_NAMES = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_YEAR = re.compile(r"(?<![0-9])(?:19|20)[0-9]{2}(?![0-9])")

Span = tuple[datetime.date, datetime.date]


def iso_date(value: object, zone: datetime.tzinfo | None = None) -> str | None:
    """A date, with its time if the zone is known. None for ages such as "2 days ago"."""
    if not isinstance(value, str) or len(value) > _MAX_CHARS:
        return None
    try:
        text = _format(_parse(value.strip()), zone)
    except (ValueError, OverflowError):
        return None
    return None if text.startswith(_PLACEHOLDERS) else text


def possible_days(value: object, zone: datetime.tzinfo | None, today: datetime.date) -> Span | None:
    """The first and last day on which a page with this date or age may have appeared."""
    if published := iso_date(value, zone):
        moment = datetime.datetime.fromisoformat(published)
        # A filter's days are those of this machine, and the page's own count too.
        days = moment.date(), (moment.astimezone() if moment.tzinfo else moment).date()
        return min(days), max(days)
    if not isinstance(value, str) or len(value) > _MAX_CHARS or value.startswith(_PLACEHOLDERS[:2]):
        return None
    text = value.strip().lower()
    return _days_of_age(text, today) or _days_of_month_or_year(text)


def _days_of_age(text: str, today: datetime.date) -> Span | None:
    """A vendor may round an age down, or to the nearest unit."""
    if text in _RECENT_DAYS:
        count, unit_days = _RECENT_DAYS[text], 1.0
    elif age := _AGE.fullmatch(re.sub("[个個ヶか]", "", text)):
        units = (days for days, names in _UNIT_DAYS.items() if age[2].startswith(names))
        count, unit_days = int(age[1]) if age[1].isdigit() else 1, next(units, 0)
    else:
        return None
    if not 0 < (oldest := math.ceil((count + 1) * unit_days)) < today.toordinal():
        return None
    newest = math.floor(max(0, count - 0.5) * unit_days)
    return today - datetime.timedelta(oldest), today - datetime.timedelta(newest)


def _days_of_month_or_year(text: str) -> Span | None:
    """Any other part may be the month, as in 03/04/2026."""
    if not (year := _YEAR.search(text)):
        return None
    rest = text.replace(year[0], " ")
    months = [n for n, name in enumerate(_MONTH_NAMES, 1) if re.search(rf"\b{name}", rest)] or [
        int(part) for part in re.findall("[0-9]+", rest)[:2] if 1 <= int(part) <= 12
    ]
    if not months and re.search("[0-9]", rest):
        return None
    first, last = min(months, default=1), max(months, default=12)
    _, last_day = calendar.monthrange(int(year[0]), last)
    return datetime.date(int(year[0]), first, 1), datetime.date(int(year[0]), last, last_day)


def _parse(text: str) -> datetime.date:
    """Raises `ValueError` unless the text names a day."""
    if _ISO_TIME.match(text):
        try:
            return datetime.datetime.fromisoformat(text.replace(" UTC", "Z"))
        except ValueError:
            return datetime.date.fromisoformat(text[:10])
    if match := _YEAR_FIRST.match(text) or _COMPACT.fullmatch(text):
        return datetime.date(*map(int, match.groups()))
    if _MAIL_TIME.match(text):
        import email.utils

        return email.utils.parsedate_to_datetime(text)
    if not (prose := _PROSE.search(text)):
        raise ValueError
    from dateutil.parser import parse

    # The parser fills gaps from a default, so two defaults show whether it had to.
    first, second = (
        parse(prose[0], default=datetime.datetime(year, month, month), ignoretz=True).date()
        for year, month in ((2000, 1), (2004, 3))
    )
    if first != second:
        raise ValueError
    return first


def _format(moment: datetime.date, zone: datetime.tzinfo | None) -> str:
    if not isinstance(moment, datetime.datetime):
        return moment.isoformat()
    if moment.tzinfo is None:
        if zone is None:
            return moment.date().isoformat()
        moment = moment.replace(tzinfo=zone)
    # Python reads an offset with seconds in it, which ISO 8601 cannot write.
    if (offset := moment.utcoffset()) and offset % datetime.timedelta(minutes=1):
        return moment.date().isoformat()
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")
