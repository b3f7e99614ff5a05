"""The manual holds together: links lead somewhere, and tables and translations are current."""

import re
import tomllib

import pytest

from searchpool import Config
from searchpool.providers import BUILT_IN
from searchpool.providers.settings import Options, Settings
from tests.manual.tables import DOCS, GENERATED, TABLES, regenerated

ROOT = DOCS.parent
MANUAL = sorted(DOCS.glob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]
TRANSLATED = [page for page in PAGES if page.name.endswith(".zh-CN.md")]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def blocks(page, language=r"\w+"):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def links(page):
    """Each link within the repository, as its file and its anchor."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """Those that GitHub makes of the headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES)
def test_every_link_leads_somewhere(page):
    broken = [
        (file.name, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert set(MANUAL) <= {file for file, _ in links(ROOT / "README.md")}


def test_the_generated_tables_are_current():
    stale = [page.name for page in MANUAL if regenerated(page) != page.read_text("utf-8")]
    assert stale == [], "Run: python -m tests.manual.tables"
    used = [name for page in MANUAL for name in GENERATED.findall(page.read_text("utf-8"))]
    assert sorted(used) == sorted(TABLES)


def test_every_example_of_settings_is_valid():
    examples = [tomllib.loads(text) for page in MANUAL for text in blocks(page, "toml")]
    settings = [example for example in examples if "project" not in example]
    assert len(settings) > 5
    for example in settings:
        assert Config(**example).model_fields_set


def outline(page):
    """What a translation leaves as it is: the layout, code, figures and links."""
    text = prose(page)
    return {
        "layout": re.findall(r"(?m)^(#+|-|\|)", text),
        "code": [re.sub(r" +#.*", "", block) for block in blocks(page)],
        "names": sorted(re.findall(r"`(.+?)`", text)),
        "figures": set(re.findall(r"\d[\d,.]*\d", text)),
        "links": {(file.name.replace(".zh-CN", ""), anchor) for file, anchor in links(page)},
    }


@each(TRANSLATED)
def test_a_chinese_page_matches_the_english(page):
    assert outline(page) == outline(page.with_name(page.name.replace(".zh-CN", "")))


@pytest.mark.parametrize("provider", BUILT_IN.values(), ids=BUILT_IN)
def test_every_setting_is_described_and_its_variable_named(provider):
    fields = provider.settings_type.model_json_schema()["properties"]
    assert [name for name, field in fields.items() if not field.get("description")] == []
    for name in filter(None, (provider.endpoint_variable, *provider.setting_variables.values())):
        assert f"`{name}`" in prose(DOCS / "configuration.md")


@pytest.mark.parametrize("provider", BUILT_IN.values(), ids=BUILT_IN)
def test_a_request_may_override_every_option_but_those_named(provider):
    own = provider.settings_type.model_fields.keys()
    named = {"mcp_url", "edition", "product"} & own
    fixed = own - provider.options_type.model_fields.keys()
    assert fixed == named | (Settings.model_fields.keys() - Options.model_fields.keys())
