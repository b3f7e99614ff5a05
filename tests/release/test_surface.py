"""What programs may rely on, held to the literal lists in `surface/`.

A released line is never changed or removed. Adding one makes it public for good.
"""

import dataclasses
import inspect
import json
import re
from pathlib import Path

from pydantic import BaseModel

import searchpool
from searchpool.cli import app as cli
from searchpool.config.credentials import Variables
from searchpool.config.home import Home
from searchpool.config.resolve import STATE_URL_VARIABLE, resolve
from searchpool.config.schema import Config, DirectSettings, ServerSettings
from searchpool.config.tokens import Tokens
from searchpool.mcp.tools import FETCH, SEARCH
from searchpool.models import FetchRequest, SearchOptions, SearchRequest
from searchpool.providers import BUILT_IN
from searchpool.providers.settings import KeyEntry, Settings
from searchpool.server.app import routes
from tests.simulators import faults
from tests.support.gateway import AS_JSON, MCP_CALL
from tests.support.sim import entry, write_home


def assert_pinned(name, lines):
    pinned = (Path(__file__).parent / "surface" / f"{name}.txt").read_text("utf-8")
    assert sorted(set(lines)) == pinned.splitlines()


def test_exports():
    assert_pinned("exports", (name for name in searchpool.__all__ if getattr(searchpool, name)))


def test_signatures():
    lines = [f"search option {name}" for name in SearchOptions.__annotations__]
    for name in searchpool.__all__:
        lines += (f"{name}{member}" for member in members(getattr(searchpool, name)))
    assert_pinned("signatures", lines)


def members(kind):
    if issubclass(kind, BaseModel):
        yield from (f".{name}" for name, field in kind.model_fields.items() if not field.exclude)
    elif dataclasses.is_dataclass(kind):
        yield signature(kind)
    elif issubclass(kind, str):
        yield from (f".{member.name} = {member.value}" for member in kind)
    else:
        yield signature(kind)
    if issubclass(kind, Exception):
        yield f" extends {kind.__base__.__name__}, with the code {kind.code}"
        if isinstance(kind.http_status, int):  # Otherwise it is a property, and is found below.
            yield ".http_status"
    for name, member in inspect.getmembers_static(kind):
        function = member.fget if isinstance(member, property) else member
        ours = inspect.isfunction(function) and function.__module__.startswith("searchpool")
        if ours and re.fullmatch(r"[a-z]\w*|__a?(enter|exit)__", name):
            awaited = " async" * inspect.iscoroutinefunction(function)
            yield f".{name}{signature(function) if function is member else ''}{awaited}"


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def test_commands_and_flags():
    def described(path, command):
        yield path
        for parameter in command.params:
            takes = "" if getattr(parameter, "is_flag", False) else " VALUE"
            many = "..." * (parameter.multiple or parameter.nargs == -1)
            need = " required" * parameter.required
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield f"{path} {flag if flag[0] == '-' else 'argument'}{takes}{many}{need}"
        for name, inner in getattr(command, "commands", {}).items():
            yield from described(f"{path} {name}", inner)

    assert_pinned("commands", described("searchpool", cli._command([])))


def test_settings():
    def described(prefix, table, inherited=()):
        for name, field in table.model_json_schema()["properties"].items():
            if name not in inherited or field.get("default") != inherited[name].get("default"):
                default = f" = {json.dumps(field['default'])}" if "default" in field else ""
                choices = [c for kind in field.get("anyOf", [field]) for c in kind.get("enum", ())]
                yield f"{prefix}{name}{default}"
                yield from (f"{prefix}{name} may be {choice}" for choice in choices)

    lines = [
        *described("", Config),
        *described("server.", ServerSettings),
        *described("providers.direct.", DirectSettings),
        *described("providers.*.", Settings),
        *described("providers.*.keys.", KeyEntry),
        f"variable {STATE_URL_VARIABLE}",
    ]
    common = Settings.model_json_schema()["properties"]
    for name, provider in BUILT_IN.items():
        lines += (f"providers.{spelling}" for spelling in (name, *provider.aliases))
        lines += described(f"providers.{name}.", provider.settings_type, common)
        variables = provider.key_variable, provider.endpoint_variable
        lines += (f"variable {v}" for v in (*variables, *provider.setting_variables.values()) if v)
    assert_pinned("settings", lines)


def test_routes():
    # Of the private ones, these are called by what `connect` wrote, and by `searchpool stop`.
    public = re.compile(r"(?!/admin/|/dashboard/).*|/admin/stop|/dashboard/files")
    found = [route for route in routes() if public.fullmatch(route.path)]
    assert_pinned("routes", (f"{m} {r.path}" for r in found for m in r.methods - {"HEAD"}))


def test_fingerprints():
    """A key's name in the shared state. Were it to change, every allowance would start afresh."""
    key = {"api_key": "made-up-secret"}
    providers = {name: {"keys": [key]} for name in BUILT_IN} | {
        "exa": {"keys": [key, {"anonymous": True}]},
        "searxng": {"base_url": "http://127.0.0.1:9"},
        "searchpool": {"base_url": "http://127.0.0.1:9", "keys": [key]},
    }
    variables = Variables({BUILT_IN["cloudsway"].endpoint_variable: "madeuptoken"}, {})
    setups = resolve(Config(providers=providers), variables).setups.values()
    keys = [key for setup in setups for key in setup.keys]
    assert_pinned("fingerprints", (f"{key.provider} {key.fingerprint}" for key in keys))


def test_json_fields(sim, home, gateway, capsys, tmp_path):
    def printed(*arguments):
        cli.run(arguments)
        return [json.loads(line) for line in re.split(r"\n(?=\{)", capsys.readouterr().out)]

    key = entry(sim.tavily.add_key(credits=100), account="a", remark="r", monthly_allowance=50)
    write_home(home, sim, tavily=[key], allowed_providers=["tavily"])
    Tokens(Home(home, home)).create("laptop", rpm=5, monthly_budget=5)
    (tmp_path / "in.jsonl").write_text('{"id": 1, "query": "waves"}\n{"query": ""}')
    sim.tavily.dead_urls = {"https://example.org/gone"}
    http, asked = gateway().http, {"query": "tides site:example.org", "include_usage": True}
    urls = {"urls": ["https://example.org/", *sim.tavily.dead_urls]}
    replies = {
        "tavily search": http.post("/search", json=asked | {"include_answer": True}),
        "tavily extract": http.post("/extract", json=asked | urls),
        "tavily usage": http.get("/usage"),
        "tavily error": http.post("/search", json={}),
        "searxng search": http.get("/search?q=tides"),
        "searxng config": http.get("/config"),
        "searxng error": http.get("/search"),
        "mcp": http.post("/mcp", json=MCP_CALL, headers=AS_JSON),
        "healthz": http.get("/healthz?challenge=a"),
    }
    found = {name: reply.json() for name, reply in replies.items()}
    http.post("/v1/search", json={"query": "twice"})
    printed("search", "twice", "--json")
    for command in "keys list", "keys test", "tokens list", "doctor", "cache status", "usage":
        found[command] = printed(*command.split(), "--json")
    found["batch"] = printed("batch", str(tmp_path / "in.jsonl"), "-o", "-")
    sim.tavily.fail(faults.rate_limit(retry_after=120))
    found["error"] = http.post("/v1/search", json={"query": "refused"}).json()

    lines = [f"{name}: {path}" for name, value in found.items() for path in paths(value)]
    lines += (f"request: {name}" for name in SearchRequest.model_fields)
    lines += (f"fetch request: {name}" for name in FetchRequest.model_fields)
    for tool in SEARCH, FETCH:
        lines += (f"{tool.name}: {name}" for name in tool.schema["properties"])
    for model in searchpool.SearchResult, searchpool.FetchResult, searchpool.PoolStatus:
        schema = model.model_json_schema(mode="serialization")
        for name, part in (schema["$defs"] | {model.__name__: schema}).items():
            lines += (f"{name}: {field}" for field in part.get("properties", ()))
    series = re.findall(r"(?m)^(searchpool_\w+)(\S*)", http.get("/metrics").text)
    lines += (" ".join([f"metrics: {name}", *re.findall(r"(\w+)=", of)]) for name, of in series)
    assert_pinned("json-fields", lines)


def paths(value, prefix=""):
    if isinstance(value, list):
        for item in value:
            yield from paths(item, prefix)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield prefix + name
            yield from paths(item, f"{prefix}{name}.")
