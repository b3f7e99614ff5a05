"""The manual's recipes for a company's search service."""

import re
import tomllib
from pathlib import Path

import pytest

from tests.support.company import SECRET

MANUAL = (Path(__file__).parents[2] / "docs/own-providers.md").read_text("utf-8")


@pytest.fixture
def examples():
    """The manual's code blocks in one language."""
    return lambda language: re.findall(rf"(?s)```{language}\n(.*?)```", MANUAL)


@pytest.fixture
def recipe(examples, monkeypatch):
    """A table of the manual, with only its server changed. Its key is in the environment."""

    def recipe(name, server, **changes):
        [text] = [block for block in examples("toml") if f"[providers.{name}]" in block]
        assert len(text.splitlines()) <= 12
        monkeypatch.setenv(f"{name.upper().replace('-', '_')}_API_KEY", SECRET)
        table = tomllib.loads(re.sub(r'https?://[^/"]+', server, text))["providers"][name]
        return {name: table | changes}

    return recipe
