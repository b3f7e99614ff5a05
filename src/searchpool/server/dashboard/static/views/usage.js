// A month's or a day's requests, credits and money, and what the cache saved.

import { h } from "../core/dom.js";
import { money, number } from "../core/format.js";
import { t } from "../core/i18n.js";
import { card, empty, providerName, segments, select, table } from "../parts/widgets.js";

export class Usage {
  asked = { by: "provider", month: "", day: "" };
  report;

  constructor(app) {
    this.app = app;
  }

  get title() {
    return t("Usage");
  }

  async load() {
    const { asked } = this;
    const report = await this.app.get(`/admin/spending?${new URLSearchParams(asked)}`);
    if (asked === this.asked) this.report = { ...report, by: asked.by };
  }

  render() {
    if (!this.report) return h("p", { class: "empty" }, t("Loading…"));
    const { by, month, day, months, days, rows } = this.report;
    const groupings = { provider: t("Provider"), key: t("Key"), client: t("Client") };
    const headings = [groupings[by], t("Requests"), t("Credits"), t("Cost"), t("Paid"), t("From the cache"), t("Saved")];
    // A narrow page has no row of headings.
    const labelled = (cell, at) => (at ? h("span", { "data-label": headings[at] }, cell) : cell);
    return card(
      { title: t("Usage"), hint: t("Money is an estimate, from list prices or your own. Cost counts included credits too, and Paid does not. Dates are in UTC."), class: "listing" },
      h(
        "div",
        { class: "filters" },
        segments(t("Group by"), Object.entries(groupings), this.asked.by, (by) => this.#ask({ by })),
        select(
          [...months, ...days].map((each) => [each, each === days[0] ? t("Today") : each]),
          this.asked.day || this.asked.month || day || month,
          (period) => this.#ask(days.includes(period) ? { month: "", day: period } : { month: period, day: "" }),
          { "aria-label": t("Period") },
        ),
      ),
      rows.length ? table(headings, rows.map((row) => this.#cells(by, row).map(labelled)), { class: "usage" }) : empty("usage", t("Nothing was counted in this period.")),
    );
  }

  #cells(by, row) {
    const { app } = this;
    const named = by === "client" && row.name === "(unattributed)" ? t("(unattributed)") : row.name;
    const credits = Object.entries(row.credits).map(([name, amount]) => `${number(amount)} ${by === "provider" ? "" : app.provider(name).title}`.trim());
    return [
      by === "provider" ? providerName(app.provider(row.name)) : h("b", {}, named),
      number(row.requests),
      credits.join(" · ") || "0",
      spent(row),
      spent({ ...row, cost: row.paid }),
      number(row.cached ?? 0),
      spent(row.saved ?? {}),
    ];
  }

  async #ask(change) {
    this.asked = { ...this.asked, ...change };
    await this.app.act(`spending ${JSON.stringify(this.asked)}`, () => this.load());
  }
}

function spent({ cost = {}, unpriced }) {
  const known = Object.entries(cost).map(([currency, amount]) => money(amount, currency));
  return [...known, ...(unpriced ? [t("unknown")] : [])].join(" + ") || "0";
}
