import os
import stat
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchpool.config.credentials import parse_credentials, render_credentials
from searchpool.config.keys import add_key, remove_key, update_key
from searchpool.config.problems import SettingsError, StaleRevisionError
from searchpool.errors import ConfigError

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and links")
CONFIG = "# 我的设置\ncooldown_ms = 30_000  # slow\n\n[providers.felo]\n# why\nretry = true\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_change_keeps_comments_order_and_line_endings(files, newline):
    files.write(CONFIG.replace("\n", newline))
    with files.edit() as draft:
        draft.set("cooldown_ms", 30000)
        draft.set("providers.cloudsway.retry", False)
    assert files.contents() == [
        CONFIG.replace("true", "false").replace("\n", newline).encode(),
        None,
    ]


def test_settings_land_in_their_own_tables(files):
    files.write(CONFIG)
    with files.edit() as draft:
        draft.set("provider_priority", ("exa",))
        draft.set("server", {"port": 1})
        draft.set("language_priority.zh", ["doubao"])
        draft.set("cooldown_ms", None)
        draft.set("providers.exa.proxy", None)
    assert tomllib.loads(files.config.read_text("utf-8")) == {
        "provider_priority": ["exa"],
        "providers": {"felo": {"retry": True}},
        "server": {"port": 1},
        "language_priority": {"zh": ["doubao"]},
    }


def test_wrong_values_are_reported_by_field_and_nothing_is_saved(files):
    before = files.write(CONFIG).contents()
    with pytest.raises(SettingsError) as refusal, files.edit() as draft:  # noqa: PT012
        draft.stored["EXA_API_KEY"] = "k"
        draft.set("allowed_fails", 0)
        draft.set("providers.exa.topic", "sport")
    assert set(refusal.value.problems) == {"allowed_fails", "providers.exa.topic"}
    assert files.contents() == before


@pytest.mark.parametrize(
    ("path", "value"),
    [("cooldown_ms.x", 1), ("", 1), ("hedge", [None]), ("proxy", "\ud800"), ("a." * 999, 1)],
)
def test_what_toml_cannot_hold_is_refused(files, path, value):
    files.write(CONFIG)
    with pytest.raises(ConfigError), files.edit() as draft:
        draft.set(path, value)


def test_a_failed_attempt_leaves_the_rest_of_the_draft(files):
    with files.edit() as draft:
        draft.set("hedge", False)
        with pytest.raises(SettingsError), draft.attempt():
            draft.set("allowed_fails", 0)
        with pytest.raises(SettingsError), draft.attempt():
            add_key(draft, "cloudsway", secret="two words", endpoint="token")
        with draft.attempt():
            draft.stored["EXA_API_KEY"] = "k"
    assert files.contents() == [b"hedge = false\n", b"EXA_API_KEY=k\n"]


def test_an_edit_can_mend_a_wrong_setting(files):
    with files.write("allowed_fails = 0\n").edit() as draft:
        draft.set("allowed_fails", None)
    assert files.snapshot().config.allowed_fails == 3


def test_an_edit_made_meanwhile_is_not_overwritten(files):
    with files.edit() as first:
        first.set("hedge", False)
    with files.edit(revision=first.revision) as second:
        second.set("allowed_fails", 5)
    with pytest.raises(StaleRevisionError), files.edit(revision=first.revision) as third:
        third.set("allowed_fails", 9)
    assert files.snapshot().config.allowed_fails == 5


def test_a_setting_replaces_the_stored_variable_that_would_outrank_it(files):
    files.write("", "DOUBAO_SEARCH_API_KEY=k\nDOUBAO_SEARCH_EDITION=global\n")
    with files.edit() as draft:
        draft.set("providers.doubao.edition", "custom")
    assert files.snapshot().setups["doubao"].provider.settings.edition == "custom"


@pytest.mark.parametrize(
    ("path", "value"),
    [("providers.exa.keys", []), ("providers", {"exa": {"keys": []}}), ("providers.exa", None)],
)
def test_a_remote_edit_cannot_write_keys_as_a_setting(files, path, value):
    with pytest.raises(SettingsError, match="one at a time"), files.edit(remote=True) as draft:
        draft.set(path, value)


@given(st.lists(st.text(), min_size=2, max_size=2))
def test_any_value_survives_being_stored_and_replaced(values):
    text = "# mine\n\nexport A='x # y' # note\nB=2"
    for value in values:
        text = render_credentials(text, {"A": value, "B": "2", "C": "${B}"})
        assert parse_credentials(text, Path()) == {"A": value, "B": "2", "C": "${B}"}
        assert text.startswith("# mine\n\nexport A=")
        assert " # note" in text


@posix
def test_links_stay_links_and_only_the_credentials_become_private(files, tmp_path):
    for link in (files.config, files.credentials):
        target = tmp_path / link.name
        target.touch()
        target.chmod(0o644)
        link.symlink_to(target)
    with files.edit() as draft:
        add_key(draft, "exa", secret="k")
    links = (files.config, files.credentials)
    assert all(link.is_symlink() for link in links)
    assert [stat.S_IMODE(link.stat().st_mode) for link in links] == [0o644, 0o600]


def test_editors_at_once_lose_nothing(files):
    def add(number):
        with files.edit() as draft:
            add_key(draft, "exa", secret=f"k{number}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(8)))
    assert sorted(files.secrets().values()) == [f"k{number}" for number in range(8)]


EDITS = {
    "add": lambda draft: add_key(draft, "exa", secret="new"),
    "remove": lambda draft: remove_key(draft, "A"),
    "rename": lambda draft: update_key(draft, "A", fields={"api_key_env": "C"}),
}


@pytest.mark.parametrize("operation", EDITS.values(), ids=EDITS)
def test_after_each_write_of_a_save_every_entry_has_its_secret(files, monkeypatch, operation):
    def replace_and_look(copy, target):
        os.replace(copy, target)  # noqa: PTH105 (this stands in for Path.replace)
        seen.append((files.secrets()["B"], files.broken()))

    keys, seen = '[providers.exa]\nkeys = [{ api_key_env = "A" }, { api_key_env = "B" }]\n', []
    files.write(keys, "A=a\nB=b\n")
    monkeypatch.setattr(Path, "replace", replace_and_look)
    with files.edit() as draft:
        operation(draft)
    assert len(seen) >= 2
    assert seen == [("b", {})] * len(seen)
