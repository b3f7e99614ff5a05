"""An HTML page as Markdown: its main content, with its title and date.

A manual, an index or a thread is all content, apart from its menus. Only an article is cut down
further, and in doubt a page is kept whole: noise costs a reader less than a missing part.

Trafilatura finds articles well, but its output loses code and structure. So it only chooses the
blocks that belong to the article, and those are then taken from the page itself.
"""

import re
import warnings
from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

from lxml.etree import ErrorLevels, fromstring, strip_tags
from lxml.html import HtmlElement, HTMLParser

from searchpool.messages import Message
from searchpool.query.pages import is_bot_wall
from searchpool.query.provider import PageFault, PageText
from searchpool.query.text import letters
from searchpool.reader import tidy
from searchpool.reader.document import TOO_COMPLEX
from searchpool.reader.markdown import MAX_DEPTH, to_markdown
from searchpool.reader.tidy import HEADINGS, PLACE, classes, drop, holds, size
from searchpool.reader.unseen import place_streamed_parts, reveal

# Trafilatura's downloader, which is never used here, warns that it lacks PySocks.
with warnings.catch_warnings(action="ignore"):
    from trafilatura import extract

# Metadata
_DATE_NAMES = (
    *("article:published_time", "datepublished", "pubdate", "publishdate", "publish_date"),
    *("citation_publication_date", "citation_date", "dcterms.issued", "dc.date.issued", "dc.date"),
    "date",
)
_LINKED_TYPE = re.compile(r'"@type"\s*:[\s\[]*"(\w*NewsArticle|Article|BlogPosting)"')

# Parsing
# Browsers keep parsing after these end tags, and lxml refuses control characters.
_IGNORED = re.compile(
    r"</(?:body|html)\s*>|[\x00-\x08\x0b\x0c\x0e-\x1f\ufdd0\ufdd1\ufffe\uffff]", re.IGNORECASE
)
_REFRESH = re.compile(r"""\s*[0-5](?:\.\d*)?\s*[;,]\s*(?:url\s*=\s*)?['"]?([^'"]*)""", re.I)

# Finding the main content
_MENU_ROLES = ("navigation", "banner", "contentinfo", "search", "dialog")
_MENU_NAME = re.compile(
    r"((site|page|top|main|global)[-_]?)?(nav(bar|igation)?|menu|sidebar|footer|breadcrumbs?)",
    re.IGNORECASE,
)
_TOO_LARGE = "count(.//*) > 10000 or string-length(normalize-space()) > 300000"
_SHORT_ARTICLE = 200
_LONG_ARTICLE = 1500
_BLOCKS = {
    *("p", "div", "li", "dt", "dd", "table", "pre", "blockquote", "figure", "figcaption", "body"),
    *("main", "article", "section", "header", "footer", "aside", "form", "center", *HEADINGS),
}
_NOTE_MARK = re.compile(r"\[?(\d{1,3}|[*†‡]{1,3})\]?")
_SENTENCE = 25
"""How many letters are compared at a time. Shorter texts would match by chance."""

# Pages that are empty until their scripts run
_OUTSIDE_MENUS = "[not(ancestor::nav or ancestor::header or ancestor::footer)]"
_APP_ROOTS = (
    ".//*[@id='root' or @id='app' or @id='__next' or @id='__nuxt' or @id='___gatsby']"
    " | .//app-root | .//main"
)
_ASKS_FOR_SCRIPTS = re.compile(
    r"(enable|turn on|requires?|needs?) javascript|without javascript"
    r"|javascript (is (required|disabled|not (enabled|available))|(must be )?enabled)"
    r"|(启用|开启|打开|啟用) ?javascript"
)
_PLACEHOLDER = re.compile(r"(loading|pleasewait|redirecting|(正在)?(加载|跳转)中?|请稍[候后等])*")
_MAX_EMPTY_PAGE_CHARS = 3000
_MAX_EMPTY_PAGE_SIZE = 250

# Pages of which a part is missing
_STILL_LOADING = (
    ".//main//*[@aria-busy='true'][string-length(normalize-space()) < 50]"
    " | .//main//template[starts-with(@id, 'B:')]"
)
_ELSEWHERE = (
    "//frame | //main//iframe | //article//iframe | //embed | //object[@data]"
    " | //script[@id='__NEXT_DATA__' or @id='__NUXT_DATA__'][string-length() > 5000]"
)
_THIN_PAGE_SIZE = 500


class _Metadata(NamedTuple):
    title: str | None
    published: str | None
    is_article: bool
    is_thread: bool


def read_html(html: str, url: str) -> PageText | PageFault:
    parser = HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = fromstring(_IGNORED.sub("", html).encode(errors="replace"), parser)
    if root is None:
        return PageText("")
    # Past their limits, both libraries would silently drop the rest of the page.
    if parser.error_log.filter_from_level(ErrorLevels.FATAL) or root.xpath("/*" * MAX_DEPTH):
        return TOO_COMPLEX
    about = _metadata(root)
    base = tidy.absolute(root.xpath("string(//base/@href)").strip(), url) or url
    has_scripts = bool(root.xpath("//script[not(contains(@type, 'json'))] | //noscript"))
    body = _body(root)
    moved_to, is_elsewhere = _refresh_target(root), bool(root.xpath(_ELSEWHERE))
    place_streamed_parts(body)
    is_loading = bool(body.xpath(_STILL_LOADING))
    hidden = reveal(body)
    if moved_to and size(body) < _LONG_ARTICLE and (target := tidy.absolute(moved_to, base)) != url:
        return PageText("", moved_to=target or moved_to)
    lines = filter(None, map(str.strip, body.itertext()))
    if not holds(body, "pre") and is_bot_wall(about.title, "\n".join(lines)):
        return PageFault(Message("page_bot_wall"))
    if _needs_scripts(body, has_scripts=has_scripts):
        return PageFault(Message("page_needs_scripts"))
    tidy.simplify_listings(body)
    tidy.simplify_tables(body)
    tidy.resolve_links(body, base, url)
    read = size(content := _with_footnotes(body, about))
    unread = None
    if hidden > max(read, _THIN_PAGE_SIZE):
        unread = "unread_hidden"
    elif is_loading or (is_elsewhere and read < _THIN_PAGE_SIZE):
        unread = "unread_scripted"
    text, marks = to_markdown(content)
    return PageText(text, about.title, about.published, marks=marks, unread=unread)


def _metadata(root: HtmlElement) -> _Metadata:
    meta: dict[str, str] = {}
    for tag in root.iter("meta"):
        for name in filter(None, map(tag.get, ("property", "name", "itemprop"))):
            meta.setdefault(name.lower(), tag.get("content", ""))
    # JSON-LD is often not valid JSON, so it is searched and not parsed.
    linked = " ".join(root.xpath("//script[@type='application/ld+json']/text()"))
    published = _first(
        *re.findall(r'"datePublished"\s*:\s*"([^"]+)"', linked),
        *(meta.get(name, "") for name in _DATE_NAMES),
        *root.xpath("//time[@itemprop='datePublished' or @pubdate]/@datetime"),
    )
    title = _first(
        root.xpath("string(//title[not(ancestor::svg)])"),
        meta.get("og:title", ""),
        root.xpath("string(//h1)"),
    )
    article = meta.get("og:type", "").lower() == "article" or _LINKED_TYPE.search(linked)
    types = " ".join([linked, *root.xpath("//@itemtype")])
    thread = re.search(r"\b(DiscussionForumPosting|QAPage)\b", types)
    return _Metadata(title, published, bool(article), bool(thread))


def _first(*texts: str) -> str | None:
    return next((" ".join(text.split()) for text in texts if text.strip()), None)


def _body(root: HtmlElement) -> HtmlElement:
    """A body that holds the whole page, since the parser leaves unknown tags in the head."""
    strip_tags(root, "head", "body")
    body = root.makeelement("body")
    body.text, root.text = root.text, None
    body.extend(list(root))
    root.append(body)
    return body


def _refresh_target(root: HtmlElement) -> str | None:
    """Where a `<meta>` refresh leads. A page that waits long before it is meant to be read."""
    for tag in root.xpath("//meta[@http-equiv][not(ancestor::noscript)]"):
        refresh = _REFRESH.match(tag.get("content", ""))
        if refresh and tag.get("http-equiv").lower() == "refresh":
            return refresh[1].strip() or None
    return None


def _with_footnotes(body: HtmlElement, about: _Metadata) -> HtmlElement:
    """The main content, and after it the notes that it refers to and that stand elsewhere."""
    by_id = {element.get("id"): element for element in body.xpath(".//*[@id]")}
    notes = {
        link: note if note.tag in _BLOCKS else note.getparent()
        for link in body.xpath(f".//*[@{PLACE}]")
        if _NOTE_MARK.fullmatch(link.text_content().strip())
        and (note := by_id.get(link.get(PLACE))) is not None
    }
    content = _main_content(body, about)
    inside = {content, *content.iter(), *content.iterancestors()}
    for link, note in notes.items():
        if link in inside and note not in inside and size(note) < _LONG_ARTICLE:
            inside.update(note.iter())
            note.tag, note.tail = "div", None
            mark = link.text_content().strip("[] ")
            if not note.text_content().strip(" \n[").startswith(mark):
                note.text = f"[{mark}] {note.text or ''}"
            content.append(note)
    return content


def _main_content(body: HtmlElement, about: _Metadata) -> HtmlElement:
    """The element that holds the main content. Menus and other clutter are removed in place."""
    main = max(body.xpath(".//main | .//*[@role='main']"), key=size, default=body)
    if size(main) < size(body) / 20 and not holds(main, "h1"):
        main = body
    if about.is_thread or not (about.is_article or main is body) or body.xpath(_TOO_LARGE):
        return _without_menus(main)
    article = _article(body)
    prose = _prose(article)
    # Some manuals call every page an article, but those mark their main part and give no date.
    certain = about.is_article and (about.published or main is body)
    too_short = _SHORT_ARTICLE if certain else min(_LONG_ARTICLE, size(main) / 2)
    if sum(len(article[block].encode()) for block in prose) <= too_short:
        return _without_menus(main)
    headline = next(main.iter("h1"), None)
    # On a page that is no article, what stands beside the headline matters too, such as a price.
    structures = [*main.iter("pre")] if certain else [*main.iter("pre", "table", "dl")]
    structures += [headline] if headline is not None and not about.is_article else []
    root = _common_ancestor([*prose, *structures])
    if holds(root, "pre") or not about.is_article:
        _without_menus(root)
    else:
        _trim(root, article)
    if headline is not None and not holds(root, "h1"):
        headline.tail, root.text = root.text, None
        root.insert(0, headline)
    return root


def _without_menus(root: HtmlElement) -> HtmlElement:
    half = size(root) / 2
    # Keep a menu that is most of the page: either the page is an index, or it is not a menu.
    drop(e for e in root.iterdescendants() if _is_menu(e) and size(e) <= half)
    return root


def _is_menu(element: HtmlElement) -> bool:
    named = element.tag in ("div", "ul") and any(
        map(_MENU_NAME.fullmatch, [element.get("id", ""), *classes(element)])
    )
    marked = element.tag in ("nav", "footer") or element.get("role") in _MENU_ROLES
    return (named or marked) and not holds(element, "pre", "h1")


def _common_ancestor(elements: list[HtmlElement]) -> HtmlElement:
    shared = set[HtmlElement].intersection(*({each, *each.iterancestors()} for each in elements))
    return next(above for above in (elements[0], *elements[0].iterancestors()) if above in shared)


def _article(body: HtmlElement) -> dict[HtmlElement, str]:
    """The blocks of a page that make up its article, each with its own letters."""
    text = letters(extract(body.getroottree().getroot(), fast=True, include_comments=False) or "")
    blocks = _blocks(body)
    found = {block: own for block, own in blocks.items() if _mostly_in(own, text)}
    # If the page's own <article> holds most of what was found, the rest is a mistake.
    for marked in body.xpath(".//article | .//*[@itemprop='articleBody']"):
        inside = {block: found[block] for block in marked.iter() if block in found}
        if sum(map(len, inside.values())) > 0.7 * sum(map(len, found.values())):
            found = inside
    overlooked = _overlooked(body, _prose(found)) & set(blocks)
    return found | {block: blocks[block] for block in overlooked}


def _trim(root: HtmlElement, article: dict[HtmlElement, str]) -> None:
    """Remove from `root` what is not part of the article."""
    kept = {*article, *root.iter("table", "dt", "dd")}
    blocks = _blocks(root)
    for following, block in pairwise(reversed(blocks)):
        if block.tag in HEADINGS and following in kept and not _is_link(block):
            kept.add(block)
    needed = {above for block in kept for above in (block, *block.iterancestors())}
    drop(block for block in blocks if block not in needed)


def _blocks(root: HtmlElement) -> dict[HtmlElement, str]:
    """Each block's own letters, leaving out those of the blocks nested in it."""
    texts: defaultdict[HtmlElement, list[str]] = defaultdict(list)
    for text in root.xpath(".//text()[normalize-space()]"):
        block = text.getparent().getparent() if text.is_tail else text.getparent()
        while block.tag not in _BLOCKS and block is not root:
            block = block.getparent()
        texts[block].append(text)
    return {block: letters("".join(parts)) for block, parts in texts.items()}


def _mostly_in(text: str, article: str) -> bool:
    pieces = [text[at : at + _SENTENCE] for at in range(0, len(text), _SENTENCE)]
    return sum(len(piece) for piece in pieces if piece in article) > len(text) / 2


def _prose(found: dict[HtmlElement, str]) -> list[HtmlElement]:
    """The running text. Headings, links and repeated openings are left out, as teasers use them."""
    openings = Counter(text[: 2 * _SENTENCE] for text in found.values())
    return [
        block
        for block, text in found.items()
        if len(text.encode()) >= _SENTENCE
        and block.tag not in HEADINGS
        and not _is_link(block)
        and (block.tag == "p" or openings[text[: 2 * _SENTENCE]] == 1)
    ]


def _overlooked(body: HtmlElement, prose: list[HtmlElement]) -> set[HtmlElement]:
    """Paragraphs, lists and quotations in the prose's containers, or in any of the same class."""
    parents = Counter(block.getparent() for block in prose if block.tag == "p")
    homes = {parent for parent, count in parents.items() if count > 1 and parent is not None}
    looks = {home.get("class") for home in homes} - {None, ""}
    homes.update(twin for twin in body.iter("div", "section") if twin.get("class") in looks)
    path = "p | ul/li | ol/li | .//blockquote | .//blockquote/p"
    beside = {block for home in homes for block in home.xpath(path)}
    return {block for block in beside if block.tag == "li" or not _is_link(block)}


def _is_link(block: HtmlElement) -> bool:
    return bool(block.xpath("ancestor::a")) or sum(map(size, block.iter("a"))) > 0.9 * size(block)


def _needs_scripts(body: HtmlElement, *, has_scripts: bool) -> bool:
    """Whether the page is empty until its scripts run. Hidden parts must be dropped first."""
    if body.xpath("string-length(normalize-space())") > _MAX_EMPTY_PAGE_CHARS:
        return False
    text = " ".join(" ".join(body.xpath(f".//text(){_OUTSIDE_MENUS}")).lower().split())
    if len(letters(text).encode()) > _MAX_EMPTY_PAGE_SIZE:
        return False
    written = body.xpath(f".//h1 and .//p[normalize-space()]{_OUTSIDE_MENUS}")
    if _ASKS_FOR_SCRIPTS.search(text):
        return has_scripts or not written
    parts = (letters(part.text_content()).lower() for part in (body, *body.xpath(_APP_ROOTS)))
    return has_scripts and not written and any(map(_PLACEHOLDER.fullmatch, parts))
