"""The manual and the dashboard's forms say what the providers really take."""

import re
from pathlib import Path

import pytest

from searchpool.providers import BUILT_IN
from searchpool.providers.settings import Settings

MANUAL = (Path(__file__).parents[2] / "docs" / "providers.md").read_text("utf-8")
SECTIONS = dict(part.split("\n", 1) for part in MANUAL.split("\n## ")[1:])

every_provider = pytest.mark.parametrize("provider", BUILT_IN.values(), ids=BUILT_IN)


@every_provider
def test_a_section_lists_exactly_the_providers_own_settings_with_their_defaults(provider):
    rows = dict(
        re.findall(r"^\| `(\w+)` \| (`[^`]*`|) ?\|", SECTIONS[provider.title], re.MULTILINE)
    )
    own = {
        name: "" if field.default in (None, ()) else f"`{str(field.default).lower()}`"
        for name, field in provider.settings_type.model_fields.items()
        if name not in Settings.model_fields
    }
    assert rows == own


@every_provider
def test_a_section_names_the_table_and_every_variable(provider):
    variables = (
        provider.key_variable,
        provider.endpoint_variable,
        *provider.setting_variables.values(),
    )
    for name in filter(None, (f"[providers.{provider.name}]", *variables)):
        assert f"`{name}`" in SECTIONS[provider.title]


@every_provider
def test_every_setting_is_described(provider):
    fields = provider.settings_type.model_json_schema()["properties"]
    assert [name for name, field in fields.items() if not field.get("description")] == []
    assert issubclass(provider.settings_type, provider.options_type)
