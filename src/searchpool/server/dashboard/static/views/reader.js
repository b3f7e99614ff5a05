// One page as an agent would get it: whole, in parts or by section, beside its outline.

import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { t, translate } from "../core/i18n.js";
import { markdown } from "../parts/markdown.js";
import { button, callout, iconButton, link, providerName, segments, tag } from "../parts/widgets.js";

const PART_CHARS = 20_000;
/** With more than this shown, the next part replaces the text instead of joining it. */
const MOST_SHOWN_CHARS = 100_000;

export function openReader(app, url, title) {
  const reader = new Reader(app, url, title);
  app.open(reader);
  reader.read();
}

class Reader {
  /** A reply of `/admin/fetch`, with the `text` so far and the outline's `entry` if it is of a section. */
  #shown;
  /** The same for the whole page, which is kept to come back to. */
  #whole;
  #problem;
  #asSource = false;
  #reading = 0;
  #busy = false;

  constructor(app, url, title) {
    Object.assign(this, { app, url, title });
  }

  /** Read the page or one `entry` of its outline, from its start or on from the `earlier` part. */
  async read(entry, earlier) {
    const before = earlier && earlier.text.length < MOST_SHOWN_CHARS ? earlier.text : "";
    const fields = { urls: this.url, section: entry?.title, offset: earlier?.page.next_offset ?? entry?.offset, max_chars: PART_CHARS, before };
    const reading = this.#begin(true);
    const reply = await this.app.post("/admin/fetch", fields).catch(({ message }) => ({ problem: message }));
    if (reading !== this.#reading) return;
    this.#busy = false;
    this.#problem = reply.problem;
    if (reply.page) this.#shown = { ...reply, entry, text: before + reply.page.content };
    if (reply.page && !entry) this.#whole = this.#shown;
    this.#redraw(!before);
  }

  render() {
    const { app, url } = this;
    const title = this.#whole?.page.title ?? this.title ?? url;
    return h(
      "dialog",
      { id: "reader", class: "reader", "aria-label": title, onclose: ({ target }) => target.isConnected && app.close() },
      h(
        "header",
        {},
        h("div", {}, h("h2", {}, title), h("p", { class: "hint" }, link(url, url))),
        // The second click of a double click was meant for the button that opened this.
        iconButton("close", t("Close"), { onclick: ({ detail }) => detail > 1 || app.close() }),
      ),
      h("div", { class: "reader-body" }, this.#outline(), h("div", { class: "sheet", tabindex: 0, autofocus: true, "aria-busy": this.#busy && "true" }, this.#sheet())),
      this.#shown && this.#footer(),
    );
  }

  /** Only what was asked for last is shown. */
  #begin(busy) {
    this.#busy = busy;
    this.#problem = null;
    this.app.redraw();
    return ++this.#reading;
  }

  #redraw(fromTop) {
    this.app.redraw();
    if (fromTop && this.app.dialog === this) this.app.frame.querySelector(".sheet").scrollTo(0, 0);
  }

  #outline() {
    const entries = this.#whole?.page.outline ?? [];
    const current = this.#shown?.entry?.offset ?? 0;
    const showWhole = () => {
      this.#shown = this.#whole;
      this.#begin(false);
      this.#redraw(true);
    };
    const item = (title, entry) =>
      h(
        "li",
        { style: { "--level": entry?.level ?? 1 } },
        h("button", { type: "button", "aria-current": (entry?.offset ?? 0) === current && "true", onclick: () => (entry ? this.read(entry) : showWhole()) }, title),
      );
    // The page's start stands for a heading that opens it.
    const sections = entries.filter(({ offset }) => offset > 0);
    return sections.length > 0 && h("nav", { "aria-label": t("Outline") }, h("h3", {}, t("Outline")), h("ol", {}, item(t("Whole page")), sections.map((entry) => item(entry.title, entry))));
  }

  #sheet() {
    const { page, notices = [], tokens, text, entry } = this.#shown ?? {};
    const problem = this.#problem && callout("bad", t("The page could not be read"), h("p", { class: "hint" }, translate(this.#problem)));
    if (!page) return problem || h("p", { class: "empty" }, t("Loading…"));
    const readOn = () => this.#busy || this.read(entry, this.#shown);
    return [
      h("div", { class: "remarks" }, notices.map((notice) => callout(page.partial ? "warn" : "info", translate(notice)))),
      this.#asSource ? h("pre", { class: "source" }, text) : h("article", {}, markdown(tokens, this.url)),
      problem,
      page.next_offset && button(t("Read more"), { busy: this.#busy, onclick: readOn }),
    ];
  }

  #footer() {
    const { page, text, entry } = this.#shown;
    const choose = (asSource) => {
      this.#asSource = asSource;
      this.app.redraw();
    };
    const shown = entry ? text.length : (page.next_offset ?? page.total_chars);
    return h(
      "footer",
      {},
      h(
        "p",
        { class: "facts hint" },
        providerName(this.app.provider(page.provider)),
        h("span", {}, t("{shown} of {total} characters", { shown: number(shown), total: number(page.total_chars) })),
        page.partial && tag(t("Partly read"), "warn"),
      ),
      segments(t("Show as"), [[false, t("Page")], [true, "Markdown"]], this.#asSource, choose),
    );
  }
}
