import os
import signal
import subprocess
import sys
import time
from importlib.metadata import version

import pytest

from searchpool.cli.app import COMMANDS, _command
from tests.simulators import faults
from tests.support.cli import COMMAND, PATIENCE_SECONDS, searchpool
from tests.support.programs import require
from tests.support.sim import write_home


def wait_until(condition):
    give_up = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.05)


def test_version(cli):
    assert cli("--version") == (0, f"searchpool {version('searchpool')}\n", "")


@pytest.mark.parametrize(("arguments", "listed"), [((), "doctor"), (("keys",), "remove")])
def test_a_bare_group_lists_its_commands(cli, arguments, listed):
    outcome = cli(*arguments)
    assert (outcome.code, outcome.err) == (0, "")
    assert listed in outcome.out


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(cli, name):
    assert f"Usage: searchpool {name}" in cli(name, "--help").out


@pytest.mark.parametrize("group", [(), ("import",)])
def test_no_summary_is_cut_short(cli, group):
    assert "..." not in cli(*group, "--help").out.partition("Commands:")[2]


def test_the_listing_repeats_each_commands_own_summary():
    own = {name: None if c.hidden else c.short_help for name, c in _command([]).commands.items()}
    assert own == {name: summary for name, (_, summary) in COMMANDS.items()}


def imported_by(*arguments):
    script = (
        "import sys; from searchpool.cli.app import run; run(sys.argv[1:]); print(*sys.modules)"
    )
    printed = searchpool(*arguments, command=[sys.executable, "-c", script]).out
    return set(printed.splitlines()[-1].split())


def test_a_search_for_a_program_loads_no_other_command_and_no_layout(sim, home):
    write_home(home, sim, exa=[sim.exa.add_key()])
    loaded = imported_by("search", "tides", "--json")
    assert len(sim.searches) == 1
    own = {name.removeprefix("searchpool.cli.") for name in loaded if "searchpool.cli." in name}
    assert own == {"app", "pooled", "search", "terminal"}
    assert not loaded & {"rich", "starlette", "mcp"}


def test_help_loads_no_heavy_library():
    loaded = imported_by("--help")
    assert "typer" in loaded
    assert not loaded & {"pydantic", "aiohttp", "asyncio", "rich", "fastapi", "mcp", "tomlkit"}


def test_a_misspelt_command_gets_a_suggestion(cli):
    outcome = cli("serch", "x")
    assert (outcome.code, outcome.out) == (2, "")
    assert "Did you mean 'search'" in outcome.err


@pytest.mark.parametrize("wrong", [(), ("x", "--bogus"), ("x", "-n", "many")])
def test_with_json_a_usage_error_is_json_on_stdout(cli, wrong):
    outcome = cli("search", "--json", *wrong)
    assert (outcome.code, outcome.err) == (2, "")
    assert outcome.json["error"]["code"] == "WEB_INVALID_REQUEST"


def test_after_two_dashes_json_is_a_word_of_the_query(cli):
    outcome = cli("search", "--topic", "wrong", "--", "curl", "--json")
    assert (outcome.out, outcome.err[:7]) == ("", "Error: ")


@pytest.mark.parametrize("command", ["search x", "status", "keys list", "keys add exa", "doctor"])
def test_a_wrong_setting_is_named_once_with_its_file_and_fix(cli, sim, home, command):
    config = write_home(home, sim, stratgy="least-used")
    outcome = cli(*command.split())
    assert outcome.code == 2
    assert outcome.text.count(f"{config}: stratgy: Unknown setting. Did you mean strategy?") == 1


def test_a_warning_of_the_library_goes_to_stderr(cli, sim, home):
    write_home(home, sim, exa=[sim.exa.add_key()])
    (home / "state.db").write_text("not a database" * 100)
    outcome = cli("search", "tides", "--json")
    assert outcome.json["sources"]
    assert outcome.err.startswith("Warning: ")
    assert "state.db is damaged" in outcome.err


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_ends_a_search_quietly(sim, home):
    write_home(home, sim, exa=[sim.exa.add_key()])
    sim.exa.fail(faults.stall())
    with subprocess.Popen(
        [*COMMAND, "search", "tides"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: sim.exa.calls)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == b""
    assert process.returncode == 130


@pytest.mark.parametrize(("flags", "code"), [("", 1), ("--json", 1), ("--json --topic wrong", 2)])
def test_a_closed_pipe_is_quiet(sim, home, flags, code):
    write_home(home, sim, exa=[sim.exa.add_key()])
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        command = [*COMMAND, "search", "tides", *flags.split()]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (code, b"")


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
@pytest.mark.parametrize("closing", [">&-", "2>&-", "<&-"])
def test_a_stream_that_was_never_open_does_no_harm(sim, home, closing):
    write_home(home, sim, exa=[sim.exa.add_key()])
    shell = [require("sh"), "-c", f'"$@" {closing}', "sh"]
    outcome = searchpool("search", "tides", command=[*shell, *COMMAND])
    assert (outcome.code, outcome.err) == (0, "")


def test_a_slow_usage_reply_holds_no_search_up_and_still_arrives(cli, sim, home):
    write_home(home, sim, tavily=[sim.tavily.add_key(credits=1000)])
    sim.tavily.fail(faults.stall(), times=1, on="usage")

    def key():
        return cli("status", "--json").json["providers"][0]["keys"][0]

    assert searchpool("search", "tides").code == 0
    assert "usage_problem" not in key()
    sim.tavily.heal()
    wait_until(lambda: "quota" in key())
    assert key()["quota"]["limit"] == 1000
