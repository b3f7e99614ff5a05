"""Vendors' publication dates: in ISO 8601 where they are exact, and otherwise as a span."""

import calendar
import datetime
import math
import re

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
        moment = _parse(value.strip())
    except (ValueError, OverflowError):
        return None
    if moment is None:
        return None
    text = _format(moment, zone)
    return None if text.startswith(_PLACEHOLDERS) else text


def possible_days(value: object, published: str | None, today: datetime.date) -> Span | None:
    """The first and last day on which a page may have appeared. `published` is its `iso_date`."""
    if published:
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


def _parse(text: str) -> datetime.date | None:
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
    if match := _PROSE.search(text):
        return _parse_prose(match[0])
    return None


def _parse_prose(text: str) -> datetime.date | None:
    from dateutil.parser import parse

    # The parser fills gaps from a default, so two defaults show whether it had to.
    first, second = (
        parse(text, default=datetime.datetime(year, month, month), ignoretz=True).date()
        for year, month in ((2000, 1), (2004, 3))
    )
    return first if first == second else None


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
