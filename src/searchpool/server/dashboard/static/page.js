// The gateway's own page: it signs in, keeps the user's language and theme, and mounts the panels.

import { h, patch } from "./core/dom.js";
import { language, setLanguage, t } from "./core/i18n.js";
import { mount } from "./panels.js";
import { select } from "./parts/widgets.js";

const SIGNED_OUT = 401;
const main = document.querySelector("main");
let panels;
let linkRefused = false;
let sessionEnded = false;

addEventListener("hashchange", start);
// A sign-in in another tab holds for this one too.
addEventListener("storage", start);
start();

async function start({ oldURL = location.origin } = {}) {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (code) {
    history.replaceState(null, "", location.pathname + new URL(oldURL).hash);
    const response = await send("POST", "/sign-in", { code });
    linkRefused = !response.ok;
    if (response.ok) localStorage.session = (await response.json()).session;
  }
  if (localStorage.session) panels ??= mount(main, { request, ...look(), onPanel: (panel) => history.pushState(null, "", `#${panel}`) });
  render();
}

function look() {
  const { language = navigator.language, theme = "auto" } = localStorage;
  return { language, theme, panel: location.hash.slice(1) || "overview" };
}

function send(method, path, body) {
  const headers = { Authorization: `Bearer ${localStorage.session}`, "Content-Type": "application/json" };
  return fetch(`dashboard${path}`, { method, headers, body: JSON.stringify(body) });
}

async function request(method, path, body) {
  const { session } = localStorage;
  if (session) {
    const response = await send(method, path, body);
    if (response.status !== SIGNED_OUT) return response;
    if (localStorage.session === session) delete localStorage.session;
  }
  // The panels stay while they hold unsaved changes, and go on after the next sign-in.
  if (!localStorage.session && panels && !panels.hasUnsaved()) {
    panels();
    panels = null;
    sessionEnded = true;
    render();
  }
  const message = t("This page is signed out, as happens when the gateway restarts. Your unsaved changes stay in this tab. Run `searchpool dashboard`, open its link, and then save them here.");
  return Response.json({ error: { message } }, { status: SIGNED_OUT });
}

function render() {
  document.documentElement.lang = setLanguage(look().language);
  document.body.dataset.theme = look().theme;
  patch(main, panels ? [brand("brand"), tools("tools")] : signedOut());
  panels?.update(look());
}

function brand(slot) {
  return h("h1", { slot }, h("img", { src: "dashboard/icon.svg", alt: "" }), "searchpool");
}

function tools(slot) {
  const keep = (name) => (value) => {
    localStorage[name] = value;
    render();
  };
  const themes = [["auto", t("System")], ["light", t("Light")], ["dark", t("Dark")]];
  return h(
    "div",
    { class: "tools", slot },
    select([["en", "English"], ["zh-CN", "中文"]], language, keep("language"), { "aria-label": t("Language") }),
    select(themes, look().theme, keep("theme"), { "aria-label": t("Theme") }),
  );
}

function signedOut() {
  return h(
    "div",
    { class: "signed-out" },
    brand(),
    h("h2", {}, t("You are signed out")),
    linkRefused && h("p", { role: "alert" }, t("That link has been used, or is too old.")),
    sessionEnded && h("p", {}, t("A sign-in ends when the gateway restarts, when its admin token changes, or after 7 days.")),
    h("p", {}, t("To open this page signed in, run this on the machine that searchpool is on:")),
    h("code", {}, "searchpool dashboard"),
    tools(),
  );
}
