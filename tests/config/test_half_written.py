"""A file that is being written has no effect, and a finished edit counts at once."""

import errno
import os
import sys

import pytest

from searchpool.config import live as live_file
from searchpool.config.files import write_atomically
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

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs file leases")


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


@pytest.mark.parametrize(
    "edited",
    [
        CONFIG.replace("22", "5"),
        CONFIG.replace("\n", "\r\n"),
        f"# allowed_hosts is below\nhedge = false\n{CONFIG}",
    ],
)
def test_no_part_of_an_edited_copy_drops_the_protection(files, live, edited):
    whole = edited.encode()
    for length in range(len(whole) + 1):
        files.config.write_bytes(whole[:length])
        assert protected(live), length
    assert live.current().config == files.snapshot().config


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


def test_a_new_empty_file_is_no_atomic_replacement(files, live):
    files.config.rename(files.config.with_suffix(".bak"))
    files.write("")
    assert protected(live)


def test_a_file_that_is_emptied_before_its_time_changes_has_not_settled(files, live, clock):
    clock.advance(3600)
    status = files.config.stat()
    files.write("")
    os.utime(files.config, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert protected(live)
    clock.advance(3)
    assert not protected(live)


def test_a_copy_that_ends_just_after_we_read_is_not_taken_for_whole(files, live, monkeypatch):
    def read_and_finish(path):
        data = path.read_bytes()
        files.write(CONFIG)
        return data

    write_atomically(files.config, "")
    monkeypatch.setattr(live_file, "read_bytes", read_and_finish)
    assert protected(live)


@pytest.mark.parametrize("watched", [True, False])
@pytest.mark.parametrize("text", ["", OPEN_TO_ALL, None])
def test_a_file_that_stays_short_or_missing_takes_effect(files, live, clock, text, watched):
    files.config.unlink() if text is None else files.write(text)
    assert not watched or protected(live)
    clock.advance(3)
    assert not protected(live)


@pytest.mark.parametrize(
    "text",
    [
        CONFIG.replace('"search.example"', "[]"),
        CONFIG.replace("22", "2"),
        CONFIG.replace("allowed_fails = 22\n", ""),
        CONFIG.replace('[[providers.tavily.keys]]\napi_key_env = "A"\n', ""),
        f"{CONFIG}port = 9000",
    ],
)
def test_a_whole_edit_in_place_takes_effect_at_once(files, live, text):
    before = live.current().config
    assert files.write(text).snapshot().config == live.current().config != before


def test_a_changed_secret_takes_effect_at_once(files, live):
    files.write(credentials="A=tvly-first\nB=tvly-new")
    assert secrets(live) == ["tvly-first", "tvly-new"]


def test_a_file_that_is_renamed_into_place_takes_effect_at_once(files, live):
    (copy := files.config.with_suffix(".new")).write_text(OPEN_TO_ALL, "utf-8")
    copy.replace(files.config)
    assert not protected(live)


def test_our_own_writes_take_effect_at_once_even_if_empty_or_on_the_old_inode(files, live):
    for text in OPEN_TO_ALL, "":
        write_atomically(files.config, text)
    assert live.current().keyless


@linux
def test_a_slow_writer_is_waited_for(files, live, clock):
    before = live.current()
    with files.credentials.open("w") as file:
        for part in "", "A=tvly-first\nB=tvly-rot", "ated\n":
            print(part, end="", file=file, flush=True)
            assert live.current() is before
            clock.advance(30)
            assert live.current() is before
    assert secrets(live) == ["tvly-first", "tvly-rotated"]


@linux
def test_a_writer_that_never_closes_the_file_is_not_waited_for_for_ever(files, live, clock):
    with files.config.open("w"):
        assert protected(live)
        clock.advance(61)
        assert not protected(live)


@linux
def test_a_file_system_that_refuses_every_lease_delays_no_edit(files, monkeypatch):
    def refuse(*_):
        raise BlockingIOError(errno.EAGAIN, "no delegation")

    monkeypatch.setattr("fcntl.fcntl", refuse)
    live = files.write(CONFIG, CREDENTIALS).live()
    assert protected(live)
    files.write(CONFIG.replace('"search.example"', "[]"))
    assert not protected(live)
