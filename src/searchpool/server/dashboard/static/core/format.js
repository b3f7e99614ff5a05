// Numbers and times as people read them, in the user's language.

import { language, t } from "./i18n.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const formats = new Map();

// Making a format costs far more than using it, and a chart needs hundreds each second.
function format(Kind, options) {
  const name = language + Kind.name + JSON.stringify(options);
  if (!formats.has(name)) formats.set(name, new Kind(language, options));
  return formats.get(name);
}

export const number = (value) => format(Intl.NumberFormat, { maximumFractionDigits: 2 }).format(value);

export const money = (amount, currency) =>
  format(Intl.NumberFormat, { style: "currency", currency, maximumFractionDigits: amount < 0.1 ? 6 : amount < 1 ? 3 : 2 }).format(amount);

/** Amounts by currency, as in "$5 + CN¥20". */
export const amounts = (cost) => Object.entries(cost).map(([currency, amount]) => money(amount, currency)).join(" + ") || "0";

export const percent = (share) =>
  format(Intl.NumberFormat, { style: "percent", maximumFractionDigits: 1, roundingMode: "floor" }).format(share);

export const latency = (ms) => (ms < SECOND ? `${Math.round(ms)} ms` : `${number(ms / SECOND)} s`);

export const clock = (time) => format(Intl.DateTimeFormat, { timeStyle: "short", hourCycle: "h23" }).format(new Date(time));

export const day = (time, timeZone) => format(Intl.DateTimeFormat, { dateStyle: "medium", timeZone }).format(new Date(time));

/** A day in UTC without its year, as in "May 10". */
export const shortDay = (time) => format(Intl.DateTimeFormat, { month: "short", day: "numeric", timeZone: "UTC" }).format(new Date(time));

export const monthName = (month) => format(Intl.DateTimeFormat, { year: "numeric", month: "long", timeZone: "UTC" }).format(new Date(month));

export function moment(time) {
  const ofDay = format(Intl.DateTimeFormat, { timeStyle: "medium", hourCycle: "h23" }).format(new Date(time));
  return day(time) === day(Date.now()) ? ofDay : `${day(time)} ${ofDay}`;
}

/** "in 3 days" or "20 seconds ago". */
export function fromNow(ms) {
  const size = Math.abs(ms);
  if (size < SECOND) return t("now");
  const units = Object.entries({ day: DAY, hour: HOUR, minute: MINUTE });
  const [unit, length] = units.find(([, length]) => size >= 2 * length) ?? ["second", SECOND];
  // Chinese comes with no space after the number, unlike the rest of the page.
  return format(Intl.RelativeTimeFormat, {}).format(Math.round(ms / length), unit).replace(/\d(?=\p{L})/u, "$& ");
}

export const list = (items) => format(Intl.ListFormat, { style: "narrow" }).format(items);

export const languageName = (code) => format(Intl.DisplayNames, { type: "language" }).of(code);

export const sum = (numbers) => numbers.reduce((total, value) => total + value, 0);
