// A card for each provider that has keys, and a tile for each of the others.

import { h } from "../core/dom.js";
import { t, translate } from "../core/i18n.js";
import { keylessMode, keyState, settingLabel } from "../core/words.js";
import { confirm } from "../parts/dialog.js";
import { choiceText } from "../parts/field-types.js";
import { icon } from "../parts/icons.js";
import { keylessInForce } from "../parts/in-force.js";
import { avatar, button, callout, card, keyLink, pill, providerName, tag, toggle } from "../parts/widgets.js";
import { addKey, changeConnection, testAllKeys } from "./key-dialogs.js";
import { keyRow } from "./key-row.js";

export class Keys {
  /** The outcome of each key's last test, by id. */
  tests = new Map();
  /** The `notes` on keys that the last paste left out, and their `provider`. */
  skipped = {};

  constructor(app) {
    this.app = app;
  }

  get title() {
    return t("Keys");
  }

  render() {
    const { app } = this;
    const { keys, problem } = app.settings;
    if (problem) return callout("bad", t("The files cannot be edited here until this is corrected:"), h("p", {}, translate(problem)));
    const used = [...new Set(keys.map((key) => key.provider))];
    const others = app.providers.filter(({ name }) => !used.includes(name));
    return [
      keys.length > 1 && this.#heading(),
      used.map((name) => this.#card(app.provider(name))),
      others.length > 0 &&
        h(
          "div",
          { class: "heading" },
          h(
            "div",
            {},
            h("h2", {}, used.length ? t("More providers") : t("Add your first key")),
            h("p", { class: "hint" }, t("Choose a provider and paste its key. The next search uses it.")),
          ),
        ),
      h("div", { class: "tiles" }, others.map(({ name }) => this.#tile(app.provider(name)))),
      keylessCard(app),
      storage(app.settings.files),
    ];
  }

  #heading() {
    const testAll = { title: t("Makes one small search with each key"), busy: this.app.isBusy("testing all"), onclick: () => testAllKeys(this) };
    return h("div", { class: "heading" }, h("h2", {}, t("Your keys")), button(t("Test all"), testAll));
  }

  #card(provider) {
    const { app } = this;
    const keys = app.settings.keys.filter((key) => key.provider === provider.name);
    const states = app.status.providers.find(({ name }) => name === provider.name)?.keys ?? [];
    const path = `providers.${provider.name}.enabled`;
    const enabled = app.settings.values[path] ?? true;
    const domains = app.settings.values[`providers.${provider.name}.domains`];
    const turn = (on) => app.act(path, () => turnProvider(app, provider, { [path]: on && null }));
    const tags = [
      app.settings.own_providers.some(({ name }) => name === provider.name) && tag(t("Your own"), "info"),
      domains?.length > 0 ? tag(t("Private: {domains}", { domains: domains.join(", ") })) : provider.private && tag(t("Used only when named or alone")),
    ];
    const row = (key) => keyRow(this, provider, key, states.find(({ id }) => id === key.id) ?? { state: "off" });
    return card(
      { class: "provider", id: `provider-${provider.name}`, "aria-label": provider.title },
      h(
        "header",
        {},
        avatar(provider),
        h("div", {}, h("h2", {}, provider.title, tags), keyLink(provider)),
        toggle(enabled, turn, { "aria-label": t("Use {title}", provider), title: t("Use {title}", provider) }),
        provider.takes_key && button(t("Add key"), { symbol: "add", onclick: () => addKey(this, provider) }),
      ),
      h("ul", {}, keys.map(row), this.skipped.provider === provider.name && this.#skippedNotes()),
      h("footer", {}, connection(app, provider)),
    );
  }

  #skippedNotes() {
    const { notes } = this.skipped;
    const onclick = () => {
      this.skipped = {};
      this.app.redraw();
    };
    return notes.length > 0 && h("li", { class: "key" }, callout("info", notes.map((note) => h("p", {}, note)), button(t("Close"), { kind: "plain", onclick })));
  }

  #tile(provider) {
    const label = t("Add {title}", provider);
    return h(
      "div",
      { class: "card tile", id: `tile-${provider.name}` },
      avatar(provider),
      h("div", {}, h("h3", {}, provider.title), keyLink(provider) || h("span", { class: "hint" }, t("Needs no key"))),
      button(t("Add"), { kind: "small", "aria-label": label, onclick: () => addKey(this, provider) }),
    );
  }
}

/** Switch a provider on or off, but ask first if searches would then fail. */
async function turnProvider(app, provider, changes) {
  const { consequences } = await app.post("/admin/settings", { changes, dry_run: true });
  const save = () => app.edit("/admin/settings", { changes });
  const text = Object.values(consequences).map(translate).join(" ");
  if (!text) return save();
  confirm(app, { title: provider.title, text, action: t("Save anyway"), save });
}

/** The tiers that serve because of the `keyless` setting, and so have no entry of their own. */
function keylessCard(app) {
  const { keys, values } = app.settings;
  const tier = (provider, key) => h("li", {}, providerName(app.provider(provider)), pill(keyState(key)));
  const tiers = app.status.providers.flatMap(({ name, keys: live }) => live.filter((key) => key.anonymous && !keys.some(({ id }) => id === key.id)).map((key) => tier(name, key)));
  const onclick = () => {
    app.show("settings");
    app.focus("select[id$=-keyless]");
  };
  return card(
    { class: "keyless", title: t("Keyless tiers"), hint: keylessMode(keylessInForce((path) => values[path])), tools: app.views.has("settings") && button(t("Choose when"), { kind: "small", onclick }) },
    tiers.length > 0 && h("ul", {}, tiers),
  );
}

function connection(app, provider) {
  function fact(name) {
    const schema = provider.fields[name];
    const value = app.settings.values[`providers.${provider.name}.${name}`] ?? schema.default ?? provider.default_base_url;
    return h("span", {}, settingLabel(name, schema), " ", h("code", {}, schema.enum ? choiceText(value) : value));
  }
  const onclick = () => changeConnection(app, provider);
  return h("p", {}, [...provider.essentials, "base_url"].map(fact), button(t("Change"), { kind: "plain", onclick }));
}

function storage({ config, credentials }) {
  const place = (label, file) => h("span", {}, icon("file"), label, " ", h("code", {}, file));
  return h("p", { class: "files hint" }, place(t("Secrets"), credentials), place(t("Config"), config));
}
