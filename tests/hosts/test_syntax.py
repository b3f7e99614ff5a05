import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchpool.errors import ConfigError
from searchpool.hosts.syntax import ABSENT, Document, Json, Toml
from searchpool.hosts.syntax.yaml import Yaml

KEYS = ("servers", "ours")
VALUE = {"command": 'C:\\a "b"\\python', "args": ["-m", "家"], "env": {"A": "1"}}


def document(syntax, text):
    return Document(Path("settings"), syntax, text)


@pytest.mark.parametrize(
    ("syntax", "text"),
    [
        (Json(), '{\n  "servers": {\n    "theirs": {} // mine\n  }\n}\n'),
        (Json(), '// top\n{\n\t"servers": {\n\t\t"theirs": [1,], /* a, } */\n\t},\n}'),
        (Json(), '\ufeff{\r\n  "servers": {\r\n    "theirs": "http://x/* y */"\r\n  }\r\n}\r\n'),
        (Json(), '{\n  "servers": {\n    "theirs": "\\\\"\n    // "old": 1,\n  }\n}'),
        (Toml(), "# top\nmodel = 'x'  # mine\n\n[servers.theirs]\nargs = [ 1,2 ]\n"),
        (Toml(), "\ufeff[servers.theirs]\r\na = 1\r\n\r\n# about b\r\n[b]\r\nc = 2\r\n"),
        (Toml(), "servers.theirs.a = 1\nmodel = 'x'\n"),
        (Toml(), "servers = { theirs = { a = 1 } }\nmodel = 'x'\n"),
        (Toml(), "[servers.theirs]\na = 1\n[b]\nc = 2\n[servers.more]\nd = 3"),
        (Yaml(), "# top\nservers:\n    theirs: 'a'  # mine\n    port: !!js ctx.port\n"),
    ],
)
def test_a_setting_comes_and_goes_without_harm_to_the_rest(syntax, text):
    before = document(syntax, text)
    added = before.with_setting(KEYS, VALUE)
    assert added.data == {**before.data, "servers": {**before.get("servers"), "ours": VALUE}}
    assert ("\r\n" in text) == (added.text.count("\n") == added.text.count("\r\n"))
    assert added.with_setting(KEYS, ABSENT).text.split() == text.split()


def test_toml_comments_stay_above_their_tables():
    theirs, ours, rest = "[servers.a]\nb = 1\n", "[servers.ours]\nc = 2\n", "\n# Mine\n[d]\n"
    added = document(Toml(), theirs + rest).with_setting(KEYS, {"c": 2})
    assert added.text == f"{theirs}\n{ours}{rest}"
    assert added.with_setting(KEYS, ABSENT).text == theirs + rest
    headed = document(Toml(), f"{theirs}\n# Search\n{ours}{rest}")
    assert headed.with_setting(KEYS, {"c": 3}).text == headed.text.replace("2", "3")
    assert headed.with_setting(KEYS, ABSENT).text == f"{theirs}\n# Search\n{rest}"


@pytest.mark.parametrize("text", ["", " \n", "// nothing yet", "{}", '{"servers": null}'])
def test_json_with_nothing_in_it_takes_a_setting(text):
    assert document(Json(), text).with_setting(KEYS, 1).data == {"servers": {"ours": 1}}


def test_new_json_follows_the_indentation_around_it():
    added = document(Json(), '{\n\t"a": 1 // one\n}\n').with_setting(KEYS, 2)
    assert added.text == '{\n\t"a": 1, // one\n\t"servers": {\n\t\t"ours": 2\n\t}\n}\n'


def test_of_a_name_written_twice_the_last_counts_and_both_go():
    twice = document(Json(), '{"a": 1, "b": 2, "a": 3}')
    assert twice.with_setting(("a",), 4).text == '{"a": 1, "b": 2, "a": 4}'
    assert twice.with_setting(("a",), ABSENT).data == {"b": 2}


NAMES = st.sampled_from(["a", "b", "//", '"', "家"])
TEXTS = st.text('a/*\\",}]\n', max_size=5)
DATA = st.recursive(TEXTS | st.integers(), lambda d: st.lists(d) | st.dictionaries(NAMES, d))
GAPS = st.sampled_from(["", " ", "\n", ' /* ", */ ', " // }, it's\n"])


@given(st.dictionaries(NAMES, DATA), NAMES, DATA | st.just(ABSENT), GAPS, GAPS, st.booleans())
def test_any_commented_json_changes_as_its_data_would(data, name, value, left, right, trailing):
    members = [f"{left}{json.dumps(k)}:{json.dumps(v)}{right}" for k, v in data.items()]
    text = "{" + ",".join(members) + ("," if trailing and data else "") + left + "}"
    changed = document(Json(), text).with_setting((name,), value)
    assert changed.data == {k: v for k, v in (data | {name: value}).items() if v is not ABSENT}
    assert changed.text.count("it's") == text.count("it's")


@pytest.mark.parametrize("theirs", ["", "  theirs: 1  # mine\n", "  theirs:\n  - a\n"])
def test_yaml_comments_stay_above_their_keys(theirs):
    start, rest = f"servers:\n{theirs}", "\n# Mine\nlast: 2\n"
    added = document(Yaml(), start + rest).with_setting(KEYS, 1)
    assert added.text == f"{start}  ours: 1\n{rest}"
    assert added.with_setting(KEYS, {"a": 1}).text == f"{start}  ours:\n    a: 1\n{rest}"
    assert added.with_setting(KEYS, ABSENT).text == (start if theirs else "servers: {}\n") + rest


def test_blank_lines_that_belong_to_a_yaml_value_stay_in_it():
    added = document(Yaml(), "servers:\n  theirs: |+\n    a\n\nlast: 2\n").with_setting(KEYS, 1)
    assert added.get("servers") == {"theirs": "a\n\n", "ours": 1}


def test_a_yaml_list_is_reached_by_id():
    rows = document(Yaml(), "# rows\n- id: web  # mine\n  config: {a: 1}\n")
    changed = rows.with_setting(("web", "config", "a"), 2).with_setting(("old", "disabled"), True)
    assert (
        changed.text == "# rows\n- id: web  # mine\n  config: {a: 2}\n- id: old\n  disabled: true\n"
    )


@pytest.mark.parametrize(
    ("syntax", "text", "cause"),
    [
        (Json(), '{\n"key": "SECRET" "b": 1}', "line 2"),
        (Json(), '{"key": "SECRET"} /* open', "line 1"),
        (Json(), '["SECRET"]', "top level"),
        (Json(), '{"servers": ["SECRET"]}', "servers should hold"),
        pytest.param(Json(), '{"a":' * 100_000, "nested too deeply", id="deep"),
        (Toml(), "a = 1\nkey = SECRET", "line 2"),
        (Toml(), "servers = 'SECRET'", "servers should hold"),
        (Yaml(), "a: 1\nkey: SECRET: 2", "line 2"),
        (Yaml(), "key: !!int SECRET", "a mistake"),
        (Yaml(), "servers: SECRET", "servers should hold"),
    ],
)
def test_a_wrong_file_is_explained_but_not_quoted(syntax, text, cause):
    with pytest.raises(ConfigError, match=cause) as refusal:
        document(syntax, text).with_setting(KEYS, VALUE)
    assert "SECRET" not in refusal.value.message
