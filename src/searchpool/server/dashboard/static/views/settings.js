// All of config.toml but its keys, as one form that is saved whole or not at all.

import { h } from "../core/dom.js";
import { t, translate } from "../core/i18n.js";
import { Form } from "../parts/form.js";
import { noteOn, overruled } from "../parts/in-force.js";
import { moneyCap } from "../parts/money-cap.js";
import { proofFields, providerField, settingsEdit } from "../parts/provider-fields.js";
import { PROVIDER_CONTROLS, inUse } from "../parts/provider-order.js";
import { avatar, button, callout, card, prose, tag } from "../parts/widgets.js";

/** How a provider is reached, which comes after how it searches. */
const REACHING = ["domains", "enabled", "base_url", "mcp_url", "proxy", "retry", "request_timeout_ms", "price_per_credit"];
const READ_AT_START = ["server.host", "server.port", "server.log_format"];

/** A setting that is in none of these goes under the last. */
function groups() {
  return [
    [t("Routing"), ["strategy", "provider_priority", "language_priority", "fetch_priority", "default_provider", "allowed_providers", "blocked_domains"]],
    [t("Money"), ["max_monthly_cost", "pay_for_content", "keyless"]],
    [t("Speed"), ["hedge", "request_timeout_ms", "deadline_ms", "max_wait_ms"]],
    [t("Cache"), ["cache_ttl_ms", "cache_store", "cache_max_mb", "cache_only"]],
    [t("Key health"), ["allowed_fails", "cooldown_ms", "retry_after_fallback_ms", "usage_cache_ms", "quota_reserve_credits", "quota_exhausted_cooldown_ms"]],
    [t("General"), []],
  ];
}

export class Settings {
  constructor(app) {
    this.app = app;
    this.#startAgain();
  }

  get title() {
    return t("Settings");
  }

  render() {
    const { app, form } = this;
    const { catalog, settings } = app;
    if (settings.problem) return callout("bad", t("The files cannot be edited here until this is corrected:"), h("p", {}, translate(settings.problem)));

    const sections = groups();
    const grouped = sections.flatMap(([, names]) => names);
    sections.at(-1)[1].push(...Object.keys(catalog.settings).filter((name) => !grouped.includes(name)));
    const cards = [
      ...sections.map(([title, names]) => [{ title }, names.map((name) => this.#field(name))]),
      [
        { title: t("Direct reading") },
        Object.entries(catalog.direct).map(([name, schema]) => form.field(`providers.direct.${name}`, schema)),
      ],
      [{ title: t("Provider options") }, this.#providers()],
      [
        { title: t("Gateway"), hint: t("A new host, port or log format takes effect when the gateway next starts.") },
        Object.entries(catalog.server).map(([name, schema]) => form.field(`server.${name}`, schema)),
      ],
    ];
    const jump = ([{ title }], at) => button(title, { kind: "quiet", onclick: () => app.frame.querySelector(`#section-${at}`).scrollIntoView() });
    const onsubmit = (event) => {
      event.preventDefault();
      this.#save();
    };
    return h(
      "form",
      { id: form.id, class: "settings", onsubmit, novalidate: true },
      h("nav", { "aria-label": t("Sections") }, cards.map(jump)),
      h(
        "div",
        {},
        h("p", { class: "hint" }, prose(t("Changes apply to the next search. They are saved in `{file}`, and your comments there are kept.", { file: settings.files.config }))),
        cards.map(([heading, fields], at) => card({ ...heading, id: `section-${at}` }, fields)),
        this.#saveBar(),
      ),
    );
  }

  #field(name) {
    const schema = this.app.catalog.settings[name];
    const special = { ...PROVIDER_CONTROLS, max_monthly_cost: moneyCap }[name];
    const control = special && ((attributes) => special(this.form, name, schema, attributes));
    return [this.form.field(name, schema, { control, note: noteOn(this.form, name) }), proofFields(this.form, name)];
  }

  #providers() {
    const { app, form } = this;
    return inUse(app).map((provider) => {
      const own = (path) => path.startsWith(`providers.${provider.name}.`);
      const names = Object.keys(provider.fields).sort((a, b) => REACHING.includes(a) - REACHING.includes(b));
      const edited = [...form.edits.keys()].some(own);
      return h(
        "details",
        { id: `options-${provider.name}`, open: Object.keys(form.problems).some(own) },
        h("summary", {}, avatar(provider), h("h3", {}, provider.title), edited && tag(t("Edited"), "info")),
        names.map((name) => [providerField(form, provider, name), proofFields(form, `providers.${provider.name}.${name}`)]),
      );
    });
  }

  #saveBar() {
    const { app, form } = this;
    const failure = form.failure();
    const count = Object.keys(settingsEdit(form).changes).length;
    const wrong = Object.keys(form.problems).length > 0;
    const cautioned = !wrong && form.cautioned().length > 0;
    const state = cautioned ? t("Nothing is saved yet. Read the marked notes first.") : t("Unsaved changes: {count}", { count });
    const discard = () => {
      this.#startAgain();
      app.redraw();
    };
    return (
      count > 0 &&
      h(
        "div",
        { class: "card save-bar" },
        failure,
        h(
          "footer",
          {},
          h("p", { class: wrong && "problem" }, wrong ? t("Nothing was saved. Correct the marked values.") : state),
          button(t("Discard"), { onclick: discard }),
          button(cautioned ? t("Save anyway") : t("Save"), { type: "submit", kind: "primary", busy: app.isBusy(form.id) }),
        ),
      )
    );
  }

  #save() {
    const { app, form } = this;
    const edit = settingsEdit(form);
    if (!Object.keys(edit.changes).length) return;
    const save = (revision) => app.edit("/admin/settings", edit, revision);
    const rehearse = (revision) => app.post("/admin/settings", { ...edit, revision, dry_run: true });
    app.act(form.id, async () => {
      if (!(await form.submit(save, rehearse))) return;
      const idle = Object.keys(edit.changes).map((path) => overruled(form, path)).find(Boolean);
      if (form.edits.size) app.tell(t("Saved. What you changed meanwhile is not saved yet."));
      else if (idle) app.tell(t("Saved. {note}", { note: idle }));
      else if (READ_AT_START.some((path) => path in edit.changes)) app.tell(t("Saved. The host, port and log format change when the gateway next starts."));
      else app.tell(t("Saved. The next search uses it."));
    });
  }

  #startAgain() {
    this.form = new Form(this.app, () => this.app.settings.values);
  }
}
