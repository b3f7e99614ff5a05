// Edits to some values, each named by its path, with a control made from its JSON schema.

import { ApiError } from "../core/app.js";
import { h } from "../core/dom.js";
import { t, translate } from "../core/i18n.js";
import { settingLabel } from "../core/words.js";
import { choiceText, fieldType, fromText, toText, valueText } from "./field-types.js";
import { button, callout, prose, select, toggle } from "./widgets.js";

const TYPED = Symbol("typed");
const CONFLICT = 409;
/** The path of a consequence that several settings bring about together. */
const WHOLE_FORM = "";
const EXAMPLES = {
  proxy: "http://127.0.0.1:7890",
  state_url: "redis://127.0.0.1:6379/0",
  allowed_hosts: "search.example.com",
  allowed_origins: "https://chat.example.com",
  blocked_domains: "example.com, example.org",
  exclude_domains: "example.com, example.org",
  preferred_domains: "example.com, example.org",
};
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const within = (path) => (at) => at === path || at.startsWith(`${path}.`);
const caution = (...content) => h("div", { class: "caution", tabindex: -1 }, callout("warn", content));

let formsMade = 0;

export class Form {
  /** Differs for each form, so that a new one starts with empty controls. */
  id = `form-${formsMade++}`;
  /** By path: `value` or `problem`, the `text` that was typed, and the saved value that it `replaces`. */
  edits = new Map();
  problems = {};
  /** By path: what saving would bring about, as the user has been told. */
  consequences = {};
  saving = false;
  #failure;
  #shown = new Set();

  /** `saved` gives the values that are set, by path. */
  constructor(app, saved = () => ({})) {
    this.app = app;
    this.saved = saved;
  }

  /** Each changed value by its path, less `prefix`. Null returns one to its default. */
  changes(prefix = "") {
    const edits = [...this.edits].filter(([path]) => path.startsWith(prefix));
    return Object.fromEntries(edits.map(([path, { value }]) => [path.slice(prefix.length), value]));
  }

  /** The edited value, else the saved one, else `usual`. */
  value(path, usual) {
    return (this.edits.has(path) ? this.edits.get(path).value : this.saved()[path]) ?? usual ?? null;
  }

  set(path, edit, usual) {
    // Until the first edit, the form follows the file.
    if (!this.edits.size) this.revision = this.app.settings.revision;
    const { replaces } = this.edits.get(path) ?? { replaces: this.saved()[path] };
    this.edits.set(path, { ...edit, usual, replaces });
    // During a save, going back to the old value is a change too.
    if (!this.saving && this.#isSaved(path)) this.edits.delete(path);
    for (const at of this.#problemPaths(path)) delete this.problems[at];
    delete this.consequences[path];
    delete this.consequences[WHOLE_FORM];
    this.app.redraw();
  }

  /**
   * Run `save` unless a value is wrong, and show what is wrong. Says whether it was saved.
   * `rehearse` asks the gateway first: it fails as `save` would, or gives the `consequences`, and
   * then only a second submit saves. Each gets the revision, and must send the edits as they are now.
   */
  async submit(save, rehearse) {
    const sent = new Map(this.edits);
    const wrong = [...sent].filter(([, edit]) => edit.problem);
    this.problems = Object.fromEntries(wrong.map(([path, edit]) => [path, edit.problem]));
    this.#failure = null;
    this.saving = true;
    this.app.redraw();
    let done = false;
    try {
      const understood = !rehearse || this.#wereTold(await rehearse(this.revision), sent);
      if (understood && !wrong.length) {
        await save(this.revision);
        this.#settle(sent);
        done = true;
      }
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      await this.#failed(error, sent);
    } finally {
      this.saving = false;
    }
    for (const path of this.edits.keys()) if (this.#isSaved(path) && this.edits.get(path) !== sent.get(path)) this.edits.delete(path);
    this.app.redraw();
    if (!done) this.#goToFirst("[aria-invalid]") || this.#goToFirst(".caution");
    return done;
  }

  /** Why the last submit failed, less the problems at the paths of `except`. */
  complaints(except = new Set()) {
    const paths = Object.keys(this.problems).filter((path) => !except.has(path));
    return [this.#failure, ...paths.map((path) => `${path}: ${this.problems[path]}`)].filter(Boolean);
  }

  /** The paths that have something to be read before saving. */
  cautioned() {
    return [...Object.keys(this.consequences), ...this.#conflicts()];
  }

  /** What is wrong that no field shows. Render this after the fields. */
  failure() {
    const lines = this.complaints(this.#shown);
    this.#shown.clear();
    const consequence = this.consequences[WHOLE_FORM];
    return [lines.length > 0 && callout("bad", lines.map((line) => h("p", {}, line))), consequence && caution(translate(consequence))];
  }

  /** A `note` says what is in force, where the value alone would mislead. */
  field(path, schema, { help = prose(t(schema.description ?? "")), placeholder, control, note, unit } = {}) {
    const name = path.split(".").at(-1);
    placeholder ??= EXAMPLES[name] && t("e.g. {example}", { example: EXAMPLES[name] });
    const type = fieldType(name, schema);
    type.unit.name ??= unit;
    control ??= (attributes) => this.#control(path, schema, type, { ...attributes, placeholder });
    const noted = (attributes) => [control(attributes), note && h("div", { class: "note" }, callout("info", note))];
    return this.row(path, settingLabel(name, schema), help, noted, (value) => valueText(value ?? schema.default, type));
  }

  /** A write-only field. What is typed is never put in the document. */
  secret(path, label, { help, ...more } = {}) {
    const oninput = ({ target }) => this.set(path, { value: target.value || null });
    // A password field drops the line breaks between several pasted keys.
    const onpaste = (event) => {
      event.preventDefault();
      const text = event.clipboardData.getData("text").replace(/^[\r\n]+|[\r\n]+$/g, "").replace(/\r\n?|\n/g, "\u2028");
      event.target.setRangeText(text, event.target.selectionStart, event.target.selectionEnd, "end");
      oninput(event);
    };
    return this.row(path, label, help, (attributes) => h("input", { type: "password", autocomplete: "new-password", oninput, onpaste, ...attributes, ...more }));
  }

  /** A label, its help, the problem if there is one, and what `control` makes of its attributes. */
  row(path, label, help, control, show = String) {
    const id = `${this.id}-${path}`;
    const wrong = this.#problemPaths(path);
    wrong.forEach((at) => this.#shown.add(at));
    return h(
      "div",
      { class: `field ${this.edits.has(path) ? "edited" : ""}`, id: `${id}-field` },
      h("label", { for: id, id: `${id}-label`, title: path }, label),
      h("p", { class: "hint", id: `${id}-help` }, help),
      h(
        "div",
        { class: "control" },
        control({ id, "aria-labelledby": `${id}-label`, "aria-describedby": `${id}-problem ${id}-help`, "aria-invalid": wrong.length > 0 && "true" }),
        h("p", { class: "problem", id: `${id}-problem`, role: wrong.length > 0 && "alert" }, [...new Set(wrong.map((at) => this.problems[at]))].join(" ")),
        this.consequences[path] && caution(translate(this.consequences[path])),
        this.#conflicts().filter(within(path)).map((at) => this.#conflict(at, show)),
      ),
    );
  }

  #control(path, schema, type, { placeholder, ...attributes }) {
    const value = this.value(path, schema.default);
    const set = (edit) => this.set(path, edit, schema.default);
    if (type.isSwitch) return toggle(value, (on) => set({ value: on }), attributes);

    const typedText = this.edits.get(path)?.text;
    const isTyped = typedText !== undefined || !type.choices.includes(value);
    const saved = this.saved()[path];
    const text = typedText ?? (type.choices.includes(saved) ? "" : toText(saved, type));
    const typed = (text) => set({ text, ...fromText(text, type) });
    const input = (more) =>
      h(
        "span",
        { class: "with-unit" },
        h("input", {
          type: type.typed.format === "date" ? "date" : "text",
          inputmode: ["integer", "number"].includes(type.typed.type) && "decimal",
          autocomplete: "off",
          spellcheck: "false",
          value: text,
          oninput: ({ target }) => typed(target.value),
          ...more,
        }),
        type.unit.name && h("span", {}, type.unit.name),
      );
    if (!type.hasChoice) return input({ ...attributes, placeholder: placeholder ?? toText(schema.default, type) });

    const options = type.choices.map((choice) => [choice, choiceText(choice)]);
    if (type.typed) options.push([TYPED, t("A fixed value…")]);
    const choose = (choice) => (choice === TYPED ? typed(text) : set({ value: choice }));
    return [select(options, isTyped ? TYPED : value, choose, attributes), type.typed && isTyped && input({ ...attributes, id: `${attributes.id}-value` })];
  }

  /** A problem may be with one item of a list. */
  #problemPaths(path) {
    return Object.keys(this.problems).filter(within(path));
  }

  #isSaved(path) {
    const { value, problem, usual = null } = this.edits.get(path);
    return !problem && same(value ?? usual, this.saved()[path] ?? usual);
  }

  /** The paths that were changed both here and in the file. */
  #conflicts() {
    const overtaken = (path) => !same(this.edits.get(path).replaces, this.saved()[path]) && !this.#isSaved(path);
    return this.saving ? [] : [...this.edits.keys()].filter(overtaken);
  }

  #conflict(path, show) {
    const value = this.saved()[path];
    return caution(
      h("p", {}, t("config.toml now has: {value}. Saving replaces that with yours.", { value: show(value) })),
      button(t("Use the file's value"), { kind: "plain", onclick: () => this.set(path, { value }) }),
    );
  }

  /** The gateway's remarks by path, less those on a value that has been edited since it was `sent`. */
  #stillTrue(remarks, sent) {
    const edited = [...sent.keys(), ...this.edits.keys()].filter((path) => this.edits.get(path) !== sent.get(path));
    return Object.fromEntries(Object.entries(remarks).filter(([at]) => !edited.some((path) => at === WHOLE_FORM || within(path)(at))));
  }

  #wereTold({ consequences }, sent) {
    const before = this.consequences;
    this.consequences = this.#stillTrue(consequences, sent);
    return Object.keys(consequences).every((path) => path in before);
  }

  /** Forget the edits that were saved. Any that were made since now stand on top of those. */
  #settle(sent) {
    this.revision = this.app.settings.revision;
    this.consequences = {};
    for (const [path, edit] of sent) {
      if (this.edits.get(path) === edit) this.edits.delete(path);
      else if (this.edits.has(path)) this.edits.get(path).replaces = this.saved()[path];
    }
  }

  /** In the middle, where no bar covers it or the text under it. */
  #goToFirst(selector) {
    const element = this.app.frame.querySelector(`#${this.id} ${selector}`);
    element?.closest("details")?.setAttribute("open", "");
    element?.focus();
    element?.scrollIntoView({ block: "center" });
    return element;
  }

  async #failed({ status, message, problems }, sent) {
    for (const [path, problem] of Object.entries(this.#stillTrue(problems, sent))) this.problems[path] = translate(problem);
    if (!Object.keys(problems).length) this.#failure = message;
    if (status !== CONFLICT) return;
    await this.app.refresh();
    this.revision = this.app.settings.revision;
    this.#failure = t("config.toml was changed elsewhere, so nothing was saved. Your changes are now shown on top of its new values: check them and save again.");
  }
}
