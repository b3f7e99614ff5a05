import subprocess
import sys

import pytest

from searchpool.config.problems import SettingsError
from searchpool.config.schema import Config
from searchpool.errors import ConfigError
from searchpool.providers import BUILT_IN
from searchpool.providers.settings import Settings


def exa_key(**entry):
    return {"providers": {"exa": {"keys": [entry]}}}


def test_plain_dicts_become_each_providers_own_settings():
    config = Config(
        provider_priority=["Felo", "exa", "cloudsway"],
        allowed_providers="felo",
        providers={
            "FELO": {"product": "serp", "include_domains": "https://Example.com/docs"},
            "doubao": Settings(base_url=" http://127.0.0.1:9/ "),
        },
    )
    assert config.provider_priority == ("cloudsway", "exa")
    assert config.allowed_providers == ("cloudsway",)
    cloudsway, doubao = config.providers["cloudsway"], config.providers["doubao"]
    assert (cloudsway.product, cloudsway.include_domains) == ("serp", ("example.com",))
    assert (doubao.edition, doubao.base_url) == ("custom", "http://127.0.0.1:9")
    assert Config(**config.model_dump()).model_dump() == config.model_dump()


@pytest.mark.parametrize(
    ("settings", "path", "fix"),
    [
        ({"cooldown": 1}, "cooldown", "Did you mean cooldown_ms?"),
        ({"cooldownMs": 1}, "cooldownMs", "Did you mean cooldown_ms?"),
        ({"cooldown_ms": "30s"}, "cooldown_ms", "no unit"),
        ({"cooldown_ms": True}, "cooldown_ms", "whole number"),
        ({"cooldown_ms": 10**400}, "cooldown_ms", "less than"),
        ({"tavily": {}}, "tavily", "[providers.tavily]"),
        ({"server": {"prot": 1}}, "server.prot", "Did you mean port?"),
        ({"server": {"hedge": True}}, "server.hedge", "top of the file"),
        ({"provider_priority": ["exa", "tavly"]}, "provider_priority.1", "mean tavily?"),
        ({"language_priority": {"zh": ["dobao"]}}, "language_priority.zh.0", "mean doubao?"),
        ({"language_priority": {"chinese": []}}, "language_priority.chinese", "such as zh"),
        ({"allowed_providers": []}, "allowed_providers", "at least one"),
        ({"allowed_providers": ["exa"], "default_provider": "felo"}, "default_provider", "Allow"),
        ({"providers": {"exxa": {}}}, "providers.exxa", "mean exa?"),
        ({"providers": {"exa": 1}}, "providers.exa", "a table"),
        ({"providers": {"felo": {}, "cloudsway": {}}}, "providers.cloudsway", "Merge"),
        ({"providers": {"doubao": {"editon": ""}}}, "providers.doubao.editon", "mean edition?"),
        ({"providers": {"exa": {"include_domains": 1}}}, "providers.exa.include_domains", ", or a"),
        ({"providers": {"exa": {"api_key": "MARKER"}}}, "providers.exa.api_key", "keys = ["),
        ({"providers": {"exa": {"keys": ["MARKER"]}}}, "providers.exa.keys.0", "keys add"),
        ({"provider_priority": "tavily，exa"}, "provider_priority", "its own quotes"),
        *(
            ({"server": {"allowed_origins": [origin]}}, "server.allowed_origins.0", "a scheme")
            for origin in ("*", "null", "a.example", "https://*.example", "https://a.example/app")
        ),
        ({"server": {"allowed_hosts": ["*.example.com"]}}, "server.allowed_hosts.0", "each name"),
        ({"providers": {"exa": {"mcp_url": "MARKER"}}}, "providers.exa.mcp_url", "https://"),
        ({"providers": {"exa": {"base_url": "http://a:MARKER"}}}, "providers.exa.base_url", "http"),
        ({"proxy": "ftp://me:MARKER@host"}, "proxy", "socks5://"),
        ({"proxy": "none"}, "proxy", "HOST:PORT"),
        ({"state_url": "mysql://:MARKER@host"}, "state_url", "redis://"),
        (exa_key(rmp=1), "providers.exa.keys.0.rmp", "Did you mean rpm?"),
        (exa_key(api_key_env="tvly-MARKER"), "providers.exa.keys.0.api_key_env", "not the secret"),
        (exa_key(api_key_env="MARKERx7Qp2Lm9Zt"), "providers.exa.keys.0.api_key_env", "name of"),
        (exa_key(endpoint_env="E"), "providers.exa.keys.0.endpoint_env", "Remove it"),
        (exa_key(anonymous=True, api_key="MARKER"), "providers.exa.keys.0", "takes no secret"),
        ({"providers": {"exa": {"keys": [{"id": "a"}] * 2}}}, "providers.exa.keys.1.id", "Another"),
    ],
)
def test_a_wrong_setting_is_named_with_its_fix_and_without_its_value(settings, path, fix):
    with pytest.raises(SettingsError) as refusal:
        Config(**settings)
    assert list(refusal.value.problems) == [path]
    assert fix in refusal.value.problems[path]
    assert "MARKER" not in str(refusal.value)


def test_an_error_in_a_file_names_the_file(files):
    with pytest.raises(ConfigError) as refusal:
        files.write("hegde = true").snapshot()
    assert str(refusal.value) == f"{files.config}: hegde: Unknown setting. Did you mean hedge?"


@pytest.mark.parametrize("table", [Config, *(p.settings_type for p in BUILT_IN.values())])
def test_every_setting_has_a_description(table):
    schema = table.model_json_schema()
    parts = [schema, *schema.get("$defs", {}).values()]
    fields = {name: field for part in parts for name, field in part.get("properties", {}).items()}
    assert [name for name, field in fields.items() if not field.get("description")] == []


def test_reading_builds_only_the_validators_in_use_and_loads_no_editor(files):
    files.write("[providers.doubao]\n", "TAVILY_API_KEY=k\n")
    script = """
import sys
from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.providers import BUILT_IN
LiveConfig(Home.find(), environ={}).current()
own = {n: p.settings_type for n, p in BUILT_IN.items() if p.settings_type.__name__ != "Settings"}
print(*(name for name, table in own.items() if table.__pydantic_complete__))
print(*({"tomlkit", "filelock"} & set(sys.modules)))
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["doubao"]


@pytest.mark.parametrize(
    ("name", "hint"), [("TAVILY_API_KEY", "in credentials.env"), ("provider", "[providers.NAME]")]
)
def test_a_name_that_belongs_elsewhere_is_told_where(name, hint):
    with pytest.raises(SettingsError) as refusal:
        Config(**{name: "x"})
    assert hint in refusal.value.problems[name]


def test_a_fixed_choice_is_taken_in_any_case():
    tavily = {"search_depth": "Basic", "include_answer": "ADVANCED", "include_domains": " Off "}
    config = Config(
        strategy="Least-Used", server={"log_format": "JSON"}, providers={"tavily": tavily}
    )
    assert (config.strategy, config.server.log_format) == ("least-used", "json")
    assert config.providers["tavily"].model_dump(exclude_unset=True) == {
        name: value.strip().lower() for name, value in tavily.items()
    }
