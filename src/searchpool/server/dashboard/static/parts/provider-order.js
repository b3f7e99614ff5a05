// Controls for the settings whose values are providers.

import { h } from "../core/dom.js";
import { languageName } from "../core/format.js";
import { t } from "../core/i18n.js";
import { checkbox, iconButton, providerName, select } from "./widgets.js";

// Those that the pool tells by their script. A request may name any other.
const LANGUAGES = ["zh", "ja", "ko", "en"];

/** By setting: a function of the form, the path, the schema and the control's attributes. */
export const PROVIDER_CONTROLS = {
  provider_priority: (form, path, schema, attributes) => order(form, path, schema.default, attributes),

  fetch_priority(form, path, schema, attributes) {
    const readers = inUse(form.app).filter(({ reads }) => reads);
    return order(form, path, schema.default, attributes, [form.app.provider("direct"), ...readers]);
  },

  language_priority(form, path, _, attributes) {
    const paths = [...Object.keys(form.saved()), ...form.edits.keys()].filter((at) => at.startsWith(`${path}.`));
    const codes = [...new Set(paths.map((at) => at.slice(path.length + 1)))].filter((code) => form.value(`${path}.${code}`));
    function row(code) {
      const [at, title] = [`${path}.${code}`, languageName(code)];
      const remove = () => {
        form.set(at, { value: null });
        focus(form, attributes.id);
      };
      return h(
        "div",
        { class: "language", id: `${form.id}-${at}-row` },
        h("p", { class: "spread" }, h("b", {}, title), iconButton("close", t("Remove {title}", { title }), { onclick: remove })),
        order(form, at, null, { id: `${form.id}-${at}`, "aria-label": title, "aria-invalid": at in form.problems && "true" }),
      );
    }
    function add(code) {
      form.set(`${path}.${code}`, { value: [], problem: t("Choose a provider for {language}, or remove it.", { language: languageName(code) }) });
      focus(form, `${form.id}-${path}.${code}`);
    }
    const offered = LANGUAGES.filter((code) => !codes.includes(code)).map((code) => [code, languageName(code)]);
    return [h("div", { class: "languages" }, codes.map(row)), select([["", t("Add a language…")], ...offered], "", add, { ...attributes, "aria-invalid": null })];
  },

  default_provider(form, path, _, attributes) {
    const chosen = form.value(path);
    const options = inUse(form.app, [chosen]).map(({ name, title }) => [name, title]);
    return select([[null, t("None")], ...options], chosen, (value) => form.set(path, { value }), attributes);
  },

  allowed_providers(form, path, _, attributes) {
    const allowed = form.value(path);
    const set = (value) => form.set(path, { value });
    const providers = [...inUse(form.app, allowed ?? []), form.app.provider("direct")];
    const box = ({ name, title }) =>
      checkbox(title, allowed.includes(name), (on) => set(on ? [...allowed, name] : allowed.filter((other) => other !== name)));
    const options = [[false, t("All providers")], [true, t("Only these…")]];
    return [
      select(options, allowed !== null, (some) => set(some ? providers.map(({ name }) => name) : null), attributes),
      allowed && h("div", { class: "checks" }, providers.map(box)),
    ];
  },
};

/** The providers that are set up, and those of `also`. */
export function inUse(app, also = []) {
  const names = [...also, ...app.status.providers.map(({ name }) => name), ...app.settings.keys.map((key) => key.provider)];
  return app.providers.filter(({ name }) => names.includes(name)).map(({ name }) => app.provider(name));
}

const focus = (form, id) => form.app.focus(`#${CSS.escape(id)}`);

function order(form, path, usual, attributes, providers = inUse(form.app)) {
  const names = form.value(path, usual);
  const set = (value) => form.set(path, { value: value.length || usual ? value : null }, usual);
  const id = (name, action) => `${form.id}-${path}-${name}-${action}`;

  function item(name, at) {
    const provider = form.app.provider(name);
    const others = names.filter((other) => other !== name);
    const mover = (action, label, to) =>
      iconButton(action, label, {
        id: id(name, action),
        "aria-disabled": !(to in names) && "true",
        onclick() {
          if (to in names) set(others.toSpliced(to, 0, name));
          focus(form, id(name, action));
        },
      });
    return h(
      "li",
      {},
      providerName(provider),
      mover("up", t("Move {title} up", provider), at - 1),
      mover("down", t("Move {title} down", provider), at + 1),
      iconButton("close", t("Remove {title}", provider), { onclick: () => set(others) }),
    );
  }

  const offered = providers.filter(({ name }) => !names.includes(name));
  const options = [["", t("Add a provider…")], ...offered.map(({ name, title }) => [name, title])];
  function add(name) {
    set([...names, name]);
    if (offered.length === 1) focus(form, id(name, "up")); // With nothing left to add, the list goes.
  }
  return [h("ol", { class: "order" }, names.map(item)), offered.length > 0 && select(options, "", add, attributes)];
}
