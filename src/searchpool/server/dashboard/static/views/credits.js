// What can be billed, each provider's credits, and when they run out.

import { h } from "../core/dom.js";
import { fromNow, list, moment, number, sum } from "../core/format.js";
import { t, translate } from "../core/i18n.js";
import { icon } from "../parts/icons.js";
import { button, callout, card, creditsLeft, creditsOf, empty, meter, providerName } from "../parts/widgets.js";

/** Whether any search can be billed, how many free ones are left, and whether they last. */
export function moneyCard(app) {
  const { outlook, may_bill, free_searches_low } = app.status;
  const isCapped = "max_monthly_cost" in app.settings.values;
  const tone = free_searches_low || (may_bill && !isCapped) ? "warn" : may_bill ? "info" : "good";
  const title = may_bill ? (isCapped ? t("What you pay is capped") : t("Searches can be billed")) : t("Nothing can be billed");
  // The title has said this much.
  const sentences = outlook.filter((sentence) => app.status.messages[sentence].code !== "no_bill");
  const text = sentences.map((sentence) => h("p", {}, translate(sentence)));
  return card({ class: `money ${tone}`, "aria-label": t("Money") }, h("header", {}, h("span", { class: "sign" }, icon(tone)), h("div", {}, h("h2", {}, title), text)));
}

export function creditsCard(app) {
  const providers = app.status.providers.filter(({ name, keys }) => app.provider(name).takes_key && keys.some((key) => !key.anonymous));
  const keys = providers.flatMap((provider) => provider.keys);
  const [oldest] = providers.flatMap(({ quota }) => quota?.as_of ?? []).sort();
  const onclick = () =>
    app.act("usage", async () => {
      app.status = await app.post("/admin/usage/refresh");
    });
  return card(
    {
      class: "credits",
      title: t("Credits"),
      hint: oldest && t("Vendors' figures from {time}", { time: moment(oldest) }),
      tools: keys.length > 0 && button(t("Refresh now"), { kind: "small", symbol: "refresh", busy: app.isBusy("usage"), onclick }),
    },
    keys.length ? h("ul", {}, providers.map((provider) => row(app, provider))) : empty("keys", t("Credits appear here once you add a key.")),
    keys.filter((key) => key.usage_problem).map((key) => callout("warn", t("The last refresh failed for {id}.", key), h("p", { class: "hint" }, translate(key.usage_problem)))),
  );
}

function row(app, provider) {
  const { name, keys, quota, quota_may_overlap, runs_out_at, renews_at } = provider;
  const title = providerName(app.provider(name));
  const credits = creditsOf(provider);
  if (!credits) {
    const used = number(quota?.used ?? sum(keys.map((key) => key.credits_this_month)));
    const text = keys.some((key) => key.may_bill) ? t("{used} used this month, none included", { used }) : t("{used} used this month, no known limit", { used });
    return h("li", {}, h("p", { class: "spread" }, title, h("span", { class: "hint" }, text)));
  }
  const figures = { used: number(credits.limit - credits.left) };
  const used = credits.included && keys.some((key) => key.may_bill) ? t("{used} used, billed past these", figures) : t("{used} used", figures);
  const unusable = keys.filter((key) => ["bad_key", "config"].includes(key.reason));
  const unlimited = keys.filter((key) => !creditsOf(key) && !key.anonymous && !unusable.includes(key));
  const ids = (some) => ({ ids: list(some.map((key) => key.id)) });
  return h(
    "li",
    {},
    h("p", { class: "spread" }, title, h("b", {}, creditsLeft(credits))),
    meter(credits),
    h(
      "p",
      { class: "spread hint" },
      h("span", {}, used),
      outlook(app, runs_out_at, renews_at),
    ),
    unusable.length > 0 && h("p", { class: "hint" }, t("Not counted, since they cannot be used: {ids}", ids(unusable))),
    unlimited.length > 0 && h("p", { class: "hint" }, t("Not counted, since they have no known limit: {ids}", ids(unlimited))),
    quota_may_overlap && h("p", { class: "hint" }, t("Keys of one account may be counted twice. Give them the same account label.")),
  );
}

function outlook(app, runsOutAt, renewsAt) {
  const at = runsOutAt ?? renewsAt;
  if (!at) return null;
  const figures = { when: fromNow(app.until(at)) };
  return h("span", { title: moment(at) }, runsOutAt ? t("Runs out {when} at this rate", figures) : t("Renews {when}", figures));
}
