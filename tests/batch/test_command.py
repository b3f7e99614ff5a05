import json
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from searchpool.cli import pooled
from searchpool.cli.app import run
from searchpool.cli.batch.source import MAX_LINE_CHARS
from tests.simulators import faults
from tests.support.cli import in_terminal
from tests.support.gateway import PATIENCE, eventually
from tests.support.sim import entry, write_home

INPUT, RESULTS = Path("in.txt"), Path("in.results.jsonl")
COMMAND = [sys.executable, "-m", "searchpool", "batch"]
LONG_AGO = "2026-01-01T12:00:00Z"
QUERIES = [f"query {n}" for n in range(1, 31)]


@pytest.fixture(autouse=True)
def key(sim, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pooled, "_refresh_in_background", lambda: None)
    key = sim.tavily.add_key()
    # A cache would hide a line that is searched twice.
    write_home(home, sim, tavily=[entry(key, rpm=60_000)], cache_ttl_ms=0)
    return key


def write(*lines, path=INPUT):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def batch(*flags, path=INPUT):
    return run(["batch", str(path), *flags])


def records(text=None):
    lines = (RESULTS.read_text("utf-8") if text is None else text).splitlines()
    return sorted(map(json.loads, lines), key=lambda record: record.get("line", 0))


def answered(text=None):
    return [record["query"] for record in records(text) if "sources" in record]


def paid_for(key):
    return Counter(call.query for call in key.searches if call.outcome == "ok")


def test_queries_and_requests_come_back_with_their_lines_and_ids(capsys):
    write("青岛 潮汐", "", '{"id": "q7", "query": "moon", "max_results": 1}', '"exact words"')
    assert batch("-n", "2") == 0
    assert [(r["line"], r.get("id"), r["query"], len(r["sources"])) for r in records()] == [
        (1, None, "青岛 潮汐", 2),
        (3, "q7", "moon", 1),
        (4, None, '"exact words"', 2),
    ]
    out, err = capsys.readouterr()
    assert records(out) == records()
    assert "3 of 3 answered, 6 credits spent" in err


def test_it_leaves_only_the_results_beside_the_input():
    write("one")
    assert (batch(), batch()) == (0, 0)
    assert {path for path in Path().iterdir() if path.is_file()} == {INPUT, RESULTS}


def test_a_line_may_undo_a_flag(key):
    write('{"query": "moon", "max_results": 5}', '{"query": "news today", "verbatim": false}')
    assert batch("-n", "2", "--verbatim") == 0
    assert len(records()[0]["sources"]) == 5
    assert any(call.body.get("time_range") for call in key.searches)


def test_verbatim_infers_no_filter(key):
    write("news today")
    assert batch("--verbatim") == 0
    assert "time_range" not in key.searches[0].body


def test_standard_input_goes_to_standard_output():
    done = subprocess.run([*COMMAND, "-"], input=b"one\ntwo", capture_output=True, timeout=PATIENCE)
    assert (done.returncode, answered(done.stdout.decode())) == (0, ["one", "two"])
    assert not list(Path().glob("*.jsonl"))


def test_redirecting_into_the_results_file_writes_each_result_once():
    write("one", "two")
    for _ in range(2):
        with RESULTS.open("ab") as file:
            subprocess.run([*COMMAND, INPUT], stdout=file, check=True, timeout=PATIENCE)
        assert answered() == ["one", "two"]


@pytest.mark.parametrize(
    "saved",
    [b"\xef\xbb\xbfone\r\ntwo\r\n", b"one\rtwo", b"\n  one\t\n\n\xef\xbb\xbftwo \n \n"],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    INPUT.write_bytes(saved)
    assert (batch(), answered()) == (0, ["one", "two"])


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b'{"query": "cut', "not JSON"),
        (b"{'query': 'python'}", "not JSON"),
        (b'{"query": "x", "topik": "news"}', "Did you mean topic?"),
        (b'{"id": 4}', "query: Field required"),
        (b'{"id": NaN, "query": "x"}', "id: Input should be"),
        (b'{"query": "x", "provider": "tavly"}', "Did you mean tavily?"),
        (b'{"query": "\\ud800"}', "query"),
        pytest.param(b'{"query": ' + b"[" * 100_000, "too deep", id="deep"),
        pytest.param(b"x" * (2 * MAX_LINE_CHARS + 9), "at most 1,000,000", id="long"),
    ],
)
def test_a_bad_line_is_named_and_the_rest_go_on(line, complaint, capsys, key):
    INPUT.write_bytes(b"one\n" + line + b"\ntwo\n")
    assert batch() == 1
    assert (answered(), len(key.searches)) == (["one", "two"], 2)
    message = records()[1]["error"]["message"]
    assert complaint in message
    assert f"Line 2: {message}" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_a_table_on_standard_input_sends_only_its_queries(encoding, key):
    saved = "id,问题,answer,topic\r\n7,青岛潮汐,GOLD,news\r\n".encode(encoding)
    done = subprocess.run([*COMMAND, "-"], input=saved, capture_output=True, timeout=PATIENCE)
    [found] = records(done.stdout.decode())
    assert (done.returncode, found["line"], found["id"], found["query"]) == (0, 2, "7", "青岛潮汐")
    assert found["input"] == {"id": "7", "answer": "GOLD", "topic": "news"}
    [call] = key.searches
    assert not {"GOLD", "news"} & set(map(str, call.body.values()))
    assert b"not applied: topic." in done.stderr


def test_stray_text_in_json_lines_is_not_paid_for(key):
    write("My queries", '{"query": "one"}', '"two"', path=Path("in.jsonl"))
    assert (batch(path="in.jsonl"), answered()) == (1, ["one", "two"])


def test_an_unclear_table_is_refused_once_and_runs_with_a_column(key, capsys):
    write("q1\tone", "q2\ttwo")
    assert (batch(), key.searches, RESULTS.exists()) == (2, [], False)
    assert capsys.readouterr().err.count("--column NAME_OR_NUMBER") == 1
    assert batch("--column", "2") == 0
    assert [(r["query"], r["input"]) for r in records()] == [
        ("one", {"1": "q1"}),
        ("two", {"1": "q2"}),
    ]


def test_a_resume_gives_an_answer_its_rows_present_fields(key):
    write("query,label", "one,old", "two,gone")
    batch()
    write("query,label", "one,new")
    assert (batch(), len(key.searches)) == (0, 2)
    assert [(r.get("line"), r["input"]["label"]) for r in records()] == [(None, "gone"), (2, "new")]


def test_a_rerun_alone_is_not_offered_as_the_cure_for_a_wrong_line(capsys):
    write("one", '{"query": "cut')
    batch()
    assert "Correct the wrong lines" in capsys.readouterr().err
    write("one", "two")
    batch("--max-credits", "0")
    assert "again for the rest" in capsys.readouterr().err


def test_an_empty_input_is_refused_and_earlier_results_stay(capsys):
    write("one")
    batch()
    before = RESULTS.read_bytes()
    write("", " ")
    assert (batch(), RESULTS.read_bytes()) == (2, before)
    assert "empty" in capsys.readouterr().err


def test_a_rerun_retries_failures_and_pays_for_nothing_twice(key, capsys):
    write(*QUERIES)
    key.fail(faults.bad_request(), times=3)
    assert (batch(), len(answered())) == (1, 27)
    capsys.readouterr()
    assert (batch(), len(records()), answered()) == (0, 30, QUERIES)
    assert answered(capsys.readouterr().out) == QUERIES
    assert paid_for(key) == Counter(QUERIES)


def test_a_rerun_follows_edits_and_keeps_what_was_paid_for(key, capsys):
    write("gone", '{"id": 1, "query": "kept"}', "moved")
    batch()
    write('{"query": " moved "}', "new", '{"query": "kept", "id": "renamed"}')
    assert batch() == 0
    assert [(r.get("line"), r.get("id"), r["query"]) for r in records()] == [
        (None, None, "gone"),
        (1, None, "moved"),
        (2, None, "new"),
        (3, "renamed", "kept"),
    ]
    assert set(paid_for(key).values()) == {1}
    assert "do not ask for (1)" in capsys.readouterr().err


def test_a_repeat_is_free_without_a_cache_and_has_its_own_record(key, capsys):
    write(*QUERIES, *QUERIES)
    assert batch() == 0
    assert "60 of 60 answered, 60 credits" in capsys.readouterr().err
    first = [
        found | {"cost": {"USD": 0.016}} if not found["cached"] else found for found in records()
    ]
    write(*map(json.dumps, first), path=RESULTS)
    write(*QUERIES, *QUERIES, *QUERIES)
    assert (batch(), answered(), paid_for(key)) == (0, QUERIES * 3, Counter(QUERIES))
    found = records()
    assert [r["line"] for r in found] == list(range(1, 91))
    paid = [(r["cached"], len(r["attempts"]), "cost" in r) for r in found]
    assert paid == [(False, 1, True)] * 30 + [(True, 0, False)] * 60
    assert found[0]["sources"] == found[30]["sources"] == found[60]["sources"]


def test_repeats_share_a_failure_and_its_retry(key):
    write("query,n", "same,1", "same,2")
    key.fail(faults.bad_request(), times=1)
    assert (batch(), len(key.searches)) == (1, 1)
    assert [(r["input"]["n"], len(r["error"]["attempts"])) for r in records()] == [
        ("1", 1),
        ("2", 0),
    ]
    assert (batch(), len(records()), answered(), len(key.searches)) == (0, 2, ["same"] * 2, 2)


@pytest.mark.parametrize("kept", [1, 25, -2])
def test_a_torn_last_line_is_searched_again(kept, key):
    write("一", "二")
    batch()
    first, second = RESULTS.read_bytes().splitlines(keepends=True)
    RESULTS.write_bytes(first + second[:kept])
    assert (batch(), answered(), len(key.searches)) == (0, ["一", "二"], 3)


@pytest.mark.parametrize("text", ["notes", "notes\n", '{"query": "mine"}\n', '{"a": 1'])
def test_another_file_is_never_overwritten(text, key, capsys):
    write("one")
    RESULTS.write_text(text)
    assert (batch(), RESULTS.read_text(), key.searches) == (2, text, [])
    assert "left alone" in capsys.readouterr().err


@pytest.mark.parametrize("output", [INPUT, ".", "missing/out.jsonl"])
def test_an_output_that_cannot_be_used_is_refused(output, key):
    write("one")
    assert (batch("-o", str(output)), INPUT.read_text(), key.searches) == (2, "one\n", [])


def test_max_credits_stops_it_and_a_rerun_goes_on(key, capsys):
    write(*QUERIES)
    assert (batch("--max-credits", "21"), key.used, len(records())) == (1, 20, 10)
    assert "limit of 21 credits" in capsys.readouterr().err
    assert (batch(), answered(), key.used) == (0, QUERIES, 60)


def test_spent_quota_stops_it_without_a_failed_line(key, capsys):
    write(*QUERIES)
    key.spend(key.left - 10)
    assert batch() == 1
    assert 0 < len(answered()) == len(records()) <= 5
    assert "out of quota" in capsys.readouterr().err


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_a_second_run_is_refused_until_the_first_is_ended_and_then_resumes(ending, sim, key):
    write(*QUERIES)
    sim.tavily.latency = lambda call: 0 if len(key.searches) <= 8 else 600
    with subprocess.Popen([*COMMAND, INPUT, "-o", RESULTS], stderr=subprocess.PIPE) as first:
        try:
            eventually(lambda: RESULTS.exists() and RESULTS.read_bytes().count(b"\n") == 8)
            assert batch() == 2
            first.send_signal(getattr(signal, ending))
            assert b"Traceback" not in first.communicate(timeout=PATIENCE)[1]
        finally:
            first.kill()
    finished = answered()
    sim.tavily.latency = 0
    assert (batch(), answered()) == (0, QUERIES)
    assert [paid_for(key)[query] for query in finished] == [1] * 8


def test_a_terminal_gets_a_bar_that_is_gone_before_the_summary():
    write("tides", "moon")
    outcome = in_terminal("batch", str(INPUT))
    bar, _, rest = outcome.out.partition("\x1b[?25h")  # The cursor is shown again.
    assert (outcome.code, "0 of 2 answered" in bar) == (0, True)
    assert "2 of 2 answered, 4 credits spent. The results are in" in rest


def test_it_says_when_the_default_rpm_is_the_bottleneck(sim, home, key, capsys):
    write_home(home, sim, tavily=[key])
    write(*QUERIES)
    batch("--max-credits", "22")  # One search more than the burst, so it waits a second.
    assert capsys.readouterr().err.count("default rpm of 60 is the bottleneck") == 1


def set_times(fetched_at):
    older = ({**record, "fetched_at": fetched_at} for record in records())
    write(*(json.dumps({k: v for k, v in r.items() if v is not None}) for r in older), path=RESULTS)


def test_a_finished_runs_dated_answers_are_searched_again_on_a_later_day(key, capsys):
    write("stock price today", "tide tables", "stock price today")
    assert batch() == batch() == 0
    assert all(record["fetched_at"] > "2026" for record in records())
    set_times(LONG_AGO)
    capsys.readouterr()
    assert batch() == 0
    assert records(capsys.readouterr().out) == records()
    assert paid_for(key) == {"stock price today": 2, "tide tables": 1}
    assert [record["fetched_at"] == LONG_AGO for record in records()] == [False, True, False]


@pytest.mark.parametrize(("fetched_at", "more"), [(LONG_AGO, ["moon"]), (None, [])])
def test_an_unfinished_run_and_records_with_no_time_are_not_paid_for_again(key, fetched_at, more):
    write("stock price today")
    assert batch() == 0
    set_times(fetched_at)
    write("stock price today", *more)
    assert batch() == 0
    assert paid_for(key) == dict.fromkeys(["stock price today", *more], 1)


def test_a_leftover_answer_does_not_displace_the_one_that_renewed_it(key):
    write("stock price today", "stock price today")
    assert batch() == 0
    write("stock price today")
    set_times(LONG_AGO)
    assert batch() == batch() == batch() == 0
    assert paid_for(key) == {"stock price today": 2}


def test_an_expired_answer_stays_until_there_is_a_new_one(key):
    write("stock price today")
    assert batch() == 0
    set_times(LONG_AGO)
    key.fail(faults.bad_request(), times=1)
    assert (batch(), answered()) == (1, ["stock price today"])
    assert batch() == 0
    [record] = records()
    assert record["fetched_at"] != LONG_AGO


def test_a_line_that_always_fails_does_not_keep_old_answers_for_ever(key):
    write("stock price today", '{"query": "moon", "provider": "brave"}')
    assert batch() == 1
    set_times(LONG_AGO)
    assert (batch(), len(key.searches)) == (1, 1)
    assert (batch(), len(key.searches)) == (1, 2)
