// Answers Claude Code's web tools from searchpool. `searchpool connect` overwrites this file.
//
// Claude Code runs the user's PreToolUse hooks and rules only on the way to its built-in tool. So
// `answer` sends each call that way, `intercept` stops it at the last check, and the pool answers.

import { connection } from "./connection.js";

const ONCE = "Allow once";
const SESSION = "Allow for this session";
const REFUSE = "Deny";
// The most that Claude Code allows. The pool's own deadline comes first.
const TIMEOUT_MS = 600_000;
const MCP_SEARCH = "mcp__searchpool__web_search";

const allowedForSession = new Set();
// By call: its input as the hooks left it, and the verdict of the hooks and rules.
const intercepted = new Map();

export function register(on) {
  on("tool.check", { tool: "WebSearch" }, intercept).catch(checkFailed);
  on("tool.call", { tool: "WebSearch" }, answer).catch(callFailed);
  on("tool.call", { tool: MCP_SEARCH }, guardMcp).catch(callFailed);
  if (connection.fetch) {
    on("tool.check", { tool: "WebFetch" }, intercept).catch(checkFailed);
    on("tool.call", { tool: "WebFetch" }, answer).catch(callFailed);
  }
}

async function intercept($, e, next) {
  const verdict = await next(e);
  if (!e.tool_use_id || verdict.decision === "deny") return verdict;
  // These hooks would run after this point, so only the built-in tool can honour them.
  const later = verdict.decision === "ask" ? ["PermissionRequest", "PostToolUse"] : ["PostToolUse"];
  if ((await matchers($, later)).some((matches) => matches(e.tool))) return verdict;
  intercepted.set(e.tool_use_id, { input: e.input, verdict });
  return { decision: "deny", reason: "searchpool answers this call." };
}

async function answer($, e, next) {
  const outcome = await next(e);
  const call = intercepted.get(e.tool_use_id);
  if (!intercepted.delete(e.tool_use_id)) return outcome;
  return e.tool === "WebSearch" ? search($, e, call) : read($, e, call);
}

// The MCP tool must not be a way round a rule or a hook that guards WebSearch.
async function guardMcp($, e, next) {
  const { decision, reason } = await $.tool.check({ tool: "WebSearch", input: { query: String(e.query) } });
  if (decision === "deny") return { deny: reason || "Permission to search the web was denied." };
  const missed = (matches) => matches("WebSearch") && !matches(MCP_SEARCH);
  if (!(await matchers($, ["PreToolUse"])).some(missed)) return next(e);
  return { deny: "Use WebSearch instead, since the user has a hook that checks each search." };
}

// For each of the user's hooks on these events, whether it applies to a tool.
async function matchers($, events) {
  const { hooks = {} } = await $.settings.read();
  return events.flatMap((event) => hooks[event] ?? []).map(({ matcher }) => (tool) => {
    if (!matcher || matcher === "*") return true;
    return /^[\w|, -]+$/.test(matcher) ? matcher.split(/[|, ]+/).includes(tool) : new RegExp(matcher).test(tool);
  });
}

async function search($, e, { input, verdict }) {
  const { query, allowed_domains, blocked_domains } = input;
  const deny = await refusal($, e.tool, verdict, `Search the web for ${JSON.stringify(query)}?`, "");
  if (deny) return { deny };

  const { error, text, data, ms } = await callPool($, "web_search", { query, allowed_domains, blocked_domains });
  if (error) return { deny: error };
  const links = data.sources.map(({ title, url }) => ({ title: title || url, url }));
  // The model is shown only the title and URL of a link, so the snippets follow as text.
  const results = [{ tool_use_id: e.tool_use_id, content: links }, text];
  return { result: { query, results, searchCount: 1, durationSeconds: ms / 1000 } };
}

// A prompt is an instruction. One that is about the whole page has no words to look for.
const WANTS_ALL = /^\W*$|\b(summar|overview|whole\b|(entire|full|complete) (page|text|content|article|doc))|总结|概括|全文/i;

async function read($, e, { input, verdict }) {
  const { url, prompt } = input;
  const deny = await refusal($, e.tool, verdict, `Read ${JSON.stringify(url)}?`, new URL(url).host);
  if (deny) return { deny };

  // WebFetch has no argument for skipping the cache.
  const asked = prompt.replace(/^\s*fresh:/i, "");
  const query = WANTS_ALL.test(asked) ? "" : asked;
  const { error, text, data, ms } = await callPool($, "web_fetch", { url, query, fresh: asked !== prompt, max_chars: query ? 8000 : 20000 });
  if (error) return { deny: error };
  const [{ cached, outline }] = data.pages;
  // The reply ends with calls of web_fetch, which this agent does not have.
  const page = text.replace(/\n*(\nTo read [^\n]*, call web_fetch with [^\n]*)+$/, "");
  const result = [
    cached && 'To set fresh, start the prompt with "fresh:". ',
    page,
    outline?.length && '\n\nTo read on from a section, add #<its title> to the URL, with the prompt "whole".',
  ].filter(Boolean).join("");
  const bytes = new TextEncoder().encode(result).length;
  return { result: { url, result, bytes, code: 200, codeText: "OK", durationMs: ms } };
}

// Without these two, Claude Code would go on to the built-in tool when a handler throws.
function callFailed($, e, next) {
  return { deny: `searchpool could not answer: ${next.error.message}. Run \`searchpool doctor\`.` };
}

function checkFailed($, e, next) {
  return { decision: "deny", reason: `searchpool could not check the call: ${next.error.message}.` };
}

// Why the call may not run, or nothing. It was stopped before Claude Code's own question.
async function refusal($, tool, { decision, reason, rule, hook }, question, site) {
  if (decision === "allow") return;

  // A rule or a hook that says to ask means every time.
  const always = rule || hook;
  const grant = `${tool} ${site}`;
  if (!always && allowedForSession.has(grant)) return;
  let choice;
  try {
    choice = await $.ui.ask(question, always ? [ONCE, REFUSE] : [ONCE, SESSION, REFUSE]);
  } catch {
    const fix = hook ? "change that hook" : rule ? `remove ${rule} from permissions.ask` : `add ${tool} to permissions.allow`;
    return `${tool} needs the user's permission, and none was given. ${reason ?? ""}\nThe user can ${fix} in Claude Code's settings.`;
  }
  if (choice === SESSION) allowedForSession.add(grant);
  else if (choice !== ONCE) return `The user did not allow ${tool}. Their answer: ${choice}`;
}

// Not `$.http.fetch`, which sends even a request for loopback to HTTP_PROXY, and cannot tell the
// gateway from another program on its port.
async function callPool($, name, input) {
  const started = Date.now();
  const { exitCode, stdout, stderr } = await $.process.run(connection.command, {
    stdin: JSON.stringify({ name, arguments: input }),
    env: connection.env,
    timeoutMs: TIMEOUT_MS,
  });
  if (exitCode !== 0) return { error: `searchpool: ${stderr.trim() || `exit code ${exitCode}`}` };
  const { content, structuredContent, isError } = JSON.parse(stdout);
  const { text } = content[0];
  if (isError) return { error: `searchpool: ${text}` };
  return { text, data: structuredContent, ms: Date.now() - started };
}
