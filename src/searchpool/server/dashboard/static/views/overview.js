// Is search working, what is left, and how it has gone.

import { h } from "../core/dom.js";
import { SECOND, latency, number, percent, sum } from "../core/format.js";
import { t, translate } from "../core/i18n.js";
import { chart } from "../parts/chart.js";
import { callout, card, empty, segments } from "../parts/widgets.js";
import { creditsCard, moneyCard } from "./credits.js";
import { verdict } from "./verdict.js";

export class Overview {
  hours = 24;
  history;

  constructor(app) {
    this.app = app;
  }

  get title() {
    return t("Overview");
  }

  async load() {
    const { hours } = this;
    this.app.agents.load();
    const history = await this.app.get(`/admin/history?hours=${hours}`);
    if (hours === this.hours) this.history = history;
  }

  render() {
    const { app, history } = this;
    const spans = [[1, t("1 hour")], [6, t("6 hours")], [24, t("24 hours")]];
    const choose = (hours) => {
      this.hours = hours;
      app.refresh();
    };
    // Until something has searched, connecting an agent is the next step.
    const unused = this.hours === 24 && history && !app.storeIsAway && !sum(Object.values(history.searches).flat());
    return [
      h("div", { class: "standing" }, verdict(app), !app.problem && app.status.outlook.length > 0 && !app.status.keyless && moneyCard(app)),
      app.status.warnings.filter((warning) => app.status.messages?.[warning]?.code !== "free_low").map((warning) => callout("warn", translate(warning))),
      unused && app.agents.card(),
      h("div", { class: "heading" }, h("h2", {}, t("Traffic")), segments(t("Period"), spans, this.hours, choose)),
      app.storeIsAway && callout("warn", t("The store cannot be read, so these figures are incomplete.")),
      history && [figures(history), charts(app, history)],
      history && !unused && app.agents.card(),
    ];
  }
}

function figures({ searches, providers }) {
  const [answered, cached, failed] = [searches.answered, searches.cached, searches.failed].map(sum);
  const all = answered + cached + failed;
  const total = (name) => sum(Object.values(providers).flatMap((counts) => counts[name]));
  const figure = (label, value, hint) => h("div", { class: "card" }, h("dt", {}, label), h("dd", {}, value), h("dd", { class: "hint" }, hint));
  return h(
    "dl",
    { class: "figures" },
    figure(t("Searches"), number(all), t("Calls to providers: {calls}", { calls: number(total("ok") + total("failed")) })),
    figure(t("Success rate"), all ? percent(1 - failed / all) : "–", t("Failed: {failed}", { failed: number(failed) })),
    figure(t("Cache hits"), all ? percent(cached / all) : "–", t("Calls saved: {cached}", { cached: number(cached) })),
    figure(t("Mean latency"), total("ok") ? latency(total("ms") / total("ok")) : "–", t("Of calls that were answered")),
  );
}

function charts(app, { start, step, searches, providers }) {
  const times = searches.answered.map((_, at) => (start + at * step) * SECOND);
  const seriesOf = (count, read) =>
    app.providers
      .filter(({ name }) => sum(providers[name]?.[count] ?? []))
      .map(({ name }) => ({ ...app.provider(name), ...read(providers[name]) }));
  const counted = (values) => ({ values, summary: number(sum(values)) });
  const mean = ({ ms, ok }) => ({ values: ms.map((total, at) => (ok[at] ? total / ok[at] : null)), summary: latency(sum(ms) / sum(ok)) });
  const cache = sum(searches.cached) ? [{ title: t("Cache"), color: "var(--series-none)", ...counted(searches.cached) }] : [];

  const plot = (title, kind, series, show, otherwise) =>
    card({ title }, series.length ? chart({ kind, label: title, times, series, show }) : empty("activity", app.storeIsAway ? t("Not known while the store cannot be read.") : otherwise));
  const none = t("No search was answered in this period.");
  return h(
    "div",
    { class: "pairs" },
    plot(t("Searches by provider"), "bars", [...seriesOf("ok", ({ ok }) => counted(ok)), ...cache], number, none),
    creditsCard(app),
    plot(t("Latency"), "lines", seriesOf("ok", mean), latency, none),
    plot(t("Failed attempts"), "bars", seriesOf("failed", ({ failed }) => counted(failed)), number, t("No attempt failed in this period.")),
  );
}
