"""Reading a result of a trial search."""

import pytest
from playwright.sync_api import expect

from tests.dashboard import steps
from tests.dashboard.steps import press, section
from tests.simulators import Page, WebPage

URL = "https://example.org/guide/tides"
GUIDE = """# Tides

Read **this** first.

## Table

| Port | High |
|---|--:|
| Dover | 6.7 |

## Code

```python
print("<b>high</b>")
```
"""
HOSTILE = """# Trap

<img src="https://evil.example/a" onerror="alert(1)"><script>alert(2)</script>

<iframe src="/"></iframe><style>* { display: none }</style>

![Tracker](https://evil.example/pixel.png) ![](/dashboard/icon.svg) ![x](data:image/png;base64,AA==)

[run](javascript:alert(3)) [mail](mailto:a@example.org) [data](data:image/png;base64,AA==)
[near](../next "\\" onclick=alert(4)") <https://example.org/far>

```"><script>alert(5)</script>
code
```
"""


@pytest.fixture
def read(start, page, sim):
    """Opens a result that has this page, and returns the dialog."""

    def read(web_page):
        sim.exa.pages, sim.web[URL] = [Page(URL, "Tides", "At six.")], web_page
        start(exa=[sim.exa.add_key()])
        steps.search(page, "tides")
        section(page, "Results").get_by_role("button", name="Read").press("Enter")
        return page.get_by_role("dialog")

    return read


def test_a_page_is_rendered_with_its_outline_and_read_by_section(read, page):
    reader = read(WebPage(GUIDE))
    article, outline = reader.locator("article"), reader.get_by_role("navigation", name="Outline")
    expect(article.get_by_role("heading")).to_have_text(["Tides", "Table", "Code"])
    expect(article.get_by_role("cell")).to_have_text(["Dover", "6.7"])
    expect(article.locator("strong")).to_have_text("this")
    expect(article.locator("pre")).to_have_text('print("<b>high</b>")')
    expect(outline.get_by_role("button")).to_have_text(["Whole page", "Table", "Code"])
    assert reader.bounding_box()["height"] > 0.9 * page.viewport_size["height"]

    outline.get_by_role("button", name="Code").press("Enter")
    expect(article.get_by_role("heading")).to_have_text(["Code"])
    expect(outline.get_by_role("button", name="Code")).to_be_focused()
    press(outline, "Whole page")
    press(reader, "Markdown")
    expect(reader.locator(".source")).to_contain_text("| Dover | 6.7 |")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Read")).to_be_focused()


def test_a_page_can_run_nothing_and_load_nothing(read, page):
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    article = read(WebPage(HOSTILE)).locator("article")
    expect(article).to_contain_text("<script>alert(2)</script>")
    expect(article).to_contain_text("[Image: Tracker] [Image]")

    elements = article.locator("*").evaluate_all(
        "(all) => all.map((each) => [each.localName, ...each.getAttributeNames()])"
    )
    assert {tag for tag, *_ in elements} == {"h1", "p", "span", "a", "pre", "code"}
    names = {name for _, *names in elements for name in names}
    assert names == {"class", "href", "target", "rel", "tabindex"}
    links = article.locator("a").evaluate_all("(all) => all.map((each) => each.href)")
    assert links == ["https://example.org/next", "https://example.org/far"]
    assert [url for url in loaded if "evil" in url] == []


def test_reading_on_joins_a_cut_table_and_is_no_saving(read, page):
    rows = "".join(f"| Port {n} | {'high ' * 20}|\n" for n in range(250))
    reader = read(WebPage(text := f"| Port | Tide |\n|---|---|\n{rows}\nThe end."))
    expect(reader).to_contain_text(f"20,000 of {len(text):,} characters")
    press(reader, "Read more")
    expect(reader).to_contain_text("The end.")
    expect(reader.locator("tbody tr")).to_have_count(250)

    steps.confirm(page, "Close")
    steps.go(page, "Usage")
    total = page.locator("tfoot td")
    expect(total).to_have_text(["Total", "2", "0", "", "$0.008", "0", "0"])


def test_a_page_that_cannot_be_read_says_why(read):
    expect(read(WebPage(status=404))).to_contain_text("readexa: the site answered HTTP 404")
