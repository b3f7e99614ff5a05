"""Each key is its own, also when several share a variable."""

from itertools import permutations

import pytest

from searchpool.config.keys import add_key, clear_secret, list_keys, remove_key, update_key
from searchpool.config.problems import SettingsError
from tests.config.test_key_edits import change

LISTED = '[providers.exa]\nkeys = [\n  { id = "w", api_key_env = "W", rpm = 9 }, # mine\n]\n'
TABLES = '[[providers.exa.keys]]\napi_key_env = "W"\n\n[server]\nport = 1234\n'
SOURCES = {
    "stored": {"credentials": "EXA_API_KEY=k1,k2,k3\n"},
    "environment": {"credentials": "", "EXA_API_KEY": "k1,k2,k3"},
    "named": {"config": LISTED, "credentials": "W=k1,k2,k3\n"},
    "named environment": {"config": LISTED, "credentials": "", "W": "k1,k2,k3"},
    "tables": {"config": TABLES, "credentials": "W=k1,k2,k3\n"},
    "literal": {"config": '[providers.exa]\nkeys = [{ api_key = "k1,k2,k3" }]\n'},
    "unnamed": {"config": '[providers.exa]\nkeys = [{api_key="k1"},{api_key="k2"},{api_key="k3"}]'},
}
everywhere = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)


def keys(files):
    return {k.id: (k.credential.secret, k.entry.rpm) for k in change(files, list_keys)}


@everywhere
@pytest.mark.parametrize("order", list(permutations(range(3)))[::2])
def test_an_edit_changes_one_key(files, source, order):
    expected = keys(files.write(**source))
    edited, cleared, removed = (list(expected)[index] for index in order)

    change(files, update_key, edited, fields={"rpm": 5})
    expected[edited] = expected[edited][0], 5
    assert keys(files) == expected
    change(files, remove_key, removed)
    del expected[removed]
    assert keys(files) == expected
    change(files, clear_secret, cleared)
    expected[cleared] = "", expected[cleared][1]
    assert keys(files) == expected
    assert change(files, update_key, edited, secret="k4", fields={"id": "mine"}) == "mine"
    assert keys(files) == {cleared: expected[cleared], "mine": ("k4", 5)}
    assert not any(k in b"".join(filter(None, files.contents())) for k in (b"k1", b"k2", b"k3"))


@everywhere
def test_removing_renumbers_no_key(files, source):
    expected = keys(files.write(**source))
    for key_id in list(expected):
        change(files, remove_key, key_id)
        del expected[key_id]
        assert keys(files) == expected


def test_the_environment_is_never_copied_and_may_still_gain_a_key(files):
    for key_id in keys(files.write(**SOURCES["environment"])):
        change(files, update_key, key_id, fields={"rpm": 5})
    assert files.credentials.read_text() == ""
    assert keys(files.write(EXA_API_KEY="k1,k2,k3,k4")) == {
        f"EXA_API_KEY-{n}": (f"k{n}", 5 if n < 4 else 60) for n in (1, 2, 3, 4)
    }


def test_naming_another_variable_keeps_the_stored_secret(files):
    files.write(LISTED, "W=k1\n", OTHER="k2")
    change(files, update_key, "w", fields={"api_key_env": "OTHER"})
    assert (files.secrets(), files.credentials.read_text()) == ({"w": "k2"}, "W=k1\n")


def test_keys_that_wait_for_their_endpoint_are_not_overwritten(files):
    before = files.write("", "CLOUDS_WAY_SEARCH_KEY=k1,k2\n").contents()
    with pytest.raises(SettingsError):
        change(files, update_key, "CLOUDS_WAY_SEARCH_KEY", secret="k3", endpoint="e1")
    assert files.contents() == before


def test_of_several_keys_only_those_in_the_pool_are_left_out(files):
    files.write(LISTED, "W=k2\n")
    notes = []
    assert len(change(files, add_key, "exa", secret="k1,k2,k3", on_skip=notes.append)) == 2
    assert sorted(files.secrets().values()) == ["k1", "k2", "k3"]
    assert notes == ["Key 2 of 3 was not added: it is already in the pool, as w."]
