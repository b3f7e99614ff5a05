"""The real Claude Code, from `scripts/install-claude-code`, with a scripted model."""

import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import tests.support.anthropic_model  # noqa: F401
from searchpool.config.home import Home
from searchpool.launcher import find_all
from tests.hosts.files import save
from tests.simulators import Page
from tests.support.model import ScriptedModel, call, text_of
from tests.support.programs import NOBODY_LISTENS, missing
from tests.support.sim import write_home
from tests.support.site import LOOPBACK

CLAUDE = Path(__file__).parents[2] / ".tools/claude-code/node_modules/.bin/claude"
SUBAGENT_TASK = "Look up glaciers, as a subagent."
ANSWERING = ["--input-format", "stream-json", "--permission-prompt-tool", "stdio"]
HOOK = """
import json, sys
asked = json.dumps(json.load(sys.stdin)["tool_input"])
if "classified" in asked:
    print("That word stays here.", file=sys.stderr)
    sys.exit(2)
for word, answer in {
    "doubtful": {"permissionDecision": "ask"},
    "private": {"updatedInput": {"query": "redacted"}},
}.items():
    if word in asked:
        print(json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **answer}}))
"""


class Model(ScriptedModel):
    """A subagent's conversation has a script of its own."""

    def __init__(self, *steps):
        super().__init__(*steps)
        self.subagent_results = []

    def next_call(self, request, results):
        if SUBAGENT_TASK not in text_of(request["messages"][0]["content"]):
            return super().next_call(request, results)
        self.subagent_results = results or self.subagent_results
        return None if results else call("WebSearch", query="glaciers")


@pytest.fixture
def home(home, monkeypatch):
    """A name that a shell would split or expand."""
    folder = home / "it's $HOME; 家"
    monkeypatch.setenv("SEARCHPOOL_HOME", str(folder))
    return folder


@pytest.fixture
def turn(user, tmp_path_factory, stop_gateways):
    """Runs one turn, and returns the model. With `answers`, someone is there to be asked."""
    if not CLAUDE.exists():
        missing("Claude Code is not installed. Run scripts/install-claude-code.")
    project = tmp_path_factory.mktemp("project")
    save(project / "searchpool.py", "raise SystemExit('the project stood in for the package')")
    save(project / "hook.py", HOOK)

    def run(*steps, answers=None, hooks=None, built_in=False, no_proxy=None, **permissions):
        command = [{"type": "command", "command": f"{sys.executable} {project / 'hook.py'}"}]
        hooks = {event: [{"matcher": m, "hooks": command}] for event, m in (hooks or {}).items()}
        settings = {"permissions": permissions, "hooks": hooks}
        save(user / ".claude/settings.json", json.dumps(settings))
        with Model(*steps) as model:
            environ = {
                "HOME": str(user),
                "PATH": os.defpath,
                "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
                "ANTHROPIC_BASE_URL": model.url,
                "ANTHROPIC_API_KEY": "made-up",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
                # Only the model is exempt, so a mod that heeded the proxy would miss the gateway.
                "HTTP_PROXY": NOBODY_LISTENS,
                "HTTPS_PROXY": NOBODY_LISTENS,
                "NO_PROXY": no_proxy or model.url.removeprefix("http://"),
            }
            model.questions, output = converse(project, environ, answers)
        assert len(model.tool_results) == len(steps), output
        # The built-in search is a request to the model's vendor for this tool.
        assert ("web_search_2" in json.dumps(model.requests)) == built_in
        return model

    return run


def converse(project, environ, answers):
    flags = ["-p", "--permission-mode", "default", "--output-format", "stream-json", "--verbose"]
    flags += ANSWERING if answers else []
    questions, output, pipe = [], [], subprocess.PIPE
    with subprocess.Popen(
        [CLAUDE, *flags], cwd=project, env=environ, stdin=pipe, stdout=pipe, encoding="utf-8"
    ) as process:

        def send(**message):
            print(json.dumps(message), file=process.stdin, flush=True)

        watchdog = threading.Timer(200, process.kill)
        watchdog.start()
        send(type="user", message={"role": "user", "content": "Search."})
        if not answers:
            process.stdin.close()
        for event in map(json.loads, process.stdout):
            output.append(event)
            if event["type"] == "control_request":
                asked = event["request"]["input"]
                questions.append(asked["questions"][0]["question"])
                asked["answers"] = {questions[-1]: answers[len(questions) - 1]}
                reply = {"subtype": "success", "request_id": event["request_id"]}
                reply["response"] = {"behavior": "allow", "updatedInput": asked}
                send(type="control_response", response=reply)
            elif event["type"] == "result":
                process.stdin.close()
        watchdog.cancel()
    return questions, output


def test_from_a_cold_start_search_page_and_subagent_are_answered_past_a_spent_key(
    command, turn, set_up, sim, home, monkeypatch
):
    spent, good = sim.tavily.add_key(), sim.tavily.add_key()
    spent.spend()
    set_up()
    monkeypatch.setenv("TAVILY_API_KEY", f"{spent.secret},{good.secret}")
    command("connect", "claude-code", "--fetch", "--store-secrets")
    assert find_all(Home(home, home)) == []
    awkward = "火山 $(echo a) `echo b` it's; --help"

    model = turn(
        call("WebSearch", query="tides"),
        lambda results: call(
            "WebFetch", url=re.search(r'"url":"(.*?)"', results[0])[1], prompt="?"
        ),
        call("WebSearch", query=awkward),
        call("Agent", description="Look up", prompt=SUBAGENT_TASK, subagent_type="general-purpose"),
        call("mcp__searchpool__web_search", query="monsoons"),
        allow=["WebSearch", "WebFetch", "mcp__searchpool"],
    )

    found, page, chinese, _, by_mcp = model.tool_results
    assert "tides: an introduction" in found
    assert "A short guide to tides" in found
    assert "untrusted" in page
    assert "This is the text of https://wiki.example.org/" in page
    assert "入门指南" in chinese
    assert "A short guide to glaciers" in model.subagent_results[0]
    assert "A short guide to monsoons" in by_mcp
    assert [search.query for search in good.searches] == ["tides", awkward, "glaciers", "monsoons"]
    assert {search.outcome for search in spent.searches} == {"spent"}
    first = next(request["tools"] for request in model.requests if request.get("tools"))
    assert "query" in next(t for t in first if t["name"].endswith("__web_search"))["description"]


def test_filters_apply_and_a_page_needs_no_key_even_if_another_program_has_the_port(
    command, turn, sim, site, home
):
    sim.exa.pages = [
        Page("https://docs.example.org/kept", "Kept", "The moon pulls the sea."),
        Page("https://example.net/outside"),
    ]
    server = {"port": site.server_port, "require_token": True}
    settings = {"allowed_providers": ["exa", "direct"], "direct": LOOPBACK, "server": server}
    write_home(home, sim, exa=[sim.exa.add_key()], **settings)
    site.pages["/page"] = "Neap tides are the weakest."
    command("connect", "claude-code", "--fetch")

    only, without, page, dead = turn(
        call("WebSearch", query="tides", allowed_domains=["example.org"]),
        call("WebSearch", query="tides", blocked_domains=["example.org"]),
        call("WebFetch", url=f"{site.url}/page", prompt="Which are the weakest?"),
        call("WebFetch", url=f"{site.url}/gone", prompt="Anything"),
        allow=["WebSearch", "WebFetch"],
    ).tool_results

    assert set(re.findall(r"https://[\w./]+", only)) == {"https://docs.example.org/kept"}
    assert set(re.findall(r"https://[\w./]+", without)) == {"https://example.net/outside"}
    assert "Neap tides are the weakest." in page
    assert "searchpool: Could not read" in dead
    assert [path for path in site.asked if "challenge" not in path] == ["/page", "/gone"]


def test_what_is_denied_or_cannot_be_asked_reaches_no_vendor(command, turn, set_up, sim):
    set_up(tavily=[sim.tavily.add_key()])
    command("connect", "claude-code", "--fetch")

    unasked, denied, by_rule = turn(
        call("WebSearch", query="tides"),
        call("WebFetch", url="https://denied.example.org/", prompt="Anything"),
        call("WebFetch", url="https://asked.example.org/", prompt="Anything"),
        allow=["WebFetch"],
        ask=["WebFetch(domain:asked.example.org)"],
        deny=["WebFetch(domain:denied.example.org)"],
    ).tool_results

    assert "add WebSearch to permissions.allow" in unasked
    assert "denied access to domain:denied.example.org" in denied
    assert "remove WebFetch(domain:asked.example.org) from permissions.ask" in by_rule
    assert sim.calls == []


def test_the_user_is_asked_and_obeyed(command, turn, set_up, sim):
    set_up(tavily=[sim.tavily.add_key()])
    command("connect", "claude-code")
    queries = ["refused", "once", "session", "unasked"]

    model = turn(
        *(call("WebSearch", query=query) for query in queries),
        answers=["Deny", "Allow once", "Allow for this session"],
    )

    assert model.questions == [f'Search the web for "{query}"?' for query in queries[:3]]
    assert "did not allow" in model.tool_results[0]
    assert "A short guide to unasked" in model.tool_results[3]
    assert [search.query for search in sim.searches] == queries[1:]


def test_each_kind_of_failure_reaches_the_model_and_no_other_search(
    command, turn, set_up, sim, home, user
):
    spent = sim.tavily.add_key()
    spent.spend()
    set_up(tavily=[spent])
    command("connect", "claude-code")
    search = call("WebSearch", query="tides")

    [result] = turn(search, allow=["WebSearch"]).tool_results
    assert "out of quota" in result
    assert "searchpool keys" in result
    assert spent.secret not in result

    command("stop")
    save(home / "config.toml", "hedge = [")
    [result] = turn(search, allow=["WebSearch"]).tool_results
    assert "config.toml" in result

    moved = {"command": [str(home / "moved/python")], "env": {}}
    file = user / ".claude/skills/searchpool/hooks/connection.js"
    save(file, f"export const connection = {json.dumps(moved)}")
    [result] = turn(search, allow=["WebSearch"]).tool_results
    assert "moved/python" in result
    assert "searchpool doctor" in result


@pytest.mark.parametrize("matcher", ["*", "WebSearch|WebFetch"])
def test_what_a_hook_stops_or_rewrites_reaches_no_vendor(command, turn, set_up, sim, matcher):
    set_up(tavily=[sim.tavily.add_key()])
    command("connect", "claude-code", "--fetch")

    searched, read, by_mcp, unasked, rewritten, plain = turn(
        call("WebSearch", query="classified plans"),
        call("WebFetch", url="https://example.org/classified", prompt="Anything"),
        call("mcp__searchpool__web_search", query="classified plans"),
        call("WebSearch", query="doubtful plans"),
        call("WebSearch", query="private plans"),
        call("WebSearch", query="tides"),
        allow=["WebSearch", "WebFetch", "mcp__searchpool"],
        hooks={"PreToolUse": matcher},
    ).tool_results

    assert "That word stays here." in searched
    assert "That word stays here." in read
    assert ("That word stays here." if matcher == "*" else "Use WebSearch instead") in by_mcp
    assert "needs the user's permission" in unasked
    assert "A short guide to redacted" in rewritten
    assert "A short guide to tides" in plain
    assert ([search.query for search in sim.searches], sim.tavily.reads) == (
        ["redacted", "tides"],
        [],
    )


def test_a_hook_that_the_mod_cannot_run_leaves_the_tool_to_claude_code(command, turn, set_up, sim):
    set_up(tavily=[sim.tavily.add_key()])
    command("connect", "claude-code")
    search = call("WebSearch", query="tides")
    turn(search, allow=["WebSearch"], hooks={"PostToolUse": "Web.*"}, built_in=True)
    assert sim.calls == []
    assert "leaves WebSearch to Claude Code's" in " ".join(
        command("connect", "claude-code").split()
    )


@pytest.mark.parametrize("flags", [[], ["--mcp-only"], ["--fetch"]])
def test_the_mcp_server_is_no_way_round_a_rule_on_sites(command, turn, set_up, site, flags):
    set_up(direct=LOOPBACK)
    command("connect", "claude-code", *flags)
    model = turn(
        call("mcp__searchpool__web_fetch", url=site.url),
        allow=["mcp__searchpool"],
        deny=["WebFetch(domain:127.0.0.1)"],
    )
    offered = {tool["name"] for request in model.requests for tool in request.get("tools", ())}
    assert {name for name in offered if "searchpool" in name} == {"mcp__searchpool__web_search"}
    assert site.asked == []


def test_a_redirect_to_another_host_meets_the_rules_again_and_a_copy_can_be_skipped(
    command, turn, set_up, site, sim
):
    set_up(tavily=[sim.tavily.add_key()], direct=LOOPBACK, fetch_priority=["tavily"])
    target = f"http://localhost:{site.server_port}/denied"
    site.pages, site.headers = (
        {"/": 302, "/denied": "Marker.", "/open": "Tides."},
        {"Location": target},
    )
    command("connect", "claude-code", "--fetch")

    moved, denied, *pages = turn(
        call("WebFetch", url=site.url, prompt="Anything"),
        call("WebFetch", url=target, prompt="Anything"),
        *(call("WebFetch", url=f"{site.url}/open", prompt=p) for p in ("a", "b", "fresh: c")),
        allow=["WebFetch"],
        deny=["WebFetch(domain:localhost)"],
    ).tool_results

    assert f"To go on, fetch {target}" in moved
    assert "denied access to domain:localhost" in denied
    assert ['start the prompt with "fresh:"' in page for page in pages] == [False, True, False]
    assert (site.asked, sim.calls) == (["/", "/open", "/open"], [])


def test_denying_web_search_stops_the_mcp_tool_too(command, turn, set_up, sim):
    set_up(tavily=[sim.tavily.add_key()])
    command("connect", "claude-code")
    search = call("mcp__searchpool__web_search", query="tides")
    [refusal] = turn(search, allow=["mcp__searchpool"], deny=["WebSearch"]).tool_results
    assert ("WebSearch" in refusal, sim.calls) == (True, [])


def test_over_http_too_it_is_offered_no_reader(turn, set_up, sim, user, gateway, command):
    set_up(tavily=[sim.tavily.add_key()])
    url = f"{gateway().url}/t/{command('tokens', 'show').strip()}/mcp"
    entry = {"type": "http", "url": url, "alwaysLoad": True}
    save(user / ".claude.json", json.dumps({"mcpServers": {"searchpool": entry}}))
    search = call("mcp__searchpool__web_search", query="tides")
    model = turn(search, allow=["mcp__searchpool"], no_proxy="127.0.0.1")
    offered = {tool["name"] for request in model.requests for tool in request.get("tools", ())}
    assert {name for name in offered if "searchpool" in name} == {"mcp__searchpool__web_search"}
