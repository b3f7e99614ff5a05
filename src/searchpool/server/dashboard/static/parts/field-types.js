// What a setting's JSON schema asks of a form: a choice, typed text, or either.

import { DAY, MINUTE, SECOND, number } from "../core/format.js";
import { t } from "../core/i18n.js";

/** The fixed `choices`, the schema of a `typed` value if one is allowed, and the `unit` to type in. */
export function fieldType(name, schema) {
  const variants = schema.anyOf ?? [schema];
  const choicesOf = (variant) => variant.enum ?? { boolean: [true, false], null: [null] }[variant.type] ?? [];
  const choices = variants.flatMap(choicesOf).sort((a, b) => (b === null) - (a === null));
  return {
    choices,
    typed: variants.find((variant) => !choicesOf(variant).length),
    /** A word that may be typed in place of a number. */
    word: variants.find((variant) => variant.const)?.const,
    isSwitch: schema.type === "boolean",
    hasChoice: choices.some((choice) => choice !== null),
    unit: name.endsWith("_ms") ? timeUnit(schema.default) : { size: 1 },
  };
}

function timeUnit(usual) {
  if (usual >= DAY) return { size: DAY, name: t("days") };
  if (usual >= 5 * MINUTE) return { size: MINUTE, name: t("minutes") };
  return { size: SECOND, name: t("seconds") };
}

export function choiceText(choice) {
  if (choice === null) return t("Not set");
  if (typeof choice === "boolean") return choice ? t("Yes") : t("No");
  if (choice.startsWith("search")) return choice; // An engine, as its vendor's price list names it.
  return t(CHOICES[choice] ?? choice[0].toUpperCase() + choice.slice(1).replaceAll(/[-_]/g, " "));
}

const CHOICES = { day: "Past day", week: "Past week", month: "Past month", year: "Past year", json: "JSON", sec: "SEC filings", serp: "SERP" };

export function toText(value, { unit }) {
  if (value?.constructor === Object) return Object.entries(value).flat().join(" ") || "0";
  if (Array.isArray(value)) return value.join(", ");
  return typeof value === "number" ? String(Number((value / unit.size).toPrecision(6))) : (value ?? "");
}

/** A value as it reads in a sentence. */
export function valueText(value, type) {
  if (type.choices.includes(value ?? null)) return choiceText(value ?? null);
  return [toText(value, type) || t("None"), type.unit.name].filter(Boolean).join(" ");
}

/** `{ value }`, or else `{ problem }`. Blank text stands for the default. */
export function fromText(text, { typed, unit, hasChoice, word }) {
  if (!text.trim()) return hasChoice ? { problem: t("Enter a value.") } : { value: null };
  if (text.trim().toLowerCase() === word) return { value: word };
  if (typed.type === "array") return { value: text.split(/[,，、;；\n]/).map((item) => item.trim()).filter(Boolean) };
  if (typed.type === "string") return { value: text.trim() };

  // A Chinese keyboard types full-width digits, and a full stop of its own.
  const digits = text.normalize("NFKC").replace("。", ".").trim();
  if (!/^-?(\d+\.?\d*|\.\d+)$/.test(digits)) return { problem: t("Enter a number, with no unit or separator.") };
  // Rounded away from 0, which often turns a limit off.
  const value = unit.size === 1 ? Number(digits) : Math.round(digits * unit.size) || Math.sign(digits);
  const limit = (bound) => ({ limit: bound / unit.size < 0.01 ? bound / unit.size : number(bound / unit.size) });
  if (typed.type === "integer" && !Number.isInteger(value)) return { problem: t("Enter a whole number.") };
  if (value < typed.minimum) return { problem: t("Enter {limit} or more.", limit(typed.minimum)) };
  if (value <= typed.exclusiveMinimum) return { problem: t("Enter more than {limit}.", limit(typed.exclusiveMinimum)) };
  if (value > typed.maximum) return { problem: t("Enter {limit} or less.", limit(typed.maximum)) };
  return { value };
}
