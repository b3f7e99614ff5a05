// What is in force, for the settings whose value alone would mislead.

import { list, money } from "../core/format.js";
import { t } from "../core/i18n.js";
import { keylessMode } from "../core/words.js";

/** Why the value at `path` has no effect, or not everywhere, under the form's other values. */
export function overruled(form, path) {
  const { app } = form;
  const [setting, provider, field] = path.split(".");
  const pinned = form.value("default_provider");
  if (pinned && ["provider_priority", "language_priority"].includes(setting)) {
    return t("This order is not in force while {title} is the pinned provider.", app.provider(pinned));
  }
  const priced = field === "price_per_credit" ? app.settings.keys.filter((key) => key.provider === provider && key.fields.price_per_credit != null) : [];
  return priced.length > 0 && t("This price is not in force for the keys that have their own: {ids}.", { ids: list(priced.map((key) => key.id)) });
}

export function noteOn(form, path) {
  return overruled(form, path) || (form.value(path) === null && whenUnset(form, path));
}

/** The `keyless` setting, with its default worked out. `value` gives a setting by its path. */
export function keylessInForce(value) {
  const exaIsOn = value("providers.exa.enabled") !== false && (value("allowed_providers")?.includes("exa") ?? true);
  return value("keyless") ?? (exaIsOn ? "auto" : "off");
}

/** The options of a field for a price: its currency, and the price that holds if it is left blank. */
export function priceField(app, provider, providersPrice) {
  const [listed, currency] = app.settings.prices[provider.name] ?? [];
  if (providersPrice != null) return { unit: currency, placeholder: t("The provider's: {price}", { price: money(providersPrice, currency) }) };
  return { unit: currency, placeholder: listed == null ? t("No known list price") : t("List price: {price}", { price: money(listed, currency) }) };
}

function whenUnset(form, path) {
  if (path === "keyless") return keylessMode(keylessInForce((at) => form.value(at)));
  if (path === "provider_priority") return t("Until you change this order, a provider with included credits goes before one that must be paid.");
  if (!path.endsWith(".search_depth")) return null;
  if (form.value(path.replace(/search_depth$/, "auto_parameters"))) return t("In force: the depth that Tavily chooses, since auto parameters are on.");
  return t("In force: advanced, but basic for a client that calls in Tavily's format and names no depth.");
}
