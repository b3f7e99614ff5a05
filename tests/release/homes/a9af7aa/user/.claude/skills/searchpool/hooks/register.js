// Answers Claude Code's web tools from searchpool. `searchpool connect` overwrites this file.
// No path here calls `next`, which would run the built-in tool.

import { connection } from "./connection.js";

const ONCE = "Allow once";
const SESSION = "Allow for this session";
const REFUSE = "Deny";
// The most that Claude Code allows. The pool's own deadline comes first.
const TIMEOUT_MS = 600_000;

const allowedForSession = new Set();

export function register(on) {
  on("tool.call", { tool: "WebSearch" }, search).catch(failed);
  if (connection.fetch) on("tool.call", { tool: "WebFetch" }, read).catch(failed);
}

async function search($, e) {
  const { query, allowed_domains, blocked_domains } = e;
  const input = { query, allowed_domains, blocked_domains };
  const deny = await refusal($, e.tool, input, `Search the web for ${JSON.stringify(query)}?`, "");
  if (deny) return { deny };

  const { error, text, data, ms } = await callPool($, "web_search", input);
  if (error) return { deny: error };
  const links = data.sources.map(({ title, url }) => ({ title: title || url, url }));
  // The model is shown only the title and URL of a link, so the snippets follow as text.
  const results = [{ tool_use_id: e.tool_use_id, content: links }, text];
  return { result: { query, results, searchCount: 1, durationSeconds: ms / 1000 } };
}

async function read($, e) {
  const { url, prompt } = e;
  const site = new URL(url).host;
  const deny = await refusal($, e.tool, { url, prompt }, `Read ${JSON.stringify(url)}?`, site);
  if (deny) return { deny };

  const { error, text, ms } = await callPool($, "web_fetch", { url, query: prompt });
  if (error) return { deny: error };
  const bytes = new TextEncoder().encode(text).length;
  return { result: { url, result: text, bytes, code: 200, codeText: "OK", durationMs: ms } };
}

// Without this, Claude Code would go on to the built-in tool when a handler throws.
function failed($, e, next) {
  return { deny: `searchpool could not answer: ${next.error.message}. Run \`searchpool doctor\`.` };
}

// Why the call may not run, or nothing. Claude Code checks no permission for a call that a mod answers.
async function refusal($, tool, input, question, site) {
  const { decision, reason, rule } = await $.tool.check({ tool, input });
  if (decision === "allow") return;
  if (decision !== "ask") return reason || `Permission to use ${tool} was denied.`;

  // A rule that says to ask means every time.
  const grant = `${tool} ${site}`;
  if (!rule && allowedForSession.has(grant)) return;
  let answer;
  try {
    answer = await $.ui.ask(question, rule ? [ONCE, REFUSE] : [ONCE, SESSION, REFUSE]);
  } catch {
    const fix = rule ? `remove ${rule} from permissions.ask` : `add ${tool} to permissions.allow`;
    return `${tool} needs the user's permission, and none was given. ${reason ?? ""}\nThe user can ${fix} in Claude Code's settings.`;
  }
  if (answer === SESSION) allowedForSession.add(grant);
  else if (answer !== ONCE) return `The user did not allow ${tool}. Their answer: ${answer}`;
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
