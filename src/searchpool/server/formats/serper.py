"""Serper's search, answered by whichever provider can. Its clients read pages with `jina`."""

import datetime
import re
from typing import Any, Literal

from pydantic import Field

from searchpool.errors import InvalidRequestError, SearchError
from searchpool.models import MAX_RESULTS, Source
from searchpool.query.dates import past
from searchpool.query.locale import country_code
from searchpool.server.formats.base import Body, Format, Query, in_their_names, present
from searchpool.server.service import Call

_RECENT = re.compile(r"(?:qdr:)?([hdwmy])([0-9]{0,4})")
_DAYS = {"cd_min": "start_date", "cd_max": "end_date"}
_TBS_HELP = (
    "tbs: This searchpool gateway filters by whole days, and cannot sort. Use qdr:d, qdr:w, qdr:m "
    "or qdr:y, with a count as in qdr:d3, or cdr:1,cd_min:5/1/2026,cd_max:5/31/2026."
)


def read_tbs(tbs: str) -> dict[str, Any]:
    """The request's fields for a period."""
    fields: dict[str, Any] = {}
    for part in filter(None, map(str.strip, tbs.split(","))):
        name, _, value = part.partition(":")
        if (recent := _RECENT.fullmatch(part)) and (
            period := past(int(recent[2] or 1), recent[1], datetime.date.today())
        ):
            fields |= period
        elif name in _DAYS:
            fields[_DAYS[name]] = value and _day(value)
        elif part not in ("cdr:1", "sbd:0", "qdr:a"):
            raise InvalidRequestError(_TBS_HELP)
    return fields


def read_location(location: str) -> tuple[str | None, list[str]]:
    """The country of a place such as `Austin, Texas, United States`, and a notice if it is more."""
    if not location:
        return None, []
    town, _, last = location.rpartition(",")
    # After a town, two letters are as likely a state: CA is California or Canada.
    if not (country := country_code(last)) or (town and last.strip().upper() == country != "US"):
        raise InvalidRequestError(
            "location: This searchpool gateway can favour only a country. End it with the "
            "country's English name, or put the place in the query."
        )
    return country, [f"Of location, only the country {country} was used."] if town else []


def _day(text: str) -> datetime.date:
    try:
        return datetime.datetime.strptime(text, "%m/%d/%Y").date()
    except ValueError:
        raise InvalidRequestError(_TBS_HELP) from None


def _error(error: SearchError) -> object:
    message = in_their_names(error, query="q", country="gl", language="hl")
    return {"message": message, "statusCode": error.http_status}


FORMAT = Format(_error)


class _Search(Body):
    q: Query
    type: Literal["search"] = "search"
    gl: str | None = None
    hl: str | None = None
    location: str = ""
    tbs: str = ""
    num: int = Field(default=10, ge=1)
    page: int = Field(default=1, ge=1)


@FORMAT.route("/serper/search", "POST")
async def _search(call: Call) -> dict[str, Any]:
    asked = _Search.read(call.fields)
    country, notices = read_location(asked.location)
    fields = {"query": asked.q, "country": country or asked.gl, "language": asked.hl}
    fields |= read_tbs(asked.tbs)
    first, last = asked.num * (asked.page - 1), asked.num * asked.page
    echo = asked.model_dump(exclude_unset=True)
    reply: dict[str, Any] = {"searchParameters": echo, "organic": []}
    if last > MAX_RESULTS:
        notices.append(f"This searchpool gateway gives the first {MAX_RESULTS} results at most.")
    if first < MAX_RESULTS:
        result = await call.search({**fields, "max_results": last, "include_answer": False})
        organic = [_result(source, n) for n, source in enumerate(result.sources[first:], 1)]
        reply |= {"organic": organic, "provider": result.provider}
        notices += result.notices
    return reply | present(notices=notices)


def _result(source: Source, position: int) -> dict[str, Any]:
    return {
        "title": source.title or "",
        "link": source.url,
        "snippet": source.snippet or "",
        "position": position,
        # Clients join `date` to other text, so it is never null.
        **present(date=(source.published_at or "")[:10]),
    }
