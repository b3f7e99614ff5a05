"""The OpenAPI document of the native API, for the providers that this gateway has set up.

What the request's schema allows is accepted, except for a rule that no schema can state: dates
must be in order. Some other spellings of a domain, country or language are understood as well.
"""

from collections.abc import Collection, Mapping
from importlib.metadata import version
from typing import Any

import iso3166
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from searchpool import models
from searchpool.config.schema import DIRECT_READER
from searchpool.errors import Reason
from searchpool.models import ALL_PROVIDERS, MAX_DOMAINS, MAX_URLS, Attempt, Model, Request
from searchpool.providers.base import AnyProvider, Reader

_SCHEMAS = "#/components/schemas/"
_LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_DOMAIN = rf"(https?://)?(\*?\.|({_LABEL}\.){{1,4}})[A-Za-z]{{2,24}}\.?(/[A-Za-z0-9/._-]{{0,200}})?"
_LANGUAGE = "^[A-Za-z]{2,3}([-_][A-Za-z]{4})?([-_]([A-Za-z]{2}|[0-9]{3}))?$"
_VISIBLE = r"[^\x00-\x20\x7f-\xa0\xad\u1680\u2000-\u200f\u2028-\u202f\u205f-\u206f\u3000\ufeff]"
_ERRORS = {
    400: "The request is wrong, or every provider tried said so.",
    401: "A token is required, and none that is known was given.",
    403: "The request came from a web page, or under an unknown host name.",
    413: "The body is larger than 1 MiB.",
    429: "No key is free, or the token has reached a cap. `Retry-After` says for how long.",
    502: "Attempts were made and all failed.",
    503: "No key is set up, or the gateway is overloaded or closing.",
}


class ErrorDetails(Model):
    code: str
    reason: Reason
    message: str
    retry_after_ms: int | None = None
    attempts: tuple[Attempt, ...]


class Error(Model):
    error: ErrorDetails


class _WithoutNulls(GenerateJsonSchema):
    """Describes no nulls, since a reply leaves out the fields that have no value."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        described = super().default_schema(schema)
        return {name: value for name, value in described.items() if value is not None}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def document(
    providers: Mapping[str, type[AnyProvider]], *, direct: bool, tokens_required: bool
) -> dict[str, Any]:
    readers = [name for name, each in providers.items() if issubclass(each, Reader)]
    readers += [DIRECT_READER] if direct else []
    schemas = {"SearchRequest": _search_schema(providers), "FetchRequest": _fetch_schema(readers)}
    for model in models.SearchResult, models.FetchResult, Error:
        schemas[model.__name__] = schema = _schema_of(model)
        schemas |= schema.pop("$defs")
    return {
        "openapi": "3.1.0",
        "info": {"title": "searchpool", "version": version("searchpool")},
        "paths": {
            "/v1/search": _operation("Search", "Search the web", "What was found."),
            "/v1/fetch": _operation("Fetch", "Read pages", "The pages, and those that failed."),
        },
        "security": [{"bearer": []}, {"apiKey": []}] if tokens_required else [],
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "apiKey": {"type": "apiKey", "in": "header", "name": "x-api-key"},
            },
        },
    }


def _operation(name: str, summary: str, success: str) -> dict[str, Any]:
    errors = {str(n): {"description": why, "content": _json("Error")} for n, why in _ERRORS.items()}
    post = {
        "operationId": name.lower(),
        "summary": summary,
        "requestBody": {"required": True, "content": _json(f"{name}Request")},
        "responses": {"200": {"description": success, "content": _json(f"{name}Result")}, **errors},
    }
    return {"post": post}


def _fetch_schema(readers: Collection[str]) -> dict[str, Any]:
    schema = _request_schema(models.FetchRequest, {"provider": {"enum": [*readers, ALL_PROVIDERS]}})
    schema["properties"]["urls"] = _one_or_many({"type": "string"}, minItems=1, maxItems=MAX_URLS)
    return schema


def _search_schema(providers: Mapping[str, type[AnyProvider]]) -> dict[str, Any]:
    options = {name: _options_schema(providers[name]) for name in providers}
    domains = _one_or_many({"type": "string", "pattern": f"^(-?{_DOMAIN})?$"}, maxItems=MAX_DOMAINS)
    values: dict[str, dict[str, Any]] = {
        "max_results": {"type": "number"},
        "provider": {"enum": [*providers, ALL_PROVIDERS]},
        "include_domains": domains,
        "exclude_domains": domains,
        "country": {"enum": sorted(iso3166.countries_by_alpha2)},
        "language": {"type": "string", "pattern": _LANGUAGE},
        "provider_options": {
            "type": "object",
            "properties": options,
            "additionalProperties": False,
        },
    }
    schema = _request_schema(models.SearchRequest, values)
    schema["properties"]["query"]["pattern"] = _VISIBLE
    return schema


def _request_schema(model: type[Request], values: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The model's schema. `values` replaces it for the fields that the pool checks further."""
    schema = _schema_of(model)
    fields = schema["properties"]
    for name, field in fields.items():
        if name != model.subject:
            notes = {note: field.pop(note) for note in ("description", "default") if note in field}
            fields[name] = notes | {"anyOf": [values.get(name, field), {"enum": [None, ""]}]}
    fields["api_key"] = {"description": "A token, if it is not in a header."}
    return schema


def _options_schema(provider: type[AnyProvider]) -> dict[str, Any]:
    schema = provider.options_type.model_json_schema()
    domain = {"type": "string", "pattern": f"^{_DOMAIN}$"}
    for name, field in schema["properties"].items():
        for choice in field.get("anyOf", [field]):
            if name in ("include_domains", "exclude_domains") and choice.get("type") == "array":
                del choice["type"], choice["items"]
                choice |= _one_or_many(domain)
            elif name.endswith("_domains") and choice.get("type") == "array":
                choice["items"] = domain
    return schema


def _one_or_many(item: dict[str, Any], **limits: int) -> dict[str, Any]:
    return {"anyOf": [{"type": "array", "items": item, **limits}, item]}


def _schema_of(model: type[Model]) -> dict[str, Any]:
    return model.model_json_schema(
        ref_template=_SCHEMAS + "{model}", schema_generator=_WithoutNulls
    )


def _json(name: str) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": _SCHEMAS + name}}}
