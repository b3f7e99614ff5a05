// The requests of every process with their attempts.

import { h } from "../core/dom.js";
import { HOUR, SECOND, clock, latency, moment, number } from "../core/format.js";
import { t, translate } from "../core/i18n.js";
import { attemptCode } from "../core/words.js";
import { button, callout, card, checkbox, empty, pill, providerName, select, tag } from "../parts/widgets.js";

const PAGE = 15;
const HOURS = 24;
const LAST_HOUR = "last";

function outcomes() {
  return {
    failed: { tone: "bad", label: t("Failed") },
    capped: { tone: "bad", label: t("Token cap reached") },
    cancelled: { tone: "idle", label: t("Cancelled") },
    recovered: { tone: "warn", label: t("Answered after a failure") },
    answered: { tone: "good", label: t("Answered") },
    cached: { tone: "good", label: t("From the cache") },
  };
}

export class Activity {
  log = { requests: [], total: 0, clients: [], providers: [] };
  /** Null stands for any. `time` is `LAST_HOUR`, or the start of an hour. */
  filter = { client: null, provider: null, outcome: null, time: null };
  text = "";
  shown = PAGE;
  paused = false;
  #asked = 0;
  #answered = 0;

  constructor(app) {
    this.app = app;
  }

  get title() {
    return t("Activity");
  }

  async load() {
    if (!this.paused) await this.#loadRequests();
  }

  render() {
    const { app, log } = this;
    const wanted = this.text.trim().toLowerCase();
    const matching = wanted ? log.requests.filter((request) => wordsOf(app, request).includes(wanted)) : log.requests;
    const total = wanted ? matching.length : log.total;
    const filtered = wanted || Object.values(this.filter).some((value) => value !== null);
    const counts = { shown: number(Math.min(this.shown, matching.length)), all: number(total) };
    const more = () => this.#reload(this.shown * 2);
    const none = filtered ? t("No request matches these filters.") : t("There was no request in the last 24 hours.");
    return card(
      { title: t("Recent requests"), hint: t("From every process: the last 500 successes, and a day of failures. Queries and URLs are not kept."), class: "listing" },
      log.problem && callout("warn", t("The store cannot be read, so this list is incomplete. {why}", { why: translate(log.problem) })),
      this.#filters(),
      matching.length
        ? h("ol", { class: "requests" }, matching.slice(0, this.shown).map((request) => requestRow(app, request)))
        : !log.problem && this.#answered > 0 && empty("activity", none),
      total > this.shown && h("footer", { class: "spread" }, h("span", { class: "hint" }, t("Showing {shown} of {all}", counts)), button(t("Show more"), { kind: "small", onclick: more })),
    );
  }

  /** By the gateway's clock. */
  get #now() {
    return -this.app.until(new Date(0).toISOString());
  }

  async #loadRequests() {
    const { time, ...named } = this.filter;
    const since = time === LAST_HOUR ? this.#now - HOUR : time;
    const seconds = (ms) => ms && Math.floor(ms / SECOND);
    // Only the page knows the words that it shows, so it searches them itself, in every row.
    const fields = { ...named, since: seconds(since), until: time === LAST_HOUR ? null : seconds(time && time + HOUR), limit: this.text.trim() ? null : this.shown };
    const asked = ++this.#asked;
    const log = await this.app.get(`/admin/requests?${new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== null))}`);
    if (asked !== this.#asked) return;
    this.log = log;
    this.#answered = asked;
  }

  #reload(shown = PAGE) {
    this.shown = shown;
    this.app.act(Symbol(), () => this.#loadRequests());
  }

  #filters() {
    const { app, filter, log } = this;
    const choice = (name, label, any, options) => {
      const choose = (value) => {
        filter[name] = value;
        this.#reload();
      };
      return select([[null, any], ...options], filter[name], choose, { "aria-label": label });
    };
    const withChosen = (values, name) => [...new Set([...values, filter[name]])].filter((value) => value !== null);
    const thisHour = new Date(this.#now).setMinutes(0, 0, 0);
    const hours = Array.from({ length: HOURS + 1 }, (_, back) => thisHour - back * HOUR);
    const span = (start) => (start === LAST_HOUR ? t("Last hour") : `${moment(start).slice(0, -3)}–${clock(start + HOUR)}`);
    const label = t("Filter by key or detail");
    const type = ({ target }) => {
      const hadAll = this.text.trim();
      this.text = target.value;
      if (hadAll) app.redraw();
      else this.#reload();
    };
    return h(
      "div",
      { class: "filters" },
      h("input", { type: "search", "aria-label": label, placeholder: label, value: this.text, oninput: type }),
      choice("client", t("Client"), t("All clients"), withChosen(log.clients, "client").map((name) => [name, clientName(name)])),
      choice("provider", t("Provider"), t("All providers"), withChosen(log.providers, "provider").map((name) => [name, app.provider(name).title])),
      choice("outcome", t("Outcome"), t("All outcomes"), [["failures", t("Any failure")], ...Object.entries(outcomes()).map(([name, { label }]) => [name, label])]),
      choice("time", t("Time"), t("Last 24 hours"), withChosen([LAST_HOUR, ...hours], "time").map((start) => [start, span(start)])),
      checkbox(t("Pause"), this.paused, (on) => (this.paused = on)),
    );
  }
}

const clientName = (name) => name || t("(unattributed)");
const operationName = (name) => ({ search: t("Search"), fetch: t("Fetch"), test: t("Key test") })[name] ?? t("Request");
const outcomeOf = ({ outcome }) => outcomes()[outcome] ?? { tone: "idle", label: outcome };
const codeOf = ({ code, stalled }) => (stalled ? { tone: "warn", label: t("Stalled") } : attemptCode(code));
const causeOf = ({ message = "" }) => translate(message);

/** What a row shows, and the English behind it. */
function wordsOf(app, request) {
  const ofAttempt = (attempt) => [app.provider(attempt.provider).title, attempt.key_id, codeOf(attempt).label, causeOf(attempt), attempt.message];
  const words = [clientName(request.client), operationName(request.operation), outcomeOf(request).label, causeOf(request), request.message];
  return [...words, ...request.attempts.flatMap(ofAttempt)].join("\n").toLowerCase();
}

function requestRow(app, request) {
  const { at, client, operation, ms, attempts, calls, repeats } = request;
  const cause = causeOf(request);
  // The usual request, one call that was answered, takes one line.
  const only = request.outcome === "answered" && calls === 1 && attempts[0];
  const attemptRow = (attempt) =>
    h(
      "li",
      {},
      providerName(app.provider(attempt.provider)),
      h("code", {}, attempt.key_id),
      attempt.hedge && tag(t("Hedge")),
      pill(codeOf(attempt)),
      h("span", { class: "hint" }, latency(attempt.ms)),
      attempt.message && h("span", { class: "hint" }, causeOf(attempt)),
    );
  return h(
    "li",
    {},
    h(
      "div",
      {},
      h("span", { class: "hint" }, moment(at * SECOND)),
      h("b", {}, clientName(client)),
      h("span", {}, operationName(operation)),
      pill(outcomeOf(request)),
      only && h("span", { class: "facts" }, providerName(app.provider(only.provider)), h("code", {}, only.key_id)),
      repeats > 0 && tag(t("{count} more like it within 5 minutes", { count: number(repeats) })),
      h("span", { class: "hint" }, latency(ms)),
    ),
    cause && h("p", {}, cause),
    attempts.length > 0 &&
      !only &&
      h("ul", { "aria-label": t("Attempts") }, attempts.map(attemptRow), calls > attempts.length && h("li", { class: "hint" }, t("Showing {shown} of {all}", { shown: attempts.length, all: calls }))),
  );
}
