// One key: what it is, how it is doing, and what can be done to it.

import { h } from "../core/dom.js";
import { fromNow, latency, list, money, number } from "../core/format.js";
import { t, translate } from "../core/i18n.js";
import { attemptCode, keyState, learnedRate, origin } from "../core/words.js";
import { confirm } from "../parts/dialog.js";
import { button, callout, creditsLeft, creditsOf, iconButton, meter, pill, tag } from "../parts/widgets.js";
import { editKey, lastTest, testKey, which } from "./key-dialogs.js";

const MASK = "••••••••";

/** `key` is as it is set up, and `live` as the pool finds it. */
export function keyRow(view, provider, key, live) {
  const { app } = view;
  const state = keyState(live);
  const test = lastTest(view, key.id, live);
  return h(
    "li",
    { class: "key", id: `key-${key.id}`, "aria-label": key.id },
    identity(provider, key),
    h(
      "div",
      {},
      pill(state),
      h("p", { class: "hint" }, live.reason && live.until ? t("Next try {when}", { when: fromNow(Math.max(0, app.until(live.until))) }) : rate(live)),
    ),
    quota(live),
    actions(view, provider, key, live),
    live.reason && callout(state.tone, state.advice, live.message && h("p", { class: "hint" }, translate(live.message))),
    live.learned_rpm && callout("warn", learnedRate(live)),
    test && outcome(test),
  );
}

function identity(provider, key) {
  const { remark, account } = key.fields;
  const keyless = key.anonymous || !provider.takes_key;
  const badge = keyless ? tag(t("Keyless")) : key.has_secret ? tag(t("Configured"), "good") : tag(t("Not configured"), "bad");
  const source = [key.has_secret && MASK, origin(key), key.has_endpoint && t("endpoint {mask}", { mask: MASK })];
  return h(
    "div",
    {},
    h("h3", {}, key.id, badge, account && tag(t("Account: {account}", { account }))),
    remark && h("p", {}, remark),
    h("p", { class: "hint" }, source.filter(Boolean).join(" · ")),
  );
}

function rate({ rpm, qps }) {
  const rates = [rpm && t("{rpm} a minute", { rpm: number(rpm) }), qps && t("{qps} a second", { qps: number(qps) })];
  return list(rates.filter(Boolean));
}

function quota(live) {
  const { quota, may_bill, credits_this_month, dollars_this_month } = live;
  const credits = creditsOf(live);
  if (credits) {
    const source = credits.included && may_bill ? t("Then billed") : quota?.source === "allowance" ? t("Allowance") : quota?.plan;
    return h("div", { class: "quota" }, meter(credits), h("p", { class: "spread hint" }, h("span", {}, creditsLeft(credits)), h("span", {}, source)));
  }
  const used = credits_this_month !== undefined && t("{used} used this month", { used: number(credits_this_month) });
  return h("p", { class: "hint" }, used, dollars_this_month && ` · ${money(dollars_this_month, "USD")}`);
}

function actions(view, provider, key, live) {
  const { app } = view;
  const { id } = key;
  const reset = () =>
    app.act(`reset ${id}`, async () => {
      await app.post("/admin/keys/reset", { id });
      view.tests.delete(id);
      await app.refresh();
      const after = app.status.providers.flatMap(({ keys }) => keys).find((each) => each.id === id);
      if (after?.reason) app.tell(`${id}: ${keyState(after).advice}`, "bad");
      else app.tell(t("{id} is back in service.", key));
    });
  const remove = () =>
    confirm(app, {
      title: t("Delete {id}?", key),
      text: t("The pool stops using it, and a secret that is stored for it is erased."),
      action: t("Delete"),
      save: () => app.edit("/admin/keys/remove", which(key)),
      saved: () => view.tests.delete(id),
    });
  const usable = !["off", "missing"].includes(live.state);
  const test = key.anonymous && !provider.anonymous_searches ? t("Reads one page") : t("Makes one small search");
  return h(
    "div",
    { class: "actions" },
    usable && live.reason && button(t("Reset"), { kind: "small", busy: app.isBusy(`reset ${id}`), onclick: reset }),
    usable && button(t("Test"), { kind: "small", title: test, busy: app.isBusy(`test ${id}`), onclick: () => testKey(view, id) }),
    iconButton("edit", t("Edit"), { onclick: () => editKey(view, provider, key, live) }),
    iconButton("trash", t("Delete"), { onclick: remove }),
  );
}

function outcome({ code, ms, message, reason }) {
  if (code === "OK") return callout("good", t("The test passed in {time}.", { time: latency(ms) }));
  // A key that the test took out of service says why already.
  return !reason && callout("bad", t("The test failed: {label}.", attemptCode(code)), h("p", { class: "hint" }, translate(message ?? "")));
}
