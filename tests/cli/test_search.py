import pytest
from rich.cells import cell_len

from tests.simulators import Page, faults
from tests.support.cli import in_terminal, searchpool
from tests.support.sim import entry, write_home

CHINESE = "青岛港今天第一次高潮出现在凌晨，潮高约三百厘米；赶海的最佳时间是低潮前后两小时。"
CONTROLS = "\x1b\x07\x9b\r\u202e\u2066\u200f"


@pytest.fixture
def tavily(cli, sim, home):
    write_home(home, sim, tavily=[entry(sim.tavily.add_key(), id="work")])
    return sim.tavily


def test_several_words_are_one_query_and_the_output_is_plain(cli, tavily):
    tavily.pages = [Page("https://example.org/a", "Tides", "High water at four.")]
    assert cli("search", "tide", "tables", "--no-answer") == (
        0,
        "1. Tides\n   https://example.org/a\n   High water at four.\n\n"
        "1 result from tavily (work).\nEstimated cost: 0.016 USD.\n",
        "",
    )
    assert tavily.searches[0].body["query"] == "tide tables"


@pytest.mark.parametrize(
    ("flags", "field", "value"),
    [
        ("-n 12", "max_results", 12),
        ("--include-domain a.org --include-domain b.org", "include_domains", ["a.org", "b.org"]),
        ("--exclude-domain a.org", "exclude_domains", ["a.org"]),
        ("-- -site:a.org", "exclude_domains", ["a.org"]),
        ("--time-range week", "time_range", "week"),
        ("--start-date 2026-01-05", "start_date", "2026-01-05"),
        ("--end-date 2026-01-05", "end_date", "2026-01-05"),
        ("--topic finance", "topic", "finance"),
        ("--country IT", "country", "italy"),
        ("--option tavily.search_depth=basic", "search_depth", "basic"),
    ],
)
def test_a_flag_reaches_the_vendor(cli, tavily, flags, field, value):
    assert cli("search", "tides", *flags.split()).code == 0
    assert tavily.searches[0].body[field] == value


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["  "], "query"),
        (["x" * 10_001], "10000"),
        (["x", "--time-range", "decade"], "'month'"),
        (["x", "--start-date", "May"], "2026-05-10"),
        (["x", "--provider", "tavly"], "Did you mean tavily?"),
        (["x", "--provider", "brave"], "searchpool keys add brave"),
        (["x", "--option", "depth"], "PROVIDER.NAME=VALUE"),
        (["x", "--option", "tavily.search_dept=basic"], "Did you mean search_depth?"),
        (["x", "-site:a.org"], "put -- before"),
        (["x", "-news"], "put -- before"),
    ],
)
def test_a_wrong_call_names_the_fix_and_sends_nothing(cli, tavily, arguments, advice):
    outcome = cli("search", *arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert advice in outcome.err
    assert not tavily.searches


def test_a_query_without_its_command_is_shown_the_command(cli):
    assert "searchpool search QUERY" in cli("tide", "tables").err


def test_finding_nothing_is_no_failure(cli, tavily):
    tavily.pages = []
    said = "No results from tavily (work).\nEstimated cost: 0.016 USD.\n"
    assert cli("search", "tides", "--no-answer") == (0, said, "")


def test_a_failure_exits_with_1_and_shows_no_secret(cli, tavily):
    tavily.fail(faults.echo_secret())
    plain, as_json = cli("search", "tides", "-v"), cli("search", "tides", "--json")
    assert (plain.code, plain.out, as_json.code, as_json.err) == (1, "", 1, "")
    assert "tavily  work  ERROR" in plain.err
    assert as_json.json["error"]["code"] == "WEB_PROVIDER_ERROR"
    assert next(iter(tavily.keys)) not in plain.text + as_json.text


def test_it_says_who_was_passed_over_and_then_skipped(cli, sim, home):
    revoked = sim.tavily.add_key()
    revoked.revoke()
    write_home(home, sim, tavily=[entry(revoked, id="old")], exa=[sim.exa.add_key()])
    assert "Passed over tavily key old: bad key" in cli("search", "tides").out
    assert "Skipped tavily, which refused the key." in cli("search", "waves").out


def test_all_shows_who_found_each_source(cli, sim, home):
    write_home(home, sim, tavily=[sim.tavily.add_key()], exa=[sim.exa.add_key()])
    sim.tavily.pages = [Page("https://example.org/both")]
    sim.exa.pages = [*sim.tavily.pages, Page("https://example.org/one")]
    out = cli("search", "tides", "--provider", "all", "--fresh").out
    assert "/both\n   found by tavily, exa\n" in out
    assert "/one\n   found by exa\n" in out


def test_with_no_key_the_anonymous_tier_serves_and_says_so(cli, sim):
    outcome = cli("search", "tides")
    assert (outcome.code, len(sim.exa_mcp.searches)) == (0, 1)
    assert "searchpool keys add" in outcome.out


def test_an_answer_that_only_joins_the_snippets_is_not_shown_twice(cli, sim, home):
    write_home(home, sim, cloudsway=[sim.cloudsway.add_key()])
    sim.cloudsway.pages = [Page("https://example.org/a", snippet="High water at four.")]
    assert cli("search", "tides").out.count("High water at four.") == 1


def test_content_is_shown_when_asked_for(cli, tavily):
    tavily.pages = [Page("https://example.org/a", content="The whole page.")]
    assert "The whole page." in cli("search", "tides", "--content").out


def test_a_pipe_gets_whole_snippets_in_utf8_whatever_the_locale(tavily):
    tavily.pages = [Page("https://example.org/a", "潮汐", CHINESE * 20)]
    for flags in [], ["--json"]:
        out = searchpool("search", "tides", *flags, env={"PYTHONIOENCODING": "cp1252"}).out
        assert CHINESE * 20 in out


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_vendor_text_stays_text_in_a_terminal(tavily, flags):
    text = f"[red]red[/red] \x1b]0;title\x07 {CONTROLS} end"
    tavily.pages = [Page("https://example.org/a", text, text)]
    screen = in_terminal("search", "tides", *flags).out
    assert "[red]red[/red]" in screen
    assert not set(screen) & set(CONTROLS)


def test_a_terminal_gets_styles_and_the_start_of_each_snippet(tavily):
    tavily.pages = [Page("https://example.org/a", "Tides", "water " * 200 + "last")]
    screen = in_terminal("search", "tides", "--no-answer", env={"NO_COLOR": ""}).out
    assert "\x1b[1mTides\x1b[0m" in screen
    assert "last" not in screen
    assert "last" in in_terminal("search", "tides", "--no-answer", "--verbatim").out


def test_a_terminal_gets_the_passages_of_a_long_snippet(tavily):
    tavily.pages = [Page("https://example.org/a", "Port", "Boats lie here. " * 90 + "Neap tides.")]
    assert "Neap" in in_terminal("search", "tides", "--no-answer").out


def test_chinese_fits_a_narrow_terminal(tavily):
    tavily.pages = [Page("https://a.cn/", CHINESE, CHINESE * 2)]
    screen = in_terminal("search", "潮汐", columns=30).out
    assert max(map(cell_len, screen.splitlines())) <= 30
    assert CHINESE * 2 in "".join(screen.split())


def test_a_terminal_without_unicode_loses_characters_but_its_json_loses_none(tavily):
    tavily.pages = [Page("https://example.org/a", "潮汐 tides")]
    narrow = {"env": {"PYTHONIOENCODING": "ascii"}, "columns": 3}
    assert "1. ?? tides" in in_terminal("search", "tides", **narrow).out
    sources = in_terminal("search", "tides", "--json", **narrow).json["sources"]
    assert sources[0]["title"] == "潮汐 tides"
