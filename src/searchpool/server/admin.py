"""The admin API: keys, tokens, status and history. It is private, and may change.

It takes only GET and POST at fixed paths, so that a host can relay it. Secrets go in and never
come out. A refusal is the usual error, with `problems` by field where fields are at fault.
A reply's `messages` gives the code and values of each sentence in it, for the page to translate.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from datetime import UTC, date, datetime
from functools import partial
from typing import Any

from pydantic import ConfigDict, Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from searchpool.config.edit import Draft
from searchpool.config.keys import (
    add_key,
    clear_secret,
    find_key,
    label_apart,
    remove_key,
    update_key,
)
from searchpool.config.live import LiveConfig
from searchpool.config.problems import SettingsError, StaleRevisionError, UnknownKeyError
from searchpool.config.snapshot import Snapshot
from searchpool.errors import ConfigError, InvalidRequestError, SearchError
from searchpool.messages import Message, message_of, to_data
from searchpool.models import HOURS_KEPT, Attempt, FetchRequest, Model, PoolStatus, SearchRequest
from searchpool.pool.activity import OUTCOMES, Filter
from searchpool.providers.settings import Table
from searchpool.query.request import parse_request, understand
from searchpool.server import settings
from searchpool.server.service import Call, Service, json_reply, read_json, unless_hung_up
from searchpool.server.settings import Description, Edit, read_as, save

_MOST_DIGITS = 12

Handler = Callable[[Request], Awaitable[dict[str, Any]]]
_STATUSES: dict[type[SearchError], int] = {StaleRevisionError: 409, UnknownKeyError: 404}


async def status(request: Request) -> dict[str, Any]:
    engine = Service.of(request).engine
    pool = await engine.status()
    engine.refresh_stale_usage()
    return _described(request, pool)


async def refresh_usage(request: Request) -> dict[str, Any]:
    return _described(request, await Service.of(request).engine.refresh_usage())


async def requests(request: Request) -> dict[str, Any]:
    """`since` and `until` are in epoch seconds."""
    asked = request.query_params
    numbers = {name: asked[name] for name in ("since", "until", "limit") if name in asked}
    for name, text in numbers.items():
        if not (text.isdecimal() and len(text) <= _MOST_DIGITS):
            raise InvalidRequestError(f"{name}: Give a whole number.")
    if asked.get("outcome") not in (None, *OUTCOMES):
        raise InvalidRequestError(f"outcome: Use one of: {', '.join(OUTCOMES)}.")
    limit = int(numbers.pop("limit")) if "limit" in numbers else None
    times = {name: int(text) for name, text in numbers.items()}
    wanted = Filter(asked.get("client"), asked.get("provider"), asked.get("outcome"), **times)
    return await Service.of(request).engine.requests(wanted, limit)


async def history(request: Request) -> dict[str, Any]:
    hours = request.query_params.get("hours", str(HOURS_KEPT))
    if hours not in map(str, range(1, HOURS_KEPT + 1)):
        raise InvalidRequestError(f"hours: Give a whole number from 1 to {HOURS_KEPT}.")
    return await Service.of(request).engine.history(int(hours))


async def spending(request: Request) -> dict[str, Any]:
    """With `daily`, the rows of each day of that month too, as far as days are kept."""
    engine, asked = Service.of(request).engine, request.query_params
    by, kept = asked.get("by", "provider"), engine.days()
    report = await engine.spending(by, asked.get("month"), asked.get("day"))
    month = report.get("month") or report["day"][:7]
    days = [day for day in kept if day.startswith(month) and "daily" in asked]
    daily = await asyncio.gather(*(engine.spending(by, None, day) for day in days))
    return report | {"months": engine.months(), "days": kept, "daily": daily}


def _described(request: Request, pool: PoolStatus) -> dict[str, Any]:
    service = Service.of(request)
    return pool.to_dict() | {
        "now": datetime.fromtimestamp(service.engine.now(), UTC),
        "messages": pool.messages,
        "outlook": pool.outlook,
        "breakers": pool.breakers,
        "caveat": pool.caveat and pool.caveat.code,
        "reason": pool.reason,
        "cache_only": service.engine.cache_only,
        "simulated": service.launch.simulated,
    }


async def connected_agents(request: Request) -> dict[str, object]:
    try:
        return {"connected": await asyncio.to_thread(check_agents, Service.of(request).engine.live)}
    except ConfigError as error:  # An agent's damaged file must not blank the overview.
        return {"connected": {}, "problem": message_of(error)}


def check_agents(live: LiveConfig) -> dict[str, list[Any]]:
    """What `doctor` finds wrong with each connected agent."""
    from searchpool.hosts import Context, checks  # A search does not wait for this import.

    context, hosts = Context(live.home, live.environ), checks.connected_hosts(live.home)
    return {host.name: [*checks.check_host(host, context)] for host in hosts}


class _KeyValues(Edit):
    secret: str = Field(default="", repr=False)
    endpoint: str = Field(default="", repr=False)
    fields: dict[str, Any] = Field(default_factory=dict)


class _Addition(_KeyValues):
    provider: str
    new_account: bool = False


class _OneKey(Edit):
    id: str
    key_revision: str | None = None
    """If given, nothing is saved if another key has taken the id since."""

    def checked_id(self, draft: Draft) -> str:
        return find_key(draft, self.id, self.key_revision).id


class _Update(_KeyValues, _OneKey):
    pass


class _OneOrAll(Table):
    id: str | None = None
    """None stands for every key."""


async def add_keys(request: Request) -> Description:
    body = await read_as(_Addition, request)
    address_path = f"providers.{body.provider}.base_url"

    def step(draft: Draft) -> Description:
        skipped: list[str] = []
        ids = add_key(
            draft,
            body.provider,
            secret=body.secret,
            endpoint=body.endpoint,
            base_url=body.changes.get(address_path),
            fields=body.fields,
            on_skip=skipped.append,
        )
        if body.new_account:
            label_apart(draft, ids)
        return {"added": ids, "skipped": skipped}

    try:
        return await save(request, body, step)
    except SettingsError as error:
        if "base_url" in error.problems:
            raise SettingsError({address_path: error.problems["base_url"]}) from None
        raise


async def change_key(request: Request) -> Description:
    body = await read_as(_Update, request)

    def step(draft: Draft) -> None:
        key_id = body.checked_id(draft)
        update_key(draft, key_id, secret=body.secret, endpoint=body.endpoint, fields=body.fields)

    return await save(request, body, step)


async def clear_key(request: Request) -> Description:
    body = await read_as(_OneKey, request)
    return await save(request, body, lambda draft: clear_secret(draft, body.checked_id(draft)))


async def delete_key(request: Request) -> Description:
    body = await read_as(_OneKey, request)
    return await save(
        request, body, lambda draft: {"removed": remove_key(draft, body.checked_id(draft)).id}
    )


async def test_keys(request: Request) -> dict[str, list[Attempt]]:
    body, call = await read_as(_OneOrAll, request), Call(Service.of(request), request.scope)
    test = partial(call.service.engine.test_keys, body.id, call.caller)
    return {"attempts": await unless_hung_up(request.scope, test)}


async def reset_keys(request: Request) -> dict[str, list[str]]:
    body = await read_as(_OneOrAll, request)
    return {"reset": await Service.of(request).engine.reset_keys(body.id)}


class _Named(Table):
    name: str


class _Limited(_Named):
    """A token's name, and its `Limits`, which `Tokens` checks."""

    model_config = ConfigDict(extra="allow")


async def list_tokens(request: Request) -> dict[str, Any]:
    service = Service.of(request)
    editable = await asyncio.to_thread(service.tokens.editable)
    tokens = [
        token.described(*await service.engine.used_this_month(token.id))
        | {"editable": token.name in editable}
        for token in await asyncio.to_thread(service.tokens.all)
    ]
    return {"tokens": tokens, "required": service.access.tokens_required(request.scope)}


async def create_token(request: Request) -> dict[str, str]:
    """The only reply that holds the token."""
    body, tokens = await read_as(_Limited, request), Service.of(request).tokens
    return {"token": await asyncio.to_thread(tokens.create, **dict(body))}


async def edit_token(request: Request) -> dict[str, str]:
    body, tokens = await read_as(_Limited, request), Service.of(request).tokens
    await asyncio.to_thread(tokens.edit, **dict(body))
    return {"saved": body.name}


async def revoke_token(request: Request) -> dict[str, str]:
    body = await read_as(_Named, request)
    await asyncio.to_thread(Service.of(request).tokens.revoke, body.name)
    return {"revoked": body.name}


async def search(request: Request) -> dict[str, Any]:
    """The dashboard's trial search. If it fails, its `error` and attempts come with a 200."""
    service, fields = Service.of(request), await read_json(request)
    call, began = Call(service, request.scope), service.engine.now()
    trial: dict[str, Any]
    try:
        result = await unless_hung_up(request.scope, lambda: call.search(fields))
    except SearchError as error:
        trial, attempts = error.to_dict(), error.attempts
        trial["error"]["message"] = message_of(error)
    else:
        trial = {"result": result, "routed": _routing(call.snapshot, parse_request(fields))}
        attempts = result.attempts
    steps = sorted((_step(attempt, began) for attempt in attempts), key=lambda s: s["start_ms"])
    return trial | {"ms": round((service.engine.now() - began) * 1000), "attempts": steps}


async def fetch(request: Request) -> dict[str, Any]:
    """Read one page, for the dashboard. `before` is the text that it shows of the page so far."""
    from searchpool.query.excerpt import Excerpt

    call, fields = Call(Service.of(request), request.scope), await read_json(request)
    before = str(fields.pop("before", ""))
    try:
        result = await unless_hung_up(request.scope, lambda: call.fetch(fields))
    except SearchError as error:
        return {"problem": message_of(error)}
    if not result.pages:
        return {"problem": result.failed[0].cause}
    page = result.pages[0]
    if len(page.content) == page.total_chars:  # Only a page that was cut comes with its outline.
        outline = Excerpt(page, FetchRequest(urls=(page.url,), outline=True)).page.outline
        page = page.model_copy(update={"outline": outline})
    tokens = await asyncio.to_thread(_markdown_tokens, before + page.content)
    return {"page": page, "notices": result.messages, "tokens": tokens}


def _markdown_tokens(text: str) -> list[tuple[object, ...]]:
    """The dashboard builds its elements from these, since it accepts no HTML."""
    from markdown_it import MarkdownIt

    blocks = MarkdownIt("js-default", {"html": False, "maxNesting": 20}).parse(text)
    tokens = (token for block in blocks for token in block.children or [block])
    return [(token.type, token.tag, token.nesting, token.content, token.attrs) for token in tokens]


def _step(attempt: Attempt, began: float) -> dict[str, Any]:
    record = attempt.record
    start_ms = max(0, round((record.outcome.started_at - began) * 1000)) if record else 0
    timing = {"start_ms": start_ms, "hedge": bool(record and record.hedge)}
    return attempt.to_dict() | timing | ({"message": attempt.cause} if attempt.cause else {})


def _routing(snapshot: Snapshot, search: SearchRequest) -> dict[str, Any] | None:
    """The query's language and the providers that it put first, if it did."""
    if search.provider or snapshot.config.default_provider:
        return None
    language = understand(search, date.today()).language
    listed = snapshot.config.language_priority.get(language or "", ())
    first = [name for name in listed if name in snapshot.setups]
    return {"language": language, "providers": first} if first else None


_READING: dict[str, Handler] = {
    "status": status,
    "history": history,
    "spending": spending,
    "requests": requests,
    "agents": connected_agents,
    "catalog": settings.read_catalog,
    "settings": settings.read_settings,
    "tokens": list_tokens,
}
_ACTING: dict[str, Handler] = {
    "usage/refresh": refresh_usage,
    "search": search,
    "fetch": fetch,
    "settings": settings.change_settings,
    "keys/add": add_keys,
    "keys/update": change_key,
    "keys/clear": clear_key,
    "keys/remove": delete_key,
    "keys/test": test_keys,
    "keys/reset": reset_keys,
    "tokens/create": create_token,
    "tokens/edit": edit_token,
    "tokens/revoke": revoke_token,
}


def routes() -> list[Route]:
    return [
        Route(f"/admin/{path}", _endpoint(handler), methods=[method])
        for method, handlers in (("GET", _READING), ("POST", _ACTING))
        for path, handler in handlers.items()
    ]


def _endpoint(handler: Handler) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            status, content = 200, await handler(request)
        except (ConfigError, InvalidRequestError) as error:
            status, content = _STATUSES.get(type(error), 400), _refusal(error)
        if messages := {str(message): to_data(message) for message in _messages_in(content)}:
            content = content | {"messages": messages}
        return json_reply(content, status, {"Cache-Control": "no-store"})

    return endpoint


def _refusal(error: SearchError) -> dict[str, Any]:
    refusal = error.to_dict()
    refusal["error"]["message"] = message_of(error)
    if isinstance(error, SettingsError):
        refusal["error"]["problems"] = error.problems
    return refusal


def _messages_in(value: object) -> Iterator[Message]:
    if isinstance(value, Message):
        yield value
    elif isinstance(value, Model):
        yield from _messages_in(vars(value))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _messages_in(item)
