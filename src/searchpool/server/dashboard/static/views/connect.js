// The step after the first key: pointing an agent at the pool.

import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { copyable } from "../parts/copyable.js";
import { callout, card, prose, select, tag } from "../parts/widgets.js";

const HOSTS = { dsh: "DeepSeek Harness", pi: "Pi", "claude-code": "Claude Code", codex: "Codex", cursor: "Cursor", opencode: "OpenCode", kimi: "Kimi Code", hermes: "Hermes" };

function connected({ connected, problem }) {
  if (problem) return callout("warn", problem);
  const names = connected.map((host) => tag(HOSTS[host], "good"));
  return h("p", { class: "connected" }, names.length ? [t("Connected on the gateway's machine:"), names] : t("No agent on the gateway's machine is connected."));
}

export function connectCard(view) {
  const choose = (host) => {
    view.host = host;
    view.app.redraw();
  };
  return card(
    { class: "connect", title: t("Connect an agent"), hint: t("Run this once, and its web search goes through the pool.") },
    view.agents && connected(view.agents),
    h("div", {}, select(Object.entries(HOSTS), view.host, choose, { "aria-label": t("Agent") }), copyable(view.app, `searchpool connect ${view.host}`, t("Command"))),
    h("p", { class: "hint" }, prose(t("Any other client needs this gateway's address as its base URL, with `/mcp` for MCP. Its API key is the token that `searchpool tokens show` prints."))),
  );
}
