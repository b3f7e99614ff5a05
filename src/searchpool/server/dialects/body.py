"""What the vendors' request bodies have in common."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from searchpool.errors import SearchError
from searchpool.messages import message_of, rewritten
from searchpool.model import MAX_QUERY_CHARS, Model
from searchpool.query.request import parse_as


class Body(Model):
    """Fields have the vendor's names, so that errors do too. Unknown ones are ignored."""

    refused: ClassVar[tuple[str, ...]] = ()
    """The vendor's fields that the pool cannot honour, and without which an answer is wrong."""

    @classmethod
    def read(cls, fields: Mapping[str, Any]) -> Self:
        return parse_as(cls, fields)

    @model_validator(mode="before")
    @classmethod
    def _honour_or_refuse(cls, fields: object) -> object:
        if not isinstance(fields, dict):
            return fields
        if names := [name for name in cls.refused if fields.get(name)]:
            raise ValueError(
                f"This searchpool gateway cannot apply {' or '.join(names)}. Leave it out"
            )
        return {name: value for name, value in fields.items() if value not in (None, "")}


class CamelBody(Body):
    model_config = ConfigDict(alias_generator=to_camel)


Query = Annotated[str, Field(max_length=MAX_QUERY_CHARS)]


def in_their_names(error: SearchError, **names: str) -> str:
    """The error's message, with each of our fields named as the client wrote it."""
    return rewritten(message_of(error), lambda field: names.get(field, field), only=["field"])
