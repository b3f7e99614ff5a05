"""A file that is being written has no effect, and a finished edit has."""

import os
import time

import pytest

from searchpool.config import live as live_file
from searchpool.config.files import write_atomically
from searchpool.config.keys import remove_key
from tests.config.file_clock import FileClock

CONFIG = """\
# 设置
allowed_fails = 22
[[providers.tavily.keys]]
api_key_env = "A"
[[providers.tavily.keys]]
api_key_env = "B"
[server]
allowed_hosts = "search.example"
"""
OPEN_TO_ALL = CONFIG.removesuffix('allowed_hosts = "search.example"\n')
CREDENTIALS = "A=tvly-first\nB=tvly-second\n"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    return FileClock(monkeypatch)


@pytest.fixture
def live(files):
    live = files.write(CONFIG, CREDENTIALS).live()
    assert protected(live)
    return live


def protected(live):
    return live.current().config.server.allowed_hosts


def secrets(live):
    return [key.credential.secret for key in live.current().setups["tavily"].keys]


@pytest.mark.parametrize("name", ["config", "credentials"])
def test_no_part_of_an_identical_copy_takes_effect(files, live, name):
    file, before = getattr(files, name), live.current()
    whole = file.read_bytes()
    for length in range(len(whole) + 1):
        file.write_bytes(whole[:length])
        assert live.current() is before, length
    assert live.problem is None


def test_no_part_of_an_edited_copy_takes_effect(files, live):
    before, whole = live.current(), CONFIG.replace("22", "5").encode()
    for length in range(len(whole) + 1):
        files.config.write_bytes(whole[:length])
        assert live.current() is before, length


def test_the_first_lines_of_changed_credentials_take_no_key_away(files, live):
    files.write(credentials="A=tvly-rotated\n")
    assert secrets(live) == ["tvly-first", "tvly-second"]


def test_an_editor_may_move_the_file_away_and_write_a_new_one(files, live):
    before = live.current()
    files.config.rename(files.config.with_suffix(".bak"))
    assert live.current() is before
    for text in "", OPEN_TO_ALL, OPEN_TO_ALL, CONFIG:
        files.write(text)
        assert live.current() is before


@pytest.mark.parametrize("so_far", ["", OPEN_TO_ALL])
def test_a_new_file_that_is_being_written_is_no_atomic_replacement(files, live, so_far):
    files.config.rename(files.config.with_suffix(".bak"))
    files.write(so_far)
    assert protected(live)


def test_a_file_that_is_emptied_before_its_time_changes_has_not_settled(files, live, clock):
    clock.advance(3600)
    status = files.config.stat()
    files.write("")
    os.utime(files.config, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert protected(live)
    assert live.problem is None


def test_a_file_that_stays_empty_is_reported_and_never_applies(files, live, clock):
    with files.config.open("w"):
        assert protected(live)
        clock.advance(3600)
        assert protected(live)
    assert "config.toml is empty" in live.problem


def test_a_copy_that_ends_just_after_we_read_is_not_taken_for_whole(files, live, monkeypatch):
    def read_and_finish(path):
        data = path.read_bytes()
        files.write(CONFIG)
        return data

    write_atomically(files.config, OPEN_TO_ALL)
    monkeypatch.setattr(live_file, "read_bytes", read_and_finish)
    assert protected(live)


@pytest.mark.parametrize("watched", [True, False])
@pytest.mark.parametrize("text", [OPEN_TO_ALL, None])
def test_a_file_rewritten_in_place_or_deleted_applies_once_still(files, live, clock, text, watched):
    files.config.unlink() if text is None else files.write(text)
    assert not watched or protected(live)
    clock.advance(3)
    assert not protected(live)


@pytest.mark.skipif(os.name == "nt", reason="there, a rename leaves the ctime alone")
def test_a_file_that_is_renamed_into_place_takes_effect_at_once(files, live):
    (copy := files.config.with_suffix(".new")).write_text(OPEN_TO_ALL, "utf-8")
    os.utime(copy, (0, time.time() - 1))  # It was finished a moment ago.
    copy.replace(files.config)
    assert not protected(live)


def test_our_own_writes_take_effect_at_once_even_on_the_old_inode(files, live, monkeypatch):
    inode, stamp = files.config.stat().st_ino, live_file._stamp
    monkeypatch.setattr(live_file, "_stamp", lambda path: (*stamp(path)[:3], inode))
    write_atomically(files.config, OPEN_TO_ALL)
    assert not protected(live)


def test_removing_the_last_key_takes_effect_at_once(files):
    live = files.write("", "TAVILY_API_KEY=k\n").live()
    assert not live.current().keyless
    with files.edit() as draft:
        remove_key(draft, "TAVILY_API_KEY")
    assert live.current().keyless
