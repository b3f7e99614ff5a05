// What the views share: the admin API, the figures that are kept fresh, and the dialog in front.

import { SECOND } from "./format.js";
import { learn, t, translate } from "./i18n.js";

const POLL_MS = 2 * SECOND;
const NOTE_MS = 5 * SECOND;
const READ_TIMEOUT_MS = 15 * SECOND;
const SILENT = 0;
const SIGNED_OUT = 401;

/** A call failed. `problems` holds a message for each wrong field, by its path. */
export class ApiError extends Error {
  constructor(status, { message, problems = {} }) {
    super(translate(message));
    Object.assign(this, { status, problems });
  }
}

const silence = () => new ApiError(SILENT, { message: t("The gateway does not answer. To start it, run: searchpool dashboard") });

/** For a view or a dialog. */
export const holdsUnsaved = (holder) => Boolean(holder?.shownOnce || holder?.form?.edits.size);

export const seriesColor = (number) => `var(--series-${number < 0 ? "none" : number % 20})`;

export class App {
  /** The replies of `/admin/catalog`, `/admin/status` and `/admin/settings`. */
  catalog;
  status;
  settings;
  /** Why those could not be brought up to date. */
  problem;
  /** The gateway does not answer this page, so `status` may no longer be true. */
  silent = false;
  views;
  panel;
  dialog;
  note;
  #busy = new Set();
  #clockOffset = 0;
  #edits = 0;
  #polling = false;
  #timer;

  constructor(request, frame, redraw, onPanel) {
    Object.assign(this, { request, frame, redraw, onPanel });
  }

  get view() {
    return this.views.get(this.panel);
  }

  /** Whether leaving the page would lose something that was typed, or is shown only once. */
  get unsaved() {
    return [...this.views.values(), this.dialog].some(holdsUnsaved);
  }

  /** Whether the counts and the log lack what the shared store has. */
  get storeIsAway() {
    return this.status.warnings.some((warning) => this.status.messages[warning]?.code === "not_shared");
  }

  start() {
    this.#timer = setInterval(() => this.#tick(), SECOND);
  }

  stop() {
    clearInterval(this.#timer);
  }

  show(panel) {
    this.panel = panel;
    this.onPanel?.(panel);
    this.view.enter?.();
    this.redraw();
    this.refresh();
  }

  focus(selector) {
    this.frame.querySelector(selector)?.focus();
  }

  open(dialog) {
    this.dialog = dialog;
    this.redraw();
    this.frame.querySelector("dialog").showModal();
    // Otherwise Close has the focus, and a second Enter dismisses the dialog unread.
    if (!this.frame.querySelector("dialog [autofocus]")) this.focus("dialog input");
  }

  close() {
    this.frame.querySelector("dialog")?.close();
    this.dialog = null;
    this.redraw();
  }

  tell(text, tone = "good") {
    this.note = { text, tone, until: Date.now() + NOTE_MS };
    this.redraw();
  }

  /** How far off a time is, by the gateway's clock. */
  until(time) {
    return Date.parse(time) - Date.now() - this.#clockOffset;
  }

  /** The built-in providers, and then those that the settings add. */
  get providers() {
    return [...this.catalog.providers, ...this.settings.own_providers];
  }

  provider(name) {
    const at = this.providers.findIndex((provider) => provider.name === name);
    const about = this.providers[at];
    return { ...about, name, title: t(about?.title ?? (name === "direct" ? "This machine" : name)), color: seriesColor(at) };
  }

  get(path) {
    // A gateway that hangs is as silent as one that has stopped.
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(silence()), READ_TIMEOUT_MS);
      this.#call("GET", path).then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }

  post(path, body = {}) {
    return this.#call("POST", path, body);
  }

  /** Change the files, unless they were changed elsewhere since `revision`. */
  async edit(path, body, revision = this.settings.revision) {
    const reply = await this.post(path, { revision, ...body });
    this.#edits += 1;
    this.settings = reply;
    await this.refresh();
    return reply;
  }

  isBusy(name) {
    return this.#busy.has(name);
  }

  /** Do something that the user asked for, once at a time, and tell them if it fails. */
  async act(name, work) {
    if (this.isBusy(name)) return;
    this.#busy.add(name);
    this.redraw();
    try {
      await work();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      this.tell(error.message, "bad");
    } finally {
      this.#busy.delete(name);
      this.redraw();
    }
  }

  async refresh() {
    const edits = this.#edits;
    this.refreshedAt = Date.now();
    try {
      this.catalog ??= await this.get("/admin/catalog");
      const [status, settings] = await Promise.all([this.get("/admin/status"), this.get("/admin/settings"), this.view.load?.()]);
      if (edits !== this.#edits) return; // These may be from before the edit.
      Object.assign(this, { status, settings, problem: null, silent: false });
      this.#clockOffset = Date.parse(status.now) - Date.now();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      Object.assign(this, { problem: error.message, silent: [SILENT, SIGNED_OUT].includes(error.status) });
    }
    this.redraw();
  }

  #tick() {
    if (document.hidden) return;
    if (this.note?.until < Date.now()) this.note = null;
    if (this.#polling || Date.now() - this.refreshedAt < POLL_MS) return this.redraw();
    this.#polling = true;
    this.refresh().finally(() => (this.#polling = false));
  }

  async #call(method, path, body) {
    let response, reply;
    try {
      response = await this.request(method, path, body);
      reply = await response.json();
    } catch {
      throw silence();
    }
    learn(reply?.messages);
    if (!response.ok) throw reply?.error?.message ? new ApiError(response.status, reply.error) : silence();
    return reply;
  }
}
