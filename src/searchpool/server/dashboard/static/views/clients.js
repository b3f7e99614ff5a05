// Who may use the gateway: the connected agents, and the tokens with their rules and use.

import { ApiError } from "../core/app.js";
import { h } from "../core/dom.js";
import { amounts, day, list, number } from "../core/format.js";
import { t, translate } from "../core/i18n.js";
import { copyable } from "../parts/copyable.js";
import { confirm, openDialog } from "../parts/dialog.js";
import { Form } from "../parts/form.js";
import { moneyCap } from "../parts/money-cap.js";
import { PROVIDER_CONTROLS } from "../parts/provider-order.js";
import { button, callout, card, prose, table, tag } from "../parts/widgets.js";
import { HOSTS } from "./agents.js";

const CAP = { anyOf: [{ type: "integer", minimum: 1 }, { type: "null" }] };
const OWNER = "local";

export class Clients {
  /** The reply of `/admin/tokens`. */
  listed;

  constructor(app) {
    this.app = app;
  }

  get title() {
    return t("Clients");
  }

  enter() {
    this.app.agents.check();
  }

  async load() {
    this.app.agents.load();
    const unreadable = (error) => {
      if (!(error instanceof ApiError && error.status === 400)) throw error;
      return { problem: error.message };
    };
    this.listed = await this.app.get("/admin/tokens").catch(unreadable);
  }

  render() {
    return [this.app.agents.card(), this.listed && tokensCard(this.app, this.listed)];
  }
}

function tokensCard(app, { tokens, required, problem }) {
  if (problem) return card({ title: t("Client tokens") }, callout("bad", t("No client token is accepted until this is mended:"), " ", problem));
  const headings = [t("Name"), t("Rules"), t("Requests this month"), t("Cost this month"), ""];
  const blocked = app.settings.values.blocked_domains ?? [];
  return card(
    {
      class: "listing",
      title: t("Client tokens"),
      hint: required ? t("A client needs one of these to search.") : t("A program on the gateway's machine can search with no token. To refuse it, turn on “Require token” in Settings."),
      tools: button(t("Create token"), { symbol: "add", onclick: () => create(app) }),
    },
    app.storeIsAway && callout("warn", t("The store cannot be read, so these figures are incomplete.")),
    table(headings, tokens.map((token) => row(app, token, required)), { class: "tokens" }),
    h(
      "footer",
      { class: "hint" },
      blocked.length > 0 && h("p", {}, t("Blocked for every client, in Settings: {names}", { names: list(blocked) })),
      h("p", {}, prose(t("Your own token is named local. To see it, run `searchpool tokens show`."))),
    ),
  );
}

function row(app, token, required) {
  const { name, editable, created_at, rpm, monthly_budget, used_this_month, monthly_cost, cost_this_month, providers, blocked_domains } = token;
  const outOf = (used, cap) => (cap ? `${used} / ${cap}` : used);
  const rules = [
    rpm && t("{rpm} a minute", { rpm: number(rpm) }),
    providers && t("Only {names}", { names: list(providers.map((each) => app.provider(each).title)) }),
    blocked_domains?.length && t("Never {names}", { names: list(blocked_domains) }),
  ].filter(Boolean);
  const holder = !editable && tag(name === OWNER ? t("You") : (HOSTS[name] ?? name), "info");
  const action = (label, spoken, onclick) => button(label, { kind: "small", "aria-label": spoken, onclick });
  return [
    h("p", { class: "facts", title: t("Created {day}", { day: day(created_at) }) }, h("b", {}, name), holder),
    rules.length ? h("span", { class: "facts" }, rules.map((rule) => tag(rule))) : h("span", { class: "hint" }, "–"),
    outOf(number(used_this_month), monthly_budget && number(monthly_budget)),
    outOf(amounts(cost_this_month), monthly_cost && amounts(monthly_cost)),
    h(
      "span",
      { class: "actions" },
      editable && action(t("Edit"), t("Edit {name}", token), () => edit(app, token)),
      name === OWNER ? action(t("Replace"), t("Replace {name}", token), () => replace(app)) : action(t("Revoke"), t("Revoke {name}", token), () => revoke(app, name, required)),
    ),
  ];
}

function limits(form) {
  const placeholder = t("No cap");
  const special = (name, title, control, help) => form.field(name, { title }, { help, control: (attributes) => control(form, name, null, attributes) });
  return [
    h("div", { class: "halves" }, form.field("rpm", CAP, { placeholder }), form.field("monthly_budget", CAP, { placeholder })),
    special("monthly_cost", "", moneyCap, t("At the pool's prices, free credits included.")),
    special("providers", "Providers", PROVIDER_CONTROLS.allowed_providers, t("The client may use no other.")),
    form.field("blocked_domains", { type: "array", title: "Blocked domains" }, { help: t("The client gets no result or page from these.") }),
  ];
}

function edit(app, token) {
  const form = new Form(app, () => token);
  openDialog(app, {
    title: t("Edit {name}", token),
    action: t("Save"),
    form,
    body: () => limits(form),
    save: () => app.post("/admin/tokens/edit", { name: token.name, ...form.changes() }),
    saved: () => app.refresh(),
  });
}

function create(app) {
  const form = new Form(app);
  let token;
  openDialog(app, {
    title: t("Create token"),
    action: t("Create"),
    form,
    body: () => [
      form.field("name", { type: "string", title: "Name" }, { help: t("Who or what holds it, such as laptop.") }),
      limits(form),
    ],
    async save() {
      ({ token } = await app.post("/admin/tokens/create", { name: "", ...form.changes() }));
      await app.refresh();
    },
    saved: () => reveal(app, token),
  });
}

function reveal(app, token) {
  openDialog(app, {
    title: t("Your new token"),
    shownOnce: true,
    body: () => [
      callout("warn", t("Copy it now, and give it to the client as its API key. It cannot be shown again.")),
      copyable(app, token, t("Your new token")),
    ],
  });
}

function replace(app) {
  confirm(app, {
    title: t("Replace {name}", { name: OWNER }),
    text: prose(t("Your present token is refused from now on. `searchpool tokens show` prints the new one.")),
    action: t("Replace"),
    save: () => app.post("/admin/tokens/revoke", { name: OWNER }),
    saved: () => app.refresh(),
  });
}

function revoke(app, name, required) {
  confirm(app, {
    title: t("Revoke {name}", { name }),
    text: required
      ? t("The client that holds this token is refused from now on.")
      : t("This token is refused from now on, but a program on the gateway's machine can still search with none. To refuse it, also turn on “Require token” in Settings."),
    action: t("Revoke"),
    save: () => app.post("/admin/tokens/revoke", { name }),
    saved: () => app.refresh(),
  });
}
