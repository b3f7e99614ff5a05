import json
import subprocess
import sys

import pytest

from searchpool.models import SearchRequest
from tests.support.sim import entry, write_home

# No schema can say that one date must precede another.
HOOKS = """
import schemathesis

@schemathesis.hook
def filter_case(context, case):
    body = case.body if isinstance(case.body, dict) else {}
    start, end = body.get("start_date"), body.get("end_date")
    return not (start and end and str(start) > str(end))
"""


def test_a_seeded_schemathesis_run_finds_nothing(sim, home, serve, tmp_path):
    keys = {name: [entry(sim[name].add_key(), rpm=10**6, qps=10**6)] for name in ("tavily", "exa")}
    write_home(home, sim, **keys)
    (tmp_path / "hooks.py").write_text(HOOKS)
    (tmp_path / "schemathesis.toml").write_text('hooks = "hooks"')
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{serve().url}/openapi.json"]
    options = ["--checks=all", "--seed=1", "--max-examples=100", "--generation-database=none"]
    run = subprocess.run(
        [*command, *options, "--suppress-health-check=too_slow"],
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert len(sim.tavily.searches) > 50


def test_the_document_names_every_field_and_only_the_providers_set_up(sim, home, gateway):
    write_home(home, sim, exa=[sim.exa.add_key()])
    schemas = gateway().http.get("/openapi.json").json()["components"]["schemas"]
    fields = schemas["SearchRequest"]["properties"]
    assert set(fields) == {*SearchRequest.model_fields, "api_key"}
    assert fields["provider"]["anyOf"][0] == {"enum": ["exa", "all"]}
    assert '"null"' not in json.dumps([schemas["SearchResult"], schemas["Source"]])


@pytest.mark.parametrize("path", ["/docs", "/redoc"])
def test_no_docs_page_loads_from_the_network(sim, home, gateway, path):
    write_home(home, sim)
    assert gateway().http.get(path).status_code == 404
