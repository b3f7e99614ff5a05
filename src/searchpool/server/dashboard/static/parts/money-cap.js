// The control for a cap in money: none, nothing at all, or an amount in each currency.

import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { fromText } from "./field-types.js";
import { select } from "./widgets.js";

const CURRENCIES = ["USD", "CNY"];
const AMOUNT = { typed: { type: "number", minimum: 0 }, unit: { size: 1 } };

export function moneyCap(form, path, _, attributes) {
  const saved = form.value(path);
  // What is being typed is kept by currency, since it may not be a number yet.
  const texts = form.edits.get(path)?.texts ?? (saved && Object.keys(saved).length ? saved : null);
  function typed(texts) {
    const read = Object.entries(texts).map(([currency, text]) => [currency, fromText(String(text), AMOUNT)]);
    const value = Object.fromEntries(read.filter(([, { value }]) => value != null).map(([currency, { value }]) => [currency, value]));
    const problem = read.find(([, { problem }]) => problem)?.[1].problem ?? (Object.keys(value).length ? undefined : t("Enter a value."));
    form.set(path, { texts, value, problem });
  }
  const choose = (kind) => (kind === "some" ? typed({}) : form.set(path, { value: kind === "never" ? {} : null }));
  const options = [["none", t("No cap")], ["never", t("Never pay")], ["some", t("Up to…")]];
  const input = (currency) =>
    h(
      "span",
      { class: "with-unit" },
      h("input", { type: "text", inputmode: "decimal", "aria-label": currency, value: texts[currency] ?? "", oninput: ({ target }) => typed({ ...texts, [currency]: target.value }) }),
      h("span", {}, currency),
    );
  return [
    select(options, texts ? "some" : saved ? "never" : "none", choose, attributes),
    texts && [...new Set([...CURRENCIES, ...Object.keys(texts)])].map(input),
    texts && h("p", { class: "hint" }, t("Nothing is spent in a currency left blank.")),
  ];
}
