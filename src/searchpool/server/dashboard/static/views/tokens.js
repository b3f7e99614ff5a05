// The gateway's clients: their tokens, caps and use.

import { h } from "../core/dom.js";
import { day, number } from "../core/format.js";
import { t } from "../core/i18n.js";
import { copyable } from "../parts/copyable.js";
import { confirm, openDialog } from "../parts/dialog.js";
import { Form } from "../parts/form.js";
import { button, callout, card, prose, table } from "../parts/widgets.js";

const CAP = { anyOf: [{ type: "integer", minimum: 1 }, { type: "null" }] };

export function tokensCard(app, { tokens, required, problem }) {
  function row({ name, created_at, rpm, monthly_budget, used_this_month }) {
    const used = number(used_this_month);
    return [
      h("b", {}, name),
      day(created_at),
      rpm ? t("{rpm} a minute", { rpm: number(rpm) }) : h("span", { class: "hint" }, t("No cap")),
      monthly_budget ? `${used} / ${number(monthly_budget)}` : used,
      button(t("Revoke"), { kind: "small", "aria-label": t("Revoke {name}", { name }), onclick: () => revoke(app, name, required) }),
    ];
  }
  if (problem) return card({ title: t("Client tokens") }, callout("bad", t("No client token is accepted until this is mended:"), " ", problem));
  const headings = [t("Name"), t("Created"), t("Rate"), t("Requests this month"), ""];
  return card(
    {
      class: "listing",
      title: t("Client tokens"),
      hint: required ? t("A client needs one of these to search.") : t("A program on the gateway's machine can search with no token. To refuse it, turn on “Require token” in Settings."),
      tools: button(t("Create token"), { symbol: "add", onclick: () => create(app) }),
    },
    table(headings, tokens.map(row), { class: "tokens" }),
    h("p", { class: "hint" }, prose(t("Your own token is named local. To see it, run `searchpool tokens show`."))),
  );
}

function create(app) {
  const form = new Form(app);
  const placeholder = t("No cap");
  let token;
  openDialog(app, {
    title: t("Create token"),
    action: t("Create"),
    form,
    body: () => [
      form.field("name", { type: "string", title: "Name" }, { help: t("Who or what holds it, such as laptop.") }),
      h("div", { class: "halves" }, form.field("rpm", CAP, { placeholder }), form.field("monthly_budget", CAP, { placeholder })),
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
    body: () => [
      callout("warn", t("Copy it now, and give it to the client as its API key. It cannot be shown again.")),
      copyable(app, token, t("Your new token")),
    ],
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
