"""HTML as Markdown: what is kept, what is left out, and what is no page at all."""

import os
import re
from pathlib import Path

import lxml.html
import pytest

from searchpool.query.pages import is_bot_wall
from searchpool.reader.html import read_html

URL = "https://site.example/guide/page.html"
MANUAL = Path("/usr/share/doc/python3.11/html")
ENGLISH = [
    "The highest tide of the year reaches the coast this week, and low streets may be flooded.",
    "Twice a month the sun, the moon and the earth stand in a line, so that their pulls add up.",
    "Yes.",
    "Boats should return to the harbour, and visitors are asked to stay away from the sea wall.",
    "The water will fall after Monday, when the ferries are to take up their timetable again.",
]
CHINESE = [
    "据海洋预报台消息，本周沿海地区将出现今年以来最高潮位，部分低洼地段可能发生海水倒灌。",
    "每逢农历初一和十五前后，太阳、月球与地球大致位于一条直线上，潮差因此明显增大。",
    "是的。",
    "有关部门提醒渔船及时回港避风，游客不要在堤坝和礁石上逗留，养殖户应提前加固网箱。",
    "预计下周一以后潮位逐渐回落，届时轮渡航线将陆续恢复，具体班次以码头公告为准。",
]


def markdown(html):
    return read_html(html, URL).text


def test_a_manual_keeps_its_structure_and_loses_its_menus():
    page = read_html(
        """<title>Tides</title><meta name=date content=2024-01-02><nav><a href=/>Home</a></nav>
        <main><h1>Tides<a class=headerlink href=#t>¶</a></h1><nav>On this page</nav>
        <p>Call <code>tide()</code>, or see <a href=../api.html#x>the API</a>.</p>
        <h2>Ports</h2><table><tr><td>Port<td>Range<tr><td><a href=/b>Brest</a><td>6|7</table>
        <ol><li>Run:<pre>if high:\n    sail()</pre></ol></main><footer>Imprint</footer>""",
        URL,
    )
    assert (page.title, page.published) == ("Tides", "2024-01-02")
    assert page.text.split("\n\n") == [
        "# Tides",
        "Call `tide()`, or see [the API](https://site.example/api.html#x).",
        "## Ports",
        "| Port | Range |\n| --- | --- |\n| [Brest](https://site.example/b) | 6\\|7 |",
        "1. Run:",
        "   ```\n   if high:\n       sail()\n   ```",
    ]


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<base href=//cdn.example/v2/><a href=a>A</a>", "[A](https://cdn.example/v2/a)"),
        ("<a href='javascript:go()'>A</a> <a href='http://['>B</a>", "A B"),
        ("<a href=/a><img alt=Logo src=x></a>", "[Logo](https://site.example/a)"),
        ("<a href=/a><h2>Card</h2><p>Text</a>", "## [Card](https://site.example/a)\n\nText"),
        ("<table><tr><td><h2>Layout</h2><td>Text</table>", "## Layout\n\nText"),
        ("<p>A<i hidden>x</i><i style='display: none'>y</i>B</p><button>Copy</button>", "AB"),
        ("<p>A</p><div role=tabpanel hidden>On Windows</div>", "A\n\nOn Windows"),
        ("<div id=js_content style='visibility: hidden'>正文</div>", "正文"),
        ("<p><math alttext='x^2'><mi>x</mi><mn>2</mn></math>", "$x^2$"),
        ("<body><p>A</p></body></html><p>B\0</p>", "A\n\nB"),
    ],
)
def test_what_a_visitor_reads_is_kept(html, expected):
    assert markdown(html) == expected


@pytest.mark.parametrize(
    ("html", "language"),
    [
        ("<div class=highlight-python><pre><b>a</b> &lt; 1\n  *b*</pre></div>", "python"),
        ("<pre><code class=language-js>a &lt; 1<br>&nbsp; *b*</code><button>Copy</pre>", "js"),
        ("<pre><span class=line>a &lt; 1</span><span class=line>  *b*</span></pre>", ""),
        ("<pre><code>a &lt; 1</code><code>  *b*</code></pre>", ""),
        ("<table><tr><td class=linenos><pre>1\n2</pre><td><pre>a &lt; 1\n  *b*</pre></table>", ""),
    ],
)
def test_highlighted_code_is_plain_again(html, language):
    assert markdown(html) == f"```{language}\na < 1\n  *b*\n```"


def test_a_fence_is_longer_than_any_inside_it():
    assert markdown("<pre>```\na\n```</pre>") == "````\n```\na\n```\n````"


def test_two_versions_of_an_example_are_two_blocks():
    html = "<pre><input><code class=language-cjs>a</code><code class=language-mjs>b</code></pre>"
    assert markdown(html) == "```cjs\na\n```\n\n```mjs\nb\n```"


def post(paragraphs, *, kind="NewsArticle", end=""):
    links = "".join(f"<li><a href=/{n}>Another story, number {n}</a></li>" for n in range(6))
    return f"""<script type=application/ld+json>{{"@type": "{kind}"}}</script>
        <meta property=og:type content=article><ul>{links}</ul><div><h1>Tides</h1>
        <div class=text>{"".join(f"<p>{text}</p>" for text in paragraphs)}</div>{end}</div>
        <div class=comments><p>First reply</p></div><div><ul>{links}</ul></div>"""


@pytest.mark.parametrize("paragraphs", [ENGLISH, CHINESE])
def test_an_article_is_cut_out_of_its_page(paragraphs):
    assert markdown(post(paragraphs)).split("\n\n") == ["# Tides", *paragraphs]


def test_an_article_keeps_code_that_stands_outside_its_prose():
    text = markdown(post(ENGLISH, end="<div><pre>tide --now</pre></div>"))
    assert text.endswith("```\ntide --now\n```")


def test_a_thread_keeps_its_replies():
    assert "First reply" in markdown(post(ENGLISH, kind="DiscussionForumPosting"))


@pytest.mark.parametrize(
    ("html", "code"),
    [
        ("<div id=root></div><script src=app.js></script>", "page_needs_scripts"),
        ("<nav>Home</nav><div id=app>加载中…</div><script>go()</script>", "page_needs_scripts"),
        ("<p>Please enable JavaScript to view this page.", "page_needs_scripts"),
        ("<title>Just a moment...</title><script>go()</script>", "page_bot_wall"),
        ("<title>Shop</title><p>Verify you are human by completing the action.", "page_bot_wall"),
        ("<title>百度安全验证</title><p>网络不给力，请稍后重试", "page_bot_wall"),
        ("<h2>提示</h2><p>当前环境异常，完成验证后即可继续访问。", "page_bot_wall"),
    ],
)
def test_a_shell_or_a_wall_is_a_fault_that_another_reader_may_get_past(html, code):
    fault = read_html(html, URL)
    assert (fault.reason.code, fault.final) == (code, False)


@pytest.mark.parametrize(
    "html",
    [
        "<h1>Status</h1><p>All is well.</p><script>count()</script><noscript>Enable JavaScript",
        "<h1>Captchas</h1><p>All is well. The box says “verify you are human”.",
        "<title>Access denied</title><p>All is well.</p><pre>GRANT ALL ON db.* TO me</pre>",
        "<title>Access denied</title><p>All is well. Verify you are human. " + ENGLISH[0] * 15,
    ],
    ids=["short", "quotes a wall", "has code", "long"],
)
def test_a_page_that_only_resembles_one_is_read(html):
    assert "All is well." in markdown(html)


def test_a_wall_is_known_in_a_vendors_markdown_too():
    assert is_bot_wall(None, f"# Just a moment...\n\n[Help](https://a.example/{'x' * 2000})")
    assert not is_bot_wall("Access denied for user root", "Grant the privilege first.")


@pytest.mark.skipif(not (MANUAL.exists() or os.getenv("CI")), reason="needs python3.11-doc")
@pytest.mark.parametrize(
    "name", ["tutorial/classes", "library/re", "reference/expressions", "c-api/init", "faq/design"]
)
def test_pythons_manual_keeps_every_code_block(name):
    html = (MANUAL / f"{name}.html").read_text("utf-8")
    text = markdown(html)
    fenced = re.findall(r"^[ >]*(`{3,})\S*\n(.*?)\n[ >]*\1$", text, re.DOTALL | re.MULTILINE)
    blocks = [block.text_content().split() for block in lxml.html.fromstring(html).iter("pre")]
    assert blocks
    assert [code.split() for _, code in fenced] == blocks
    assert "Previous topic" not in text
