"""Deciding what a page says beyond its visible text, and what it only seems to say.

Hidden text, an image or a button stays where it is the only copy of something: a formula, a folded
answer, a tab, an icon in a table. Other hidden text goes, since it is mostly menus and messages,
and is where a page would hide instructions for a model.
"""

import re
from itertools import takewhile

from lxml.etree import strip_elements
from lxml.html import HtmlElement

from searchpool.query.text import letters
from searchpool.reader.tidy import HEADINGS, classes, drop, holds, replace, size

_NO_TEXT = (
    *("script", "style", "template", "title", "meta", "link", "svg", "canvas", "iframe", "object"),
    *("video", "audio", "img", "select", "textarea", "dialog", "noembed", "noframes"),
)
_HIDING_STYLE = re.compile(r"(?<![\w-])(display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
_HIDING_CLASSES = {"hidden", "d-none"}
_FOR_SCREEN_READERS = {"sr-only", "visually-hidden", "visuallyhidden", "screen-reader-text"}
_SHOWN_WHEN_WIDE = re.compile(r"\b(sm|md|lg|xl)[:-](block|flex|grid|inline|table)")
_CONTROLS = {"headerlink", "hash-link", "header-anchor", "mw-editsection", "hljs-button"}
_MAX_NOTICE_SIZE = 500

# `js_content` is WeChat's.
_PANEL_NAME = re.compile(r"accordion|answer|tab-?(pane|content)|js_content")
_POP_UPS = ("alert", "status", "dialog", "alertdialog", "menu", "listbox", "tooltip", "navigation")

_STRUCK = re.compile(r"(?<![\w:])line-through|\b(old|was)[-_]+price|price[-_]+(old|was)\b")
_ICON = re.compile(r"icon|material-symbols", re.IGNORECASE)
_FORMULA_BOXES = re.compile(r"\b(mwe-math-element|katex|MathJax)")
_FORMULA_IMAGE = re.compile(r"equation|formula|\b(math|(la)?tex)\b", re.IGNORECASE)
_MATHML = {
    "mfrac": r"\frac{%s}{%s}",
    "msup": "%s^{%s}",
    "msub": "%s_{%s}",
    "msubsup": "%s_{%s}^{%s}",
    "munder": "%s_{%s}",
    "mover": "%s^{%s}",
    "munderover": "%s_{%s}^{%s}",
}
_DEEPEST_FORMULA = 50


def reveal(body: HtmlElement) -> int:
    """Leave only what the page says. Returns the size of the paragraphs that went as hidden."""
    _write_formulas(body)
    _label_tabs(body)
    _name_icons(body)
    strip_elements(body, *_NO_TEXT, with_tail=False)
    opened = {name for names in body.xpath(".//@aria-controls") for name in names.split()}
    hidden = [e for e in body.iterdescendants() if _is_hidden(e) and not _is_panel(e, opened)]
    among = set(hidden)
    outermost = (each for each in hidden if among.isdisjoint(each.iterancestors()))
    lost = sum(size(p) for each in outermost for p in each.iter("p"))
    drop(hidden)
    # What is for the eye goes first, since its copy for screen readers is the plainer text.
    drop(filter(_is_decoration, body.xpath(".//*[@aria-hidden='true']")))
    drop(e for e in body.iterdescendants() if _is_control(e) or _is_spoken_copy(e))
    for element in body.xpath(".//s | .//strike | .//*[@class or @style]"):
        looks = f"{element.get('class', '')} {element.get('style', '')}".replace(":", ": ")
        if element.tag in ("s", "strike") or (_STRUCK.search(looks) and not holds(element, "p")):
            element.tag = "del"
    for element in body.iter("noscript", "summary", "button"):
        element.tag = "span" if element.tag == "button" else "div"
    return lost


def place_streamed_parts(body: HtmlElement) -> None:
    """React sends a slow part last, hidden, with a script that moves it to its placeholder."""
    ids = {each.get("id"): each for each in body.xpath(".//*[substring(@id, 2, 1) = ':']")}
    for name, part in ids.items():
        if name.startswith("S:"):
            part.attrib.clear()
            place = ids.get(f"B{name[1:]}", ids.get(f"P{name[1:]}"))
            if place is not None and part not in place.iterancestors():
                part.tail = None
                place.addprevious(part)
                place.attrib.clear()


def _write_formulas(body: HtmlElement) -> None:
    """Each formula becomes TeX, in place of the box that holds all its renderings."""
    for formula in body.xpath(".//math | .//script[@type] | .//img[@alt] | .//*[@data-tex]"):
        if tex := _tex_of(formula).strip():
            boxes = (
                above
                for above in formula.iterancestors("span", "div", "mjx-container")
                if above.tag == "mjx-container" or _FORMULA_BOXES.search(above.get("class", ""))
            )
            *_, box = formula, *boxes
            tex = re.sub(r"(?s)^\{\\(?:display|text)style (.*)\}$", r"\1", tex).strip("$ ")
            replace(box, "span", f"${' '.join(tex.split())}$")
            drop(takewhile(_is_mathjax, box.itersiblings(preceding=True)))


def _is_mathjax(element: HtmlElement) -> bool:
    return "MathJax" in element.get("class", "")


def _tex_of(element: HtmlElement) -> str:
    if element.tag == "script":
        return element.text or "" if element.get("type", "").startswith("math/tex") else ""
    if element.tag == "img":
        # The address must hold the formula too, or any picture in a folder "math" would be one.
        looks = f"{element.get('class', '')} {'?' in (src := element.get('src', '')) and src}"
        return element.get("alt", "") if _FORMULA_IMAGE.search(looks) else ""
    written = element.get("alttext") or element.get("data-tex")
    return written or element.findtext(".//annotation") or _from_mathml(element, _DEEPEST_FORMULA)


def _from_mathml(element: HtmlElement, depth: int) -> str:
    if not (depth and len(element)):
        text = element.text_content().strip()
        return f" {text} " if len(text) > 1 and text.isalpha() else text
    parts = [_from_mathml(child, depth - 1) for child in element]
    if (form := _MATHML.get(str(element.tag), "")).count("%s") == len(parts):
        grouped = len(element[0]) > 1 and element.tag != "mfrac"
        return form % (f"{{{parts[0]}}}" if grouped else parts[0], *parts[1:])
    match element.tag:
        case "msqrt":
            return rf"\sqrt{{{''.join(parts)}}}"
        case "mroot":
            return rf"\sqrt[{parts[-1]}]{{{parts[0]}}}"
        case "mfenced":
            return f"{element.get('open', '(')}{','.join(parts)}{element.get('close', ')')}"
        case "mtable":
            return r"\begin{matrix}" + r" \\ ".join(parts) + r"\end{matrix}"
    return (" & " if element.tag == "mtr" else "").join(parts)


def _label_tabs(body: HtmlElement) -> None:
    """Each tab's label moves to the top of its panel."""
    tabs = body.xpath(".//*[@role='tab'] | .//div[contains(@class, 'tabbed-labels')]/label")
    panels = body.xpath(".//*[@role='tabpanel'] | .//div[contains(@class, 'tabbed-content')]/div")
    by_id = {
        tab.get(name): tab for tab in tabs for name in ("id", "aria-controls") if tab.get(name)
    }
    for index, panel in enumerate(panels):
        tab = by_id.get(panel.get("aria-labelledby"), by_id.get(panel.get("id")))
        if tab is None and len(tabs) == len(panels):
            tab = tabs[index]
        if tab is not None and not holds(tab, *HEADINGS) and (name := tab.text_content().strip()):
            label = panel.makeelement("p")
            label.append(label.makeelement("b"))
            label[0].text, label.tail, panel.text = name, panel.text, None
            panel.insert(0, label)
            tab.drop_tree()


def _name_icons(body: HtmlElement) -> None:
    """A link or a table's cell that holds only pictures takes their names as its text."""
    for holder in body.xpath(".//a[*] | .//td[*][not(.//td)] | .//th[*]"):
        if not holder.xpath(".//text()[normalize-space()][not(ancestor::svg)]"):
            names = holder.xpath(
                ".//img/@alt"
                if holder.tag == "a"
                else "(.//*/@alt | .//*/@aria-label | .//svg/title/text() | .//*/@title)[. != '']"
            )
            holder.text = " ".join(dict.fromkeys(names))


def _is_hidden(element: HtmlElement) -> bool:
    if element.tag == "noscript":
        # A short <noscript> only asks for scripts. Forums send the whole page in a long one.
        return size(element) < _MAX_NOTICE_SIZE
    if not element.attrib:
        return False
    names = classes(element)
    return bool(
        element.get("hidden") not in (None, "until-found")
        or _HIDING_STYLE.search(element.get("style", ""))
        or (_HIDING_CLASSES.intersection(names) and not _SHOWN_WHEN_WIDE.search(" ".join(names)))
    )


def _is_panel(element: HtmlElement, opened: set[str]) -> bool:
    """Whether a click would show it as part of the text: a tab, or the answer to a question."""
    name, role = element.get("id", ""), element.get("role")
    if role in _POP_UPS or element.tag == "noscript":
        return False
    if role == "tabpanel" or _PANEL_NAME.search(f"{name} {element.get('class', '')}"):
        return True
    before = element.getprevious()
    folded = name in opened or (
        before is not None
        and (before.get("aria-expanded") or before.text_content().rstrip().endswith(("?", "？")))
    )
    # A folded menu holds only links, and a folded form has fields.
    return (
        bool(folded)
        and not holds(element, "input")
        and (size(element) > 2 * sum(map(size, element.iter("a", "button"))))
    )


def _is_decoration(element: HtmlElement) -> bool:
    """For what screen readers skip: an icon, a repeated slide, a second copy of a price."""
    if element.tag != "span":
        return not (holds(element, "main", "h1") or _is_panel(element, set()))
    return bool(_ICON.search(element.get("class", ""))) or _is_said_beside(element)


def _is_spoken_copy(element: HtmlElement) -> bool:
    """Text for screen readers only, which adds nothing to what is shown."""
    if _FOR_SCREEN_READERS.isdisjoint(classes(element)):
        return False
    if element.tag != "span" or _is_said_beside(element):
        return not (element.tag in ("caption", "thead", "h1") or element.xpath("parent::td"))
    link = next(element.iterancestors("a"), None)
    return link is not None and (size(link) > size(element) or link.get("href", "")[:1] == "#")


def _is_said_beside(element: HtmlElement) -> bool:
    before, after = element.getprevious(), element.getnext()
    texts = [each.text_content() for each in (before, after) if each is not None]
    own = letters(element.text_content()).casefold()
    return any(own in letters(text).casefold() for text in (*texts, _text_around(element)))


def _is_control(element: HtmlElement) -> bool:
    if element.tag != "button" and _CONTROLS.isdisjoint(classes(element)):
        return False
    if any(size(heading) == size(element) > 0 for heading in element.iterancestors(*HEADINGS)):
        return False
    if element.tag != "button":
        return True
    # A button is text if it is part of a sentence, or is the question above an answer.
    words, after = _text_around(element), element.getnext()
    in_sentence = letters(words) and next(element.iterancestors("pre", *HEADINGS), None) is None
    asks = element.text_content().rstrip().endswith(("?", "？"))
    unfolds = element.get("aria-expanded") and after is not None and _is_panel(after, set())
    return not (in_sentence or asks or unfolds or element.xpath("parent::dt"))


def _text_around(element: HtmlElement) -> str:
    """The bare text that stands right before and right after it."""
    before, parent = element.getprevious(), element.getparent()
    first = before.tail if before is not None else parent is not None and parent.text
    return f"{first or ''} {element.tail or ''}"
