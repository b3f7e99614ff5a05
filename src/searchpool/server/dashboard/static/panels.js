// The dashboard's panels, for any page to mount.
//
//     const { mount } = await import("./panels.js");
//     const unmount = mount(element, { request, language: "zh", panels: ["keys", "settings"] });
//
// Serve this folder whole, under any prefix: modules and styles are found relative to this file.

import { App, holdsUnsaved } from "./core/app.js";
import { h, patch } from "./core/dom.js";
import { keepingFocus } from "./core/focus.js";
import { setLanguage, t } from "./core/i18n.js";
import { icon } from "./parts/icons.js";
import { callout } from "./parts/widgets.js";
import { Activity } from "./views/activity.js";
import { Agents } from "./views/agents.js";
import { Clients } from "./views/clients.js";
import { Keys } from "./views/keys.js";
import { Overview } from "./views/overview.js";
import { Search } from "./views/search.js";
import { Settings } from "./views/settings.js";
import { Usage } from "./views/usage.js";

const VIEWS = { overview: Overview, keys: Keys, clients: Clients, search: Search, usage: Usage, activity: Activity, settings: Settings };
/** These hold what was typed, or say that nothing is known. The others would pass old figures for new. */
const SHOWN_IN_SILENCE = ["overview", "settings", "search"];
const STYLES = ["theme", "frame", "widgets", "forms", "charts", "views", "reader"];

/**
 * Show the panels in `element`'s shadow root. Its children with `slot="brand"` or `slot="tools"`
 * appear beside the tabs. Returns a function that removes the panels, and whose
 * `update({ language, theme, panel })` changes any of those in place. Its `hasUnsaved()` says whether
 * removing them would lose anything.
 *
 * @param {HTMLElement} element
 * @param {object} options
 * @param {(method: "GET" | "POST", path: string, body?: object) => Promise<Response>} options.request
 *   Reaches the admin API as its admin. `path` starts with `/admin/`, and `body` goes as JSON.
 * @param {string} [options.language] A tag such as `en` or `zh-CN`. Default: the browser's.
 * @param {"light" | "dark" | "auto"} [options.theme]
 * @param {string[]} [options.panels] Which of the views to offer, in order. Default: all.
 * @param {string} [options.panel] The one to show first.
 * @param {(panel: string) => void} [options.onPanel] Called when the user moves to another.
 */
export function mount(element, { request, panels = Object.keys(VIEWS), onPanel, ...look }) {
  const root = element.shadowRoot ?? element.attachShadow({ mode: "open" });
  const frame = h("div", { class: "frame", hidden: true });
  const app = new App(request, frame, keepingFocus(frame, () => patch(frame, render(app))), onPanel);
  app.agents = new Agents(app);
  app.views = new Map(panels.map((name) => [name, new VIEWS[name](app)]));

  const links = STYLES.map((name) =>
    h("link", { rel: "stylesheet", href: new URL(`styles/${name}.css`, import.meta.url) }),
  );
  Promise.all(links.map(loaded)).then(() => (frame.hidden = false));
  root.replaceChildren(...links, frame);
  submitOnce(frame);

  function update({ language, theme, panel }) {
    if (language) frame.lang = setLanguage(language);
    if (theme) frame.dataset.theme = theme;
    if (app.views.has(panel) && panel !== app.panel) {
      app.panel = panel;
      if (!holdsUnsaved(app.dialog)) app.close();
    }
    app.redraw();
    app.refresh();
  }
  const askBeforeLeaving = (event) => app.unsaved && event.preventDefault();
  addEventListener("beforeunload", askBeforeLeaving);
  function unmount() {
    removeEventListener("beforeunload", askBeforeLeaving);
    app.stop();
    root.replaceChildren(h("slot"));
  }
  app.panel = panels[0];
  update({ ...look, language: look.language ?? navigator.language });
  app.start();
  return Object.assign(unmount, { update, hasUnsaved: () => app.unsaved });
}

/** The second click of a double click on Save would land on "Save anyway", or on what the button covered. */
function submitOnce(frame) {
  let submitted = false;
  function onclick(event) {
    if (event.detail < 2) submitted = Boolean(event.target.closest("[type=submit]"));
    else if (submitted) {
      event.preventDefault();
      event.stopPropagation();
    }
  }
  frame.addEventListener("click", onclick, { capture: true });
}

function loaded(link) {
  return new Promise((resolve) => (link.onload = link.onerror = resolve));
}

function render(app) {
  const canShow = app.status && app.catalog && (!app.silent || SHOWN_IN_SILENCE.includes(app.panel));
  return [
    app.status?.simulated &&
      h(
        "p",
        { class: "simulated" },
        h("b", {}, t("searchpool puts your web-search keys behind one address for AI agents, and spends free credits first.")),
        h("span", {}, icon("flask"), t("Demo: every vendor, key and search here is simulated.")),
      ),
    h("header", { class: "bar" }, h("slot", { name: "brand" }), tabs(app), h("slot", { name: "tools" })),
    h(
      "div",
      { class: "panel", id: `panel-${app.panel}`, role: "tabpanel", "aria-labelledby": `tab-${app.panel}` },
      app.problem && callout("bad", app.problem),
      canShow ? app.view.render() : !app.problem && h("p", { class: "empty" }, t("Loading…")),
    ),
    app.dialog?.render(),
    h("div", { class: "toasts", role: "status" }, app.note && h("p", { class: `toast ${app.note.tone}` }, app.note.text)),
  ];
}

function tabs(app) {
  const names = [...app.views.keys()];
  function onkeydown(event) {
    const at = names.indexOf(app.panel);
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: -1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    app.show(names.at(to % names.length));
    app.focus(`#tab-${app.panel}`);
  }
  const tab = (name) =>
    h(
      "button",
      {
        id: `tab-${name}`,
        role: "tab",
        "aria-selected": String(name === app.panel),
        tabindex: name === app.panel ? 0 : -1,
        onclick: () => app.show(name),
      },
      icon(name),
      app.views.get(name).title,
    );
  return h("div", { class: "tabs", role: "tablist", onkeydown }, names.map(tab));
}
