// A provider's settings in a form, and the proof that the gateway asks for before it moves a secret.

import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { noteOn, priceField } from "./in-force.js";
import { callout } from "./widgets.js";

const PROOF = "proof:";
const ADDRESS = /^(?:providers\.(\w+)\.)?(?:base_url|proxy)$/;

export function providerField(form, provider, name) {
  const path = `providers.${provider.name}.${name}`;
  let schema = provider.fields[name];
  // An unset depth is not the same as any one depth, so it is a choice of its own.
  if (name === "search_depth") schema = { ...schema, anyOf: [schema, { type: "null" }], default: null };
  const placeholder = name === "base_url" ? provider.default_base_url || "https://search.example.com" : undefined;
  return form.field(path, schema, { placeholder, note: noteOn(form, path), ...(name === "price_per_credit" && priceField(form.app, provider)) });
}

/** A field for each secret that the form's edits would send somewhere new. `under` keeps those that one path moves. */
export function proofFields(form, under) {
  const paths = Object.entries(form.changes()).flatMap(([path, value]) => (value && value !== "off" && ADDRESS.test(path) ? [path] : []));
  const firstToMove = (key) => paths.find((path) => [undefined, key.provider].includes(ADDRESS.exec(path)[1]));
  const keys = form.app.settings.keys.filter((key) => key.has_secret && firstToMove(key) && (!under || under === firstToMove(key)));
  const fields = (key) => [
    form.secret(`${PROOF}secret:${key.id}`, t("Secret of {id}", key)),
    key.has_endpoint && form.secret(`${PROOF}endpoint:${key.id}`, t("Endpoint of {id}", key)),
  ];
  return (
    keys.length > 0 &&
    h("div", { class: "proof" }, callout("warn", t("This sends secrets to a new address. Enter them again, to show that they are yours.")), keys.map(fields))
  );
}

/** The `changes` and `secrets` of a request. `prefix` leaves out a form's other fields. */
export function settingsEdit(form, prefix = "") {
  const changes = Object.entries(form.changes()).filter(([path]) => path.startsWith(prefix) && !path.startsWith(PROOF));
  return { changes: Object.fromEntries(changes), secrets: Object.values(form.changes(PROOF)) };
}
