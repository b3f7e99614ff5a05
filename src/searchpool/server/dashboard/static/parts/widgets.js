// The small pieces that every view is made of.

import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { t } from "../core/i18n.js";
import { icon } from "./icons.js";

const LOW_SHARE = 0.1;

export function card({ title, hint, tools, ...attributes }, ...body) {
  return h(
    "section",
    { "aria-label": title, ...attributes, class: `card ${attributes.class ?? ""}` },
    title && h("header", {}, h("div", {}, h("h2", {}, title), hint && h("p", { class: "hint" }, hint)), tools),
    body,
  );
}

/** A busy button is not `disabled`, which would take the keyboard's focus from it. */
export function button(text, { kind = "", symbol, busy, ...attributes }) {
  return h("button", { type: "button", class: `button ${kind}`, "aria-busy": busy && "true", ...attributes }, symbol && icon(symbol), text);
}

export function iconButton(symbol, label, attributes) {
  return button("", { kind: "quiet square", symbol, title: label, "aria-label": label, ...attributes });
}

export function pill({ tone, label }) {
  return h("span", { class: `pill ${tone}` }, label);
}

export function tag(text, tone = "idle") {
  return h("span", { class: `tag ${tone}` }, text);
}

export function callout(tone, ...content) {
  return h("div", { class: `callout ${tone}`, role: tone === "bad" && "alert" }, icon(tone), h("div", {}, content));
}

/** Text in which `this` is code. */
export function prose(text) {
  return text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));
}

export function empty(symbol, text) {
  return h("div", { class: "empty" }, icon(symbol), h("p", {}, text));
}

/** A link to another site. Any address but an http(s) one gives plain text. */
export function link(url, ...content) {
  if (!/^https?:\/\//i.test(url)) return h("span", {}, content);
  return h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, content);
}

export function keyLink(provider) {
  return provider.key_url && link(provider.key_url, t("Get an API key"), icon("outward"));
}

export function avatar(provider) {
  return h("span", { class: "avatar", style: { "--color": provider.color }, "aria-hidden": "true" }, provider.title[0]);
}

export function providerName(provider) {
  return h("span", { class: "named", style: { "--color": provider.color } }, provider.title);
}

/** How much of a quota or a cap is left. */
export function meter({ left, limit }, label = t("Credits left")) {
  const share = limit ? Math.min(1, Math.max(0, left / limit)) : 0;
  return h(
    "div",
    {
      class: `meter ${share > LOW_SHARE ? "" : share ? "warn" : "bad"}`,
      role: "meter",
      "aria-label": label,
      "aria-valuemax": limit,
      "aria-valuenow": left,
    },
    h("span", { style: { width: `${share * 100}%` } }),
  );
}

/** What to show of a key or a provider: its included credits if it has any, or else its quota. */
export function creditsOf({ included_left, included_limit, quota }) {
  if (included_limit) return { left: included_left, limit: included_limit, included: true };
  return quota?.limit === undefined ? null : quota;
}

export function creditsLeft({ left, limit, included }) {
  const figures = { left: number(left), limit: number(limit) };
  return included ? t("{left} of {limit} included left", figures) : t("{left} of {limit} paid left", figures);
}

/** A select. `options` holds pairs of a value and its text. */
export function select(options, chosen, choose, attributes) {
  const onchange = (event) => choose(options[event.target.selectedIndex][0]);
  const option = ([value, text]) => h("option", { value: String(value), selected: value === chosen }, text);
  return h("select", { onchange, ...attributes }, options.map(option));
}

export function toggle(checked, change, attributes) {
  return h("input", { type: "checkbox", role: "switch", checked, onchange: (event) => change(event.target.checked), ...attributes });
}

export function checkbox(label, checked, change) {
  return h("label", { class: "check" }, h("input", { type: "checkbox", checked, onchange: (event) => change(event.target.checked) }), h("span", {}, label));
}

export function segments(label, options, chosen, choose) {
  const segment = ([value, text]) => h("button", { type: "button", "aria-pressed": String(value === chosen), onclick: () => choose(value) }, text);
  return h("div", { class: "segments", role: "group", "aria-label": label }, options.map(segment));
}

/** A narrow page has no row of headings, and shows each cell's `data-label` instead. */
export function table(headings, rows, { total, ...attributes }) {
  const cells = (row) => h("tr", {}, row.map((cell, at) => h("td", { "data-label": at > 0 && (headings[at] || null) }, cell)));
  const head = h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)));
  return h("table", attributes, h("thead", {}, head), h("tbody", {}, rows.map(cells)), total && h("tfoot", {}, cells(total)));
}
