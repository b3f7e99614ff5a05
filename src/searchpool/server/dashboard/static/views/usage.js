// A month's or a day's calls, credits and money, and what the cache saved.

import { seriesColor } from "../core/app.js";
import { h } from "../core/dom.js";
import { money, monthName, number, shortDay, sum } from "../core/format.js";
import { t } from "../core/i18n.js";
import { chart } from "../parts/chart.js";
import { card, empty, providerName, segments, select, table } from "../parts/widgets.js";

const FEWEST_DAYS_CHARTED = 7;

export class Usage {
  /** At most one of `month` and `day` is set. With neither, it is this month. */
  asked = { by: "provider", month: "", day: "" };
  report;
  /** What the chart shows: the cost in this currency, or else calls. */
  currency = null;

  constructor(app) {
    this.app = app;
  }

  get title() {
    return t("Usage");
  }

  async load() {
    const { asked } = this;
    const report = await this.app.get(`/admin/spending?${new URLSearchParams({ ...asked, daily: "" })}`);
    if (asked === this.asked) this.report = { ...report, by: asked.by };
  }

  render() {
    // Old figures would pass for the present ones.
    if (this.app.problem) return null;
    if (!this.report) return h("p", { class: "empty" }, t("Loading…"));
    const { by, rows } = this.report;
    const groupings = { provider: t("Provider"), key: t("Key"), client: t("Client") };
    const headings = [groupings[by], by === "client" && t("Requests"), t("Calls"), t("From the cache"), t("Credits"), t("Cost"), t("Paid"), t("Saved")].filter(Boolean);
    const total = this.#cells(h("b", {}, t("Total")), added(rows), false);
    return [
      h("div", { class: "heading wraps" }, segments(t("Group by"), Object.entries(groupings), this.asked.by, (by) => this.#ask({ by })), this.#period()),
      this.#chart(),
      card(
        { "aria-label": t("Usage"), class: "listing" },
        rows.length
          ? table(headings, rows.map((row) => this.#cells(providerName(this.#series(row.name)), row, true)), { class: "usage", total })
          : empty("usage", t("Nothing was counted in this period.")),
        h(
          "footer",
          { class: "hint" },
          h("p", {}, t("Calls are those that a provider answered. One request can take several calls, or none if the cache answers.")),
          h("p", {}, t("Money is an estimate, from list prices or your own. Cost counts included credits too, and Paid does not. Dates are in UTC.")),
        ),
      ),
    ];
  }

  #period() {
    const { months, days } = this.report;
    const month = this.asked.month || this.asked.day.slice(0, 7) || months[0];
    const dayOptions = days.filter((day) => day.startsWith(month)).map((day) => [day, day === days[0] ? t("Today") : shortDay(day)]);
    return h(
      "div",
      { class: "filters" },
      select(months.map((each) => [each, monthName(each)]), month, (month) => this.#ask({ month, day: "" }), { "aria-label": t("Month") }),
      select([["", t("Whole month")], ...dayOptions], this.asked.day, (day) => this.#ask({ day, month: day ? "" : month }), { "aria-label": t("Day") }),
    );
  }

  #chart() {
    const { by, day, daily, rows } = this.report;
    // The days come newest first.
    const days = daily.slice(0, Math.max(FEWEST_DAYS_CHARTED, daily.findLastIndex(({ rows }) => rows.length) + 1)).reverse();
    const dailyRows = days.flatMap(({ rows }) => rows);
    if (!dailyRows.length) return null;
    const currencies = Object.keys(added(dailyRows).cost);
    const currency = currencies.includes(this.currency) ? this.currency : null;
    const measure = (row) => (currency ? row?.cost[currency] : row && calls(by, row)) ?? 0;
    const show = currency ? (amount) => money(amount, currency) : number;
    const of = (rows, name) => measure(rows.find((row) => row.name === name));
    const series = this.#names
      .map((name) => ({ ...this.#series(name), values: days.map(({ rows }) => of(rows, name)), summary: show(of(rows, name)) }))
      .filter(({ values }) => sum(values));
    const measures = [[null, t("Calls")], ...currencies.map((each) => [each, t("Cost in {currency}", { currency: each })])];
    const choose = (each) => {
      this.currency = each;
      this.app.redraw();
    };
    const chooseDay = (chosen) => this.#ask(chosen === day ? { month: day.slice(0, 7), day: "" } : { month: "", day: chosen });
    const lacksDays = !day && sum(rows.map(measure)) > sum(dailyRows.map(measure)) + 1e-3;
    return card(
      { class: "days", title: t("Day by day"), hint: lacksDays && t("Some of this month has no figures by day, so the chart shows less than the table."), tools: segments(t("Show as"), measures, currency, choose) },
      chart({ kind: "bars", label: t("Day by day"), times: days.map((each) => each.day), series, show, when: shortDay, chosen: day, choose: chooseDay }),
    );
  }

  get #names() {
    const { rows, daily } = this.report;
    return [...new Set([...rows, ...daily.flatMap((day) => day.rows)].map(({ name }) => name))].sort();
  }

  /** The title and the colour of a row, in the table and the chart alike. */
  #series(name) {
    if (this.report.by === "provider") return this.app.provider(name);
    return { title: name === "(unattributed)" ? t("(unattributed)") : name, color: seriesColor(this.#names.indexOf(name)) };
  }

  /** The credits of different providers do not add up, so a total has none. */
  #cells(name, row, withCredits) {
    const { by } = this.report;
    const credit = ([provider, amount]) => h("span", {}, by === "client" ? `${this.app.provider(provider).title} ${number(amount)}` : number(amount));
    const credits = Object.entries(row.credits ?? {}).map(credit);
    return [
      name,
      ...(by === "client" ? [number(row.requests)] : []),
      number(calls(by, row)),
      number(row.cached ?? 0),
      withCredits && h("span", { class: "facts" }, credits.length ? credits : "0"),
      spent(row),
      spent({ ...row, cost: row.paid }),
      spent(row.saved ?? {}),
    ];
  }

  async #ask(change) {
    this.asked = { ...this.asked, ...change };
    await this.app.act(`spending ${JSON.stringify(this.asked)}`, () => this.load());
  }
}

/** In the row of a provider or a key, `requests` counts calls. */
const calls = (by, row) => (by === "client" ? (row.calls ?? 0) : row.requests);

/** The sum of rows, field by field, at any depth. */
function added(rows) {
  const total = {};
  for (const field of new Set(rows.flatMap(Object.keys).sort())) {
    const values = rows.flatMap((row) => row[field] ?? []);
    if (field !== "name") total[field] = typeof values[0] === "number" ? sum(values) : added(values);
  }
  return total;
}

function spent({ cost = {}, unpriced }) {
  const known = Object.entries(cost).map(([currency, amount]) => money(amount, currency));
  const parts = [...known, ...(unpriced ? [t("unknown")] : [])];
  return h("span", { class: "amounts" }, parts.length ? parts.map((part, at) => [at > 0 && " ", h("span", {}, at ? `+ ${part}` : part)]) : "0");
}
