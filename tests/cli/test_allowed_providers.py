import pytest

from searchpool.providers import BUILT_IN
from tests.simulators import faults
from tests.support.sim import write_home


@pytest.mark.parametrize("failing", [False, True])
def test_no_command_reaches_a_provider_that_is_not_allowed(cli, sim, home, tmp_path, failing):
    tables = {name: [sim[name].add_key()] for name in BUILT_IN if name != "searxng"}
    tables["exa"].append({"anonymous": True})
    write_home(
        home,
        sim,
        **tables,
        searxng={},
        allowed_providers=["cloudsway"],
        language_priority={"zh": ["doubao"]},
    )
    if failing:
        sim.cloudsway.fail(faults.bad_key())
    queries = tmp_path / "queries.txt"
    queries.write_text('tides\n{"query": "tides", "provider": "exa"}\n', "utf-8")

    assert cli("search", "青岛潮汐").code == int(failing)
    for name in ("all", *BUILT_IN):
        cli("search", "tides", "--provider", name)
    for command in ("keys test", "keys test SIM_TAVILY_1", "status --refresh", "doctor"):
        cli(*command.split())
    cli("batch", queries)
    assert {call.vendor for call in sim.calls} == {"cloudsway"}
