// Adding, testing and editing a key, and changing how its provider is reached.

import { h } from "../core/dom.js";
import { languageName, number } from "../core/format.js";
import { t, translate } from "../core/i18n.js";
import { attemptCode } from "../core/words.js";
import { confirm, openDialog } from "../parts/dialog.js";
import { Form } from "../parts/form.js";
import { overruled, priceField } from "../parts/in-force.js";
import { proofFields, providerField, settingsEdit } from "../parts/provider-fields.js";
import { button, callout, checkbox, keyLink, prose } from "../parts/widgets.js";

const PROVIDERS = "providers.";
const TEST_SHOWN_MS = 120_000;
const RARER_FIELDS = ["id", "account", "qps", "burst", "price_per_credit"];

/** The key as it was shown, so that one that has taken its name since is left alone. */
export const which = ({ id, key_revision }) => ({ id, key_revision });

export async function addKey(view, provider) {
  const { app } = view;
  // A key that was deleted this month still counts for its account.
  const spending = provider.counts_free && (await app.get("/admin/spending?by=key").catch(() => null));
  const hasHadKeys =
    app.settings.keys.some((key) => key.provider === provider.name && key.has_secret) ||
    spending?.rows?.some(({ name, credits }) => credits[provider.name] && !name.endsWith("-anonymous"));
  const form = new Form(app, () => app.settings.values);
  const routing = `language_priority.${provider.home_language}`;
  const offers = {
    routing: Boolean(provider.home_language) && !app.settings.values[routing],
    test: true,
  };
  const anonymous = () => form.value("anonymous", false);
  const onlyReads = () => anonymous() && !provider.anonymous_searches;
  const hasAnonymous = app.settings.keys.some((key) => key.provider === provider.name && key.anonymous);
  const offer = (name, label) => checkbox(label, offers[name], (on) => (offers[name] = on));
  const mayBeCheaper = provider.free_plan_offer && !hasHadKeys && !Object.keys(provider.cheapest_options).some((name) => `${PROVIDERS}${provider.name}.${name}` in app.settings.values);

  const body = () => [
    provider.key_hint && callout("info", prose(t(provider.key_hint))),
    onlyReads() && callout("info", t("Without a key, {title} only reads pages. Searches need another entry.", provider)),
    provider.takes_key && !anonymous() && form.secret("secret", t("API key"), { autofocus: true, help: [t("Paste one, or several with commas between."), " ", keyLink(provider)] }),
    provider.takes_endpoint && form.secret("endpoint", t("Secret endpoint")),
    !provider.default_base_url && providerField(form, provider, "base_url"),
    provider.essentials.map((name) => providerField(form, provider, name)),
    h("div", { class: "halves" }, keyField(form, "remark"), !anonymous() && rpmField(form, provider)),
    h(
      "details",
      { open: hasProblem(form) },
      h("summary", {}, t("More options")),
      h("div", { class: "halves" }, [...RARER_FIELDS, "monthly_allowance", ...variables(provider, anonymous())].map((name) => keyField(form, name, priceOptions(app, provider, name)))),
      provider.default_base_url && providerField(form, provider, "base_url"),
      provider.anonymous_tier && !hasAnonymous && keyField(form, "anonymous"),
    ),
    proofFields(form),
    !anonymous() && [
      payChoice(form, provider),
      provider.counts_free && hasHadKeys && offer("apart", t("It is of another account than my other keys, with free credits of its own")),
      mayBeCheaper && offer("cheaper", t(provider.free_plan_offer)),
      app.status.keyless && offer("fallback", t("When no key can serve, use other vendors' keyless tiers")),
    ],
    provider.home_language &&
      !app.settings.values[routing]?.includes(provider.name) &&
      [
        offer("routing", t("Send {language} queries to {title} first", { language: languageName(provider.home_language), title: provider.title })),
        overruled(form, routing) && callout("info", overruled(form, routing)),
      ],
    offer("test", onlyReads() ? t("Test it by reading one page") : t("Test it with one small search")),
  ];

  let added, skipped;
  async function save(revision) {
    const edit = settingsEdit(form, PROVIDERS);
    if (offers.routing) edit.changes[routing] = [provider.name, ...(app.settings.values[routing] ?? [])];
    if (offers.cheaper) edit.changes[PROVIDERS + provider.name] = provider.cheapest_options;
    if (offers.fallback) edit.changes.keyless = "fallback";
    const key = { ...keyEdit(form), new_account: Boolean(offers.apart) };
    if (anonymous()) key.secret = "";
    ({ added, skipped } = await app.edit("/admin/keys/add", { provider: provider.name, ...key, ...edit }, revision));
  }
  function saved() {
    app.tell(t("Added {ids}.", { ids: added.join(", ") }));
    // Not in the toast, which the first test's outcome would replace.
    view.skipped = { provider: provider.name, notes: skipped.map((note) => translate(note)) };
    app.focus(`#${CSS.escape(`key-${added[0]}`)} button`);
    for (const id of added) {
      view.tests.delete(id);
      if (offers.test) testKey(view, id);
    }
  }
  openDialog(app, { title: t("Add {title}", provider), action: t("Add"), form, body, save, saved });
}

export function editKey(view, provider, key, live) {
  const { app } = view;
  const form = new Form(app, () => key.fields);
  const takesSecret = provider.takes_key && !key.anonymous;
  const kept = (has) => has && t("Leave blank to keep the present one");
  const clear = () => {
    app.close();
    confirm(app, {
      title: t("Clear the secret of {id}?", key),
      text: t("The key keeps its name and settings, but is not used until it has a secret again."),
      action: t("Clear"),
      save: () => app.edit("/admin/keys/clear", which(key)),
      saved: () => view.tests.delete(key.id),
    });
  };
  const placeholders = { id: key.id, qps: live.qps, burst: live.burst };
  const field = (name) => (name === "rpm" ? rpmField(form, provider) : keyField(form, name, { placeholder: placeholders[name], ...priceOptions(app, provider, name) }));
  // No setting raises the limit of an anonymous tier.
  const offered = (name) => !(key.anonymous && ["rpm", "qps", "burst"].includes(name));
  const body = () => [
    takesSecret &&
      form.secret("secret", t("API key"), {
        autofocus: true,
        placeholder: kept(key.has_secret),
        help: key.has_secret && [t("A secret can be replaced, but never read back."), " ", button(t("Clear the secret"), { kind: "plain", onclick: clear })],
      }),
    provider.takes_endpoint && form.secret("endpoint", t("Secret endpoint"), { placeholder: kept(key.has_endpoint), help: t("To change it, enter the API key again too.") }),
    h("div", { class: "halves" }, ["remark", "rpm", "monthly_allowance", ...RARER_FIELDS, ...variables(provider, key.anonymous)].filter(offered).map(field)),
    !key.anonymous && payChoice(form, provider),
  ];
  const save = (revision) => app.edit("/admin/keys/update", { ...which(key), ...keyEdit(form) }, revision);
  const saved = () => {
    view.tests.delete(key.id);
    app.tell(t("Saved. The next search uses it."));
  };
  openDialog(app, { title: t("Edit {id}", key), action: t("Save"), form, body, save, saved });
}

export function changeConnection(app, provider) {
  const form = new Form(app, () => app.settings.values);
  openDialog(app, {
    title: t("How {title} is reached", provider),
    action: t("Save"),
    form,
    body: () => [[...provider.essentials, "base_url", "proxy"].map((name) => providerField(form, provider, name)), proofFields(form)],
    save: (revision) => app.edit("/admin/settings", settingsEdit(form), revision),
    saved: () => app.tell(t("Saved. The next search uses it.")),
  });
}

export function testKey(view, id) {
  view.tests.delete(id);
  return view.app.act(`test ${id}`, async () => {
    const [attempt] = await runTests(view, { id });
    const { label, tone } = attemptCode(attempt.code);
    view.app.tell(`${id}: ${label}`, tone);
  });
}

export function testAllKeys(view) {
  view.tests.clear();
  return view.app.act("testing all", async () => {
    const attempts = await runTests(view, {});
    const passed = attempts.filter(({ code }) => code === "OK").length;
    view.app.tell(t("Passed: {passed} of {count}.", { passed, count: attempts.length }), passed === attempts.length ? "good" : "bad");
  });
}

async function runTests({ app, tests }, keys) {
  const { attempts } = await app.post("/admin/keys/test", keys);
  await app.refresh();
  const states = new Map(app.status.providers.flatMap(({ keys }) => keys).map((live) => [live.id, live]));
  for (const attempt of attempts) {
    const live = states.get(attempt.key_id) ?? {};
    tests.set(attempt.key_id, { ...attempt, reason: live.reason, at: Date.now(), facts: facts(app, attempt, live) });
  }
  return attempts;
}

/** A key's last test, until it is old or something has happened that may have changed the outcome. */
export function lastTest({ app, tests }, id, live) {
  const test = tests.get(id);
  if (test && (test.facts !== facts(app, test, live) || Date.now() - test.at > TEST_SHOWN_MS)) tests.delete(id);
  return tests.get(id);
}

function facts({ settings }, { key_id, code }, live) {
  const key = settings.keys.find(({ id }) => id === key_id);
  return JSON.stringify([key?.key_revision, live.reason, code !== "OK" && [settings.revision, live.credits_this_month]]);
}

/** For a vendor that bills unasked. Unless this is ticked, the key stops at the free credits. */
function payChoice(form, provider) {
  const label = t("Pay for more than the {free} free searches a month", { free: number(provider.free_credits) });
  const choose = (on) => form.set("monthly_allowance", on ? { value: "unlimited", text: "unlimited" } : { value: null, text: "" });
  return provider.bills_past_free && checkbox(label, form.value("monthly_allowance") === "unlimited", choose);
}

function keyField(form, name, options) {
  return form.field(name, form.app.catalog.key[name], options);
}

function priceOptions(app, provider, name) {
  return name === "price_per_credit" ? priceField(app, provider, app.settings.values[`providers.${provider.name}.${name}`]) : {};
}

function rpmField(form, provider) {
  const schema = form.app.catalog.key.rpm;
  return form.field("rpm", { ...schema, default: provider.default_rpm ?? schema.default });
}

function variables(provider, anonymous) {
  return [provider.takes_key && !anonymous && "api_key_env", provider.takes_endpoint && "endpoint_env"].filter(Boolean);
}

function keyEdit(form) {
  const { secret = "", endpoint = "", ...rest } = form.changes();
  const fields = Object.entries(rest).filter(([name]) => name in form.app.catalog.key);
  return { secret, endpoint, fields: Object.fromEntries(fields) };
}

function hasProblem(form) {
  return Object.keys(form.problems).some((path) => !["secret", "endpoint", "remark", "rpm"].includes(path));
}
