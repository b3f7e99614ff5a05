// A web page's Markdown as elements, from the tokens that the gateway parsed it into.
//
// The page is untrusted. Only the elements listed here are made, with none of the page's own
// attributes but a link's http(s) address, so it can run nothing and load nothing.

import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { link } from "./widgets.js";

const PLAIN_TAGS = new Set("p h1 h2 h3 h4 h5 h6 ul li blockquote em strong s thead tbody tr".split(" "));
const ALIGNED = /^text-align:(right|center)$/;

/** `base` is the page's address, against which its links are resolved. */
export function markdown(tokens, base) {
  const open = [{ children: [] }];
  for (const [type, tag, nesting, content, attributes] of tokens) {
    if (nesting > 0) open.push({ tag, attributes, children: [] });
    else {
      const node = nesting < 0 ? container(open.pop(), base) : leaf(type, content);
      open.at(-1).children.push(node);
    }
  }
  return open[0].children;
}

function container({ tag, attributes, children }, base) {
  if (tag === "a") return link(URL.canParse(attributes.href, base) ? new URL(attributes.href, base).href : "", children);
  if (tag === "ol") return h("ol", { start: Number(attributes.start ?? 1) }, children);
  if (tag === "th" || tag === "td") return h(tag, { class: ALIGNED.exec(attributes.style)?.[1] }, children);
  // What scrolls sideways takes the focus, so that the keyboard can scroll it.
  if (tag === "table") return h("div", { class: "scrolls", tabindex: 0 }, h("table", {}, children));
  return h(PLAIN_TAGS.has(tag) ? tag : "span", {}, children);
}

function leaf(type, content) {
  if (type === "fence" || type === "code_block") return h("pre", { class: "scrolls", tabindex: 0 }, h("code", {}, content));
  if (type === "code_inline") return h("code", {}, content);
  if (type === "image") return h("span", { class: "hint" }, content ? t("[Image: {alt}]", { alt: content }) : t("[Image]"));
  if (type === "hr") return h("hr");
  if (type === "hardbreak") return h("br");
  return type === "softbreak" ? "\n" : content;
}
