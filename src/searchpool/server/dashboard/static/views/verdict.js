// Whether search is working, and what stands in its way.

import { h } from "../core/dom.js";
import { SECOND, fromNow, list } from "../core/format.js";
import { t, translate } from "../core/i18n.js";
import { failure, keyState, learnedRate } from "../core/words.js";
import { icon } from "../parts/icons.js";
import { button, card, pill, providerName } from "../parts/widgets.js";

const TROUBLES_SHOWN = 4;
const TRUSTED_MS = 15 * SECOND;

export function verdict(app) {
  const { problem, providers, now } = app.status;
  // A gateway that hangs gives no error, and so only the status's age tells.
  if (app.problem || app.until(now) < -TRUSTED_MS) {
    return card({ class: "verdict warn" }, heading("warn", t("The state of search is not known"), t("The page cannot get the gateway's status.")));
  }
  const keys = providers.flatMap(({ name, keys }) => keys.map((key) => ({ ...key, provider: name })));
  const [tone, ...words] = judge(app, keys);
  const rows = troubles(app, keys);
  const more = rows.length - TROUBLES_SHOWN;
  return card(
    { class: `verdict ${tone}` },
    heading(tone, ...words),
    rows.length > 0 && h("ul", {}, rows.slice(0, TROUBLES_SHOWN), more > 0 && h("li", { class: "hint" }, t("And {more} more.", { more }))),
    problem && h("details", {}, h("summary", {}, t("What agents are told")), h("p", { class: "hint" }, translate(problem))),
  );
}

function heading(tone, title, text, action) {
  return h("header", {}, h("span", { class: "sign" }, icon(tone)), h("div", {}, h("h2", {}, title), text && h("p", {}, text)), action);
}

/** The tone, the title, the text and the button. A `caveat` is spelled out among the warnings. */
function judge(app, keys) {
  const { working, keyless, reason, problem, caveat, cache_only, providers } = app.status;
  const toKeys = (text, kind) => app.views.has("keys") && button(text, { kind, onclick: () => app.show("keys") });
  if (cache_only) return working ? ["warn", t("Only the cache answers")] : ["bad", t("Search is not working"), translate(problem)];
  if (!working) {
    const capped = reason === "quota" && !keys.some((key) => key.reason === "quota");
    const text = capped ? t("Every key has reached a monthly cap. Raise it, or add another key.") : failure(reason);
    return ["bad", t("Search is not working"), text, toKeys(t("Manage keys"), "primary")];
  }
  if (caveat) return ["warn", t("Search may not be working"), null, toKeys(t("Manage keys"))];
  if (keyless) {
    const names = providers.map(({ name }) => app.provider(name)).filter((each) => each.anonymous_searches);
    const text = t("You have no key yet, so searches go to the free, keyless tiers of {names}. Add a key for more.", { names: list(names.map(({ title }) => title)) });
    return ["good", t("Search is working"), text, toKeys(t("Add your first key"), "primary")];
  }
  // The keyless tiers that wait behind the user's keys are not counted with them.
  const own = keys.filter((key) => !key.anonymous || app.settings.keys.some(({ id }) => id === key.id));
  const ready = own.filter((key) => !key.reason).length;
  if (!ready) return ["warn", t("Only keyless tiers answer"), t("None of your keys can serve just now."), toKeys(t("Manage keys"), "primary")];
  return ["good", t("Search is working"), t("Keys ready: {ready} of {all}", { ready, all: own.length }), toKeys(t("Manage keys"))];
}

function troubles(app, keys) {
  const { breakers } = app.status;
  const row = (provider, id, state) =>
    h("li", {}, h("span", {}, providerName(app.provider(provider)), id && h("code", {}, id)), pill(state), h("span", { class: "hint" }, state.advice));
  function open({ provider, message, until }) {
    const wait = app.until(until);
    const next = wait < SECOND ? t("The next search tests it.") : t("Next try {when}", { when: fromNow(wait) });
    return row(provider, null, { tone: "bad", label: t("Circuit breaker open"), advice: `${translate(message)} · ${next}` });
  }
  const behindBreaker = (key) => key.reason === "outage" && breakers.some((breaker) => breaker.keys.includes(key.id));
  return [
    ...breakers.map(open),
    ...keys.filter((key) => key.reason && !behindBreaker(key)).map((key) => row(key.provider, key.id, keyState(key))),
    ...keys.filter((key) => key.learned_rpm && !key.reason).map((key) => row(key.provider, key.id, { tone: "warn", label: t("Slowed"), advice: learnedRate(key) })),
  ];
}
