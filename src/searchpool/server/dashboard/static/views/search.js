// One search, with all that the pool did for it.

import { h } from "../core/dom.js";
import { day, languageName, latency, list } from "../core/format.js";
import { t, translate } from "../core/i18n.js";
import { failure } from "../core/words.js";
import { choiceText } from "../parts/field-types.js";
import { icon } from "../parts/icons.js";
import { button, callout, card, checkbox, empty, link, providerName, select, tag } from "../parts/widgets.js";
import { openReader } from "./reader.js";
import { timeline } from "./timeline.js";

const COUNTS = [3, 5, 10, 20];
const RANGES = ["day", "week", "month", "year"];
const TOPICS = ["general", "news", "finance"];

export class Search {
  request = { query: "", provider: "", max_results: 5, time_range: "", topic: "", fresh: false, verbatim: false };
  /** The request that was sent last, and the reply of `/admin/search` to it. */
  asked;
  trial;

  constructor(app) {
    this.app = app;
  }

  get title() {
    return t("Try a search");
  }

  render() {
    return [this.#form(), this.#outcome()];
  }

  #outcome() {
    const { app, asked, trial } = this;
    if (!asked) return card({}, empty("search", t("Search as an agent would, and see which keys were tried and which filters were inferred.")));
    const hint = h("span", { class: "asked", title: asked.query }, t("For “{query}”", asked));
    if (!trial) return card({ title: t("Searching…"), hint, "aria-busy": "true" });
    const { result, error, attempts } = trial;
    return h(
      "div",
      { class: "trial" },
      result ? sources(app, result, hint) : card({ title: t("The search failed"), hint }, callout("bad", headline(app, asked, error), h("p", { class: "hint" }, translate(error.message)))),
      attempts && h("div", {}, card({ title: t("Attempts"), hint: t("{time} in all", { time: latency(trial.ms) }) }, timeline(app, trial)), result && notices(app, trial)),
    );
  }

  /** Only the search that was asked for last is shown, whichever ends first. */
  #search() {
    const { app } = this;
    const asked = { ...this.request };
    Object.assign(this, { asked, trial: null });
    app.redraw();
    app.act(task(asked), async () => {
      const trial = await app.post("/admin/search", asked).catch((error) => ({ error }));
      if (task(this.asked) === task(asked)) this.trial = trial;
    });
  }

  #form() {
    const { app, request } = this;
    const setter = (name) => (value) => (request[name] = value);
    const choice = (label, name, options) => h("label", {}, h("span", { class: "hint" }, label), select(options, request[name], setter(name), { "aria-label": label }));
    const orAuto = (values) => [["", t("Auto")], ...values.map((value) => [value, choiceText(value)])];
    const providers = app.status.providers.map(({ name }) => [name, app.provider(name).title]);
    const onsubmit = (event) => {
      event.preventDefault();
      this.#search();
    };
    return h(
      "form",
      { class: "card ask", role: "search", onsubmit },
      h(
        "div",
        { class: "query" },
        icon("search"),
        h("input", {
          type: "search",
          required: true,
          "aria-label": t("Query"),
          placeholder: t("Try: AI news this week site:example.com"),
          value: request.query,
          oninput: ({ target }) => (request.query = target.value),
        }),
        button(t("Search"), { type: "submit", kind: "primary", busy: app.isBusy(task(request)) }),
      ),
      h(
        "div",
        { class: "filters" },
        choice(t("Provider"), "provider", [["", t("Auto")], ["all", t("All, merged")], ...providers]),
        choice(t("Max results"), "max_results", COUNTS.map((count) => [count, count])),
        choice(t("Time range"), "time_range", orAuto(RANGES)),
        choice(t("Topic"), "topic", orAuto(TOPICS)),
        checkbox(t("Skip the cache"), request.fresh, setter("fresh")),
        checkbox(t("Infer nothing"), request.verbatim, setter("verbatim")),
      ),
    );
  }
}

function task(request) {
  return `search ${JSON.stringify(request)}`;
}

/** What holds for "every key" of a pinned search holds for that provider only. */
function headline(app, asked, { reason }) {
  const pinned = asked.provider || app.settings.values.default_provider;
  if (!reason || reason === "request" || !pinned || pinned === "all") return failure(reason);
  const provider = app.provider(pinned);
  const trouble = {
    busy: t("{title} is at a rate limit.", provider),
    quota: t("{title} has no credits left to use.", provider),
    bad_key: t("{title} refuses the key.", provider),
    config: t("{title} has no key that can be used.", provider),
    outage: t("{title} is failing or cannot be reached.", provider),
  }[reason];
  return t("{trouble} The search was pinned to it, so no other provider was asked.", { trouble });
}

function sources(app, { answer, provider, key_id, cached, sources }, hint) {
  const source = ({ url, title, snippet, published_at, providers = [] }) =>
    h(
      "li",
      {},
      h("p", { class: "hint address" }, url),
      h("h3", {}, link(url, title ?? url)),
      snippet && h("p", { class: "snippet" }, snippet),
      h(
        "p",
        { class: "facts hint" },
        button(t("Read"), { kind: "small", onclick: () => openReader(app, url, title) }),
        published_at && h("span", {}, day(published_at, "UTC")),
        providers.map((name) => providerName(app.provider(name))),
      ),
    );
  const by = key_id ? [providerName(app.provider(provider)), h("code", {}, key_id)] : tag(t("All, merged"));
  return card(
    { class: "sources", title: t("Results"), hint, tools: h("p", { class: "facts" }, cached && tag(t("From the cache"), "info"), by) },
    answer && h("blockquote", {}, h("b", {}, t("Answer")), h("p", {}, answer)),
    sources.length ? h("ol", {}, sources.map(source)) : empty("search", t("Nothing was found.")),
  );
}

function notices(app, { result, routed }) {
  const lines = result.notices.map(translate);
  if (routed) {
    const providers = list(routed.providers.map((name) => app.provider(name).title));
    lines.unshift(t("The query is in {language}, so {providers} came first.", { language: languageName(routed.language), providers }));
  }
  return card(
    { class: "notices", title: t("Inferred filters and notices") },
    lines.length ? h("ul", {}, lines.map((line) => h("li", {}, icon("info"), h("span", {}, line)))) : h("p", { class: "hint" }, t("The query was sent as it was typed.")),
  );
}
