"""Providers that settings alone describe: an HTTP API that answers in JSON, or a remote MCP tool.

The request is a template whose values hold placeholders, and the reply is read by JMESPath.
"""

import html
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import urljoin

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import AfterValidator, Field, JsonValue, field_validator, model_validator

from searchpool.errors import did_you_mean
from searchpool.models import MAX_DOMAINS
from searchpool.providers import api, base
from searchpool.providers.replies import ToolReply, as_list, as_text, excerpt, unreadable
from searchpool.providers.settings import Table, is_address, setting

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_NAMES = (
    *("query", "max_results", "key", "language", "country", "time_range"),
    *("start_date", "end_date", "include_domains", "exclude_domains"),
)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HIGHLIGHT = re.compile(r"</?(?:em|mark|b|strong|span)(?: [^<>]{0,200})?>")
_ENTITY = re.compile(r"&(?:\w{2,8}|#\w{1,7});")
_PATHS_SHOWN = 40
_PROTOCOL = "2025-06-18"
_SESSION_ID = "mcp-session-id"


def _check_path(path: str) -> str:
    try:
        jmespath.compile(path)
    except (JMESPathError, RecursionError):
        raise ValueError(api.Message("path_form")) from None
    return path


Path = Annotated[str, Field(max_length=1000), AfterValidator(_check_path)]


class Fields(Table):
    """Where each field of a source is, within one result."""

    url: Path = "url"
    title: Path = "title"
    snippet: Path = "snippet"
    published_at: Path | None = None
    score: Path | None = None
    content: Path | None = None


class OwnSettings(api.Settings):
    base_url: str = Field(description="The address of the provider's API.")
    headers: dict[str, str] = setting({}, "Only {key} is filled in.", repr=False)
    params: dict[str, JsonValue] = setting({}, "The query string.", repr=False)
    request: dict[str, JsonValue] = setting({}, "What is sent.", repr=False)
    results: Path = setting("results", "The JMESPath of the list of results.")
    fields: Fields = setting(Fields(), "The JMESPath of each field in a result.")
    currency: str = setting("USD", "Of price_per_credit.", pattern="^[A-Z]{3}$")

    @field_validator("base_url")
    @classmethod
    def _check_url(cls, url: str) -> str:  # type: ignore[override]
        """A last slash stays, since many servers redirect without it."""
        if not is_address(url):
            raise ValueError(api.Message("address_form"))
        if re.search("[?{]", url):
            raise ValueError(api.Message("address_has_template"))
        return url

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            is_plain = _HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()
            if not is_plain or {*_placeholders(value)} - {"key"}:
                raise ValueError(api.Message("header_form", key="{key}"))
        return headers

    @field_validator("params", "request")
    @classmethod
    def _check_placeholders(cls, template: dict[str, Any]) -> dict[str, Any]:
        for name in _placeholders(template):
            if name not in _NAMES:
                raise ValueError(
                    api.Message("unknown_placeholder", hint=did_you_mean(name, _NAMES))
                )
        return template

    @model_validator(mode="after")
    def _has_a_place_for_all(self) -> Self:
        if "query" not in self.placeholders:
            raise ValueError(api.Message("no_place_for_query", query="{query}"))
        has_secrets = any(entry.api_key or entry.api_key_env for entry in self.keys or ())
        if has_secrets and "key" not in self.placeholders:
            raise ValueError(api.Message("no_place_for_key", key="{key}"))
        return self

    @property
    def placeholders(self) -> set[str]:
        return set(_placeholders([self.headers, self.params, self.request]))

    def route(self) -> str:
        parts = {"kind", "method", "tool", "headers", "params", "request"}
        return self.model_dump_json(include=parts)

    def written_secrets(self) -> Iterator[tuple[str, str]]:
        for part in "headers", "params", "request":
            for name, value in getattr(self, part).items():
                is_secret = re.search("(?i)auth(?!or\\b)|key\\b|token|secret|passw|cookie", name)
                if is_secret and isinstance(value, str) and not _PLACEHOLDER.search(value):
                    yield f"{part}.{name}", value.rpartition(" ")[2]


class JsonSettings(OwnSettings):
    method: Literal["POST", "GET"] = setting(
        "POST", "With GET, request is sent as the query string."
    )


class McpSettings(OwnSettings):
    tool: str = Field(min_length=1, description="The name of the MCP server's search tool.")


SettingsT = TypeVar("SettingsT", bound=OwnSettings)


class _Own(api.JsonApi[SettingsT]):
    key_variable = "API_KEY"
    errors = api.Errors(
        code="",
        text=("error.message", "error.reason", "error.info", "error", "message", "detail"),
        bad_key=(401, 403),
    )

    def __init__(self, settings: SettingsT) -> None:
        super().__init__(settings)
        self.currency = settings.currency

    @classmethod
    def takes_key(cls, table: object) -> bool:
        return "{key}" in str(table)

    @cached_property
    def capabilities(self) -> api.Capabilities:
        used = self.settings.placeholders
        return api.Capabilities(
            include_domains=MAX_DOMAINS * ("include_domains" in used),
            exclude_domains=MAX_DOMAINS * ("exclude_domains" in used),
            time_ranges=api.EVERY_RANGE if "time_range" in used else frozenset(),
            start_date="start_date" in used,
            end_date="end_date" in used,
            country="country" in used,
            language="language" in used,
            content=self.settings.fields.content is not None,
        )

    def search_fields(self, query: api.Query) -> dict[str, Any]:
        """The placeholders' values."""
        filters = {name: getattr(query, name) for name in _NAMES[3:]}
        return {"query": query.text, "max_results": query.count, **filters}

    def _filled(self, query: api.Query, credential: api.Credential) -> list[Any]:
        """The headers, the query string's fields and the request."""
        values = api.given(self.search_fields(query) | {"key": credential.secret})
        parts = self.settings.headers, self.settings.params, self.settings.request
        return [_fill(part, values) for part in parts]

    def classify(self, reply: api.Reply, refusal: api.Refusal) -> None:
        refusal.own = self.key_variable is not None

    def data(self, reply: api.HttpReply) -> Any:
        """The JSON that the paths are applied to. Raises `AttemptError` if the call failed."""
        self.raise_for_error(api.Reply(reply))
        if (data := reply.json()) is None:
            raise unreadable(reply)
        return data

    def read_search(self, reply: api.HttpReply, query: api.Query) -> api.ProviderResults:
        data, fields = self.data(reply), self.settings.fields
        if not isinstance(results := _at(self.settings.results, data), list):
            raise _unmatched("results", data, said=api.Reply(reply, data).text(*self.errors.text))
        hits = [
            api.Hit(
                self._absolute(_at(fields.url, result)),
                _as_plain_text(_at(fields.title, result)),
                _as_plain_text(_at(fields.snippet, result)),
                _at(fields.published_at, result),
                _at(fields.score, result),
                _at(fields.content, result) if query.content else None,
            )
            for result in as_list(results)
        ]
        if hits and not any("://" in as_text(hit.url) for hit in hits):
            raise _unmatched("fields.url", results[0])
        return api.ProviderResults(hits)

    def describe(self, reply: api.HttpReply) -> str | None:
        if not (results := as_list(_at(self.settings.results, data := self.data(reply)))):
            return api.Message("test_found_nothing", shape=_shape(data))
        unmatched = [
            api.Message("unmatched", setting=f"fields.{name}")
            for name, path in self.settings.fields
            if path and all(isinstance(_at(path, result), dict | None) for result in results)
        ]
        shape = api.Message("result_shape", shape=_shape(results[0]))
        return api.Message("sentences", items=(*unmatched, shape))

    def _absolute(self, url: object) -> object:
        if not (isinstance(url, str) and url.startswith("/")):
            return url
        scheme, _, rest = self.base_url.partition("://")
        return urljoin(f"{scheme}://{rest.partition('/')[0].rpartition('@')[2]}", url)


class JsonProvider(_Own[JsonSettings]):
    def search_request(self, query: api.Query, credential: api.Credential) -> api.HttpRequest:
        headers, params, request = self._filled(query, credential)
        if self.settings.method == "GET":
            return api.HttpRequest("GET", self.base_url, headers, _query_string(params | request))
        return api.HttpRequest("POST", self.base_url, headers, _query_string(params), request)


class McpProvider(_Own[McpSettings]):
    def search_request(self, query: api.Query, credential: api.Credential) -> api.HttpRequest:
        headers, params, arguments = self._filled(query, credential)
        call = api.tool_request(self.base_url, self.settings.tool, arguments)
        headers, params = {**call.headers, **headers}, _query_string(params)
        return replace(call, headers=headers, params=params, exchange=_in_session)

    def data(self, reply: api.HttpReply) -> Any:
        self.raise_for_error(api.Reply(reply))
        if (answer := ToolReply(reply)).failed:
            raise answer.refusal().as_error(reply)
        data = answer.data
        if answer.at("result.structuredContent") is None and len(answer.texts) > 1:
            data = [*map(base.parse_json, answer.texts)]  # One text for each result.
        # Some servers encode their JSON twice.
        if (data := base.parse_json(data) if isinstance(data, str) else data) is None:
            raise unreadable(reply)
        return data


async def _in_session(
    send: base.Send, call: api.HttpRequest, session: base.Session
) -> api.HttpReply:
    """Make the call in the key's session. That is opened first, and again if it has ended."""
    for is_last in False, True:
        async with session.opening:
            if is_new := session.headers is None:
                opened = await _open_session(send, call)
                if isinstance(opened, api.HttpReply):
                    return opened
                session.headers = opened
            headers = session.headers or {}
        reply = await send(replace(call, headers={**call.headers, **headers}))
        if is_new or is_last or not (_SESSION_ID in headers and reply.status in (400, 404)):
            break
        if session.headers is headers:
            session.headers = None
    return reply


async def _open_session(send: base.Send, call: api.HttpRequest) -> dict[str, str] | api.HttpReply:
    """The headers of the new session, or else the server's refusal."""
    client = {"name": "searchpool", "version": "1"}
    hello = {"protocolVersion": _PROTOCOL, "capabilities": {}, "clientInfo": client}
    message = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}
    reply = await send(replace(call, json=message, on_sent=None))
    if (answer := ToolReply(reply)).failed:
        return reply
    headers = {"mcp-protocol-version": answer.text("result.protocolVersion") or _PROTOCOL}
    headers |= {_SESSION_ID: reply.headers[_SESSION_ID]} if _SESSION_ID in reply.headers else {}
    ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    await send(replace(call, json=ready, headers={**call.headers, **headers}, on_sent=None))
    return headers


def _placeholders(template: object) -> Iterator[str]:
    if isinstance(template, str):
        yield from _PLACEHOLDER.findall(template)
    elif isinstance(template, dict | list):
        for part in template.values() if isinstance(template, dict) else template:
            yield from _placeholders(part)


def _fill(template: object, values: Mapping[str, Any]) -> Any:
    """A placeholder that stands alone keeps its type. A text with one that is unset is left out."""
    if isinstance(template, dict):
        return {n: new for n, old in template.items() if (new := _fill(old, values)) is not None}
    if isinstance(template, list):
        return [new for old in template if (new := _fill(old, values)) is not None]
    if not isinstance(template, str):
        return template
    if alone := _PLACEHOLDER.fullmatch(template):
        return values.get(alone[1])
    if not values.keys() >= set(_placeholders(template)):
        return None
    return _PLACEHOLDER.sub(lambda found: _as_parameter(values[found[1]]), template)


def _as_parameter(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_parameter, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _query_string(fields: Mapping[str, Any], prefix: str = "") -> list[tuple[str, str]]:
    """A list repeats its name, and a table gives names such as `page[size]`."""
    pairs = []
    for own_name, value in fields.items():
        name = f"{prefix}[{own_name}]" if prefix else own_name
        if isinstance(value, dict):
            pairs += _query_string(value, name)
        else:
            items = value if isinstance(value, list) else [value]
            pairs += [(name, _as_parameter(item)) for item in items]
    return pairs


def _at(path: str | None, data: object) -> Any:
    """None if there is nothing, also where a function of the path meets a value of a wrong type."""
    try:
        return jmespath.search(path, data) if path else None
    except (JMESPathError, TypeError, RecursionError):
        return None


def _as_plain_text(value: object) -> str:
    """Search engines mark the matching words with HTML, and may give a snippet in parts."""
    text = " … ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), _HIGHLIGHT.sub("", text))


def _unmatched(setting: str, data: object, said: str = "") -> api.AttemptError:
    code = "reply_shape" if setting == "results" else "result_shape"
    items = (
        api.Message("unmatched", setting=setting),
        api.Message(code, shape=_shape(data)),
        excerpt(said),
    )
    cause = api.Message("sentences", items=tuple(filter(None, items)))
    return api.AttemptError(api.AttemptCode.ERROR, cause, billed=True)


def _shape(data: object) -> str:
    """The path of each value, ready to be copied. The values are left out, as they are private."""

    def paths(value: object, path: str, depth: int) -> Iterator[str]:
        if depth and isinstance(value, dict) and value:
            for name, item in list(value.items())[:_PATHS_SHOWN]:
                step = name if name.isascii() and name.isidentifier() else f'"{name}"'
                yield from paths(item, f"{path}.{step}".removeprefix("."), depth - 1)
        elif depth and isinstance(value, list):
            yield from paths(value[0] if value else None, f"{path}[]", depth - 1)
        else:
            yield path or "@"

    return excerpt(", ".join(list(paths(data, "", depth=8))[:_PATHS_SHOWN]), 1200)
