// The connected agents as `doctor` finds them, and the command that connects another.

import { h } from "../core/dom.js";
import { MINUTE } from "../core/format.js";
import { t, translate } from "../core/i18n.js";
import { copyable } from "../parts/copyable.js";
import { button, callout, card, pill, prose, select } from "../parts/widgets.js";

export const HOSTS = { dsh: "DeepSeek Harness", pi: "Pi", "claude-code": "Claude Code", codex: "Codex", cursor: "Cursor", opencode: "OpenCode", kimi: "Kimi Code", hermes: "Hermes" };

export class Agents {
  /** The reply of `/admin/agents`. */
  found;
  /** The agent whose command is shown. */
  host = "dsh";
  #checkedAt = 0;

  constructor(app) {
    this.app = app;
  }

  /** The check reads the agents' files and may run their programs, so it is not part of each refresh. */
  load() {
    if (Date.now() - this.#checkedAt > MINUTE) this.check();
  }

  check() {
    this.#checkedAt = Date.now();
    this.app.act("agents", async () => {
      // If the gateway does not answer, the page says so already.
      this.found = await this.app.get("/admin/agents").catch(() => this.found);
    });
  }

  card() {
    const { app, found } = this;
    const choose = (host) => {
      this.host = host;
      app.redraw();
    };
    const again = button(t("Check again"), { kind: "small", symbol: "refresh", busy: app.isBusy("agents"), onclick: () => this.check() });
    return card(
      { class: "agents", title: t("Agents"), hint: t("Those on the gateway's machine, checked as searchpool doctor does."), tools: again },
      h("div", { class: "connected" }, found ? connected(found) : h("p", { class: "hint" }, t("Loading…"))),
      h("h3", {}, t("Connect an agent")),
      h("p", { class: "hint" }, t("Run this once, and its web search goes through the pool.")),
      h("div", { class: "command" }, select(Object.entries(HOSTS), this.host, choose, { "aria-label": t("Agent") }), copyable(app, `searchpool connect ${this.host}`, t("Command"))),
      h("p", { class: "hint" }, prose(t("Any other client needs this gateway's address as its base URL, with `/mcp` for MCP. Its API key is the token that `searchpool tokens show` prints."))),
    );
  }
}

function connected({ connected, problem }) {
  if (problem) return callout("warn", translate(problem));
  const agents = Object.entries(connected);
  return agents.length ? h("ul", {}, agents.map(agent)) : h("p", { class: "hint" }, t("No agent on the gateway's machine is connected."));
}

function agent([host, diagnostics]) {
  const isBroken = diagnostics.some(({ certain }) => certain);
  const state = isBroken ? { tone: "bad", label: t("Needs mending") } : { tone: diagnostics.length ? "warn" : "good", label: t("Connected") };
  const finding = ({ problem, fix, certain }) => callout(certain ? "bad" : "warn", h("p", {}, translate(problem)), h("p", {}, translate(fix)));
  return h(
    "li",
    { class: diagnostics.length > 0 && "wide" },
    h("p", { class: "facts" }, h("b", {}, HOSTS[host] ?? host), pill(state)),
    diagnostics.map(finding),
    isBroken && h("p", { class: "hint" }, prose(t("The gateway may lack some variables of your shell. `searchpool doctor` checks with them."))),
  );
}
