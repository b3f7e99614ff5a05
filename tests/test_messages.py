"""Notices and causes are data inside, and plain strings outside."""

import ast
import copy
import json
import pickle
from pathlib import Path

import pytest

import searchpool
from searchpool.english import SENTENCES
from searchpool.messages import Message, from_data, rewritten, to_data
from tests.support.world import World, fake_time, key

NODES = [
    node
    for file in Path(searchpool.__file__).parent.rglob("*.py")
    if file.name != "english.py"
    for node in ast.walk(ast.parse(file.read_text("utf-8")))
]
FAILED = Message("connection_failed", host="a.example", why=Message("tls_error"))
NESTED = Message("sentences", items=(Message("about", field="a.b", why=FAILED), "a.c"))


def test_each_code_is_used():
    texts = {node.value for node in NODES if isinstance(node, ast.Constant)}
    assert SENTENCES.keys() - texts == set()


def test_each_message_that_is_written_out_fills_its_blanks():
    calls = [n for n in NODES if isinstance(n, ast.Call) and ast.unparse(n.func) == "Message"]
    written = [c for c in calls if isinstance(c.args[0], ast.Constant)]
    assert len(written) > 80
    for call in written:
        if all(keyword.arg for keyword in call.keywords):
            assert Message(call.args[0].value, **{k.arg: "1" for k in call.keywords})


def test_a_message_is_stored_and_copied_whole():
    stored = from_data(json.loads(json.dumps(to_data(NESTED))), str(NESTED))
    for twin in stored, copy.deepcopy(NESTED), pickle.loads(pickle.dumps(NESTED)):
        assert twin == "a.b: the connection to a.example failed (TLS error). a.c"
        assert twin.values["items"][0].values["why"].code == "connection_failed"


@pytest.mark.parametrize(
    "data",
    [
        None,
        7,
        {},
        {"code": "newer", "values": {}},
        {"code": "no_reply", "values": {}},
        to_data(FAILED),
    ],
)
def test_what_another_release_stored_keeps_its_english(data):
    assert from_data(data, "as it was written") == "as it was written"


def test_rewriting_changes_the_values_and_never_our_own_words():
    assert (
        rewritten(NESTED, str.upper) == "A.B: the connection to A.EXAMPLE failed (TLS error). A.C"
    )
    assert rewritten(NESTED, str.upper, only=["field"]) == NESTED.replace("a.b", "A.B")
    assert rewritten("plain", str.upper) == "PLAIN"


@fake_time
async def test_what_the_library_gives_is_plain_and_can_be_pickled(home):
    keys = {"tavily": [key("slow", latency=99)], "exa": [key("good")]}
    async with World(home, **keys, allowed_fails=1) as world:
        result = await world.search("tides site:example.com")
        status = await world.key_status("slow")
        error = await world.outcome(provider="tavily")
    texts = *result.notices, result.attempts[0].message, status.message, error.message
    assert [type(text) for text in texts] == [str] * 4
    assert pickle.loads(pickle.dumps(result)) == result
    assert pickle.loads(pickle.dumps(error)).to_dict() == error.to_dict()
    assert b"secret-of" not in pickle.dumps([result, error])
